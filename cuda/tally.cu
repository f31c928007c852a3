/* The objective's counts. */
#include "gpu.cuh"

namespace
{

/* Rows crowd into a few counters, so each block keeps its own and adds them once. */
__global__ void tally_rows(pgb_rows rows, pgb_tally how, uint64_t *counters)
{
    __shared__ uint64_t sums[PGB_TALLY_COUNTERS];
    for (unsigned counter = threadIdx.x; counter < PGB_TALLY_COUNTERS; counter += BLOCK_THREADS)
        sums[counter] = 0;
    __syncthreads();
    for (uint32_t row = thread_number(); row < rows.count; row += thread_count()) {
        const pgb_count count = pgb_row_tally(&rows, row, &how);
        if (count.counter < PGB_TALLY_COUNTERS)
            add_to(&sums[count.counter], (int64_t)count.amount);
    }
    __syncthreads();
    for (unsigned counter = threadIdx.x; counter < PGB_TALLY_COUNTERS; counter += BLOCK_THREADS)
        if (sums[counter])
            add_to(&counters[counter], (int64_t)sums[counter]);
}

void tally(pgb_backend *self, const pgb_rows *rows, const pgb_tally *how, uint64_t *counters)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    gpu.launch(tally_rows, gpu.filling_blocks(rows->count), BLOCK_THREADS, 0, *rows, *how,
               counters);
}

} // namespace

void pgb_cuda_tally_ops(Gpu &gpu)
{
    gpu.backend.ops.tally = tally;
}
