/* Tests that several devices in one process give one device's results, within the same budgets. */
#include "faults.h"
#include "predict/predictor.h"
#include "samples.h"
#include "train/device_group.h"

enum {
    ROWS = 5003,
};

/* The test's device, named `count` times. */
static pgb_params *params_on(int device, unsigned count, const char *settings)
{
    char list[64] = "";
    for (unsigned i = 0; i < count; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? "," : "",
                 device == GPU ? "cuda:0" : "cpu");
    return params_of("rounds=4 max_depth=4 threads=2 scratch=. device=%s %s", list, settings);
}

/* Creates a trainer that validates on `data`, and frees `params`. There can be only one LATE_CPU.
 */
static pgb_trainer *trainer_on(int device, pgb_params *params, const pgb_data *data)
{
    pgb_trainer *trainer = NULL;
    MUST(pgb_trainer_create(params, &trainer, &error));
    pgb_params_free(params);
    for (uint32_t i = 0; i < pgb_device_count(trainer); i++)
        prepare_device(pgb_device_trainer(trainer, i)->backend,
                       i > 0 && device == LATE_CPU ? STAGED_CPU : device);
    MUST(pgb_trainer_add_validation(trainer, NULL, data, &error));
    return trainer;
}

/* Trains to the end, saves the model, frees the trainer, and returns the sum of its last scores. */
static double finish(pgb_trainer *trainer, const pgb_data *data, const char *path)
{
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    double sum = 0;
    for (size_t i = 0; i < trainer->history.score_count; i++)
        sum += pgb_trainer_metrics(trainer, trainer->history.rounds - 1)[i];
    pgb_trainer_free(trainer);
    return sum;
}

static double train(int device, unsigned count, const char *settings, const pgb_data *data,
                    const char *path)
{
    return finish(trainer_on(device, params_on(device, count, settings), data), data, path);
}

static void check_jobs(int device, const char *const *jobs, size_t count, const pgb_data *data)
{
    for (size_t i = 0; i < count; i++) {
        const double score = train(CPU, 1, jobs[i], data, "wanted.json");
        ck_assert_double_eq(train(device, i % 2 ? 2 : 5, jobs[i], data, "got.json"), score);
        ck_assert_msg(same_files("got.json", "wanted.json"), "%s", jobs[i]);
    }
}

static pgb_data *open_classes(size_t rows, const char *settings)
{
    struct table table = make_table(1, rows, 70, 3, true);
    pgb_data *data = open_table(&table, settings, NULL);
    free_table(&table);
    return data;
}

START_TEST(several_devices_make_the_model_of_one)
{
    static const char *const jobs[] = {
        "objective=multi:softprob eval_metric=auc,mlogloss colsample_bynode=0.5",
        "objective=multi:softprob multi_strategy=multi_output_tree",
        "objective=multi:softprob multi_strategy=multi_output_tree subsample=0.5",
        "subsample=0.3 trees_per_pass=2",
        "subsample=0.3 sampler=goss monotone_constraints=x0:1,x40:-1 uncertainty=true",
        "colsample_bytree=0.4 uncertainty=true",
        "holdout=0.3 early_stopping_rounds=1 eta=3",
        "objective=reg:absoluteerror grow_policy=lossguide max_leaves=9 rate_drop=0.5",
    };
    pgb_data *data = open_classes(ROWS, "page_size=16K");
    check_jobs(_i, jobs, PGB_COUNT_OF(jobs), data);
    pgb_data_free(data);
    data = open_classes(200, "");
    ck_assert_uint_eq(data->pagefile.page_count, 1);
    check_jobs(_i, jobs, 4, data);
    pgb_data_free(data);
}
END_TEST

/* These features are sparse or categorical, so they cross the ends of the slices' steps. */
START_TEST(several_devices_divide_sparse_features_and_categories)
{
    static const char *const jobs[] = {"", "max_cat_to_onehot=1", "subsample=0.4", "subsample=0.4",
                                       "colsample_bytree=0.3"};
    struct sample sample = make_sample(2, ROWS, 9);
    sample.plain = true;
    for (enum form form = DENSE; form <= SPARSE; form++) {
        pgb_data *data = pack_sample(&sample, form, KINDS " page_size=16K max_bin=300", "rows.pgb");
        pgb_trainer *trainer = trainer_on(_i, params_on(_i, 2, ""), data);
        MUST(pgb_trainer_start(trainer, data, &error));
        MUST(pgb_trainer_step(trainer, &error));
        const struct pgb_slices slices = trainer->grower.histograms.slices;
        ck_assert(slices.count == 2 && slices.length > slices.step + PGB_BYTE_VALUES);
        pgb_trainer_free(trainer);
        check_jobs(_i, jobs, PGB_COUNT_OF(jobs), data);
        pgb_data_free(data);
    }
    free_sample(&sample);
}
END_TEST

/* Sets `size` to the budget that the refusal of a byte for each device names. */
static void find_smallest(int device, const char *name, const pgb_data *data, char size[32])
{
    char settings[64];
    snprintf(settings, sizeof settings, "subsample=0.5 %s=3", name);
    pgb_trainer *trainer = trainer_on(device, params_on(device, 3, settings), data);
    REFUSED(pgb_trainer_start(trainer, data, &error), PGB_ERROR_MEMORY, "the smallest that works");
    pgb_trainer_free(trainer);
    ck_assert(sscanf(strrchr(error.message, '='), "=%31[^,]", size) == 1);
}

/* A card that is named several times still has one budget. */
START_TEST(the_devices_together_keep_to_the_smallest_budgets)
{
    const int device = _i == GPU ? GPU : STAGED_CPU;
    pgb_data *data = open_classes(ROWS, "page_size=16K");
    train(CPU, 1, "subsample=0.5", data, "wanted.json");
    static const char *const names[] = {"gpu_memory", "host_memory"};
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++) {
        char size[32];
        find_smallest(device, names[i], data, size);
        pgb_params *params = params_on(device, 3, "subsample=0.5");
        MUST(pgb_params_set(params, names[i], size, &error));
        const uint64_t budget = params->gpu_memory + params->host_memory;
        pgb_trainer *trainer = trainer_on(device, params, data);
        MUST(pgb_trainer_start(trainer, data, &error));
        uint64_t planned = 0;
        for (uint32_t j = 0; j < 3; j++)
            planned += pgb_plan_bytes(&pgb_device_trainer(trainer, j)->plan,
                                      i ? PGB_ON_HOST : PGB_ON_DEVICE);
        pgb_progress progress = {.size = sizeof progress};
        pgb_trainer_progress(trainer, &progress);
        ck_assert_uint_eq(i ? progress.planned_host_bytes : progress.planned_gpu_bytes, planned);
        ck_assert(planned <= budget && planned > budget / 2);
        pgb_model *model = finish_training(trainer);
        MUST(pgb_model_save(model, "got.json", &error));
        ck_assert(same_files("got.json", "wanted.json"));
        pgb_model_free(model);
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
}
END_TEST

/* Counts its rows without a lock, so ThreadSanitizer would see two calls at once. */
static int squared_error(void *context, const pgb_objective_batch *batch)
{
    *(uint64_t *)context += batch->rows;
    for (size_t row = 0; row < batch->rows; row++) {
        batch->gradients[row] = batch->margins[row] - batch->labels[row];
        batch->hessians[row] = (float)(1 + (batch->first_row + row) % 3);
    }
    return 0;
}

static int ordered_sum(void *context, const pgb_metric_rows *rows, double *value)
{
    *value = 0;
    for (size_t row = 0; row < rows->rows; row++)
        *value += (double)row * (rows->predictions[row] + rows->labels[row]);
    return 0;
}

START_TEST(custom_objectives_and_metrics_see_every_row_once)
{
    pgb_data *data = open_classes(ROWS, "page_size=16K");
    double scores[2];
    for (unsigned i = 0; i < 2; i++) {
        pgb_params *params = params_on(_i, 1 + 2 * i, "");
        MUST(pgb_params_add_metric(params, "sum", 0, ordered_sum, NULL, &error));
        pgb_trainer *trainer = trainer_on(_i, params, data);
        uint64_t rows = 0;
        MUST(pgb_trainer_set_objective(trainer, squared_error, &rows, &error));
        scores[i] = finish(trainer, data, i ? "got.json" : "wanted.json");
        ck_assert_uint_eq(rows, 4ULL * ROWS);
    }
    ck_assert(scores[0] == scores[1] && same_files("got.json", "wanted.json"));
    pgb_data_free(data);
}
END_TEST

static int stop_after_a_round(void *context, const pgb_progress *progress)
{
    return 1;
}

static int count_down(void *context)
{
    return --*(int *)context < 0;
}

START_TEST(a_stopped_run_goes_on_or_resumes_on_any_number_of_devices)
{
    const char *job = "subsample=0.5 trees_per_pass=2 checkpoint=run.pgc resume=true";
    pgb_data *data = open_classes(ROWS, "page_size=16K");
    train(CPU, 1, "subsample=0.5 trees_per_pass=2", data, "wanted.json");
    int calls_left = INT32_MAX;
    pgb_params *params = params_on(CPU, 3, job);
    pgb_params_set_cancel(params, count_down, &calls_left);
    pgb_trainer *trainer = trainer_on(CPU, params, data);
    MUST(pgb_trainer_start(trainer, data, &error));
    for (int i = 0; i < 2; i++)
        REFUSED(pgb_trainer_run(trainer, stop_after_a_round, NULL, &error), PGB_ERROR_CANCELLED,
                "cancelled");
    calls_left = 2;
    REFUSED(pgb_trainer_run(trainer, NULL, NULL, &error), PGB_ERROR_CANCELLED, "cancelled");
    ck_assert_uint_eq(trainer->saved_rounds, 2);
    pgb_trainer_free(trainer);
    train(CPU, 2, job, data, "got.json");
    ck_assert(same_files("got.json", "wanted.json"));

    train(CPU, 1, "xgb_model=got.json", data, "wanted.json");
    train(CPU, 5, "xgb_model=got.json", data, "more.json");
    ck_assert(same_files("more.json", "wanted.json"));
    pgb_data_free(data);
}
END_TEST

START_TEST(a_failure_on_any_device_ends_the_job)
{
    pgb_data *data = open_classes(400, "page_size=4K");
    pgb_params *params = params_on(CPU, 2, "rounds=1 max_depth=2");
    const float values[100 * 70] = {0};
    float predictions[100];
    static const enum fault faults[] = {FAULT_ALLOCATION, FAULT_THREAD};
    for (size_t i = 0; i < PGB_COUNT_OF(faults); i++) {
        uint64_t call = 0;
        for (bool struck = true; struck;) {
            pgb_model *model = NULL;
            arm_fault(faults[i], ++call, false);
            pgb_status status = pgb_train(params, data, data, NULL, NULL, &model, &error);
            if (status == PGB_OK)
                status = pgb_predict(params, model, values, 100, 70, predictions, 100, &error);
            const int unjoined = unjoined_threads();
            struck = disarm_fault();
            pgb_model_free(model);
            ck_assert_int_eq(unjoined, 0);
            ck_assert_msg(struck || status == PGB_OK, "%s", error.message);
            ck_assert(status == PGB_OK || status == (i ? PGB_ERROR_SYSTEM : PGB_ERROR_MEMORY));
        }
        ck_assert_uint_gt(call, 4);
    }
    pgb_params_free(params);
    pgb_data_free(data);
}
END_TEST

static void lose_copy(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                      uint64_t bytes)
{
    memset(to, 0, bytes);
}

START_TEST(devices_whose_copies_are_damaged_are_refused)
{
    pgb_data *data = open_classes(400, "page_size=4K");
    pgb_trainer *trainer = trainer_on(CPU, params_on(CPU, 3, ""), data);
    pgb_device_trainer(trainer, 2)->backend->ops.copy = lose_copy;
    REFUSED(pgb_trainer_start(trainer, data, &error), PGB_ERROR_DEVICE, "arrived damaged");
    pgb_trainer_free(trainer);
    pgb_data_free(data);
}
END_TEST

START_TEST(several_devices_predict_what_one_does)
{
    static const char *const outputs[] = {"output=value", "output=shap", "output=leaf"};
    struct table table = make_table(1, 1001, 70, 3, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_model *model = NULL;
    pgb_params *params = params_on(CPU, 1, "objective=multi:softprob");
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    pgb_params_free(params);
    for (size_t i = 0; i < PGB_COUNT_OF(outputs); i++) {
        float *predictions[2];
        size_t width = 0;
        for (unsigned j = 0; j < 2; j++) {
            pgb_predictor *predictor = NULL;
            params = params_on(_i, 1 + 2 * j, outputs[i]);
            MUST(pgb_predictor_create(params, model, &predictor, &error));
            ck_assert_uint_eq(predictor->device_count, 3ULL * j);
            predictions[j] = predict_table(predictor, &table);
            width = pgb_predictor_outputs(predictor);
            pgb_predictor_free(predictor);
            pgb_params_free(params);
        }
        ck_assert_mem_eq(predictions[0], predictions[1], table.rows * width * sizeof(float));
        free(predictions[0]);
        free(predictions[1]);
    }
    pgb_model_free(model);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_device_group_tests(void)
{
    on_each_device(several_devices_make_the_model_of_one);
    on_each_device(several_devices_divide_sparse_features_and_categories);
    on_each_device(the_devices_together_keep_to_the_smallest_budgets);
    on_each_device(custom_objectives_and_metrics_see_every_row_once);
    on_each_device(several_devices_predict_what_one_does);
    once(a_stopped_run_goes_on_or_resumes_on_any_number_of_devices);
    once(devices_whose_copies_are_damaged_are_refused);
    once(a_failure_on_any_device_ends_the_job);
}
