/* A label can equal the sum of a few others by chance, so a total must also stand out. */
#include "input/totals.h"

#include <math.h>

#include "input/records.h"

enum {
    FEWEST_TERMS = 5,
    /* With this many, a label that dwarfs each of them need only be near their sum. */
    ROUNDED_TERMS = 32,
    /* With this many, a sum is no accident even if one term is most of it. */
    MANY_TERMS = 128,
};

void pgb_totals_add(struct pgb_totals *totals, const struct pgb_batch *batch)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float size = fabsf(totals->last_label);
        totals->sum += (double)totals->last_label;
        totals->absolute_sum += (double)size;
        totals->largest = size > totals->largest ? size : totals->largest;
        totals->nonzero_rows += size > 0;
        totals->last_label = batch->labels[row];
    }
    if (batch->rows == 0)
        return;
    totals->rows += batch->rows;
    totals->last_line = batch->lines ? batch->lines[batch->rows - 1] : totals->rows - 1;
    totals->counts_rows = batch->counts_rows || !batch->lines;
    totals->source = batch->source;
}

static bool ends_in_total(const struct pgb_totals *totals)
{
    /* A report rounds its rows and its total apart, and the rows are rounded again to floats. */
    const bool stands_out = fabsf(totals->last_label) > 4 * totals->largest;
    const double share = stands_out && totals->nonzero_rows >= ROUNDED_TERMS ? 0.02 : 1e-4;
    const double tolerance = share * fabs(totals->sum) + 1e-7 * totals->absolute_sum;
    const float ordinary = totals->largest * (totals->nonzero_rows < MANY_TERMS ? 2.0F : 1.0F);
    return totals->nonzero_rows >= FEWEST_TERMS && fabsf(totals->last_label) > ordinary &&
           fabs((double)totals->last_label - totals->sum) <= tolerance;
}

pgb_status pgb_totals_end(struct pgb_totals *totals, pgb_error *error)
{
    const struct pgb_record last = {
        .source = totals->source, .line = totals->last_line, .typed = totals->counts_rows};
    if (ends_in_total(totals))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, &last,
                           ": the last row's label, %s, is the sum of those above it, so the row "
                           "looks like a total; remove it, or if it is a real row, move it up",
                           pgb_float_text(totals->last_label).text);
    *totals = (struct pgb_totals){0};
    return PGB_OK;
}
