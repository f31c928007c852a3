/* Tests that memory budgets are never exceeded and that spilling does not change results. GPU
 * memory is measured through the driver; test_memory.py measures host memory. */
#include <malloc.h>

#include "predict/predictor.h"
#include "support.h"

#define GPU_SLACK_BYTES (64 * PGB_MIB)

/* Whether memory can be measured: compute-sanitizer's own records take GPU and heap memory. */
static bool is_measured(void)
{
    return !getenv("UNDER_COMPUTE_SANITIZER");
}

/* Returns the GPU memory in use by all processes, or 0 if it cannot be measured on `device`. */
static uint64_t driver_bytes(int device)
{
    if (device != GPU || !is_measured())
        return 0;
    struct pgb_gpu_probe survey;
    struct pgb_backend *backend = pgb_cuda_open(0, &survey);
    ck_assert_ptr_nonnull(backend);
    const uint64_t used = survey.total_bytes - backend->free_bytes;
    pgb_device_close(backend);
    return used;
}

static void check_within_budgets(int device, const struct pgb_plan *plan, uint64_t idle_bytes)
{
    const uint64_t planned = pgb_plan_bytes(plan, PGB_ON_DEVICE);
    ck_assert_uint_le(planned, device == CPU ? plan->host_budget : plan->gpu_budget);
    ck_assert_uint_le(pgb_plan_bytes(plan, PGB_ON_HOST), plan->host_budget);
    ck_assert_uint_le(driver_bytes(device), idle_bytes + planned + GPU_SLACK_BYTES);
}

/* Starts a job that validates on its own training data. A zero budget means the default. */
static pgb_status start(pgb_trainer **trainer, int device, const char *job,
                        struct pgb_memory budgets, const pgb_data *data)
{
    *trainer = create_trainer(device, job);
    (*trainer)->params.gpu_memory = budgets.gpu_bytes;
    (*trainer)->params.host_memory = budgets.host_bytes;
    MUST(pgb_trainer_add_validation(*trainer, "valid", data, &error));
    return pgb_trainer_start(*trainer, data, &error);
}

static struct pgb_memory on_device(int device, uint64_t bytes)
{
    return device == CPU ? (struct pgb_memory){.host_bytes = bytes}
                         : (struct pgb_memory){.gpu_bytes = bytes};
}

/* Returns the job's smallest budgets, found without a GPU as `pageboost plan` does. */
static struct pgb_memory smallest(int device, const char *job, const pgb_data *data)
{
    pgb_params *params = params_of("%s %s", device == CPU ? "device=cpu" : "gpu_memory=1G", job);
    pgb_trainer *trainer = NULL;
    if (device == STAGED_CPU || device == LATE_CPU) /* their workspace differs from a real GPU's */
        trainer = create_trainer(device, job);
    else
        MUST(pgb_trainer_create_on(params, NULL, pgb_device_open_dry_run, &trainer, &error));
    MUST(pgb_trainer_add_validation(trainer, "valid", data, &error));
    MUST(pgb_trainer_plan(trainer, &data->pagefile, &error));
    const struct pgb_memory least = trainer->least;
    pgb_trainer_free(trainer);
    pgb_params_free(params);
    return least;
}

static double last_score(const pgb_trainer *trainer)
{
    return pgb_round_at(&trainer->history, trainer->history.rounds - 1)->scores[0];
}

/* Trains, checks the memory use against the budgets, saves the model, and returns the trainer. */
static pgb_trainer *run(int device, const char *job, struct pgb_memory budgets,
                        const pgb_data *data, const char *path)
{
    const uint64_t idle_bytes = driver_bytes(device);
    pgb_trainer *trainer = NULL;
    MUST(start(&trainer, device, job, budgets, data));
    pgb_model *model = finish_training(trainer);
    check_within_budgets(device, &trainer->plan, idle_bytes);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    return trainer;
}

/* Writes wanted.json, and returns its score. */
static double run_on_roomy_cpu(const char *job, const pgb_data *data)
{
    pgb_trainer *trainer = run(CPU, job, on_device(CPU, 1024 * PGB_MIB), data, "wanted.json");
    const double score = last_score(trainer);
    pgb_trainer_free(trainer);
    return score;
}

static pgb_trainer *run_and_compare(int device, const char *job, struct pgb_memory budgets,
                                    const pgb_data *data, double wanted_score)
{
    pgb_trainer *trainer = run(device, job, budgets, data, "got.json");
    ck_assert_msg(same_files("got.json", "wanted.json") && last_score(trainer) == wanted_score,
                  "%s, under %zu and %zu", job, (size_t)budgets.gpu_bytes,
                  (size_t)budgets.host_bytes);
    return trainer;
}

static pgb_trainer *run_and_compare_with_cpu(int device, const char *job, struct pgb_memory budgets,
                                             const pgb_data *data)
{
    return run_and_compare(device, job, budgets, data, run_on_roomy_cpu(job, data));
}

static void check_refused(int device, const char *job, struct pgb_memory budgets,
                          const pgb_data *data)
{
    pgb_trainer *trainer = NULL;
    REFUSED(start(&trainer, device, job, budgets, data), PGB_ERROR_MEMORY, "smallest that work");
    ck_assert(!trainer->data.prefetcher.reader);
    pgb_trainer_free(trainer);
}

START_TEST(random_jobs_run_in_the_smallest_budgets_and_no_less)
{
    static const char *const objectives[] = {"reg:squarederror", "binary:logistic",
                                             "multi:softprob"};
    static const char *const rates[] = {"1", "0.7", "0.2", "0.01"};
    int streamed_samples = 0;
    int on_scratch = 0;
    int in_chunks = 0;
    for (uint64_t trial = 0; trial < 24; trial++) {
        uint64_t seed = pgb_random(1, trial);
        const uint32_t objective = random_below(&seed, 3);
        const uint32_t rows = 1 + random_below(&seed, 30000);
        const uint32_t features = 1 + random_below(&seed, 50);
        struct table table =
            make_table(seed, rows, features, objective ? objective + 1 : 100, trial % 3 == 0);
        char job[256];
        snprintf(job, sizeof job, "page_size=%uK", 4 + random_below(&seed, 200));
        pgb_data *data = open_table(&table, job, NULL);
        snprintf(job, sizeof job, "rounds=3 threads=2 objective=%s subsample=%s max_depth=%u %s",
                 objectives[objective], rates[trial % 4], 1 + random_below(&seed, 6),
                 objective == 2 ? "num_class=3" : "");

        const struct pgb_memory least = smallest(_i, job, data);
        check_refused(_i, job, (struct pgb_memory){least.gpu_bytes, least.host_bytes - 1}, data);
        if (_i != CPU)
            check_refused(_i, job, (struct pgb_memory){least.gpu_bytes - 1, least.host_bytes},
                          data);
        const double score = run_on_roomy_cpu(job, data);
        for (uint32_t spare = 1; spare < PGB_MIB; spare += 600 * PGB_KIB) {
            const struct pgb_memory budgets = {least.gpu_bytes + random_below(&seed, spare),
                                               least.host_bytes + random_below(&seed, spare)};
            pgb_trainer *trainer = run_and_compare(_i, job, budgets, data, score);
            streamed_samples += !pgb_stream_is_resident(&trainer->sampler.reservoir.sample);
            on_scratch += pgb_plan_bytes(&trainer->plan, PGB_ON_SCRATCH) > 0;
            in_chunks += trainer->model.node_count > 3 * trainer->tree_buffer.capacity;
            pgb_trainer_free(trainer);
        }
        pgb_data_free(data);
        free_table(&table);
    }
    ck_assert_msg(streamed_samples > 3 && on_scratch > 3 && in_chunks > 3, "%d, %d, %d",
                  streamed_samples, on_scratch, in_chunks);
}
END_TEST

/* Measures the third round, when the caches are full and the gradients' scale has settled. */
START_TEST(a_round_moves_what_the_plan_says)
{
    static const char *const jobs[] = {
        "rounds=3 max_depth=3 objective=binary:logistic eta=0.01",
        "rounds=3 max_depth=3 objective=multi:softprob eta=0.01",
    };
    struct table table = make_table(1, 60000, 12, 2, false);
    pgb_data *data = open_table(&table, "page_size=32K", NULL);
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        struct pgb_memory budgets = smallest(_i, jobs[job], data);
        budgets.gpu_bytes += 400 * PGB_KIB;
        budgets.host_bytes += 400 * PGB_KIB;
        pgb_trainer *trainer = NULL;
        MUST(start(&trainer, _i, jobs[job], budgets, data));
        while (trainer->history.rounds < 2)
            MUST(pgb_trainer_step(trainer, &error));
        const uint64_t passes = trainer->data.passes;
        const struct pgb_traffic before = pgb_trainer_traffic(trainer);
        MUST(pgb_trainer_step(trainer, &error));
        const struct pgb_traffic after = pgb_trainer_traffic(trainer);

        const struct pgb_cost cost = pgb_trainer_cost(trainer);
        ck_assert_uint_eq(trainer->data.passes - passes, cost.data_passes);
        ck_assert_uint_eq(after.link_bytes - before.link_bytes, cost.traffic.link_bytes);
        /* Prefetching runs a varying few pages past the end of the round, hence the tolerance. */
        ck_assert_double_eq_tol((double)(after.disk_bytes - before.disk_bytes),
                                (double)cost.traffic.disk_bytes,
                                0.1 * (double)cost.traffic.disk_bytes);
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(the_rate_that_is_named_is_the_largest_that_fits)
{
    struct table table = make_table(1, 60000, 30, 2, false);
    pgb_data *data = open_table(&table, "page_size=64K", NULL);
    const char *const plain = "rounds=2 threads=2 max_depth=2";
    const struct pgb_memory least = smallest(_i, plain, data);
    const struct pgb_memory budgets =
        on_device(_i, (_i == CPU ? least.host_bytes : least.gpu_bytes) + 900 * PGB_KIB);
    char job[128];
    snprintf(job, sizeof job, "%s subsample=auto", plain);
    pgb_trainer *trainer = run(_i, job, budgets, data, "auto.json");
    const double rate = trainer->resident_rate;
    const double auto_rate = trainer->rate;
    ck_assert(rate > 0.1 && rate < 0.9);
    ck_assert(auto_rate >= rate / 4 && auto_rate <= rate);
    ck_assert(pgb_stream_is_resident(&trainer->sampler.reservoir.sample));
    pgb_trainer_free(trainer);
    snprintf(job, sizeof job, "%s subsample=%g", plain, auto_rate);
    pgb_trainer_free(run_and_compare_with_cpu(_i, job, budgets, data));
    ck_assert(same_files("got.json", "auto.json"));
    for (int over = 0; over < 2; over++) {
        snprintf(job, sizeof job, "%s subsample=%.3f", plain, rate + 0.01 * over);
        trainer = run_and_compare_with_cpu(_i, job, budgets, data);
        ck_assert(pgb_stream_is_resident(&trainer->sampler.reservoir.sample) == !over);
        ck_assert(trainer->resident_rate == (over ? rate : 0));
        ck_assert(same_files("got.json", "auto.json") == (!over && auto_rate == rate));
        ck_assert_uint_le(trainer->data.passes, pgb_trainer_run_passes(trainer));
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

static float *predict(int device, const char *settings, const pgb_model *model,
                      const struct table *table, bool in_parts)
{
    const uint64_t idle_bytes = driver_bytes(device);
    pgb_predictor *predictor = create_predictor(device, settings, model);
    ck_assert((predictor->node_capacity < model->node_count) == in_parts);
    float *predictions = predict_table(predictor, table);
    check_within_budgets(device, &predictor->plan, idle_bytes);
    pgb_predictor_free(predictor);
    return predictions;
}

START_TEST(a_model_larger_than_the_budgets_is_trained_loaded_and_used)
{
    struct table table = make_table(1, 4000, 4, 3, false);
    uint64_t seed = 1;
    for (size_t row = 0; row < table.rows; row++)
        table.labels[row] = (float)random_below(&seed, 3);
    pgb_data *data = open_table(&table, "", NULL);
    const char *job =
        "rounds=8 threads=2 max_depth=100 objective=multi:softprob min_child_weight=0";
    const struct pgb_memory budgets = {4 * PGB_MIB, (_i == CPU ? 4 : 2) * PGB_MIB};
    pgb_trainer *trainer = run_and_compare_with_cpu(_i, job, budgets, data);
    ck_assert(pgb_model_is_on_scratch(&trainer->model));
    pgb_trainer_free(trainer);

    pgb_model *models[2];
    float *predictions[2];
    for (int tight = 0; tight < 2; tight++) {
        pgb_params *params = params_of("%s", tight ? "host_memory=2M" : "");
        MUST(pgb_model_load(params, "got.json", &models[tight], &error));
        ck_assert(pgb_model_is_on_scratch(models[tight]) == tight);
        pgb_params_free(params);
    }
    /* On the CPU even the smallest budget holds all of this model's nodes at once. */
    predictions[0] = predict(CPU, "", models[0], &table, false);
    predictions[1] = predict(_i, "gpu_memory=300K", models[1], &table, _i != CPU);
    ck_assert_mem_eq(predictions[0], predictions[1], 3 * table.rows * sizeof(float));
    for (int tight = 0; tight < 2; tight++) {
        free(predictions[tight]);
        pgb_model_free(models[tight]);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

/* The job that ThunderGBM ran out of memory on. */
START_TEST(repeated_rows_train_at_depth_100_in_128m)
{
    struct table few = make_table(1, 300, 40, 3, false);
    struct table many = make_table(1, 21300, 40, 3, false);
    for (size_t row = 0; row < many.rows; row++) {
        memcpy(many.values + row * 40, few.values + row % 300 * 40, 40 * sizeof(float));
        many.labels[row] = few.labels[row % 300];
    }
    for (int repeated = 0; repeated < 2; repeated++) {
        pgb_data *data = open_table(repeated ? &many : &few, "", NULL);
        pgb_trainer *trainer = run_and_compare_with_cpu(
            _i, "rounds=10 threads=2 max_depth=100 objective=multi:softprob eval_metric=merror",
            on_device(_i, 128 * PGB_MIB), data);
        ck_assert_double_lt(last_score(trainer), 0.02);
        pgb_trainer_free(trainer);
        pgb_data_free(data);
    }
    free_table(&few);
    free_table(&many);
}
END_TEST

static pgb_data *synthesize(const char *path, uint32_t rows, uint32_t features, const char *more)
{
    pgb_params *params = params_of("rows=%u features=%u %s", rows, features, more);
    pgb_data *data = NULL;
    MUST(pgb_synth(params, path, &error));
    MUST(pgb_data_load(path, &data, &error));
    pgb_params_free(params);
    return data;
}

/* The shapes that ThunderSVM ran out of memory on. */
START_TEST(a_wide_table_trains_and_predicts_in_256m)
{
    pgb_data *data = synthesize("wide.pgb", 144396, 2048, "page_size=8M");
    pgb_trainer *trainer = run(_i, "rounds=2 threads=2 max_depth=4 objective=binary:logistic",
                               on_device(_i, 256 * PGB_MIB), data, "wide.json");
    ck_assert(!pgb_stream_is_resident(&trainer->data));
    ck_assert_double_lt(last_score(trainer), pgb_round_at(&trainer->history, 0)->scores[0]);
    pgb_model *model = finish_training(trainer);
    pgb_trainer_free(trainer);

    struct table table = make_table(1, 25000, 2048, 2, false);
    float *tight = predict(_i, "gpu_memory=256M host_memory=256M", model, &table, false);
    float *roomy = predict(CPU, "", model, &table, false);
    ck_assert_mem_eq(tight, roomy, table.rows * sizeof *tight);
    free(tight);
    free(roomy);
    free_table(&table);
    pgb_model_free(model);
    pgb_data_free(data);
    ck_assert_int_eq(remove("wide.pgb"), 0);
}
END_TEST

/* Runs one of five jobs. The first trains; the others fail on their budget, their labels, their
 * scratch folder or, during a round, their gradients. */
static pgb_model *try_fit(int device, int fit, const pgb_data *data)
{
    static const char *const jobs[] = {"subsample=0.8", "", "objective=binary:logistic",
                                       "subsample=0.8 scratch=absent", "eta=3e38 lambda=0"};
    char job[128];
    snprintf(job, sizeof job, "rounds=3 threads=2 max_depth=3 %s", jobs[fit % 5]);
    struct pgb_memory budgets =
        smallest(device, "rounds=3 threads=2 max_depth=3 subsample=0.8", data);
    budgets.host_bytes = fit % 5 == 1 ? 1 : budgets.host_bytes;
    pgb_trainer *trainer = NULL;
    pgb_status status = start(&trainer, device, job, budgets, data);
    while (status == PGB_OK && trainer->history.rounds < 3)
        status = pgb_trainer_step(trainer, &error);
    static const pgb_status outcomes[] = {PGB_OK, PGB_ERROR_MEMORY, PGB_ERROR_DATA,
                                          PGB_ERROR_SYSTEM, PGB_ERROR_DATA};
    ck_assert_int_eq(status, outcomes[fit % 5]);
    pgb_model *model = status == PGB_OK ? finish_training(trainer) : NULL;
    pgb_trainer_free(trainer);
    return model;
}

static uint64_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return is_measured() ? heap.uordblks + heap.hblkhd : 0;
}

/* Under AddressSanitizer mallinfo2 reports nothing, and LeakSanitizer checks the heap instead. */
START_TEST(fifty_fits_some_failing_leave_everything_flat)
{
    struct table table = make_table(1, 20000, 10, 100, false);
    pgb_data *data = open_table(&table, "page_size=64K", NULL);
    pgb_model *models[55];
    for (int fit = 0; fit < 5; fit++)
        models[fit] = try_fit(_i, fit, data);
    const int files = entries_in("/proc/self/fd");
    const uint64_t device_bytes = driver_bytes(_i);
    const uint64_t host_bytes = heap_bytes();
    for (int fit = 5; fit < 55; fit++)
        models[fit] = try_fit(_i, fit, data);
    ck_assert_int_eq(entries_in("/proc/self/fd"), files);
    ck_assert_uint_le(driver_bytes(_i), device_bytes + 2 * PGB_MIB);
    ck_assert_uint_le(heap_bytes(), host_bytes + 256 * PGB_KIB); /* with ten models kept */
    for (int fit = 0; fit < 55; fit++)
        pgb_model_free(models[fit]);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(a_full_gpu_is_told_apart_from_a_small_budget)
{
    struct table table = make_table(1, 1000, 10, 2, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer = create_trainer(STAGED_CPU, "");
    trainer->backend->free_bytes = 12345;
    REFUSED(pgb_trainer_start(trainer, data, &error), PGB_ERROR_MEMORY, "which has 12345 free");
    ck_assert(!strstr(error.message, "gpu_memory"));
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(memory_that_another_holds_is_named_and_less_works)
{
    pgb_data *data = synthesize("tall.pgb", 20000000, 32, "");
    struct pgb_backend *other = open_device(GPU);
    void *held = NULL;
    MUST(other->ops.allocate(other, other->free_bytes - 400 * PGB_MIB, &held, &error));

    pgb_trainer *trainer = NULL;
    REFUSED(start(&trainer, GPU, "rounds=1", on_device(GPU, 8192 * PGB_MIB), data),
            PGB_ERROR_MEMORY, "free (out of memory); try again");
    pgb_trainer_free(trainer);
    pgb_trainer_free(
        run_and_compare_with_cpu(GPU, "rounds=1", on_device(GPU, 128 * PGB_MIB), data));
    other->ops.release(other, held);
    pgb_device_close(other);
    pgb_data_free(data);
}
END_TEST

/* The jobs are large enough that an unplanned buffer would exceed GPU_SLACK_BYTES. The arena lives
 * for the whole run, so the driver's figure at the end is the peak. */
START_TEST(the_driver_agrees_with_the_plan_on_random_large_jobs)
{
    for (uint64_t trial = 0; trial < 8; trial++) {
        uint64_t seed = pgb_random(2, trial);
        const uint32_t features = 4 << random_below(&seed, 9);
        pgb_data *data = synthesize("large.pgb", 600000000 / (features + 16), features, "");
        char job[128];
        snprintf(job, sizeof job, "rounds=2 subsample=%s max_depth=%u", trial % 2 ? "0.5" : "1",
                 2 + random_below(&seed, 5));
        const struct pgb_memory budgets =
            on_device(GPU, (100 + random_below(&seed, 700)) * PGB_MIB);
        pgb_trainer_free(run(GPU, job, budgets, data, "large.json"));
        pgb_data_free(data);
    }
}
END_TEST

void add_budget_tests(void)
{
    on_each_device(random_jobs_run_in_the_smallest_budgets_and_no_less);
    on_each_device(a_round_moves_what_the_plan_says);
    on_each_device(the_rate_that_is_named_is_the_largest_that_fits);
    on_each_device(a_model_larger_than_the_budgets_is_trained_loaded_and_used);
    on_each_device(repeated_rows_train_at_depth_100_in_128m);
    on_each_device(a_wide_table_trains_and_predicts_in_256m);
    on_each_device(fifty_fits_some_failing_leave_everything_flat);
    once(a_full_gpu_is_told_apart_from_a_small_budget);
    on_gpu(the_driver_agrees_with_the_plan_on_random_large_jobs);
    on_gpu(memory_that_another_holds_is_named_and_less_works);
}
