/* Row partitioning on the GPU: moves rows down the growing tree, and counting-sorts their numbers
 * by histogram task. The sorted list is rebuilt for each run of rows in each pass, so a row keeps
 * only its node between levels. The CPU reference is partition_rows in lib/cpu/histogram.c. */
#include <cub/block/block_scan.cuh>

#include "gpu.cuh"

namespace
{

constexpr unsigned ROWS_PER_THREAD = 16;
constexpr unsigned TILE_ROWS = ROWS_PER_THREAD * BLOCK_THREADS;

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

/* Moves each row to its leaf, and counts each task's rows. CPU reference: move_and_count. */
template <bool PLAIN>
__global__ void move_and_count_kernel(pgb_rows rows, pgb_device_tree tree, uint32_t tasks,
                                      uint32_t *counts)
{
    clear_block_counts(tasks);
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const uint32_t task = pgb_row_partition(&rows, row, specialize_tree<PLAIN>(tree));
        if (task != PGB_NO_TASK)
            atomicAdd(&block_counts[task], 1);
    }
    flush_block_counts(tasks, counts);
}

/* An exclusive prefix sum, run by one block. `cursors` holds each task's row count on entry. On
 * exit, both `cursors` and `starts` hold each task's first position. */
__global__ void scan_kernel(uint32_t tasks, uint32_t *cursors, uint32_t *starts)
{
    using Scan = cub::BlockScan<uint32_t, BLOCK_THREADS>;
    __shared__ Scan::TempStorage storage;
    uint32_t before = 0;
    for (uint32_t first = 0; first < tasks; first += BLOCK_THREADS) {
        const uint32_t task = first + threadIdx.x;
        uint32_t start = 0;
        uint32_t sum = 0;
        Scan(storage).ExclusiveSum(task < tasks ? cursors[task] : 0, start, sum);
        if (task < tasks)
            starts[task] = cursors[task] = before + start;
        before += sum;
        __syncthreads(); /* CUB requires this before `storage` is used again */
    }
    if (threadIdx.x == 0)
        starts[tasks] = before;
}

/* Writes the row numbers into `order`, grouped by task. A block reserves one range for each task,
 * so its rows stay together and later reads of them are close in memory. Sorting the gradients too
 * costs more than it saves. CPU reference: scatter. */
__global__ void scatter_kernel(pgb_rows rows, pgb_device_tree tree, uint32_t tasks,
                               uint32_t *cursors, uint32_t *order)
{
    const uint32_t first = blockIdx.x * TILE_ROWS + threadIdx.x;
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

const uint32_t *pgb_cuda_partition_rows(Gpu &gpu, const pgb_histograms &histograms,
                                        const pgb_rows &rows, pgb_device_tree tree)
{
    const uint32_t tasks = histograms.task_count;
    const size_t count_bytes = tasks * sizeof(uint32_t);
    static_assert(PGB_GPU_SEARCH_PARTS * sizeof(pgb_split) >= 3 * sizeof(uint32_t),
                  "the search's scratch has room for the cursors and the starts");
    uint32_t *cursors = static_cast<uint32_t *>(histograms.scratch);
    uint32_t *starts = cursors + tasks;
    gpu.backend.ops.zero(&gpu.backend, cursors, count_bytes);
    gpu.launch(
        pgb_device_tree_is_plain(tree) ? move_and_count_kernel<true> : move_and_count_kernel<false>,
        gpu.filling_blocks(rows.count), BLOCK_THREADS, count_bytes, rows, tree, tasks, cursors);
    gpu.launch(scan_kernel, 1, BLOCK_THREADS, 0, tasks, cursors, starts);
    gpu.launch(scatter_kernel, (unsigned)pgb_divide_up(rows.count, TILE_ROWS), BLOCK_THREADS,
               count_bytes, rows, tree, tasks, cursors, histograms.order);
    return starts;
}
