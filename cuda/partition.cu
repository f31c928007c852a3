/* Row partitioning on the GPU: moves rows down the growing tree, and counting-sorts their numbers
 * by histogram task. The sorted list is rebuilt for each run of rows in each pass, so a row keeps
 * only its node between levels. The CPU reference is partition_rows in lib/cpu/histogram.c. */
#include <cub/block/block_scan.cuh>

#include "histogram.cuh"

namespace
{

/* A histogram block can sum about this many cells in the time that it takes to flush. */
constexpr uint32_t FLUSH_CELLS = 80000;

constexpr unsigned MOVED_ROWS = 2; /* a thread moves so many at once, to hide latency */

extern __shared__ uint32_t block_counts[]; /* one for each histogram task */

__device__ void clear_block_counts(uint32_t tasks)
{
    for (uint32_t task = threadIdx.x; task < tasks; task += BLOCK_THREADS)
        block_counts[task] = 0;
    __syncthreads();
}

/* Moves each row to its leaf, and counts each task's rows. If even the first task is unused, the
 * tree has stopped growing. CPU reference: move_and_count. */
template <bool PLAIN>
__global__ void move_and_count_kernel(pgb_histograms histograms, pgb_rows rows,
                                      pgb_device_tree tree)
{
    if (histograms.tasks[0].slot == PGB_NO_SLOT)
        return;
    clear_block_counts(histograms.task_count);
    tree = specialize_tree<PLAIN>(tree);
    for (uint32_t first = blockIdx.x * BLOCK_THREADS * MOVED_ROWS + threadIdx.x; first < rows.count;
         first += thread_count() * MOVED_ROWS) {
        uint32_t node_of[MOVED_ROWS];
#pragma unroll
        for (unsigned i = 0; i < MOVED_ROWS; i++) {
            const uint32_t row = min(first + i * BLOCK_THREADS, rows.count - 1);
            node_of[i] =
                pgb_next_node(tree, pgb_row_node(&rows, row), pgb_row_at(&rows, PGB_BINS, row));
        }
#pragma unroll
        for (unsigned i = 0; i < MOVED_ROWS; i++) {
            const uint32_t row = first + i * BLOCK_THREADS;
            const uint32_t task = row < rows.count
                                      ? pgb_row_partition_from(&rows, row, tree, node_of[i])
                                      : (uint32_t)PGB_NO_TASK;
            if (task != PGB_NO_TASK)
                atomicAdd(&block_counts[task], 1);
        }
    }
    __syncthreads();
    for (uint32_t task = threadIdx.x; task < histograms.task_count; task += BLOCK_THREADS)
        if (block_counts[task])
            atomicAdd(&task_row_counts(histograms)[task], block_counts[task]);
}

/* Exclusive prefix sums of the tasks' rows and costs, run by one block. `cursors` gets a copy of
 * `starts`, and `counts` is zeroed for the next run of rows. */
__global__ void scan_kernel(uint32_t tasks, uint32_t flush_rows, uint32_t *counts,
                            uint32_t *cursors, uint32_t *starts, uint32_t *costs)
{
    using Scan = cub::BlockScan<uint64_t, BLOCK_THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage storage;
    uint64_t before = 0; /* costs in the high half, and rows in the low */
    for (uint32_t first = 0; first <= tasks; first += BLOCK_THREADS) {
        const uint32_t task = first + threadIdx.x;
        const uint64_t count = task < tasks ? counts[task] : 0;
        uint64_t start = 0;
        uint64_t sum = 0;
        Scan(storage).ExclusiveSum(count ? (count + flush_rows) << 32 | count : 0, start, sum);
        start += before;
        before += sum;
        if (task <= tasks) {
            starts[task] = cursors[task] = (uint32_t)start;
            costs[task] = (uint32_t)(start >> 32);
        }
        if (count)
            counts[task] = 0;
        __syncthreads(); /* CUB requires this before `storage` is used again */
    }
}

/* The blocks that each multiprocessor should hold. Turing's has room for only 1,024 threads. */
#if __CUDA_ARCH__ == 750
#define SCATTER_BLOCKS 4
#else
#define SCATTER_BLOCKS 6
#endif

/* Writes the row numbers into `order`, grouped by task. A block sorts a tile of rows in shared
 * memory, and reserves one range for each task, so its rows stay together and later reads of them
 * are close in memory. Sorting the gradients too costs more than it saves. CPU reference: scatter.
 */
template <unsigned THREAD_ROWS>
__global__ void __launch_bounds__(BLOCK_THREADS, SCATTER_BLOCKS)
    scatter_kernel(pgb_rows rows, pgb_device_tree tree, uint32_t tasks, uint32_t *cursors,
                   uint32_t *order)
{
    /* These hold a task in the high half, and in the low half a rank within it, or a row. */
    uint32_t ranked[THREAD_ROWS];
    __shared__ uint32_t sorted[THREAD_ROWS * BLOCK_THREADS];
    __shared__ uint32_t sorted_count;
    /* What to add to each task's places in `sorted`, to get those in `order`. */
    uint32_t *offsets = block_counts + tasks;
    const uint32_t first = blockIdx.x * THREAD_ROWS * BLOCK_THREADS;
#pragma unroll
    for (unsigned i = 0; i < THREAD_ROWS; i++)
        ranked[i] =
            pgb_row_node(&rows, min(first + i * BLOCK_THREADS + threadIdx.x, rows.count - 1));
    if (threadIdx.x == 0)
        sorted_count = 0;
    clear_block_counts(tasks);
#pragma unroll
    for (unsigned i = 0; i < THREAD_ROWS; i++) {
        const uint32_t task = first + i * BLOCK_THREADS + threadIdx.x < rows.count
                                  ? pgb_device_node_at(tree, ranked[i])->task
                                  : (uint16_t)PGB_NO_TASK;
        ranked[i] = task << 16 | (task != PGB_NO_TASK ? atomicAdd(&block_counts[task], 1) : 0);
    }
    __syncthreads();
    for (uint32_t task = threadIdx.x; task < tasks; task += BLOCK_THREADS) {
        if (const uint32_t count = block_counts[task]) {
            block_counts[task] = atomicAdd(&sorted_count, count);
            offsets[task] = atomicAdd(&cursors[task], count) - block_counts[task];
        }
    }
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < THREAD_ROWS; i++) {
        const uint32_t task = ranked[i] >> 16;
        if (task != PGB_NO_TASK)
            sorted[block_counts[task] + (uint16_t)ranked[i]] =
                task << 16 | (i * BLOCK_THREADS + threadIdx.x);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < sorted_count; i += BLOCK_THREADS)
        order[offsets[sorted[i] >> 16] + i] = first + (uint16_t)sorted[i];
}

} // namespace

RowPartition pgb_cuda_partition_rows(Gpu &gpu, const pgb_histograms &histograms,
                                     const pgb_rows &rows, pgb_device_tree tree)
{
    const pgb_layout layout = histograms.layout;
    const uint32_t row_cells =
        max(layout.has_long_rows ? layout.mean_entries : layout.row_entries, 32U);
    const uint32_t flush_rows = FLUSH_CELLS / row_cells;
    if (!tree.nodes)
        return {nullptr, nullptr, nullptr, 1, rows.count, flush_rows};
    const uint32_t tasks = histograms.task_count;
    const size_t count_bytes = tasks * sizeof(uint32_t);
    static_assert(
        PGB_GPU_SEARCH_PARTS * sizeof(pgb_split) >= 7 * sizeof(uint32_t),
        "the search's scratch holds these 4 * tasks + 3 words, which is at most 7 a task");
    uint32_t *counts = task_row_counts(histograms);
    uint32_t *cursors = counts + tasks;
    uint32_t *starts = cursors + tasks + 1;
    uint32_t *costs = starts + tasks + 1;
    gpu.launch(pgb_device_tree_is_plain(tree) ? move_and_count_kernel<true>
                                              : move_and_count_kernel<false>,
               gpu.filling_blocks(pgb_divide_up(rows.count, MOVED_ROWS)), BLOCK_THREADS,
               count_bytes, histograms, rows, tree);
    gpu.launch(scan_kernel, 1, BLOCK_THREADS, 0, tasks, flush_rows, counts, cursors, starts, costs);
    /* Large tiles keep more of a task's rows together, but a small table would have too few. With
     * 15 rows a thread, a tile and the most tasks fit the 48K of shared memory that any kernel may
     * have. */
    const unsigned thread_rows = rows.count >= 32 * BLOCK_THREADS * gpu.multiprocessors ? 15 : 4;
    gpu.launch(thread_rows == 15 ? scatter_kernel<15> : scatter_kernel<4>,
               (unsigned)pgb_divide_up(rows.count, thread_rows * BLOCK_THREADS), BLOCK_THREADS,
               2 * count_bytes, rows, tree, tasks, cursors, histograms.order);
    return {histograms.order, starts, costs, tasks, rows.count, flush_rows};
}
