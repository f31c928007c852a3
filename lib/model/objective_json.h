/* The objective's part of a model file. */
#ifndef PGB_MODEL_OBJECTIVE_JSON_H
#define PGB_MODEL_OBJECTIVE_JSON_H

#include "base/json.h"
#include "math/task.h"

/* XGBoost's keys for the objects that hold an objective's parameters. */
#define PGB_PLAIN_BLOCK "reg_loss_param"
#define PGB_CLASS_BLOCK "softmax_multiclass_param"
#define PGB_RANK_BLOCK "lambdarank_param"
#define PGB_HUBER_BLOCK "pseudo_huber_param"
#define PGB_QUANTILE_BLOCK "quantile_loss_param"
#define PGB_TWEEDIE_BLOCK "tweedie_regression_param"
#define PGB_POISSON_BLOCK "poisson_regression_param"
#define PGB_AFT_BLOCK "aft_loss_param"

/* Writes the key "objective" and its object. */
void pgb_put_objective(struct pgb_json *json, const struct pgb_task *task);

/* Takes one value from anywhere in that object, under its innermost key, "name" included. They may
 * come in any order, into a task that starts zeroed. False if the value is bad; a key that means
 * nothing here is passed over. */
bool pgb_read_objective_setting(struct pgb_task *task, const char *key, const char *text);

#endif
