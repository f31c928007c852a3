/* Turns a caller's rows into the batches that packing takes. */
#include "api/packer.h"
#include "binning/check.h"

enum {
    ROWS_BETWEEN_CANCELS = 1 << 20
};

static const char SOURCE[] = "the data";

static pgb_status check_like(const struct pgb_columns *columns, const pgb_data *data,
                             pgb_error *error)
{
    const struct pgb_pagefile *like = &data->pagefile;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        if (columns->features[feature].categorical && !like->schema.fields[feature].categorical)
            return pgb_refuse_option("--categorical", like, error);
    if (columns->label.categorical && !pgb_is_model(data) &&
        !pgb_same_levels(&columns->label.levels, &like->schema.columns.label.levels))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the classes are not those of the training data; name all of its classes, "
                        "or none");
    const uint32_t feature = pgb_columns_first_difference(columns, &like->schema.columns);
    if (feature == PGB_NO_COLUMN)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "feature %u is '%.60s' here and '%.60s' in the training data; give the same "
                    "features in the same order",
                    feature, columns->features[feature].name,
                    like->schema.columns.features[feature].name);
}

static pgb_status begin(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    struct pgb_columns *columns = &packer->columns;
    const size_t margins = rows->base_margins ? rows->base_margins_a_row : 0;
    if (rows->base_margins && (margins < 1 || margins > PGB_MAX_OUTPUTS))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a row cannot have %zu base margins; set base_margins_a_row to the outputs",
                        margins);
    if (packer->packing.like)
        PGB_TRY(check_like(columns, packer->packing.like, error));
    if (rows->upper_labels)
        columns->upper_label.position = columns->table_width++;
    if (rows->groups)
        columns->group.position = columns->table_width++;
    PGB_TRY(pgb_columns_add_base_margins(columns, (uint32_t)margins, error));
    for (size_t output = 0; output < margins; output++)
        columns->base_margins[output].position = columns->table_width++;
    PGB_TRY(pgb_packing_begin(&packer->packing, columns, error));
    pgb_columns_close(columns);
    return PGB_OK;
}

static float *from_row(const float *values, size_t row, size_t width)
{
    return values ? (float *)values + row * width : NULL;
}

static pgb_status add_rows(struct pgb_packer *packer, const pgb_row_batch *rows, size_t first,
                           size_t count, pgb_error *error)
{
    const struct pgb_columns *columns = &packer->data->pagefile.schema.columns;
    struct pgb_record record = {.source = SOURCE, .typed = true};
    const struct pgb_spot spot = {.record = &record};
    for (size_t row = 0; rows->groups && row < count; row++) {
        record.line = packer->packing.spool.rows + row;
        PGB_TRY(pgb_add_group_id(&packer->group_ids, rows->groups[first + row], &spot,
                                 &packer->params, &packer->starts_group[row], error));
    }
    struct pgb_batch batch = {
        .rows = count,
        .values = from_row(rows->values, first, rows->row_starts ? 0 : columns->feature_count),
        .labels = from_row(rows->labels, first, 1),
        .row_starts = rows->row_starts ? rows->row_starts + first : NULL,
        .indices = rows->indices,
        .weights = from_row(rows->weights, first, 1),
        .upper_labels = from_row(rows->upper_labels, first, 1),
        .base_margins = from_row(rows->base_margins, first, columns->base_margin_count),
        .starts_group = packer->starts_group,
        .source = SOURCE,
    };
    pgb_group_ids_describe(&packer->group_ids, &batch);
    if (!columns->label.categorical)
        pgb_totals_add(&packer->totals, &batch);
    return pgb_packing_add(&packer->packing, &batch, error);
}

pgb_status pgb_packer_check_rows(struct pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(pgb_totals_end(&packer->totals, error));
    return pgb_group_ids_finish(&packer->group_ids, &packer->params, error);
}

pgb_status pgb_packer_add(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    const struct pgb_columns *columns = &packer->data->pagefile.schema.columns;
    if (packer->packing.spool.rows == 0)
        PGB_TRY(begin(packer, rows, error));
    PGB_TRY(pgb_check_batch(columns, rows, packer->packing.spool.rows, error));
    const size_t step = rows->groups ? PGB_GROUPED_ROWS : ROWS_BETWEEN_CANCELS;
    for (size_t first = 0; first < rows->rows; first += step) {
        PGB_TRY(pgb_check_cancel(&packer->params.cancel, error));
        PGB_TRY(add_rows(packer, rows, first, pgb_min(step, rows->rows - first), error));
    }
    return PGB_OK;
}
