/* Reads a data set's pages as input to prediction, one page at a time, and only the columns that
 * the model splits on. A file with any sparse feature yields sparse batches. */
#include "pagefile/features.h"
#include "pagefile/loader.h"
#include "predict/ids.h"
#include "predict/predictor.h"

enum {
    BATCH_BYTES = 1 << 20,
    TYPICAL_FEATURES = 4096,
    TYPICAL_PAGE_BYTES = 2 << 20, /* reserved for reading a page; a larger one needs spare budget */
    INDEX_BYTES = 1 << 20,        /* reserved for a file's index; enough for 16,000 pages */
};

/* For each feature: its column in `columns`, and its place in the two feature maps and the row map.
 */
#define MAP_FEATURE_BYTES (sizeof(struct pgb_column) + 3 * sizeof(uint32_t))

struct reader {
    const struct pgb_pagefile *file;
    const struct pgb_predictor *predictor;
    const struct pgb_params *params;
    const struct pgb_sink *sink;

    /* The file may have more features than the model. `columns` is a shallow copy of its columns
     * without those, apart from `columns.features`, which is a heap array of shallow copies. */
    struct pgb_columns columns;
    uint32_t *file_feature;  /* for each of the model's features */
    uint32_t *model_feature; /* for each of the file's; PGB_NO_COLUMN if the model lacks it */
    uint8_t *split_features; /* a mask of the file's features that the model splits on */

    struct pgb_page_loader loader;
    uint8_t *bins;     /* the packed fields of up to `batch_rows` rows */
    uint32_t *entries; /* the sparse entries of one row */

    struct pgb_kept_ids ids;
    size_t id_bytes; /* of the batch */
    struct pgb_row_map map;
    struct pgb_category_map categories;

    struct pgb_batch batch;
    uint64_t *row_starts;
    uint32_t *indices;
    size_t batch_rows;
    size_t batch_cells; /* a sparse batch ends early if another row might not fit in these */
};

/* Assumes dense features and at most TYPICAL_FEATURES columns. Category names count twice, because
 * they are copied out of the file's header. */
uint64_t pgb_binned_bytes(const struct pgb_columns *columns)
{
    const uint64_t usual = pgb_min(columns->feature_count, TYPICAL_FEATURES);
    return INDEX_BYTES + TYPICAL_PAGE_BYTES + BATCH_BYTES + 2 * pgb_columns_level_bytes(columns) +
           usual * (PGB_SCHEMA_FEATURE_BYTES + MAP_FEATURE_BYTES + PGB_BYTE_VALUES * sizeof(float));
}

static pgb_status map_features(struct reader *reader, const uint8_t *selected, pgb_error *error)
{
    const struct pgb_columns *all = &reader->file->schema.columns;
    struct pgb_columns *columns = &reader->columns;
    *columns = *all;
    columns->feature_count = 0;
    PGB_TRY(PGB_NEW(columns->features, all->feature_count, error));
    PGB_TRY(PGB_NEW(reader->file_feature, all->feature_count, error));
    PGB_TRY(PGB_NEW(reader->model_feature, all->feature_count, error));
    for (uint32_t feature = 0; feature < all->feature_count; feature++) {
        reader->model_feature[feature] = PGB_NO_COLUMN;
        if (!pgb_has_feature(selected, feature))
            continue;
        reader->model_feature[feature] = columns->feature_count;
        reader->file_feature[columns->feature_count] = feature;
        columns->features[columns->feature_count++] = all->features[feature];
    }
    return PGB_OK;
}

/* Leaves out the file's other features, if it has all the model's. */
static pgb_status select_features(struct reader *reader, pgb_error *error)
{
    uint8_t *selected = NULL;
    PGB_TRY(pgb_match_features(reader->file, &reader->predictor->model->columns, &selected, error));
    const pgb_status status = map_features(reader, selected, error);
    free(selected);
    return status;
}

/* Checks that the file has the model's parsing options and features, and a cut at each threshold. A
 * split on a feature without bins fails too, since packing may have discarded its values. Also
 * makes the mask of the features that are split on. */
static pgb_status check_matches_model(struct reader *reader, pgb_error *error)
{
    const struct pgb_pagefile *file = reader->file;
    const struct pgb_model *model = reader->predictor->model;
    const char *rule = pgb_columns_differing_option(&file->schema.columns, &model->columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s was packed with another %s than the model was trained with; pack it "
                        "again with @{like}, or give its text file",
                        file->file.name, rule);
    PGB_TRY(PGB_NEW(reader->split_features, pgb_feature_mask_bytes(&file->schema), error));
    bool fits = pgb_same_features(&reader->columns, &model->columns);
    for (size_t i = 0; fits && i < model->node_count; i++) {
        pgb_model_trim_memory(model, i);
        const struct pgb_node *node = &model->nodes[i];
        if (!node->left)
            continue;
        const uint32_t feature = reader->file_feature[node->feature];
        fits = node->category_count > 0 || pgb_schema_has_cut(&file->schema, feature, node->value);
        pgb_add_feature(reader->split_features, feature);
    }
    if (fits)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has other features or cuts than the model was trained on; pack it again "
                    "@{like} the model, or give its text file",
                    file->file.name);
}

/* `feature` is the file's number for it. */
static float decode_bin(const struct reader *reader, uint32_t feature, uint32_t code)
{
    const struct pgb_schema *schema = &reader->file->schema;
    const struct pgb_field field = schema->fields[feature];
    if (code >= field.bins)
        return NAN;
    if (!field.categorical)
        return pgb_schema_cuts(schema, feature)[code];
    const uint32_t category =
        pgb_map_category(&reader->categories, reader->model_feature[feature], code);
    return category == PGB_NO_CATEGORY ? NAN : (float)category;
}

static void decode_sparse(struct reader *reader, const struct pgb_unpacking *job, uint32_t page_row,
                          const uint8_t *row)
{
    const uint32_t count = (uint32_t)pgb_min(pgb_entries_between(job, page_row, page_row + 1),
                                             reader->file->schema.layout.row_entries);
    pgb_merge_entries(job, page_row, reader->entries, count);
    struct pgb_cell_iterator walk = {
        .map = &reader->map, .row = row, .entries = {reader->entries, count}};
    uint64_t cell = reader->row_starts[reader->batch.rows];
    while (pgb_next_cell(&walk)) {
        if (reader->model_feature[walk.feature] == PGB_NO_COLUMN)
            continue;
        reader->indices[cell] = reader->model_feature[walk.feature];
        reader->batch.values[cell++] = decode_bin(reader, walk.feature, walk.code);
    }
    reader->row_starts[reader->batch.rows + 1] = cell;
}

static void decode_dense(struct reader *reader, const uint8_t *row)
{
    const uint32_t count = reader->columns.feature_count;
    float *values = reader->batch.values + reader->batch.rows * count;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t feature = reader->file_feature[i];
        const struct pgb_field field = reader->file->schema.fields[feature];
        values[i] = decode_bin(reader, feature, pgb_read_code(row, field.first_bit, field.bits));
    }
}

static pgb_status flush(struct reader *reader, pgb_error *error)
{
    if (reader->batch.rows > 0)
        PGB_TRY(reader->sink->take(reader->sink->context, &reader->batch, error));
    reader->batch.rows = 0;
    reader->id_bytes = 0;
    return PGB_OK;
}

static bool batch_is_full(const struct reader *reader)
{
    const size_t longest = reader->map.packed_count + reader->file->schema.layout.row_entries;
    return reader->batch.rows == reader->batch_rows || reader->id_bytes >= PGB_KEPT_BLOCK_BYTES ||
           (reader->row_starts &&
            reader->row_starts[reader->batch.rows] + longest > reader->batch_cells);
}

static pgb_status read_page(struct reader *reader, uint64_t page, pgb_error *error)
{
    const struct pgb_schema *schema = &reader->file->schema;
    const size_t margin_bytes = schema->stride[PGB_SECTION_OFFSETS];
    struct pgb_batch *batch = &reader->batch;
    struct pgb_unpacking job;
    PGB_TRY(pgb_load_page(&reader->loader, page, &job, error));
    if (reader->ids.list) {
        PGB_TRY(flush(reader, error)); /* the next file's ids may have other types */
        PGB_TRY(pgb_kept_ids_start_page(&reader->ids, reader->file, page, error));
    }
    job.layout.row_entries = 0; /* only the fields are unpacked, so that no row needs padding */
    const uint8_t *margins =
        job.page + pgb_section_offset(schema, job.page_rows, PGB_SECTION_OFFSETS);
    for (uint32_t row = 0; row < job.page_rows; row++) {
        if (row % reader->batch_rows == 0) {
            job.first_row = row;
            pgb_unpack_rows(&job, (uint32_t)pgb_min(reader->batch_rows, job.page_rows - row),
                            reader->bins);
        }
        const uint8_t *fields =
            reader->bins + (size_t)(row - job.first_row) * job.layout.packed_bytes;
        if (reader->row_starts)
            decode_sparse(reader, &job, row, fields);
        else
            decode_dense(reader, fields);
        memcpy((uint8_t *)batch->base_margins + batch->rows++ * margin_bytes,
               margins + row * margin_bytes, margin_bytes);
        PGB_TRY(pgb_kept_ids_read_row(&reader->ids, &reader->id_bytes, error));
        if (batch_is_full(reader))
            PGB_TRY(flush(reader, error));
    }
    return PGB_OK;
}

static pgb_status check_budget(const struct reader *reader, uint64_t batch_bytes, pgb_error *error)
{
    const struct pgb_predictor *predictor = reader->predictor;
    const struct pgb_pagefile *file = reader->file;
    const uint32_t features = file->schema.columns.feature_count;
    /* Each id takes a reader, and as much again in the sink's queue. */
    const uint64_t bytes = pgb_pagefile_held_bytes(file) + features * MAP_FEATURE_BYTES +
                           reader->categories.held_bytes + pgb_page_loader_bytes(file, 1) +
                           2 * PGB_KEPT_READER_BYTES * reader->ids.count +
                           (reader->ids.view ? pgb_base_file(file)->max_page_rows : 0) +
                           batch_bytes;
    const uint64_t planned = pgb_binned_bytes(&file->schema.columns) - INDEX_BYTES;
    const uint64_t extra = bytes - pgb_min(bytes, planned);
    const struct pgb_sink *sink = reader->sink;
    const uint64_t budget = pgb_predictor_host_budget(predictor);
    const uint64_t in_plans = budget - pgb_predictor_spare_bytes(predictor);
    const uint64_t used = sink->spare_bytes ? budget - sink->spare_bytes(sink->context) : in_plans;
    if (used + extra <= budget + INDEX_BYTES)
        return PGB_OK;
    /* The batches take part of any increase, up to their full size. So does a model that does not
     * fit. */
    const bool model_may_grow = pgb_model_is_on_scratch(predictor->model) ||
                                predictor->node_capacity < predictor->total_nodes ||
                                pgb_explains(predictor);
    const uint64_t device_batches = (predictor->backend->is_gpu ? 128 : 48) * PGB_MIB;
    const uint64_t batches = pgb_min(16 * extra, device_batches * predictor->plan.host_sharers);
    uint64_t suggested = (model_may_grow ? 2 * used + 4 * extra : used + extra) + batches;
    if (used > in_plans)
        suggested += suggested / 3; /* the sink's output may take a quarter */
    return PGB_FAIL(
        error, PGB_ERROR_MEMORY,
        "a host budget of %s has no room for a page and the index of %s; give @{host_memory=%s}, "
        "or pack it with a smaller @{page_size}",
        pgb_size_text(budget).text, file->file.name, pgb_size_text(suggested).text);
}

static pgb_status allocate_buffers(struct reader *reader, pgb_error *error)
{
    const struct pgb_schema *schema = &reader->file->schema;
    struct pgb_batch *batch = &reader->batch;
    const bool sparse = reader->map.packed_count < schema->columns.feature_count;
    const size_t cell_bytes = sizeof(float) + (sparse ? sizeof(uint32_t) : 0);
    const size_t longest = reader->map.packed_count + schema->layout.row_entries;
    const size_t mean =
        reader->map.packed_count + schema->wide_columns +
        pgb_divide_up(reader->file->entries, pgb_max(pgb_pagefile_own_rows(reader->file), 1));
    const size_t row_bytes = schema->layout.packed_bytes + schema->stride[PGB_SECTION_OFFSETS] +
                             (sparse ? sizeof(uint64_t) : 0);
    const size_t rows = pgb_max(BATCH_BYTES / (row_bytes + mean * cell_bytes), 1);
    const size_t cells = (rows - 1) * mean + longest;
    PGB_TRY(check_budget(reader,
                         rows * row_bytes + cells * cell_bytes +
                             schema->layout.row_entries * sizeof(uint32_t),
                         error));

    reader->batch_rows = rows;
    reader->batch_cells = cells;
    PGB_TRY(pgb_page_loader_open(&reader->loader, reader->file, reader->split_features, 1, error));
    PGB_TRY(PGB_NEW(reader->bins, rows * schema->layout.packed_bytes, error));
    PGB_TRY(PGB_NEW(batch->values, cells, error));
    PGB_TRY(PGB_NEW(batch->base_margins, rows * schema->columns.base_margin_count, error));
    if (!sparse)
        return PGB_OK;
    PGB_TRY(PGB_NEW(reader->entries, schema->layout.row_entries, error));
    PGB_TRY(PGB_NEW(reader->row_starts, rows + 1, error));
    PGB_TRY(PGB_NEW(reader->indices, cells, error));
    batch->row_starts = reader->row_starts;
    batch->indices = reader->indices;
    return PGB_OK;
}

static pgb_status read_pages(struct reader *reader, struct pgb_page_range pages, pgb_error *error)
{
    const struct pgb_pagefile *file = reader->file;
    const struct pgb_sink *sink = reader->sink;
    PGB_TRY(select_features(reader, error));
    PGB_TRY(check_matches_model(reader, error));
    PGB_TRY(pgb_category_map_open(&reader->categories, &reader->columns,
                                  &reader->predictor->model->columns, error));
    if (pages.first == 0)
        pgb_report_unseen_categories(&reader->categories, &reader->columns, file->file.name,
                                     &reader->params->log);
    PGB_TRY(pgb_map_row(&reader->map, &file->schema, error));
    PGB_TRY(pgb_kept_ids_open(&reader->ids, file, reader->params->text.id, sink, error));
    PGB_TRY(allocate_buffers(reader, error));
    if (sink->begin)
        PGB_TRY(sink->begin(sink->context, &reader->columns, error));
    for (uint64_t page = pages.first; page < pgb_min(pages.end, file->page_count); page++)
        PGB_TRY(read_page(reader, page, error));
    return flush(reader, error);
}

pgb_status pgb_read_binned(const struct pgb_pagefile *file, struct pgb_page_range pages,
                           const struct pgb_predictor *predictor, const struct pgb_params *params,
                           const struct pgb_sink *sink, pgb_error *error)
{
    struct reader reader = {.file = file,
                            .predictor = predictor,
                            .params = params,
                            .sink = sink,
                            .batch.source = file->file.name};
    const pgb_status status = read_pages(&reader, pages, error);
    pgb_kept_ids_close(&reader.ids);
    pgb_page_loader_close(&reader.loader);
    pgb_category_map_close(&reader.categories);
    free(reader.columns.features);
    free(reader.file_feature);
    free(reader.model_feature);
    free(reader.split_features);
    free(reader.bins);
    free(reader.entries);
    free(reader.map.features);
    free(reader.batch.values);
    free(reader.batch.base_margins);
    free(reader.row_starts);
    free(reader.indices);
    return status;
}
