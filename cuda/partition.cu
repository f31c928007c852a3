/* Row partitioning on the GPU: moves rows down the growing tree, and counting-sorts their numbers
 * by histogram task. The sorted list is rebuilt for each run of rows in each pass, so a row keeps
 * only its node between levels. The CPU reference is partition_rows in lib/cpu/histogram.c. */
#include <cub/block/block_scan.cuh>

#include "histogram.cuh"

namespace
{

/* A histogram block can sum about this many cells in the time that it takes to flush. */
constexpr uint32_t FLUSH_CELLS = 96000;

extern __shared__ uint32_t block_counts[]; /* one for each histogram task */

__device__ void clear_block_counts(uint32_t tasks)
{
    for (uint32_t task = threadIdx.x; task < tasks; task += BLOCK_THREADS)
        block_counts[task] = 0;
    __syncthreads();
}

/* Adds the block's counts to the global `counters`, and keeps each counter's old value instead. */
__device__ void flush_block_counts(uint32_t tasks, uint32_t *counters)
{
    __syncthreads();
    for (uint32_t task = threadIdx.x; task < tasks; task += BLOCK_THREADS)
        if (block_counts[task])
            block_counts[task] = atomicAdd(&counters[task], block_counts[task]);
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
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const uint32_t task = pgb_row_partition(&rows, row, specialize_tree<PLAIN>(tree));
        if (task != PGB_NO_TASK)
            atomicAdd(&block_counts[task], 1);
    }
    flush_block_counts(histograms.task_count, task_row_counts(histograms));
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

/* Writes the row numbers into `order`, grouped by task. A block reserves one range for each task,
 * so its rows stay together and later reads of them are close in memory. Sorting the gradients too
 * costs more than it saves. CPU reference: scatter. */
template <unsigned ROWS_PER_THREAD>
__global__ void scatter_kernel(pgb_rows rows, pgb_device_tree tree, uint32_t tasks,
                               uint32_t *cursors, uint32_t *order)
{
    const uint32_t first = blockIdx.x * ROWS_PER_THREAD * BLOCK_THREADS + threadIdx.x;
    uint32_t task_of[ROWS_PER_THREAD];
    uint32_t rank_of[ROWS_PER_THREAD];
    clear_block_counts(tasks);
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++) {
        const uint32_t row = first + i * BLOCK_THREADS;
        task_of[i] = row < rows.count ? pgb_device_node_at(tree, pgb_row_node(&rows, row))->task
                                      : (uint16_t)PGB_NO_TASK;
    }
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        rank_of[i] = task_of[i] != PGB_NO_TASK ? atomicAdd(&block_counts[task_of[i]], 1) : 0;
    flush_block_counts(tasks, cursors);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        if (task_of[i] != PGB_NO_TASK)
            order[block_counts[task_of[i]] + rank_of[i]] = first + i * BLOCK_THREADS;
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
    static_assert(PGB_GPU_SEARCH_PARTS * sizeof(pgb_split) >= 7 * sizeof(uint32_t),
                  "the search's scratch has room for these four arrays");
    uint32_t *counts = task_row_counts(histograms);
    uint32_t *cursors = counts + tasks;
    uint32_t *starts = cursors + tasks + 1;
    uint32_t *costs = starts + tasks + 1;
    gpu.launch(pgb_device_tree_is_plain(tree) ? move_and_count_kernel<true>
                                              : move_and_count_kernel<false>,
               gpu.filling_blocks(rows.count), BLOCK_THREADS, count_bytes, histograms, rows, tree);
    gpu.launch(scan_kernel, 1, BLOCK_THREADS, 0, tasks, flush_rows, counts, cursors, starts, costs);
    /* Large tiles keep more of a task's rows together, but a small table has too few for the GPU.
     */
    const unsigned thread_rows = rows.count >= 32 * BLOCK_THREADS * gpu.multiprocessors ? 16 : 4;
    gpu.launch(thread_rows == 16 ? scatter_kernel<16> : scatter_kernel<4>,
               (unsigned)pgb_divide_up(rows.count, thread_rows * BLOCK_THREADS), BLOCK_THREADS,
               count_bytes, rows, tree, tasks, cursors, histograms.order);
    return {histograms.order, starts, costs, tasks, rows.count, flush_rows};
}
