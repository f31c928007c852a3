/* Page files as input to prediction. */
#include "base/system.h"
#include "pagefile/reader.h"
#include "predict/predictor.h"

enum {
    BATCH_CELLS = 1 << 18,
    READ_THREADS = 2,
    READ_DEPTH = 8,
};

struct source {
    struct pgb_pagefile file;
    struct pgb_reader *reader;
    void *memory; /* a page's image, then the reader's staging */
    struct pgb_batch batch;
};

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

static pgb_status push_pages(struct source *source, const struct pgb_sink *sink, pgb_error *error)
{
    const struct pgb_schema *schema = &source->file.schema;
    const size_t features = schema->columns.feature_count;
    const size_t batch_rows = pgb_divide_up(BATCH_CELLS, features);
    struct pgb_batch *batch = &source->batch;
    PGB_TRY(PGB_NEW(batch->values, batch_rows * features, error));
    for (uint64_t page = 0; page < source->file.page_count; page++) {
        struct pgb_read read = {.page = page, .image = source->memory};
        pgb_reader_request(source->reader, &read);
        PGB_TRY(pgb_reader_await(source->reader, &read, error));
        const uint8_t *bins = read.image;
        for (size_t left = source->file.pages[page].rows; left > 0; left -= batch->rows) {
            batch->rows = pgb_min(batch_rows, left);
            for (size_t row = 0; row < batch->rows; row++, bins += schema->stride[PGB_SECTION_BINS])
                decode_row(schema, bins, batch->values + row * features);
            PGB_TRY(sink->take(sink->context, batch, error));
        }
    }
    return PGB_OK;
}

static pgb_status open_source(struct source *source, const char *path,
                              const struct pgb_predictor *predictor, pgb_error *error)
{
    struct pgb_pagefile *file = &source->file;
    PGB_TRY(pgb_pagefile_open(file, path, error));
    PGB_TRY(check_fit(file, predictor->model, error));
    const uint64_t image_bytes =
        pgb_image_offset(&file->schema, file->most_page_rows, PGB_SECTION_COUNT);
    const uint64_t bytes = image_bytes + pgb_reader_staging_bytes(file, READ_DEPTH);
    PGB_TRY(
        pgb_predictor_require_spare(predictor, bytes + pgb_pagefile_held_bytes(file), path, error));
    PGB_TRY(pgb_system_allocate(bytes, &source->memory, error));
    return pgb_reader_create(file, READ_THREADS, READ_DEPTH,
                             (uint8_t *)source->memory + image_bytes, &source->reader, error);
}

pgb_status pgb_read_binned(const char *path, const struct pgb_predictor *predictor,
                           const struct pgb_sink *sink, pgb_error *error)
{
    struct source source = {0};
    pgb_status status = open_source(&source, path, predictor, error);
    if (status == PGB_OK)
        status = push_pages(&source, sink, error);
    pgb_reader_free(source.reader);
    pgb_pagefile_close(&source.file);
    free(source.memory);
    free(source.batch.values);
    return status;
}
