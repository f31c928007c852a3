/* Chooses how each feature is stored, and measures the sparse rows.
 *
 *                                                        in a page      in an unpacked row
 *     most features                                      a column       a bit field
 *     with too many bins for a byte                      a column       an entry
 *     so rarely present that entries are much smaller    sparse rows    an entry */
#include <math.h>

#include "ingest/steps.h"

enum {
    ENTRY_BITS = 32
};

struct worker {
    struct pgb_row_lengths lengths;
    uint32_t longest;
    float *column;
    uint32_t *counts; /* for each row of a block, its entries so far */
    struct pgb_failure failure;
};

struct job {
    const struct pgb_spool *spool;
    const struct pgb_field *fields;
    struct worker *workers;
};

uint64_t pgb_row_layout_thread_bytes(const struct pgb_columns *columns, bool sparse)
{
    return sparse ? 0 : pgb_spool_block_rows(columns, false) * (sizeof(float) + sizeof(uint32_t));
}

/* Entries are slower to train on than bit fields, so they must take at most half the bits. */
static bool is_rare(struct pgb_field field, uint64_t present, uint64_t rows)
{
    return field.bits > 0 && 2 * present * ENTRY_BITS <= rows * field.bits;
}

/* Whether making entries of the rare features shrinks the average row, which then also has to say
 * where its entries are. */
static bool entries_pay(const struct pgb_schema *schema, const struct pgb_spool *spool)
{
    uint64_t all_bits = 0;
    uint64_t common_bits = 0;
    uint64_t entries = 0;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const bool rare = is_rare(field, spool->present[feature], spool->rows);
        all_bits += field.bits;
        common_bits += rare ? 0 : field.bits;
        entries += rare ? spool->present[feature] : 0;
    }
    const uint64_t words = PGB_REFERENCE_WORDS + entries / spool->rows;
    return pgb_packed_bytes(common_bits) + words * sizeof(uint32_t) < pgb_packed_bytes(all_bits);
}

static void choose_widths(struct pgb_schema *schema, const struct pgb_spool *spool)
{
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        field->bits = pgb_packed_bits(*field);
        field->stored_bits = pgb_code_bits(*field);
    }
    const bool uses_entries = entries_pay(schema, spool);
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        const uint64_t present = spool->present[feature];
        const bool is_sparse = field->bits
                                   ? uses_entries && is_rare(*field, present, spool->rows)
                                   : present * ENTRY_BITS < spool->rows * field->stored_bits;
        if (is_sparse)
            field->bits = field->stored_bits = 0;
    }
}

static void count_row(struct worker *worker, uint32_t entries)
{
    worker->lengths.rows[pgb_length_class(entries)]++;
    worker->longest = (uint32_t)pgb_max(worker->longest, entries);
}

uint32_t pgb_count_stored_entries(const struct pgb_field *fields, const struct pgb_entry *entry)
{
    uint32_t count = 0;
    for (; !pgb_ends_row(entry); entry++)
        count += pgb_is_stored_sparse(fields[entry->feature]);
    return count;
}

static pgb_status count_sparse_rows(struct pgb_spool *spool, const struct job *job,
                                    pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    pgb_spool_rewind_entries(spool);
    for (uint64_t done = 0; done < spool->rows; done += entries->row_count) {
        PGB_TRY(pgb_spool_read_entries(spool, spool->rows - done, error));
        for (uint32_t row = 0; row < entries->row_count; row++)
            count_row(job->workers, pgb_count_stored_entries(job->fields, entries->rows[row]));
    }
    return PGB_OK;
}

static pgb_status count_dense_block(const struct job *job, struct worker *worker, uint64_t block,
                                    pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    const uint32_t rows = pgb_spool_rows_in(spool, block);
    if (!worker->counts) {
        PGB_TRY(PGB_NEW(worker->column, spool->block_rows, error));
        PGB_TRY(PGB_NEW(worker->counts, spool->block_rows, error));
    }
    memset(worker->counts, 0, rows * sizeof *worker->counts);
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        if (!pgb_is_stored_sparse(job->fields[feature]))
            continue;
        const float *values = NULL;
        PGB_TRY(pgb_spool_read(spool, block, feature, worker->column, &values, error));
        for (uint32_t row = 0; row < rows; row++)
            worker->counts[row] += !isnan(values[row]);
    }
    for (uint32_t row = 0; row < rows; row++)
        count_row(worker, worker->counts[row]);
    return PGB_OK;
}

static void run_task(void *context, size_t block, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    if (worker->failure.status == PGB_OK)
        worker->failure.status = count_dense_block(job, worker, block, &worker->failure.error);
}

/* Fills in the file's row lengths, and sets `*longest` to the most entries in one sparse row. */
static pgb_status measure_sparse_rows(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_pool *pool, uint32_t *longest, pgb_error *error)
{
    struct job job = {.spool = spool, .fields = pagefile->schema.fields};
    PGB_TRY(PGB_NEW(job.workers, pgb_pool_size(pool), error));
    pgb_status status =
        spool->sparse
            ? count_sparse_rows(spool, &job, error)
            : pgb_spool_run(spool, pool, pgb_divide_up(spool->rows, spool->block_rows),
                            (uint64_t)spool->block_rows * spool->features, run_task, &job, error);
    for (unsigned number = 0; number < pgb_pool_size(pool); number++) {
        const struct worker *worker = &job.workers[number];
        if (worker->failure.status != PGB_OK)
            status = pgb_report_failure(&worker->failure, error);
        pgb_add_row_lengths(&pagefile->row_lengths, &worker->lengths);
        *longest = (uint32_t)pgb_max(*longest, worker->longest);
        free(worker->column);
        free(worker->counts);
    }
    free(job.workers);
    return status;
}

pgb_status pgb_choose_sparse_features(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_pool *pool, pgb_error *error)
{
    struct pgb_schema *schema = &pagefile->schema;
    choose_widths(schema, spool);
    uint32_t wide_columns = 0;
    bool any_sparse = false;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        pagefile->has_rare_features |=
            spool->present[feature] * ENTRY_BITS < spool->rows * schema->fields[feature].bits;
        wide_columns += pgb_is_wide_column(schema->fields[feature]);
        any_sparse |= pgb_is_stored_sparse(schema->fields[feature]);
    }
    uint32_t longest = 0;
    if (any_sparse)
        PGB_TRY(measure_sparse_rows(pagefile, spool, pool, &longest, error));
    schema->layout.row_entries = wide_columns + longest;
    return PGB_OK;
}
