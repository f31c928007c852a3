/* Writes predictions as CSV: the header, ids, class names and numbers. */
#include <inttypes.h>

#include "objective/objective.h"
#include "predict/predictor.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum {
    MAX_COLUMN_LETTERS = 3,
    MAX_ROW_DIGITS = 7,
};

/* Spreadsheet function names are localized, so any non-ASCII byte counts as a letter. */
static bool is_letter(char byte)
{
    return (unsigned char)byte > INT8_MAX || (byte && strchr(LETTERS "_", byte));
}

static bool is_in_word(char byte)
{
    return is_letter(byte) || (byte && strchr(DIGITS "$", byte));
}

/* Whether `text` starts with a spreadsheet cell reference, such as A1 or $AB$12. */
static bool is_cell_reference(const char *text)
{
    text += *text == '$';
    const size_t letters = strspn(text, LETTERS);
    text += letters + (text[letters] == '$');
    const size_t digits = strspn(text, DIGITS);
    return letters >= 1 && letters <= MAX_COLUMN_LETTERS && digits >= 1 &&
           digits - strspn(text, "0") <= MAX_ROW_DIGITS && !is_in_word(text[digits]);
}

/* Whether a spreadsheet would treat `text` as a formula that reaches outside its cell (CSV
 * injection): one with a function call, a DDE link (|), another sheet or file (!, [ or '#), a range
 * (:) or a cell reference. "+1 (555) 0100" and "@name" are harmless. */
static bool is_dangerous_formula(const char *text)
{
    const char *sign = text;
    while (*sign && (unsigned char)*sign <= ' ')
        sign++;
    double number = 0;
    if (!*sign || !strchr("=+-@", *sign) || pgb_parse_double(text, strlen(text), &number))
        return false;
    bool has_name = false;
    for (const char *byte = sign + 1; *byte; byte++) {
        if (strchr("|![:", *byte) || (*byte == '#' && byte[-1] == '\'') ||
            (*byte == '(' && has_name) || (!is_in_word(byte[-1]) && is_cell_reference(byte)))
            return true;
        has_name |= is_letter(*byte);
    }
    return false;
}

/* Tabs and semicolons are separators in some locales, and CSV readers may trim outer spaces. */
static bool needs_quotes(const char *text, size_t length)
{
    return length == 0 || strpbrk(text, ",;\"\t\r\n") || text[0] == ' ' || text[length - 1] == ' ';
}

static pgb_status put_quoted(struct pgb_output *output, const char *text, pgb_error *error)
{
    const size_t length = strlen(text);
    if (!needs_quotes(text, length))
        return pgb_output_put(output, text, length, error);
    PGB_TRY(pgb_output_put(output, "\"", 1, error));
    for (const char *quote = NULL; (quote = strchr(text, '"')); text = quote + 1) {
        PGB_TRY(pgb_output_put(output, text, (size_t)(quote - text), error));
        PGB_TRY(pgb_output_put(output, "\"\"", 2, error));
    }
    PGB_TRY(pgb_output_put(output, text, strlen(text), error));
    return pgb_output_put(output, "\"", 1, error);
}

/* Writes one CSV cell followed by `end`. A dangerous formula is prefixed with an apostrophe, and
 * counted under `role`. */
static pgb_status put_cell(struct pgb_csv_writer *writer, enum pgb_cell_role role, const char *text,
                           char end, pgb_error *error)
{
    char *escaped = NULL;
    if (is_dangerous_formula(text) && asprintf(&escaped, "'%s", text) < 0)
        return PGB_OUT_OF_MEMORY(error);
    writer->escaped[role] += escaped != NULL;
    const pgb_status status = put_quoted(writer->output, escaped ? escaped : text, error);
    free(escaped);
    return status == PGB_OK ? pgb_output_put(writer->output, &end, 1, error) : status;
}

/* Prints the label of one model output: its quantile, or its class's name or index. */
static void print_output(FILE *name, const struct pgb_model *model, size_t output)
{
    if (pgb_objectives[model->objective.id].learns_quantiles)
        fputs(pgb_float_text(model->objective.quantiles[output]).text, name);
    else if (pgb_model_class_name(model, output))
        fputs(pgb_model_class_name(model, output), name);
    else
        fprintf(name, "%zu", output);
}

static const char *kind_of_output(const struct pgb_model *model)
{
    return pgb_objectives[model->objective.id].learns_quantiles ? "quantile_" : "class_";
}

/* For predictions with several columns per output: prints the output's prefix, such as "class_a:",
 * unless there is only one output. Returns the index of `column` within its output. */
static size_t print_output_prefix(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const size_t parts = predictor->width / predictor->forest.objective.outputs;
    if (parts < predictor->width) {
        fputs(kind_of_output(predictor->model), name);
        print_output(name, predictor->model, column / parts);
        fputc(':', name);
    }
    return column % parts;
}

static void print_column_name(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const struct pgb_model *model = predictor->model;
    const bool margin = predictor->output == PGB_PREDICT_MARGIN;
    if (predictor->output == PGB_PREDICT_LABEL) {
        fputs("label", name);
    } else if (predictor->output == PGB_PREDICT_LEAF) {
        fprintf(name, "tree_%zu", predictor->first_tree + column);
    } else if (predictor->output == PGB_PREDICT_SHAP) {
        const size_t feature = print_output_prefix(name, predictor, column);
        if (feature == pgb_model_features(model))
            fputs("bias", name);
        else if (pgb_model_feature_name(model, feature))
            fputs(pgb_model_feature_name(model, feature), name);
        else
            fprintf(name, "f%zu", feature);
    } else if (predictor->output == PGB_PREDICT_DISTRIBUTION) {
        const size_t part = print_output_prefix(name, predictor, column);
        if (part < 2)
            fputs(part == 0 ? "mean" : "std", name);
        else
            fprintf(name, "quantile_%s",
                    pgb_double_text(predictor->quantiles.items[part - 2]).text);
    } else if (predictor->width == 1) {
        fputs(margin ? "margin" : "prediction", name);
    } else {
        fputs(margin ? "margin_" : kind_of_output(model), name);
        print_output(name, model, column);
    }
}

static pgb_status put_column_name(struct pgb_csv_writer *writer, size_t column, pgb_error *error)
{
    char *text = NULL;
    size_t length = 0;
    FILE *name = open_memstream(&text, &length);
    if (!name)
        return PGB_OUT_OF_MEMORY(error);
    print_column_name(name, writer->predictor, column);
    const bool printed = !ferror(name);
    const char end = column + 1 < writer->predictor->width ? ',' : '\n';
    const pgb_status status = fclose(name) == 0 && printed && text
                                  ? put_cell(writer, PGB_HEADER_CELL, text, end, error)
                                  : PGB_OUT_OF_MEMORY(error);
    free(text);
    return status;
}

pgb_status pgb_write_csv_header(struct pgb_csv_writer *writer, pgb_error *error)
{
    if (!writer->needs_header)
        return PGB_OK;
    writer->needs_header = false;
    if (writer->id_name)
        PGB_TRY(put_cell(writer, PGB_HEADER_CELL, writer->id_name, ',', error));
    for (size_t column = 0; column < writer->predictor->width; column++)
        PGB_TRY(put_column_name(writer, column, error));
    return PGB_OK;
}

/* Formats a node index without an exponent, which the float formatter would use from 100000 up. */
static char *put_node_index(char *text, float number)
{
    return number < 100000 ? pgb_put_float(text, number)
                           : text + sprintf(text, "%u", (unsigned)number);
}

static pgb_status put_numbers(struct pgb_csv_writer *writer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    const struct pgb_predictor *predictor = writer->predictor;
    const bool whole = predictor->output == PGB_PREDICT_LEAF;
    const size_t count = rows * predictor->width;
    for (size_t first = 0; first < count; first += PGB_CSV_CHUNK_NUMBERS) {
        char *end = writer->text;
        for (size_t i = first; i < pgb_min(first + PGB_CSV_CHUNK_NUMBERS, count); i++) {
            end = (whole ? put_node_index : pgb_put_float)(end, predictions[i]);
            *end++ = (i + 1) % predictor->width ? ',' : '\n';
        }
        PGB_TRY(pgb_output_put(writer->output, writer->text, (size_t)(end - writer->text), error));
    }
    return PGB_OK;
}

static pgb_status put_classes(struct pgb_csv_writer *writer, const float *predictions, size_t rows,
                              pgb_error *error)
{
    for (size_t row = 0; row < rows; row++) {
        const float number = predictions[row];
        const char *name = pgb_model_class_name(writer->predictor->model, (size_t)number);
        PGB_TRY(put_cell(writer, PGB_LABEL_CELL, name ? name : pgb_float_text(number).text, '\n',
                         error));
    }
    return PGB_OK;
}

static pgb_status put_rows(void *context, const float *predictions, size_t rows, const char *ids,
                           pgb_error *error)
{
    struct pgb_csv_writer *writer = context;
    const struct pgb_predictor *predictor = writer->predictor;
    const size_t step = ids ? 1 : rows;
    PGB_TRY(pgb_write_csv_header(writer, error));
    for (size_t row = 0; row < rows; row += step) {
        if (ids) {
            PGB_TRY(put_cell(writer, PGB_ID_CELL, ids, ',', error));
            ids += strlen(ids) + 1;
        }
        PGB_TRY((predictor->output == PGB_PREDICT_LABEL ? put_classes : put_numbers)(
            writer, predictions + row * predictor->width, step, error));
    }
    return PGB_OK;
}

static pgb_status use_input_id_name(void *context, const struct pgb_column *id, pgb_error *error)
{
    struct pgb_csv_writer *writer = context;
    const char *name = id->name;
    return name && *name ? pgb_copy_text(&writer->id_name, name, error) : PGB_OK;
}

pgb_status pgb_write_csv_rows(struct pgb_csv_writer *writer, const struct pgb_params *params,
                              const pgb_source *source, struct pgb_page_range pages,
                              pgb_error *error)
{
    const struct pgb_receiver receiver = {use_input_id_name, put_rows, writer};
    return pgb_predict_source(writer->predictor, params, source, pages, &receiver, error);
}

static void warn_of_escapes(const struct pgb_csv_writer *writer, const struct pgb_log *log)
{
    static const char *const nouns[PGB_CELL_ROLES] = {
        [PGB_ID_CELL] = "id", [PGB_LABEL_CELL] = "label", [PGB_HEADER_CELL] = "column name"};
    for (int role = 0; role < PGB_CELL_ROLES; role++)
        if (writer->escaped[role] > 0)
            pgb_warn(
                log,
                "%" PRIu64 " %s%s escaped with a leading apostrophe, which keeps a spreadsheet "
                "from running a formula; remove it before a join with other data",
                writer->escaped[role], nouns[role], writer->escaped[role] == 1 ? " was" : "s were");
}

static pgb_status write_csv(struct pgb_csv_writer *writer, const pgb_params *params,
                            const pgb_source *given, const char *path, pgb_error *error)
{
    const char *id = params->text.id;
    uint64_t index = 0;
    PGB_TRY(pgb_copy_text(&writer->id_name,
                          id && pgb_parse_count(id, strlen(id), &index) ? "id" : id, error));
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    if (writer->output) {
        PGB_TRY(pgb_source_check_overwrite(&source, path, error));
        PGB_TRY(pgb_output_open(writer->output, path, error));
    }
    PGB_TRY(pgb_is_single_process(params->comm)
                ? pgb_write_csv_rows(writer, params, given, PGB_ALL_PAGES, error)
                : pgb_write_csv_distributed(writer, params, &source, error));
    PGB_TRY(pgb_write_csv_header(writer, error));
    PGB_TRY(pgb_allreduce_sum(params->comm, writer->escaped, PGB_CELL_ROLES, error));
    if (!writer->output)
        return PGB_OK;
    PGB_TRY(pgb_output_commit(writer->output, error));
    warn_of_escapes(writer, &params->log);
    return PGB_OK;
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const pgb_source *source, const char *path, pgb_error *error)
{
    struct pgb_output output = {0};
    struct pgb_csv_writer *writer = NULL;
    pgb_status status = PGB_NEW(writer, 1, error);
    if (status == PGB_OK) {
        writer->predictor = predictor;
        writer->output = pgb_comm_rank(params->comm) == 0 ? &output : NULL;
        writer->needs_header = true;
        status = write_csv(writer, params, source, path, error);
        free(writer->id_name);
    }
    pgb_output_close(&output);
    free(writer);
    return pgb_team_settle(params->comm, status, error);
}
