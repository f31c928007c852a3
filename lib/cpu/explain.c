/* SHAP values: each lane takes a share of the rows. */
#include "cpu/cpu.h"
#include "math/shapley.h"

enum {
    TOGETHER_ROWS = 16 /* go through a tree while it is in the cache */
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
    for (; first < end; first += TOGETHER_ROWS)
        explain_rows(job, lane, first, pgb_min(first + TOGETHER_ROWS, end));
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

void pgb_cpu_explain_ops(struct pgb_backend_ops *ops)
{
    ops->explain = explain;
}
