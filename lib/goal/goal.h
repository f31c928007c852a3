/* The objective's part in a run: what it settles before the first tree, and what it adds to the
 * pass that brings margins up to date. */
#ifndef PGB_GOAL_GOAL_H
#define PGB_GOAL_GOAL_H

#include "goal/classes.h"
#include "goal/custom.h"
#include "goal/settings.h"
#include "goal/tallies.h"
#include "model/model.h"

struct pgb_goal {
    const struct pgb_params *params;
    struct pgb_model *model;
    pgb_objective_fn *custom; /* or NULL */
    void *custom_context;

    struct pgb_classes classes;
    struct pgb_tallies tallies;
    struct pgb_custom_room room;
    bool estimates; /* the intercept is to come from the labels */

    /* The round under way. */
    struct pgb_stream *data;
    uint64_t round;
};

/* With `params`, `model` and any custom objective filled in, and the model's columns those of the
 * data: checks the labels, and sets the model's task, class names and room for its base scores.
 * `earlier` is the model that is being continued, whose classes and base scores then hold. */
pgb_status pgb_goal_choose(struct pgb_goal *goal, const struct pgb_pagefile *data,
                           const struct pgb_model *earlier, pgb_error *error);

/* Refuses a validation set whose labels the task cannot take. */
pgb_status pgb_goal_check(const struct pgb_goal *goal, const struct pgb_pagefile *data,
                          pgb_error *error);
void pgb_goal_list(struct pgb_goal *goal, struct pgb_plan *plan);

/* Before a stream starts: sets its feed's `relabel`. */
void pgb_goal_attach(struct pgb_goal *goal, struct pgb_stream *stream, bool trains);

/* Once the training data has started, and unless a model is being continued: sets the base scores.
 * It may make passes. */
pgb_status pgb_goal_find_intercept(struct pgb_goal *goal, struct pgb_stream *data,
                                   pgb_error *error);

/* Comes before the pass that applies the last round's trees, and sets the stream's `refresh` if
 * derivatives are stored. If it needs a pass of its own, it applies `*pending` in that, and sets it
 * to NULL. */
pgb_status pgb_goal_begin_round(struct pgb_goal *goal, uint64_t round,
                                const struct pgb_update **pending, pgb_error *error);

/* Beside its trees, a round of absolute or quantile error leaves the next a spread for each output.
 * Restoring them makes the next round to begin follow the one that left them. */
size_t pgb_goal_spread_count(const struct pgb_goal *goal);
pgb_status pgb_goal_end_round(struct pgb_goal *goal, double *spreads, pgb_error *error);
void pgb_goal_restore(struct pgb_goal *goal, const double *spreads);

/* Whether a row's loss and derivatives can be had from that row alone, and so in a sample. */
bool pgb_goal_is_row_by_row(const struct pgb_goal *goal);

/* For such a goal, in place of pgb_goal_begin_round, once a sample that is kept is current. */
pgb_status pgb_goal_begin_round_on_sample(struct pgb_goal *goal, struct pgb_stream *sample,
                                          pgb_error *error);
void pgb_goal_close(struct pgb_goal *goal);

#endif
