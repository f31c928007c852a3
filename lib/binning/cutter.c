/* A feature's cuts come from a stratified sample of its present values: these are divided, in row
 * order, into equal runs, and one is drawn from each. The first distinct values are added to the
 * sample, so a feature that has few keeps them all, however rare. */
#include "binning/cutter.h"

#include <float.h>
#include <math.h>

#include "base/field.h"
#include "math/random.h"

enum {
    LEAST_STRATA_BITS = 17,
    LEAST_STRATA_A_BIN = 16,
};

/* The strata are a power of two, so that finding one takes no division. */
static uint32_t strata_bits_for(uint32_t max_bin)
{
    uint32_t bits = LEAST_STRATA_BITS;
    while (1U << bits < LEAST_STRATA_A_BIN * max_bin)
        bits++;
    return bits;
}

static uint32_t most_distinct(uint32_t max_bin)
{
    return (uint32_t)pgb_max(max_bin, PGB_BYTE_VALUES);
}

static uint64_t sample_room(uint32_t max_bin)
{
    return (1U << strata_bits_for(max_bin)) + most_distinct(max_bin);
}

uint64_t pgb_cutter_bytes(uint32_t max_bin)
{
    return 2 * sample_room(max_bin) * sizeof(float) + pgb_distinct_bytes(most_distinct(max_bin));
}

pgb_status pgb_cutter_open(struct pgb_cutter *cutter, uint32_t max_bin, pgb_error *error)
{
    cutter->max_bin = max_bin;
    cutter->strata_bits = strata_bits_for(max_bin);
    PGB_TRY(PGB_NEW(cutter->sample, sample_room(max_bin), error));
    PGB_TRY(PGB_NEW(cutter->spare, sample_room(max_bin), error));
    return pgb_distinct_open(&cutter->distinct, most_distinct(max_bin), error);
}

void pgb_cutter_close(struct pgb_cutter *cutter)
{
    free(cutter->sample);
    free(cutter->spare);
    pgb_distinct_close(&cutter->distinct);
    *cutter = (struct pgb_cutter){0};
}

/* The first of the sorted values from `low` to `end` that is not below `value`. */
static size_t first_reaching(const float *values, size_t low, size_t end, float value)
{
    while (low < end) {
        const size_t middle = (low + end) / 2;
        if (values[middle] < value)
            low = middle + 1;
        else
            end = middle;
    }
    return low;
}

/* Fills bins from the left, each with up to its share of `room` values, or with one value's run if
 * that is longer. Returns the bins used, or 0 if they run out. */
static uint16_t fill_bins(const float *values, size_t count, uint32_t most_bins, size_t room,
                          float *cuts)
{
    cuts[0] = -FLT_MAX;
    for (size_t bin = 0, first = 0;; cuts[bin] = values[first]) {
        const size_t end = first + (room + bin++) / most_bins;
        if (end >= count || values[first] == values[count - 1])
            return (uint16_t)bin;
        if (bin == most_bins)
            return 0;
        first = values[end] > values[first]
                    ? first_reaching(values, first, end, values[end])
                    : first_reaching(values, end, count, nextafterf(values[first], INFINITY));
    }
}

/* More room never needs more bins, so bisection finds the least that is enough. */
uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins, float *cuts)
{
    size_t too_little = 0;
    size_t enough = count <= most_bins ? 1 : (count + 1) * most_bins;
    while (too_little + 1 < enough) {
        const size_t room = (too_little + enough) / 2;
        *(fill_bins(values, count, most_bins, room, cuts) ? &enough : &too_little) = room;
    }
    return fill_bins(values, count, most_bins, enough, cuts);
}

static bool takes_all(const struct pgb_cutter *cutter)
{
    return cutter->present <= 1U << cutter->strata_bits;
}

/* Which value stands for the next stratum. */
static uint64_t draw_next(const struct pgb_cutter *cutter)
{
    const uint64_t stratum = cutter->sampled;
    if (takes_all(cutter))
        return stratum;
    const uint64_t first = stratum * cutter->present >> cutter->strata_bits;
    const uint64_t end = (stratum + 1) * cutter->present >> cutter->strata_bits;
    return first + pgb_random(pgb_random_sequence(0, PGB_FOR_CUTS, 0), stratum) % (end - first);
}

void pgb_cutter_start(struct pgb_cutter *cutter, uint64_t present)
{
    cutter->present = present;
    cutter->seen = 0;
    cutter->sampled = 0;
    cutter->wanted = draw_next(cutter);
}

void pgb_cutter_feed(struct pgb_cutter *cutter, const float *values, size_t count)
{
    if (!takes_all(cutter))
        pgb_distinct_add(&cutter->distinct, values, count);
    for (; cutter->wanted < cutter->seen + count; cutter->wanted = draw_next(cutter))
        cutter->sample[cutter->sampled++] = values[cutter->wanted - cutter->seen];
    cutter->seen += count;
}

uint16_t pgb_cutter_finish(struct pgb_cutter *cutter, float *cuts)
{
    const size_t count =
        cutter->sampled + pgb_distinct_take(&cutter->distinct, cutter->sample + cutter->sampled);
    pgb_sort_values(cutter->sample, cutter->spare, count);
    return count ? pgb_cut_sorted(cutter->sample, count, cutter->max_bin - 1, cuts) : 0;
}
