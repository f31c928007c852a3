/* Measures the objective's own loss on the training data, or on a sample of it, during a pass that
 * is being made anyway. Zeroed, it does nothing and reads NaN. */
#ifndef PGB_SCORE_GAUGE_H
#define PGB_SCORE_GAUGE_H

#include "stream/plan.h"

struct pgb_gauge {
    struct pgb_backend *backend;
    struct pgb_scoring how;
    /* The data's. A sample's own weights add up to it only on average, and rows that lose next to
     * nothing carry most of that noise. */
    double weight_sum;
    uint64_t *counters;
};

static inline bool pgb_gauge_is_on(const struct pgb_gauge *gauge)
{
    return gauge->backend != NULL;
}

void pgb_gauge_init(struct pgb_gauge *gauge, struct pgb_backend *backend,
                    const struct pgb_params *params, struct pgb_task task, double weight_sum);
void pgb_gauge_list(struct pgb_gauge *gauge, struct pgb_plan *plan);

void pgb_gauge_begin(const struct pgb_gauge *gauge);
void pgb_gauge_add(const struct pgb_gauge *gauge, const struct pgb_rows *rows);
pgb_status pgb_gauge_read(const struct pgb_gauge *gauge, double *loss, pgb_error *error);

#endif
