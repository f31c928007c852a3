/* Unpacks a packed page's columns into ELLPACK rows. The CPU reference is pagefile/transpose.c. */
#include "gpu.cuh"

namespace
{

constexpr unsigned TILE_WORDS = 16;

/* A block builds up to TILE_WORDS 32-bit words of each of BLOCK_THREADS rows. Each thread first
 * gathers one row's fields into shared memory, so that a warp reads neighbouring codes of a column.
 * The block then writes the tile in row order, so that a warp writes neighbouring words. CPU
 * reference: unpack_fields. */
__global__ void unpack_fields_kernel(pgb_unpacking job, uint32_t count, uint8_t *rows)
{
    /* The extra word puts the rows of a warp in different banks. */
    __shared__ uint32_t tile[BLOCK_THREADS][TILE_WORDS + 1];
    const uint32_t first_row = blockIdx.x * BLOCK_THREADS;
    const uint32_t first_word = blockIdx.y * TILE_WORDS;
    const uint32_t tile_rows = (uint32_t)pgb_min(BLOCK_THREADS, count - first_row);
    const uint32_t words = (uint32_t)pgb_min(TILE_WORDS, job.layout.packed_bytes / 4 - first_word);

    if (threadIdx.x < tile_rows) {
        uint32_t *own = tile[threadIdx.x];
        for (uint32_t word = 0; word < words; word++)
            own[word] = 0;
        const uint32_t row = job.first_row + first_row + threadIdx.x;
        const uint32_t end = pgb_first_field_from(job.list, 32 * (first_word + words));
#pragma unroll 4
        for (uint32_t i = pgb_first_field_from(job.list, 32 * first_word); i < end; i++) {
            const pgb_page_column column = job.list.columns[i];
            own[column.first / 32 - first_word] |= pgb_column_code(&job, column, row)
                                                   << column.first % 32;
        }
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < tile_rows * words; i += BLOCK_THREADS) {
        uint8_t *row = rows + (first_row + i / words) * pgb_row_stride(job.layout);
        reinterpret_cast<uint32_t *>(row)[first_word + i % words] = tile[i / words][i % words];
    }
}

/* Each thread writes one row's sparse entries. */
__global__ void unpack_entries_kernel(pgb_unpacking job, uint32_t count, uint8_t *rows)
{
    const uint32_t row = thread_number();
    if (row < count)
        pgb_unpack_entries(&job, job.first_row + row, rows + row * pgb_row_stride(job.layout));
}

void unpack_rows(pgb_backend *self, const pgb_unpacking *job, uint32_t count, uint8_t *rows)
{
    const DeviceGuard guard(self);
    const dim3 tiles((unsigned)pgb_divide_up(count, BLOCK_THREADS),
                     (unsigned)pgb_divide_up(job->layout.packed_bytes / 4, TILE_WORDS));
    guard.gpu.launch(unpack_fields_kernel, tiles, BLOCK_THREADS, 0, *job, count, rows);
    if (job->layout.row_entries > 0)
        guard.gpu.launch_each(unpack_entries_kernel, count, *job, count, rows);
}

} // namespace

void pgb_cuda_unpack_ops(Gpu &gpu)
{
    gpu.backend.ops.unpack_rows = unpack_rows;
}
