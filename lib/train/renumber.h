/* Rewrites an initial model for a run whose data has brought new categories or classes. Every row
 * keeps the margins that the model gave it. */
#ifndef PGB_TRAIN_RENUMBER_H
#define PGB_TRAIN_RENUMBER_H

#include "model/model.h"

/* Replaces `*model` with one that has the columns, outputs and base scores of `wanted`, unless it
 * has them already. `old_outputs` gives each output's number in the model, or PGB_NO_CATEGORY for a
 * new class. It is NULL if the outputs are the same. */
pgb_status pgb_renumber_model(struct pgb_model **model, const struct pgb_model *wanted,
                              const uint32_t *old_outputs, pgb_error *error);

#endif
