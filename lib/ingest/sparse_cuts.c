/* Chooses the quantile cuts of a sparse table, on the host. Its entries are first regrouped by
 * feature on scratch, and each feature's values then go to a sketch in row order, so the cuts are
 * those of the same table given dense. */
#include <math.h>

#include "ingest/steps.h"
#include "math/sort.h"

enum {
    PART_ENTRIES = 1 << 17, /* the sparse entries that a thread holds in memory at once */
    MOST_WEIGHTS = 4096,    /* the rows transposed at once, if their weights are needed */
    PARTS_BETWEEN_CANCELS = 64,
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

/* Reads the next sparse rows, and their weights if needed. */
static pgb_status read_rows(const struct transposer *transposer, struct pgb_spool *spool,
                            uint64_t first_row, pgb_error *error)
{
    const uint64_t left = spool->rows - first_row;
    if (!transposer->weights)
        return pgb_spool_read_entries(spool, left, error);
    PGB_TRY(pgb_spool_read_entries(spool, pgb_min(left, MOST_WEIGHTS), error));
    return pgb_spool_copy(spool, PGB_SPOOLED_WEIGHTS, first_row, spool->entries.row_count,
                          transposer->weights, error);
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

static pgb_status transpose_spool(struct csc_file *csc, struct pgb_spool *spool,
                                  uint64_t memory_bytes, pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(&csc->file, spool->params->text.scratch, error));
    PGB_TRY(pgb_file_keep_in_memory(&csc->file, memory_bytes, error));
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
    struct csc_file csc;
    uint32_t *ends; /* for each feature, where its values end in its part's `values` */
    struct worker *workers;
    size_t first_part; /* that of task 0 */
};

uint64_t pgb_sparse_cuts_thread_bytes(uint32_t max_bin)
{
    return sizeof(struct worker) + pgb_sketch_bytes(max_bin) +
           PART_ENTRIES * (sizeof(struct pgb_entry) + sizeof(float));
}

uint64_t pgb_sparse_cuts_bytes(const struct pgb_columns *columns)
{
    const uint32_t features = columns->feature_count;
    return features * sizeof(uint32_t) + pgb_entries_capacity(features) * sizeof(struct pgb_entry) +
           (pgb_columns_have_weight(columns) ? MOST_WEIGHTS * sizeof(float) : 0);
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
                             const struct csc_part *part, uint64_t number, uint32_t *count)
{
    const uint64_t first = number * PART_ENTRIES;
    *count = (uint32_t)pgb_min(PART_ENTRIES, part->entry_count - first);
    PGB_TRY(read_part(&job->csc, part, first, *count, worker->entries, &worker->failure.error));
    for (size_t i = 0; i < *count; i++)
        worker->values[i] = worker->entries[i].value;
    *count = keep_present(worker->values, *count);
    return PGB_OK;
}

/* Computes the cuts of a feature that has a part to itself. The sketch needs the number of values
 * in advance, so if some rows have weight 0, an extra pass counts the others. */
static pgb_status sketch_feature(const struct job *job, struct worker *worker,
                                 const struct csc_part *part)
{
    const uint32_t feature = part->first_feature;
    const bool recounts = job->spool->has_zero_weights;
    if (job->schema->fields[feature].categorical)
        return PGB_OK;
    uint32_t count = 0;
    uint64_t total = recounts ? 0 : job->spool->present[feature];
    for (uint64_t number = 0; recounts && number * PART_ENTRIES < part->entry_count; number++) {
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
                              const struct csc_part *part)
{
    if (part->entry_count > PART_ENTRIES)
        return sketch_feature(job, worker, part);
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
    PGB_TRY(PGB_NEW(worker->entries, PART_ENTRIES, error));
    return PGB_NEW(worker->values, PART_ENTRIES, error);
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
    pgb_status status = transpose_spool(&job.csc, spool, memory_bytes, error);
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
    pgb_file_close(&job.csc.file);
    free(job.csc.parts);
    free(job.ends);
    return status;
}
