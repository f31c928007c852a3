/* The objective's counts. */
#include "gpu.cuh"

void pgb_cuda_tally_ops(Gpu &gpu)
{
    (void)gpu;
}
