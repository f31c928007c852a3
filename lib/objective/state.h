/* The objective's state during one training run: its classes, its base scores, and the work that it
 * adds to each round. */
#ifndef PGB_OBJECTIVE_STATE_H
#define PGB_OBJECTIVE_STATE_H

#include "objective/position_bias.h"
#include "objective/risk_sets.h"

/* Pointers to the members of a struct pgb_model that the objective reads or fills in. */
struct pgb_model_parts {
    struct pgb_objective *objective;
    struct pgb_columns *columns; /* columns->label.levels holds the class names, if any */
    float **base_scores;
    const struct pgb_position_bias *position_bias;
};

/* A classifier's classes. Trees learn the class numbers 0 to count - 1. Any other labels are
 * numbered in sorted order, and the model keeps the original labels as class names. */
struct pgb_classes {
    const struct pgb_objective_descriptor
        *descriptor;          /* NULL if the objective is not a classifier */
    struct pgb_levels *names; /* the model's class names; empty if the labels are class numbers */
    uint32_t count;
    float *numbers; /* the names parsed as numbers, or NULL if the names are not numeric */

    /* If the data adds classes to the initial model: each class's number in that model, or
     * PGB_NO_CATEGORY for a new class. Otherwise NULL. */
    uint32_t *old_outputs;
};

enum {
    PGB_MAX_STATISTICS = PGB_MAX_QUANTILES + 1
};

_Static_assert(PGB_MAX_OUTPUTS <= PGB_MAX_STATISTICS * PGB_STATISTIC_COUNTERS,
               "each class has a counter");

/* Label statistics that are summed in the same pass over the rows. */
struct pgb_label_statistics {
    uint32_t count;
    struct pgb_statistic items[PGB_MAX_STATISTICS];
    uint64_t *counters; /* on the device: PGB_STATISTIC_COUNTERS for each item */
};

/* Host buffers for one batch of rows that is passed to a custom objective. */
struct pgb_custom_buffers {
    uint32_t rows;
    uint8_t *label_plane;  /* the batch's labels, in the device's layout */
    uint8_t *margin_plane; /* the batch's margins and stored derivatives, in the device's layout */
    float *labels;         /* this and the next three are the arrays of pgb_objective_batch */
    float *margins;
    float *gradients;
    float *hessians;
};

struct pgb_objective_state {
    const struct pgb_params *params;
    struct pgb_model_parts model; /* the model being trained */
    pgb_objective_fn *custom;     /* the user's custom objective, or NULL */
    void *custom_context;

    struct pgb_classes classes;
    struct pgb_label_statistics statistics;
    struct pgb_custom_buffers buffers;
    struct pgb_bias_estimator bias;
    struct pgb_risk_sets risk_sets;
    bool estimates_intercept; /* the base scores will be estimated from the labels */

    struct pgb_stream *data; /* the training data */
    uint64_t round;          /* the current round, counted from 0 */
};

/* Checks the training labels, and sets the model's objective, class names and first base scores.
 * `params`, `model` and any custom objective must be set in `state`, and the model must have the
 * data's columns. `initial` is the model that training continues, or NULL. */
pgb_status pgb_objective_prepare(struct pgb_objective_state *state, const struct pgb_pagefile *data,
                                 const struct pgb_model_parts *initial, pgb_error *error);

/* Refuses a data set whose labels or base margins do not suit the objective. */
pgb_status pgb_objective_check_labels(const struct pgb_objective_state *state,
                                      const struct pgb_pagefile *data, pgb_error *error);

/* Declares the objective's buffers in the memory plan. */
void pgb_objective_declare_buffers(struct pgb_objective_state *state, struct pgb_plan *plan);

/* Makes a stream convert its labels to class numbers, where needed. Call this before the stream
 * starts. `trains` is true for the training data and false for a validation set. */
void pgb_objective_attach(struct pgb_objective_state *state, struct pgb_stream *stream,
                          bool trains);

/* Estimates the base scores from the labels, which may take passes over `data`. Does nothing if the
 * user, an initial model or the rows' base margins supply the starting point. */
pgb_status pgb_objective_find_intercept(struct pgb_objective_state *state, struct pgb_stream *data,
                                        pgb_error *error);

/* Call this before the pass that adds the last round's trees to the margins. If the objective
 * stores its derivatives, that pass will also recompute them. If this call makes a pass of its own,
 * it applies the margin update `*pending` there, and sets `*pending` to NULL. */
pgb_status pgb_objective_begin_round(struct pgb_objective_state *state, uint64_t round,
                                     const struct pgb_margin_update **pending, pgb_error *error);

/* Absolute and quantile error smooth their loss over a "spread", the typical size of an output's
 * residuals in the last round. pgb_objective_end_round writes pgb_objective_spread_count spreads to
 * `spreads`, and pgb_objective_restore makes the next round use those values, or with NULL, measure
 * them as a first round does. Unbiased ranking passes its position bias from round to round in the
 * same way. */
size_t pgb_objective_spread_count(const struct pgb_objective_state *state);
pgb_status pgb_objective_end_round(struct pgb_objective_state *state, double *spreads,
                                   pgb_error *error);
void pgb_objective_restore(struct pgb_objective_state *state, const double *spreads);

/* Sets the zeroed `bias` from the `spreads` that a round ended with, if the objective has a bias.
 */
pgb_status pgb_objective_get_position_bias(const struct pgb_objective_state *state,
                                           const double *spreads, struct pgb_position_bias *bias,
                                           pgb_error *error);

/* Returns whether a row's loss and derivatives depend on that row alone, so that they can be
 * recomputed on a sample. This is false for ranking, for survival:cox and for custom objectives. */
bool pgb_objective_is_row_by_row(const struct pgb_objective_state *state);

/* Replaces pgb_objective_begin_round in a round that reuses the last sample: recomputes any stored
 * derivatives of `sample`, whose margins must be up to date. */
pgb_status pgb_objective_begin_round_on_sample(struct pgb_objective_state *state,
                                               struct pgb_stream *sample, pgb_error *error);

/* Writes the spreads that the current round uses. */
void pgb_objective_get_spreads(const struct pgb_objective_state *state, double *spreads);

/* For a row-by-row objective that stores its derivatives: recomputes those of `rows` from their
 * margins, under `spreads`. Follow it with pgb_objective_restore, which discards the residuals that
 * this adds to the round's sums. */
void pgb_objective_store_derivatives(const struct pgb_objective_state *state,
                                     const struct pgb_rows *rows, const double *spreads);
void pgb_objective_close(struct pgb_objective_state *state);

#endif
