/* Scores the model on one validation set. The set is a stream like any other, and keeps its own
 * margins, so a round costs it one pass over the new trees. */
#ifndef PGB_TRAIN_SCORER_H
#define PGB_TRAIN_SCORER_H

#include "stream/stream.h"
#include "train/routes.h"

struct pgb_scorer {
    char name[200];
    const struct pgb_pagefile *file;
    struct pgb_stream stream;
    uint64_t *counters; /* on the device: PGB_EXPONENTS a metric */
};

void pgb_scorer_list(struct pgb_scorer *scorer, struct pgb_plan *plan);

/* Applies the model's last round, or its base score if it has no trees, and gives each metric. */
pgb_status pgb_score(struct pgb_scorer *scorer, struct pgb_routes *routes,
                     const struct pgb_model *model, const struct pgb_choices *metrics,
                     double *values, pgb_error *error);

#endif
