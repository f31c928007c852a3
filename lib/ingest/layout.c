/* Chooses how each feature is stored, and measures the sparse rows.
 *
 *                                                        in a page      in an unpacked row
 *     most features                                      a column       a bit field
 *     with too many bins for a byte                      a column       an entry
 *     so rarely present that entries are much smaller    sparse rows    an entry */
#include <math.h>

#include "ingest/steps.h"

enum {
    ENTRY_BITS = 32,
    TASK_ROWS = 1024,
};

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
        const bool rare = is_rare(field, spool->table_present[feature], spool->table_rows);
        all_bits += field.bits;
        common_bits += rare ? 0 : field.bits;
        entries += rare ? spool->table_present[feature] : 0;
    }
    const uint64_t words = PGB_REFERENCE_WORDS + entries / spool->table_rows;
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
        const uint64_t present = spool->table_present[feature];
        const bool is_sparse = field->bits
                                   ? uses_entries && is_rare(*field, present, spool->table_rows)
                                   : present * ENTRY_BITS < spool->table_rows * field->stored_bits;
        if (is_sparse)
            field->bits = field->stored_bits = 0;
    }
}

struct lengths {
    struct pgb_row_lengths classes;
    uint32_t longest;
};

static void count_row(struct lengths *lengths, uint32_t entries)
{
    lengths->classes.rows[pgb_length_class(entries)]++;
    lengths->longest = (uint32_t)pgb_max(lengths->longest, entries);
}

uint32_t pgb_count_stored_entries(const struct pgb_field *fields, const struct pgb_entry *entry)
{
    uint32_t count = 0;
    for (; !pgb_ends_row(entry); entry++)
        count += pgb_is_stored_sparse(fields[entry->feature]);
    return count;
}

void pgb_count_block_entries(const struct pgb_field *fields, const struct pgb_dense *dense,
                             struct pgb_value_block block, uint32_t *counts)
{
    memset(counts, 0, block.rows * sizeof *counts);
    for (uint32_t feature = 0; feature < block.features; feature++) {
        const float *values = pgb_block_column(block, feature);
        for (size_t row = 0; pgb_is_stored_sparse(fields[feature]) && row < block.rows; row++)
            counts[row] += pgb_dense_is_present(dense, feature, values[row]);
    }
}

struct job {
    const struct pgb_field *fields;
    struct pgb_spool *spool;
    struct pgb_dense *dense;
    struct pgb_value_block block;
    struct lengths *lengths; /* for each thread */
};

static pgb_status count_sparse_rows(const struct job *job, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    struct pgb_entries *entries = &spool->entries;
    pgb_spool_rewind_entries(spool);
    for (uint64_t done = 0; done < spool->rows; done += entries->row_count) {
        PGB_TRY(pgb_spool_read_entries(spool, spool->rows - done, error));
        for (uint32_t row = 0; row < entries->row_count; row++)
            count_row(job->lengths, pgb_count_stored_entries(job->fields, entries->rows[row]));
    }
    return PGB_OK;
}

static void count_dense_rows(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    const uint32_t first = (uint32_t)task * TASK_ROWS;
    const uint32_t rows = (uint32_t)pgb_min(TASK_ROWS, job->block.rows - first);
    uint32_t counts[TASK_ROWS];
    pgb_count_block_entries(job->fields, job->dense, pgb_block_rows(job->block, first, rows),
                            counts);
    for (uint32_t row = 0; row < rows; row++)
        count_row(&job->lengths[worker], counts[row]);
}

static pgb_status count_block(void *context, struct pgb_value_block block, uint64_t first_row,
                              pgb_error *error)
{
    struct job *job = context;
    job->block = block;
    PGB_TRY(pgb_dense_fetch(job->dense, &job->block, error));
    pgb_pool_run(job->spool->pool, pgb_divide_up(block.rows, TASK_ROWS), count_dense_rows, job);
    return PGB_OK;
}

/* Fills in the file's row lengths, and sets `*longest` to the most entries in one sparse row. */
static pgb_status measure_sparse_rows(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_dense *dense, uint64_t *longest, pgb_error *error)
{
    struct job job = {.fields = pagefile->schema.fields, .spool = spool, .dense = dense};
    PGB_TRY(PGB_NEW(job.lengths, pgb_pool_size(spool->pool), error));
    const struct pgb_scan scan = {"counting rare values", 0, spool->features, count_block, &job};
    const pgb_status status =
        spool->sparse ? count_sparse_rows(&job, error) : pgb_dense_scan(dense, &scan, error);
    for (unsigned thread = 0; thread < pgb_pool_size(spool->pool); thread++) {
        pgb_add_row_lengths(&pagefile->row_lengths, &job.lengths[thread].classes);
        *longest = pgb_max(*longest, job.lengths[thread].longest);
    }
    free(job.lengths);
    return status;
}

pgb_status pgb_choose_sparse_features(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_dense *dense, pgb_error *error)
{
    struct pgb_schema *schema = &pagefile->schema;
    choose_widths(schema, spool);
    uint32_t wide_columns = 0;
    bool any_sparse = false;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        pagefile->has_rare_features |= spool->table_present[feature] * ENTRY_BITS <
                                       spool->table_rows * schema->fields[feature].bits;
        wide_columns += pgb_is_wide_column(schema->fields[feature]);
        any_sparse |= pgb_is_stored_sparse(schema->fields[feature]);
    }
    uint64_t longest = 0;
    if (any_sparse)
        PGB_TRY(measure_sparse_rows(pagefile, spool, dense, &longest, error));
    PGB_TRY(pgb_allreduce_max(spool->comm, &longest, 1, error));
    schema->layout.row_entries = wide_columns + (uint32_t)longest;
    return PGB_OK;
}
