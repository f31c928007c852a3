/* The row reader, which converts cells to batch values according to their columns' roles. */
#ifndef PGB_INPUT_ROW_H
#define PGB_INPUT_ROW_H

#include "input/binding.h"
#include "input/categories.h"
#include "input/groups.h"

/* The columns that cannot be read at all, collected so that one error message can name them all. */
struct pgb_unusable {
    uint32_t count;
    pgb_error first;  /* the full error for the first such column */
    char others[560]; /* a comma-separated list of the other columns */
    uint32_t unnamed; /* the number of columns that did not fit in `others` */
};

/* Records an unreadable column. `name` may be NULL. `content` describes its values, such as
 * "lists". `refusal` is the error to give if this is the first such column. */
void pgb_unusable_add(struct pgb_unusable *unusable, uint32_t cell, const char *name,
                      const char *content, const pgb_error *refusal);

/* Fails with one message for all unreadable columns, if there are any and `status` is PGB_OK or a
 * data error. Otherwise returns `status` and leaves `error` unchanged. */
pgb_status pgb_unusable_check(const struct pgb_unusable *unusable, pgb_status status,
                              pgb_error *error);

/* The parsing state that persists across rows and files. */
struct pgb_row_reader {
    const struct pgb_input *input;
    const struct pgb_columns *columns;
    struct pgb_categories categories;
    struct pgb_group_ids group_ids;
    struct pgb_missing missing;
    struct pgb_notation notation;
    struct pgb_date_format dates;
    struct pgb_unusable unusable;
    bool quotes_nulls; /* the file quotes every cell, so "" is a null and not the empty string */
    bool noted_rounding;
};

/* Keeps a pointer to `columns`, and adds to them the categories found while reading. */
pgb_status pgb_row_reader_open(struct pgb_row_reader *reader, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error);
void pgb_row_reader_close(struct pgb_row_reader *reader);

/* Parses one cell according to its column's role, and stores the value in row `batch->rows`. A
 * row's label must be read before its upper bound. */
pgb_status pgb_read_cell(struct pgb_row_reader *reader, struct pgb_column_use use,
                         const struct pgb_cell_ref *ref, struct pgb_batch *batch, pgb_error *error);

/* Like pgb_read_cell for a feature, but stores the value in `value`. */
pgb_status pgb_read_feature(struct pgb_row_reader *reader, struct pgb_column_use use,
                            const struct pgb_cell_ref *ref, float *value, pgb_error *error);

/* A read-only version of pgb_read_cell for worker threads, for features, labels, upper bounds,
 * weights and base margins. Returns false if the cell needs pgb_read_cell, because it would change
 * the reader's state, log a note or fail. Does not compare an upper bound with its label. */
bool pgb_try_read_ref(const struct pgb_row_reader *reader, struct pgb_column_use use,
                      const struct pgb_cell_ref *ref, float *value);

/* pgb_try_read_ref for a cell of CSV. */
bool pgb_try_read_cell(const struct pgb_row_reader *reader, struct pgb_column_use use,
                       struct pgb_text text, bool quoted, float *value);

/* Whether pgb_read_cell would refuse the cell as a missing label. Safe on worker threads. */
bool pgb_is_missing_label(const struct pgb_row_reader *reader, const struct pgb_cell_ref *ref);

/* Returns the magnitude below which a feature value needs neither a note about float rounding nor a
 * range error. */
float pgb_rounding_threshold(const struct pgb_row_reader *reader);

/* Parses a record and appends it to the batch, which must have room. The record must have
 * `binding->width` cells. */
pgb_status pgb_read_row(struct pgb_row_reader *reader, const struct pgb_binding *binding,
                        const struct pgb_record *record, bool may_be_header,
                        struct pgb_batch *batch, pgb_error *error);

/* Call when a column contains a date or duration. Warns, once for each feature, if that feature
 * held plain numbers in training. */
void pgb_warn_of_times(struct pgb_row_reader *reader, struct pgb_column_use use);

#endif
