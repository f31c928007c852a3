/* Decides whether each feature and the label hold numbers, dates or text, and so what a cell such
 * as NA means. The training data or the `categorical` parameter may fix a column's type. Otherwise
 * its first value decides, and a later value of another type is an error, so row order only affects
 * which cell the error names. */

#include "base/text.h"
#include "input/categories.h"

struct pgb_column *pgb_column_in(const struct pgb_columns *columns, uint32_t index)
{
    const enum pgb_role role = index == columns->feature_count ? PGB_ROLE_LABEL : PGB_ROLE_FEATURE;
    return pgb_role_column(columns, (struct pgb_column_use){role, index});
}

struct pgb_column *pgb_column_at(const struct pgb_categories *categories, uint32_t index)
{
    const struct pgb_input *input = categories->input;
    return pgb_column_in(pgb_input_learns_levels(input) ? categories->columns : input->like, index);
}

/* Returns the column index of the feature or label that `asked` gives by name, or else by position
 * in the file. Returns PGB_NO_COLUMN if there is none. */
static uint32_t find_column(const struct pgb_categories *categories, const char *asked)
{
    uint64_t position = UINT64_MAX;
    const bool is_index = pgb_parse_count(asked, strlen(asked), &position);
    uint32_t found = PGB_NO_COLUMN;
    for (uint32_t index = 0; index <= pgb_label_index(categories); index++) {
        const struct pgb_column *column = pgb_column_at(categories, index);
        if (column->name && strcmp(column->name, asked) == 0)
            return index;
        if (is_index && column->position == position)
            found = index;
    }
    return found;
}

/* Marks a column that the `categorical` parameter names. When matching training data, the parameter
 * may only name features that were categorical in training. */
static pgb_status declare_categorical(const struct pgb_categories *categories, const char *asked,
                                      pgb_error *error)
{
    const uint32_t index = find_column(categories, asked);
    if (index == PGB_NO_COLUMN)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{categorical} names '%s', which is neither a feature nor the label; "
                        "check its spelling, and that no other option names it",
                        asked);
    categories->column_states[index].asked = true;
    if (!pgb_column_type_is_known(categories, index))
        categories->column_states[index].content = PGB_HOLDS_ANY_LEVELS;
    else if (index != pgb_label_index(categories) && !pgb_column_at(categories, index)->categorical)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{categorical} cannot take effect on '%s', which held numbers in the "
                        "training data; leave it out, or give it when that data is read",
                        asked);
    return PGB_OK;
}

static pgb_status declare_categoricals(const struct pgb_categories *categories, const char *option,
                                       pgb_error *error)
{
    char *list = NULL;
    pgb_status status = pgb_copy_text(&list, option, error);
    for (char *rest = list; rest && status == PGB_OK;)
        status = declare_categorical(categories, pgb_next_name(&rest), error);
    free(list);
    return status;
}

static pgb_status index_time_levels(struct pgb_column_state *state, const struct pgb_levels *levels,
                                    pgb_error *error)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        struct pgb_time time;
        struct pgb_time_text spelled = {0};
        const bool is_time = pgb_parse_time(pgb_text_of(levels->texts[level]), &time);
        if (is_time)
            spelled = pgb_time_text(time);
        const char *text = is_time ? spelled.text : levels->texts[level];
        PGB_TRY(pgb_levels_add(&state->times, text, strlen(text), error));
    }
    return pgb_dictionary_update(&state->time_dictionary, &state->times, error);
}

/* Whether any level is neither a number nor a Boolean. */
static bool has_words(const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        const struct pgb_text text = pgb_text_of(levels->texts[level]);
        if (pgb_cell_kind(text) != PGB_CELL_NUMBER && !pgb_is_boolean(text))
            return true;
    }
    return false;
}

/* Records which kinds of value occur among a training column's levels, and indexes any dates. */
static pgb_status classify_levels(struct pgb_column_state *state, const struct pgb_levels *levels,
                                  pgb_error *error)
{
    bool has_time_levels = false;
    for (uint32_t level = 0; level < levels->count; level++) {
        const struct pgb_text text = pgb_text_of(levels->texts[level]);
        state->has_number_levels |= pgb_cell_kind(text) == PGB_CELL_NUMBER;
        state->has_boolean_levels |= pgb_is_boolean(text);
        has_time_levels |= pgb_parse_time(text, &(struct pgb_time){0});
    }
    state->has_boolean_levels |= levels->numeric;
    state->has_word_levels = has_words(levels);
    return has_time_levels ? index_time_levels(state, levels, error) : PGB_OK;
}

/* Fails if two training levels differ only in surrounding spaces. Cells are trimmed, so they could
 * not tell the two apart. Only a model from XGBoost can have such levels. */
static pgb_status refuse_padded_duplicates(const struct pgb_column_state *state,
                                           const struct pgb_column *column, pgb_error *error)
{
    const struct pgb_levels *levels = &column->levels;
    for (uint32_t level = 0; level < levels->count; level++)
        if (pgb_dictionary_find(&state->dictionary, levels, pgb_text_of(levels->texts[level])) !=
            level)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "the model's column '%s' has categories that differ only by the spaces "
                            "around '%s', which pageboost does not read; predict with XGBoost, or "
                            "trim them and train again",
                            pgb_column_title(column).text,
                            pgb_excerpt(pgb_text_of(levels->texts[level])).text);
    return PGB_OK;
}

static pgb_status index_known_levels(const struct pgb_categories *categories, pgb_error *error)
{
    bool any = false;
    for (uint32_t i = 0;
         i <= pgb_label_index(categories) && pgb_column_type_is_known(categories, i); i++) {
        struct pgb_column_state *state = &categories->column_states[i];
        const struct pgb_levels *levels = &pgb_column_at(categories, i)->levels;
        state->content = levels->count > 0 ? PGB_HOLDS_KNOWN_LEVELS : PGB_HOLDS_NUMBERS;
        PGB_TRY(classify_levels(state, levels, error));
        any |= levels->count > 0 && i != pgb_label_index(categories);
        PGB_TRY(pgb_dictionary_update(&state->dictionary, levels, error));
        PGB_TRY(refuse_padded_duplicates(state, pgb_column_at(categories, i), error));
    }
    if (!any && pgb_params_given(categories->input->params, "unseen_categories"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{unseen_categories} cannot take effect, because no feature of the "
                        "training data has named categories; leave it out");
    return PGB_OK;
}

pgb_status pgb_categories_open(struct pgb_categories *categories, const struct pgb_input *input,
                               struct pgb_columns *columns, const struct pgb_date_format *dates,
                               pgb_error *error)
{
    categories->input = input;
    categories->dates = dates;
    categories->columns = columns;
    PGB_TRY(PGB_NEW(categories->column_states, columns->feature_count + 1, error));
    for (uint32_t index = 0; index <= pgb_label_index(categories); index++)
        categories->column_states[index].dictionary.loose = columns->loose_spelling;
    if (pgb_input_learns_levels(input))
        categories->budget_bytes = pgb_params_host_budget(input->params);
    const bool extends_levels = input->like && pgb_input_learns_levels(input);
    for (uint32_t i = 0; extends_levels && i <= pgb_label_index(categories); i++)
        PGB_TRY(
            pgb_column_copy_type(pgb_column_in(columns, i), pgb_column_in(input->like, i), error));
    if (input->params->text.categorical)
        PGB_TRY(declare_categoricals(categories, input->params->text.categorical, error));
    if (input->like)
        PGB_TRY(index_known_levels(categories, error));
    if (columns->extra_label_count > 0 &&
        categories->column_states[pgb_label_index(categories)].asked)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{categorical} names a label, and each of several must be a number");
    /* A label with an upper bound is a survival time, so it is never a class. */
    if (!pgb_input_knows_label(input) &&
        (pgb_columns_have_upper_label(columns) || columns->extra_label_count > 0))
        categories->column_states[pgb_label_index(categories)].content = PGB_HOLDS_NUMBERS;
    return PGB_OK;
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

/* Whether `text` looks like a date in any common pattern, even one that the options forbid. */
static bool is_date(const struct pgb_categories *categories, struct pgb_text text)
{
    struct pgb_time time;
    return (pgb_read_time(categories->dates, text, &time) && time.is_date) ||
           *pgb_guess_date_format(categories->dates, text).text;
}

static bool looks_like_time(const struct pgb_categories *categories, struct pgb_text text)
{
    return pgb_cell_kind(text) == PGB_CELL_TEXT &&
           (pgb_parse_time(text, &(struct pgb_time){0}) || is_date(categories, text));
}

/* Infers a column's type from its first value. A missing cell gives PGB_HOLDS_NOTHING_YET. */
static enum pgb_column_type infer_type(const struct pgb_categories *categories, uint32_t index,
                                       const struct pgb_cell_ref *ref)
{
    const bool is_label = index == categories->columns->feature_count;
    const bool is_typed_string = categories->column_states[index].holds_strings;
    if (ref->is_time || (!(is_label && is_typed_string) && looks_like_time(categories, ref->text)))
        return PGB_HOLDS_TIMES;
    if (pgb_cell_kind(ref->text) == PGB_CELL_MISSING &&
        !(is_label && (is_typed_string ? ref->text.length > 0 : is_none(ref->text))))
        return PGB_HOLDS_NOTHING_YET;
    if (is_typed_string)
        return PGB_HOLDS_STRINGS;
    if (is_number(ref->text))
        return PGB_HOLDS_NUMBERS;
    return !is_label && pgb_is_boolean(ref->text) ? PGB_HOLDS_BOOLEANS : PGB_HOLDS_WORDS;
}

bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_cell_ref *ref)
{
    struct pgb_column_state *state = &categories->column_states[index];
    const bool was_empty = state->content == PGB_HOLDS_NOTHING_YET;
    if (was_empty) {
        float boolean = 0;
        state->content = infer_type(categories, index, ref);
        state->began_true = state->content == PGB_HOLDS_BOOLEANS &&
                            pgb_parse_boolean(ref->text, &boolean) && boolean != 0;
    }
    if (!state->first_source || was_empty) {
        state->first_source = ref->record->source;
        state->first_line = ref->record->line;
        state->first_typed = ref->record->typed;
    }
    return pgb_holds_categories(state->content);
}

struct pgb_record pgb_first_value_record(const struct pgb_column_state *state)
{
    return (struct pgb_record){
        .source = state->first_source, .line = state->first_line, .typed = state->first_typed};
}

pgb_status pgb_check_text_cell(const struct pgb_categories *categories, uint32_t index,
                               const struct pgb_cell_ref *ref, pgb_error *error)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    const struct pgb_record first = pgb_first_value_record(state);
    const bool dated = state->content == PGB_HOLDS_WORDS && is_date(categories, ref->text);
    if (dated || (state->content == PGB_HOLDS_WORDS && is_number(ref->text)))
        return pgb_refuse_cell(
            ref, error,
            "is a %s, but the column began with the word '%s' (%s%s); correct whichever is wrong, "
            "or name the word in @{missing}, or the column in @{categorical}%s",
            dated ? "date" : "number",
            pgb_excerpt(pgb_text_of(levels->texts[state->began_true])).text, first.source,
            pgb_line_text(&first).text,
            !ref->name && first.line == 1 && !first.typed
                ? ". If line 1 names the columns, pass @{header=yes}"
                : "");
    return PGB_OK;
}

enum pgb_meaning pgb_cell_meaning(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_cell_ref *ref)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    const bool is_label = index == categories->columns->feature_count;
    if (ref->text.length == 0 && (is_label || !ref->is_string))
        return PGB_MEANS_MISSING;
    if (state->content == PGB_HOLDS_STRINGS || pgb_cell_kind(ref->text) != PGB_CELL_MISSING)
        return PGB_MEANS_LEVEL;
    /* In a label, "None" is a common class name, whereas NA usually means missing. */
    if (is_label)
        return is_none(ref->text) || state->asked || ref->is_string ? PGB_MEANS_LEVEL
                                                                    : PGB_MEANS_MISSING;
    if (state->content == PGB_HOLDS_KNOWN_LEVELS)
        return state->has_word_levels && categories->input->keeps_new_levels ? PGB_MEANS_LEVEL
                                                                             : PGB_MEANS_MISSING;
    return state->content == PGB_HOLDS_WORDS ? PGB_MEANS_LEVEL : PGB_MEANS_EITHER;
}

/* Spellings such as NA are categories in a column of text, and missing values elsewhere. A column
 * with no other values counts as text if the file's format or the user declares it so, or if it has
 * two such spellings, since one program would write missing values in one way. */
bool pgb_deferred_are_levels(const struct pgb_categories *categories, uint32_t index)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    if (state->deferred.count == 0)
        return false;
    if (state->content == PGB_HOLDS_NOTHING_YET)
        return state->holds_strings || state->deferred.count > 1;
    if (state->content == PGB_HOLDS_ANY_LEVELS)
        return levels->count == 0 || has_words(levels) || state->has_text_overflow;
    return state->content == PGB_HOLDS_WORDS || state->content == PGB_HOLDS_STRINGS;
}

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
                    "give @{skip_unlabelled} without naming the column in @{categorical}",
                    pgb_column_title(label).text, pgb_excerpt(pgb_text_of(missing)).text);
}
