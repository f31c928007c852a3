/* The refit's histograms on the GPU. The CPU reference is lib/cpu/refit.c. */
#include "gpu.cuh"

namespace
{

/* Each thread walks one row to its leaf. The warp then shares out the cells of its 32 rows, two
 * lanes for each cell: one adds the gradient and the other the hessian, so that both atomics go to
 * one sector of memory. A batch has few rows for each node, and every node has its own features, so
 * counters in shared memory would cost more to flush than they save. */
template <bool PLAIN>
__global__ void refit_kernel(pgb_histograms histograms, pgb_rows rows, pgb_refit_job job)
{
    job.tree = specialize_tree<PLAIN>(job.tree);
    const uint32_t row = thread_number();
    uint32_t slot = PGB_NO_TASK;
    if (row < rows.count) {
        uint32_t node = 0;
        while (pgb_device_node_at(job.tree, node)->left)
            node = pgb_next_node(job.tree, node, pgb_row_at(&rows, PGB_BINS, row));
        slot = pgb_refit_leaf(&rows, row, &job, node);
    }
    if (job.slot_count == 0)
        return;

    __shared__ uint32_t slots[BLOCK_THREADS];
    __shared__ pgb_sum sums[BLOCK_THREADS];
    slots[threadIdx.x] = slot;
    if (slot != PGB_NO_TASK)
        sums[threadIdx.x] = pgb_row_sum(&rows, row);
    __syncwarp();

    const uint32_t reciprocal = (1 << 20) / job.cells + 1; /* divides exactly up to WARP * cells */
    const unsigned part = lane() % 2; /* 0 for the gradient, 1 for the hessian */
    for (uint32_t item = lane() / 2; item < WARP * job.cells; item += WARP / 2) {
        const uint32_t row_in_warp = item * reciprocal >> 20;
        const uint32_t owner = threadIdx.x - lane() + row_in_warp;
        if (slots[owner] == PGB_NO_TASK)
            continue;
        const pgb_refit_feature feature =
            job.features[slots[owner] * job.cells + item - row_in_warp * job.cells];
        if (feature.first_sum == PGB_NO_ENTRY)
            continue;
        const uint32_t place =
            pgb_refit_place(&rows, row - lane() + row_in_warp, job.tree.layout, feature);
        if (place != PGB_NO_ENTRY)
            add_to(&pgb_histogram(&histograms, slots[owner])[place].gradient + part,
                   (&sums[owner].gradient)[part]);
    }
}

void build_refit_histograms(pgb_backend *self, const pgb_histograms *histograms,
                            const pgb_rows *rows, const pgb_refit_job *job)
{
    const bool plain = pgb_device_tree_is_plain(job->tree);
    DeviceGuard(self).gpu.launch_each(plain ? refit_kernel<true> : refit_kernel<false>, rows->count,
                                      *histograms, *rows, *job);
}

} // namespace

void pgb_cuda_refit_ops(Gpu &gpu)
{
    gpu.backend.ops.build_refit_histograms = build_refit_histograms;
}
