/* Copies the slices of histograms out for other ranks, and sums those that come in. A thread takes
 * the same sum of every block. The CPU reference is lib/cpu/slices.c. */
#include "backend/slices.h"
#include "gpu.cuh"

namespace
{

__global__ void copy_slices_kernel(pgb_histograms histograms, pgb_slice_chunk chunk)
{
    if (thread_number() < chunk.count)
        pgb_copy_to_blocks(&histograms, &chunk, thread_number());
}

void copy_slices(pgb_backend *self, const pgb_histograms *histograms, const pgb_slice_chunk *chunk)
{
    DeviceGuard(self).gpu.launch_each(copy_slices_kernel, chunk->count, *histograms, *chunk);
}

__global__ void sum_slices_kernel(pgb_histograms histograms, pgb_slice_chunk chunk)
{
    if (thread_number() < chunk.count)
        pgb_sum_blocks(&histograms, &chunk, thread_number());
}

void sum_slices(pgb_backend *self, const pgb_histograms *histograms, const pgb_slice_chunk *chunk)
{
    DeviceGuard(self).gpu.launch_each(sum_slices_kernel, chunk->count, *histograms, *chunk);
}

} // namespace

void pgb_cuda_slice_ops(Gpu &gpu)
{
    gpu.backend.ops.copy_slices = copy_slices;
    gpu.backend.ops.sum_slices = sum_slices;
}
