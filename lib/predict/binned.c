/* Page files as input to prediction, a block at a time, so that the size of a page costs nothing.
 */
#include "base/system.h"
#include "pagefile/reader.h"
#include "predict/predictor.h"

enum {
    BATCH_CELLS = 1 << 18
};

/* A row can straddle two blocks, so what is left of one is moved to just before the next:
 *
 *     memory:  | staging | room for a row | block |
 */
struct source {
    struct pgb_pagefile file;
    const struct pgb_sink *sink;
    void *memory;
    uint8_t *block;
    struct pgb_batch batch;
};

static size_t batch_rows(size_t features)
{
    return pgb_divide_up(BATCH_CELLS, features);
}

static uint64_t block_offset(uint64_t row_bytes)
{
    return PGB_BLOCK_BYTES + pgb_round_up(row_bytes, PGB_SECTOR_BYTES);
}

uint64_t pgb_binned_bytes(uint32_t features)
{
    return block_offset(features) + PGB_BLOCK_BYTES +
           batch_rows(features) * features * sizeof(float) +
           pgb_schema_bytes(features, PGB_BYTE_VALUES);
}

static pgb_status check_fit(const struct pgb_pagefile *file, const struct pgb_model *model,
                            pgb_error *error)
{
    const struct pgb_schema *schema = &file->schema;
    bool fits = schema->columns.feature_count == model->columns.feature_count &&
                pgb_columns_first_difference(&schema->columns, &model->columns) == PGB_NO_COLUMN;
    for (size_t i = 0; fits && i < model->node_count; i++) {
        pgb_model_pace(model, i);
        const struct pgb_node *node = &model->nodes[i];
        if (!node->left)
            continue;
        const float *cuts = pgb_schema_cuts(schema, node->feature);
        fits = cuts[pgb_find_bin(cuts, schema->fields[node->feature].bins, node->value)] ==
               node->value;
    }
    if (fits)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has other features or cuts than the model was trained on; pack it again "
                    "with --like, or give its text file",
                    file->file.name);
}

static void decode_row(const struct pgb_schema *schema, const uint8_t *bins, float *values)
{
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const uint32_t code = pgb_read_code(bins, field.first_bit, field.bits);
        values[feature] = code < field.bins ? pgb_schema_cuts(schema, feature)[code] : NAN;
    }
}

static pgb_status flush(struct source *source, pgb_error *error)
{
    if (source->batch.rows > 0)
        PGB_TRY(source->sink->take(source->sink->context, &source->batch, error));
    source->batch.rows = 0;
    return PGB_OK;
}

/* A page's blocks of bins come first, and its others are not read. */
static pgb_status push_page(struct source *source, uint64_t page, pgb_error *error)
{
    const struct pgb_pagefile *file = &source->file;
    const size_t features = file->schema.columns.feature_count;
    const size_t stride = file->schema.stride[PGB_SECTION_BINS];
    const struct pgb_block *next = &file->blocks[file->pages[page].first_block];
    struct pgb_batch *batch = &source->batch;
    uint8_t *bins = source->block;
    size_t left = 0;
    for (uint32_t row = 0; row < file->pages[page].rows; row++, bins += stride, left -= stride) {
        for (; left < stride; left += next++->raw_bytes) {
            bins = memmove(source->block - left, bins, left);
            PGB_TRY(pgb_read_block(file, page, next, source->block, source->memory, error));
        }
        decode_row(&file->schema, bins, batch->values + batch->rows++ * features);
        if (batch->rows == batch_rows(features))
            PGB_TRY(flush(source, error));
    }
    return PGB_OK;
}

static pgb_status push_file(struct source *source, const char *path,
                            const struct pgb_predictor *predictor, pgb_error *error)
{
    struct pgb_pagefile *file = &source->file;
    PGB_TRY(pgb_pagefile_open(file, path, error));
    PGB_TRY(check_fit(file, predictor->model, error));
    PGB_TRY(pgb_predictor_require_index(predictor, pgb_pagefile_index_bytes(file), path, error));
    const size_t features = file->schema.columns.feature_count;
    const uint64_t offset = block_offset(file->schema.stride[PGB_SECTION_BINS]);
    PGB_TRY(pgb_system_allocate(offset + PGB_BLOCK_BYTES, &source->memory, error));
    source->block = (uint8_t *)source->memory + offset;
    PGB_TRY(PGB_NEW(source->batch.values, batch_rows(features) * features, error));
    for (uint64_t page = 0; page < file->page_count; page++)
        PGB_TRY(push_page(source, page, error));
    return flush(source, error);
}

pgb_status pgb_read_binned(const char *path, const struct pgb_predictor *predictor,
                           const struct pgb_sink *sink, pgb_error *error)
{
    struct source source = {.sink = sink};
    const pgb_status status = push_file(&source, path, predictor, error);
    pgb_pagefile_close(&source.file);
    free(source.memory);
    free(source.batch.values);
    return status;
}
