/* Writes predictions as CSV or TSV: the header, ids, class names and numbers. */
#include <inttypes.h>

#include "predict/writer.h"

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

/* Returns the sign that starts a formula, if `text` has one after any white space, or else NULL. */
static const char *find_formula_sign(struct pgb_text text)
{
    size_t i = 0;
    while (i < text.length && (unsigned char)text.bytes[i] <= ' ')
        i++;
    return i < text.length && strchr("=+-@", text.bytes[i]) ? text.bytes + i : NULL;
}

/* Whether a spreadsheet would treat `text` as a formula that reaches outside its cell (CSV
 * injection): one with a function call, a DDE link (|), another sheet or file (!, [ or '#), a range
 * (:) or a cell reference. "+1 (555) 0100" and "@name" are harmless. A NUL must follow the text. */
static bool is_dangerous_formula(struct pgb_text text)
{
    const char *sign = find_formula_sign(text);
    double number = 0;
    if (!sign || pgb_parse_double(text.bytes, text.length, &number))
        return false;
    bool has_name = false;
    for (const char *byte = sign + 1; byte < text.bytes + text.length; byte++) {
        if (strchr("|![:", *byte) || (*byte == '#' && byte[-1] == '\'') ||
            (*byte == '(' && has_name) || (!is_in_word(byte[-1]) && is_cell_reference(byte)))
            return true;
        has_name |= is_letter(*byte);
    }
    return false;
}

/* Tabs and semicolons are separators in some locales, and CSV readers may trim outer spaces. */
static bool needs_quotes(struct pgb_text text)
{
    static const bool SPECIAL[UINT8_MAX + 1] = {
        [','] = true, [';'] = true, ['"'] = true, ['\t'] = true, ['\r'] = true, ['\n'] = true};
    for (size_t i = 0; i < text.length; i++)
        if (SPECIAL[(uint8_t)text.bytes[i]])
            return true;
    return text.length == 0 || text.bytes[0] == ' ' || text.bytes[text.length - 1] == ' ';
}

static pgb_status put_quoted(struct pgb_prediction_writer *writer, struct pgb_text text,
                             pgb_error *error)
{
    if (!needs_quotes(text))
        return pgb_writer_put(writer, text.bytes, text.length, error);
    const char *rest = text.bytes;
    const char *end = rest + text.length;
    PGB_TRY(pgb_writer_put(writer, "\"", 1, error));
    for (const char *quote = NULL; (quote = memchr(rest, '"', (size_t)(end - rest)));
         rest = quote + 1) {
        PGB_TRY(pgb_writer_put(writer, rest, (size_t)(quote - rest), error));
        PGB_TRY(pgb_writer_put(writer, "\"\"", 2, error));
    }
    PGB_TRY(pgb_writer_put(writer, rest, (size_t)(end - rest), error));
    return pgb_writer_put(writer, "\"", 1, error);
}

/* Writes text that starts like a formula. If it is a dangerous one, it is prefixed with an
 * apostrophe, and counted under `role`. */
static pgb_status put_guarded(struct pgb_prediction_writer *writer, enum pgb_cell_role role,
                              struct pgb_text text, pgb_error *error)
{
    char *escaped = NULL;
    PGB_TRY(PGB_NEW(escaped, text.length + sizeof "'", error));
    escaped[0] = '\'';
    memcpy(escaped + 1, text.bytes, text.length);
    if (is_dangerous_formula((struct pgb_text){escaped + 1, text.length})) {
        text = (struct pgb_text){escaped, text.length + 1};
        writer->escaped[role]++;
    }
    const pgb_status status = put_quoted(writer, text, error);
    free(escaped);
    return status;
}

/* Writes one cell followed by `end`. A null has no text, and an empty string is a pair of quotes.
 */
static pgb_status put_cell(struct pgb_prediction_writer *writer, enum pgb_cell_role role,
                           struct pgb_text text, char end, pgb_error *error)
{
    if (text.bytes)
        PGB_TRY(find_formula_sign(text) ? put_guarded(writer, role, text, error)
                                        : put_quoted(writer, text, error));
    return pgb_writer_put(writer, &end, 1, error);
}

static struct pgb_text whole_text(const char *string)
{
    return (struct pgb_text){string, strlen(string)};
}

static char end_of_column(const struct pgb_prediction_writer *writer, size_t column)
{
    return (char)(column + 1 < writer->predictor->width ? writer->format.delimiter : '\n');
}

pgb_status pgb_write_csv_header(struct pgb_prediction_writer *writer, pgb_error *error)
{
    if (!writer->needs_header)
        return PGB_OK;
    writer->needs_header = false;
    for (size_t id = 0; id < writer->id_count; id++)
        PGB_TRY(put_cell(writer, PGB_HEADER_CELL, whole_text(writer->ids[id].name),
                         writer->format.delimiter, error));
    char *name = NULL;
    pgb_status status = PGB_OK;
    for (size_t column = 0; status == PGB_OK && column < writer->predictor->width; column++) {
        status = pgb_name_prediction(writer, column, &name, error);
        if (status == PGB_OK)
            status = put_cell(writer, PGB_HEADER_CELL, whole_text(name),
                              end_of_column(writer, column), error);
    }
    free(name);
    return status == PGB_OK ? pgb_writer_flush(writer, error) : status;
}

/* Formats a node index without an exponent, which the float formatter would use from 100000 up. */
static char *put_node_index(char *text, float number)
{
    return number < 100000 ? pgb_put_float(text, number)
                           : text + sprintf(text, "%u", (unsigned)number);
}

static pgb_status put_numbers(struct pgb_prediction_writer *writer, const float *row,
                              pgb_error *error)
{
    const bool whole = writer->predictor->output == PGB_PREDICT_LEAF;
    for (size_t column = 0; column < writer->predictor->width; column++) {
        if (writer->buffered_bytes + PGB_FLOAT_CHARS + 1 > sizeof writer->buffer)
            PGB_TRY(pgb_writer_flush(writer, error));
        char *end = writer->buffer + writer->buffered_bytes;
        end = (whole ? put_node_index : pgb_put_float)(end, row[column]);
        *end++ = end_of_column(writer, column);
        writer->buffered_bytes = (size_t)(end - writer->buffer);
    }
    return PGB_OK;
}

static pgb_status put_class(struct pgb_prediction_writer *writer, const float *row,
                            pgb_error *error)
{
    const char *name = pgb_model_class_name(writer->predictor->model, (size_t)*row);
    return name ? put_cell(writer, PGB_LABEL_CELL, whole_text(name), '\n', error)
                : put_numbers(writer, row, error);
}

pgb_status pgb_write_csv_batch(struct pgb_prediction_writer *writer,
                               const pgb_prediction_batch *batch, pgb_error *error)
{
    const struct pgb_predictor *predictor = writer->predictor;
    PGB_TRY(pgb_write_csv_header(writer, error));
    for (size_t row = 0; row < batch->rows; row++) {
        for (size_t id = 0; id < batch->id_count; id++)
            PGB_TRY(put_cell(writer, PGB_ID_CELL, pgb_id_cell(&batch->ids[id], row),
                             writer->format.delimiter, error));
        PGB_TRY((predictor->output == PGB_PREDICT_LABEL ? put_class : put_numbers)(
            writer, batch->predictions + row * predictor->width, error));
    }
    return pgb_writer_flush(writer, error);
}

void pgb_warn_of_escapes(const struct pgb_prediction_writer *writer)
{
    static const char *const nouns[PGB_CELL_ROLES] = {
        [PGB_ID_CELL] = "id", [PGB_LABEL_CELL] = "label", [PGB_HEADER_CELL] = "column name"};
    for (int role = 0; role < PGB_CELL_ROLES; role++)
        if (writer->escaped[role] > 0)
            pgb_warn(
                &writer->params->log,
                "%" PRIu64 " %s%s escaped with a leading apostrophe, which keeps a spreadsheet "
                "from running a formula; remove it before a join with other data",
                writer->escaped[role], nouns[role], writer->escaped[role] == 1 ? " was" : "s were");
}
