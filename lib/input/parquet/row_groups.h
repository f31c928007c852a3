/* Decodes Parquet row groups on all threads, ahead of the rows that the sink is taking. */
#ifndef PGB_INPUT_PARQUET_ROW_GROUPS_H
#define PGB_INPUT_PARQUET_ROW_GROUPS_H

#include "input/parquet/module.h"
#include "input/typed/arrow.h"

/* A file whose columns have been bound to the table, and whose rows come next. */
struct pgb_bound_parquet {
    const struct pgb_parquet_module *module; /* NULL if the caller's decoder is used */
    struct pgb_arrow *arrow;
    const struct pgb_file *bytes;
    uint64_t held_bytes; /* of the spare memory, which the caller already uses */
};

/* Appends the file's row groups to the table, and starts on those of the files after it.
 *
 * It stops at the first row group that does not fit the budget or cannot be decoded, and at once if
 * threads would not help. That is no error: `is_complete` is then false, and the caller must stream
 * the rows after `table->file_rows`, which also gives the message for any damage. */
pgb_status pgb_read_row_groups(const struct pgb_bound_parquet *bound, bool *is_complete,
                               pgb_error *error);

/* Estimates the memory that a file's footer takes once it is parsed. */
pgb_status pgb_parquet_footer_bytes(const struct pgb_file *file, uint64_t file_bytes,
                                    uint64_t *bytes, pgb_error *error);

#endif
