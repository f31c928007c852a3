/* Packing rows that the caller holds in memory. */
#include "base/number.h"
#include "binning/check.h"
#include "binning/pack.h"

enum {
    GROUPED_ROWS = 1 << 15
};

struct pgb_packer {
    struct pgb_params params; /* with no text but its own copy of `scratch` */
    struct pgb_output output;
    pgb_data *like;
    struct pgb_columns columns; /* until the first rows complete them */
    struct pgb_pagefile pagefile;
    struct pgb_packing packing;
    bool ended; /* by finishing, or by a failure */

    uint64_t last_group;
    bool starts_group[GROUPED_ROWS];
};

static pgb_status mark_categorical(struct pgb_packer *packer, const char *list, pgb_error *error)
{
    const struct pgb_pagefile *like = packer->like ? &packer->like->pagefile : NULL;
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        length = strcspn(list, ",");
        uint64_t feature = 0;
        if (!pgb_parse_count(list, length, &feature) || feature >= packer->columns.feature_count)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "categorical names '%.*s'; for a packer, list features by their "
                            "indices, from 0 to %u",
                            (int)length, list, packer->columns.feature_count - 1);
        if (like && !like->schema.fields[feature].categorical)
            return pgb_refuse_option("--categorical", like, error);
        packer->columns.features[feature].categorical = true;
    }
    return PGB_OK;
}

static pgb_status load_like(struct pgb_packer *packer, const char *path, size_t features,
                            pgb_error *error)
{
    PGB_TRY(pgb_data_load(path, &packer->like, error));
    packer->packing.like = &packer->like->pagefile.schema;
    const uint32_t wanted = packer->packing.like->columns.feature_count;
    if (features != wanted)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has %u features, not %zu; give rows like its own", path, wanted,
                        features);
    return PGB_OK;
}

static pgb_status keep_params(struct pgb_packer *packer, const struct pgb_params *params,
                              pgb_error *error)
{
    const char *scratch = pgb_scratch_folder(params->text.scratch);
    packer->params = *params;
    packer->params.text = (struct pgb_texts){0};
    packer->packing = (struct pgb_packing){
        .params = &packer->params, .pagefile = &packer->pagefile, .outruns_disk = true};
    return pgb_set_text(&packer->params.text.scratch, scratch, strlen(scratch), error);
}

/* The table is taken to be the features, then the label, then the other columns. */
static pgb_status set_up(struct pgb_packer *packer, const struct pgb_params *params,
                         size_t features, bool weighted, const char *path, pgb_error *error)
{
    if (features < 1 || features > PGB_MAX_COLUMNS)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "rows cannot have %zu features; give from 1 to %d, by numbering only those "
                        "in use or by hashing them",
                        features, PGB_MAX_COLUMNS);
    if (pgb_params_given(params, "unseen_categories"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "unseen_categories cannot take effect on a packer, whose categories are "
                        "numbers; leave it out");
    PGB_TRY(keep_params(packer, params, error));
    PGB_TRY(pgb_open_page_output(&packer->output, path, error));
    if (params->text.like)
        PGB_TRY(load_like(packer, params->text.like, features, error));
    PGB_TRY(pgb_check_like(params, packer->like ? &packer->like->pagefile : NULL, error));

    struct pgb_columns *columns = &packer->columns;
    PGB_TRY(pgb_columns_create(columns, (uint32_t)features, error));
    columns->label.position = columns->table_width++;
    if (weighted)
        columns->weight.position = columns->table_width++;
    return mark_categorical(packer, params->text.categorical, error);
}

pgb_status pgb_packer_create(const pgb_params *params, size_t features, int weighted,
                             const char *path, pgb_packer **packer, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*packer, 1, error));
    const pgb_status status = set_up(*packer, params, features, weighted, path, error);
    if (status != PGB_OK) {
        pgb_packer_free(*packer);
        *packer = NULL;
    }
    return status;
}

void pgb_packer_free(pgb_packer *packer)
{
    if (!packer)
        return;
    pgb_packing_close(&packer->packing);
    pgb_pagefile_close(&packer->pagefile);
    pgb_columns_close(&packer->columns);
    free(packer->params.text.scratch);
    pgb_data_free(packer->like);
    pgb_output_close(&packer->output);
    free(packer);
}

/* Leaves the packer ended, so that only a call that succeeds has to say otherwise. */
static pgb_status enter(struct pgb_packer *packer, pgb_error *error)
{
    if (packer->ended)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the packer has finished or failed; free it and make another");
    packer->ended = true;
    return PGB_OK;
}

static pgb_status begin(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    struct pgb_columns *columns = &packer->columns;
    const size_t margins = rows->base_margins ? rows->base_margins_a_row : 0;
    if (rows->base_margins && (margins < 1 || margins > PGB_MAX_OUTPUTS))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a row cannot have %zu base margins; set base_margins_a_row to the outputs",
                        margins);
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
    const struct pgb_columns *columns = &packer->pagefile.schema.columns;
    for (size_t row = 0; rows->groups && row < count; row++) {
        packer->starts_group[row] = rows->groups[first + row] != packer->last_group;
        packer->last_group = rows->groups[first + row];
    }
    const struct pgb_batch batch = {
        .rows = count,
        .values = from_row(rows->values, first, rows->row_starts ? 0 : columns->feature_count),
        .labels = from_row(rows->labels, first, 1),
        .row_starts = rows->row_starts ? rows->row_starts + first : NULL,
        .indices = rows->indices,
        .weights = from_row(rows->weights, first, 1),
        .upper_labels = from_row(rows->upper_labels, first, 1),
        .base_margins = from_row(rows->base_margins, first, columns->base_margin_count),
        .starts_group = packer->starts_group,
        .source = "the batch",
    };
    return pgb_packing_add(&packer->packing, &batch, error);
}

static pgb_status push(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    const struct pgb_columns *columns = &packer->pagefile.schema.columns;
    if (packer->packing.spool.rows == 0)
        PGB_TRY(begin(packer, rows, error));
    PGB_TRY(pgb_check_batch(columns, rows, packer->packing.spool.rows, error));
    const size_t step = rows->groups ? GROUPED_ROWS : rows->rows;
    for (size_t first = 0; first < rows->rows; first += step)
        PGB_TRY(add_rows(packer, rows, first, pgb_min(step, rows->rows - first), error));
    return PGB_OK;
}

pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
    if (rows->size < offsetof(pgb_row_batch, row_starts))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_row_batch.size to its sizeof");
    pgb_row_batch whole = {0};
    memcpy(&whole, rows, pgb_min(rows->size, sizeof whole));
    if (whole.rows > 0)
        PGB_TRY(push(packer, &whole, error));
    packer->ended = false;
    return PGB_OK;
}

pgb_status pgb_packer_finish(pgb_packer *packer, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
    if (packer->packing.spool.rows == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA, "there are no rows; push some before finishing");
    PGB_TRY(pgb_packing_finish(&packer->packing, &packer->output.file, error));
    pgb_packing_close(&packer->packing);
    return pgb_output_commit(&packer->output, error);
}
