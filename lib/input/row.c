/* Converts each cell to its value in the batch, and explains why a cell or a whole column cannot be
 * read. */
#include "input/row.h"

#include <math.h>
#include <stdio.h>

enum {
    /* The error describes the values of this many unreadable columns, and only names the others. */
    DESCRIBED_COLUMNS = 4
};

void pgb_unusable_add(struct pgb_unusable *unusable, uint32_t cell, const char *name,
                      const char *content, const pgb_error *refusal)
{
    if (unusable->count++ == 0) {
        unusable->first = *refusal;
        return;
    }
    struct pgb_excerpt title = pgb_excerpt(pgb_text_of(name ? name : ""));
    if (!*title.text)
        snprintf(title.text, sizeof title.text, "column %u", cell + 1);
    const size_t used = strlen(unusable->others);
    const size_t free_bytes = sizeof unusable->others - used;
    const int length =
        unusable->count <= DESCRIBED_COLUMNS
            ? snprintf(unusable->others + used, free_bytes, ", %s (%s)", title.text, content)
            : snprintf(unusable->others + used, free_bytes, ", %s", title.text);
    if ((size_t)length >= free_bytes) {
        unusable->others[used] = '\0';
        unusable->unnamed++;
    }
}

pgb_status pgb_unusable_check(const struct pgb_unusable *unusable, pgb_status status,
                              pgb_error *error)
{
    if (unusable->count == 0 || (status != PGB_OK && status != PGB_ERROR_DATA))
        return status;
    if (unusable->count == 1)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", unusable->first.message);
    struct pgb_short_text more = {0};
    if (unusable->unnamed > 0)
        snprintf(more.text, sizeof more.text, " and %u more", unusable->unnamed);
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s. These columns cannot be read either: %s%s",
                    unusable->first.message, unusable->others + 2, more.text);
}

/* Whether the column is a label whose type is not fixed by training or by an upper bound, so that
 * it could hold class names. */
static bool could_be_class(const struct pgb_row_reader *reader, struct pgb_column_use use)
{
    return !pgb_input_knows_label(reader->input) && use.role == PGB_ROLE_LABEL &&
           !pgb_columns_have_upper_label(reader->columns);
}

/* Returns the type inferred from the column's first value. Returns PGB_HOLDS_NOTHING_YET for a
 * column whose type is not inferred, such as one matched to training data; it accepts both numbers
 * and dates. */
static enum pgb_column_type inferred_type(const struct pgb_row_reader *reader,
                                          struct pgb_column_use use)
{
    const bool decided =
        use.role == PGB_ROLE_FEATURE ? !reader->input->like : could_be_class(reader, use);
    return decided
               ? reader->categories.column_states[pgb_column_index(reader->columns, use)].content
               : PGB_HOLDS_NOTHING_YET;
}

/* Whether the column is a feature that was categorical in training. Such a column reaches the
 * number parser only if the model has no category names, so its cells are category codes. */
static bool has_codes(const struct pgb_row_reader *reader, struct pgb_column_use use)
{
    const struct pgb_columns *like = reader->input->like;
    return like && use.role == PGB_ROLE_FEATURE && like->features[use.index].categorical;
}

static bool read_time(const struct pgb_row_reader *reader, struct pgb_column_use use,
                      const struct pgb_cell_ref *ref, float *value)
{
    struct pgb_time time;
    if (inferred_type(reader, use) == PGB_HOLDS_NUMBERS || has_codes(reader, use) ||
        !(ref->is_time ? pgb_parse_time(ref->text, &time)
                       : pgb_read_time(&reader->dates, ref->text, &time)))
        return false;
    *value = pgb_cell_value(pgb_time_number(time));
    return true;
}

static const char *other_remedies(const struct pgb_row_reader *reader, struct pgb_column_use use)
{
    if (inferred_type(reader, use) == PGB_HOLDS_NOTHING_YET)
        return "";
    return use.role == PGB_ROLE_FEATURE ? "; or name the column in @{categorical} or @{drop}"
                                        : "; or name the column in @{categorical}";
}

static pgb_status refuse_date(const struct pgb_row_reader *reader, struct pgb_column_use use,
                              const struct pgb_cell_ref *ref, const char *guess, pgb_error *error)
{
    const char *others = other_remedies(reader, use);
    if (reader->dates.given)
        return pgb_refuse_cell(
            ref, error,
            "is not a date in @{date_format} '%s' or in ISO 8601; correct the cell or the "
            "pattern%s%s",
            pgb_excerpt(pgb_text_of(reader->dates.given)).text,
            use.role == PGB_ROLE_FEATURE ? ", or name the cell in @{missing}" : "", others);
    if (!*guess)
        return pgb_refuse_cell(
            ref, error,
            "is not a date or time, but the column began with one; correct it%s, "
            "or give its pattern with @{date_format}%s",
            use.role == PGB_ROLE_FEATURE ? ", or name it in @{missing}" : "", others);
    return pgb_refuse_cell(ref, error,
                           "looks like a date, but is not a valid one in ISO 8601; write it as "
                           "2024-12-31, or give its pattern with @{date_format}, such as %s%s",
                           guess, others);
}

static pgb_status refuse_text(const struct pgb_row_reader *reader, struct pgb_column_use use,
                              const struct pgb_cell_ref *ref, pgb_error *error)
{
    const struct pgb_columns *like = reader->input->like;
    const bool is_feature = use.role == PGB_ROLE_FEATURE;
    const bool could_be_category = (!like && is_feature) || could_be_class(reader, use);
    const enum pgb_column_type content = inferred_type(reader, use);
    const struct pgb_time_text guess = pgb_guess_date_format(&reader->dates, ref->text);
    if (content == PGB_HOLDS_NUMBERS &&
        (*guess.text || pgb_read_time(&reader->dates, ref->text, &(struct pgb_time){0})))
        return pgb_refuse_cell(ref, error,
                               "is a date or a time, but the column began with a number; write all "
                               "of its cells alike%s",
                               other_remedies(reader, use));
    if (content == PGB_HOLDS_TIMES || (*guess.text && !has_codes(reader, use)))
        return refuse_date(reader, use, ref, guess.text, error);
    if (pgb_is_formatted_number(ref->text))
        return pgb_refuse_cell(ref, error, "is not a plain number; %s%s",
                               pgb_notation_remedy(&reader->notation, ref->text),
                               could_be_category ? "; or name the column in @{categorical}" : "");
    const char *remedy = use.role == PGB_ROLE_TARGET
                             ? "each of several labels must be one, such as 0 or 1 for a class"
                             : "write it as a plain number";
    if (could_be_category)
        remedy = is_feature ? "correct it or leave it empty; or name the word in @{missing}, or "
                              "the column in @{categorical} or @{drop}"
                            : "correct it, or if the classes mix words with numbers, name the "
                              "column in @{categorical}";
    else if (is_feature)
        remedy = has_codes(reader, use)
                     ? "the model has no names for this column's categories, so give their numbers"
                     : "the training data had no words here, so correct it or leave it empty, or "
                       "name it in @{missing}";
    return pgb_refuse_cell(ref, error, "is not a number; %s", remedy);
}

/* Whether True and False are read as 1 and 0 in this numeric column. They are in a table that is
 * matched to the training data, which does not record whether its numbers were Booleans. */
static bool accepts_booleans(const struct pgb_row_reader *reader, struct pgb_column_use use)
{
    if (use.role == PGB_ROLE_LABEL)
        return pgb_input_knows_label(reader->input);
    if (use.role == PGB_ROLE_TARGET)
        return true;
    return reader->input->like && use.role == PGB_ROLE_FEATURE && !has_codes(reader, use);
}

/* Parses non-numeric text as a Boolean, date or duration, if the column accepts such a value. */
static bool read_boolean_or_time(const struct pgb_row_reader *reader, struct pgb_column_use use,
                                 const struct pgb_cell_ref *ref, float *value)
{
    return (accepts_booleans(reader, use) && pgb_parse_boolean(ref->text, value)) ||
           read_time(reader, use, ref, value);
}

static bool needs_time_warning(const struct pgb_row_reader *reader, struct pgb_column_use use)
{
    const struct pgb_columns *like = reader->input->like;
    return like && use.role == PGB_ROLE_FEATURE && !like->features[use.index].holds_times &&
           !reader->categories.column_states[use.index].warned_of_times;
}

void pgb_warn_of_times(struct pgb_row_reader *reader, struct pgb_column_use use)
{
    if (!needs_time_warning(reader, use))
        return;
    reader->categories.column_states[use.index].warned_of_times = true;
    pgb_warn(&reader->input->params->log,
             "column '%s' has dates or durations, and had plain numbers in training; they are read "
             "as days since 1970 or as seconds, so if training had another unit, convert them",
             pgb_column_title(&reader->columns->features[use.index]).text);
}

static enum pgb_cell_kind parse_and_infer_mark(struct pgb_row_reader *reader,
                                               const struct pgb_cell_ref *ref, float *value)
{
    if (pgb_notation_needs_inference(&reader->notation, ref->text))
        pgb_notation_infer(&reader->notation, ref);
    return pgb_notation_read(&reader->notation, ref->text, value);
}

float pgb_rounding_threshold(const struct pgb_row_reader *reader)
{
    return reader->input->like || reader->noted_rounding ? INFINITY : 0x1p24F;
}

/* Whether to note that a feature's integer lost digits as a float, as Unix times and ids do. */
static bool needs_rounding_note(const struct pgb_row_reader *reader, struct pgb_column_use use,
                                struct pgb_text text, float value)
{
    const size_t sign = value < 0;
    uint64_t whole = 0;
    return use.role == PGB_ROLE_FEATURE && fabsf(value) >= pgb_rounding_threshold(reader) &&
           pgb_parse_count(text.bytes + sign, text.length - sign, &whole) &&
           (double)whole != (double)fabsf(value);
}

static void note_rounding(struct pgb_row_reader *reader, const struct pgb_cell_ref *ref)
{
    const struct pgb_text text = ref->text;
    reader->noted_rounding = true;
    pgb_note(
        &reader->input->params->log,
        "%s%s, column %u: %.*s is rounded to a 32-bit float, so close values merge; to keep them "
        "apart, subtract an offset from the column, or if they are ids, name it in @{categorical}",
        ref->record->source, pgb_line_text(ref->record).text, ref->cell + 1, (int)text.length,
        text.bytes);
}

/* Parses a cell of a numeric column, which may also be a date, a duration or a Boolean. `value` is
 * finite, or NaN if the cell is missing. */
static pgb_status read_number(struct pgb_row_reader *reader, struct pgb_column_use use,
                              const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = parse_and_infer_mark(reader, ref, value);
    if (kind == PGB_CELL_TEXT) {
        if (!read_boolean_or_time(reader, use, ref, value))
            return refuse_text(reader, use, ref, error);
        if (!pgb_is_boolean(ref->text))
            pgb_warn_of_times(reader, use);
        return PGB_OK;
    }
    if (kind != PGB_CELL_MISSING && inferred_type(reader, use) == PGB_HOLDS_TIMES)
        return refuse_date(reader, use, ref, "", error);
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    if (kind == PGB_CELL_INFINITE)
        return pgb_refuse_cell(
            ref, error,
            "is beyond the range of a 32-bit float; give a finite value within "
            "3.4e38%s",
            use.role == PGB_ROLE_FEATURE ? ", or leave it empty, or pass @{missing=inf,-inf}" : "");
    if (needs_rounding_note(reader, use, ref->text, *value))
        note_rounding(reader, ref);
    return PGB_OK;
}

/* Parses the first value of a numeric column. If that value is unreadable text, marks the column as
 * unusable instead of failing, so that the rest of the batch can reveal other such columns. */
static pgb_status read_first_number(struct pgb_row_reader *reader, struct pgb_column_use use,
                                    const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    pgb_error refusal;
    if (read_number(reader, use, ref, value, &refusal) == PGB_OK)
        return PGB_OK;
    if (pgb_cell_kind(ref->text) != PGB_CELL_TEXT)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", refusal.message);
    char content[sizeof(struct pgb_excerpt) + sizeof "such as ''"];
    snprintf(content, sizeof content, "such as '%s'", pgb_excerpt(ref->text).text);
    pgb_unusable_add(&reader->unusable, ref->cell, ref->name, content, &refusal);
    reader->categories.column_states[pgb_column_index(reader->columns, use)].content =
        PGB_HOLDS_UNUSABLE;
    *value = 0;
    return PGB_OK;
}

/* Parses the upper bound of a survival label. A missing cell gives infinity. Fails if the bound is
 * below `label`. */
static pgb_status read_upper_label(struct pgb_row_reader *reader, const struct pgb_cell_ref *ref,
                                   float label, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = parse_and_infer_mark(reader, ref, value);
    if (kind == PGB_CELL_TEXT &&
        !read_time(reader, (struct pgb_column_use){PGB_ROLE_UPPER_LABEL, 0}, ref, value))
        return pgb_refuse_cell(ref, error,
                               "is not a number; write it as one, or leave it empty for no bound");
    if (kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (*value < label)
        return pgb_refuse_cell(ref, error,
                               "is below the label, %s, which is the lower bound; correct one, or "
                               "leave it empty for no bound",
                               pgb_float_text(label).text);
    return PGB_OK;
}

/* A read-only version of read_number. Returns false if the cell would change the reader's state,
 * log a message or fail. */
static bool try_read_number(const struct pgb_row_reader *reader, struct pgb_column_use use,
                            const struct pgb_cell_ref *ref, float *value)
{
    const struct pgb_text text = ref->text;
    const enum pgb_cell_kind kind = pgb_notation_read(&reader->notation, text, value);
    if (kind == PGB_CELL_TEXT)
        return (!needs_time_warning(reader, use) || pgb_is_boolean(text)) &&
               read_boolean_or_time(reader, use, ref, value);
    if (pgb_notation_needs_inference(&reader->notation, text) ||
        (kind != PGB_CELL_MISSING && inferred_type(reader, use) == PGB_HOLDS_TIMES))
        return false;
    if (use.role == PGB_ROLE_UPPER_LABEL && kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    return (kind != PGB_CELL_INFINITE || use.role == PGB_ROLE_UPPER_LABEL) &&
           !needs_rounding_note(reader, use, text, *value);
}

pgb_status pgb_row_reader_open(struct pgb_row_reader *reader, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error)
{
    reader->input = input;
    reader->columns = columns;
    columns->loose_spelling = input->like && !pgb_params_given(input->params, "spelling")
                                  ? input->like->loose_spelling
                                  : input->params->spelling == PGB_SPELLING_LOOSE;
    PGB_TRY(pgb_missing_open(&reader->missing, input->params, input->like, error));
    PGB_TRY(pgb_date_format_open(&reader->dates, input->params, input->like, error));
    return pgb_categories_open(&reader->categories, input, columns, &reader->dates, error);
}

void pgb_row_reader_close(struct pgb_row_reader *reader)
{
    pgb_categories_close(&reader->categories);
    pgb_group_ids_close(&reader->group_ids);
    pgb_missing_close(&reader->missing);
    pgb_date_format_close(&reader->dates);
}

/* Parses a feature or label cell as a category code or a number, according to its column's type. */
static inline pgb_status read_value(struct pgb_row_reader *reader, struct pgb_column_use use,
                                    const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    const uint32_t index = pgb_column_index(reader->columns, use);
    const enum pgb_column_type before = reader->categories.column_states[index].content;
    *value = before == PGB_HOLDS_UNUSABLE ? 0 : NAN;
    if (before == PGB_HOLDS_UNUSABLE ||
        (use.role == PGB_ROLE_FEATURE && pgb_missing_has_text(&reader->missing, ref->text)))
        return PGB_OK;
    if (pgb_is_category(&reader->categories, index, ref))
        return pgb_read_category(&reader->categories, index, ref, value, error);
    return before == PGB_HOLDS_NOTHING_YET ? read_first_number(reader, use, ref, value, error)
                                           : read_number(reader, use, ref, value, error);
}

pgb_status pgb_read_feature(struct pgb_row_reader *reader, struct pgb_column_use use,
                            const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    return read_value(reader, use, ref, value, error);
}

bool pgb_is_missing_label(const struct pgb_row_reader *reader, const struct pgb_cell_ref *ref)
{
    const struct pgb_categories *categories = &reader->categories;
    const uint32_t label = pgb_label_index(categories);
    float value = 0;
    if (ref->text.length > 0 && pgb_cell_kind(ref->text) != PGB_CELL_MISSING)
        return false;
    return !pgb_holds_categories(categories->column_states[label].content) ||
           (pgb_find_category(categories, label, ref, &value) && isnan(value));
}

/* Parses a label, weight or base margin, none of which may be missing. */
static pgb_status read_required(struct pgb_row_reader *reader, struct pgb_column_use use,
                                const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    PGB_TRY(use.role == PGB_ROLE_LABEL ? read_value(reader, use, ref, value, error)
                                       : read_number(reader, use, ref, value, error));
    if (isnan(*value))
        return pgb_refuse_cell(
            ref, error, "is a missing %s; fill it in, or remove the row%s%s",
            pgb_role_noun(use.role),
            pgb_is_label_role(use.role) ? ", as @{skip_unlabelled} does" : "",
            could_be_class(reader, use) && ref->text.length > 0 &&
                    reader->categories.column_states[reader->columns->feature_count].content !=
                        PGB_HOLDS_NUMBERS
                ? ". If it is a class, name the column in @{categorical}"
                : "");
    if (use.role == PGB_ROLE_WEIGHT && *value < 0)
        return pgb_refuse_cell(ref, error, "is a negative weight; weights must be 0 or more");
    return PGB_OK;
}

pgb_status pgb_read_cell(struct pgb_row_reader *reader, struct pgb_column_use use,
                         const struct pgb_cell_ref *ref, struct pgb_batch *batch, pgb_error *error)
{
    const size_t row = batch->rows;
    const struct pgb_columns *columns = reader->columns;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return read_value(reader, use, ref,
                          &batch->values[row * columns->feature_count + use.index], error);
    case PGB_ROLE_LABEL:
    case PGB_ROLE_TARGET:
        return read_required(reader, use, ref,
                             &batch->labels[row * pgb_label_count(columns) + use.index], error);
    case PGB_ROLE_WEIGHT:
        return read_required(reader, use, ref, &batch->weights[row], error);
    case PGB_ROLE_BASE_MARGIN:
        return read_required(reader, use, ref,
                             &batch->base_margins[row * columns->base_margin_count + use.index],
                             error);
    case PGB_ROLE_UPPER_LABEL:
        return read_upper_label(reader, ref, batch->labels[row], &batch->upper_labels[row], error);
    case PGB_ROLE_GROUP:
        return pgb_read_group_id(&reader->group_ids, ref, reader->input->params,
                                 &batch->starts_group[row], error);
    case PGB_ROLE_BLANK:
        return ref->text.length == 0
                   ? PGB_OK
                   : pgb_refuse_cell(ref, error,
                                     "is in a column with no name; name it in the header, or if it "
                                     "only numbers the rows, leave it out with @{drop=%u}",
                                     ref->cell);
    default:
        return PGB_OK;
    }
}

static bool try_read_value(const struct pgb_row_reader *reader, struct pgb_column_use use,
                           const struct pgb_cell_ref *ref, float *value)
{
    const uint32_t index = pgb_column_index(reader->columns, use);
    return pgb_holds_categories(reader->categories.column_states[index].content)
               ? pgb_find_category(&reader->categories, index, ref, value)
               : try_read_number(reader, use, ref, value);
}

/* Whether a CSV cell is the empty string and not a null. Programs that distinguish the two write
 * the empty string as "", unless they quote every cell. */
static bool is_empty_string(const struct pgb_row_reader *reader, struct pgb_text text, bool quoted)
{
    return quoted && text.length == 0 && !reader->quotes_nulls;
}

bool pgb_try_read_ref(const struct pgb_row_reader *reader, struct pgb_column_use use,
                      const struct pgb_cell_ref *ref, float *value)
{
    *value = NAN;
    if (use.role == PGB_ROLE_FEATURE)
        return pgb_missing_has_text(&reader->missing, ref->text) ||
               try_read_value(reader, use, ref, value);
    const bool known = use.role == PGB_ROLE_LABEL ? try_read_value(reader, use, ref, value)
                                                  : try_read_number(reader, use, ref, value);
    return known && !isnan(*value) && !(use.role == PGB_ROLE_WEIGHT && *value < 0);
}

bool pgb_try_read_cell(const struct pgb_row_reader *reader, struct pgb_column_use use,
                       struct pgb_text text, bool quoted, float *value)
{
    const struct pgb_cell_ref ref = {.text = text,
                                     .is_string = is_empty_string(reader, text, quoted)};
    return pgb_try_read_ref(reader, use, &ref, value);
}

pgb_status pgb_read_row(struct pgb_row_reader *reader, const struct pgb_binding *binding,
                        const struct pgb_record *record, bool may_be_header,
                        struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_cell_ref ref = {.record = record, .may_be_header = may_be_header};
    struct pgb_cell_ref upper_label = {0}; /* read last, because it is compared with the label */
    for (; ref.cell < binding->width; ref.cell++) {
        ref.text = pgb_cell_text(record, ref.cell);
        ref.is_string = is_empty_string(reader, ref.text, record->quoted[ref.cell]);
        ref.name = binding->names ? binding->names[ref.cell] : NULL;
        if (binding->uses[ref.cell].role == PGB_ROLE_UPPER_LABEL)
            upper_label = ref;
        else
            PGB_TRY(pgb_read_cell(reader, binding->uses[ref.cell], &ref, batch, error));
    }
    if (upper_label.record)
        PGB_TRY(pgb_read_cell(reader, binding->uses[upper_label.cell], &upper_label, batch, error));
    pgb_categories_end_row(&reader->categories);
    batch->lines[batch->rows++] = record->line;
    return PGB_OK;
}
