/* Estimates how a row's position in its query biases its clicks, for lambdarank_unbiased. Each
 * round divides its pairs' derivatives by the last round's estimates, and sums the losses for the
 * next. */
#ifndef PGB_OBJECTIVE_POSITION_BIAS_H
#define PGB_OBJECTIVE_POSITION_BIAS_H

#include "objective/objective.h"
#include "stream/plan.h"

/* All functions do nothing if `current.positions` is 0. */
struct pgb_bias_estimator {
    struct pgb_position_bias current;
    float power; /* that a ratio of losses is raised to */
    float *device_ratios;
    uint64_t *counters; /* on the device: an exact sum of the losses for each ratio */
    uint64_t *sums;     /* the host's copy of the counters */
};

/* Starts from the estimates of `initial`, the model to continue, which may be NULL. Positions that
 * it lacks start without bias. The owner frees `current.ratios`. */
pgb_status pgb_bias_estimator_open(struct pgb_bias_estimator *estimator,
                                   const struct pgb_objective *objective,
                                   const struct pgb_position_bias *initial, pgb_error *error);
void pgb_bias_estimator_declare_buffers(struct pgb_bias_estimator *estimator,
                                        struct pgb_plan *plan);

/* Uploads the current estimates, and clears the sums. */
void pgb_bias_estimator_begin_round(const struct pgb_bias_estimator *estimator,
                                    struct pgb_backend *backend);

/* Collective. Replaces the estimates with those from the sums of all the queries. */
pgb_status pgb_bias_estimator_end_round(struct pgb_bias_estimator *estimator,
                                        struct pgb_backend *backend, pgb_error *error);

#endif
