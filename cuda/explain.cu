/* SHAP values. */
#include "gpu.cuh"

void pgb_cuda_explain_ops(Gpu &gpu)
{
    (void)gpu;
}
