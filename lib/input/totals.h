/* Spreadsheets often end in a row of totals, which would be trained on as one huge outlier. This
 * finds one by its label, which is the sum of all the labels above it. */
#ifndef PGB_INPUT_TOTALS_H
#define PGB_INPUT_TOTALS_H

#include "input/input.h"

/* Starts zeroed. The sums are of the rows before the last. */
struct pgb_totals {
    double sum;
    double absolute_sum;
    float largest; /* magnitude */
    uint64_t nonzero_rows;

    uint64_t rows;
    float last_label;
    uint64_t last_line;
    bool counts_rows;
    const char *source; /* borrowed from the batch */
};

/* The labels must be numbers, not classes. A batch with no `lines` follows the rows before it. */
void pgb_totals_add(struct pgb_totals *totals, const struct pgb_batch *batch);

/* Refuses the last row if it is a total, and otherwise starts anew. */
pgb_status pgb_totals_end(struct pgb_totals *totals, pgb_error *error);

#endif
