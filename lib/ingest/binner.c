/* Bins dense blocks by column on a back end, and sparse rows and rare values on the host. */
#include "ingest/binner.h"

#include "pagefile/cells.h"
#include "pagefile/writer.h"

enum {
    TASK_ROWS = 128
};

uint64_t pgb_binning_bytes(const struct pgb_schema *schema, bool sparse)
{
    /* The all-missing row has at most one entry for each feature, and a word of padding. */
    const uint64_t features = schema->columns.feature_count;
    return sparse
               ? (features + 1) * sizeof(uint32_t)
               : features * (sizeof(struct pgb_feature_code) + PGB_NAN_PAYLOADS * sizeof(uint16_t));
}

static uint64_t count_cuts(const struct pgb_schema *schema)
{
    uint64_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        if (!schema->fields[feature].categorical)
            count = schema->first_cuts[feature] + schema->fields[feature].bins;
    return count;
}

static uint64_t device_page_bytes(const struct pgb_schema *schema, uint64_t page_bytes)
{
    return pgb_page_buffer_bytes(schema, page_bytes + pgb_chunk_table_bytes(schema));
}

uint64_t pgb_binner_gpu_bytes(const struct pgb_schema *schema, uint64_t page_bytes)
{
    return device_page_bytes(schema, page_bytes) + pgb_binning_bytes(schema, false) +
           pgb_schema_bytes(schema);
}

/* Describes each feature, and counts the ranks that they need. */
static void list_features(struct pgb_binner *binner, struct pgb_feature_code *features)
{
    const struct pgb_schema *schema = binner->schema;
    uint32_t chunk = PGB_FIRST_COLUMN_CHUNK;
    for (uint32_t number = 0; number < schema->columns.feature_count; number++) {
        const struct pgb_field field = schema->fields[number];
        struct pgb_feature_code *feature = &features[number];
        *feature = (struct pgb_feature_code){.first = schema->first_cuts[number],
                                             .chunk = chunk,
                                             .bins = field.bins,
                                             .stored_bits = field.stored_bits,
                                             .is_categorical = field.categorical};
        chunk += field.stored_bits > 0;
        if (!pgb_feature_ranks(binner->level_order, number))
            continue;
        feature->first = (uint32_t)binner->rank_count;
        feature->levels = (uint16_t)binner->level_order->read_counts[number];
        feature->has_tags = binner->dense->tag_values[number] != NULL;
        binner->rank_count += feature->levels + (feature->has_tags ? PGB_NAN_PAYLOADS : 0);
    }
}

static pgb_status make_tables(struct pgb_binner *binner, pgb_error *error)
{
    const struct pgb_schema *schema = binner->schema;
    struct pgb_feature_code *features = NULL;
    PGB_TRY(PGB_NEW(features, schema->columns.feature_count, error));
    binner->tables = (struct pgb_code_tables){.features = features, .cuts = schema->cuts};
    list_features(binner, features);
    uint16_t *next = NULL;
    PGB_TRY(PGB_NEW(next, binner->rank_count, error));
    binner->tables.ranks = next;
    for (uint32_t number = 0; number < schema->columns.feature_count; number++) {
        const uint32_t *ranks = pgb_feature_ranks(binner->level_order, number);
        for (uint32_t level = 0; level < features[number].levels; level++)
            *next++ = (uint16_t)ranks[level];
        for (uint32_t tag = 0; features[number].has_tags && tag < PGB_NAN_PAYLOADS; tag++) {
            const float value = binner->dense->tag_values[number][tag];
            *next++ = isnan(value) ? features[number].bins : (uint16_t)ranks[(uint32_t)value];
        }
    }
    return PGB_OK;
}

static pgb_status send_tables(struct pgb_binner *binner, uint64_t page_bytes, pgb_error *error)
{
    struct pgb_backend *gpu = binner->dense->setup.backend;
    const struct pgb_code_tables *tables = &binner->tables;
    const uint64_t features_bytes =
        binner->schema->columns.feature_count * sizeof *tables->features;
    const uint64_t cuts_bytes = count_cuts(binner->schema) * sizeof *tables->cuts;
    const uint64_t ranks_bytes = binner->rank_count * sizeof *tables->ranks;
    page_bytes = device_page_bytes(binner->schema, page_bytes);
    void *memory = NULL;
    PGB_TRY(gpu->ops.allocate(gpu, page_bytes + features_bytes + cuts_bytes + ranks_bytes, &memory,
                              error));
    binner->device_page = memory;
    uint8_t *features = binner->device_page + page_bytes;
    uint8_t *cuts = features + features_bytes;
    uint8_t *ranks = cuts + cuts_bytes;
    pgb_device_send(gpu, features, tables->features, features_bytes);
    pgb_device_send(gpu, cuts, tables->cuts, cuts_bytes);
    pgb_device_send(gpu, ranks, tables->ranks, ranks_bytes);
    binner->device_tables = (struct pgb_code_tables){(struct pgb_feature_code *)features,
                                                     (float *)cuts, (uint16_t *)ranks};
    return PGB_OK;
}

pgb_status pgb_binner_open(struct pgb_binner *binner, uint64_t page_bytes, pgb_error *error)
{
    if (binner->spool->sparse)
        return pgb_make_blank_row(binner->schema, &binner->blank_row, error);
    PGB_TRY(make_tables(binner, error));
    return binner->dense->setup.backend->is_gpu ? send_tables(binner, page_bytes, error) : PGB_OK;
}

void pgb_binner_close(struct pgb_binner *binner)
{
    struct pgb_backend *backend = binner->dense->setup.backend;
    if (binner->device_page) {
        pgb_device_drain(backend, NULL);
        backend->ops.release(backend, binner->device_page);
    }
    free(binner->blank_row);
    free((void *)binner->tables.features);
    free((void *)binner->tables.ranks);
}

void pgb_bin_columns(const struct pgb_binner *binner, struct pgb_value_block block,
                     const struct pgb_blank_page *page, uint32_t page_row)
{
    const struct pgb_schema *schema = binner->schema;
    struct pgb_backend *backend = binner->dense->setup.backend;
    uint8_t *device = binner->device_page;
    if (!device) {
        backend->ops.bin_values(
            backend, &(struct pgb_binning){block, binner->tables, page->packed, page_row});
        return;
    }
    const struct pgb_page_chunk *chunks = pgb_page_chunks(page->packed);
    const struct pgb_page_chunk last = chunks[pgb_chunk_count(schema) - 1];
    const uint64_t start = chunks[PGB_SPARSE_CHUNK].offset + chunks[PGB_SPARSE_CHUNK].bytes;
    const uint64_t bytes = last.offset + last.bytes - start;
    if (page_row == 0) {
        pgb_device_send(backend, device, chunks, pgb_chunk_table_bytes(schema));
        backend->ops.zero(backend, device + start, bytes);
    }
    backend->ops.bin_values(backend,
                            &(struct pgb_binning){block, binner->device_tables, device, page_row});
    if (page_row + block.rows == page->rows)
        backend->ops.copy(backend, PGB_COMPUTE, page->packed + start, device + start, bytes);
}

/* Rows that threads bin into a page's sparse rows, TASK_ROWS at a time. */
struct job {
    const struct pgb_binner *binner;
    const struct pgb_blank_page *page;
    uint32_t page_row;
    uint32_t rows;
    struct pgb_value_block block; /* of a dense table */
};

static struct job task_of(const struct job *job, size_t task)
{
    const uint32_t first = (uint32_t)task * TASK_ROWS;
    const uint32_t rows = (uint32_t)pgb_min(TASK_ROWS, job->rows - first);
    return (struct job){job->binner, job->page, job->page_row + first, rows,
                        job->block.values ? pgb_block_rows(job->block, first, rows) : job->block};
}

static void run_job(struct job *job, pgb_task_fn *run)
{
    pgb_pool_run(job->binner->spool->pool, pgb_divide_up(job->rows, TASK_ROWS), run, job);
}

/* Stores each row's count of sparse entries where its end offset will be. */
static void count_entries(void *context, size_t task, unsigned worker)
{
    const struct job job = task_of(context, task);
    const struct pgb_spool *spool = job.binner->spool;
    const struct pgb_field *fields = job.binner->schema->fields;
    uint32_t *counts = job.page->offsets + job.page_row + 1;
    if (!spool->sparse)
        pgb_count_block_entries(fields, job.binner->dense, job.block, counts);
    for (size_t row = 0; spool->sparse && row < job.rows; row++)
        counts[row] = pgb_count_stored_entries(fields, spool->entries.rows[task * TASK_ROWS + row]);
}

/* Returns the number of the page's entries, up to the job's last row. */
static uint32_t set_offsets(struct job *job)
{
    uint32_t *offsets = job->page->offsets + job->page_row;
    run_job(job, count_entries);
    for (size_t row = 0; row < job->rows; row++)
        offsets[row + 1] += offsets[row];
    return offsets[job->rows];
}

static void bin_rare_values(void *context, size_t task, unsigned worker)
{
    const struct job job = task_of(context, task);
    const struct pgb_binner *binner = job.binner;
    uint32_t next[TASK_ROWS];
    memcpy(next, job.page->offsets + job.page_row, job.rows * sizeof *next);
    for (uint32_t feature = 0; feature < job.block.features; feature++) {
        const struct pgb_field field = binner->schema->fields[feature];
        const float *values = pgb_block_column(job.block, feature);
        for (size_t row = 0; pgb_is_stored_sparse(field) && row < job.rows; row++)
            if (pgb_dense_is_present(binner->dense, feature, values[row]))
                job.page->entries[next[row]++] =
                    field.first_entry +
                    pgb_value_code(&binner->tables, binner->tables.features[feature], values[row]);
    }
}

pgb_status pgb_bin_entries(const struct pgb_binner *binner, struct pgb_value_block block,
                           const struct pgb_blank_page *page, uint32_t page_row, pgb_error *error)
{
    struct job job = {binner, page, page_row, block.rows, block};
    if (set_offsets(&job) > page->entry_capacity)
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
    run_job(&job, bin_rare_values);
    return PGB_OK;
}

static uint32_t entry_code(const struct pgb_binner *binner, struct pgb_entry entry)
{
    const struct pgb_field field = binner->schema->fields[entry.feature];
    if (!field.categorical)
        return pgb_find_bin(pgb_schema_cuts(binner->schema, entry.feature), field.bins,
                            entry.value);
    const uint32_t *ranks = pgb_feature_ranks(binner->level_order, entry.feature);
    return ranks ? ranks[(uint32_t)entry.value] : (uint32_t)entry.value;
}

/* Prefetches the first cuts that the binary searches for a sparse row will read. With many
 * features, each search would otherwise be a chain of cache misses. */
static void prefetch_cuts(const struct pgb_schema *schema, const struct pgb_entry *entry)
{
    for (; !pgb_ends_row(entry); entry++) {
        const float *cuts = pgb_schema_cuts(schema, entry->feature);
        const size_t bins = schema->fields[entry->feature].bins;
        for (size_t quarter = 1; quarter < 4; quarter++)
            __builtin_prefetch(cuts + bins * quarter / 4);
    }
}

/* The entries of wide columns go into the ELLPACK row, and the others to the sparse rows. */
static void bin_sparse_rows(void *context, size_t task, unsigned worker)
{
    const struct job job = task_of(context, task);
    const struct pgb_schema *schema = job.binner->schema;
    const size_t stride = pgb_row_stride(pgb_column_layout(schema));
    for (size_t i = 0; i < job.rows; i++) {
        const struct pgb_entry *entry = job.binner->spool->entries.rows[task * TASK_ROWS + i];
        uint8_t *row = job.page->section[PGB_SECTION_BINS] + (job.page_row + i) * stride;
        uint32_t *wide = pgb_entries_to_fill(schema, row);
        uint32_t *stored =
            job.page->offsets ? job.page->entries + job.page->offsets[job.page_row + i] : wide;
        prefetch_cuts(schema, entry);
        memcpy(row, job.binner->blank_row, stride);
        for (; !pgb_ends_row(entry); entry++) {
            const struct pgb_field field = schema->fields[entry->feature];
            uint32_t **next = pgb_is_stored_sparse(field) ? &stored : &wide;
            *next += pgb_put_code(field, entry_code(job.binner, *entry), row, *next);
        }
    }
}

void pgb_bin_sparse_rows(const struct pgb_binner *binner, const struct pgb_blank_page *page,
                         uint32_t page_row)
{
    struct job job = {binner, page, page_row, binner->spool->entries.row_count, {0}};
    if (page->offsets)
        set_offsets(&job);
    run_job(&job, bin_sparse_rows);
}
