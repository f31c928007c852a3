/* One way to look at a row of a batch, dense or sparse, and to say where it came from. */
#ifndef PGB_BINNING_CELLS_H
#define PGB_BINNING_CELLS_H

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "input/input.h"
#include "input/missing.h"

/* Values, which may be NaN, of ascending features. */
struct pgb_cells {
    const float *values;
    const uint32_t *features; /* NULL if it has them all */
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

/* The numbers that stand for missing in rows from memory. A reader has applied them already. */
struct pgb_sentinels {
    struct pgb_missing missing;
    const struct pgb_column *features;
};

/* A level's number is not the user's value, so it is never one. */
static inline bool pgb_is_sentinel(const struct pgb_sentinels *sentinels, uint32_t feature,
                                   float value)
{
    return pgb_missing_has_value(&sentinels->missing, value) &&
           sentinels->features[feature].levels.count == 0;
}

struct pgb_origin {
    char text[296];
};

/* `first_row` is the batch's, in the table. Only the file's own name is kept: a page file travels,
 * and its maker's folders should not. */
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

#endif
