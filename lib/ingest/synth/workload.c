/* Generates the rows of the synthetic workload, and writes them as CSV or TSV. */
#include "ingest/synth/workload.h"

#include "base/number.h"
#include "math/random.h"

enum {
    LEVELS_A_DRAW = 4,
    SIGNAL_FEATURES = 24,
    LEAST_FEATURES = 4,
    USUAL_FEATURES = 32,
    MOST_FEATURES = 65536,
    CHUNKS = 32, /* chunks of text that are formatted in parallel, and then written in order */
    CHUNK_BYTES = 1 << 18,
};

/* The length of a worker's row buffer: whole cache lines and one more, so that no two workers share
 * a line. */
static size_t levels_a_worker(const struct pgb_workload *workload)
{
    return pgb_round_up(workload->features, 32) + 32;
}

/* Fills the tables of values and sines. Each level's value is a quantile of the standard normal,
 * found by Newton's method starting from the previous level's, working outwards from the median. */
static void tabulate(struct pgb_workload *workload)
{
    double x = 0;
    for (int level = PGB_SYNTH_LEVELS / 2; level < PGB_SYNTH_LEVELS; level++) {
        const double tail = (PGB_SYNTH_LEVELS - level - 0.5) / PGB_SYNTH_LEVELS;
        for (int step = 0; step < 6; step++)
            x += (erfc(x * M_SQRT1_2) / 2 - tail) * sqrt(2 * M_PI) * exp(x * x / 2);
        workload->value[level] = (float)x;
        workload->value[PGB_SYNTH_LEVELS - 1 - level] = (float)-x;
    }
    for (int level = 0; level < PGB_SYNTH_LEVELS; level++)
        workload->sine[level] = (float)sin(2 * (double)workload->value[level]);
}

pgb_status pgb_workload_open(struct pgb_workload *workload, const struct pgb_params *params,
                             pgb_error *error)
{
    if (params->rows == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "how many rows? Give their number with @{rows}");
    workload->rows = params->rows;
    workload->features = params->features ? (uint32_t)params->features : USUAL_FEATURES;
    if (workload->features < LEAST_FEATURES || workload->features > MOST_FEATURES)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the workload has from %d to %d @{features}",
                        LEAST_FEATURES, MOST_FEATURES);
    workload->sequence = pgb_random_sequence(params->seed, PGB_FOR_SYNTH, 0);
    workload->budget_bytes = pgb_params_host_budget(params);
    tabulate(workload);
    const unsigned threads = pgb_params_threads(params);
    PGB_TRY(PGB_NEW(workload->levels, threads * levels_a_worker(workload), error));
    return pgb_pool_create(threads, &workload->pool, error);
}

void pgb_workload_close(struct pgb_workload *workload)
{
    pgb_pool_free(workload->pool);
    free(workload->levels);
}

pgb_status pgb_workload_check_budget(const struct pgb_workload *workload, uint64_t bytes,
                                     pgb_error *error)
{
    bytes += sizeof *workload +
             pgb_pool_size(workload->pool) * levels_a_worker(workload) * sizeof(uint16_t);
    if (bytes <= workload->budget_bytes)
        return PGB_OK;
    /* Twice the need is always enough, because pages of the default size take at most three eighths
     * of any budget. */
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to generate this; give @{host_memory=%s}",
                    pgb_size_text(workload->budget_bytes).text, pgb_size_text(2 * bytes).text);
}

const uint16_t *pgb_workload_row(const struct pgb_workload *workload, uint64_t row, unsigned worker,
                                 uint8_t *label)
{
    uint16_t *levels = workload->levels + worker * levels_a_worker(workload);
    const uint64_t sequence = pgb_random(workload->sequence, row);
    for (uint32_t feature = 0; feature < workload->features; feature += LEVELS_A_DRAW) {
        const uint64_t draw = pgb_random(sequence, 1 + feature / LEVELS_A_DRAW);
        memcpy(levels + feature, &draw, sizeof draw);
    }
    const float *x = workload->value;
    float signal = 0;
    for (uint32_t j = 0; j + 4 <= pgb_min(workload->features, SIGNAL_FEATURES); j += 4)
        signal += ((x[levels[j]] + 1) * (x[levels[j + 1]] + 1) - 1 + workload->sine[levels[j + 2]] +
                   x[levels[j + 3]] / 2) /
                  (1 + (float)j / 4);
    *label = (float)(pgb_random(sequence, 0) >> 40) * 0x1p-24F < pgb_sigmoid(signal);
    return levels;
}

struct job {
    const struct pgb_workload *workload;
    char spelling[PGB_SYNTH_LEVELS]
                 [PGB_FLOAT_CHARS]; /* each level's text, followed by the delimiter */
    uint8_t length[PGB_SYNTH_LEVELS];
    uint64_t first_row;
    size_t chunk_rows;
    size_t chunk_bytes;
    char *text;
    size_t filled[CHUNKS];
};

static void format_chunk(void *context, size_t chunk, unsigned worker)
{
    struct job *job = context;
    const struct pgb_workload *workload = job->workload;
    const uint64_t first = job->first_row + chunk * job->chunk_rows;
    char *const start = job->text + chunk * job->chunk_bytes;
    char *end = start;
    for (uint64_t row = first; row < pgb_min(first + job->chunk_rows, workload->rows); row++) {
        uint8_t label = 0;
        const uint16_t *levels = pgb_workload_row(workload, row, worker, &label);
        for (uint32_t feature = 0; feature < workload->features; feature++) {
            memcpy(end, job->spelling[levels[feature]], PGB_FLOAT_CHARS);
            end += job->length[levels[feature]];
        }
        *end++ = label ? '1' : '0';
        *end++ = '\n';
    }
    job->filled[chunk] = (size_t)(end - start);
}

static pgb_status write_text(struct job *job, char delimiter, struct pgb_output *output,
                             pgb_error *error)
{
    const struct pgb_workload *workload = job->workload;
    const size_t row_bytes = (size_t)workload->features * PGB_FLOAT_CHARS + 2;
    job->chunk_rows = pgb_divide_up(CHUNK_BYTES, row_bytes);
    job->chunk_bytes = job->chunk_rows * row_bytes;
    PGB_TRY(pgb_workload_check_budget(workload, sizeof *job + CHUNKS * job->chunk_bytes, error));
    PGB_TRY(PGB_NEW(job->text, CHUNKS * job->chunk_bytes, error));
    for (uint32_t level = 0; level < PGB_SYNTH_LEVELS; level++) {
        char *end = pgb_put_float(job->spelling[level], workload->value[level]);
        *end++ = delimiter;
        job->length[level] = (uint8_t)(end - job->spelling[level]);
    }

    for (uint32_t feature = 0; feature < workload->features; feature++) {
        char name[16];
        const int length = snprintf(name, sizeof name, "f%u%c", feature, delimiter);
        PGB_TRY(pgb_output_put(output, name, (size_t)length, error));
    }
    PGB_TRY(pgb_output_put(output, "y\n", 2, error));
    for (; job->first_row < workload->rows; job->first_row += CHUNKS * job->chunk_rows) {
        pgb_pool_run(workload->pool, CHUNKS, format_chunk, job);
        for (size_t chunk = 0; chunk < CHUNKS; chunk++)
            PGB_TRY(pgb_output_put(output, job->text + chunk * job->chunk_bytes, job->filled[chunk],
                                   error));
    }
    return PGB_OK;
}

pgb_status pgb_synth_text(const struct pgb_workload *workload, char delimiter,
                          struct pgb_output *output, pgb_error *error)
{
    struct job *job = NULL;
    PGB_TRY(PGB_NEW(job, 1, error));
    job->workload = workload;
    const pgb_status status = write_text(job, delimiter, output, error);
    free(job->text);
    free(job);
    return status;
}
