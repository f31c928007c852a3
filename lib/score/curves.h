/* auc and aucpr in fixed memory and one pass, from a histogram of each output's scores.
 *
 * The bins are the narrowest, of a power of two in width, that cover the scores so far. When a run
 * reaches beyond them, they are merged. So they end the same however the rows arrive. */
#ifndef PGB_SCORE_CURVES_H
#define PGB_SCORE_CURVES_H

#include "stream/plan.h"

struct pgb_curves {
    struct pgb_backend *backend;
    struct pgb_scoring how;
    uint64_t *counters; /* on the device: the extent, and then the bins */
    uint64_t *bins;     /* on the host */
};

void pgb_curves_init(struct pgb_curves *curves, struct pgb_task task, double weight_sum);
void pgb_curves_list(struct pgb_curves *curves, struct pgb_plan *plan);

void pgb_curves_begin(struct pgb_curves *curves, struct pgb_backend *backend);

/* Waits for the run's margins, to learn their extent. */
pgb_status pgb_curves_add(struct pgb_curves *curves, const struct pgb_rows *run, pgb_error *error);
pgb_status pgb_curves_end(struct pgb_curves *curves, pgb_error *error);

/* With several classes, the mean of each against the rest, which as in XGBoost weighs the classes
 * for auc and not for aucpr. NaN if all the weight is in one class. */
double pgb_curves_area(const struct pgb_curves *curves, enum pgb_metric metric);

#endif
