/* Chooses the quantile cuts of a dense table, on the back end that bins it. One scan samples as
 * many features as there is memory for. Rows of weight 0 are left out. */
#include "ingest/steps.h"

enum {
    ALIGNMENT = 256,
    /* More features at once would take more memory, and save little unless files are read again. */
    USUAL_FEATURES = 1024,
    MOST_SAMPLES = 1 << 30, /* the GPU's sort counts them in an int */
};

uint64_t pgb_sketch_bytes(uint32_t max_bin)
{
    const struct pgb_sketch largest = pgb_empty_sketch(max_bin, UINT64_MAX);
    return (2ULL * pgb_sketch_capacity(&largest) + max_bin) * sizeof(float) +
           (sizeof(uint32_t) << largest.distinct.slot_bits) + PGB_SECTOR_BYTES;
}

void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool)
{
    for (uint32_t feature = 0; feature < spool->features; feature++)
        if (!schema->fields[feature].categorical)
            schema->fields[feature].bins =
                (uint16_t)pgb_min(spool->table_present[feature], schema->max_bin - 1);
}

struct job {
    struct pgb_schema *schema;
    const struct pgb_spool *spool;
    struct pgb_dense *dense;
    struct pgb_backend *backend;
    uint64_t slot_count;         /* in each feature's set of distinct values */
    struct pgb_sketch *sketches; /* on the host */
    float *host_weights;         /* of a block; NULL unless some row has weight 0 */

    /* In the back end's memory. */
    uint8_t *memory;
    struct pgb_sketches group;
    uint32_t *slots;
    float *weights;
};

static struct pgb_sketch sketch_of(const struct job *job, uint32_t feature)
{
    const bool is_numeric = !job->schema->fields[feature].categorical;
    struct pgb_sketch sketch = pgb_empty_sketch(
        job->schema->max_bin, is_numeric ? job->dense->converter.counts[feature].weighted : 0);
    sketch.is_complete = sketch.present == job->dense->rows;
    return sketch;
}

/* Returns the next `bytes` of the job's memory, if it has any, and moves `*end` past them. */
static void *take_memory(const struct job *job, uint64_t *end, uint64_t bytes)
{
    void *start = job->memory ? job->memory + *end : NULL;
    *end += pgb_round_up(bytes, ALIGNMENT);
    return start;
}

/* Returns the size of one allocation that holds all the buffers for sketching `count` features.
 * Once that is allocated as `job->memory`, a second call points each buffer into it. */
static uint64_t lay_out(struct job *job, uint32_t count)
{
    struct pgb_sketches *group = &job->group;
    const uint64_t weights = job->spool->has_zero_weights ? job->dense->setup.block_rows : 0;
    uint64_t end = 0;
    group->items = take_memory(job, &end, count * sizeof *group->items);
    group->samples = take_memory(job, &end, (uint64_t)count * group->capacity * sizeof(float));
    group->cuts = take_memory(job, &end, (uint64_t)count * group->max_bin * sizeof(float));
    job->slots = take_memory(job, &end, count * job->slot_count * sizeof *job->slots);
    job->weights = take_memory(job, &end, weights * sizeof(float));
    group->workspace =
        take_memory(job, &end, job->backend->ops.sort_bytes(job->backend, count, group->capacity));
    return end;
}

/* Returns how many features to sample in one scan: as many as fit, in groups of even size. */
static uint32_t choose_group_size(struct job *job, uint64_t memory_bytes)
{
    const uint32_t features = job->spool->features;
    const bool reads_files = pgb_dense_rereads_files(job->dense);
    uint64_t too_many = 1 + pgb_min(pgb_min(features, MOST_SAMPLES / job->group.capacity),
                                    reads_files ? features : USUAL_FEATURES);
    uint64_t fits = 1;
    while (too_many - fits > 1) {
        const uint64_t trial = (fits + too_many) / 2;
        *(lay_out(job, (uint32_t)trial) <= memory_bytes ? &fits : &too_many) = trial;
    }
    return (uint32_t)pgb_divide_up(features, pgb_max(pgb_divide_up(features, fits), 1));
}

static pgb_status sample_block(void *context, struct pgb_value_block block, uint64_t first_row,
                               pgb_error *error)
{
    const struct job *job = context;
    if (job->host_weights) {
        PGB_TRY(pgb_spool_copy(job->spool, PGB_SPOOLED_WEIGHTS, first_row, block.rows,
                               job->host_weights, error));
        pgb_device_send(job->backend, job->weights, job->host_weights, block.rows * sizeof(float));
    }
    job->backend->ops.sample_values(job->backend, &block, job->host_weights ? job->weights : NULL,
                                    job->group.items);
    return PGB_OK;
}

static pgb_status cut_group(struct job *job, uint32_t first, uint32_t count, pgb_error *error)
{
    struct pgb_backend *backend = job->backend;
    struct pgb_sketches *group = &job->group;
    group->count = count;
    for (size_t i = 0; i < count; i++) {
        job->sketches[i] = sketch_of(job, first + (uint32_t)i);
        job->sketches[i].sample = group->samples + i * group->capacity;
        job->sketches[i].distinct.slots = job->slots + i * job->slot_count;
    }
    backend->ops.zero(backend, job->slots, count * job->slot_count * sizeof *job->slots);
    pgb_device_send(backend, group->items, job->sketches, count * sizeof *group->items);
    PGB_TRY(pgb_dense_scan(
        job->dense, &(struct pgb_scan){"finding cuts", first, count, sample_block, job}, error));
    backend->ops.find_cuts(backend, group);
    PGB_TRY(pgb_device_fetch(backend, job->sketches, group->items, count * sizeof *group->items,
                             error));
    for (uint32_t i = 0; i < count; i++) {
        if (job->schema->fields[first + i].categorical)
            continue;
        backend->ops.copy(backend, PGB_COMPUTE, pgb_schema_cuts(job->schema, first + i),
                          group->cuts + (size_t)i * group->max_bin,
                          job->sketches[i].bins * sizeof(float));
        pgb_set_bins(job->schema, job->spool, first + i, job->sketches[i].bins);
    }
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}

static pgb_status cut_all(struct job *job, uint64_t memory_bytes, pgb_error *error)
{
    const uint32_t features = job->spool->features;
    for (uint32_t feature = 0; feature < features; feature++) {
        const struct pgb_sketch sketch = sketch_of(job, feature);
        job->group.capacity = (uint32_t)pgb_max(job->group.capacity, pgb_sketch_capacity(&sketch));
        if (!pgb_samples_every_value(&sketch))
            job->slot_count = 1ULL << sketch.distinct.slot_bits;
    }
    const uint32_t size = choose_group_size(job, memory_bytes);
    PGB_TRY(PGB_NEW(job->sketches, size, error));
    if (job->spool->has_zero_weights)
        PGB_TRY(PGB_NEW(job->host_weights, job->dense->setup.block_rows, error));
    void *memory = NULL;
    PGB_TRY(job->backend->ops.allocate(job->backend, lay_out(job, size), &memory, error));
    job->memory = memory;
    lay_out(job, size);
    for (uint32_t first = 0; first < features; first += size)
        PGB_TRY(cut_group(job, first, (uint32_t)pgb_min(size, features - first), error));
    return PGB_OK;
}

pgb_status pgb_choose_dense_cuts(struct pgb_schema *schema, const struct pgb_spool *spool,
                                 struct pgb_dense *dense, uint64_t memory_bytes, pgb_error *error)
{
    struct pgb_backend *backend = dense->setup.backend;
    struct job job = {.schema = schema,
                      .spool = spool,
                      .dense = dense,
                      .backend = backend,
                      .group = {.max_bin = schema->max_bin, .capacity = 1}};
    const pgb_status status = cut_all(&job, memory_bytes, error);
    pgb_device_drain(backend, NULL);
    if (job.memory)
        backend->ops.release(backend, job.memory);
    free(job.sketches);
    free(job.host_weights);
    return status;
}
