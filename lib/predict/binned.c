/* Page files as input to prediction, a block at a time, so that the size of a page costs nothing.
 * A file that lists any feature gives sparse batches. */
#include "base/system.h"
#include "pagefile/content.h"
#include "pagefile/reader.h"
#include "predict/predictor.h"

enum {
    BATCH_BYTES = 1 << 20,
    USUAL_FEATURES = 4096,
};

/* Reads one section's rows. A row can straddle two blocks, so what is left of one is moved to just
 * before the next:
 *
 *     memory:  | room for a row | block |
 */
struct cursor {
    void *memory;
    uint8_t *block;
    size_t stride;
    const struct pgb_block *next;
    uint8_t *row;
    size_t left; /* bytes from `row` on */
};

struct source {
    struct pgb_pagefile file;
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

/* Enough for a file of packed features and no base margins, if it is not very wide. Its levels
 * are the model's, and count twice: they are copied out of its header. */
uint64_t pgb_binned_bytes(const struct pgb_columns *columns)
{
    const uint64_t usual = pgb_min(columns->feature_count, USUAL_FEATURES);
    return PGB_BLOCK_BYTES + cursor_bytes(usual) + BATCH_BYTES +
           2 * pgb_columns_level_bytes(columns) +
           usual * (PGB_SCHEMA_FEATURE_BYTES + sizeof(uint32_t) + PGB_BYTE_VALUES * sizeof(float));
}

/* A feature with no bins is refused too: in a file packed like another, it may have had values. */
static pgb_status check_fit(const struct pgb_pagefile *file, const struct pgb_model *model,
                            pgb_error *error)
{
    const char *rule = pgb_columns_other_rule(&file->schema.columns, &model->columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s was packed with another %s than the model was trained with; pack it "
                        "again with --like, or give its text file",
                        file->file.name, rule);
    bool fits = pgb_same_features(&file->schema.columns, &model->columns);
    for (size_t i = 0; fits && i < model->node_count; i++) {
        pgb_model_pace(model, i);
        const struct pgb_node *node = &model->nodes[i];
        fits = !node->left || node->category_count > 0 ||
               pgb_schema_has_cut(&file->schema, node->feature, node->value);
    }
    if (fits)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has other features or cuts than the model was trained on; pack it again "
                    "--like the model, or give its text file",
                    file->file.name);
}

static float value_of(const struct source *source, uint32_t feature, uint32_t code)
{
    const struct pgb_schema *schema = &source->file.schema;
    const struct pgb_field field = schema->fields[feature];
    if (code >= field.bins)
        return NAN;
    if (!field.categorical)
        return pgb_schema_cuts(schema, feature)[code];
    const uint32_t category = pgb_map_category(&source->categories, feature, code);
    return category == PGB_NO_CATEGORY ? NAN : (float)category;
}

static float packed_value(const struct source *source, uint32_t feature, const uint8_t *row)
{
    const struct pgb_field field = source->file.schema.fields[feature];
    return value_of(source, feature, pgb_read_code(row, field.first_bit, field.bits));
}

static void decode_sparse(struct source *source, const uint8_t *row)
{
    const struct pgb_schema *schema = &source->file.schema;
    struct pgb_cell_walk walk = {
        .map = &source->map, .row = row, .entries = schema->layout.row_entries};
    uint64_t cell = source->row_starts[source->batch.rows];
    for (; pgb_next_cell(&walk); cell++) {
        source->indices[cell] = walk.feature;
        source->batch.values[cell] = value_of(source, walk.feature, walk.code);
    }
    source->row_starts[source->batch.rows + 1] = cell;
}

static void decode_dense(struct source *source, const uint8_t *row)
{
    const struct pgb_schema *schema = &source->file.schema;
    float *values = source->batch.values + source->batch.rows * schema->columns.feature_count;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        values[feature] = packed_value(source, feature, row);
}

static void aim(struct cursor *cursor, const struct pgb_pagefile *file, uint64_t page, int section)
{
    const struct pgb_page *of = &file->pages[page];
    cursor->next = &file->blocks[of->first_block];
    for (int before = 0; before < section; before++)
        cursor->next +=
            pgb_divide_up((uint64_t)of->rows * file->schema.stride[before], PGB_BLOCK_BYTES);
    cursor->row = cursor->block;
    cursor->left = 0;
}

/* Points `row` at the next row, which lasts until the next call. */
static pgb_status next_row(struct source *source, struct cursor *cursor, uint64_t page,
                           const uint8_t **row, pgb_error *error)
{
    for (; cursor->left < cursor->stride; cursor->left += cursor->next++->raw_bytes) {
        cursor->row = memmove(cursor->block - cursor->left, cursor->row, cursor->left);
        PGB_TRY(pgb_read_block(&source->file, page, cursor->next, cursor->block, source->staging,
                               error));
    }
    *row = cursor->row;
    cursor->row += cursor->stride;
    cursor->left -= cursor->stride;
    return PGB_OK;
}

static pgb_status flush(struct source *source, pgb_error *error)
{
    if (source->batch.rows > 0)
        PGB_TRY(source->sink->take(source->sink->context, &source->batch, error));
    source->batch.rows = 0;
    return PGB_OK;
}

static pgb_status push_page(struct source *source, uint64_t page, pgb_error *error)
{
    struct pgb_batch *batch = &source->batch;
    const size_t margins = source->file.schema.columns.base_margin_count;
    aim(&source->bins, &source->file, page, PGB_SECTION_BINS);
    aim(&source->offsets, &source->file, page, PGB_SECTION_OFFSETS);
    for (uint32_t left = source->file.pages[page].rows; left > 0; left--) {
        const uint8_t *row = NULL;
        PGB_TRY(next_row(source, &source->bins, page, &row, error));
        if (!pgb_entries_are_sound(row, source->file.schema.layout))
            return pgb_refuse_page(&source->file, page, PGB_UNSOUND_ENTRIES, error);
        (source->row_starts ? decode_sparse : decode_dense)(source, row);
        if (margins > 0) {
            PGB_TRY(next_row(source, &source->offsets, page, &row, error));
            memcpy(batch->base_margins + batch->rows * margins, row, margins * sizeof(float));
        }
        if (++batch->rows == source->batch_rows)
            PGB_TRY(flush(source, error));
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

static pgb_status require_room(const struct source *source, uint64_t batch_bytes,
                               const struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_pagefile *file = &source->file;
    const uint32_t features = file->schema.columns.feature_count;
    const uint64_t bytes = pgb_pagefile_held_bytes(file) + features * sizeof(uint32_t) +
                           source->categories.held_bytes + PGB_BLOCK_BYTES +
                           cursor_bytes(file->schema.stride[PGB_SECTION_BINS]) +
                           cursor_bytes(file->schema.stride[PGB_SECTION_OFFSETS]) + batch_bytes;
    return pgb_predictor_require_index(
        predictor, bytes - pgb_min(bytes, pgb_binned_bytes(&file->schema.columns)), file->file.name,
        error);
}

static pgb_status take_memory(struct source *source, const struct pgb_predictor *predictor,
                              pgb_error *error)
{
    const struct pgb_schema *schema = &source->file.schema;
    struct pgb_batch *batch = &source->batch;
    const bool sparse = source->map.packed_count < schema->columns.feature_count;
    const size_t cells = source->map.packed_count + schema->layout.row_entries;
    const size_t row_bytes = cells * sizeof(float) + schema->stride[PGB_SECTION_OFFSETS] +
                             (sparse ? cells * sizeof(uint32_t) + sizeof(uint64_t) : 0);
    const size_t rows = pgb_max(BATCH_BYTES / pgb_max(row_bytes, 1), 1);
    PGB_TRY(require_room(source, rows * row_bytes, predictor, error));

    source->batch_rows = rows;
    PGB_TRY(pgb_system_allocate(PGB_BLOCK_BYTES, &source->staging, error));
    PGB_TRY(open_cursor(&source->bins, schema->stride[PGB_SECTION_BINS], error));
    PGB_TRY(open_cursor(&source->offsets, schema->stride[PGB_SECTION_OFFSETS], error));
    PGB_TRY(PGB_NEW(batch->values, rows * cells, error));
    PGB_TRY(PGB_NEW(batch->base_margins, rows * schema->columns.base_margin_count, error));
    if (!sparse)
        return PGB_OK;
    PGB_TRY(PGB_NEW(source->row_starts, rows + 1, error));
    PGB_TRY(PGB_NEW(source->indices, rows * cells, error));
    batch->row_starts = source->row_starts;
    batch->indices = source->indices;
    return PGB_OK;
}

static pgb_status push_file(struct source *source, const char *path, struct pgb_page_range pages,
                            const struct pgb_predictor *predictor, pgb_error *error)
{
    struct pgb_pagefile *file = &source->file;
    const struct pgb_sink *sink = source->sink;
    PGB_TRY(pgb_pagefile_open(file, path, error));
    PGB_TRY(check_fit(file, predictor->model, error));
    PGB_TRY(pgb_category_map_open(&source->categories, &file->schema.columns,
                                  &predictor->model->columns, error));
    if (pages.first == 0)
        pgb_tell_of_unseen(&source->categories, &file->schema.columns, path, source->log);
    PGB_TRY(pgb_map_row(&source->map, &file->schema, 0, error));
    PGB_TRY(take_memory(source, predictor, error));
    if (sink->begin)
        PGB_TRY(sink->begin(sink->context, &file->schema.columns, error));
    for (uint64_t page = pages.first; page < pgb_min(pages.end, file->page_count); page++)
        PGB_TRY(push_page(source, page, error));
    return flush(source, error);
}

pgb_status pgb_read_binned(const char *path, struct pgb_page_range pages,
                           const struct pgb_predictor *predictor, const struct pgb_sink *sink,
                           const struct pgb_log *log, pgb_error *error)
{
    struct source source = {.sink = sink, .log = log, .batch.source = path};
    const pgb_status status = push_file(&source, path, pages, predictor, error);
    pgb_pagefile_close(&source.file);
    pgb_category_map_close(&source.categories);
    free(source.staging);
    free(source.bins.memory);
    free(source.offsets.memory);
    free(source.map.features);
    free(source.batch.values);
    free(source.batch.base_margins);
    free(source.row_starts);
    free(source.indices);
    return status;
}
