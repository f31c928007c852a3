/* Turns cells into numbers, and says what is wrong with those that are not. */
#include "input/numbers.h"

#include <math.h>
#include <stdio.h>

#include "input/category_notes.h"

bool pgb_could_be_class(const struct pgb_row_reader *reader, struct pgb_use use)
{
    return !pgb_input_knows_label(reader->input) && use.role == PGB_ROLE_LABEL &&
           !pgb_columns_have_upper_label(reader->columns);
}

/* What a column's first value showed it to hold, or PGB_HOLDS_NOTHING_YET if it may hold both
 * numbers and times, as a later table may. */
static enum pgb_content content_of(const struct pgb_row_reader *reader, struct pgb_use use)
{
    const bool decided =
        use.role == PGB_ROLE_FEATURE ? !reader->input->like : pgb_could_be_class(reader, use);
    return decided ? reader->categories.coders[pgb_coder_index(reader->columns, use)].content
                   : PGB_HOLDS_NOTHING_YET;
}

static bool has_codes(const struct pgb_row_reader *reader, struct pgb_use use)
{
    const struct pgb_columns *like = reader->input->like;
    return like && use.role == PGB_ROLE_FEATURE && like->features[use.index].categorical;
}

static bool read_time(const struct pgb_row_reader *reader, struct pgb_use use,
                      const struct pgb_spot *spot, float *value)
{
    struct pgb_time time;
    if (content_of(reader, use) == PGB_HOLDS_NUMBERS || has_codes(reader, use) ||
        !(spot->is_time ? pgb_parse_time(spot->text, &time)
                        : pgb_read_time(&reader->dates, spot->text, &time)))
        return false;
    *value = pgb_cell_value(pgb_time_number(time));
    return true;
}

static const char *other_remedies(const struct pgb_row_reader *reader, struct pgb_use use)
{
    if (content_of(reader, use) == PGB_HOLDS_NOTHING_YET)
        return "";
    return use.role == PGB_ROLE_FEATURE ? "; or name the column in --categorical or --drop"
                                        : "; or name the column in --categorical";
}

static pgb_status refuse_date(const struct pgb_row_reader *reader, struct pgb_use use,
                              const struct pgb_spot *spot, const char *guess, pgb_error *error)
{
    const char *others = other_remedies(reader, use);
    if (reader->dates.given)
        return pgb_refuse_cell(
            spot, error,
            "is no date by --date-format '%s' or by ISO 8601; correct the cell "
            "or the pattern%s%s",
            pgb_excerpt(pgb_text_of(reader->dates.given)).text,
            use.role == PGB_ROLE_FEATURE ? ", or name the cell in --missing" : "", others);
    if (!*guess)
        return pgb_refuse_cell(spot, error,
                               "is no date or time, as the column's first value was; correct it%s, "
                               "or give its pattern with --date-format%s",
                               use.role == PGB_ROLE_FEATURE ? ", or name it in --missing" : "",
                               others);
    return pgb_refuse_cell(spot, error,
                           "looks like a date, but is not a valid one in ISO 8601; write it as "
                           "2024-12-31, or give its pattern with --date-format, such as %s%s",
                           guess, others);
}

static pgb_status refuse_word(const struct pgb_row_reader *reader, struct pgb_use use,
                              const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_columns *like = reader->input->like;
    const bool is_feature = use.role == PGB_ROLE_FEATURE;
    const bool could_be_category = (!like && is_feature) || pgb_could_be_class(reader, use);
    const enum pgb_content content = content_of(reader, use);
    const struct pgb_excerpt guess = pgb_guess_date_format(&reader->dates, spot->text);
    if (content == PGB_HOLDS_NUMBERS &&
        (*guess.text || pgb_read_time(&reader->dates, spot->text, &(struct pgb_time){0})))
        return pgb_refuse_cell(spot, error,
                               "is a date or a time, but the column began with a number; write all "
                               "of its cells alike%s",
                               other_remedies(reader, use));
    if (content == PGB_HOLDS_TIMES || (*guess.text && !has_codes(reader, use)))
        return refuse_date(reader, use, spot, guess.text, error);
    if (pgb_is_formatted_number(spot->text))
        return pgb_refuse_cell(spot, error, "is not a plain number; %s%s",
                               pgb_notation_remedy(&reader->notation, spot->text),
                               could_be_category ? "; or name the column in --categorical" : "");
    const char *remedy = "write it as a plain number";
    if (could_be_category)
        remedy = is_feature ? "correct it or leave it empty; or name the word in --missing, or the "
                              "column in --categorical or --drop"
                            : "correct it, or if the classes mix words with numbers, name the "
                              "column in --categorical";
    else if (is_feature)
        remedy = has_codes(reader, use)
                     ? "the model has no names for this column's categories, so give their numbers"
                     : "the training data had no words here, so correct it or leave it empty, or "
                       "name it in --missing";
    return pgb_refuse_cell(spot, error, "is not a number; %s", remedy);
}

/* The training data does not remember which of its numbers were truths. */
static bool takes_truths(const struct pgb_row_reader *reader, struct pgb_use use)
{
    if (use.role == PGB_ROLE_LABEL)
        return pgb_input_knows_label(reader->input);
    return reader->input->like && use.role == PGB_ROLE_FEATURE && !has_codes(reader, use);
}

/* A truth or a time, where the column takes one. */
static bool read_word(const struct pgb_row_reader *reader, struct pgb_use use,
                      const struct pgb_spot *spot, float *value)
{
    return (takes_truths(reader, use) && pgb_read_truth(spot->text, value)) ||
           read_time(reader, use, spot, value);
}

static bool times_deserve_warning(const struct pgb_row_reader *reader, struct pgb_use use)
{
    const struct pgb_columns *like = reader->input->like;
    return like && use.role == PGB_ROLE_FEATURE && !like->features[use.index].holds_times &&
           !reader->categories.coders[use.index].warned_of_times;
}

void pgb_meet_times(struct pgb_row_reader *reader, struct pgb_use use)
{
    if (!times_deserve_warning(reader, use))
        return;
    reader->categories.coders[use.index].warned_of_times = true;
    pgb_warn(&reader->input->params->log,
             "column '%s' has dates or durations, and had plain numbers in training; they are read "
             "as days since 1970 or as seconds, so if training had another unit, convert them",
             pgb_column_title(&reader->columns->features[use.index]).text);
}

static bool is_truth(struct pgb_text text)
{
    return pgb_read_truth(text, &(float){0});
}

static enum pgb_cell_kind read_noted(struct pgb_row_reader *reader, const struct pgb_spot *spot,
                                     float *value)
{
    if (pgb_notation_awaits(&reader->notation, spot->text))
        pgb_notation_learn(&reader->notation, spot);
    return pgb_notation_read(&reader->notation, spot->text, value);
}

float pgb_plain_bound(const struct pgb_row_reader *reader)
{
    return reader->input->like || reader->noted_rounding ? INFINITY : 0x1p24F;
}

/* Unix times and ids lose their last digits in a float. */
static bool deserves_note(const struct pgb_row_reader *reader, struct pgb_use use,
                          struct pgb_text text, float value)
{
    const size_t sign = value < 0;
    uint64_t whole = 0;
    return use.role == PGB_ROLE_FEATURE && fabsf(value) >= pgb_plain_bound(reader) &&
           pgb_parse_count(text.bytes + sign, text.length - sign, &whole) &&
           (double)whole != (double)fabsf(value);
}

static void note_rounding(struct pgb_row_reader *reader, const struct pgb_spot *spot)
{
    const struct pgb_text text = spot->text;
    reader->noted_rounding = true;
    pgb_note(&reader->input->params->log,
             "%s%s, column %u: %.*s is rounded to a 32-bit float, so close values "
             "merge; to keep them apart, subtract an offset from the column, or if they are "
             "ids, name it in --categorical",
             spot->record->source, pgb_line_text(spot->record).text, spot->cell + 1,
             (int)text.length, text.bytes);
}

pgb_status pgb_read_number(struct pgb_row_reader *reader, struct pgb_use use,
                           const struct pgb_spot *spot, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = read_noted(reader, spot, value);
    if (kind == PGB_CELL_TEXT) {
        if (!read_word(reader, use, spot, value))
            return refuse_word(reader, use, spot, error);
        if (!is_truth(spot->text))
            pgb_meet_times(reader, use);
        return PGB_OK;
    }
    if (kind != PGB_CELL_MISSING && content_of(reader, use) == PGB_HOLDS_TIMES)
        return refuse_date(reader, use, spot, "", error);
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    if (kind == PGB_CELL_INFINITE)
        return pgb_refuse_cell(
            spot, error,
            "is beyond the range of a 32-bit float; give a finite value within "
            "3.4e38%s",
            use.role == PGB_ROLE_FEATURE ? ", or leave it empty, or pass --missing inf,-inf" : "");
    if (deserves_note(reader, use, spot->text, *value))
        note_rounding(reader, spot);
    return PGB_OK;
}

/* A column whose first value is a word that cannot be read is set aside, so that reading can go on
 * to the end of the batch and find any others. */
pgb_status pgb_read_first_number(struct pgb_row_reader *reader, struct pgb_use use,
                                 const struct pgb_spot *spot, float *value, pgb_error *error)
{
    pgb_error refusal;
    if (pgb_read_number(reader, use, spot, value, &refusal) == PGB_OK)
        return PGB_OK;
    if (pgb_cell_kind(spot->text) != PGB_CELL_TEXT)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", refusal.message);
    char content[sizeof(struct pgb_excerpt) + sizeof "such as ''"];
    snprintf(content, sizeof content, "such as '%s'", pgb_excerpt(spot->text).text);
    pgb_unusable_add(&reader->unusable, spot->cell, spot->name, content, &refusal);
    reader->categories.coders[pgb_coder_index(reader->columns, use)].content = PGB_HOLDS_UNUSABLE;
    *value = 0;
    return PGB_OK;
}

pgb_status pgb_read_upper_label(struct pgb_row_reader *reader, const struct pgb_spot *spot,
                                float label, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = read_noted(reader, spot, value);
    if (kind == PGB_CELL_TEXT &&
        !read_time(reader, (struct pgb_use){PGB_ROLE_UPPER_LABEL, 0}, spot, value))
        return pgb_refuse_cell(spot, error,
                               "is not a number; write it as one, or leave it empty for no bound");
    if (kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (*value < label)
        return pgb_refuse_cell(spot, error,
                               "is below the label, %s, which is the lower bound; correct one, or "
                               "leave it empty for no bound",
                               pgb_float_text(label).text);
    return PGB_OK;
}

bool pgb_read_known_number(const struct pgb_row_reader *reader, struct pgb_use use,
                           const struct pgb_spot *spot, float *value)
{
    const struct pgb_text text = spot->text;
    const enum pgb_cell_kind kind = pgb_notation_read(&reader->notation, text, value);
    if (kind == PGB_CELL_TEXT)
        return (!times_deserve_warning(reader, use) || is_truth(text)) &&
               read_word(reader, use, spot, value);
    if (pgb_notation_awaits(&reader->notation, text) ||
        (kind != PGB_CELL_MISSING && content_of(reader, use) == PGB_HOLDS_TIMES))
        return false;
    if (use.role == PGB_ROLE_UPPER_LABEL && kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    return (kind != PGB_CELL_INFINITE || use.role == PGB_ROLE_UPPER_LABEL) &&
           !deserves_note(reader, use, text, *value);
}
