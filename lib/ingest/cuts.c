/* Chooses the quantile cuts of every numeric feature, by feeding its non-missing values to a sketch
 * in row order. Rows of weight 0 are left out. A dense table is read from the spool's columns, and
 * a sparse table is first transposed on scratch; both give the same cuts. */
#include <math.h>

#include "ingest/steps.h"

enum {
    PART_ENTRIES = 1 << 17, /* the sparse entries that a thread holds in memory at once */
    MOST_WEIGHTS = 4096,    /* the rows transposed at once, if their weights are needed */
};

/* The entries of a range of features in the transposed file, in row order. The range is either
 * features with at most PART_ENTRIES entries in all, or one feature with more. Entries from rows of
 * weight 0 have the value NaN. */
struct csc_part {
    uint32_t first_feature;
    uint32_t end_feature;
    uint64_t first_entry;
    uint64_t entry_count;
};

/* A sparse table on scratch, regrouped from rows into ranges of columns. */
struct csc_file {
    struct pgb_file file;
    struct csc_part *parts;
    size_t count;
    size_t capacity;
};

struct transposer {
    struct csc_file *csc;
    uint32_t *part_of; /* for each feature, the index of its part */
    uint32_t *ends;    /* for each part, the end of its entries in `sorted` */
    struct pgb_entry *sorted;
    float *weights; /* the current rows' weights; NULL unless some row has weight 0 */
};

/* Divides the features into parts, and gives each part its place in the file from the features'
 * known entry counts. The parts start empty. */
static pgb_status divide_features(struct transposer *transposer, const struct pgb_spool *spool,
                                  pgb_error *error)
{
    struct csc_file *csc = transposer->csc;
    struct csc_part *last = NULL;
    uint64_t entries = 0;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        const uint64_t present = spool->present[feature];
        if (!last || entries + present - last->first_entry > PART_ENTRIES) {
            PGB_TRY(pgb_grow(&csc->parts, &csc->capacity, csc->count + 1, sizeof *last, error));
            last = &csc->parts[csc->count++];
            *last = (struct csc_part){.first_feature = feature, .first_entry = entries};
        }
        last->end_feature = feature + 1;
        transposer->part_of[feature] = (uint32_t)csc->count - 1;
        entries += present;
    }
    return PGB_OK;
}

/* Copies the entries of the rows last read into `sorted`, grouped by part, with a counting sort. */
static void sort_rows(const struct transposer *transposer, const struct pgb_entries *entries)
{
    const struct pgb_entry *end = entries->buffer + entries->taken;
    uint32_t *ends = transposer->ends;
    memset(ends, 0, (transposer->csc->count + 1) * sizeof *ends);
    for (const struct pgb_entry *entry = entries->rows[0]; entry < end; entry++)
        if (!pgb_ends_row(entry))
            ends[transposer->part_of[entry->feature] + 1]++;
    for (size_t part = 1; part < transposer->csc->count; part++)
        ends[part] += ends[part - 1];
    for (uint32_t row = 0; row < entries->row_count; row++) {
        const bool has_weight = !transposer->weights || transposer->weights[row] > 0;
        for (const struct pgb_entry *entry = entries->rows[row]; !pgb_ends_row(entry); entry++)
            transposer->sorted[ends[transposer->part_of[entry->feature]]++] = (struct pgb_entry){
                .feature = entry->feature, .value = has_weight ? entry->value : NAN};
    }
}

/* Reads the next sparse rows, and their weights if needed. It then stops at the end of a spool
 * block, because weights are copied from one block at a time. */
static pgb_status read_rows(const struct transposer *transposer, struct pgb_spool *spool,
                            uint64_t first_row, pgb_error *error)
{
    const uint64_t left = spool->rows - first_row;
    if (!transposer->weights)
        return pgb_spool_read_entries(spool, left, error);
    const uint64_t in_block = spool->block_rows - first_row % spool->block_rows;
    PGB_TRY(pgb_spool_read_entries(spool, pgb_min(pgb_min(left, in_block), MOST_WEIGHTS), error));
    return pgb_spool_copy(spool, spool->first_column[PGB_SECTION_WEIGHTS], first_row,
                          spool->entries.row_count, transposer->weights, error);
}

static pgb_status write_sorted(const struct transposer *transposer, pgb_error *error)
{
    struct csc_file *csc = transposer->csc;
    for (size_t number = 0, first = 0; number < csc->count; first = transposer->ends[number++]) {
        struct csc_part *part = &csc->parts[number];
        const size_t count = transposer->ends[number] - first;
        const uint64_t place = part->first_entry + part->entry_count;
        PGB_TRY(pgb_file_write(&csc->file, transposer->sorted + first,
                               count * sizeof(struct pgb_entry), place * sizeof(struct pgb_entry),
                               error));
        part->entry_count += count;
    }
    return PGB_OK;
}

/* Regroups the spool's sparse entries by part, in one pass and fixed memory. */
static pgb_status transpose_rows(struct transposer *transposer, struct pgb_spool *spool,
                                 pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    PGB_TRY(PGB_NEW(transposer->part_of, spool->features, error));
    PGB_TRY(divide_features(transposer, spool, error));
    PGB_TRY(PGB_NEW(transposer->ends, transposer->csc->count + 1, error));
    PGB_TRY(PGB_NEW(transposer->sorted, entries->capacity, error));
    if (spool->has_zero_weights)
        PGB_TRY(PGB_NEW(transposer->weights, MOST_WEIGHTS, error));
    pgb_spool_rewind_entries(spool);
    for (uint64_t row = 0; row < spool->rows; row += entries->row_count) {
        PGB_TRY(read_rows(transposer, spool, row, error));
        sort_rows(transposer, entries);
        PGB_TRY(write_sorted(transposer, error));
    }
    return PGB_OK;
}

static pgb_status transpose_spool(struct csc_file *csc, struct pgb_spool *spool, const char *folder,
                                  pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(&csc->file, folder, error));
    struct transposer transposer = {.csc = csc};
    const pgb_status status = transpose_rows(&transposer, spool, error);
    free(transposer.part_of);
    free(transposer.ends);
    free(transposer.sorted);
    free(transposer.weights);
    return status;
}

static pgb_status read_part(const struct csc_file *csc, const struct csc_part *part, uint64_t first,
                            size_t count, struct pgb_entry *entries, pgb_error *error)
{
    return pgb_file_read(&csc->file, entries, count * sizeof *entries,
                         (part->first_entry + first) * sizeof *entries, error);
}

struct worker {
    struct pgb_quantile_sketch sketch;
    float *values;             /* one block of a dense feature, or the values of one sparse part */
    float *weights;            /* one block's weights; NULL unless some row has weight 0 */
    struct pgb_entry *entries; /* the entries of one sparse part */
    struct pgb_failure failure;
};

struct job {
    struct pgb_schema *schema;
    const struct pgb_spool *spool;
    struct csc_file csc;
    uint32_t *ends; /* for each feature, where its values end in its part's `values` */
    struct worker *workers;
};

uint64_t pgb_cuts_thread_bytes(const struct pgb_schema *schema, bool sparse)
{
    const uint64_t reading_bytes =
        sparse ? PART_ENTRIES * (sizeof(struct pgb_entry) + sizeof(float))
               : (1 + pgb_columns_have_weight(&schema->columns)) * sizeof(float) *
                     pgb_spool_block_rows(&schema->columns, false);
    return sizeof(struct worker) + pgb_sketch_bytes(schema->max_bin) + reading_bytes;
}

uint64_t pgb_cuts_shared_bytes(const struct pgb_schema *schema, bool sparse)
{
    const uint32_t features = schema->columns.feature_count;
    if (!sparse)
        return 0;
    return features * sizeof(uint32_t) + pgb_entries_capacity(features) * sizeof(struct pgb_entry) +
           (pgb_columns_have_weight(&schema->columns) ? MOST_WEIGHTS * sizeof(float) : 0);
}

void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool)
{
    for (uint32_t feature = 0; feature < spool->features; feature++)
        if (!schema->fields[feature].categorical)
            schema->fields[feature].bins =
                (uint16_t)pgb_min(spool->present[feature], schema->max_bin - 1);
}

/* Stores a feature's cuts. A feature with values only in rows of weight 0 still gets one bin. */
static void finish_feature(const struct job *job, struct worker *worker, uint32_t feature)
{
    const uint16_t bins = pgb_sketch_finish(&worker->sketch, pgb_schema_cuts(job->schema, feature));
    job->schema->fields[feature].bins = (uint16_t)pgb_max(bins, job->spool->present[feature] > 0);
}

/* Copies the values that are not NaN, and returns their number. `to` may equal `from`. */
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

/* A range of one feature's non-missing values, in row order. */
struct slice {
    const float *values;
    uint32_t count;
};

static pgb_status read_block(const struct job *job, struct worker *worker, uint32_t feature,
                             uint64_t block, struct slice *slice)
{
    const struct pgb_spool *spool = job->spool;
    slice->count = pgb_spool_rows_in(spool, block);
    PGB_TRY(pgb_spool_read(spool, block, feature, worker->values, &slice->values,
                           &worker->failure.error));
    if (spool->has_zero_weights) {
        const float *weights = NULL;
        PGB_TRY(pgb_spool_read(spool, block, spool->first_column[PGB_SECTION_WEIGHTS],
                               worker->weights, &weights, &worker->failure.error));
        for (uint32_t row = 0; row < slice->count; row++)
            worker->values[row] = weights[row] > 0 ? slice->values[row] : NAN;
        slice->values = worker->values;
    }
    if (spool->has_zero_weights || spool->present[feature] < spool->rows)
        *slice = (struct slice){worker->values,
                                copy_present(worker->values, slice->values, slice->count)};
    return PGB_OK;
}

static pgb_status read_entries(const struct job *job, struct worker *worker,
                               const struct csc_part *part, uint64_t number, struct slice *slice)
{
    const uint64_t first = number * PART_ENTRIES;
    const uint32_t count = (uint32_t)pgb_min(PART_ENTRIES, part->entry_count - first);
    PGB_TRY(read_part(&job->csc, part, first, count, worker->entries, &worker->failure.error));
    for (size_t i = 0; i < count; i++)
        worker->values[i] = worker->entries[i].value;
    *slice = (struct slice){worker->values, copy_present(worker->values, worker->values, count)};
    return PGB_OK;
}

/* Computes the cuts of one feature, reading it in slices: from `part`, which holds only this
 * feature, or from the dense spool if `part` is NULL. The sketch needs the number of values in
 * advance, so if some rows have weight 0, an extra pass counts the others. */
static pgb_status sketch_feature(const struct job *job, struct worker *worker, uint32_t feature,
                                 const struct csc_part *part)
{
    const struct pgb_spool *spool = job->spool;
    if (job->schema->fields[feature].categorical)
        return PGB_OK;
    const uint64_t slices = part ? pgb_divide_up(part->entry_count, PART_ENTRIES)
                                 : pgb_divide_up(spool->rows, spool->block_rows);
    struct slice slice;
    uint64_t count = spool->has_zero_weights ? 0 : spool->present[feature];
    for (uint64_t number = 0; spool->has_zero_weights && number < slices; number++) {
        PGB_TRY(part ? read_entries(job, worker, part, number, &slice)
                     : read_block(job, worker, feature, number, &slice));
        count += slice.count;
    }
    pgb_sketch_start(&worker->sketch, count);
    for (uint64_t number = 0; worker->sketch.seen < count; number++) {
        PGB_TRY(part ? read_entries(job, worker, part, number, &slice)
                     : read_block(job, worker, feature, number, &slice));
        pgb_sketch_add(&worker->sketch, slice.values, slice.count);
    }
    finish_feature(job, worker, feature);
    return PGB_OK;
}

/* Computes the cuts of all the features in one part of a transposed sparse table. */
static pgb_status sketch_part(const struct job *job, struct worker *worker,
                              const struct csc_part *part)
{
    if (part->entry_count > PART_ENTRIES)
        return sketch_feature(job, worker, part->first_feature, part);
    const uint64_t *present = job->spool->present;
    PGB_TRY(
        read_part(&job->csc, part, 0, part->entry_count, worker->entries, &worker->failure.error));
    for (uint32_t feature = part->first_feature + 1; feature < part->end_feature; feature++)
        job->ends[feature] = job->ends[feature - 1] + (uint32_t)present[feature - 1];
    for (size_t i = 0; i < part->entry_count; i++)
        worker->values[job->ends[worker->entries[i].feature]++] = worker->entries[i].value;

    for (uint32_t feature = part->first_feature; feature < part->end_feature; feature++) {
        if (job->schema->fields[feature].categorical)
            continue;
        float *values = worker->values + job->ends[feature] - present[feature];
        const uint32_t count = copy_present(values, values, (uint32_t)present[feature]);
        pgb_sketch_start(&worker->sketch, count);
        pgb_sketch_add(&worker->sketch, values, count);
        finish_feature(job, worker, feature);
    }
    return PGB_OK;
}

static pgb_status open_worker(const struct job *job, struct worker *worker, pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    PGB_TRY(pgb_sketch_open(&worker->sketch, job->schema->max_bin, error));
    if (spool->sparse)
        PGB_TRY(PGB_NEW(worker->entries, PART_ENTRIES, error));
    else if (spool->has_zero_weights)
        PGB_TRY(PGB_NEW(worker->weights, spool->block_rows, error));
    return PGB_NEW(worker->values, spool->sparse ? PART_ENTRIES : spool->block_rows, error);
}

/* Computes the cuts of `task`: a feature of a dense table, or a part of a sparse one. */
static void run_task(void *context, size_t task, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    pgb_status *status = &worker->failure.status;
    if (*status == PGB_OK && !worker->values)
        *status = open_worker(job, worker, &worker->failure.error);
    if (*status == PGB_OK)
        *status = job->spool->sparse ? sketch_part(job, worker, &job->csc.parts[task])
                                     : sketch_feature(job, worker, (uint32_t)task, NULL);
}

static pgb_status run_workers(struct job *job, size_t tasks, struct pgb_pool *pool,
                              pgb_error *error)
{
    PGB_TRY(PGB_NEW(job->workers, pgb_pool_size(pool), error));
    const uint64_t task_cells = job->spool->sparse ? PART_ENTRIES : job->spool->rows;
    pgb_status status = pgb_spool_run(job->spool, pool, tasks, task_cells, run_task, job, error);
    for (unsigned number = 0; number < pgb_pool_size(pool); number++) {
        struct worker *worker = &job->workers[number];
        if (worker->failure.status != PGB_OK)
            status = pgb_report_failure(&worker->failure, error);
        pgb_sketch_close(&worker->sketch);
        free(worker->values);
        free(worker->weights);
        free(worker->entries);
    }
    free(job->workers);
    return status;
}

static pgb_status sketch_sparse_table(struct job *job, struct pgb_spool *spool, const char *folder,
                                      struct pgb_pool *pool, pgb_error *error)
{
    PGB_TRY(transpose_spool(&job->csc, spool, folder, error));
    PGB_TRY(PGB_NEW(job->ends, spool->features, error));
    return run_workers(job, job->csc.count, pool, error);
}

pgb_status pgb_choose_cuts(struct pgb_schema *schema, struct pgb_spool *spool, const char *folder,
                           struct pgb_pool *pool, pgb_error *error)
{
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    struct job job = {.schema = schema, .spool = spool};
    const pgb_status status = spool->sparse ? sketch_sparse_table(&job, spool, folder, pool, error)
                                            : run_workers(&job, spool->features, pool, error);
    pgb_file_close(&job.csc.file);
    free(job.csc.parts);
    free(job.ends);
    pgb_schema_trim_cuts(schema);
    return status;
}
