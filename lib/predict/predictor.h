/* Predicts a batch of rows at a time, in memory that does not depend on how many there are. */
#ifndef PGB_PREDICT_PREDICTOR_H
#define PGB_PREDICT_PREDICTOR_H

#include "base/pool.h"
#include "input/input.h"
#include "model/model.h"
#include "stream/plan.h"

struct pgb_predictor {
    const struct pgb_model *model;
    struct pgb_backend *backend;
    struct pgb_plan plan;
    struct pgb_forest forest;

    /* Trees that do not fit on the device together take turns, in groups, for every batch. */
    uint64_t node_room;     /* the planner's knob */
    struct pgb_tree *trees; /* each root counted from its group's first, so 0 starts a group */

    /* A GPU gets its rows through pinned memory, in two batches that take turns. */
    struct pgb_pool *copiers;
    uint64_t batch_rows; /* the planner's knob */
    struct {
        float *host_values;
        float *values;
        float *predictions;
    } batches[2];
    float *host_predictions;
};

/* With `model` and `backend` filled in, plans memory, takes it and sends the trees. */
pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error);

/* Refuses, naming a budget that works, unless the host's has room for the index of `path`. */
pgb_status pgb_predictor_require_index(const struct pgb_predictor *predictor, uint64_t bytes,
                                       const char *path, pgb_error *error);

/* What pgb_read_binned holds, apart from the file's index. */
uint64_t pgb_binned_bytes(uint32_t features);

/* Pushes a page file's rows into a sink, each value standing for its bin. That routes rows exactly
 * as their own values would, or else the file is refused. */
pgb_status pgb_read_binned(const char *path, const struct pgb_predictor *predictor,
                           const struct pgb_sink *sink, pgb_error *error);

#endif
