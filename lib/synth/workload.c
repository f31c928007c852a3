/* Rows of the reference workload. */
#include "synth/workload.h"

#include "base/number.h"
#include "math/random.h"

enum {
    LEVELS_A_DRAW = 4,
    SIGNAL_FEATURES = 24,
    LEAST_FEATURES = 4,
    USUAL_FEATURES = 32,
    MOST_FEATURES = 65536,
};

/* Whole cache lines with one to spare, so that workers share none. */
static size_t levels_a_worker(const struct pgb_workload *workload)
{
    return pgb_round_up(workload->features, 32) + 32;
}

/* Newton's method from the quantile below, outwards from the median. */
static void tabulate(struct pgb_workload *workload)
{
    double x = 0;
    for (int level = PGB_LEVELS / 2; level < PGB_LEVELS; level++) {
        const double tail = (PGB_LEVELS - level - 0.5) / PGB_LEVELS;
        for (int step = 0; step < 6; step++)
            x += (erfc(x * M_SQRT1_2) / 2 - tail) * sqrt(2 * M_PI) * exp(x * x / 2);
        workload->value[level] = (float)x;
        workload->value[PGB_LEVELS - 1 - level] = (float)-x;
    }
    for (int level = 0; level < PGB_LEVELS; level++)
        workload->sine[level] = (float)sin(2 * (double)workload->value[level]);
}

pgb_status pgb_workload_open(struct pgb_workload *workload, const struct pgb_params *params,
                             pgb_error *error)
{
    if (params->rows == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "how many rows? Give their number with --rows");
    workload->rows = params->rows;
    workload->features = params->features ? (uint32_t)params->features : USUAL_FEATURES;
    if (workload->features < LEAST_FEATURES || workload->features > MOST_FEATURES)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the workload has from %d to %d --features",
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
    /* Pages of the default size take at most three eighths of any budget, so twice the need is
     * enough. */
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to generate this; give --host-memory %s",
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
