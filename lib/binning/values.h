/* Sorting floats, and keeping the distinct ones. None may be NaN. */
#ifndef PGB_BINNING_VALUES_H
#define PGB_BINNING_VALUES_H

#include "base/error.h"

/* `spare` is as long as `values`. */
void pgb_sort_values(float *values, float *spare, size_t count);

/* The first `limit` distinct values of a sequence, in which -0 is 0. */
struct pgb_distinct {
    uint32_t *slots; /* a hash table of inverted bits, so that 0 is an empty slot */
    uint32_t slot_bits;
    uint32_t limit;
    uint32_t count;
};

uint64_t pgb_distinct_bytes(uint32_t limit);
pgb_status pgb_distinct_open(struct pgb_distinct *distinct, uint32_t limit, pgb_error *error);
void pgb_distinct_add(struct pgb_distinct *distinct, const float *values, size_t count);

/* Moves the values out, in no order, and returns how many there were. */
uint32_t pgb_distinct_take(struct pgb_distinct *distinct, float *values);
void pgb_distinct_close(struct pgb_distinct *distinct);

#endif
