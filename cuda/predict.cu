/* Prediction and SHAP values on the GPU. The CPU reference is lib/cpu/predict.c. */
#include <initializer_list>

#include "gpu.cuh"
#include "math/shapley.h"

namespace
{

constexpr unsigned THREADS = 128;
constexpr unsigned MIN_BLOCKS = 2; /* staging must leave room for this many blocks per SM */

extern __shared__ float staged[];

/* Each thread predicts one row, adding the trees in order because float sums depend on order. A row
 * is read thousands of times at scattered features, so with STAGED it is first copied to shared
 * memory as [feature][thread], where each thread has its own bank. CPU reference: predict_range. */
template <bool STAGED, bool CATEGORICAL>
__global__ void predict_kernel(const __grid_constant__ pgb_forest forest,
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
    float *margins = predictions + row * forest.objective.outputs;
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
        pgb_transform(forest.objective, margins);
}

/* A node of a small tree with no categorical split, in half the bytes of a pgb_node. */
struct __align__(8) SmallNode
{
    float value;
    uint16_t left;
    uint16_t feature : 15;
    uint16_t missing_left : 1;
};

constexpr unsigned SMALL_THREADS = 512;
constexpr unsigned SMALL_NODES = 2048;

__device__ float small_tree_value(const SmallNode *root, const float *values)
{
    SmallNode node = *root;
    while (node.left) {
        const float value = values[node.feature * SMALL_THREADS];
        const bool left = (value < node.value) | (isnan(value) & node.missing_left);
        node = root[node.left + !left];
    }
    return node.value;
}

/* Like predict_kernel, which is limited by the threads of a warp loading scattered nodes from the
 * cache. Here the block copies a few trees at a time to shared memory, after its rows. The trees'
 * nodes must lie end to end. */
__global__ void __launch_bounds__(SMALL_THREADS)
    predict_small_trees_kernel(const __grid_constant__ pgb_forest forest,
                               const float *__restrict__ all_values, uint32_t rows,
                               float *__restrict__ predictions)
{
    const size_t row = thread_number();
    const bool has_row = row < rows;
    auto *nodes = reinterpret_cast<SmallNode *>(staged + forest.feature_count * SMALL_THREADS);
    float *margins = predictions + row * forest.objective.outputs;
    if (has_row) {
        for (uint32_t feature = 0; feature < forest.feature_count; feature++)
            staged[feature * SMALL_THREADS + threadIdx.x] =
                all_values[row * forest.feature_count + feature];
        pgb_start_results(&forest, margins);
    }

    const pgb_tree last = forest.trees[forest.tree_count - 1];
    uint32_t output = 0;
    float margin = has_row ? margins[0] : 0;
    for (uint64_t number = 0, first = 0, end = 0; number < forest.tree_count; number++) {
        const pgb_tree tree = forest.trees[number];
        if (tree.root + tree.node_count > end) {
            first = tree.root;
            end = pgb_min(first + SMALL_NODES, last.root + last.node_count);
            __syncthreads();
            for (uint32_t i = threadIdx.x; i < end - first; i += SMALL_THREADS) {
                const pgb_node node = forest.nodes[first + i];
                nodes[i] = {node.value, (uint16_t)node.left, (uint16_t)node.feature,
                            node.missing_left};
            }
            __syncthreads();
        }
        if (!has_row)
            continue;
        if (tree.output != output) {
            margins[output] = margin;
            output = tree.output;
            margin = margins[output];
        }
        margin += small_tree_value(nodes + (tree.root - first), staged + threadIdx.x);
    }
    if (!has_row)
        return;
    margins[output] = margin;
    if (forest.transform)
        pgb_transform(forest.objective, margins);
}

/* Writes leaf indices, or margins and variances, with one thread for each row. */
__global__ void predict_general_kernel(const __grid_constant__ pgb_forest forest,
                                       const float *__restrict__ values, uint32_t rows,
                                       float *__restrict__ all_results)
{
    const size_t row = thread_number();
    if (row >= rows)
        return;
    float *results = all_results + row * forest.result_count;
    pgb_start_results(&forest, results);
    for (uint64_t number = 0; number < forest.tree_count; number++)
        pgb_add_tree_results(&forest, number, values + row * forest.feature_count, results);
}

void predict(pgb_backend *self, const pgb_forest *forest, const float *values, uint32_t rows,
             float *predictions)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    if (forest->result_kind != PGB_RESULT_MARGINS) {
        gpu.launch_each(predict_general_kernel, rows, *forest, values, rows, predictions);
        return;
    }
    const size_t small_bytes = (size_t)forest->feature_count * SMALL_THREADS * sizeof(float) +
                               SMALL_NODES * sizeof(SmallNode);
    if (!forest->categorical && forest->tree_count > 0 && forest->most_nodes <= SMALL_NODES &&
        small_bytes <= gpu.shared_bytes) {
        gpu.launch(predict_small_trees_kernel, (unsigned)pgb_divide_up(rows, SMALL_THREADS),
                   SMALL_THREADS, small_bytes, *forest, values, rows, predictions);
        return;
    }
    const size_t bytes = (size_t)forest->feature_count * THREADS * sizeof(float);
    const bool fits = bytes <= gpu.shared_bytes / MIN_BLOCKS;
    const auto plain = fits ? predict_kernel<true, false> : predict_kernel<false, false>;
    const auto categorical = fits ? predict_kernel<true, true> : predict_kernel<false, true>;
    gpu.launch(forest->categorical ? categorical : plain, (unsigned)pgb_divide_up(rows, THREADS),
               THREADS, fits ? bytes : 0, *forest, values, rows, predictions);
}

/* Computes SHAP sums; the CPU reference is explain_rows. Each thread takes (tree, row) pairs in
 * turn. Adjacent threads have adjacent rows of one tree, and all rows visit nodes in one order, so
 * warps do not diverge. Scratch is [element][lane] and sums are [result][row], to coalesce. */
template <bool INTERACTIONS>
__global__ void __launch_bounds__(BLOCK_THREADS)
    explain_kernel(const __grid_constant__ pgb_forest forest, const float *__restrict__ values,
                   uint32_t rows, uint32_t lanes)
{
    if (thread_number() >= lanes)
        return;
    const pgb_lane lane = pgb_start_lane(&forest, forest.explainer.scratch, thread_number(), lanes);
    for (uint64_t pair = thread_number(); pair < forest.tree_count * rows; pair += lanes) {
        const uint64_t row = pair % rows;
        pgb_explain_tree(&forest, pair / rows, values + row * forest.feature_count, lane,
                         forest.explainer.sums + row, rows, INTERACTIONS);
    }
}

/* Converts the integer SHAP sums to floats, and transposes them to [row][result]. */
__global__ void finish_contributions_kernel(const __grid_constant__ pgb_forest forest,
                                            uint32_t rows, float *__restrict__ contributions)
{
    const uint64_t width = forest.result_count;
    for (uint64_t i = thread_number(); i < rows * width; i += thread_count())
        contributions[i] =
            pgb_contribution(&forest, forest.explainer.sums[i % width * rows + i / width]);
}

void explain(pgb_backend *self, const pgb_forest *forest, const float *values, uint32_t rows,
             float *contributions)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    const uint64_t sums = rows * forest->result_count;
    if (!forest->resumes)
        self->ops.zero(self, forest->explainer.sums, sums * sizeof(uint64_t));
    const auto lanes = (uint32_t)pgb_min(forest->explainer.lanes, forest->tree_count * rows);
    gpu.launch_each(forest->explainer.interactions ? explain_kernel<true> : explain_kernel<false>,
                    lanes, *forest, values, rows, lanes);
    if (forest->transform)
        gpu.launch(finish_contributions_kernel, gpu.filling_blocks(sums), BLOCK_THREADS, 0, *forest,
                   rows, contributions);
}

} // namespace

void pgb_cuda_predict_ops(Gpu &gpu)
{
    gpu.backend.ops.predict = predict;
    gpu.backend.ops.explain = explain;
    gpu.check(cudaFuncSetAttribute(predict_small_trees_kernel,
                                   cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)gpu.shared_bytes));
    for (const auto kernel : {predict_kernel<true, false>, predict_kernel<true, true>})
        gpu.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)(gpu.shared_bytes / MIN_BLOCKS)));
}
