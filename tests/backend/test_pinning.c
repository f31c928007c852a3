/* A machine that pins little memory or none, as WSL2 does, is slower and gives the same results. */
#include "jobs.h"
#include "predict/predictor.h"

static struct {
    struct pgb_backend_ops real;
    uint64_t allowance_bytes;
    int refusals;
    int notes;
    struct {
        const uint8_t *start;
        uint64_t bytes;
    } pinned[256]; /* an element whose start is NULL is unused */
} machine;

static size_t place_of(const void *start)
{
    size_t place = 0;
    while (place < PGB_COUNT_OF(machine.pinned) && machine.pinned[place].start != start)
        place++;
    ck_assert_uint_lt(place, PGB_COUNT_OF(machine.pinned));
    return place;
}

static pgb_status pin(struct pgb_backend *self, void *host, uint64_t bytes, pgb_error *why)
{
    if (bytes > machine.allowance_bytes) {
        machine.refusals++;
        return PGB_FAIL(why, PGB_ERROR_MEMORY, "cannot pin that much");
    }
    const size_t place = place_of(NULL);
    machine.pinned[place].start = host;
    machine.pinned[place].bytes = bytes;
    machine.allowance_bytes -= bytes;
    return machine.real.pin(self, host, bytes, why);
}

static void unpin(struct pgb_backend *self, void *host)
{
    const size_t place = place_of(host);
    machine.pinned[place].start = NULL;
    machine.allowance_bytes += machine.pinned[place].bytes;
    machine.real.unpin(self, host);
}

static void count_note(void *context, const char *line)
{
    machine.notes += strstr(line, "cannot pin that much") != NULL;
}

/* Lets the back end pin at most `allowance_bytes`. Buffers share one arena, as outside the
 * tests. */
static void limit_pinning(struct pgb_backend *backend, uint64_t allowance_bytes)
{
    memset(&machine, 0, sizeof machine);
    machine.real = backend->ops;
    machine.allowance_bytes = allowance_bytes;
    backend->guards_buffers = false;
    backend->ops.pin = pin;
    backend->ops.unpin = unpin;
}

/* Trains with a limit on pinned memory, and returns whether anything was pinned. */
static bool train_with_pin_limit(int device, const char *job, uint64_t budget,
                                 uint64_t allowance_bytes, pgb_data *data)
{
    char settings[256];
    snprintf(settings, sizeof settings, "rounds=3 %s gpu_memory=%zu", job, (size_t)budget);
    pgb_trainer *trainer = create_trainer(device, settings);
    pgb_params_set_log(&trainer->params, count_note, NULL);
    limit_pinning(trainer->backend, allowance_bytes);
    MUST(pgb_trainer_add_validation(trainer, "valid", data, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, "got.json", &error));
    ck_assert(same_files("got.json", "wanted.json"));
    ck_assert_uint_gt(trainer->data.prefetcher.host_pages, 0);
    ck_assert_int_gt(machine.refusals, 0);
    ck_assert_int_eq(machine.notes, 1);
    const bool pinned_some = machine.allowance_bytes < allowance_bytes;
    pgb_model_free(model);
    pgb_trainer_free(trainer);
    ck_assert_uint_eq(machine.allowance_bytes, allowance_bytes);
    return pinned_some;
}

START_TEST(training_goes_on_where_memory_cannot_be_pinned)
{
    static const char *const jobs[] = {"threads=2 max_depth=3",
                                       "threads=2 max_depth=3 sampler=uniform subsample=0.05"};
    struct table table = make_table(1, 60000, 30, 2, false);
    pgb_data *data = open_table(&table, "page_size=64K", NULL);
    pgb_data *const sets[2] = {data, data};
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        const uint64_t budget = smallest_budget(_i, jobs[job], "", sets) + 400 * PGB_KIB;
        run_job(CPU, jobs[job], "", 1024 * PGB_MIB, sets, "wanted.json");
        for (uint64_t allowance = 0; allowance <= 1200 * PGB_KIB; allowance += 300 * PGB_KIB)
            ck_assert(train_with_pin_limit(_i, jobs[job], budget, allowance, data) ==
                      (allowance > 0));
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(prediction_goes_on_where_memory_cannot_be_pinned)
{
    struct table table = make_table(1, 20000, 10, 2, false);
    pgb_data *data = open_table(&table, "", NULL);
    pgb_params *params = params_of("device=cpu rounds=3 threads=2");
    pgb_model *model = NULL;
    MUST(pgb_train(params, data, NULL, NULL, NULL, &model, &error));
    pgb_predictor *predictors[2] = {create_predictor(CPU, "", model)};
    MUST(PGB_NEW(predictors[1], 1, &error));
    predictors[1]->model = model;
    predictors[1]->backend = open_device(_i);
    limit_pinning(predictors[1]->backend, 0);
    MUST(pgb_predictor_set_up(predictors[1], params, &error));
    ck_assert_int_gt(machine.refusals, 0);
    float *predictions[2];
    for (int i = 0; i < 2; i++) {
        predictions[i] = predict_table(predictors[i], &table);
        pgb_predictor_free(predictors[i]);
    }
    ck_assert_mem_eq(predictions[0], predictions[1], table.rows * sizeof(float));
    free(predictions[0]);
    free(predictions[1]);
    pgb_model_free(model);
    pgb_params_free(params);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

void add_pinning_tests(void)
{
    on_late_cpu(training_goes_on_where_memory_cannot_be_pinned);
    on_gpu(training_goes_on_where_memory_cannot_be_pinned);
    on_late_cpu(prediction_goes_on_where_memory_cannot_be_pinned);
    on_gpu(prediction_goes_on_where_memory_cannot_be_pinned);
}
