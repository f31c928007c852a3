/* Cuts one feature at a time, in fixed memory and from its present values alone. */
#ifndef PGB_BINNING_CUTTER_H
#define PGB_BINNING_CUTTER_H

#include "binning/values.h"

struct pgb_cutter {
    uint32_t max_bin;
    uint32_t strata_bits;
    float *sample;
    float *spare;
    struct pgb_distinct distinct;

    uint64_t present;
    uint64_t seen;
    uint64_t wanted; /* which value is the next for the sample */
    size_t sampled;
};

uint64_t pgb_cutter_bytes(uint32_t max_bin);
pgb_status pgb_cutter_open(struct pgb_cutter *cutter, uint32_t max_bin, pgb_error *error);

/* Starts on a feature, whose values must then come in row order, in pieces of any size. */
void pgb_cutter_start(struct pgb_cutter *cutter, uint64_t present);
void pgb_cutter_feed(struct pgb_cutter *cutter, const float *values, size_t count);

/* Returns the bins, which are fewer than `max_bin` and no more than the values. */
uint16_t pgb_cutter_finish(struct pgb_cutter *cutter, float *cuts);
void pgb_cutter_close(struct pgb_cutter *cutter);

/* Cuts sorted values into at most `most_bins` bins, and returns how many. The fullest bin with more
 * than one distinct value is as small as it can be; so if bins are enough, each has its own. */
uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins, float *cuts);

#endif
