/* Prediction from files to CSV. */
#include "base/file.h"
#include "base/number.h"
#include "pagefile/pagefile.h"
#include "predict/predictor.h"

enum {
    CHUNK_NUMBERS = PGB_MAX_OUTPUTS
};

struct printer {
    struct pgb_predictor *predictor;
    struct pgb_output output;
    bool has_header;
    float numbers[CHUNK_NUMBERS];
    char text[CHUNK_NUMBERS * (PGB_FLOAT_CHARS + 1)];
};

/* It waits for the first rows, so that a file that is refused prints nothing. */
static pgb_status put_header(struct printer *printer, pgb_error *error)
{
    const struct pgb_forest *forest = &printer->predictor->forest;
    const uint32_t outputs = forest->task.outputs;
    for (uint32_t output = 0; output < outputs && !printer->has_header; output++) {
        char name[32];
        if (outputs == 1)
            snprintf(name, sizeof name, "%s\n", forest->transform ? "prediction" : "margin");
        else
            snprintf(name, sizeof name, "%s_%u%c", forest->transform ? "class" : "margin", output,
                     output + 1 < outputs ? ',' : '\n');
        PGB_TRY(pgb_output_put(&printer->output, name, strlen(name), error));
    }
    printer->has_header = true;
    return PGB_OK;
}

static pgb_status print_batch(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct printer *printer = context;
    const size_t features = printer->predictor->forest.feature_count;
    const size_t outputs = printer->predictor->forest.task.outputs;
    PGB_TRY(put_header(printer, error));
    for (size_t first = 0, rows = 0; first < batch->rows; first += rows) {
        rows = pgb_min(CHUNK_NUMBERS / outputs, batch->rows - first);
        PGB_TRY(pgb_predictor_run(printer->predictor, batch->values + first * features, rows,
                                  printer->numbers, error));
        char *end = printer->text;
        for (size_t i = 0; i < rows * outputs; i++) {
            end = pgb_put_float(end, printer->numbers[i]);
            *end++ = (i + 1) % outputs ? ',' : '\n';
        }
        PGB_TRY(
            pgb_output_put(&printer->output, printer->text, (size_t)(end - printer->text), error));
    }
    return PGB_OK;
}

static pgb_status print_files(struct printer *printer, const pgb_params *params,
                              const char *const *inputs, size_t input_count, const char *path,
                              pgb_error *error)
{
    const struct pgb_model *model = printer->predictor->model;
    const struct pgb_input input = {.params = params,
                                    .like = &model->columns,
                                    .sink = {.take = print_batch, .context = printer}};
    PGB_TRY(pgb_output_open(&printer->output, path, error));
    for (size_t i = 0; i < input_count; i++)
        PGB_TRY(pgb_is_pagefile(inputs[i])
                    ? pgb_read_binned(inputs[i], printer->predictor, &input.sink, error)
                    : pgb_read_tables(&input, &inputs[i], 1, error));
    PGB_TRY(put_header(printer, error));
    return pgb_output_commit(&printer->output, error);
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const char *const *inputs, size_t input_count, const char *path,
                                   pgb_error *error)
{
    struct printer *printer = NULL;
    PGB_TRY(PGB_NEW(printer, 1, error));
    printer->predictor = predictor;
    const pgb_status status = print_files(printer, params, inputs, input_count, path, error);
    pgb_output_close(&printer->output);
    free(printer);
    return status;
}
