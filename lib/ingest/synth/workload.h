/* The synthetic reference workload: standard normal features x, and a label that is 1 with
 * probability
 *
 *     sigmoid( sum over j = 0, 4, ... 20 of
 *              ((x[j] + 1)(x[j+1] + 1) - 1 + sin(2 x[j+2]) + x[j+3] / 2) / (1 + j / 4) )
 *
 * A feature takes one of 65,536 equally likely levels, so its value, bin and text are table
 * look-ups. A row depends only on the seed and its row number, so any thread can generate any row.
 */
#ifndef PGB_INGEST_SYNTH_WORKLOAD_H
#define PGB_INGEST_SYNTH_WORKLOAD_H
#include "base/output.h"
#include "base/pool.h"
#include "params/params.h"

enum {
    PGB_SYNTH_LEVELS = 1 << 16
};

struct pgb_workload {
    uint64_t rows;
    uint32_t features;
    uint64_t sequence;
    uint64_t budget_bytes;
    float value[PGB_SYNTH_LEVELS]; /* each level's value, ascending */
    float sine[PGB_SYNTH_LEVELS];  /* sin(2 * value) for each level */
    struct pgb_pool *pool;
    uint16_t *levels; /* a buffer of one row for each worker */
};

pgb_status pgb_workload_open(struct pgb_workload *workload, const struct pgb_params *params,
                             pgb_error *error);
void pgb_workload_close(struct pgb_workload *workload);

/* Fails if the workload's memory plus `bytes` exceeds the host budget. */
pgb_status pgb_workload_check_budget(const struct pgb_workload *workload, uint64_t bytes,
                                     pgb_error *error);

/* Generates row number `row`, sets its `label`, and returns each feature's level. The array is
 * valid until the same worker generates another row. */
const uint16_t *pgb_workload_row(const struct pgb_workload *workload, uint64_t row, unsigned worker,
                                 uint8_t *label);

pgb_status pgb_synth_pages(const struct pgb_workload *workload, const struct pgb_params *params,
                           const struct pgb_file *file, pgb_error *error);
pgb_status pgb_synth_text(const struct pgb_workload *workload, char delimiter,
                          struct pgb_output *output, pgb_error *error);

#endif
