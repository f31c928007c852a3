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

/* Pushes a page file's rows into a sink, each value standing for its bin. That routes rows exactly
 * as their own values would, or else the file is refused. */
pgb_status pgb_read_binned(const char *path, const struct pgb_model *model, uint64_t spare_bytes,
                           const struct pgb_sink *sink, pgb_error *error);

#endif
