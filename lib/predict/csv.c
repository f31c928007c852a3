/* Predictions as CSV. */
#include "base/number.h"
#include "predict/predictor.h"

enum {
    TEXT_NUMBERS = 1 << 14
};

struct printer {
    const struct pgb_predictor *predictor;
    struct pgb_output output;
    char *id_name; /* NULL if there is no such column */
    bool has_heading;
    char text[TEXT_NUMBERS * (PGB_FLOAT_CHARS + 1)];
};

/* It waits for the first rows, so that a file that is refused prints nothing. */
static pgb_status put_heading(struct printer *printer, pgb_error *error)
{
    if (printer->has_heading)
        return PGB_OK;
    printer->has_heading = true;
    if (printer->id_name)
        PGB_TRY(pgb_put_cell(&printer->output, printer->id_name, ',', error));
    return pgb_put_heading(&printer->output, printer->predictor, error);
}

/* A float's shortest text for 100000 has an exponent, which a node's number should not. */
static char *put_whole(char *text, float number)
{
    return number < 100000 ? pgb_put_float(text, number)
                           : text + sprintf(text, "%u", (unsigned)number);
}

static pgb_status put_numbers(struct printer *printer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    const struct pgb_predictor *predictor = printer->predictor;
    const bool whole = predictor->output == PGB_PREDICT_LEAF;
    const size_t count = rows * predictor->width;
    for (size_t first = 0; first < count; first += TEXT_NUMBERS) {
        char *end = printer->text;
        for (size_t i = first; i < pgb_min(first + TEXT_NUMBERS, count); i++) {
            end = (whole ? put_whole : pgb_put_float)(end, predictions[i]);
            *end++ = (i + 1) % predictor->width ? ',' : '\n';
        }
        PGB_TRY(
            pgb_output_put(&printer->output, printer->text, (size_t)(end - printer->text), error));
    }
    return PGB_OK;
}

static pgb_status put_classes(struct printer *printer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    for (size_t row = 0; row < rows; row++) {
        const float number = predictions[row];
        const char *name = pgb_model_class_name(printer->predictor->model, (size_t)number);
        PGB_TRY(
            pgb_put_cell(&printer->output, name ? name : pgb_float_text(number).text, '\n', error));
    }
    return PGB_OK;
}

static pgb_status put_rows(void *context, const float *predictions, size_t rows, const char *ids,
                           pgb_error *error)
{
    struct printer *printer = context;
    const struct pgb_predictor *predictor = printer->predictor;
    const size_t step = ids ? 1 : rows;
    PGB_TRY(put_heading(printer, error));
    for (size_t row = 0; row < rows; row += step) {
        if (ids) {
            PGB_TRY(pgb_put_cell(&printer->output, ids, ',', error));
            ids += strlen(ids) + 1;
        }
        PGB_TRY((predictor->output == PGB_PREDICT_LABEL ? put_classes : put_numbers)(
            printer, predictions + row * predictor->width, step, error));
    }
    return PGB_OK;
}

static pgb_status name_ids(struct printer *printer, const char *name, pgb_error *error)
{
    return name ? pgb_set_text(&printer->id_name, name, strlen(name), error) : PGB_OK;
}

static pgb_status take_id_name(void *printer, const struct pgb_columns *columns, pgb_error *error)
{
    const char *name = columns->id.name;
    return name && *name ? name_ids(printer, name, error) : PGB_OK;
}

static pgb_status print_source(struct printer *printer, const pgb_params *params,
                               const pgb_source *source, const char *path, pgb_error *error)
{
    const struct pgb_receiver receiver = {take_id_name, put_rows, printer};
    const char *id = params->text.id;
    uint64_t index = 0;
    PGB_TRY(name_ids(printer, id && pgb_parse_count(id, strlen(id), &index) ? "id" : id, error));
    pgb_source checked;
    PGB_TRY(pgb_source_check(source, &checked, error));
    PGB_TRY(pgb_source_spare(&checked, path, error));
    PGB_TRY(pgb_output_open(&printer->output, path, error));
    PGB_TRY(pgb_predict_source(printer->predictor, params, source, &receiver, error));
    PGB_TRY(put_heading(printer, error));
    return pgb_output_commit(&printer->output, error);
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const pgb_source *source, const char *path, pgb_error *error)
{
    struct printer *printer = NULL;
    PGB_TRY(PGB_NEW(printer, 1, error));
    printer->predictor = predictor;
    const pgb_status status = print_source(printer, params, source, path, error);
    pgb_output_close(&printer->output);
    free(printer->id_name);
    free(printer);
    return status;
}
