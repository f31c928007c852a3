/* The caller's own objective, which sees rows on the host, a batch at a time. */
#ifndef PGB_GOAL_CUSTOM_H
#define PGB_GOAL_CUSTOM_H

#include "stream/stream.h"

struct pgb_goal;

/* One batch: two planes as they are on the device, and the arrays that the caller sees. */
struct pgb_custom_room {
    uint32_t rows;
    uint8_t *label_plane;
    uint8_t *margin_plane;
    float *labels;
    float *margins;
    float *gradients;
    float *hessians;
};

void pgb_custom_list(struct pgb_custom_room *room, const struct pgb_task *task,
                     struct pgb_plan *plan);

/* Stores the derivatives of a run whose margins are current. */
pgb_status pgb_custom_derive(const struct pgb_goal *goal, const struct pgb_rows *run,
                             pgb_error *error);

#endif
