/* Scores the model on one validation set. The set is a stream like any other, and keeps its own
 * margins, so a round costs it one pass over the new trees. */
#ifndef PGB_SCORE_SCORER_H
#define PGB_SCORE_SCORER_H

#include "score/curves.h"
#include "stream/stream.h"
#include "train/update.h"

struct pgb_scorer {
    char name[200];
    const struct pgb_pagefile *file;
    const struct pgb_metric_list *metrics;
    struct pgb_stream stream;

    struct pgb_scoring hows[PGB_MAX_METRICS];
    uint64_t *counters;       /* on the device: PGB_MEAN_COUNTERS a metric */
    struct pgb_window window; /* with no orders, unless a metric is of queries */
    bool has_curves;
    struct pgb_curves curves;
};

/* Refuses a set that these metrics cannot score. The list must outlive the scorer. */
pgb_status pgb_scorer_prepare(struct pgb_scorer *scorer, const struct pgb_metric_list *metrics,
                              const struct pgb_model *model, const struct pgb_params *params,
                              pgb_error *error);
void pgb_scorer_list(struct pgb_scorer *scorer, struct pgb_plan *plan);

/* In one pass, applies `update` and gives each metric. An area that only the rows can show to have
 * no meaning is refused here, by the first call. */
pgb_status pgb_score(struct pgb_scorer *scorer, const struct pgb_update *update, double *values,
                     pgb_error *error);

#endif
