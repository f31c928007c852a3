/* Prediction and SHAP values on the CPU, with the rows divided among threads. */
#include "cpu/cpu.h"
#include "math/shapley.h"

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

/* Predicts a range of rows tree by tree, so that each tree stays in the cache for all the rows. */
static void predict_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct prediction *job = context;
    const struct pgb_forest *forest = job->forest;
    const bool plain = forest->result_kind == PGB_RESULT_MARGINS && !forest->categorical;
    for (size_t row = first; row < end; row++)
        pgb_start_results(forest, job->results + row * forest->result_count);
    for (uint64_t number = 0; number < forest->tree_count; number++) {
        if (plain)
            add_plain_tree(job, forest->trees[number], first, end);
        else
            for (size_t row = first; row < end; row++)
                pgb_add_tree_results(forest, number, job->values + row * forest->feature_count,
                                     job->results + row * forest->result_count);
    }
    for (size_t row = first; forest->transform && row < end; row++)
        pgb_transform(forest->objective, job->results + row * forest->result_count);
}

static void predict(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *results)
{
    struct prediction job = {.forest = forest, .values = values, .results = results};
    pgb_cpu_each_range(self, rows, 64, predict_range, &job);
}

enum {
    TILE_ROWS = 16 /* rows explained together, while a tree is in the cache */
};

struct explanation {
    const struct pgb_forest *forest;
    const float *values;
    float *contributions;
    size_t lane_rows;
};

static void explain_rows(const struct explanation *job, struct pgb_lane lane, size_t first,
                         size_t end)
{
    const struct pgb_forest *forest = job->forest;
    const size_t width = forest->result_count;
    uint64_t *sums = forest->explainer.sums;
    if (!forest->resumes)
        memset(sums + first * width, 0, (end - first) * width * sizeof *sums);
    for (uint64_t number = 0; number < forest->tree_count; number++)
        for (size_t row = first; row < end; row++)
            pgb_explain_tree(forest, number, job->values + row * forest->feature_count, lane,
                             sums + row * width, 1);
    for (size_t i = first * width; forest->transform && i < end * width; i++)
        job->contributions[i] = pgb_contribution(forest, sums[i]);
}

static void explain_share(void *context, size_t first, size_t end, unsigned worker)
{
    const struct explanation *job = context;
    const struct pgb_forest *forest = job->forest;
    char *scratch =
        (char *)forest->explainer.scratch + first / job->lane_rows * pgb_lane_bytes(forest);
    const struct pgb_lane lane = pgb_start_lane(forest, scratch, 0, 1);
    for (; first < end; first += TILE_ROWS)
        explain_rows(job, lane, first, pgb_min(first + TILE_ROWS, end));
}

static void explain(struct pgb_backend *self, const struct pgb_forest *forest, const float *values,
                    uint32_t rows, float *contributions)
{
    struct explanation job = {
        .forest = forest,
        .values = values,
        .contributions = contributions,
        .lane_rows = pgb_divide_up(rows, forest->explainer.lanes),
    };
    pgb_cpu_each_range(self, rows, job.lane_rows, explain_share, &job);
}

void pgb_cpu_predict_ops(struct pgb_backend_ops *ops)
{
    ops->predict = predict;
    ops->explain = explain;
}
