/* Whole training runs: the same model under any settings, the budgets, and the metrics. */
#include "base/number.h"
#include "jobs.h"
#include "samples.h"

static const struct {
    const char *settings;
    uint32_t classes;
    bool weighted;
} JOBS[] = {
    {"objective=binary:logistic max_depth=6", 2, false},
    {"objective=binary:logistic max_depth=6 subsample=0.1 seed=3", 2, true},
    {"objective=reg:squarederror max_depth=7 alpha=1", 1000, true},
    {"objective=reg:squarederror subsample=0.5 sampler=uniform", 1000, false},
    {"objective=multi:softprob max_depth=3", 3, false},
    {"objective=multi:softprob max_depth=4 subsample=0.2", 3, true},
};

/* Three page sizes and three budgets, against one plain run on the CPU. The thread counts take
 * turns, so that the two jobs of an objective have every combination between them. */
START_TEST(one_model_whatever_the_pages_budget_threads_or_device)
{
    static const char *const page_sizes[] = {"page_size=64M", "page_size=30K", "page_size=7K"};
    static const char *const threads[] = {"threads=1", "threads=3"};
    for (size_t job = 0; job < PGB_COUNT_OF(JOBS); job++) {
        const char *settings = JOBS[job].settings;
        struct table table = make_table(job, 12001, 11, JOBS[job].classes, JOBS[job].weighted);
        struct table valid = make_table(99, 1500, 11, JOBS[job].classes, JOBS[job].weighted);
        struct outcome wanted = {0};
        int streamed = 0;
        int resident = 0;
        for (size_t size = 0; size < PGB_COUNT_OF(page_sizes); size++) {
            pgb_data *sets[2] = {open_table(&table, page_sizes[size], NULL)};
            sets[1] = open_table(&valid, page_sizes[size], sets[0]);
            if (size == 0)
                wanted = run_job(CPU, settings, "threads=2", 1024 * PGB_MIB, sets, "wanted.json");
            for (size_t run = 0; run < 3; run++) {
                const char *more = threads[(job + size + run) % 2];
                const uint64_t spare[] = {0, 400 * PGB_KIB, 512 * PGB_MIB};
                const uint64_t budget = smallest_budget(_i, settings, more, sets) + spare[run];
                const struct outcome got = run_job(_i, settings, more, budget, sets, "got.json");
                ck_assert_msg(same_files("got.json", "wanted.json") && got.score == wanted.score,
                              "%s, %s, %s, budget %zu", settings, page_sizes[size], more,
                              (size_t)budget);
                streamed += got.device_pages < got.pages;
                resident += got.device_pages == got.pages;
            }
            pgb_data_free(sets[0]);
            pgb_data_free(sets[1]);
        }
        ck_assert(streamed > 0 && resident > 0);
        free_table(&table);
        free_table(&valid);
    }
}
END_TEST

START_TEST(one_model_when_samples_serve_several_rounds)
{
    static const char *const jobs[] = {
        "objective=binary:logistic subsample=0.4 trees_per_pass=auto max_depth=2",
        "objective=multi:softprob subsample=0.2 trees_per_pass=3 max_depth=3 sampler=goss",
        "objective=reg:absoluteerror subsample=0.4 trees_per_pass=4 max_depth=4",
        "subsample=0.2 trees_per_pass=5 max_depth=4 uncertainty=true hessian_weight=2",
    };
    static const uint32_t classes[] = {2, 3, 1000, 1000};
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        struct table table = make_table(job, job ? 6001 : 40001, 11, classes[job], job % 2);
        pgb_data *data = open_table(&table, "page_size=14K", NULL);
        pgb_data *const sets[2] = {data, data};
        const char *more = "rounds=9 eta=0.05";
        const struct outcome wanted =
            run_job(CPU, jobs[job], more, 512 * PGB_MIB, sets, "wanted.json");
        const struct outcome each_round = run_job(
            CPU, jobs[job], "rounds=9 eta=0.05 trees_per_pass=1", 512 * PGB_MIB, sets, "got.json");
        ck_assert_uint_ge(each_round.passes, wanted.passes + 6);
        const uint64_t smallest = smallest_budget(_i, jobs[job], more, sets);
        for (uint64_t spare = 0; spare <= 600 * PGB_KIB; spare += 300 * PGB_KIB) {
            const struct outcome got =
                run_job(_i, jobs[job], more, smallest + spare, sets, "got.json");
            ck_assert_msg(same_files("got.json", "wanted.json") && got.score == wanted.score,
                          "%s, %zu spare", jobs[job], (size_t)spare);
        }
        pgb_data_free(data);
        free_table(&table);
    }
}
END_TEST

/* Lowering the last threshold makes a pass start with too low a limit, and so end short. */
START_TEST(a_draw_that_ends_short_is_repeated_to_the_same_model)
{
    static const char job[] = "objective=binary:logistic subsample=0.05 trees_per_pass=2";
    struct table table = make_table(0, 30000, 29, 2, false);
    pgb_data *data = open_table(&table, "page_size=40K", NULL);
    pgb_data *const sets[2] = {data, data};
    run_job(CPU, job, "rounds=24", 512 * PGB_MIB, sets, "wanted.json");

    pgb_trainer *trainer = NULL;
    MUST(start_job(&trainer, _i, job, "rounds=24", 512 * PGB_MIB, sets));
    for (int round = 0; round < 24; round++) {
        if (round % 7 == 6)
            trainer->sampler.thresholds[0] /= 4;
        MUST(pgb_trainer_step(trainer, &error));
    }
    ck_assert_uint_ge(trainer->data.passes, 24 / 2 + 3);
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, "got.json", &error));
    ck_assert(same_files("got.json", "wanted.json"));
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_budget_clearly_below_the_smallest_is_refused)
{
    struct table table = make_table(1, 5000, 11, 2, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_data *const sets[2] = {data, data};
    const uint64_t smallest = smallest_budget(_i, JOBS[1].settings, "", sets);
    pgb_trainer *trainer = NULL;
    REFUSED(start_job(&trainer, _i, JOBS[1].settings, "", smallest * 9 / 10, sets),
            PGB_ERROR_MEMORY, pgb_size_text(smallest).text);
    ck_assert_uint_eq(trainer->data.passes, 0);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_sampled_round_is_one_pass_and_an_unsampled_one_a_pass_a_level)
{
    struct table table = make_table(1, 20000, 11, 2, false);
    pgb_data *data = open_table(&table, "page_size=16K", NULL);
    for (int sampled = 0; sampled < 2; sampled++) {
        pgb_trainer *trainer = create_trainer(
            _i, sampled ? "rounds=20 objective=binary:logistic subsample=0.1 trees_per_pass=1"
                        : "rounds=20 objective=binary:logistic max_depth=4 eta=0.05");
        MUST(pgb_trainer_start(trainer, data, &error));
        pgb_model_free(finish_training(trainer));
        ck_assert_uint_eq(trainer->data.passes, sampled ? 20 + 1 : 20 * 4);
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(deep_trees_fit_every_row_in_a_small_budget)
{
    struct table table = make_table(1, 3000, 6, 1000, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_data *const sets[2] = {data, data};
    const char *job = "max_depth=100 eta=1 lambda=0 rounds=2";
    const struct outcome roomy = run_job(CPU, job, "", 512 * PGB_MIB, sets, "wanted.json");
    run_job(_i, job, "threads=2", 2 * PGB_MIB, sets, "got.json");
    ck_assert(same_files("got.json", "wanted.json"));
    ck_assert_double_lt(roomy.score, 5); /* the labels' own spread is near 290 */
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

static double plain_loss(const char *metric, const float *predictions, size_t outputs, float label)
{
    size_t likeliest = 0;
    for (size_t output = 0; output < outputs; output++)
        likeliest = predictions[output] > predictions[likeliest] ? output : likeliest;
    const double p = predictions[0];
    if (strcmp(metric, "v-rmse") == 0)
        return (p - label) * (p - label);
    if (strcmp(metric, "v-mae") == 0)
        return fabs(p - label);
    if (strcmp(metric, "v-logloss") == 0)
        return -log(label ? p : 1 - p);
    if (strcmp(metric, "v-error") == 0)
        return (p > 0.5) != (label > 0);
    if (strcmp(metric, "v-mlogloss") == 0)
        return -log((double)predictions[(size_t)label]);
    return (float)likeliest != label;
}

static float *predict_on(int device, const pgb_model *model, const struct table *table)
{
    pgb_predictor *predictor = create_predictor(device, "gpu_memory=200K", model);
    float *predictions = predict_table(predictor, table);
    pgb_predictor_free(predictor);
    return predictions;
}

/* Validation walks the trees by bins and prediction by values, so this also shows that both send a
 * row the same way. */
START_TEST(metrics_are_those_of_the_predictions)
{
    static const char *const jobs[] = {
        "rounds=5 eval_metric=rmse,mae",
        "rounds=5 objective=binary:logistic eval_metric=logloss,error,rmse",
        "rounds=5 objective=multi:softprob eval_metric=merror,mlogloss subsample=0.5",
    };
    for (uint32_t job = 0; job < 3; job++) {
        const size_t features =
            job == 1 ? 300 : 11; /* one width fits a GPU's shared memory, and one does not */
        struct table table = make_table(1, 4000, features, job ? job + 1 : 50, true);
        struct table valid = make_table(2, 3000, features, job ? job + 1 : 50, true);
        /* Missing values in features that had none in training give the validation set a different
         * row layout. */
        for (size_t cell = 0; cell < valid.rows * valid.features; cell += 23)
            valid.values[cell] = NAN;
        pgb_data *data = open_table(&table, "", NULL);
        pgb_data *valid_data = open_table(&valid, "page_size=8K", data);
        pgb_trainer *trainer = create_trainer(_i, jobs[job]);
        MUST(pgb_trainer_add_validation(trainer, "v", valid_data, &error));
        MUST(pgb_trainer_start(trainer, data, &error));
        pgb_model *model = finish_training(trainer);
        const size_t outputs = model->objective.outputs;
        float *predictions = predict_on(_i, model, &valid);
        float *on_cpu = predict_on(CPU, model, &valid);
        ck_assert_mem_eq(predictions, on_cpu, valid.rows * outputs * sizeof *on_cpu);

        pgb_progress progress = {.size = sizeof progress};
        pgb_trainer_progress(trainer, &progress);
        ck_assert_uint_eq(progress.metric_count, job == 1 ? 3 : 2);
        for (size_t i = 0; i < progress.metric_count; i++) {
            double sum = 0;
            double weight = 0;
            for (size_t row = 0; row < valid.rows; row++) {
                sum += valid.weights[row] * plain_loss(progress.metric_names[i],
                                                       predictions + row * outputs, outputs,
                                                       valid.labels[row]);
                weight += valid.weights[row];
            }
            const double wanted =
                strstr(progress.metric_names[i], "rmse") ? sqrt(sum / weight) : sum / weight;
            ck_assert_double_eq_tol(progress.metric_values[i], wanted, 1e-6 * wanted);
        }
        free(predictions);
        free(on_cpu);
        pgb_model_free(model);
        pgb_trainer_free(trainer);
        pgb_data_free(valid_data);
        pgb_data_free(data);
        free_table(&table);
        free_table(&valid);
    }
}
END_TEST

void add_training_tests(void)
{
    on_each_device(one_model_whatever_the_pages_budget_threads_or_device);
    on_each_device(one_model_when_samples_serve_several_rounds);
    on_each_device(a_draw_that_ends_short_is_repeated_to_the_same_model);
    on_each_device(a_budget_clearly_below_the_smallest_is_refused);
    on_each_device(a_sampled_round_is_one_pass_and_an_unsampled_one_a_pass_a_level);
    on_each_device(deep_trees_fit_every_row_in_a_small_budget);
    on_each_device(metrics_are_those_of_the_predictions);
}
