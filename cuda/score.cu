/* Summing metrics, with a thread a row. */
#include "gpu.cuh"

namespace
{

__global__ void sum_shares(pgb_rows rows, const __grid_constant__ pgb_scoring how,
                           uint64_t *counters)
{
    __shared__ BlockSums<PGB_MEAN_COUNTERS> sums;
    sums.clear();
    if (thread_number() < rows.count) {
        const pgb_share share = pgb_row_share(&rows, thread_number(), &how);
        const pgb_addend addend = pgb_addend_of(share.value);
        sums.add(addend.counter, addend.significand);
        sums.add(PGB_WEIGHT_COUNTERS + pgb_exponent_of(share.weight),
                 pgb_significand_of(share.weight));
    }
    sums.flush(counters);
}

__global__ void sort_queries(pgb_rows rows, pgb_window window)
{
    if (thread_number() < rows.count && pgb_window_has(&rows, thread_number())) {
        const pgb_group group = pgb_window_group(&window, &rows, thread_number());
        pgb_sort_row(&group, window.orders, thread_number() - group.first);
    }
}

__global__ void find_extent(pgb_rows rows, pgb_task task, uint64_t *counters)
{
    __shared__ uint32_t widest[PGB_EXTENT_COUNTERS];
    if (threadIdx.x < PGB_EXTENT_COUNTERS)
        widest[threadIdx.x] = 0;
    __syncthreads();
    uint32_t extent[PGB_EXTENT_COUNTERS] = {};
    if (thread_number() < rows.count)
        pgb_widen_extent(&rows, thread_number(), &task, extent);
    for (uint32_t i = 0; i < PGB_EXTENT_COUNTERS; i++)
        atomicMax(&widest[i], extent[i]);
    __syncthreads();
    if (threadIdx.x < PGB_EXTENT_COUNTERS)
        atomicMax(reinterpret_cast<unsigned long long *>(&counters[threadIdx.x]),
                  (unsigned long long)widest[threadIdx.x]);
}

__global__ void fill_curves(pgb_rows rows, pgb_task task, pgb_grid grid, uint64_t *counters)
{
    for (uint32_t output = 0; thread_number() < rows.count && output < task.outputs; output++) {
        const pgb_mark mark = pgb_row_mark(&rows, thread_number(), &task, &grid, output);
        if (mark.positive)
            add_to(&counters[mark.counter], (int64_t)mark.positive);
        if (mark.negative)
            add_to(&counters[mark.counter + 1], (int64_t)mark.negative);
    }
}

void score(pgb_backend *self, const pgb_rows *rows, const pgb_scoring *how, uint64_t *counters)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    switch (how->step) {
    case PGB_SUM_ROWS:
    case PGB_SUM_QUERIES:
        return gpu.launch_each(sum_shares, rows->count, *rows, *how, counters);
    case PGB_SORT_QUERIES:
        return gpu.launch_each(sort_queries, rows->count, *rows, how->window);
    case PGB_FIND_EXTENT:
        return gpu.launch_each(find_extent, rows->count, *rows, how->task, counters);
    case PGB_FILL_CURVES:
        return gpu.launch_each(fill_curves, rows->count, *rows, how->task, how->grid, counters);
    }
}

} // namespace

void pgb_cuda_score_ops(Gpu &gpu)
{
    gpu.backend.ops.score = score;
}
