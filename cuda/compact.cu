/* Copies a tree's features into compact rows. The CPU reference is lib/cpu/compact.c. */
#include "gpu.cuh"

namespace
{

constexpr unsigned TILE_ROWS = 8;

/* A thread makes one byte of a few rows, so it reads each of that byte's copies once. Adjacent
 * bytes come from features that are close in the whole row, so a warp reads few cache lines. */
__global__ void compact_kernel(pgb_compaction job, const uint8_t *rows, uint32_t count,
                               uint8_t *compact)
{
    const uint32_t from_stride = (uint32_t)pgb_row_stride(job.from);
    const uint32_t to_stride = (uint32_t)pgb_row_stride(job.to);
    const uint64_t item = (uint64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
    const size_t first_row = item / to_stride * TILE_ROWS;
    const uint32_t byte = (uint32_t)(item % to_stride);
    if (first_row >= count)
        return;
    const uint32_t last = min(TILE_ROWS, count - (uint32_t)first_row) - 1;
    uint32_t codes[TILE_ROWS] = {};
    const auto add = [&](pgb_field_copy copy, uint32_t offset) {
#pragma unroll
        for (uint32_t i = 0; i < TILE_ROWS; i++)
            codes[i] |= pgb_read_code(rows + (first_row + min(i, last)) * from_stride + offset,
                                      copy.from_bit, copy.bits)
                        << copy.to_bit % 8;
    };
    if (byte >= job.to.packed_bytes)
        add({0, 0, 8}, byte - job.to.packed_bytes + job.from.packed_bytes);
    else
        for (uint32_t i = job.first_copies[byte]; i < job.first_copies[byte + 1]; i++)
            add(job.copies[i], 0);
#pragma unroll
    for (uint32_t i = 0; i < TILE_ROWS; i++)
        if (i <= last)
            compact[(first_row + i) * to_stride + byte] = (uint8_t)codes[i];
}

void compact_rows(pgb_backend *self, const pgb_compaction *job, const uint8_t *rows, uint32_t count,
                  uint8_t *compact)
{
    DeviceGuard(self).gpu.launch_each(compact_kernel,
                                      pgb_divide_up(count, TILE_ROWS) * pgb_row_stride(job->to),
                                      *job, rows, count, compact);
}

} // namespace

void pgb_cuda_compact_ops(Gpu &gpu)
{
    gpu.backend.ops.compact_rows = compact_rows;
}
