/* Bins blocks of values into the columns of a packed page. The CPU reference is
 * lib/cpu/binning.c. */
#include "gpu.cuh"

namespace
{

constexpr unsigned THREAD_ROWS = 8;

/* Each thread bins eight of the page's rows in one feature. Eight codes are a whole number of
 * bytes, so no two threads write the same byte. CPU reference: bin_column. */
__global__ void bin_kernel(const __grid_constant__ pgb_binning job)
{
    const pgb_feature_code feature = job.tables.features[blockIdx.x];
    const uint32_t bits = feature.stored_bits;
    const uint32_t end = job.page_row + job.block.rows;
    const uint32_t group = job.page_row / THREAD_ROWS + blockIdx.y * blockDim.x + threadIdx.x;
    const uint32_t first = group * THREAD_ROWS;
    if (bits == 0 || first >= end)
        return;
    uint8_t *column = job.page + pgb_page_chunks(job.page)[feature.chunk].offset;
    const float *values = pgb_block_column(job.block, blockIdx.x);

    unsigned __int128 codes = 0;
    for (uint32_t i = THREAD_ROWS; i-- > 0;) {
        const uint32_t row = first + i;
        uint32_t code = 0;
        if (row < job.page_row)
            code = pgb_stored_code(column, bits, row);
        else if (row < end)
            code = pgb_value_code(&job.tables, feature, values[row - job.page_row]);
        codes = codes << bits | (code & ((1U << bits) - 1));
    }
    uint8_t *to = column + (size_t)group * bits;
    const uint32_t bytes = (uint32_t)pgb_divide_up(pgb_min(THREAD_ROWS, end - first) * bits, 8);
    if (bits == 8) { /* a column is padded to 16 bytes */
        *reinterpret_cast<uint64_t *>(to) = (uint64_t)codes;
        return;
    }
    for (uint32_t byte = 0; byte < bytes; byte++, codes >>= 8)
        to[byte] = (uint8_t)codes;
}

void bin_values(pgb_backend *self, const pgb_binning *job)
{
    const uint64_t groups =
        pgb_divide_up(job->page_row % THREAD_ROWS + job->block.rows, THREAD_ROWS);
    const unsigned threads = (unsigned)pgb_min(BLOCK_THREADS, pgb_round_up(groups, WARP));
    DeviceGuard(self).gpu.launch(
        bin_kernel, dim3(job->block.features, (unsigned)pgb_divide_up(groups, threads)), threads, 0,
        *job);
}

} // namespace

void pgb_cuda_binning_ops(Gpu &gpu)
{
    gpu.backend.ops.bin_values = bin_values;
}
