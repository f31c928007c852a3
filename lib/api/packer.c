/* Packing rows that the caller holds in memory. */
#include <inttypes.h>

#include "binning/pack.h"

struct pgb_packer {
    struct pgb_params params; /* without its texts */
    struct pgb_output output;
    pgb_data *like;
    struct pgb_pagefile pagefile;
    struct pgb_packing packing;
    bool ended; /* by finishing, or by a failure */
};

static pgb_status check_like(const struct pgb_pagefile *like, const struct pgb_params *params,
                             size_t features, pgb_error *error)
{
    if (like->schema.columns.feature_count != features)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has %u features, not %zu; give rows like its own", like->file.name,
                        like->schema.columns.feature_count, features);
    return pgb_check_max_bin(params, like, error);
}

/* The table is taken to be the features, then the label, then the weight. */
static pgb_status begin(struct pgb_packer *packer, const struct pgb_params *params,
                        uint32_t features, bool weighted, pgb_error *error)
{
    struct pgb_columns columns = {0};
    PGB_TRY(pgb_columns_create(&columns, features, error));
    columns.label.position = columns.table_width++;
    if (weighted)
        columns.weight.position = columns.table_width++;
    packer->packing =
        (struct pgb_packing){.params = params,
                             .like = packer->like ? &packer->like->pagefile.schema : NULL,
                             .pagefile = &packer->pagefile,
                             .outruns_disk = true};
    const pgb_status status = pgb_packing_begin(&packer->packing, &columns, error);
    pgb_columns_close(&columns);
    packer->params = *params;
    packer->params.text = (struct pgb_texts){0};
    packer->packing.params = &packer->params;
    return status;
}

static pgb_status set_up(struct pgb_packer *packer, const struct pgb_params *params,
                         size_t features, bool weighted, const char *path, pgb_error *error)
{
    if (features < 1 || features > PGB_MAX_COLUMNS - 2)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "rows cannot have %zu features; give from 1 to %d",
                        features, PGB_MAX_COLUMNS - 2);
    PGB_TRY(pgb_open_page_output(&packer->output, path, error));
    if (params->text.like) {
        PGB_TRY(pgb_data_load(params->text.like, &packer->like, error));
        PGB_TRY(check_like(&packer->like->pagefile, params, features, error));
    }
    return begin(packer, params, (uint32_t)features, weighted, error);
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

static pgb_status check_rows(const struct pgb_packer *packer, const struct pgb_batch *batch,
                             pgb_error *error)
{
    const bool weighted = pgb_columns_have_weight(&packer->pagefile.schema.columns);
    if (batch->rows > 0 &&
        (!batch->values || !batch->labels || weighted != (batch->weights != NULL)))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a batch needs values, labels and %s weights",
                        weighted ? "also" : "no");
    for (size_t row = 0; row < batch->rows; row++) {
        const bool bad_label = !isfinite(batch->labels[row]);
        if (bad_label || (weighted && !(isfinite(batch->weights[row]) && batch->weights[row] >= 0)))
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "row %" PRIu64 ": the %s; correct it, or leave the row out",
                            packer->packing.spool.rows + row,
                            bad_label ? "label is not finite" : "weight is negative or not finite");
    }
    return PGB_OK;
}

pgb_status pgb_packer_push(pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error)
{
    PGB_TRY(enter(packer, error));
    if (rows->size < offsetof(pgb_row_batch, row_starts))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_row_batch.size to its sizeof");
    const struct pgb_batch batch = {
        .rows = rows->rows,
        .values = (float *)rows->values,
        .labels = (float *)rows->labels,
        .weights = (float *)rows->weights,
        .source = "the batch",
    };
    PGB_TRY(check_rows(packer, &batch, error));
    PGB_TRY(pgb_packing_add(&packer->packing, &batch, error));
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
