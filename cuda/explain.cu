/* SHAP values: a thread a lane, which takes one pair of a tree and a row after another.
 *
 * Neighbouring threads have neighbouring rows and the same tree. Every row visits all of its nodes
 * in one order, so a warp stays together. Scratch is [element][lane] and the sums are
 * [result][row], so that its accesses are side by side. */
#include "gpu.cuh"
#include "math/shapley.h"

namespace
{

__global__ void __launch_bounds__(BLOCK_THREADS)
    explain_pairs(const __grid_constant__ pgb_forest forest, const float *__restrict__ values,
                  uint32_t rows, uint32_t lanes)
{
    if (thread_number() >= lanes)
        return;
    const pgb_lane lane = pgb_start_lane(&forest, forest.explainer.scratch, thread_number(), lanes);
    for (uint64_t pair = thread_number(); pair < forest.tree_count * rows; pair += lanes) {
        const uint64_t row = pair % rows;
        pgb_explain_tree(&forest, pair / rows, values + row * forest.feature_count, lane,
                         forest.explainer.sums + row, rows);
    }
}

__global__ void finish_sums(const __grid_constant__ pgb_forest forest, uint32_t rows,
                            float *__restrict__ contributions)
{
    const uint64_t width = forest.result_count;
    for (uint64_t i = thread_number(); i < rows * width; i += thread_count())
        contributions[i] =
            pgb_contribution(&forest, forest.explainer.sums[i % width * rows + i / width]);
}

void explain(pgb_backend *self, const pgb_forest *forest, const float *values, uint32_t rows,
             float *contributions)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    const uint64_t sums = rows * forest->result_count;
    if (!forest->resumes)
        self->ops.zero(self, forest->explainer.sums, sums * sizeof(uint64_t));
    const auto lanes = (uint32_t)pgb_min(forest->explainer.lanes, forest->tree_count * rows);
    gpu.launch_each(explain_pairs, lanes, *forest, values, rows, lanes);
    if (forest->transform)
        gpu.launch(finish_sums, gpu.filling_blocks(sums), BLOCK_THREADS, 0, *forest, rows,
                   contributions);
}

} // namespace

void pgb_cuda_explain_ops(Gpu &gpu)
{
    gpu.backend.ops.explain = explain;
}
