/* Detects a final row of totals, whose label is the sum of the labels above it. */
#include <math.h>

#include "input/table.h"

enum {
    FEWEST_TERMS = 5,
    /* From this many nonzero labels on, a last label far above all others need only be within 2% of
     * their sum. */
    ROUNDED_TERMS = 32,
    /* From this many nonzero labels on, a total need only exceed the largest label, not twice the
     * largest. */
    MANY_TERMS = 128,
    LANES = 4,
    BLOCK_ROWS = 2048, /* few enough to stay in the CPU cache for a second pass */
};

/* Separate lanes let the additions overlap, and run in vectors. */
static void add_sums(struct pgb_totals *totals, const float *labels, size_t count)
{
    double sums[LANES] = {0};
    double absolute_sums[LANES] = {0};
    size_t row = 0;
    for (; row + LANES <= count; row += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            sums[lane] += (double)labels[row + lane];
            absolute_sums[lane] += fabs((double)labels[row + lane]);
        }
    }
    for (; row < count; row++) {
        sums[0] += (double)labels[row];
        absolute_sums[0] += fabs((double)labels[row]);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        totals->sum += sums[lane];
        totals->absolute_sum += absolute_sums[lane];
    }
}

/* Adds at most BLOCK_ROWS labels. Finite floats without their signs are ordered like their bits,
 * and a maximum of integers runs in vectors. */
static void add_terms(struct pgb_totals *totals, const float *labels, size_t count)
{
    int32_t largest = (int32_t)pgb_float_bits(totals->largest);
    uint32_t nonzero_rows = 0;
    for (size_t row = 0; row < count; row++) {
        const int32_t size = (int32_t)(pgb_float_bits(labels[row]) & INT32_MAX);
        largest = size > largest ? size : largest;
        nonzero_rows += size > 0;
    }
    totals->largest = pgb_bits_float((uint32_t)largest);
    totals->nonzero_rows += nonzero_rows;
    add_sums(totals, labels, count);
}

void pgb_totals_add(struct pgb_totals *totals, const struct pgb_batch *batch)
{
    if (batch->rows == 0)
        return;
    add_terms(totals, &totals->last_label, 1);
    /* Of several labels only the first is summed, so its values do not lie together. */
    const size_t width = (size_t)batch->extra_labels + 1;
    const size_t step = width > 1 ? 1 : BLOCK_ROWS;
    for (size_t row = 0; row < batch->rows - 1; row += step)
        add_terms(totals, batch->labels + row * width, pgb_min(step, batch->rows - 1 - row));
    totals->last_label = batch->labels[(batch->rows - 1) * width];
    totals->rows += batch->rows;
    totals->last_line = batch->lines ? batch->lines[batch->rows - 1] : totals->rows - 1;
    totals->counts_rows = batch->counts_rows || !batch->lines;
    totals->source = batch->source;
}

/* Whether the last label is the sum of the others. A label can equal a sum by chance, so it must
 * also be clearly larger than every other label. */
static bool ends_in_total(const struct pgb_totals *totals)
{
    /* A file's values and their total may each have been rounded, so the sum need only be close. */
    const bool stands_out = fabsf(totals->last_label) > 4 * totals->largest;
    const double relative_tolerance =
        stands_out && totals->nonzero_rows >= ROUNDED_TERMS ? 0.02 : 1e-4;
    const double tolerance = relative_tolerance * fabs(totals->sum) + 1e-7 * totals->absolute_sum;
    const float threshold = totals->largest * (totals->nonzero_rows < MANY_TERMS ? 2.0F : 1.0F);
    return totals->nonzero_rows >= FEWEST_TERMS && fabsf(totals->last_label) > threshold &&
           fabs((double)totals->last_label - totals->sum) <= tolerance;
}

pgb_status pgb_totals_check(struct pgb_totals *totals, pgb_error *error)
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

struct gathering {
    const struct pgb_totals *own;
    struct pgb_totals all;
    uint32_t last_rank; /* the last that has rows */
};

static void put_totals(void *context, struct pgb_message *message)
{
    PGB_PUT(message, *((struct gathering *)context)->own);
}

static pgb_status take_totals(void *context, struct pgb_message *message, uint32_t sender,
                              pgb_error *error)
{
    struct gathering *gathering = context;
    struct pgb_totals *all = &gathering->all;
    struct pgb_totals more;
    PGB_TAKE(message, more);
    if (more.rows == 0)
        return PGB_OK;
    add_terms(all, &all->last_label, 1);
    more.sum += all->sum;
    more.absolute_sum += all->absolute_sum;
    more.largest = fmaxf(more.largest, all->largest);
    more.nonzero_rows += all->nonzero_rows;
    *all = more;
    gathering->last_rank = sender;
    return PGB_OK;
}

/* Only the process that has the last row can name it, because `source` points into its memory. */
pgb_status pgb_totals_check_all(struct pgb_totals *totals, struct pgb_team *comm, pgb_error *error)
{
    struct gathering gathering = {.own = totals};
    PGB_TRY(pgb_allgather_messages(comm, put_totals, take_totals, &gathering, error));
    return gathering.last_rank == pgb_comm_rank(comm) ? pgb_totals_check(&gathering.all, error)
                                                      : PGB_OK;
}
