/* Holds a caller's batch to what a reader's batches promise. The spool refuses infinite values. */
#ifndef PGB_BINNING_CHECK_H
#define PGB_BINNING_CHECK_H

#include "base/columns.h"

/* `rows` is of this release's size, and is not empty. `first_row` is its place in the table. */
pgb_status pgb_check_batch(const struct pgb_columns *columns, const pgb_row_batch *rows,
                           uint64_t first_row, pgb_error *error);

/* The part of that which concerns `row_starts` and `indices`, for a batch that has the first. */
pgb_status pgb_check_sparse_rows(const pgb_row_batch *rows, uint32_t features, uint64_t first_row,
                                 pgb_error *error);

#endif
