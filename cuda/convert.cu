/* Converts typed arrays to floats, and counts their values. The CPU reference is
 * lib/cpu/convert.c. */
#include <cub/block/block_reduce.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned TILE_ROWS = 4 * WARP;
constexpr unsigned COUNTED_ROWS = 32 * BLOCK_THREADS;

/* A block converts TILE_ROWS rows of WARP features. The tile passes through shared memory, so that
 * a warp both reads and writes neighbouring values, whichever way each side is laid out. */
__global__ void convert_kernel(const __grid_constant__ pgb_conversion job)
{
    __shared__ float tile[WARP][TILE_ROWS + 1];
    const uint32_t first_row = blockIdx.x * TILE_ROWS;
    const uint32_t first_feature = blockIdx.y * WARP;
    const uint32_t rows = (uint32_t)pgb_min(TILE_ROWS, job.to.rows - first_row);
    const uint32_t features = (uint32_t)pgb_min(WARP, job.to.features - first_feature);
    const pgb_array *arrays = job.arrays + first_feature;

    /* Each thread keeps to one feature: its lane's in a row-major matrix, and otherwise one that a
     * few neighbouring threads share. */
    constexpr unsigned SHARERS = BLOCK_THREADS / WARP;
    const bool from_rows = llabs(arrays->stride) > pgb_element_bytes(arrays->type);
    const uint32_t own = from_rows ? lane() : threadIdx.x / SHARERS;
    if (own < features) {
        const pgb_array array = arrays[own];
#pragma unroll 4
        for (uint32_t row = from_rows ? threadIdx.x / WARP : threadIdx.x % SHARERS; row < rows;
             row += SHARERS)
            tile[own][row] =
                pgb_apply_missing_rules(&job, first_feature + own,
                                        pgb_array_value(&array, job.first_row + first_row + row));
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < WARP * TILE_ROWS; i += BLOCK_THREADS) {
        const uint32_t feature = job.to_rows ? i % WARP : i / TILE_ROWS;
        const uint32_t row = job.to_rows ? i / WARP : i % TILE_ROWS;
        const uint64_t place =
            job.to_rows ? (uint64_t)(first_row + row) * job.to.features + first_feature + feature
                        : (first_feature + feature) * job.to.stride + first_row + row;
        if (feature < features && row < rows)
            job.to.values[place] = tile[feature][row];
    }
}

/* A block counts COUNTED_ROWS values of one feature. CPU reference: count_column. */
__global__ void count_kernel(const __grid_constant__ pgb_conversion job)
{
    using Reduce = cub::BlockReduce<pgb_value_counts, BLOCK_THREADS>;
    __shared__ Reduce::TempStorage storage;
    const uint32_t feature = blockIdx.x;
    const float *values = pgb_block_column(job.to, feature);
    const uint32_t end = (uint32_t)pgb_min((blockIdx.y + 1) * COUNTED_ROWS, job.to.rows);
    pgb_value_counts counts{};
    for (uint32_t row = blockIdx.y * COUNTED_ROWS + threadIdx.x; row < end; row += BLOCK_THREADS) {
        const float value = values[row];
        const bool has_weight = !job.weights || job.weights[row] > 0;
        counts = pgb_merge_counts(counts, {!isnan(value), !isnan(value) && has_weight,
                                           pgb_nan_payload(value) > 0, pgb_size_bits(value),
                                           pgb_is_non_code(value)});
    }
    counts = Reduce(storage).Reduce(
        counts, [](pgb_value_counts a, pgb_value_counts b) { return pgb_merge_counts(a, b); });
    if (threadIdx.x > 0)
        return;
    pgb_value_counts *totals = &job.counts[feature];
    add_to(&totals->present, (int64_t)counts.present);
    add_to(&totals->weighted, (int64_t)counts.weighted);
    add_to(&totals->tagged, (int64_t)counts.tagged);
    atomicMax(&totals->largest, counts.largest);
    if (job.flags[feature] & PGB_CHECKS_CODES)
        atomicOr(&totals->has_non_code, counts.has_non_code);
}

void convert_values(pgb_backend *self, const pgb_conversion *job)
{
    const DeviceGuard guard(self);
    const pgb_value_block to = job->to;
    const dim3 tiles((unsigned)pgb_divide_up(to.rows, TILE_ROWS),
                     (unsigned)pgb_divide_up(to.features, WARP));
    guard.gpu.launch(convert_kernel, tiles, BLOCK_THREADS, 0, *job);
    if (job->counts)
        guard.gpu.launch(count_kernel,
                         dim3(to.features, (unsigned)pgb_divide_up(to.rows, COUNTED_ROWS)),
                         BLOCK_THREADS, 0, *job);
}

} // namespace

void pgb_cuda_convert_ops(Gpu &gpu)
{
    gpu.backend.ops.convert_values = convert_values;
}
