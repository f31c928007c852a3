/* Work that treats each row alone. A task copies its arguments first, so that the compiler need
 * not fear that a store to a row changes them. */
#include "cpu/cpu.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_update *update;
    const struct pgb_quantizer *quantizer;
    struct pgb_task task;
    enum pgb_metric metric;
    struct pgb_bounds *bounds;
    uint64_t *counters;
};

static void update_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const struct pgb_update update = *job->update;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_row_update(&rows, row, &update);
}

static void update(struct pgb_backend *self, const struct pgb_rows *rows,
                   const struct pgb_update *how)
{
    struct job job = {.rows = rows, .update = how};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, update_range, &job);
}

static void quantize_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const struct pgb_quantizer how = *job->quantizer;
    struct pgb_bounds bounds = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_row_quantize(&rows, row, &how, &bounds);
    pthread_mutex_lock(&pgb_cpu_of(job->backend)->lock);
    pgb_bounds_widen(job->bounds, bounds.gradient, bounds.hessian);
    pthread_mutex_unlock(&pgb_cpu_of(job->backend)->lock);
}

static void quantize(struct pgb_backend *self, const struct pgb_rows *rows,
                     const struct pgb_quantizer *how, struct pgb_bounds *bounds)
{
    struct job job = {.backend = self, .rows = rows, .quantizer = how, .bounds = bounds};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, quantize_range, &job);
}

static void loss_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_EXPONENTS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const float loss = pgb_row_loss(job->rows, row, job->task, job->metric);
        counters[pgb_exponent_of(loss)] += pgb_significand_of(loss);
    }
    pgb_cpu_merge_counts(job->backend, job->counters, counters, PGB_EXPONENTS);
}

static void loss(struct pgb_backend *self, const struct pgb_rows *rows, struct pgb_task task,
                 enum pgb_metric metric, uint64_t counters[PGB_EXPONENTS])
{
    struct job job = {
        .backend = self, .rows = rows, .task = task, .metric = metric, .counters = counters};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, loss_range, &job);
}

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
    for (size_t i = first * outputs; i < end * outputs; i++)
        job->predictions[i] = forest->base_margin;
    for (uint64_t number = 0; number < forest->tree_count; number++) {
        const struct pgb_tree tree = forest->trees[number];
        for (size_t row = first; row < end; row++)
            job->predictions[row * outputs + tree.output] += pgb_tree_value(
                forest->nodes + tree.root, job->values + row * forest->feature_count);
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

void pgb_cpu_row_ops(struct pgb_backend_ops *ops)
{
    ops->update = update;

    ops->quantize = quantize;
    ops->loss = loss;
    ops->predict = predict;
}
