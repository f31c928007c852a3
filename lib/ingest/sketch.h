/* The quantile sketch, which finds one feature's cuts in fixed memory, and the float sort and set
 * of distinct floats that it uses. No value may be NaN. */
#ifndef PGB_INGEST_SKETCH_H
#define PGB_INGEST_SKETCH_H
#include "base/error.h"

/* Sorts `values` in ascending order. `spare` is working space for `count` floats. */
void pgb_sort_values(float *values, float *spare, size_t count);

/* A set of the first `limit` distinct floats that are added to it. -0 counts as 0. */
struct pgb_distinct {
    uint32_t *slots; /* a hash table of the floats' inverted bits, so that 0 is an empty slot */
    uint32_t slot_bits;
    uint32_t limit;
    uint32_t count;
};

uint64_t pgb_distinct_bytes(uint32_t limit);
pgb_status pgb_distinct_open(struct pgb_distinct *distinct, uint32_t limit, pgb_error *error);
void pgb_distinct_add(struct pgb_distinct *distinct, const float *values, size_t count);

/* Empties the set into `values`, in no particular order. Returns the number of values. */
uint32_t pgb_distinct_take(struct pgb_distinct *distinct, float *values);
void pgb_distinct_close(struct pgb_distinct *distinct);

struct pgb_quantile_sketch {
    uint32_t max_bin;
    uint32_t strata_bits; /* log2 of the number of values to sample */
    float *sample;
    float *spare;
    struct pgb_distinct distinct;

    uint64_t present; /* the current feature's number of values */
    uint64_t seen;    /* values added so far */
    uint64_t wanted;  /* the index, among the feature's values, of the next one to sample */
    size_t sampled;
};

uint64_t pgb_sketch_bytes(uint32_t max_bin);
pgb_status pgb_sketch_open(struct pgb_quantile_sketch *sketch, uint32_t max_bin, pgb_error *error);

/* Starts a feature that has `present` values. Add them all in row order, in any number of calls. */
void pgb_sketch_start(struct pgb_quantile_sketch *sketch, uint64_t present);
void pgb_sketch_add(struct pgb_quantile_sketch *sketch, const float *values, size_t count);

/* Writes each bin's lower bound to `cuts`. Returns the number of bins, which is below `max_bin` and
 * at most the number of values. */
uint16_t pgb_sketch_finish(struct pgb_quantile_sketch *sketch, float *cuts);
void pgb_sketch_close(struct pgb_quantile_sketch *sketch);

/* Divides sorted values into at most `most_bins` bins, writes each bin's lower bound to `cuts`, and
 * returns the number of bins. It minimizes the size of the largest bin that mixes different values,
 * so if there are enough bins, every distinct value gets its own. */
uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins, float *cuts);

#endif
