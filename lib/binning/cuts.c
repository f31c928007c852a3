/* Feeds each feature's present values to a cutter: a dense table's from its columns in the spool,
 * and a sparse one's from buckets. The cutter sees the same values either way, and none from a
 * row of weight 0. */
#include "binning/cuts.h"

#include <math.h>

#include "binning/buckets.h"
#include "binning/cutter.h"

struct worker {
    struct pgb_cutter cutter;
    float *values;             /* a block's column, or a bucket's values */
    float *weights;            /* a block's, if any is 0 */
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
               : (1 + pgb_columns_have_weight(&schema->columns)) * sizeof(float) *
                     pgb_spool_block_rows(&schema->columns, false);
    return sizeof(struct worker) + pgb_cutter_bytes(schema->max_bin) + reading_bytes;
}

uint64_t pgb_cuts_shared_bytes(const struct pgb_schema *schema, bool sparse)
{
    return sparse ? pgb_buckets_bytes(&schema->columns) : 0;
}

void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool)
{
    for (uint32_t feature = 0; feature < spool->features; feature++)
        if (!schema->fields[feature].categorical)
            schema->fields[feature].bins =
                (uint16_t)pgb_min(spool->present[feature], schema->max_bin - 1);
}

/* Values that only rows of weight 0 have still need a bin. */
static void finish_feature(const struct job *job, struct worker *worker, uint32_t feature)
{
    const uint16_t bins = pgb_cutter_finish(&worker->cutter, pgb_schema_cuts(job->schema, feature));
    job->schema->fields[feature].bins = (uint16_t)pgb_max(bins, job->spool->present[feature] > 0);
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

/* Some of a feature's values, in row order. */
struct piece {
    const float *values;
    uint32_t count;
};

static pgb_status read_block(const struct job *job, struct worker *worker, uint32_t feature,
                             uint64_t block, struct piece *piece)
{
    const struct pgb_spool *spool = job->spool;
    piece->count = pgb_spool_rows_in(spool, block);
    PGB_TRY(pgb_spool_read(spool, block, feature, worker->values, &piece->values, &worker->error));
    if (spool->has_zero_weights) {
        const float *weights = NULL;
        PGB_TRY(pgb_spool_read(spool, block, spool->first_column[PGB_SECTION_WEIGHTS],
                               worker->weights, &weights, &worker->error));
        for (uint32_t row = 0; row < piece->count; row++)
            worker->values[row] = weights[row] > 0 ? piece->values[row] : NAN;
        piece->values = worker->values;
    }
    if (spool->has_zero_weights || spool->present[feature] < spool->rows)
        *piece = (struct piece){worker->values,
                                copy_present(worker->values, piece->values, piece->count)};
    return PGB_OK;
}

static pgb_status read_entries(const struct job *job, struct worker *worker,
                               const struct pgb_bucket *bucket, uint64_t number,
                               struct piece *piece)
{
    const uint64_t first = number * PGB_BUCKET_ENTRIES;
    const uint32_t count = (uint32_t)pgb_min(PGB_BUCKET_ENTRIES, bucket->entry_count - first);
    PGB_TRY(pgb_buckets_read(&job->buckets, bucket, first, count, worker->entries, &worker->error));
    for (size_t i = 0; i < count; i++)
        worker->values[i] = worker->entries[i].value;
    *piece = (struct piece){worker->values, copy_present(worker->values, worker->values, count)};
    return PGB_OK;
}

/* From the spool's column, or from a `bucket` that the feature has to itself. The cutter must know
 * how many values will come, so rows of weight 0 cost a pass to count the others. */
static pgb_status cut_in_pieces(const struct job *job, struct worker *worker, uint32_t feature,
                                const struct pgb_bucket *bucket)
{
    const struct pgb_spool *spool = job->spool;
    if (job->schema->fields[feature].categorical)
        return PGB_OK;
    const uint64_t pieces = bucket ? pgb_divide_up(bucket->entry_count, PGB_BUCKET_ENTRIES)
                                   : pgb_divide_up(spool->rows, spool->block_rows);
    struct piece piece;
    uint64_t count = spool->has_zero_weights ? 0 : spool->present[feature];
    for (uint64_t number = 0; spool->has_zero_weights && number < pieces; number++) {
        PGB_TRY(bucket ? read_entries(job, worker, bucket, number, &piece)
                       : read_block(job, worker, feature, number, &piece));
        count += piece.count;
    }
    pgb_cutter_start(&worker->cutter, count);
    for (uint64_t number = 0; worker->cutter.seen < count; number++) {
        PGB_TRY(bucket ? read_entries(job, worker, bucket, number, &piece)
                       : read_block(job, worker, feature, number, &piece));
        pgb_cutter_feed(&worker->cutter, piece.values, piece.count);
    }
    finish_feature(job, worker, feature);
    return PGB_OK;
}

static pgb_status cut_bucket(const struct job *job, struct worker *worker,
                             const struct pgb_bucket *bucket)
{
    if (bucket->entry_count > PGB_BUCKET_ENTRIES)
        return cut_in_pieces(job, worker, bucket->first_feature, bucket);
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
        float *values = worker->values + job->ends[feature] - present[feature];
        const uint32_t count = copy_present(values, values, (uint32_t)present[feature]);
        pgb_cutter_start(&worker->cutter, count);
        pgb_cutter_feed(&worker->cutter, values, count);
        finish_feature(job, worker, feature);
    }
    return PGB_OK;
}

static pgb_status equip(const struct job *job, struct worker *worker)
{
    const struct pgb_spool *spool = job->spool;
    PGB_TRY(pgb_cutter_open(&worker->cutter, job->schema->max_bin, &worker->error));
    if (!spool->sparse && spool->has_zero_weights)
        PGB_TRY(PGB_NEW(worker->weights, spool->block_rows, &worker->error));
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
                                            : cut_in_pieces(job, worker, (uint32_t)task, NULL);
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
        free(worker->weights);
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
