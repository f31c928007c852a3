/* See goal.h. */
#include "goal/goal.h"

#include "goal/labels.h"

pgb_status pgb_goal_choose(struct pgb_goal *goal, const struct pgb_pagefile *data,
                           const struct pgb_model *earlier, pgb_error *error)
{
    return pgb_choose_task(goal->model, goal->params, data, error);
}

pgb_status pgb_goal_check(const struct pgb_goal *goal, const struct pgb_pagefile *data,
                          pgb_error *error)
{
    return pgb_check_labels(goal->model->task, data, error);
}

void pgb_goal_list(struct pgb_goal *goal, struct pgb_plan *plan)
{
}

void pgb_goal_attach(struct pgb_goal *goal, struct pgb_stream *stream, bool trains)
{
}

pgb_status pgb_goal_find_intercept(struct pgb_goal *goal, struct pgb_stream *data, pgb_error *error)
{
    return PGB_OK;
}

pgb_status pgb_goal_begin_round(struct pgb_goal *goal, struct pgb_stream *data, uint64_t round,
                                const struct pgb_update **pending, pgb_error *error)
{
    return PGB_OK;
}

void pgb_goal_close(struct pgb_goal *goal)
{
}
