/* Moves rows down the growing tree, and counting-sorts those whose node is being built. The list
 * lasts for one run of one pass, so all that a row carries between levels is its node. */
#include <cub/block/block_scan.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned ROWS_A_THREAD = 16;
constexpr unsigned TILE_ROWS = ROWS_A_THREAD * BLOCK_THREADS;

extern __shared__ uint32_t tallies[]; /* one a build */

__device__ void clear_tallies(uint32_t builds)
{
    for (uint32_t build = threadIdx.x; build < builds; build += BLOCK_THREADS)
        tallies[build] = 0;
    __syncthreads();
}

/* Adds the tallies to the global counters, and leaves in each what its counter held before. */
__device__ void post_tallies(uint32_t builds, uint32_t *counters)
{
    __syncthreads();
    for (uint32_t build = threadIdx.x; build < builds; build += BLOCK_THREADS)
        if (tallies[build])
            tallies[build] = atomicAdd(&counters[build], tallies[build]);
}

template <bool PLAIN>
__global__ void descend_and_count(pgb_rows rows, pgb_routing tree, uint32_t builds,
                                  uint32_t *counts)
{
    clear_tallies(builds);
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const uint32_t build = pgb_row_descend(&rows, row, as_compiled<PLAIN>(tree));
        if (build != PGB_NO_BUILD)
            atomicAdd(&tallies[build], 1);
    }
    post_tallies(builds, counts);
}

/* One block. `cursors` holds the counts, and is left with a copy of the starts. */
__global__ void scan_counts(uint32_t builds, uint32_t *cursors, uint32_t *starts)
{
    using Scan = cub::BlockScan<uint32_t, BLOCK_THREADS>;
    __shared__ Scan::TempStorage storage;
    uint32_t before = 0;
    for (uint32_t first = 0; first < builds; first += BLOCK_THREADS) {
        const uint32_t build = first + threadIdx.x;
        uint32_t start = 0;
        uint32_t sum = 0;
        Scan(storage).ExclusiveSum(build < builds ? cursors[build] : 0, start, sum);
        if (build < builds)
            starts[build] = cursors[build] = before + start;
        before += sum;
        __syncthreads();
    }
    if (threadIdx.x == 0)
        starts[builds] = before;
}

/* A tile's rows of one build stay together, so the gathers that follow stay near one another. */
__global__ void scatter(pgb_rows rows, pgb_routing tree, uint32_t builds, uint32_t *cursors,
                        uint32_t *order)
{
    const uint32_t first = blockIdx.x * TILE_ROWS + threadIdx.x;
    uint32_t build_of[ROWS_A_THREAD];
    uint32_t rank_of[ROWS_A_THREAD];
    clear_tallies(builds);
#pragma unroll
    for (unsigned i = 0; i < ROWS_A_THREAD; i++) {
        const uint32_t row = first + i * BLOCK_THREADS;
        build_of[i] = row < rows.count ? pgb_route_at(tree, pgb_row_node(&rows, row))->build
                                       : (uint16_t)PGB_NO_BUILD;
    }
#pragma unroll
    for (unsigned i = 0; i < ROWS_A_THREAD; i++)
        rank_of[i] = build_of[i] != PGB_NO_BUILD ? atomicAdd(&tallies[build_of[i]], 1) : 0;
    post_tallies(builds, cursors);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < ROWS_A_THREAD; i++)
        if (build_of[i] != PGB_NO_BUILD)
            order[tallies[build_of[i]] + rank_of[i]] = first + i * BLOCK_THREADS;
}

} // namespace

const uint32_t *pgb_cuda_sort_rows(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                                   pgb_routing tree)
{
    const uint32_t builds = histograms.build_count;
    const size_t tally_bytes = builds * sizeof(uint32_t);
    static_assert(PGB_GPU_SEARCH_PARTS * sizeof(pgb_split) >= 3 * sizeof(uint32_t),
                  "the search's scratch has room for the cursors and the starts");
    uint32_t *cursors = static_cast<uint32_t *>(histograms.scratch);
    uint32_t *starts = cursors + builds;
    gpu.backend.ops.zero(&gpu.backend, cursors, tally_bytes);
    gpu.launch(pgb_routing_is_plain(tree) ? descend_and_count<true> : descend_and_count<false>,
               gpu.filling_blocks(rows.count), BLOCK_THREADS, tally_bytes, rows, tree, builds,
               cursors);
    gpu.launch(scan_counts, 1, BLOCK_THREADS, 0, builds, cursors, starts);
    gpu.launch(scatter, (unsigned)pgb_divide_up(rows.count, TILE_ROWS), BLOCK_THREADS, tally_bytes,
               rows, tree, builds, cursors, histograms.order);
    return starts;
}
