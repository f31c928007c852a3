/* Clears and subtracts a level's histograms, and applies its splits. The CPU reference is
 * lib/cpu/splits.c. */
#include "backend/level.h"
#include "backend/slices.h"
#include "histogram.cuh"

namespace
{

/* Zeroes the histogram and the row count of task blockIdx.y. CPU reference: clear_histogram. */
__global__ void clear_kernel(pgb_histograms histograms)
{
    if (thread_number() == 0)
        task_row_counts(histograms)[blockIdx.y] = 0;
    const uint32_t slot = histograms.tasks[blockIdx.y].slot;
    if (slot == PGB_NO_SLOT)
        return;
    for (size_t i = thread_number(); i < pgb_histogram_sums(&histograms); i += thread_count())
        pgb_histogram(&histograms, slot)[i] = {0, 0};
}

/* Histogram subtraction for task blockIdx.y: subtracts the smaller child from the parent in place,
 * which leaves the larger child. In a deep or sparse tree most of the child's sums are zero, and
 * need no work. CPU reference: subtract_histogram. */
__global__ void subtract_kernel(pgb_histograms histograms)
{
    const pgb_histogram_task task = histograms.tasks[blockIdx.y];
    if (task.parent_slot == PGB_NO_SLOT)
        return;
    pgb_sum *__restrict__ parent = pgb_histogram(&histograms, task.parent_slot);
    const pgb_sum *__restrict__ child = pgb_histogram(&histograms, task.slot);
    for (size_t i = thread_number(); i < pgb_slice_sums(&histograms); i += thread_count()) {
        const size_t place = pgb_slice_place(&histograms, histograms.slices.own, i);
        if (place != PGB_PADDING && !pgb_sum_is_zero(child[place]))
            parent[place] = pgb_sum_subtract(parent[place], child[place]);
    }
}

/* With many tasks, a thread takes several sums, so that unused tasks start few blocks. */
void launch_on_tasks(pgb_backend *self, void (*kernel)(pgb_histograms),
                     const pgb_histograms &histograms, size_t task_sums)
{
    const DeviceGuard guard(self);
    const uint64_t most = task_sums / BLOCK_THREADS;
    const uint64_t blocks = pgb_clamp(64 * guard.gpu.multiprocessors / histograms.task_count,
                                      pgb_divide_up(most, 16), most);
    guard.gpu.launch(kernel, dim3((unsigned)blocks, histograms.task_count), BLOCK_THREADS, 0,
                     histograms);
}

void clear_histograms(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_tasks(self, clear_kernel, *histograms, pgb_histogram_sums(histograms));
}

void subtract_histograms(pgb_backend *self, const pgb_histograms *histograms)
{
    launch_on_tasks(self, subtract_kernel, *histograms, pgb_slice_sums(histograms));
}

__global__ void make_root_kernel(pgb_next_level root, pgb_range range, pgb_magnitudes *magnitudes)
{
    if (threadIdx.x == 0)
        pgb_make_root(&root, range);
    for (unsigned i = threadIdx.x; i < PGB_MAGNITUDES; i += BLOCK_THREADS)
        magnitudes->gradient[i] = magnitudes->hessian[i] = 0;
}

void make_root(pgb_backend *self, const pgb_next_level *root, pgb_range range,
               pgb_magnitudes *magnitudes)
{
    DeviceGuard(self).gpu.launch(make_root_kernel, 1, BLOCK_THREADS, 0, *root, range, magnitudes);
}

/* A block applies the split of one node. Its children's numbers depend on the nodes before it, so
 * every block counts the whole level. CPU reference: apply_splits. */
__global__ void apply_kernel(pgb_split_job job, pgb_next_level next)
{
    const uint32_t own = blockIdx.x;
    pgb_level_counts counts{};
    bool splits = false;
    for (uint32_t first = 0; first < job.node_count && counts.nodes == first;
         first += BLOCK_THREADS) {
        const uint32_t place = first + threadIdx.x;
        const bool is_used = place < job.node_count && job.nodes[place].slot != PGB_NO_SLOT;
        const bool is_split = is_used && pgb_node_splits(&job, &next, place);
        counts.nodes += __syncthreads_count(is_used);
        counts.splits += __syncthreads_count(is_split);
        counts.earlier_splits += __syncthreads_count(is_split && place < own);
        splits |= __syncthreads_or(is_split && place == own);
    }
    if (threadIdx.x == 0)
        pgb_apply_device_split(&job, &next, own, splits, counts);
    if (!splits)
        return;
    uint8_t *set = reinterpret_cast<uint8_t *>(pgb_level_node(&next, job.nodes[own].number) + 1);
    for (uint32_t byte = threadIdx.x; byte < job.set_bytes; byte += BLOCK_THREADS)
        set[byte] = job.sets[(size_t)own * job.set_bytes + byte];
}

void apply_splits(pgb_backend *self, const pgb_split_job *job, const pgb_next_level *next)
{
    DeviceGuard(self).gpu.launch(apply_kernel, job->node_count, BLOCK_THREADS, 0, *job, *next);
}

} // namespace

void pgb_cuda_level_ops(Gpu &gpu)
{
    gpu.backend.ops.clear_histograms = clear_histograms;
    gpu.backend.ops.subtract_histograms = subtract_histograms;
    gpu.backend.ops.make_root = make_root;
    gpu.backend.ops.apply_splits = apply_splits;
}
