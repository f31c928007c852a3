/* Summing metrics. */
#include "gpu.cuh"

namespace
{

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

void score(pgb_backend *self, const pgb_rows *rows, const pgb_scoring *how, uint64_t *counters)
{
    enter(self).launch_each(sum_losses, rows->count, *rows, how->task, how->metric, counters);
}

} // namespace

void pgb_cuda_score_ops(Gpu &gpu)
{
    gpu.backend.ops.score = score;
}
