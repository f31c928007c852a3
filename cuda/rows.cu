/* Work that treats each row alone: a thread a row. */
#include <cub/block/block_reduce.cuh>

#include "gpu.cuh"

namespace
{

__device__ void update_row(const pgb_rows &rows, uint32_t row, const pgb_update &update)
{
    const uint8_t *bins = pgb_row_at(&rows, PGB_BINS, row);
    for (uint32_t round = pgb_first_round_due(&update, rows.first_row + row); round < update.rounds;
         round++) {
        const pgb_route *routes = pgb_round_routes(&update, round);
        for (uint32_t output = 0; output < update.task.outputs; output++) {
            uint32_t node = pgb_row_start(&rows, row, &update, output);
            while (routes[node].left)
                node = pgb_route_step(routes, node, bins);
            pgb_row_margins(&rows, row)[output] += pgb_bits_float(routes[node].operand);
        }
    }
    pgb_row_settle(&rows, row, &update);
}

__global__ void update_rows(pgb_rows rows, pgb_update update)
{
    if (thread_number() < rows.count)
        update_row(rows, thread_number(), update);
}

constexpr unsigned SIEVED_ROWS = 4 * BLOCK_THREADS;

/* A block first lists the rows that pass, so that no lane idles through its neighbours' backlog. */
__global__ void update_sieved_rows(pgb_rows rows, pgb_update update)
{
    __shared__ uint32_t passed[SIEVED_ROWS];
    __shared__ uint32_t count;
    if (threadIdx.x == 0)
        count = 0;
    __syncthreads();
    const uint32_t end = min(rows.count, (blockIdx.x + 1) * SIEVED_ROWS);
    for (uint32_t row = blockIdx.x * SIEVED_ROWS + threadIdx.x; row < end; row += BLOCK_THREADS)
        if (pgb_sieve_passes(update.sieve, rows.first_row + row))
            passed[atomicAdd(&count, 1)] = row;
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS)
        update_row(rows, passed[i], update);
}

__global__ void quantize_rows(pgb_rows rows, pgb_quantizer how, pgb_bounds *bounds)
{
    using Reduce = cub::BlockReduce<pgb_bounds, BLOCK_THREADS>;
    __shared__ Reduce::TempStorage storage;
    pgb_bounds own{};
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const pgb_derivatives derivatives = pgb_row_derivatives(&rows, row, how.task, how.output);
        pgb_pairs(&rows)[row] = pgb_quantize(&how, derivatives, pgb_row_number(&rows, row), &own);
        pgb_row_set_node(&rows, row, 0);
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

void update(pgb_backend *self, const pgb_rows *rows, const pgb_update *how)
{
    if (how->sieve.stopped)
        enter(self).launch(update_sieved_rows, (unsigned)pgb_divide_up(rows->count, SIEVED_ROWS),
                           BLOCK_THREADS, 0, *rows, *how);
    else
        enter(self).launch_each(update_rows, rows->count, *rows, *how);
}

void quantize(pgb_backend *self, const pgb_rows *rows, const pgb_quantizer *how, pgb_bounds *bounds)
{
    Gpu &gpu = enter(self);
    gpu.launch(quantize_rows, gpu.filling_blocks(rows->count), BLOCK_THREADS, 0, *rows, *how,
               bounds);
}

} // namespace

void pgb_cuda_row_ops(Gpu &gpu)
{
    gpu.backend.ops.update = update;
    gpu.backend.ops.quantize = quantize;
}
