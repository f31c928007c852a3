/* Work that treats each row alone: a thread a row. */
#include "gpu.cuh"

namespace
{

template <bool PLAIN>
__device__ void update_row(const pgb_rows &rows, uint32_t row, const pgb_update &update)
{
    const pgb_routing chain = as_compiled<PLAIN>(update.routing);
    const uint8_t *bins = pgb_row_at(&rows, PGB_BINS, row);
    if (update.restarts)
        pgb_row_restart(&rows, row, update.task);
    for (uint32_t round = pgb_first_round_due(&update, rows.first_row + row); round < update.rounds;
         round++) {
        pgb_route heading;
        uint32_t at = round * update.routes_a_round;
        do {
            heading = *pgb_route_at(chain, at);
            const pgb_routing tree = pgb_routing_from(chain, at + 1);
            float &margin = pgb_row_margins(&rows, row)[heading.build];
            const float before = margin;
            uint32_t node = update.resumes ? pgb_row_node(&rows, row) : 0;
            while (pgb_route_at(tree, node)->left)
                node = pgb_route_step(tree, node, bins);
            margin = before + pgb_bits_float(pgb_route_at(tree, node)->operand);
            at += heading.left;
        } while (heading.left);
    }
    pgb_row_settle(&rows, row, update.task);
}

template <bool PLAIN> __global__ void update_rows(pgb_rows rows, pgb_update update)
{
    if (thread_number() < rows.count)
        update_row<PLAIN>(rows, thread_number(), update);
}

constexpr unsigned SIEVED_ROWS = 4 * BLOCK_THREADS;

/* A block first lists the rows that pass, so that no lane idles through its neighbours' backlog. */
template <bool PLAIN> __global__ void update_sieved_rows(pgb_rows rows, pgb_update update)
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
        update_row<PLAIN>(rows, passed[i], update);
}

__global__ void quantize_rows(pgb_rows rows, pgb_quantizer how, pgb_magnitudes *magnitudes)
{
    __shared__ BlockSums<2 * PGB_MAGNITUDES> counts; /* laid out as `magnitudes` is */
    counts.clear();
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const pgb_derivatives derivatives =
            pgb_moments_of(how.moments, pgb_row_derivatives(&rows, row, how.task, how.output),
                           pgb_row_weight(&rows, row));
        pgb_pairs(&rows)[row] = pgb_quantize(&how, derivatives, pgb_row_number(&rows, row));
        pgb_row_set_node(&rows, row, 0);
        counts.add(pgb_magnitude_of(derivatives.gradient), 1);
        counts.add(PGB_MAGNITUDES + pgb_magnitude_of(derivatives.hessian), 1);
    }
    counts.flush(reinterpret_cast<uint64_t *>(magnitudes));
}

void update(pgb_backend *self, const pgb_rows *rows, const pgb_update *how)
{
    const bool plain = pgb_routing_is_plain(how->routing);
    if (how->sieve.stopped)
        Entry(self).gpu.launch(plain ? update_sieved_rows<true> : update_sieved_rows<false>,
                               (unsigned)pgb_divide_up(rows->count, SIEVED_ROWS), BLOCK_THREADS, 0,
                               *rows, *how);
    else
        Entry(self).gpu.launch_each(plain ? update_rows<true> : update_rows<false>, rows->count,
                                    *rows, *how);
}

void quantize(pgb_backend *self, const pgb_rows *rows, const pgb_quantizer *how,
              pgb_magnitudes *magnitudes)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.launch(quantize_rows, gpu.filling_blocks(rows->count), BLOCK_THREADS, 0, *rows, *how,
               magnitudes);
}

} // namespace

void pgb_cuda_row_ops(Gpu &gpu)
{
    gpu.backend.ops.update = update;
    gpu.backend.ops.quantize = quantize;
}
