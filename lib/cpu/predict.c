/* Prediction. */
#include "cpu/cpu.h"

struct prediction {
    const struct pgb_forest *forest;
    const float *values;
    float *predictions;
};

/* A few rows go through each tree together, while it is in the cache. */
static void predict_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct prediction *job = context;
    const struct pgb_forest *forest = job->forest;
    const size_t outputs = forest->task.outputs;
    for (size_t i = first * outputs; !forest->resumes && i < end * outputs; i++)
        job->predictions[i] = forest->base_margin;
    for (uint64_t number = 0; number < forest->tree_count; number++) {
        const struct pgb_tree tree = forest->trees[number];
        for (size_t row = first; row < end; row++)
            job->predictions[row * outputs + tree.output] += pgb_tree_value(
                forest->nodes + tree.root, job->values + row * forest->feature_count, 1);
    }
    for (size_t row = first; forest->transform && row < end; row++)
        pgb_transform(forest->task, job->predictions + row * outputs);
}

static void predict(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *predictions)
{
    struct prediction job = {.forest = forest, .values = values, .predictions = predictions};
    pgb_cpu_each_range(self, rows, 64, predict_range, &job);
}

void pgb_cpu_predict_ops(struct pgb_backend_ops *ops)
{
    ops->predict = predict;
}
