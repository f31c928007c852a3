/* Finds a feature's quantile cuts from a stratified sample: its non-missing values are divided, in
 * row order, into equal ranges (strata), and one value is drawn from each. The first distinct
 * values are added to the sample, so a feature with few distinct values keeps them all, however
 * rare. */
#include "ingest/sketch.h"

#include <float.h>
#include <math.h>

#include "base/field.h"
#include "math/elementary.h"
#include "math/random.h"

enum {
    INSERTION_SORT_LIMIT = 64,
    LEAST_SLOT_BITS = 12,
    LEAST_STRATA_BITS = 17,
    LEAST_STRATA_A_BIN = 16,
};

static void insertion_sort(float *values, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        const float value = values[next];
        size_t place = next;
        for (; place > 0 && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

static uint32_t sort_digit(float value, int shift)
{
    return pgb_ordered_bits(value) >> shift & 0xff;
}

static void radix_sort(float *values, float *spare, size_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        size_t next[PGB_BYTE_VALUES + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[sort_digit(values[i], shift) + 1]++;
        for (int digit = 1; digit < PGB_BYTE_VALUES; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[sort_digit(values[i], shift)]++] = values[i];
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

/* Uses a radix sort, because with thousands of features qsort would take longer than parsing. */
void pgb_sort_values(float *values, float *spare, size_t count)
{
    if (count <= INSERTION_SORT_LIMIT)
        insertion_sort(values, count);
    else
        radix_sort(values, spare, count);
}

/* Returns log2 of the hash table's size for `limit` values. The table is at most two thirds full,
 * and much emptier for a small limit. */
static uint32_t slot_bits_for(uint32_t limit)
{
    uint32_t bits = LEAST_SLOT_BITS;
    while (1U << bits < limit + limit / 2)
        bits++;
    return bits;
}

uint64_t pgb_distinct_bytes(uint32_t limit)
{
    return sizeof(uint32_t) << slot_bits_for(limit);
}

pgb_status pgb_distinct_open(struct pgb_distinct *distinct, uint32_t limit, pgb_error *error)
{
    *distinct = (struct pgb_distinct){.slot_bits = slot_bits_for(limit), .limit = limit};
    return PGB_NEW(distinct->slots, (size_t)1 << distinct->slot_bits, error);
}

void pgb_distinct_add(struct pgb_distinct *distinct, const float *values, size_t count)
{
    uint32_t *slots = distinct->slots;
    const uint32_t shift = 32 - distinct->slot_bits;
    uint32_t room = distinct->limit - distinct->count;
    for (size_t i = 0; i < count && room > 0; i++) {
        const uint32_t key = ~pgb_float_bits(values[i] + 0.0F);
        uint32_t slot = key * 0x9e3779b1U >> shift;
        while (slots[slot] != key) {
            if (slots[slot] != 0) {
                slot = (slot + 1) & UINT32_MAX >> shift;
                continue;
            }
            slots[slot] = key;
            room--;
        }
    }
    distinct->count = distinct->limit - room;
}

uint32_t pgb_distinct_take(struct pgb_distinct *distinct, float *values)
{
    const uint32_t count = distinct->count;
    for (uint32_t *slot = distinct->slots; distinct->count > 0; slot++) {
        if (*slot != 0)
            values[--distinct->count] = pgb_bits_float(~*slot);
        *slot = 0;
    }
    return count;
}

void pgb_distinct_close(struct pgb_distinct *distinct)
{
    free(distinct->slots);
    *distinct = (struct pgb_distinct){0};
}

/* Returns log2 of the sample size. With a power of two, a stratum's bounds need only a shift. */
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

static uint64_t sample_capacity(uint32_t max_bin)
{
    return (1U << strata_bits_for(max_bin)) + most_distinct(max_bin);
}

uint64_t pgb_sketch_bytes(uint32_t max_bin)
{
    return 2 * sample_capacity(max_bin) * sizeof(float) +
           pgb_distinct_bytes(most_distinct(max_bin));
}

pgb_status pgb_sketch_open(struct pgb_quantile_sketch *sketch, uint32_t max_bin, pgb_error *error)
{
    sketch->max_bin = max_bin;
    sketch->strata_bits = strata_bits_for(max_bin);
    PGB_TRY(PGB_NEW(sketch->sample, sample_capacity(max_bin), error));
    PGB_TRY(PGB_NEW(sketch->spare, sample_capacity(max_bin), error));
    return pgb_distinct_open(&sketch->distinct, most_distinct(max_bin), error);
}

void pgb_sketch_close(struct pgb_quantile_sketch *sketch)
{
    free(sketch->sample);
    free(sketch->spare);
    pgb_distinct_close(&sketch->distinct);
    *sketch = (struct pgb_quantile_sketch){0};
}

/* Returns the index of the first value in the sorted range [low, end) that is not below `value`. */
static size_t lower_bound(const float *values, size_t low, size_t end, float value)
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

/* Fills bins greedily from the lowest value. A bin takes about `room` / `most_bins` values, or all
 * copies of one value if there are more. Returns the number of bins used, or 0 if `most_bins` is
 * too few. */
static uint16_t fill_bins(const float *values, size_t count, uint32_t most_bins, size_t room,
                          float *cuts)
{
    cuts[0] = -FLT_MAX;
    for (size_t bin = 0, first = 0;; cuts[bin] = values[first]) {
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): max_bin is at least 2
        const size_t end = first + (room + bin++) / most_bins;
        if (end >= count || values[first] == values[count - 1])
            return (uint16_t)bin;
        if (bin == most_bins)
            return 0;
        first = values[end] > values[first]
                    ? lower_bound(values, first, end, values[end])
                    : lower_bound(values, end, count, nextafterf(values[first], INFINITY));
    }
}

/* Larger bins never make more bins, so a binary search finds the smallest bin size that fits all
 * values in `most_bins`. */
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

static bool samples_every_value(const struct pgb_quantile_sketch *sketch)
{
    return sketch->present <= 1U << sketch->strata_bits;
}

/* Returns the index of the next value to sample: a random one in the next stratum, or simply the
 * next value if the sample has room for all. */
static uint64_t draw_next(const struct pgb_quantile_sketch *sketch)
{
    const uint64_t stratum = sketch->sampled;
    if (samples_every_value(sketch))
        return stratum;
    const uint64_t first = stratum * sketch->present >> sketch->strata_bits;
    const uint64_t end = (stratum + 1) * sketch->present >> sketch->strata_bits;
    return first + pgb_random(pgb_random_sequence(0, PGB_FOR_CUTS, 0), stratum) % (end - first);
}

void pgb_sketch_start(struct pgb_quantile_sketch *sketch, uint64_t present)
{
    sketch->present = present;
    sketch->seen = 0;
    sketch->sampled = 0;
    sketch->wanted = draw_next(sketch);
}

void pgb_sketch_add(struct pgb_quantile_sketch *sketch, const float *values, size_t count)
{
    if (!samples_every_value(sketch))
        pgb_distinct_add(&sketch->distinct, values, count);
    for (; sketch->wanted < sketch->seen + count; sketch->wanted = draw_next(sketch))
        sketch->sample[sketch->sampled++] = values[sketch->wanted - sketch->seen];
    sketch->seen += count;
}

uint16_t pgb_sketch_finish(struct pgb_quantile_sketch *sketch, float *cuts)
{
    const size_t count =
        sketch->sampled + pgb_distinct_take(&sketch->distinct, sketch->sample + sketch->sampled);
    pgb_sort_values(sketch->sample, sketch->spare, count);
    return count ? pgb_cut_sorted(sketch->sample, count, sketch->max_bin - 1, cuts) : 0;
}
