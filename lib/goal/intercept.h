/* The prediction that a model starts from, as XGBoost 3.5 estimates it. */
#ifndef PGB_GOAL_INTERCEPT_H
#define PGB_GOAL_INTERCEPT_H

#include "goal/goal.h"

/* Whether the estimate takes passes over the rows, and so the goal's tallies. */
bool pgb_intercept_takes_passes(const struct pgb_task *task);

/* Sets every base score. */
pgb_status pgb_estimate_intercept(struct pgb_goal *goal, struct pgb_stream *data, pgb_error *error);

#endif
