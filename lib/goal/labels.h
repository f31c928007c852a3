/* What the labels and the objective ask of one another, settled before any pass. */
#ifndef PGB_GOAL_LABELS_H
#define PGB_GOAL_LABELS_H

#include "model/model.h"
#include "pagefile/pagefile.h"
#include "params/params.h"

/* Refuses parameters that do not go with the objective. */
pgb_status pgb_check_objective(const struct pgb_params *params, pgb_error *error);

/* Sets the model's task and base score from the training labels, once these have passed. */
pgb_status pgb_choose_task(struct pgb_model *model, const struct pgb_params *params,
                           const struct pgb_pagefile *data, pgb_error *error);
pgb_status pgb_check_labels(struct pgb_task task, const struct pgb_pagefile *data,
                            pgb_error *error);

#endif
