/* Telling numbers, times, words and missing values apart, column by column. */
#include "input/content.h"

#include "input/category_notes.h"

bool pgb_levels_have_words(const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        const struct pgb_text text = pgb_text_of(levels->texts[level]);
        if (pgb_cell_kind(text) != PGB_CELL_NUMBER && !pgb_read_truth(text, &(float){0}))
            return true;
    }
    return false;
}

static bool is_none(struct pgb_text text)
{
    return pgb_same_text(text, pgb_text_of("None"));
}

static bool is_number(struct pgb_text text)
{
    const enum pgb_cell_kind kind = pgb_cell_kind(text);
    return kind == PGB_CELL_TEXT ? pgb_is_formatted_number(text) : kind != PGB_CELL_MISSING;
}

/* In any notation, whether or not it can be read. */
static bool is_date(const struct pgb_categories *categories, struct pgb_text text)
{
    struct pgb_time time;
    return (pgb_read_time(categories->dates, text, &time) && time.is_date) ||
           *pgb_guess_date_format(categories->dates, text).text;
}

static bool begins_times(const struct pgb_categories *categories, struct pgb_text text)
{
    return pgb_cell_kind(text) == PGB_CELL_TEXT &&
           (pgb_parse_time(text, &(struct pgb_time){0}) || is_date(categories, text));
}

static enum pgb_content first_content(const struct pgb_categories *categories, uint32_t index,
                                      const struct pgb_spot *spot)
{
    const bool is_label = index == categories->columns->feature_count;
    const bool is_typed_string = categories->coders[index].holds_strings;
    if (spot->is_time || (!(is_label && is_typed_string) && begins_times(categories, spot->text)))
        return PGB_HOLDS_TIMES;
    if (pgb_cell_kind(spot->text) == PGB_CELL_MISSING &&
        !(is_label && (is_typed_string ? spot->text.length > 0 : is_none(spot->text))))
        return PGB_HOLDS_NOTHING_YET;
    if (is_typed_string)
        return PGB_HOLDS_TEXTS;
    if (is_number(spot->text))
        return PGB_HOLDS_NUMBERS;
    return !is_label && pgb_read_truth(spot->text, &(float){0}) ? PGB_HOLDS_TRUTHS
                                                                : PGB_HOLDS_WORDS;
}

bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_spot *spot)
{
    struct pgb_coder *coder = &categories->coders[index];
    const bool was_empty = coder->content == PGB_HOLDS_NOTHING_YET;
    if (was_empty) {
        float truth = 0;
        coder->content = first_content(categories, index, spot);
        coder->began_true =
            coder->content == PGB_HOLDS_TRUTHS && pgb_read_truth(spot->text, &truth) && truth != 0;
    }
    if (!coder->first_source || was_empty) {
        coder->first_source = spot->record->source;
        coder->first_line = spot->record->line;
        coder->first_typed = spot->record->typed;
    }
    return pgb_holds_categories(coder->content);
}

struct pgb_record pgb_first_record(const struct pgb_coder *coder)
{
    return (struct pgb_record){
        .source = coder->first_source, .line = coder->first_line, .typed = coder->first_typed};
}

pgb_status pgb_check_word(const struct pgb_categories *categories, uint32_t index,
                          const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_coder *coder = &categories->coders[index];
    const struct pgb_levels *levels = &pgb_coder_column(categories, index)->levels;
    const struct pgb_record first = pgb_first_record(coder);
    const bool dated = coder->content == PGB_HOLDS_WORDS && is_date(categories, spot->text);
    if (dated || (coder->content == PGB_HOLDS_WORDS && is_number(spot->text)))
        return pgb_refuse_cell(
            spot, error,
            "is a %s, but the column began with the word '%s' (%s%s); correct the one that "
            "is astray, or name the word in --missing, or the column in --categorical%s",
            dated ? "date" : "number",
            pgb_excerpt(pgb_text_of(levels->texts[coder->began_true])).text, first.source,
            pgb_line_text(&first).text,
            !spot->name && first.line == 1 && !first.typed
                ? ". If line 1 names the columns, pass --header yes"
                : "");
    return PGB_OK;
}

enum pgb_meaning pgb_cell_meaning(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_spot *spot)
{
    const struct pgb_coder *coder = &categories->coders[index];
    const bool is_label = index == categories->columns->feature_count;
    if (spot->text.length == 0 && (is_label || !spot->is_string))
        return PGB_MEANS_MISSING;
    if (coder->content == PGB_HOLDS_TEXTS || pgb_cell_kind(spot->text) != PGB_CELL_MISSING)
        return PGB_MEANS_LEVEL;
    /* None is a usual name for a class, but NA is more often a row that should be refused. */
    if (is_label)
        return is_none(spot->text) || coder->asked || spot->is_string ? PGB_MEANS_LEVEL
                                                                      : PGB_MEANS_MISSING;
    if (coder->content == PGB_HOLDS_KNOWN_LEVELS)
        return coder->knows_words && categories->input->keeps_new_levels ? PGB_MEANS_LEVEL
                                                                         : PGB_MEANS_MISSING;
    return coder->content == PGB_HOLDS_WORDS ? PGB_MEANS_LEVEL : PGB_MEANS_EITHER;
}

/* A column with nothing else is text if its type or the user says so, or if it spells missing in
 * two ways, which one program would not. */
bool pgb_deferred_are_levels(const struct pgb_categories *categories, uint32_t index)
{
    const struct pgb_coder *coder = &categories->coders[index];
    const struct pgb_levels *levels = &pgb_coder_column(categories, index)->levels;
    if (coder->deferred.count == 0)
        return false;
    if (coder->content == PGB_HOLDS_NOTHING_YET)
        return coder->holds_strings || coder->deferred.count > 1;
    if (coder->content == PGB_HOLDS_ANY_LEVELS)
        return levels->count == 0 || pgb_levels_have_words(levels);
    return coder->content == PGB_HOLDS_WORDS || coder->content == PGB_HOLDS_TEXTS;
}

/* With --categorical, NA may be a class among words, but among numbers it is a missing label. */
pgb_status pgb_check_numeric_classes(const struct pgb_column *label, pgb_error *error)
{
    const char *missing = NULL;
    bool any_number = false;
    for (uint32_t level = 0; level < label->levels.count; level++) {
        const struct pgb_text text = pgb_text_of(label->levels.texts[level]);
        const enum pgb_cell_kind kind = pgb_cell_kind(text);
        if (kind == PGB_CELL_TEXT || is_none(text))
            return PGB_OK;
        any_number |= kind == PGB_CELL_NUMBER;
        missing = kind == PGB_CELL_MISSING ? label->levels.texts[level] : missing;
    }
    if (!missing || !any_number)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "column %s has '%s' among numbers, which is a missing label; fill those in, or "
                    "remove their rows",
                    pgb_column_title(label).text, pgb_excerpt(pgb_text_of(missing)).text);
}
