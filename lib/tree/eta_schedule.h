/* The learning rate of each round. */
#ifndef PGB_TREE_ETA_SCHEDULE_H
#define PGB_TREE_ETA_SCHEDULE_H

#include "model/model.h"
#include "params/params.h"

struct pgb_eta_schedule {
    uint64_t trees_before; /* those of the initial model, after which the rounds are counted */
    struct pgb_eta_step {
        uint64_t round; /* ascending, from 0 */
        double eta;
    } * steps;
    size_t count;
    size_t capacity;
};

/* Parses eta_schedule, and sets params->eta to its largest rate, which the sampling rules go by. */
pgb_status pgb_eta_schedule_open(struct pgb_eta_schedule *schedule, struct pgb_params *params,
                                 uint64_t trees_before, pgb_error *error);

/* Returns the rate of the round of tree number `tree` in `model`. */
double pgb_scheduled_eta(const struct pgb_eta_schedule *schedule, const struct pgb_model *model,
                         uint64_t tree);

#endif
