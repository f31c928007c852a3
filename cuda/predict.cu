/* Prediction: a thread a row, adding the trees in order, because a float sum depends on it.
 *
 * A row is read thousands of times, at scattered features. If a block's rows are narrow enough they
 * are kept in shared memory as [feature][thread], where a thread has a bank to itself. */
#include <initializer_list>

#include "gpu.cuh"

namespace
{

constexpr unsigned THREADS = 128;
constexpr unsigned LEAST_BLOCKS = 2; /* that a multiprocessor must still have room for */

extern __shared__ float staged[];

template <bool STAGED, bool CATEGORICAL>
__global__ void predict_rows(const __grid_constant__ pgb_forest forest,
                             const float *__restrict__ all_values, uint32_t rows,
                             float *__restrict__ predictions)
{
    const size_t row = thread_number();
    if (row >= rows)
        return;
    const float *values = all_values + row * forest.feature_count;
    if (STAGED) {
        for (uint32_t feature = 0; feature < forest.feature_count; feature++)
            staged[feature * THREADS + threadIdx.x] = values[feature];
        values = staged + threadIdx.x;
    }
    float *margins = predictions + row * forest.task.outputs;
    pgb_start_results(&forest, margins);

    /* The current output's margin stays in a register. */
    uint32_t output = 0;
    float margin = margins[0];
    for (uint64_t number = 0; number < forest.tree_count; number++) {
        const pgb_tree tree = forest.trees[number];
        if (tree.output != output) {
            margins[output] = margin;
            output = tree.output;
            margin = margins[output];
        }
        constexpr unsigned SPACING = STAGED ? THREADS : 1;
        margin += CATEGORICAL ? pgb_tree_leaf(&forest, tree, values, SPACING)->value
                              : pgb_tree_value(forest.nodes + tree.root, values, SPACING);
    }
    margins[output] = margin;
    if (forest.transform)
        pgb_transform(forest.task, margins);
}

/* Leaves, or margins with their variances. */
__global__ void find_in_rows(const __grid_constant__ pgb_forest forest,
                             const float *__restrict__ values, uint32_t rows,
                             float *__restrict__ all_results)
{
    const size_t row = thread_number();
    if (row >= rows)
        return;
    float *results = all_results + row * forest.result_count;
    pgb_start_results(&forest, results);
    for (uint64_t number = 0; number < forest.tree_count; number++)
        pgb_add_findings(&forest, number, values + row * forest.feature_count, results);
}

void predict(pgb_backend *self, const pgb_forest *forest, const float *values, uint32_t rows,
             float *predictions)
{
    const Entry entry(self);
    Gpu &gpu = entry.gpu;
    if (forest->findings != PGB_FIND_MARGINS) {
        gpu.launch_each(find_in_rows, rows, *forest, values, rows, predictions);
        return;
    }
    const size_t bytes = (size_t)forest->feature_count * THREADS * sizeof(float);
    const bool fits = bytes <= gpu.shared_bytes / LEAST_BLOCKS;
    const auto plain = fits ? predict_rows<true, false> : predict_rows<false, false>;
    const auto categorical = fits ? predict_rows<true, true> : predict_rows<false, true>;
    gpu.launch(forest->categorical ? categorical : plain, (unsigned)pgb_divide_up(rows, THREADS),
               THREADS, fits ? bytes : 0, *forest, values, rows, predictions);
}

} // namespace

void pgb_cuda_predict_ops(Gpu &gpu)
{
    gpu.backend.ops.predict = predict;
    for (const auto kernel : {predict_rows<true, false>, predict_rows<true, true>})
        gpu.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)(gpu.shared_bytes / LEAST_BLOCKS)));
}
