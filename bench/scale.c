/* Jobs too large for the tests: counts past 32 bits, trees of a million nodes, and a forest.
 *
 *     build/bench/scale CASE FILE.pgb [NAME=VALUE...]
 *
 * Generates the file if it is absent, trains on it, and predicts its first and last rows. Fails if
 * memory use, as the GPU driver and the kernel report it, exceeds a budget, or if the last rows are
 * predicted worse than the first. */
#include <unistd.h>

#include "backend/probe.h"
#include "base/system.h"
#include "ingest/synth/workload.h"
#include "predict/predictor.h"

#define GPU_SLACK_BYTES (64 * PGB_MIB)
#define HOST_SLACK_BYTES (32 * PGB_MIB)

/* Fills in a row's values, and returns its label. */
typedef float row_fn(uint64_t row, float *values);

struct job {
    const char *name;
    uint64_t rows;
    uint32_t features;
    uint64_t end_rows; /* how many of the first rows, and of the last, are scored */
    row_fn *make_row;
    const char *settings;
};

enum {
    WIDE_ROWS = 2000000,
    WIDE_FEATURES = 2500,
    DEEP_FEATURES = 40,
    LONG_TAIL_ROWS = 1000,
};

static struct pgb_workload workload;
static pgb_error error;

static void must(pgb_status status)
{
    if (status == PGB_OK)
        return;
    fprintf(stderr, "scale: %s\n", error.message);
    exit(1);
}

static float uniform(uint64_t row, uint32_t feature)
{
    return (float)(pgb_random(pgb_random(1, row), feature) >> 40) * 0x1p-24F;
}

static float reference_row(uint64_t row, float *values)
{
    uint8_t label = 0;
    pgb_workload_row(&workload, row, 0, &label);
    return label;
}

/* The label depends on the last column, and is inverted in the last tenth of the rows. Column 0 is
 * 1 in those rows. */
static float wide_row(uint64_t row, float *values)
{
    for (uint32_t feature = 1; feature < WIDE_FEATURES; feature++) {
        const float value = uniform(row, feature);
        values[feature] = value < 0.05F ? NAN : floorf(value * 20);
    }
    const bool late = row >= WIDE_ROWS - WIDE_ROWS / 10;
    values[0] = late;
    return (values[WIDE_FEATURES - 1] >= 10) == late ? 0.0F : 1.0F;
}

/* Only rows from 2^31 on have the value 8 and the label 200, so the model must have seen them. */
static float long_row(uint64_t row, float *values)
{
    *values = row >> 31 ? 8 : (float)(row % 8);
    return row >> 31 ? 200 : *values;
}

/* The label is one of three classes at random, so trees keep splitting until they run out of
 * rows. */
static float deep_row(uint64_t row, float *values)
{
    for (uint32_t feature = 0; feature < DEEP_FEATURES; feature++)
        values[feature] = uniform(row, feature);
    return floorf(3 * uniform(row, DEEP_FEATURES));
}

static const struct job JOBS[] = {
    {"billion", 1000000000, 32, 1000000, reference_row,
     "objective=binary:logistic subsample=0.01 max_depth=8 rounds=10 gpu_memory=2G host_memory=6G"},
    {"wide", WIDE_ROWS, WIDE_FEATURES, 100000, wide_row,
     "max_depth=3 eta=0.7 rounds=6 gpu_memory=1G host_memory=1G"},
    {"long", (1ULL << 31) + LONG_TAIL_ROWS, 1, LONG_TAIL_ROWS, long_row,
     "max_depth=4 eta=1 lambda=0 rounds=2 gpu_memory=2G host_memory=6G"},
    {"deep", 1000000, DEEP_FEATURES, 100000, deep_row,
     "objective=multi:softprob max_depth=100 rounds=1 gpu_memory=128M host_memory=128M"},
    {"forest", 21300, DEEP_FEATURES, 2000, deep_row,
     "objective=multi:softprob max_depth=100 rounds=1 eta=1 num_parallel_tree=1000 "
     "colsample_bytree=0.5 subsample=0.632 sampler=uniform gpu_memory=128M host_memory=2G"},
};

static void set(pgb_params *params, const char *settings)
{
    char text[1024];
    snprintf(text, sizeof text, "%s", settings);
    for (char *rest = text; rest;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        must(pgb_params_set(params, name, value ? value : "", &error));
    }
}

static void pack(const struct job *job, const pgb_params *params, const char *path)
{
    const size_t batch_rows = (1 << 20) / job->features;
    float *values = NULL;
    must(PGB_NEW(values, batch_rows * (job->features + 1), &error));
    float *labels = values + batch_rows * job->features;
    pgb_packer *packer = NULL;
    must(pgb_packer_create(params, job->features, false, path, &packer, &error));
    pgb_row_batch batch = {.size = sizeof batch, .values = values, .labels = labels};
    for (uint64_t first = 0; first < job->rows; first += batch.rows) {
        batch.rows = pgb_min(batch_rows, job->rows - first);
        for (size_t row = 0; row < batch.rows; row++)
            labels[row] = job->make_row(first + row, values + row * job->features);
        must(pgb_packer_push(packer, &batch, &error));
    }
    must(pgb_packer_finish(packer, &error));
    pgb_packer_free(packer);
    free(values);
}

/* Returns the memory in use on the whole GPU, so no other process may be using it. */
static uint64_t driver_bytes(void)
{
    struct pgb_gpu_probe survey;
    struct pgb_backend *backend = pgb_cuda_open(0, &survey);
    const uint64_t bytes = backend ? survey.total_bytes - backend->free_bytes : 0;
    pgb_device_close(backend);
    return bytes;
}

static pgb_model *train(const pgb_params *params, const char *path, uint64_t *gpu_bytes)
{
    pgb_data *data = NULL;
    pgb_trainer *trainer = NULL;
    must(pgb_data_load(path, &data, &error));
    must(pgb_trainer_create(params, &trainer, &error));
    must(pgb_trainer_start(trainer, data, &error));
    pgb_progress progress = {.size = sizeof progress};
    while (progress.rounds_done < params->rounds) {
        const double before = progress.seconds;
        must(pgb_trainer_step(trainer, &error));
        pgb_trainer_progress(trainer, &progress);
        printf("round %zu: %.2f s\n", (size_t)progress.rounds_done, progress.seconds - before);
        *gpu_bytes = pgb_max(*gpu_bytes, driver_bytes());
    }
    pgb_model *model = NULL;
    must(pgb_trainer_model(trainer, &model, &error));
    printf("%zu nodes\n", model->node_count);
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    return model;
}

/* Mean squared errors of the model and of its base score, on the first rows [0] and the last
 * [1]. */
struct ends {
    const struct job *job;
    pgb_predictor *predictor;
    uint64_t next_row;
    double errors[2];
    double base_errors[2];
};

static pgb_status score_ends(void *context, const struct pgb_batch *batch, pgb_error *unused)
{
    struct ends *ends = context;
    const struct job *job = ends->job;
    const struct pgb_model *model = ends->predictor->model;
    for (size_t i = 0; i < batch->rows; i++, ends->next_row++) {
        const bool last = ends->next_row >= job->rows - job->end_rows;
        if (!last && ends->next_row >= job->end_rows)
            continue;
        static float values[WIDE_FEATURES];
        float predictions[3];
        const float label = job->make_row(ends->next_row, values);
        must(pgb_predictor_run(ends->predictor, batch->values + i * job->features, 1, predictions,
                               &error));
        const bool classes = model->objective.outputs > 1;
        const double miss = classes ? 1 - predictions[(int)label] : label - predictions[0];
        const double base_miss =
            classes ? 1 - 1.0 / model->objective.outputs : label - model->base_scores[0];
        ends->errors[last] += miss * miss / (double)job->end_rows;
        ends->base_errors[last] += base_miss * base_miss / (double)job->end_rows;
    }
    return PGB_OK;
}

static bool predicts_both_ends(const struct job *job, const pgb_params *params, const char *path,
                               const pgb_model *model)
{
    struct pgb_params on_cpu = *params; /* the CPU is faster for one row at a time */
    pgb_params_set_device(&on_cpu, PGB_DEVICE_CPU);
    on_cpu.log.write = NULL;
    struct ends ends = {.job = job};
    const struct pgb_sink sink = {.take = score_ends, .context = &ends};
    must(pgb_predictor_create(&on_cpu, model, &ends.predictor, &error));
    struct pgb_pagefile file = {0};
    must(pgb_pagefile_open(&file, path, &error));
    must(pgb_read_binned(&file, PGB_ALL_PAGES, ends.predictor, &on_cpu, &sink, &error));
    pgb_pagefile_close(&file);
    pgb_predictor_free(ends.predictor);
    double shares[2];
    for (int last = 0; last < 2; last++) {
        shares[last] = ends.errors[last] / ends.base_errors[last];
        printf("%s %zu rows: mean squared error %.5g, from %.5g\n", last ? "last" : "first",
               (size_t)job->end_rows, ends.errors[last], ends.base_errors[last]);
    }
    return ends.next_row == job->rows && shares[0] < 1 && shares[1] < shares[0] + 0.01;
}

static void print_note(void *context, const char *line)
{
    puts(line);
}

int main(int argc, char **argv)
{
    const struct job *job = JOBS;
    while (argc > 2 && job < JOBS + PGB_COUNT_OF(JOBS) && strcmp(job->name, argv[1]) != 0)
        job++;
    if (argc < 3 || job == JOBS + PGB_COUNT_OF(JOBS)) {
        fprintf(stderr, "usage: scale billion|wide|long|deep|forest FILE.pgb [NAME=VALUE...]\n");
        return 2;
    }
    setlinebuf(stdout);
    pgb_params *params = NULL;
    must(pgb_params_create(&params, &error));
    pgb_params_set_log(params, print_note, NULL);
    set(params, job->settings);
    for (int i = 3; i < argc; i++)
        set(params, argv[i]);
    params->rows = job->rows;
    must(pgb_workload_open(&workload, params, &error));
    const uint64_t idle_gpu_bytes = driver_bytes();
    const uint64_t idle_host_bytes = pgb_system_peak_bytes();

    const char *path = argv[2];
    if (access(path, F_OK) != 0 && job->make_row == reference_row)
        must(pgb_synth(params, path, &error));
    else if (access(path, F_OK) != 0)
        pack(job, params, path);
    uint64_t gpu_bytes = idle_gpu_bytes;
    pgb_model *model = train(params, path, &gpu_bytes);
    const bool learned = predicts_both_ends(job, params, path, model);

    gpu_bytes -= idle_gpu_bytes;
    const uint64_t host_bytes = pgb_system_peak_bytes() - idle_host_bytes;
    printf("peak: %zu MiB on the GPU, %zu MiB on the host\n", (size_t)(gpu_bytes / PGB_MIB),
           (size_t)(host_bytes / PGB_MIB));
    const bool passed = learned && gpu_bytes <= params->gpu_memory + GPU_SLACK_BYTES &&
                        host_bytes <= params->host_memory + HOST_SLACK_BYTES;
    puts(passed ? "passed" : "FAILED");
    pgb_model_free(model);
    pgb_workload_close(&workload);
    pgb_params_free(params);
    return !passed;
}
