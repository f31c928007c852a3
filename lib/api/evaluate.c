/* The public calls that score a saved model, and that tell which rows a split holds out. */
#include "api/select.h"
#include "base/output.h"
#include "train/trainer.h"
#include "view/index.h"

/* A test set often has no weights on purpose, but a model's margins mean nothing without its base
 * margins. */
static pgb_status check_columns(const pgb_params *params, const struct pgb_columns *trained,
                                const struct pgb_pagefile *file, pgb_error *error)
{
    if (trained->base_margin_count > 0 && file->schema.columns.base_margin_count == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model was trained with base margins, and %s has none; give the data a "
                        "@{base_margin}",
                        file->file.name);
    if (trained->weight.name && file->schema.stride[PGB_SECTION_WEIGHTS] == 0)
        pgb_warn(&params->log,
                 "the model was trained with the weights '%.200s', which the data lacks, so every "
                 "row counts the same",
                 trained->weight.name);
    return PGB_OK;
}

static pgb_status score(const pgb_params *params, const pgb_model *model, const pgb_data *data,
                        pgb_score_fn *receive, void *context, pgb_error *error)
{
    struct pgb_trainer *trainer = NULL;
    double scores[PGB_MAX_METRICS];
    PGB_TRY(check_columns(params, &model->columns, &data->pagefile, error));
    struct pgb_params on_first = *params; /* one pass is not worth dividing among devices */
    pgb_params_set_device(&on_first, params->device);
    PGB_TRY(pgb_trainer_create_on(&on_first, model, pgb_device_open, &trainer, error));
    const pgb_status status = pgb_trainer_evaluate(trainer, &data->pagefile, scores, error);
    const struct pgb_metric_list *metrics = &trainer->params.eval_metric;
    for (size_t i = 0; status == PGB_OK && i < metrics->count; i++)
        receive(context, metrics->items[i].name, scores[i]);
    pgb_trainer_free(trainer);
    return status;
}

pgb_status pgb_evaluate(const pgb_params *params, const pgb_model *model, const pgb_data *data,
                        pgb_score_fn *receive, void *context, pgb_error *error)
{
    PGB_TRY(pgb_require_one_process(params, "scoring a saved model", error));
    PGB_TRY(pgb_require_table(data, error));
    pgb_data *selected = NULL;
    pgb_status status = pgb_select_as_trained(params, data, &model->columns, &selected, error);
    if (status == PGB_OK)
        status = score(params, model, selected, receive, context, error);
    pgb_data_free(selected);
    return status;
}

/* The header waits for the first score, so that a failure prints nothing. */
struct score_table {
    struct pgb_lines lines;
    struct pgb_log log;
    bool has_header;
};

static void put_score(void *context, const char *metric, double value)
{
    struct score_table *table = context;
    if (!table->has_header)
        pgb_lines_put(&table->lines, "metric,value");
    table->has_header = true;
    pgb_note(&table->log, "%s,%s", metric, pgb_double_text(value).text);
}

pgb_status pgb_evaluate_csv(const pgb_params *params, const pgb_model *model, const pgb_data *data,
                            const char *path, pgb_error *error)
{
    struct score_table table = {.log = {.write = pgb_lines_put, .context = &table.lines}};
    pgb_lines_start(&table.lines, path, error);
    const pgb_status status = table.lines.status == PGB_OK
                                  ? pgb_evaluate(params, model, data, put_score, &table, error)
                                  : PGB_OK;
    if (status != PGB_OK)
        table.lines.status = status;
    return pgb_lines_finish(&table.lines);
}

pgb_status pgb_data_folds(const pgb_params *params, const pgb_data *data, int for_cv, int8_t *folds,
                          pgb_error *error)
{
    PGB_TRY(pgb_require_table(data, error));
    if (!for_cv && !pgb_holds_out(params))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "no rows are held out; give @{holdout} or @{holdout_from}");
    struct pgb_folds split = {0};
    pgb_status status = pgb_folds_open(&split, params, &data->pagefile,
                                       for_cv ? (uint32_t)params->folds : 1, error);
    if (status == PGB_OK)
        status =
            pgb_read_parts(&split, &(uint64_t){0}, data->pagefile.rows, (uint8_t *)folds, error);
    for (uint64_t row = 0; status == PGB_OK && row < data->pagefile.rows; row++)
        folds[row]--; /* fold f holds out part f + 1 */
    pgb_folds_close(&split);
    return status;
}
