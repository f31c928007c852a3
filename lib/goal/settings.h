/* The objective's parameters: which go with it, and the task that they make. */
#ifndef PGB_GOAL_SETTINGS_H
#define PGB_GOAL_SETTINGS_H

#include "params/params.h"

/* Refuses parameters that do not go with the objective. */
pgb_status pgb_check_objective(const struct pgb_params *params, pgb_error *error);

/* With no stored floats yet. Its outputs are 1 where the labels have yet to say. */
struct pgb_task pgb_task_for(const struct pgb_params *params);

/* Gives the parameters that were left out their values in a model that is continued. */
void pgb_inherit_task(struct pgb_params *params, const struct pgb_task *earlier);

/* Refuses to add to a model that learned something else. */
pgb_status pgb_check_same_task(const struct pgb_params *params, const struct pgb_task *earlier,
                               pgb_error *error);

#endif
