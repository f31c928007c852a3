/* Copies a tree's features into compact rows. The CPU reference is lib/cpu/compact.c. */
#include "gpu.cuh"

namespace
{

/* A thread makes one 32-bit word at a time, so a warp reads few rows and writes adjacent words. */
__global__ void compact_kernel(pgb_compaction job, const uint8_t *rows, uint64_t word_count,
                               uint32_t *compact)
{
    const uint32_t row_words = (uint32_t)pgb_row_stride(job.to) / 4;
    for (uint64_t i = thread_number(); i < word_count; i += thread_count())
        compact[i] = pgb_compact_word(&job, rows + i / row_words * pgb_row_stride(job.from),
                                      (uint32_t)(i % row_words));
}

void compact_rows(pgb_backend *self, const pgb_compaction *job, const uint8_t *rows, uint32_t count,
                  uint8_t *compact)
{
    const DeviceGuard guard(self);
    const uint64_t words = count * pgb_row_stride(job->to) / 4;
    guard.gpu.launch(compact_kernel, guard.gpu.filling_blocks(words), BLOCK_THREADS, 0, *job, rows,
                     words, reinterpret_cast<uint32_t *>(compact));
}

} // namespace

void pgb_cuda_compact_ops(Gpu &gpu)
{
    gpu.backend.ops.compact_rows = compact_rows;
}
