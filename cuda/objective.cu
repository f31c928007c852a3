/* The CUDA back end's operations for objectives and metrics: label statistics, ranking gradients
 * and metric sums. */
#include "gpu.cuh"

namespace
{

/* Sums one label statistic. Most rows hit the same few counters, so each block sums in shared
 * memory and adds its totals to global memory once. */
__global__ void sum_statistic_rows(pgb_rows rows, const __grid_constant__ pgb_statistic how,
                                   uint64_t *counters)
{
    __shared__ uint64_t sums[PGB_STATISTIC_COUNTERS];
    for (unsigned counter = threadIdx.x; counter < PGB_STATISTIC_COUNTERS; counter += BLOCK_THREADS)
        sums[counter] = 0;
    __syncthreads();
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const pgb_count count = pgb_row_statistic(&rows, row, &how);
        if (count.counter < PGB_STATISTIC_COUNTERS)
            add_to(&sums[count.counter], (int64_t)count.amount);
    }
    __syncthreads();
    for (unsigned counter = threadIdx.x; counter < PGB_STATISTIC_COUNTERS; counter += BLOCK_THREADS)
        if (sums[counter])
            add_to(&counters[counter], (int64_t)sums[counter]);
}

__global__ void sum_risks_rows(pgb_rows rows, pgb_risk_job job, uint64_t *counters)
{
    if (thread_number() < rows.count)
        pgb_row_risk_step(&rows, thread_number(), &job, counters);
}

/* Neighbouring threads take the targets of one row, whose labels and margins lie together. */
__global__ void store_target_derivatives(pgb_rows rows,
                                         const __grid_constant__ pgb_objective objective)
{
    const uint64_t count = (uint64_t)rows.count * objective.outputs;
    for (uint64_t i = thread_number(); i < count; i += thread_count())
        pgb_store_target_derivatives(&rows, (uint32_t)(i / objective.outputs), &objective,
                                     (uint32_t)(i % objective.outputs));
}

void sum_statistic(pgb_backend *self, const pgb_rows *rows, const pgb_statistic *how,
                   uint64_t *counters)
{
    const DeviceGuard entry(self);
    Gpu &gpu = entry.gpu;
    if (how->kind == PGB_RISK_SETS)
        return gpu.launch_each(sum_risks_rows, rows->count, *rows, how->risks, counters);
    if (how->kind == PGB_TARGET_DERIVATIVES)
        return gpu.launch(store_target_derivatives,
                          gpu.filling_blocks((uint64_t)rows->count * how->objective.outputs),
                          BLOCK_THREADS, 0, *rows, how->objective);
    gpu.launch(sum_statistic_rows, gpu.filling_blocks(rows->count), BLOCK_THREADS, 0, *rows, *how,
               counters);
}

enum class Step {
    SORT,
    INITIALISE,
    PAIR,
    SCALE,
    SUM_POSITION_LOSSES,
};

/* Runs one step of ranking, with a thread for each row. Initialising and scaling are each a single
 * loop over a query group, which its first row's thread runs. */
template <Step step> __global__ void rank_rows(pgb_rows rows, pgb_ranking how)
{
    if (thread_number() >= rows.count)
        return;
    const pgb_group group = pgb_ranked_group(&rows, thread_number(), &how);
    const uint32_t place = thread_number() - group.first;
    if (step == Step::SORT)
        pgb_sort_row(&group, pgb_ranking_orders(&how), place);
    if (step == Step::INITIALISE && place == 0)
        pgb_init_ranked_rows(&group, &how);
    if (step == Step::PAIR)
        pgb_pair_row(&group, &how, place);
    if (step == Step::SCALE && place == 0)
        pgb_scale_group(&group, &how);
    if (step == Step::SUM_POSITION_LOSSES && place < how.positions)
        pgb_add_position_losses(&group, &how, pgb_ideal_score(&group, &how), place);
}

void rank(pgb_backend *self, const pgb_rows *rows, const pgb_ranking *how)
{
    const DeviceGuard entry(self);
    Gpu &gpu = entry.gpu;
    gpu.launch_each(rank_rows<Step::SORT>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::INITIALISE>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::PAIR>, rows->count, *rows, *how);
    gpu.launch_each(rank_rows<Step::SCALE>, rows->count, *rows, *how);
    if (how->positions)
        gpu.launch_each(rank_rows<Step::SUM_POSITION_LOSSES>, rows->count, *rows, *how);
}

/* Adds each row's term and weight to a metric's exact sums, with a thread for each row. */
__global__ void sum_terms(pgb_rows rows, const __grid_constant__ pgb_scoring how,
                          uint64_t *counters)
{
    __shared__ BlockSums<PGB_MEAN_COUNTERS> sums;
    sums.clear();
    if (thread_number() < rows.count) {
        const pgb_mean_term term = pgb_row_term(&rows, thread_number(), &how);
        const pgb_addend addend = pgb_addend_of(term.value);
        sums.add(addend.counter, addend.significand);
        sums.add(PGB_WEIGHT_COUNTERS + pgb_exponent_of(term.weight),
                 pgb_significand_of(term.weight));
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

/* Widens the recorded range of scores to cover these rows. */
__global__ void find_extent(pgb_rows rows, pgb_objective objective, uint64_t *counters)
{
    __shared__ uint32_t widest[PGB_EXTENT_COUNTERS];
    if (threadIdx.x < PGB_EXTENT_COUNTERS)
        widest[threadIdx.x] = 0;
    __syncthreads();
    uint32_t extent[PGB_EXTENT_COUNTERS] = {};
    if (thread_number() < rows.count)
        pgb_widen_extent(&rows, thread_number(), &objective, extent);
    for (uint32_t i = 0; i < PGB_EXTENT_COUNTERS; i++)
        atomicMax(&widest[i], extent[i]);
    __syncthreads();
    if (threadIdx.x < PGB_EXTENT_COUNTERS)
        atomicMax(reinterpret_cast<unsigned long long *>(&counters[threadIdx.x]),
                  (unsigned long long)widest[threadIdx.x]);
}

__global__ void fill_curves(pgb_rows rows, pgb_objective objective, pgb_grid grid,
                            uint64_t *counters)
{
    for (uint32_t output = 0; thread_number() < rows.count && output < objective.outputs;
         output++) {
        const pgb_curve_entry entry =
            pgb_row_curve_entry(&rows, thread_number(), &objective, &grid, output);
        if (entry.positive)
            add_to(&counters[entry.counter], (int64_t)entry.positive);
        if (entry.negative)
            add_to(&counters[entry.counter + 1], (int64_t)entry.negative);
    }
}

void score(pgb_backend *self, const pgb_rows *rows, const pgb_scoring *how, uint64_t *counters)
{
    const DeviceGuard entry(self);
    Gpu &gpu = entry.gpu;
    switch (how->step) {
    case PGB_SUM_ROWS:
    case PGB_SUM_QUERIES:
        return gpu.launch_each(sum_terms, rows->count, *rows, *how, counters);
    case PGB_SORT_QUERIES:
        return gpu.launch_each(sort_queries, rows->count, *rows, how->window);
    case PGB_FIND_EXTENT:
        return gpu.launch_each(find_extent, rows->count, *rows, how->objective, counters);
    case PGB_FILL_CURVES:
        return gpu.launch_each(fill_curves, rows->count, *rows, how->objective, how->grid,
                               counters);
    }
}

} // namespace

void pgb_cuda_objective_ops(Gpu &gpu)
{
    gpu.backend.ops.sum_statistic = sum_statistic;
    gpu.backend.ops.rank = rank;
    gpu.backend.ops.score = score;
}
