/* Reads page files as input to prediction, one block at a time, so that memory use does not depend
 * on the page size. A file with any sparse feature yields sparse batches. */
#include "base/system.h"
#include "pagefile/pagefile.h"
#include "pagefile/reader.h"
#include "predict/predictor.h"

enum {
    BATCH_BYTES = 1 << 20,
    TYPICAL_FEATURES = 4096,
    INDEX_BYTES = 1 << 20, /* reserved for a file's page index; enough for 30 GB of pages */
};

/* Iterates over the rows of one section of a page. A row can span two blocks, so the unread end of
 * a block is moved to just before the next:
 *
 *     memory:  | room for a row | block | */
struct cursor {
    void *memory;
    uint8_t *block;
    size_t stride;
    const struct pgb_block *next;
    uint8_t *row;
    size_t left; /* unread bytes, starting at `row` */
};

struct reader {
    struct pgb_pagefile file;
    const struct pgb_predictor *predictor;
    const struct pgb_sink *sink;
    const struct pgb_log *log;
    void *staging;
    struct cursor bins;
    struct cursor offsets;

    struct pgb_row_map map;
    struct pgb_category_map categories;

    struct pgb_batch batch;
    uint64_t *row_starts;
    uint32_t *indices;
    size_t batch_rows;
};

static uint64_t cursor_bytes(uint64_t stride)
{
    return stride ? pgb_round_up(stride, PGB_SECTOR_BYTES) + PGB_BLOCK_BYTES : 0;
}

/* Assumes dense features, no base margins, and at most TYPICAL_FEATURES columns. Category names
 * count twice, because they are copied out of the file's header. */
uint64_t pgb_binned_bytes(const struct pgb_columns *columns)
{
    const uint64_t usual = pgb_min(columns->feature_count, TYPICAL_FEATURES);
    return INDEX_BYTES + PGB_BLOCK_BYTES + cursor_bytes(usual) + BATCH_BYTES +
           2 * pgb_columns_level_bytes(columns) +
           usual * (PGB_SCHEMA_FEATURE_BYTES + sizeof(uint32_t) + PGB_BYTE_VALUES * sizeof(float));
}

/* Checks that the file has the model's parsing options and features, and a cut at each threshold. A
 * split on a feature without bins fails too, since packing may have discarded its values. */
static pgb_status check_matches_model(const struct pgb_pagefile *file,
                                      const struct pgb_model *model, pgb_error *error)
{
    const char *rule = pgb_columns_differing_option(&file->schema.columns, &model->columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s was packed with another %s than the model was trained with; pack it "
                        "again with @{like}, or give its text file",
                        file->file.name, rule);
    bool fits = pgb_same_features(&file->schema.columns, &model->columns);
    for (size_t i = 0; fits && i < model->node_count; i++) {
        pgb_model_trim_memory(model, i);
        const struct pgb_node *node = &model->nodes[i];
        fits = !node->left || node->category_count > 0 ||
               pgb_schema_has_cut(&file->schema, node->feature, node->value);
    }
    if (fits)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has other features or cuts than the model was trained on; pack it again "
                    "@{like} the model, or give its text file",
                    file->file.name);
}

static float decode_bin(const struct reader *reader, uint32_t feature, uint32_t code)
{
    const struct pgb_schema *schema = &reader->file.schema;
    const struct pgb_field field = schema->fields[feature];
    if (code >= field.bins)
        return NAN;
    if (!field.categorical)
        return pgb_schema_cuts(schema, feature)[code];
    const uint32_t category = pgb_map_category(&reader->categories, feature, code);
    return category == PGB_NO_CATEGORY ? NAN : (float)category;
}

static void decode_sparse(struct reader *reader, const uint8_t *row)
{
    const struct pgb_schema *schema = &reader->file.schema;
    struct pgb_cell_iterator walk = {
        .map = &reader->map, .row = row, .entries = schema->layout.row_entries};
    uint64_t cell = reader->row_starts[reader->batch.rows];
    for (; pgb_next_cell(&walk); cell++) {
        reader->indices[cell] = walk.feature;
        reader->batch.values[cell] = decode_bin(reader, walk.feature, walk.code);
    }
    reader->row_starts[reader->batch.rows + 1] = cell;
}

static void decode_dense(struct reader *reader, const uint8_t *row)
{
    const struct pgb_schema *schema = &reader->file.schema;
    float *values = reader->batch.values + reader->batch.rows * schema->columns.feature_count;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        values[feature] =
            decode_bin(reader, feature, pgb_read_code(row, field.first_bit, field.bits));
    }
}

static void seek_section(struct cursor *cursor, const struct pgb_pagefile *file, uint64_t page,
                         int section)
{
    const struct pgb_page *entry = &file->pages[page];
    cursor->next = &file->blocks[entry->first_block];
    for (int before = 0; before < section; before++)
        cursor->next +=
            pgb_divide_up((uint64_t)entry->rows * file->schema.stride[before], PGB_BLOCK_BYTES);
    cursor->row = cursor->block;
    cursor->left = 0;
}

/* Points `*row` at the next row, reading blocks as needed. The row is valid until the next call. */
static pgb_status next_row(struct reader *reader, struct cursor *cursor, uint64_t page,
                           const uint8_t **row, pgb_error *error)
{
    for (; cursor->left < cursor->stride; cursor->left += cursor->next++->raw_bytes) {
        cursor->row = memmove(cursor->block - cursor->left, cursor->row, cursor->left);
        PGB_TRY(pgb_read_block(&reader->file, page, cursor->next, cursor->block, reader->staging,
                               error));
    }
    *row = cursor->row;
    cursor->row += cursor->stride;
    cursor->left -= cursor->stride;
    return PGB_OK;
}

static pgb_status flush(struct reader *reader, pgb_error *error)
{
    if (reader->batch.rows > 0)
        PGB_TRY(reader->sink->take(reader->sink->context, &reader->batch, error));
    reader->batch.rows = 0;
    return PGB_OK;
}

static pgb_status read_page(struct reader *reader, uint64_t page, pgb_error *error)
{
    struct pgb_batch *batch = &reader->batch;
    const size_t margins = reader->file.schema.columns.base_margin_count;
    seek_section(&reader->bins, &reader->file, page, PGB_SECTION_BINS);
    seek_section(&reader->offsets, &reader->file, page, PGB_SECTION_OFFSETS);
    for (uint32_t left = reader->file.pages[page].rows; left > 0; left--) {
        const uint8_t *row = NULL;
        PGB_TRY(next_row(reader, &reader->bins, page, &row, error));
        if (!pgb_entries_are_valid(row, reader->file.schema.layout))
            return pgb_fail_damaged_page(&reader->file, page, PGB_INVALID_ENTRIES, error);
        (reader->row_starts ? decode_sparse : decode_dense)(reader, row);
        if (margins > 0) {
            PGB_TRY(next_row(reader, &reader->offsets, page, &row, error));
            memcpy(batch->base_margins + batch->rows * margins, row, margins * sizeof(float));
        }
        if (++batch->rows == reader->batch_rows)
            PGB_TRY(flush(reader, error));
    }
    return PGB_OK;
}

static pgb_status open_cursor(struct cursor *cursor, size_t stride, pgb_error *error)
{
    cursor->stride = stride;
    if (stride == 0)
        return PGB_OK;
    PGB_TRY(pgb_system_allocate(cursor_bytes(stride), &cursor->memory, error));
    cursor->block = (uint8_t *)cursor->memory + cursor_bytes(stride) - PGB_BLOCK_BYTES;
    return PGB_OK;
}

static pgb_status check_budget(const struct reader *reader, uint64_t batch_bytes, pgb_error *error)
{
    const struct pgb_plan *plan = &reader->predictor->plan;
    const struct pgb_pagefile *file = &reader->file;
    const uint32_t features = file->schema.columns.feature_count;
    const uint64_t bytes = pgb_pagefile_held_bytes(file) + features * sizeof(uint32_t) +
                           reader->categories.held_bytes + PGB_BLOCK_BYTES +
                           cursor_bytes(file->schema.stride[PGB_SECTION_BINS]) +
                           cursor_bytes(file->schema.stride[PGB_SECTION_OFFSETS]) + batch_bytes;
    const uint64_t planned = pgb_binned_bytes(&file->schema.columns) - INDEX_BYTES;
    const uint64_t extra = bytes - pgb_min(bytes, planned);
    const uint64_t used = pgb_plan_bytes(plan, PGB_ON_HOST);
    if (used + extra <= plan->host_budget + INDEX_BYTES)
        return PGB_OK;
    /* Suggest a generous budget, since the model and the batches take most of any increase. */
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s has no room for the index of %s; give @{host_memory=%s}",
                    pgb_size_text(plan->host_budget).text, file->file.name,
                    pgb_size_text(2 * used + 4 * extra + pgb_min(16 * extra, 128 * PGB_MIB)).text);
}

static pgb_status allocate_buffers(struct reader *reader, pgb_error *error)
{
    const struct pgb_schema *schema = &reader->file.schema;
    struct pgb_batch *batch = &reader->batch;
    const bool sparse = reader->map.packed_count < schema->columns.feature_count;
    const size_t cells = reader->map.packed_count + schema->layout.row_entries;
    const size_t row_bytes = cells * sizeof(float) + schema->stride[PGB_SECTION_OFFSETS] +
                             (sparse ? cells * sizeof(uint32_t) + sizeof(uint64_t) : 0);
    const size_t rows = pgb_max(BATCH_BYTES / pgb_max(row_bytes, 1), 1);
    PGB_TRY(check_budget(reader, rows * row_bytes, error));

    reader->batch_rows = rows;
    PGB_TRY(pgb_system_allocate(PGB_BLOCK_BYTES, &reader->staging, error));
    PGB_TRY(open_cursor(&reader->bins, schema->stride[PGB_SECTION_BINS], error));
    PGB_TRY(open_cursor(&reader->offsets, schema->stride[PGB_SECTION_OFFSETS], error));
    PGB_TRY(PGB_NEW(batch->values, rows * cells, error));
    PGB_TRY(PGB_NEW(batch->base_margins, rows * schema->columns.base_margin_count, error));
    if (!sparse)
        return PGB_OK;
    PGB_TRY(PGB_NEW(reader->row_starts, rows + 1, error));
    PGB_TRY(PGB_NEW(reader->indices, rows * cells, error));
    batch->row_starts = reader->row_starts;
    batch->indices = reader->indices;
    return PGB_OK;
}

static pgb_status read_pages(struct reader *reader, const char *path, struct pgb_page_range pages,
                             pgb_error *error)
{
    const struct pgb_model *model = reader->predictor->model;
    struct pgb_pagefile *file = &reader->file;
    const struct pgb_sink *sink = reader->sink;
    PGB_TRY(pgb_pagefile_open(file, path, error));
    PGB_TRY(check_matches_model(file, model, error));
    PGB_TRY(
        pgb_category_map_open(&reader->categories, &file->schema.columns, &model->columns, error));
    if (pages.first == 0)
        pgb_report_unseen_categories(&reader->categories, &file->schema.columns, path, reader->log);
    PGB_TRY(pgb_map_row(&reader->map, &file->schema, 0, error));
    PGB_TRY(allocate_buffers(reader, error));
    if (sink->begin)
        PGB_TRY(sink->begin(sink->context, &file->schema.columns, error));
    for (uint64_t page = pages.first; page < pgb_min(pages.end, file->page_count); page++)
        PGB_TRY(read_page(reader, page, error));
    return flush(reader, error);
}

pgb_status pgb_read_binned(const char *path, struct pgb_page_range pages,
                           const struct pgb_predictor *predictor, const struct pgb_sink *sink,
                           const struct pgb_log *log, pgb_error *error)
{
    struct reader reader = {.predictor = predictor, .sink = sink, .log = log, .batch.source = path};
    const pgb_status status = read_pages(&reader, path, pages, error);
    pgb_pagefile_close(&reader.file);
    pgb_category_map_close(&reader.categories);
    free(reader.staging);
    free(reader.bins.memory);
    free(reader.offsets.memory);
    free(reader.map.features);
    free(reader.batch.values);
    free(reader.batch.base_margins);
    free(reader.row_starts);
    free(reader.indices);
    return status;
}
