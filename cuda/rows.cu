/* Work that treats each row alone: a thread a row. */
#include <cub/block/block_reduce.cuh>

#include "gpu.cuh"

namespace
{

__global__ void update_rows(pgb_rows rows, pgb_update update)
{
    const uint32_t row = thread_number();
    for (uint32_t output = 0; row < rows.count && output < update.task.outputs; output++) {
        uint32_t node = pgb_row_start(&rows, row, &update, output);
        while (update.routes && update.routes[node].left)
            node = pgb_route_step(update.routes, node, pgb_row_at(&rows, PGB_BINS, row));
        pgb_row_update(&rows, row, &update, output, node);
    }
}

__global__ void quantize_rows(pgb_rows rows, pgb_quantizer how, pgb_bounds *bounds)
{
    using Reduce = cub::BlockReduce<pgb_bounds, BLOCK_THREADS>;
    __shared__ Reduce::TempStorage storage;
    pgb_bounds own{};
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const pgb_derivatives derivatives = pgb_row_derivatives(&rows, row, how.task, how.output);
        pgb_pairs(&rows)[row] = pgb_quantize(&how, derivatives, pgb_row_number(&rows, row), &own);
        pgb_nodes(&rows)[row] = 0;
    }
    const pgb_bounds block = Reduce(storage).Reduce(own, [](pgb_bounds a, pgb_bounds b) {
        pgb_bounds_widen(&a, b.gradient, b.hessian);
        return a;
    });
    if (threadIdx.x == 0) {
        atomicMax(&bounds->gradient, block.gradient);
        atomicMax(&bounds->hessian, block.hessian);
    }
}

/* A block's 256 significands of 24 bits cannot overflow a shared counter of 32. */
__global__ void sum_losses(pgb_rows rows, pgb_task task, pgb_metric metric, uint64_t *counters)
{
    static_assert(BLOCK_THREADS == PGB_EXPONENTS, "a thread looks after one counter");
    __shared__ uint32_t sums[PGB_EXPONENTS];
    sums[threadIdx.x] = 0;
    __syncthreads();
    if (thread_number() < rows.count) {
        const float loss = pgb_row_loss(&rows, thread_number(), task, metric);
        atomicAdd(&sums[pgb_exponent_of(loss)], pgb_significand_of(loss));
    }
    __syncthreads();
    if (sums[threadIdx.x])
        add_to(&counters[threadIdx.x], sums[threadIdx.x]);
}

void update(pgb_backend *self, const pgb_rows *rows, const pgb_update *how)
{
    enter(self).launch_each(update_rows, rows->count, *rows, *how);
}

void quantize(pgb_backend *self, const pgb_rows *rows, const pgb_quantizer *how, pgb_bounds *bounds)
{
    Gpu &gpu = enter(self);
    gpu.launch(quantize_rows, gpu.filling_blocks(rows->count), BLOCK_THREADS, 0, *rows, *how,
               bounds);
}

void loss(pgb_backend *self, const pgb_rows *rows, pgb_task task, pgb_metric metric,
          uint64_t *counters)
{
    enter(self).launch_each(sum_losses, rows->count, *rows, task, metric, counters);
}

} // namespace

void pgb_cuda_row_ops(Gpu &gpu)
{
    gpu.backend.ops.update = update;
    gpu.backend.ops.quantize = quantize;

    gpu.backend.ops.loss = loss;
}
