/* Samples features' values and finds their quantile cuts, with a task for each feature. */
#include "cpu/cpu.h"
#include "math/sort.h"

enum {
    CHUNK_ROWS = 1024
};

struct sampling {
    struct pgb_value_block block;
    const float *weights;
    struct pgb_sketch *sketches;
};

static void sample_feature(void *context, size_t feature, unsigned worker)
{
    const struct sampling *job = context;
    const float *values = pgb_block_column(job->block, (uint32_t)feature);
    struct pgb_sketch sketch = job->sketches[feature];
    float present[CHUNK_ROWS] = {0};
    if (sketch.is_complete)
        pgb_sketch_add(&sketch, values, job->block.rows);
    for (size_t first = 0;
         !sketch.is_complete && sketch.seen < sketch.present && first < job->block.rows;
         first += CHUNK_ROWS) {
        size_t count = 0;
        for (size_t row = first; row < pgb_min(first + CHUNK_ROWS, job->block.rows); row++) {
            present[count] = values[row];
            count += !isnan(values[row]) & (!job->weights || job->weights[row] > 0);
        }
        pgb_sketch_add(&sketch, present, count);
    }
    job->sketches[feature] = sketch;
}

static void sample_values(struct pgb_backend *self, const struct pgb_value_block *block,
                          const float *weights, struct pgb_sketch *sketches)
{
    pgb_pool_run(pgb_cpu_pool(self), block->features, sample_feature,
                 &(struct sampling){*block, weights, sketches});
}

static uint64_t sort_bytes(struct pgb_backend *self, uint32_t sketches, uint32_t capacity)
{
    return pgb_min(sketches, pgb_cpu_threads(self)) * capacity * sizeof(float);
}

struct cutting {
    const struct pgb_sketches *sketches;
    unsigned threads;
};

static void cut_feature(void *context, size_t feature, unsigned worker)
{
    const struct cutting *job = context;
    const struct pgb_sketches *all = job->sketches;
    struct pgb_sketch *sketch = &all->items[feature];
    const size_t spare = all->count < job->threads ? feature : worker;
    pgb_sketch_close(sketch);
    pgb_sort_values(sketch->sample, (float *)all->workspace + spare * all->capacity,
                    sketch->sampled);
    pgb_sketch_cut(sketch, all->max_bin, all->cuts + feature * all->max_bin);
}

static void find_cuts(struct pgb_backend *self, const struct pgb_sketches *sketches)
{
    pgb_pool_run(pgb_cpu_pool(self), sketches->count, cut_feature,
                 &(struct cutting){sketches, pgb_cpu_threads(self)});
}

void pgb_cpu_sketch_ops(struct pgb_backend_ops *ops)
{
    ops->sample_values = sample_values;
    ops->sort_bytes = sort_bytes;
    ops->find_cuts = find_cuts;
}
