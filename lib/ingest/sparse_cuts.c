/* Chooses the quantile cuts of a sparse table, on the host. Its entries are first regrouped by
 * feature on scratch, and each feature's values then go to a sketch in row order, so the cuts are
 * those of the same table given dense. */
#include <math.h>

#include "ingest/csc.h"
#include "ingest/steps.h"
#include "math/sort.h"

enum {
    PARTS_BETWEEN_CANCELS = 64,
};

struct worker {
    struct pgb_sketch sketch;
    uint32_t *slots;
    float *sample;
    float *spare;
    float *values;             /* of one part */
    struct pgb_entry *entries; /* of one part */
    struct pgb_failure failure;
};

struct job {
    struct pgb_schema *schema;
    const struct pgb_spool *spool;
    struct pgb_csc_file csc;
    uint32_t *ends; /* for each feature, where its values end in its part's `values` */
    struct worker *workers;
    size_t first_part; /* that of task 0 */
};

uint64_t pgb_sparse_cuts_thread_bytes(uint32_t max_bin)
{
    return sizeof(struct worker) + pgb_sketch_bytes(max_bin) +
           PGB_PART_ENTRIES * (sizeof(struct pgb_entry) + sizeof(float));
}

static void start_feature(const struct job *job, struct worker *worker, uint64_t count)
{
    worker->sketch = pgb_empty_sketch(job->schema->max_bin, count);
    worker->sketch.sample = worker->sample;
    worker->sketch.distinct.slots = worker->slots;
}

static void finish_feature(const struct job *job, struct worker *worker, uint32_t feature)
{
    struct pgb_sketch *sketch = &worker->sketch;
    pgb_sketch_close(sketch);
    pgb_sort_values(sketch->sample, worker->spare, sketch->sampled);
    pgb_sketch_cut(sketch, job->schema->max_bin, pgb_schema_cuts(job->schema, feature));
    pgb_set_bins(job->schema, job->spool, feature, sketch->bins);
}

/* Moves the values that are not NaN to the front, and returns their number. */
static uint32_t keep_present(float *values, uint32_t rows)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows; row++) {
        const float value = values[row];
        values[count] = value;
        count += !isnan(value);
    }
    return count;
}

/* Reads slice `number` of a part with one feature into the worker's `values`, and sets `*count`. */
static pgb_status read_slice(const struct job *job, struct worker *worker,
                             const struct pgb_csc_part *part, uint64_t number, uint32_t *count)
{
    const uint64_t first = number * PGB_PART_ENTRIES;
    *count = (uint32_t)pgb_min(PGB_PART_ENTRIES, part->entry_count - first);
    PGB_TRY(pgb_csc_read(&job->csc, part, first, *count, worker->entries, &worker->failure.error));
    for (size_t i = 0; i < *count; i++)
        worker->values[i] = worker->entries[i].value;
    *count = keep_present(worker->values, *count);
    return PGB_OK;
}

/* Computes the cuts of a feature that has a part to itself. The sketch needs the number of values
 * in advance, so if some rows have weight 0, an extra pass counts the others. */
static pgb_status sketch_feature(const struct job *job, struct worker *worker,
                                 const struct pgb_csc_part *part)
{
    const uint32_t feature = part->first_feature;
    const bool recounts = job->spool->has_zero_weights;
    if (job->schema->fields[feature].categorical)
        return PGB_OK;
    uint32_t count = 0;
    uint64_t total = recounts ? 0 : job->spool->present[feature];
    for (uint64_t number = 0; recounts && number * PGB_PART_ENTRIES < part->entry_count; number++) {
        PGB_TRY(read_slice(job, worker, part, number, &count));
        total += count;
    }
    start_feature(job, worker, total);
    for (uint64_t number = 0; worker->sketch.seen < total; number++) {
        PGB_TRY(read_slice(job, worker, part, number, &count));
        pgb_sketch_add(&worker->sketch, worker->values, count);
    }
    finish_feature(job, worker, feature);
    return PGB_OK;
}

/* Computes the cuts of all the features in one part of a transposed sparse table. */
static pgb_status sketch_part(const struct job *job, struct worker *worker,
                              const struct pgb_csc_part *part)
{
    if (part->entry_count > PGB_PART_ENTRIES)
        return sketch_feature(job, worker, part);
    const uint64_t *present = job->spool->present;
    PGB_TRY(pgb_csc_read(&job->csc, part, 0, part->entry_count, worker->entries,
                         &worker->failure.error));
    for (uint32_t feature = part->first_feature + 1; feature < part->end_feature; feature++)
        job->ends[feature] = job->ends[feature - 1] + (uint32_t)present[feature - 1];
    for (size_t i = 0; i < part->entry_count; i++)
        worker->values[job->ends[worker->entries[i].feature]++] = worker->entries[i].value;

    for (uint32_t feature = part->first_feature; feature < part->end_feature; feature++) {
        if (job->schema->fields[feature].categorical)
            continue;
        float *values = worker->values + job->ends[feature] - present[feature];
        const uint32_t count = keep_present(values, (uint32_t)present[feature]);
        start_feature(job, worker, count);
        pgb_sketch_add(&worker->sketch, values, count);
        finish_feature(job, worker, feature);
    }
    return PGB_OK;
}

static pgb_status open_worker(const struct job *job, struct worker *worker, pgb_error *error)
{
    const struct pgb_sketch largest = pgb_empty_sketch(job->schema->max_bin, UINT64_MAX);
    PGB_TRY(PGB_NEW(worker->slots, (size_t)1 << largest.distinct.slot_bits, error));
    PGB_TRY(PGB_NEW(worker->sample, pgb_sketch_capacity(&largest), error));
    PGB_TRY(PGB_NEW(worker->spare, pgb_sketch_capacity(&largest), error));
    PGB_TRY(PGB_NEW(worker->entries, PGB_PART_ENTRIES, error));
    return PGB_NEW(worker->values, PGB_PART_ENTRIES, error);
}

static void run_task(void *context, size_t task, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    pgb_status *status = &worker->failure.status;
    if (*status == PGB_OK && !worker->values)
        *status = open_worker(job, worker, &worker->failure.error);
    if (*status == PGB_OK)
        *status = sketch_part(job, worker, &job->csc.parts[job->first_part + task]);
}

static pgb_status sketch_parts(struct job *job, struct pgb_pool *pool, pgb_error *error)
{
    const size_t step = (size_t)pgb_pool_size(pool) * PARTS_BETWEEN_CANCELS;
    PGB_TRY(PGB_NEW(job->ends, job->spool->features, error));
    PGB_TRY(PGB_NEW(job->workers, pgb_pool_size(pool), error));
    for (; job->first_part < job->csc.count; job->first_part += step) {
        PGB_TRY(pgb_check_cancel(&job->spool->params->cancel, error));
        pgb_pool_run(pool, pgb_min(step, job->csc.count - job->first_part), run_task, job);
    }
    for (unsigned number = 0; number < pgb_pool_size(pool); number++)
        PGB_TRY(pgb_report_failure(&job->workers[number].failure, error));
    return PGB_OK;
}

pgb_status pgb_choose_sparse_cuts(struct pgb_schema *schema, struct pgb_spool *spool,
                                  unsigned threads, uint64_t memory_bytes, pgb_error *error)
{
    struct job job = {.schema = schema, .spool = spool};
    struct pgb_pool *pool = NULL;
    pgb_status status = pgb_csc_open(&job.csc, spool, memory_bytes, error);
    if (status == PGB_OK)
        status = pgb_pool_create(threads, &pool, error);
    if (status == PGB_OK)
        status = sketch_parts(&job, pool, error);
    pgb_pool_free(pool);
    for (struct worker *worker = job.workers; worker && worker < job.workers + threads; worker++) {
        free(worker->slots);
        free(worker->sample);
        free(worker->spare);
        free(worker->values);
        free(worker->entries);
    }
    free(job.workers);
    pgb_csc_close(&job.csc);
    free(job.ends);
    return status;
}
