/* What a reader may hold beyond PGB_INPUT_BYTES. Only for the thread that called the library. */
#ifndef PGB_INPUT_ALLOWANCE_H
#define PGB_INPUT_ALLOWANCE_H

#include "input/input.h"

uint64_t pgb_input_spare_bytes(const struct pgb_input *input);

/* Refuses, naming a budget, unless `bytes` are spare for `what` of the file `name`. */
pgb_status pgb_input_afford(const struct pgb_input *input, uint64_t bytes, const char *what,
                            const char *name, pgb_error *error);
pgb_status pgb_input_refuse(const struct pgb_input *input, uint64_t bytes, const char *what,
                            const char *name, pgb_error *error);

#endif
