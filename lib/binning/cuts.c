/* Feeds each feature's present values to a cutter: a dense table's from its columns in the spool,
 * and a sparse one's from buckets. The cutter sees the same values either way. */
#include "binning/cuts.h"

#include <math.h>

#include "binning/buckets.h"
#include "binning/cutter.h"

struct worker {
    struct pgb_cutter cutter;
    float *values;             /* a block's column, or a bucket's values */
    struct pgb_entry *entries; /* a bucket's */
    pgb_status status;
    pgb_error error;
};

struct job {
    struct pgb_schema *schema;
    const struct pgb_spool *spool;
    struct pgb_buckets buckets;
    uint32_t *ends; /* of each feature's values, among those of its bucket */
    struct worker *workers;
};

uint64_t pgb_cuts_thread_bytes(const struct pgb_schema *schema, bool sparse)
{
    const uint64_t reading_bytes =
        sparse ? PGB_BUCKET_ENTRIES * (sizeof(struct pgb_entry) + sizeof(float))
               : pgb_spool_block_rows(&schema->columns, false) * sizeof(float);
    return sizeof(struct worker) + pgb_cutter_bytes(schema->max_bin) + reading_bytes;
}

uint64_t pgb_cuts_shared_bytes(const struct pgb_schema *schema, bool sparse)
{
    return sparse ? pgb_buckets_bytes(schema->columns.feature_count) : 0;
}

void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool)
{
    for (uint32_t feature = 0; feature < spool->features; feature++)
        if (!schema->fields[feature].categorical)
            schema->fields[feature].bins =
                (uint16_t)pgb_min(spool->present[feature], schema->max_bin - 1);
}

static void finish_feature(const struct job *job, struct worker *worker, uint32_t feature)
{
    job->schema->fields[feature].bins =
        pgb_cutter_finish(&worker->cutter, pgb_schema_cuts(job->schema, feature));
}

/* Returns how many there are. `to` may be `from`. */
static uint32_t copy_present(float *to, const float *from, uint32_t rows)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows; row++) {
        const float value = from[row];
        to[count] = value;
        count += !isnan(value);
    }
    return count;
}

static pgb_status cut_column(const struct job *job, struct worker *worker, uint32_t feature)
{
    const struct pgb_spool *spool = job->spool;
    const uint64_t present = spool->present[feature];
    if (job->schema->fields[feature].categorical)
        return PGB_OK;
    pgb_cutter_start(&worker->cutter, present);
    for (uint64_t block = 0; worker->cutter.seen < present; block++) {
        const float *values = NULL;
        PGB_TRY(pgb_spool_read(spool, block, feature, worker->values, &values, &worker->error));
        uint32_t count = pgb_spool_rows_in(spool, block);
        if (present < spool->rows) {
            count = copy_present(worker->values, values, count);
            values = worker->values;
        }
        pgb_cutter_feed(&worker->cutter, values, count);
    }
    finish_feature(job, worker, feature);
    return PGB_OK;
}

static pgb_status cut_lone_feature(const struct job *job, struct worker *worker,
                                   const struct pgb_bucket *bucket)
{
    if (job->schema->fields[bucket->first_feature].categorical)
        return PGB_OK;
    pgb_cutter_start(&worker->cutter, bucket->entry_count);
    for (uint64_t first = 0; first < bucket->entry_count; first += PGB_BUCKET_ENTRIES) {
        const size_t count = pgb_min(PGB_BUCKET_ENTRIES, bucket->entry_count - first);
        PGB_TRY(
            pgb_buckets_read(&job->buckets, bucket, first, count, worker->entries, &worker->error));
        for (size_t i = 0; i < count; i++)
            worker->values[i] = worker->entries[i].value;
        pgb_cutter_feed(&worker->cutter, worker->values, count);
    }
    finish_feature(job, worker, bucket->first_feature);
    return PGB_OK;
}

static pgb_status cut_bucket(const struct job *job, struct worker *worker,
                             const struct pgb_bucket *bucket)
{
    if (bucket->entry_count > PGB_BUCKET_ENTRIES)
        return cut_lone_feature(job, worker, bucket);
    const uint64_t *present = job->spool->present;
    PGB_TRY(pgb_buckets_read(&job->buckets, bucket, 0, bucket->entry_count, worker->entries,
                             &worker->error));
    for (uint32_t feature = bucket->first_feature + 1; feature < bucket->end_feature; feature++)
        job->ends[feature] = job->ends[feature - 1] + (uint32_t)present[feature - 1];
    for (size_t i = 0; i < bucket->entry_count; i++)
        worker->values[job->ends[worker->entries[i].feature]++] = worker->entries[i].value;

    for (uint32_t feature = bucket->first_feature; feature < bucket->end_feature; feature++) {
        if (job->schema->fields[feature].categorical)
            continue;
        pgb_cutter_start(&worker->cutter, present[feature]);
        pgb_cutter_feed(&worker->cutter, worker->values + job->ends[feature] - present[feature],
                        present[feature]);
        finish_feature(job, worker, feature);
    }
    return PGB_OK;
}

static pgb_status equip(const struct job *job, struct worker *worker)
{
    const struct pgb_spool *spool = job->spool;
    PGB_TRY(pgb_cutter_open(&worker->cutter, job->schema->max_bin, &worker->error));
    if (!spool->sparse)
        return PGB_NEW(worker->values, spool->block_rows, &worker->error);
    PGB_TRY(PGB_NEW(worker->values, PGB_BUCKET_ENTRIES, &worker->error));
    return PGB_NEW(worker->entries, PGB_BUCKET_ENTRIES, &worker->error);
}

/* A task is a bucket, or a dense table's feature. */
static void cut(void *context, size_t task, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    if (worker->status == PGB_OK && !worker->values)
        worker->status = equip(job, worker);
    if (worker->status == PGB_OK)
        worker->status = job->spool->sparse ? cut_bucket(job, worker, &job->buckets.items[task])
                                            : cut_column(job, worker, (uint32_t)task);
}

static pgb_status run_workers(struct job *job, size_t tasks, struct pgb_pool *pool,
                              pgb_error *error)
{
    PGB_TRY(PGB_NEW(job->workers, pgb_pool_size(pool), error));
    const uint64_t task_cells = job->spool->sparse ? PGB_BUCKET_ENTRIES : job->spool->rows;
    pgb_status status = pgb_spool_run(job->spool, pool, tasks, task_cells, cut, job, error);
    for (unsigned number = 0; number < pgb_pool_size(pool); number++) {
        struct worker *worker = &job->workers[number];
        if (worker->status != PGB_OK)
            status = PGB_FAIL(error, worker->status, "%s", worker->error.message);
        pgb_cutter_close(&worker->cutter);
        free(worker->values);
        free(worker->entries);
    }
    free(job->workers);
    return status;
}

static pgb_status cut_sparse(struct job *job, struct pgb_spool *spool, const char *folder,
                             struct pgb_pool *pool, pgb_error *error)
{
    PGB_TRY(pgb_buckets_deal(&job->buckets, spool, folder, error));
    PGB_TRY(PGB_NEW(job->ends, spool->features, error));
    return run_workers(job, job->buckets.count, pool, error);
}

pgb_status pgb_choose_cuts(struct pgb_schema *schema, struct pgb_spool *spool, const char *folder,
                           struct pgb_pool *pool, pgb_error *error)
{
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    struct job job = {.schema = schema, .spool = spool};
    const pgb_status status = spool->sparse ? cut_sparse(&job, spool, folder, pool, error)
                                            : run_workers(&job, spool->features, pool, error);
    pgb_buckets_close(&job.buckets);
    free(job.ends);
    pgb_schema_trim_cuts(schema);
    return status;
}
