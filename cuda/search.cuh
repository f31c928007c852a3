/* What the searches for ordinary and for vector-leaf splits share. A function that combines lanes
 * needs the whole warp. */
#ifndef PGB_CUDA_SEARCH_CUH
#define PGB_CUDA_SEARCH_CUH

#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "gpu.cuh"

constexpr unsigned WARPS = BLOCK_THREADS / WARP;
constexpr unsigned THREAD_BINS =
    16; /* one thread searches a sparse feature of up to so many bins */

struct Add {
    __device__ pgb_sum operator()(pgb_sum a, pgb_sum b) const
    {
        return pgb_sum_add(a, b);
    }
};

struct Better {
    __device__ pgb_split operator()(const pgb_split &a, const pgb_split &b) const
    {
        return pgb_split_beats(&b, &a) ? b : a;
    }
};

/* Adds up `sum` over the lanes whose numbers are equal modulo `period`, a power of two. */
__device__ inline pgb_sum warp_sum(pgb_sum sum, unsigned period)
{
    for (unsigned other = period; other < WARP; other *= 2)
        sum = pgb_sum_add(sum, {__shfl_xor_sync(ALL_LANES, sum.gradient, other),
                                __shfl_xor_sync(ALL_LANES, sum.hessian, other)});
    return sum;
}

__device__ inline pgb_sum sum_of_lane(pgb_sum sum, unsigned source)
{
    return {__shfl_sync(ALL_LANES, sum.gradient, source),
            __shfl_sync(ALL_LANES, sum.hessian, source)};
}

__device__ inline pgb_sum sum_of_earlier_lanes(pgb_sum sum)
{
    using Scan = cub::WarpScan<pgb_sum>;
    __shared__ Scan::TempStorage storage[WARPS];
    pgb_sum through;
    Scan(storage[threadIdx.x / WARP]).InclusiveScan(sum, through, Add{});
    return pgb_sum_subtract(through, sum);
}

__device__ inline float warp_max(float value)
{
    for (unsigned other = 1; other < WARP; other *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, other));
    return value;
}

__device__ inline uint64_t warp_min(uint64_t key)
{
    for (unsigned other = 1; other < WARP; other *= 2)
        key = pgb_min(key, __shfl_xor_sync(ALL_LANES, key, other));
    return key;
}

__device__ inline pgb_split warp_best(const pgb_split &split)
{
    using Best = cub::WarpReduce<pgb_split>;
    __shared__ Best::TempStorage storage[WARPS];
    return Best(storage[threadIdx.x / WARP]).Reduce(split, Better{}); /* valid in lane 0 */
}

__device__ inline bool shares_byte(pgb_field field)
{
    return field.bits > 0 && field.bits < 8;
}

/* Returns the sums of a feature's bins, or those of the byte that it shares. */
__device__ inline const pgb_sum *feature_sums(pgb_node_sums sums, pgb_field field)
{
    return field.bits ? sums.packed + (size_t)(field.first_bit / 8) * PGB_BYTE_VALUES
                      : sums.sparse + field.first_entry;
}

/* Returns the sum of code lane() % 2^bits, for a feature that shares its byte. Each code is spread
 * over many of that byte's 256 sums, so the lanes divide those among them. */
__device__ inline pgb_sum lane_code_sum(pgb_node_sums sums, pgb_field field)
{
    const unsigned codes = 1U << field.bits;
    const uint32_t shift = field.first_bit % 8;
    pgb_sum sum{};
#pragma unroll
    for (unsigned i = 0; i < PGB_BYTE_VALUES / WARP; i++) {
        const uint32_t others = (i * WARP + lane()) >> field.bits;
        const uint32_t below = others & ((1U << shift) - 1);
        sum = pgb_sum_add(
            sum,
            feature_sums(sums,
                         field)[(others - below) << field.bits | lane() % codes << shift | below]);
    }
    return warp_sum(sum, codes);
}

/* Adds up a feature's bins from `first` to `end`. */
__device__ inline pgb_sum sum_bins(pgb_node_sums sums, pgb_field field, uint32_t first,
                                   uint32_t end)
{
    pgb_sum sum{};
    if (shares_byte(field)) {
        const pgb_sum own = lane_code_sum(sums, field);
        return warp_sum(first <= lane() && lane() < end ? own : sum, 1);
    }
#pragma unroll 8
    for (uint32_t bin = first + lane(); bin < end; bin += WARP)
        sum = pgb_sum_add(sum, feature_sums(sums, field)[bin]);
    return warp_sum(sum, 1);
}

/* Returns the sum of the rows in which a feature is missing. CPU reference: pgb_missing_sum. */
__device__ inline pgb_sum missing_sum(pgb_node_sums sums, pgb_field field, pgb_sum total)
{
    if (field.bits == 0)
        return pgb_sum_subtract(total, sum_bins(sums, field, 0, field.bins));
    if (!field.has_missing)
        return {};
    return shares_byte(field) ? sum_of_lane(lane_code_sum(sums, field), field.bins)
                              : feature_sums(sums, field)[field.bins];
}

/* The whole block picks the best of the `parts` splits of node blockIdx.x, and writes its category
 * set. With one part, the search has written the split already. CPU reference: write_set. */
__device__ inline void pick_best(const pgb_histograms &histograms, const pgb_split_job &job,
                                 const pgb_split *part_bests, unsigned parts)
{
    static_assert(PGB_GPU_SEARCH_PARTS == WARP, "a warp picks the best of a node's parts");
    pgb_split &best = job.candidates[blockIdx.x].best;
    if (parts > 1 && threadIdx.x < WARP) {
        const pgb_split reduced = warp_best(
            threadIdx.x < parts ? part_bests[blockIdx.x * parts + threadIdx.x] : pgb_split{});
        if (threadIdx.x == 0)
            best = reduced;
    }
    __syncthreads();
    for (uint32_t byte = threadIdx.x; byte < job.set_bytes; byte += blockDim.x)
        job.sets[(size_t)blockIdx.x * job.set_bytes + byte] =
            pgb_set_byte(&job.rule, pgb_node_sums_at(&histograms, job.nodes[blockIdx.x].slot),
                         pgb_job_field(&job, blockIdx.x, best.feature), &best, byte);
}

/* The whole block reduces its threads' splits to the best of its part of node blockIdx.y. */
__device__ inline void write_part_best(const pgb_split_job &job, const pgb_split &own,
                                       pgb_split *part_bests)
{
    __shared__ pgb_split warp_bests[WARPS];
    pgb_split best = warp_best(own);
    if (lane() == 0)
        warp_bests[threadIdx.x / WARP] = best;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        best = Better{}(best, warp_bests[warp]);
    (gridDim.x > 1 ? part_bests[blockIdx.y * gridDim.x + blockIdx.x]
                   : job.candidates[blockIdx.y].best) = best;
}

#endif
