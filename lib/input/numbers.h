/* The cells that the row reader takes as numbers, dates and durations among them. */
#ifndef PGB_INPUT_NUMBERS_H
#define PGB_INPUT_NUMBERS_H

#include "input/row.h"

/* Whether this is a label that --categorical could make into classes. */
bool pgb_could_be_class(const struct pgb_row_reader *reader, struct pgb_use use);

/* `value` is finite, or NaN if the cell is missing. */
pgb_status pgb_read_number(struct pgb_row_reader *reader, struct pgb_use use,
                           const struct pgb_spot *spot, float *value, pgb_error *error);

/* The same for a column's first value. */
pgb_status pgb_read_first_number(struct pgb_row_reader *reader, struct pgb_use use,
                                 const struct pgb_spot *spot, float *value, pgb_error *error);

/* `value` is at least `label`, and is infinite if the cell is missing. */
pgb_status pgb_read_upper_label(struct pgb_row_reader *reader, const struct pgb_spot *spot,
                                float label, float *value, pgb_error *error);

/* pgb_read_known, for such a cell. */
bool pgb_read_known_number(const struct pgb_row_reader *reader, struct pgb_use use,
                           const struct pgb_spot *spot, float *value);

/* Warns, once, of a feature that has times where the training data had plain numbers. */
void pgb_meet_times(struct pgb_row_reader *reader, struct pgb_use use);

#endif
