/* What the kernels that partition rows and build histograms share. */
#ifndef PGB_CUDA_HISTOGRAM_CUH
#define PGB_CUDA_HISTOGRAM_CUH

#include "gpu.cuh"

constexpr unsigned HISTOGRAM_THREADS = 1024;

/* ---- Counters ----
 * Blocks sum in 32-bit counters in shared memory, which hold a signed sum plus ZERO. The top bit is
 * then set once the sum is halfway to overflowing, in either direction. A thread that sees it in
 * what its atomicAdd returned drains the counter into the 64-bit total, so sums are exact. */
constexpr uint32_t ZERO = 1U << 30;
constexpr uint32_t HALF_FULL = 1U << 31;

/* An outlier can overflow a counter that is not half full, so its additions are always drained. */
__device__ inline uint32_t outlier_mark(pgb_pair pair)
{
    return (uint32_t)max(abs(pair.gradient), abs(pair.hessian)) > ZERO ? HALF_FULL : 0;
}

/* Resets a counter that held `before` when this thread added `amount`. Returns its sum, with the
 * carry if that addition overflowed. */
__device__ inline int64_t drain(uint32_t *counter, uint32_t before, int32_t amount)
{
    const int64_t exact = (int64_t)(int32_t)(before - ZERO) + amount;
    return exact - (int32_t)exact + (int32_t)(atomicExch(counter, ZERO) - ZERO);
}

/* Resets a counter that no other thread is using, and returns its sum. */
__device__ inline int32_t take(uint32_t &counter)
{
    const uint32_t sum = counter - ZERO;
    counter = ZERO;
    return (int32_t)sum;
}

/* ---- Dividing rows among blocks ---- */

/* Rows sorted by histogram task. Without `order`, there is one task, with all the rows. */
struct RowPartition {
    const uint32_t *order;
    const uint32_t *starts; /* where each task's rows start in `order` */
    const uint32_t *costs;  /* the same, with `flush_rows` more for each task that has rows */
    uint32_t task_count;
    uint32_t row_count;  /* with or without a task */
    uint32_t flush_rows; /* summing this many rows takes a block as long as a flush does */

    __device__ uint32_t start(uint32_t task) const
    {
        return order ? starts[task] : task * row_count;
    }

    __device__ uint32_t cost_before(uint32_t task) const
    {
        return order ? costs[task] : task * (row_count + flush_rows);
    }

    __device__ uint32_t row_at(uint32_t position) const
    {
        return order ? order[position] : position;
    }

    /* Calls work(task, from, to) for the positions in each task that share number blockIdx.y has,
     * of `shares` with equal costs. */
    template <typename Work> __device__ void for_each_task(uint32_t shares, Work work) const
    {
        const uint64_t cost = cost_before(task_count);
        const uint32_t end = (uint32_t)(cost * (blockIdx.y + 1) / shares);
        for (uint32_t at = (uint32_t)(cost * blockIdx.y / shares); at < end;) {
            const uint32_t task = order ? pgb_task_at(costs, task_count, at) : 0;
            const uint32_t first = cost_before(task) + flush_rows; /* the task's first row */
            const uint32_t from = max(at, first);
            at = min(cost_before(task + 1), end);
            if (from < at)
                work(task, start(task) + from - first, start(task) + at - first);
        }
    }
};

/* Returns the number of rows for each histogram to build. `clear_histograms` zeroes these. */
__host__ __device__ inline uint32_t *task_row_counts(const pgb_histograms &histograms)
{
    return static_cast<uint32_t *>(histograms.scratch);
}

/* Moves the rows down `tree`, and sorts their numbers by task. Without a tree, does nothing. */
RowPartition pgb_cuda_partition_rows(Gpu &gpu, const pgb_histograms &histograms,
                                     const pgb_rows &rows, pgb_device_tree tree);

void pgb_cuda_build_sparse(Gpu &gpu, const pgb_histograms &histograms, const pgb_rows &rows,
                           const RowPartition &partition);
void pgb_cuda_set_up_sparse(Gpu &gpu);

#endif
