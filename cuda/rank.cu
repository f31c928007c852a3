/* Derivatives for ranking. */
#include "gpu.cuh"

void pgb_cuda_rank_ops(Gpu &gpu)
{
    (void)gpu;
}
