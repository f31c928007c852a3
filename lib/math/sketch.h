/* The quantile sketch, which finds a feature's cuts from a stratified sample: its non-missing
 * values are divided, in row order, into equal ranges (strata), and one value is drawn from each.
 * The first distinct values are added to the sample, so a feature with few distinct values keeps
 * them all, however rare. No value may be NaN. */
#ifndef PGB_MATH_SKETCH_H
#define PGB_MATH_SKETCH_H

#include <float.h>

#include "math/random.h"
#include "math/values.h"

/* A set of the first `limit` distinct floats that are added to it. -0 counts as 0. */
struct pgb_distinct {
    uint32_t *slots; /* a hash table of the floats' inverted bits, so that 0 is an empty slot */
    uint32_t slot_bits;
    uint32_t limit;
    uint32_t count;
    float *in_order; /* on the host, if not NULL, gets the values in the order in which they came */
};

/* Returns a set without its slots, which are at most two thirds used, and far less for a small
 * limit. The caller supplies 2^slot_bits of them, zeroed. */
PGB_INLINE struct pgb_distinct pgb_empty_distinct(uint32_t limit)
{
    struct pgb_distinct distinct = {NULL, 12, limit, 0, NULL};
    while (1U << distinct.slot_bits < limit + limit / 2)
        distinct.slot_bits++;
    return distinct;
}

PGB_INLINE uint32_t pgb_distinct_key(float value)
{
    return ~pgb_float_bits(value + 0.0F);
}

/* Returns the slot that holds `value`, or the empty one where it would go. */
PGB_INLINE uint32_t *pgb_distinct_slot(struct pgb_distinct distinct, float value)
{
    const uint32_t key = pgb_distinct_key(value);
    const uint32_t shift = 32 - distinct.slot_bits;
    uint32_t slot = key * 0x9e3779b1U >> shift;
    while (distinct.slots[slot] != key && distinct.slots[slot] != 0)
        slot = (slot + 1) & UINT32_MAX >> shift;
    return &distinct.slots[slot];
}

PGB_INLINE void pgb_distinct_add(struct pgb_distinct *distinct, const float *values, size_t count)
{
    struct pgb_distinct set = *distinct;
    for (size_t i = 0; i < count && set.count < set.limit; i++) {
        uint32_t *slot = pgb_distinct_slot(set, values[i]);
        if (*slot == 0) {
            *slot = pgb_distinct_key(values[i]);
            if (set.in_order)
                set.in_order[set.count] = values[i];
            set.count++;
        }
    }
    distinct->count = set.count;
}

/* Empties the set into `values`, in no particular order. Returns the number of values. */
PGB_INLINE uint32_t pgb_distinct_take(struct pgb_distinct *distinct, float *values)
{
    const uint32_t count = distinct->count;
    uint32_t left = count;
    for (uint32_t *slot = distinct->slots; left > 0; slot++) {
        if (*slot != 0)
            values[--left] = pgb_bits_float(~*slot);
        *slot = 0;
    }
    distinct->count = 0;
    return count;
}

/* One feature's sketch. The number of its values must be known before the first is added. */
struct pgb_sketch {
    float *sample; /* of pgb_sketch_capacity floats */
    struct pgb_distinct distinct;
    uint64_t present;     /* the values that will be added */
    uint64_t seen;        /* those added so far */
    uint32_t strata_bits; /* log2 of the strata, so that their bounds need only a shift */
    uint32_t sampled;
    uint32_t bins;    /* the result */
    bool is_complete; /* every row has a value and a weight above 0 */
};

/* Returns a sketch without its memory. */
PGB_INLINE struct pgb_sketch pgb_empty_sketch(uint32_t max_bin, uint64_t present)
{
    const uint32_t least_strata_a_bin = 16;
    const uint32_t limit = (uint32_t)pgb_max(max_bin, PGB_BYTE_VALUES);
    struct pgb_sketch sketch = {NULL, pgb_empty_distinct(limit), present, 0, 17, 0, 0, false};
    while (1U << sketch.strata_bits < least_strata_a_bin * max_bin)
        sketch.strata_bits++;
    return sketch;
}

PGB_INLINE bool pgb_samples_every_value(const struct pgb_sketch *sketch)
{
    return sketch->present <= 1U << sketch->strata_bits;
}

PGB_INLINE uint32_t pgb_sketch_capacity(const struct pgb_sketch *sketch)
{
    return pgb_samples_every_value(sketch) ? (uint32_t)sketch->present
                                           : (1U << sketch->strata_bits) + sketch->distinct.limit;
}

/* Returns the index, among the feature's values, of the one that is sampled from `stratum`. After
 * the last stratum, returns an index that no value has. */
PGB_INLINE uint64_t pgb_sampled_index(const struct pgb_sketch *sketch, uint64_t stratum)
{
    if (stratum >= pgb_min(sketch->present, 1U << sketch->strata_bits))
        return UINT64_MAX;
    if (pgb_samples_every_value(sketch))
        return stratum;
    const uint64_t first = stratum * sketch->present >> sketch->strata_bits;
    const uint64_t end = (stratum + 1) * sketch->present >> sketch->strata_bits;
    return first + pgb_random(pgb_random_sequence(0, PGB_FOR_CUTS, 0), stratum) % (end - first);
}

/* Adds the feature's next `count` values. */
PGB_INLINE void pgb_sketch_add(struct pgb_sketch *sketch, const float *values, size_t count)
{
    if (!pgb_samples_every_value(sketch))
        pgb_distinct_add(&sketch->distinct, values, count);
    for (uint64_t index = 0;
         (index = pgb_sampled_index(sketch, sketch->sampled)) < sketch->seen + count;)
        sketch->sample[sketch->sampled++] = values[index - sketch->seen];
    sketch->seen += count;
}

/* Ends the sampling, by moving the distinct values into the sample. */
PGB_INLINE void pgb_sketch_close(struct pgb_sketch *sketch)
{
    sketch->sampled += pgb_distinct_take(&sketch->distinct, sketch->sample + sketch->sampled);
}

/* Returns the index of the first value in the sorted range [low, end) that is not below `value`. */
PGB_INLINE size_t pgb_lower_bound(const float *values, size_t low, size_t end, float value)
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
PGB_INLINE uint16_t pgb_fill_bins(const float *values, size_t count, uint32_t most_bins,
                                  size_t room, float *cuts)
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
                    ? pgb_lower_bound(values, first, end, values[end])
                    : pgb_lower_bound(values, end, count, nextafterf(values[first], INFINITY));
    }
}

/* Returns a `room` for pgb_fill_bins that is sure to be enough. */
PGB_INLINE size_t pgb_ample_room(size_t count, uint32_t most_bins)
{
    return count <= most_bins ? 1 : (count + 1) * most_bins;
}

/* Divides sorted values into at most `most_bins` bins, writes each bin's lower bound to `cuts`, and
 * returns the number of bins. It minimizes the size of the largest bin that mixes different values,
 * so if there are enough bins, every distinct value gets its own. Larger bins never make more bins,
 * so a binary search finds that size. */
PGB_INLINE uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins,
                                   float *cuts)
{
    size_t too_little = 0;
    size_t enough = pgb_ample_room(count, most_bins);
    while (too_little + 1 < enough) {
        const size_t room = (too_little + enough) / 2;
        *(pgb_fill_bins(values, count, most_bins, room, cuts) ? &enough : &too_little) = room;
    }
    return pgb_fill_bins(values, count, most_bins, enough, cuts);
}

/* Finds the cuts of a closed sketch, whose sample has been sorted. */
PGB_INLINE void pgb_sketch_cut(struct pgb_sketch *sketch, uint32_t max_bin, float *cuts)
{
    sketch->bins =
        sketch->sampled ? pgb_cut_sorted(sketch->sample, sketch->sampled, max_bin - 1, cuts) : 0;
}

/* The sketches of some consecutive features, and the memory for turning them into cuts. */
struct pgb_sketches {
    struct pgb_sketch *items;
    uint32_t count;
    uint32_t max_bin;
    float *samples; /* holds the sketches' samples, `capacity` floats apart */
    uint32_t capacity;
    void *workspace; /* sized by the `sort_bytes` operation */
    float *cuts;     /* receives each feature's cuts, `max_bin` floats apart */
};

#endif
