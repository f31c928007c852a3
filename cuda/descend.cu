/* The levels next to the root, for rows of one strip. Their few histograms fit in shared memory
 * together, so a row is summed as it descends, while it is still in the cache, and nothing is
 * sorted.
 *
 * Only some rows are in a build. A warp queues those, and sums them once they fill its lanes. */
#include "strip.cuh"

namespace
{

constexpr unsigned MOST_BUILDS = 2; /* a queued row has one bit for it */
constexpr unsigned ROWS_A_LANE = 2;
constexpr unsigned QUEUE_ROWS = 4 * WARP;
static_assert(QUEUE_ROWS >= (ROWS_A_LANE + 1) * WARP,
              "it holds a step's rows, and those left over");

template <bool ALIGNED, unsigned BUILDS>
__global__ void __launch_bounds__(THREADS, BUILDS == 1 ? BLOCKS_AT_ONCE : 1)
    sum_descending(pgb_histograms histograms, pgb_rows rows, pgb_routing tree)
{
    for (unsigned i = threadIdx.x; i < BUILDS * STRIP_COUNTERS; i += THREADS)
        counters[i] = ZERO;
    __syncthreads();
    const auto strip_of = [&](uint32_t build) {
        return Strip{rows.plane[PGB_BINS], pgb_pairs(&rows), rows.stride[PGB_BINS],
                     histograms.layout.packed_bytes,
                     pgb_histogram(&histograms, histograms.builds[build].slot)};
    };
    const unsigned lane = threadIdx.x % WARP;
    const unsigned sharing = strip_of(0).threads_a_row();
    uint32_t *queue = histograms.order + thread_number() / WARP * QUEUE_ROWS;
    uint32_t head = 0;
    uint32_t tail = 0;
    const auto sum_queued = [&] {
        if (head + lane / sharing < tail) {
            const uint32_t entry = queue[(head + lane / sharing) % QUEUE_ROWS];
            const uint32_t build = BUILDS > 1 ? entry % 2 : 0;
            count_row<ALIGNED>(strip_of(build), counters + build * STRIP_COUNTERS, entry / 2);
        }
        head += WARP / sharing;
    };

    for (uint32_t first = (thread_number() - lane) * ROWS_A_LANE; first < rows.count;
         first += thread_count() * ROWS_A_LANE) {
        uint32_t node_of[ROWS_A_LANE];
#pragma unroll
        for (unsigned i = 0; i < ROWS_A_LANE; i++) {
            const uint32_t row = min(first + i * WARP + lane, rows.count - 1);
            node_of[i] = pgb_route_step(pgb_plain_routing(tree), pgb_row_node(&rows, row),
                                        pgb_row_at(&rows, PGB_BINS, row));
        }
        __syncwarp();
#pragma unroll
        for (unsigned i = 0; i < ROWS_A_LANE; i++) {
            const uint32_t row = first + i * WARP + lane;
            const uint32_t build =
                row < rows.count
                    ? pgb_row_descend_from(&rows, row, pgb_plain_routing(tree), node_of[i])
                    : (uint32_t)PGB_NO_BUILD;
            const uint32_t queuing = __ballot_sync(~0U, build != PGB_NO_BUILD);
            if (build != PGB_NO_BUILD)
                queue[(tail + __popc(queuing & ((1U << lane) - 1))) % QUEUE_ROWS] = 2 * row + build;
            tail += __popc(queuing);
        }
        __syncwarp();
        while (tail - head >= WARP / sharing)
            sum_queued();
    }
    sum_queued();
    __syncthreads();
    for (unsigned build = 0; build < BUILDS; build++)
        flush_counters(strip_of(build), counters + build * STRIP_COUNTERS);
}

using Kernel = void (*)(pgb_histograms, pgb_rows, pgb_routing);
constexpr Kernel KERNELS[MOST_BUILDS][2] = {{sum_descending<false, 1>, sum_descending<true, 1>},
                                            {sum_descending<false, 2>, sum_descending<true, 2>}};

} // namespace

bool pgb_cuda_sum_descending(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                             pgb_routing tree)
{
    const unsigned builds = histograms.build_count;
    const unsigned blocks = builds == 1 ? gpu.histogram_blocks : gpu.multiprocessors;
    const bool queues_fit = (uint64_t)blocks * THREADS / WARP * QUEUE_ROWS <= rows.count;
    if (builds > MOST_BUILDS || builds * STRIP_BYTES > gpu.shared_bytes || !queues_fit ||
        histograms.layout.packed_bytes > BANKS || !pgb_routing_is_plain(tree))
        return false;
    gpu.launch(KERNELS[builds - 1][rows.stride[PGB_BINS] % HALF == 0], blocks, THREADS,
               builds * STRIP_BYTES, histograms, rows, tree);
    return true;
}

void pgb_cuda_prepare_descending(Gpu &gpu)
{
    for (unsigned builds = 1; builds <= pgb_min(MOST_BUILDS, gpu.shared_bytes / STRIP_BYTES);
         builds++)
        for (Kernel kernel : KERNELS[builds - 1])
            gpu.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           (int)(builds * STRIP_BYTES)));
}
