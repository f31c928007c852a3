/* Prediction from files to CSV. */
#include "base/number.h"
#include "binning/pack.h"
#include "predict/predictor.h"

enum {
    TEXT_NUMBERS = 1 << 14
};

struct printer {
    const struct pgb_predictor *predictor;
    struct pgb_columns like; /* borrowed from the model */
    const char *source;
    bool has_base_margins; /* in this file, and they count */
    struct pgb_output output;
    bool has_heading;
    float *predictions;
    char text[TEXT_NUMBERS * (PGB_FLOAT_CHARS + 1)];
};

/* It waits for the first rows, so that a file that is refused prints nothing. */
static pgb_status put_heading(struct printer *printer, pgb_error *error)
{
    if (printer->has_heading)
        return PGB_OK;
    printer->has_heading = true;
    return pgb_put_heading(&printer->output, printer->predictor, error);
}

/* A float's shortest text for 100000 has an exponent, which a node's number should not. */
static char *put_whole(char *text, float number)
{
    return number < 100000 ? pgb_put_float(text, number)
                           : text + sprintf(text, "%u", (unsigned)number);
}

static pgb_status put_numbers(struct printer *printer, size_t count, pgb_error *error)
{
    const struct pgb_predictor *predictor = printer->predictor;
    const bool whole = predictor->output == PGB_PREDICT_LEAF;
    for (size_t first = 0; first < count; first += TEXT_NUMBERS) {
        char *end = printer->text;
        for (size_t i = first; i < pgb_min(first + TEXT_NUMBERS, count); i++) {
            end = (whole ? put_whole : pgb_put_float)(end, printer->predictions[i]);
            *end++ = (i + 1) % predictor->width ? ',' : '\n';
        }
        PGB_TRY(
            pgb_output_put(&printer->output, printer->text, (size_t)(end - printer->text), error));
    }
    return PGB_OK;
}

static pgb_status put_classes(struct printer *printer, size_t count, pgb_error *error)
{
    for (size_t row = 0; row < count; row++) {
        const float number = printer->predictions[row];
        const char *name = pgb_model_class_name(printer->predictor->model, (size_t)number);
        PGB_TRY(
            pgb_put_cell(&printer->output, name ? name : pgb_float_text(number).text, '\n', error));
    }
    return PGB_OK;
}

static pgb_status begin_file(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct printer *printer = context;
    const struct pgb_predictor *predictor = printer->predictor;
    const uint32_t count = columns->base_margin_count;
    printer->has_base_margins = count > 0 && predictor->output != PGB_PREDICT_LEAF;
    if (printer->has_base_margins && count != predictor->forest.task.outputs)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has %u base margins a row, and the model needs %u; give --base-margin "
                        "a column an output",
                        printer->source, count, predictor->forest.task.outputs);
    return PGB_OK;
}

static pgb_status print_batch(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct printer *printer = context;
    const struct pgb_predictor *predictor = printer->predictor;
    if (printer->like.base_margin_count > 0 && !printer->has_base_margins)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has no base margins, and the model was trained from them; pack it "
                        "again with --like, or give its text file",
                        printer->source);
    const pgb_row_batch rows = {
        .rows = batch->rows,
        .values = batch->values,
        .row_starts = batch->row_starts,
        .indices = batch->indices,
        .base_margins = printer->has_base_margins ? batch->base_margins : NULL,
    };
    const bool labels = predictor->output == PGB_PREDICT_LABEL;
    PGB_TRY(put_heading(printer, error));
    for (size_t first = 0; first < rows.rows; first += predictor->printed_rows) {
        const pgb_row_batch slice =
            pgb_slice_rows(predictor, &rows, first, predictor->printed_rows);
        PGB_TRY(pgb_predict_rows(predictor, &slice, printer->predictions, error));
        PGB_TRY(
            (labels ? put_classes : put_numbers)(printer, slice.rows * predictor->width, error));
    }
    return PGB_OK;
}

static pgb_status print_file(struct printer *printer, const pgb_params *params, const char *path,
                             pgb_error *error)
{
    const struct pgb_input input = {
        .params = params,
        .like = &printer->like,
        .sink = {.begin = begin_file, .take = print_batch, .context = printer}};
    printer->source = path;
    printer->has_base_margins = false;
    return pgb_is_pagefile(path)
               ? pgb_read_binned(path, printer->predictor, &input.sink, error)
               : pgb_read_source(&input, &(pgb_source){.paths = &path, .path_count = 1}, error);
}

static pgb_status check_paged_options(const pgb_params *params, const char *path, pgb_error *error)
{
    if (params->text.base_margin)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--base-margin cannot take effect on the page file %s; give it to pack, or "
                        "give the text file",
                        path);
    return pgb_check_unseen(params, path, error);
}

static pgb_status print_files(struct printer *printer, const pgb_params *params,
                              const char *const *inputs, size_t input_count, const char *path,
                              pgb_error *error)
{
    const struct pgb_predictor *predictor = printer->predictor;
    printer->like = predictor->model->columns;
    if (predictor->output == PGB_PREDICT_LEAF) {
        if (params->text.base_margin)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--base-margin cannot change a row's leaves; leave it out, or name "
                            "those columns with --drop");
        printer->like.base_margin_count = 0;
    }
    for (size_t i = 0; i < input_count; i++)
        if (pgb_is_pagefile(inputs[i]))
            PGB_TRY(check_paged_options(params, inputs[i], error));
    PGB_TRY(PGB_NEW(printer->predictions, predictor->printed_rows * predictor->width, error));
    PGB_TRY(pgb_output_open(&printer->output, path, error));
    for (size_t i = 0; i < input_count; i++)
        PGB_TRY(print_file(printer, params, inputs[i], error));
    PGB_TRY(put_heading(printer, error));
    return pgb_output_commit(&printer->output, error);
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const pgb_source *given, const char *path, pgb_error *error)
{
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    struct printer *printer = NULL;
    PGB_TRY(PGB_NEW(printer, 1, error));
    printer->predictor = predictor;
    const pgb_status status =
        print_files(printer, params, source.paths, source.path_count, path, error);
    pgb_output_close(&printer->output);
    free(printer->predictions);
    free(printer);
    return status;
}
