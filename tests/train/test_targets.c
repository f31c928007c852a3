/* Several targets give one model and one score on every device and under any budget.
 * objective/test_targets.py compares them with XGBoost's. */
#include "jobs.h"
#include "samples.h"

enum {
    TARGETS = 5
};

static const char *const JOBS[] = {
    "max_depth=4",
    "max_depth=3 objective=binary:logistic eval_metric=logloss,auc",
    "max_depth=3 objective=reg:absoluteerror",
    "max_depth=3 objective=count:poisson subsample=0.4 trees_per_pass=2",
    "max_depth=3 multi_strategy=multi_output_tree",
    "max_depth=3 multi_strategy=multi_output_tree subsample=0.4 trees_per_pass=2",
};

/* Packs the weighted table into many pages, with TARGETS labels a row. Label t is 0 or 1, and
 * depends on feature t. */
static pgb_data *pack_targets(const struct table *table)
{
    float *labels = calloc(table->rows * TARGETS, sizeof *labels);
    for (size_t row = 0; row < table->rows; row++)
        for (size_t target = 0; target < TARGETS; target++)
            labels[row * TARGETS + target] =
                (float)(table->values[row * table->features + target] + table->labels[row] > 1);
    const pgb_row_batch batch = {.size = sizeof batch,
                                 .rows = table->rows,
                                 .values = table->values,
                                 .labels = labels,
                                 .weights = table->weights,
                                 .labels_a_row = TARGETS};
    pgb_packer *packer = create_packer("page_size=8K", table->features, true, "rows.pgb");
    MUST(pgb_packer_push(packer, &batch, &error));
    free(labels);
    return finish_packing(packer, "rows.pgb");
}

START_TEST(several_targets_give_one_model_on_every_device_and_budget)
{
    struct table table = make_table(5, 3000, 8, 2, true);
    pgb_data *data = pack_targets(&table);
    ck_assert_uint_gt(data->pagefile.page_count, 10);
    pgb_data *const sets[] = {data, data};
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        const uint64_t least = smallest_budget(_i, JOBS[job], "", sets);
        const double score = run_job(CPU, JOBS[job], "", 256 * PGB_MIB, sets, "cpu.json").score;
        for (uint64_t budget = least; budget <= 8 * least; budget *= 8) {
            ck_assert(run_job(_i, JOBS[job], "", budget, sets, "model.json").score == score);
            ck_assert_msg(same_files("model.json", "cpu.json"), "%s", JOBS[job]);
        }
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(several_targets_predict_the_same_on_every_device)
{
    static const char *const outputs[] = {"output=value", "output=label", "output=leaf"};
    struct table table = make_table(6, 1000, 8, 2, true);
    pgb_data *data = pack_targets(&table);
    run_job(CPU, "objective=binary:logistic", "multi_strategy=multi_output_tree", 256 * PGB_MIB,
            (pgb_data *const[]){data, data}, "model.json");
    pgb_params *params = params_of("device=cpu");
    pgb_model *model = NULL;
    MUST(pgb_model_load(params, "model.json", &model, &error));
    for (size_t i = 0; i < PGB_COUNT_OF(outputs); i++) {
        pgb_predictor *predictors[] = {create_predictor(CPU, outputs[i], model),
                                       create_predictor(_i, outputs[i], model)};
        float *expected = predict_table(predictors[0], &table);
        float *actual = predict_table(predictors[1], &table);
        ck_assert_mem_eq(actual, expected,
                         table.rows * pgb_predictor_outputs(predictors[0]) * sizeof *actual);
        free(expected);
        free(actual);
        pgb_predictor_free(predictors[0]);
        pgb_predictor_free(predictors[1]);
    }
    pgb_model_free(model);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_target_tests(void)
{
    on_each_device(several_targets_give_one_model_on_every_device_and_budget);
    on_each_device(several_targets_predict_the_same_on_every_device);
}
