/* Helpers for the rows of a batch: one view of a dense or sparse row, a row's location for
 * messages, and checks of the batches that a caller gives from memory. */
#ifndef PGB_INGEST_CELLS_H
#define PGB_INGEST_CELLS_H
#include <inttypes.h>
#include <stdio.h>

#include "input/cell.h"
#include "input/input.h"

/* The values of one row, in ascending order of feature. A value may be NaN. */
struct pgb_cells {
    const float *values;
    const uint32_t *features; /* each value's feature; NULL if the row is dense */
    size_t count;
};

static inline struct pgb_cells pgb_batch_cells(const struct pgb_batch *batch, size_t features,
                                               size_t row)
{
    if (!batch->row_starts)
        return (struct pgb_cells){batch->values + row * features, NULL, features};
    const uint64_t first = batch->row_starts[row];
    const uint64_t count = batch->row_starts[row + 1] - first;
    return count ? (struct pgb_cells){batch->values + first, batch->indices + first, count}
                 : (struct pgb_cells){0};
}

static inline uint32_t pgb_cell_feature(struct pgb_cells cells, size_t cell)
{
    return cells.features ? cells.features[cell] : (uint32_t)cell;
}

/* The numbers, such as -999, that the `missing` option names for rows given from memory. File
 * readers replace them with NaN themselves. */
struct pgb_sentinels {
    struct pgb_missing missing;
    const struct pgb_column *features;
};

/* Whether `value` stands for missing. It never does in a feature with named categories, whose
 * values are category numbers and not the user's data. */
static inline bool pgb_is_sentinel(const struct pgb_sentinels *sentinels, uint32_t feature,
                                   float value)
{
    return pgb_missing_has_value(&sentinels->missing, value) &&
           sentinels->features[feature].levels.count == 0;
}

/* The loop vectorizes, because it does not stop early. */
static inline bool pgb_has_zero_weight(const float *weights, size_t rows)
{
    unsigned found = 0;
    for (size_t row = 0; row < rows; row++)
        found |= weights[row] == 0;
    return found;
}

pgb_status pgb_refuse_infinity(uint64_t row, uint32_t feature, pgb_error *error);

struct pgb_origin {
    char text[296];
};

/* Describes where a row came from, as "data.csv, line 7" or "row 7". `first_row` is the table row
 * at which the batch starts. Folder names are left out, because the text may be stored in a page
 * file that is shared. */
static inline struct pgb_origin pgb_row_origin(const struct pgb_batch *batch, uint64_t first_row,
                                               size_t row)
{
    struct pgb_origin origin;
    const char *slash = strrchr(batch->source, '/');
    if (batch->lines)
        snprintf(origin.text, sizeof origin.text, "%.255s, %s %" PRIu64,
                 slash ? slash + 1 : batch->source, batch->counts_rows ? "row" : "line",
                 batch->lines[row]);
    else
        snprintf(origin.text, sizeof origin.text, "row %" PRIu64, first_row + row);
    return origin;
}

/* Checks a caller's batch against the rules of struct pgb_batch, except for infinite feature
 * values, which packing refuses. `rows` must be a full-size struct with at least one row.
 * Messages number its rows from `first_row`. */
pgb_status pgb_check_batch(const struct pgb_columns *columns, const pgb_row_batch *rows,
                           uint64_t first_row, pgb_error *error);

/* Checks the `features` of a batch, if it has them or needs them. */
pgb_status pgb_check_features(const pgb_row_batch *rows, uint32_t features, pgb_error *error);

/* Checks `row_starts` and `indices` of a sparse batch: both must ascend, and each index must be
 * below `features`. Messages number the rows from `first_row`. */
pgb_status pgb_check_sparse_rows(const pgb_row_batch *rows, uint32_t features, uint64_t first_row,
                                 pgb_error *error);

#endif
