/* Prediction. */
#include "cpu/cpu.h"

struct prediction {
    const struct pgb_forest *forest;
    const float *values;
    float *results;
};

static void add_plain_tree(const struct prediction *job, struct pgb_tree tree, size_t first,
                           size_t end)
{
    const struct pgb_forest *forest = job->forest;
    for (size_t row = first; row < end; row++)
        job->results[row * forest->result_count + tree.output] +=
            pgb_tree_value(forest->nodes + tree.root, job->values + row * forest->feature_count, 1);
}

/* A few rows go through each tree together, while it is in the cache. */
static void predict_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct prediction *job = context;
    const struct pgb_forest *forest = job->forest;
    const bool plain = forest->findings == PGB_FIND_MARGINS && !forest->categorical;
    for (size_t row = first; row < end; row++)
        pgb_start_results(forest, job->results + row * forest->result_count);
    for (uint64_t number = 0; number < forest->tree_count; number++) {
        if (plain)
            add_plain_tree(job, forest->trees[number], first, end);
        else
            for (size_t row = first; row < end; row++)
                pgb_add_findings(forest, number, job->values + row * forest->feature_count,
                                 job->results + row * forest->result_count);
    }
    for (size_t row = first; forest->transform && row < end; row++)
        pgb_transform(forest->task, job->results + row * forest->result_count);
}

static void predict(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *results)
{
    struct prediction job = {.forest = forest, .values = values, .results = results};
    pgb_cpu_each_range(self, rows, 64, predict_range, &job);
}

void pgb_cpu_predict_ops(struct pgb_backend_ops *ops)
{
    ops->predict = predict;
}
