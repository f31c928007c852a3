/* The indexing of a histogram's slices, and the per-element steps of their reduce-scatter, for the
 * CPU and the GPU. A "sum" is one bin's gradient and hessian. backend.h draws the slices. */
#ifndef PGB_BACKEND_SLICES_H
#define PGB_BACKEND_SLICES_H

#include "backend/backend.h"

/* Returns how many sums one slice has in a slot. */
PGB_INLINE size_t pgb_slice_sums(const struct pgb_histograms *histograms)
{
    return histograms->slices.count ? histograms->slices.length * (1 + histograms->more_outputs)
                                    : pgb_histogram_sums(histograms);
}

#define PGB_PADDING SIZE_MAX

/* Returns where sum number `index` of `slice` is in a slot, or PGB_PADDING. */
PGB_INLINE size_t pgb_slice_place(const struct pgb_histograms *histograms, uint32_t slice,
                                  size_t index)
{
    const struct pgb_slices slices = histograms->slices;
    if (slices.count == 0)
        return index;
    const size_t output = histograms->more_outputs ? index / slices.length : 0;
    const size_t in_slice = index - output * slices.length;
    const size_t place = in_slice < PGB_BYTE_VALUES ? in_slice : in_slice + slice * slices.step;
    const size_t length = pgb_output_length(histograms);
    return place < length ? output * length + place : PGB_PADDING;
}

/* One sum of a chunk: its histogram, and its number within each slice of that. */
struct pgb_chunk_sum {
    struct pgb_sum *histogram;
    size_t index;
};

PGB_INLINE struct pgb_chunk_sum pgb_chunk_sum_at(const struct pgb_histograms *histograms,
                                                 uint64_t number)
{
    const uint32_t task = (uint32_t)(number / pgb_slice_sums(histograms));
    const struct pgb_chunk_sum sum = {
        pgb_histogram(histograms, histograms->tasks ? histograms->tasks[task].slot : task),
        number - task * pgb_slice_sums(histograms)};
    return sum;
}

PGB_INLINE void pgb_copy_to_blocks(const struct pgb_histograms *histograms,
                                   const struct pgb_slice_chunk *chunk, size_t i)
{
    const struct pgb_chunk_sum from = pgb_chunk_sum_at(histograms, chunk->first + i);
    const struct pgb_sum zero = {0, 0};
    for (uint32_t slice = 0; slice < chunk->block_count; slice++) {
        const size_t place = pgb_slice_place(histograms, slice, from.index);
        chunk->blocks[(size_t)slice * chunk->count + i] =
            place == PGB_PADDING ? zero : from.histogram[place];
    }
}

PGB_INLINE void pgb_sum_blocks(const struct pgb_histograms *histograms,
                               const struct pgb_slice_chunk *chunk, size_t i)
{
    const struct pgb_chunk_sum to = pgb_chunk_sum_at(histograms, chunk->first + i);
    const size_t place = pgb_slice_place(histograms, histograms->slices.own, to.index);
    struct pgb_sum sum = {0, 0};
    for (size_t block = 0; block < chunk->block_count; block++)
        sum = pgb_sum_add(sum, chunk->blocks[block * chunk->count + i]);
    if (place != PGB_PADDING)
        to.histogram[place] = sum;
}

#endif
