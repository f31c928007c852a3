/* See printer.h. */
#include "predict/printer.h"

#include <inttypes.h>

pgb_status pgb_print_heading(struct pgb_printer *printer, pgb_error *error)
{
    if (!printer->needs_heading)
        return PGB_OK;
    printer->needs_heading = false;
    uint64_t *escaped = &printer->escaped[PGB_HEADING_CELL];
    if (printer->id_name)
        PGB_TRY(pgb_put_cell(printer->output, printer->id_name, ',', escaped, error));
    return pgb_put_heading(printer->output, printer->predictor, escaped, error);
}

/* A float's shortest text for 100000 has an exponent, which a node's number should not. */
static char *put_whole(char *text, float number)
{
    return number < 100000 ? pgb_put_float(text, number)
                           : text + sprintf(text, "%u", (unsigned)number);
}

static pgb_status put_numbers(struct pgb_printer *printer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    const struct pgb_predictor *predictor = printer->predictor;
    const bool whole = predictor->output == PGB_PREDICT_LEAF;
    const size_t count = rows * predictor->width;
    for (size_t first = 0; first < count; first += PGB_PRINTED_NUMBERS) {
        char *end = printer->text;
        for (size_t i = first; i < pgb_min(first + PGB_PRINTED_NUMBERS, count); i++) {
            end = (whole ? put_whole : pgb_put_float)(end, predictions[i]);
            *end++ = (i + 1) % predictor->width ? ',' : '\n';
        }
        PGB_TRY(
            pgb_output_put(printer->output, printer->text, (size_t)(end - printer->text), error));
    }
    return PGB_OK;
}

static pgb_status put_classes(struct pgb_printer *printer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    for (size_t row = 0; row < rows; row++) {
        const float number = predictions[row];
        const char *name = pgb_model_class_name(printer->predictor->model, (size_t)number);
        PGB_TRY(pgb_put_cell(printer->output, name ? name : pgb_float_text(number).text, '\n',
                             &printer->escaped[PGB_LABEL_CELL], error));
    }
    return PGB_OK;
}

static pgb_status put_rows(void *context, const float *predictions, size_t rows, const char *ids,
                           pgb_error *error)
{
    struct pgb_printer *printer = context;
    const struct pgb_predictor *predictor = printer->predictor;
    const size_t step = ids ? 1 : rows;
    PGB_TRY(pgb_print_heading(printer, error));
    for (size_t row = 0; row < rows; row += step) {
        if (ids) {
            PGB_TRY(pgb_put_cell(printer->output, ids, ',', &printer->escaped[PGB_ID_CELL], error));
            ids += strlen(ids) + 1;
        }
        PGB_TRY((predictor->output == PGB_PREDICT_LABEL ? put_classes : put_numbers)(
            printer, predictions + row * predictor->width, step, error));
    }
    return PGB_OK;
}

static pgb_status name_ids(struct pgb_printer *printer, const char *name, pgb_error *error)
{
    return name ? pgb_set_text(&printer->id_name, name, strlen(name), error) : PGB_OK;
}

static pgb_status take_id_name(void *printer, const struct pgb_columns *columns, pgb_error *error)
{
    const char *name = columns->id.name;
    return name && *name ? name_ids(printer, name, error) : PGB_OK;
}

pgb_status pgb_print_rows(struct pgb_printer *printer, const struct pgb_params *params,
                          const pgb_source *source, struct pgb_page_range pages, pgb_error *error)
{
    const struct pgb_receiver receiver = {take_id_name, put_rows, printer};
    return pgb_predict_source(printer->predictor, params, source, pages, &receiver, error);
}

static void warn_of_escapes(const struct pgb_printer *printer, const struct pgb_log *log)
{
    static const char *const nouns[PGB_CELL_ROLES] = {
        [PGB_ID_CELL] = "id", [PGB_LABEL_CELL] = "label", [PGB_HEADING_CELL] = "column name"};
    for (int role = 0; role < PGB_CELL_ROLES; role++)
        if (printer->escaped[role] > 0)
            pgb_warn(log,
                     "%" PRIu64
                     " %s%s escaped with a leading apostrophe, which keeps a spreadsheet "
                     "from running a formula; remove it before a join with other data",
                     printer->escaped[role], nouns[role],
                     printer->escaped[role] == 1 ? " was" : "s were");
}

static pgb_status print_source(struct pgb_printer *printer, const pgb_params *params,
                               const pgb_source *given, const char *path, pgb_error *error)
{
    const char *id = params->text.id;
    uint64_t index = 0;
    PGB_TRY(name_ids(printer, id && pgb_parse_count(id, strlen(id), &index) ? "id" : id, error));
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    if (printer->output) {
        PGB_TRY(pgb_source_spare(&source, path, error));
        PGB_TRY(pgb_output_open(printer->output, path, error));
    }
    PGB_TRY(pgb_is_alone(params->team)
                ? pgb_print_rows(printer, params, given, PGB_ALL_PAGES, error)
                : pgb_print_together(printer, params, &source, error));
    PGB_TRY(pgb_print_heading(printer, error));
    PGB_TRY(pgb_team_sum(params->team, printer->escaped, PGB_CELL_ROLES, error));
    if (!printer->output)
        return PGB_OK;
    PGB_TRY(pgb_output_commit(printer->output, error));
    warn_of_escapes(printer, &params->log);
    return PGB_OK;
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const pgb_source *source, const char *path, pgb_error *error)
{
    struct pgb_output output = {0};
    struct pgb_printer *printer = NULL;
    pgb_status status = PGB_NEW(printer, 1, error);
    if (status == PGB_OK) {
        printer->predictor = predictor;
        printer->output = pgb_team_rank(params->team) == 0 ? &output : NULL;
        printer->needs_heading = true;
        status = print_source(printer, params, source, path, error);
        free(printer->id_name);
    }
    pgb_output_close(&output);
    free(printer);
    return pgb_team_settle(params->team, status, error);
}
