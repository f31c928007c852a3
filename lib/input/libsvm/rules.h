/* The index base and the meaning of an absent entry: settled in training, and followed since.
 * In each call `like` is the training data's columns, or NULL if there are none yet. */
#ifndef PGB_INPUT_LIBSVM_RULES_H
#define PGB_INPUT_LIBSVM_RULES_H

#include "input/input.h"

/* Refuses the options, and the training data, that a LIBSVM file has no way to follow. */
pgb_status pgb_check_libsvm_input(const struct pgb_input *input, const char *name,
                                  pgb_error *error);

uint32_t pgb_index_base(const struct pgb_params *params, const struct pgb_columns *like);

/* The one of LIBSVM's options that is given and does not merely repeat `like`'s rule, or NULL. */
const char *pgb_new_rule(const struct pgb_params *params, const struct pgb_columns *like);

/* Refuses such an option for a table that is not LIBSVM text. */
pgb_status pgb_check_no_new_rule(const struct pgb_params *params, const struct pgb_columns *like,
                                 pgb_error *error);

/* Warns that a dense batch has zeros, where training's rows left theirs out and meant missing.
 * Returns whether it did. */
bool pgb_note_zeros(const struct pgb_log *log, const struct pgb_columns *like,
                    const struct pgb_batch *batch);

#endif
