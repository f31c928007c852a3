/* Copies the slices of histograms out for other ranks, and sums those that come in, on the CPU. */
#include "backend/slices.h"
#include "cpu/cpu.h"

enum {
    GRAIN_SUMS = 1 << 14
};

struct work {
    const struct pgb_histograms *histograms;
    const struct pgb_slice_chunk *chunk;
};

static void copy_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct work *work = context;
    for (size_t i = first; i < end; i++)
        pgb_copy_to_blocks(work->histograms, work->chunk, i);
}

static void copy_slices(struct pgb_backend *self, const struct pgb_histograms *histograms,
                        const struct pgb_slice_chunk *chunk)
{
    pgb_cpu_each_range(self, chunk->count, GRAIN_SUMS, copy_range,
                       &(struct work){histograms, chunk});
}

static void sum_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct work *work = context;
    for (size_t i = first; i < end; i++)
        pgb_sum_blocks(work->histograms, work->chunk, i);
}

static void sum_slices(struct pgb_backend *self, const struct pgb_histograms *histograms,
                       const struct pgb_slice_chunk *chunk)
{
    pgb_cpu_each_range(self, chunk->count, GRAIN_SUMS, sum_range,
                       &(struct work){histograms, chunk});
}

void pgb_cpu_slice_ops(struct pgb_backend_ops *ops)
{
    ops->copy_slices = copy_slices;
    ops->sum_slices = sum_slices;
}
