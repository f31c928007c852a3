/* Learning a column's levels, or looking its cells up among the training data's. */
#include "input/categories.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/field.h"
#include "base/names.h"
#include "input/spellings.h"

enum {
    MOST_COLUMNS_NOTED = 12
};

static uint32_t label_coder(const struct pgb_categories *categories)
{
    return categories->columns->feature_count;
}

static struct pgb_use use_of(const struct pgb_categories *categories, uint32_t coder)
{
    return (struct pgb_use){coder == label_coder(categories) ? PGB_ROLE_LABEL : PGB_ROLE_FEATURE,
                            coder};
}

/* The column that has, or will have, the coder's levels. */
static struct pgb_column *column_of(const struct pgb_categories *categories, uint32_t coder)
{
    const struct pgb_input *input = categories->input;
    return pgb_role_column(pgb_input_learns_levels(input) ? categories->columns : input->like,
                           use_of(categories, coder));
}

static struct pgb_excerpt name_of(const struct pgb_column *column)
{
    char index[16];
    snprintf(index, sizeof index, "%u", column->position);
    return pgb_excerpt(pgb_text_of(column->name ? column->name : index));
}

static struct pgb_excerpt level_text(const struct pgb_levels *levels, uint32_t level)
{
    return pgb_excerpt(pgb_text_of(levels->texts[level]));
}

/* By name, or else by index. PGB_NO_COLUMN if it is neither a feature nor the label. */
static uint32_t find_coder(const struct pgb_categories *categories, const char *asked)
{
    uint64_t index = UINT64_MAX;
    const bool is_index = pgb_parse_count(asked, strlen(asked), &index);
    uint32_t found = PGB_NO_COLUMN;
    for (uint32_t coder = 0; coder <= label_coder(categories); coder++) {
        const struct pgb_column *column = column_of(categories, coder);
        if (column->name && strcmp(column->name, asked) == 0)
            return coder;
        if (is_index && column->position == index)
            found = coder;
    }
    return found;
}

/* With `like`, the option may repeat what training was told, but not add to it. */
static pgb_status declare(const struct pgb_categories *categories, const char *asked,
                          pgb_error *error)
{
    const uint32_t coder = find_coder(categories, asked);
    if (coder == PGB_NO_COLUMN)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--categorical names '%s', which is neither a feature nor the label; check "
                        "its spelling, and that no other option names it",
                        asked);
    if (!categories->input->like)
        categories->coders[coder].content = PGB_HOLDS_ANY_LEVELS;
    else if (coder != label_coder(categories) && !column_of(categories, coder)->categorical)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--categorical cannot take effect on '%s', which held numbers in the "
                        "training data; leave it out, or give it when that data is read",
                        asked);
    return PGB_OK;
}

static pgb_status declare_each(const struct pgb_categories *categories, const char *option,
                               pgb_error *error)
{
    char *list = NULL;
    pgb_status status = pgb_set_text(&list, option, strlen(option), error);
    for (char *rest = list; rest && status == PGB_OK;)
        status = declare(categories, pgb_next_name(&rest), error);
    free(list);
    return status;
}

static void survey_levels(struct pgb_coder *coder, const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        const struct pgb_text text = pgb_text_of(levels->texts[level]);
        coder->knows_numbers |= pgb_cell_kind(text) == PGB_CELL_NUMBER;
        coder->knows_truths |= pgb_read_truth(text, &(float){0});
    }
    coder->knows_truths |= levels->numeric;
}

static pgb_status copy_known_levels(const struct pgb_categories *categories, pgb_error *error)
{
    for (uint32_t coder = 0; coder <= label_coder(categories); coder++) {
        const struct pgb_column *known =
            pgb_role_column(categories->input->like, use_of(categories, coder));
        struct pgb_column *column = column_of(categories, coder);
        column->categorical = known->categorical;
        PGB_TRY(pgb_levels_copy(&column->levels, &known->levels, error));
    }
    return PGB_OK;
}

static pgb_status index_known_levels(const struct pgb_categories *categories, pgb_error *error)
{
    bool any = false;
    for (uint32_t i = 0; i <= label_coder(categories); i++) {
        struct pgb_coder *coder = &categories->coders[i];
        const struct pgb_levels *levels = &column_of(categories, i)->levels;
        coder->content = levels->count > 0 ? PGB_HOLDS_KNOWN_LEVELS : PGB_HOLDS_NUMBERS;
        survey_levels(coder, levels);
        any |= levels->count > 0 && i != label_coder(categories);
        PGB_TRY(pgb_dictionary_update(&coder->dictionary, levels, error));
    }
    if (!any && pgb_params_given(categories->input->params, "unseen_categories"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--unseen-categories cannot take effect, because no feature of the "
                        "training data has named categories; leave it out");
    return PGB_OK;
}

pgb_status pgb_categories_open(struct pgb_categories *categories, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error)
{
    categories->input = input;
    categories->columns = columns;
    PGB_TRY(PGB_NEW(categories->coders, columns->feature_count + 1, error));
    for (uint32_t coder = 0; coder <= label_coder(categories); coder++)
        categories->coders[coder].dictionary.loose = columns->loose_spelling;
    if (pgb_input_learns_levels(input))
        categories->budget_bytes = pgb_params_host_budget(input->params);
    if (input->like && input->keeps_new_levels)
        PGB_TRY(copy_known_levels(categories, error));
    if (input->params->text.categorical)
        PGB_TRY(declare_each(categories, input->params->text.categorical, error));
    if (input->like)
        return index_known_levels(categories, error);
    /* A label with an upper bound is a time. */
    if (pgb_columns_have_upper_label(columns))
        categories->coders[label_coder(categories)].content = PGB_HOLDS_NUMBERS;
    return PGB_OK;
}

static bool is_word(struct pgb_text text)
{
    return pgb_cell_kind(text) == PGB_CELL_TEXT && !pgb_is_formatted_number(text);
}

bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_spot *spot)
{
    struct pgb_coder *coder = &categories->coders[index];
    if (coder->content == PGB_HOLDS_NOTHING_YET && pgb_cell_kind(spot->text) != PGB_CELL_MISSING) {
        coder->content = is_word(spot->text) ? PGB_HOLDS_WORDS : PGB_HOLDS_NUMBERS;
        float truth = 0;
        if (index != label_coder(categories) && pgb_read_truth(spot->text, &truth))
            coder->content = PGB_HOLDS_TRUTHS;
        coder->began_true = truth != 0;
        coder->first_source = spot->record->source;
        coder->first_line = spot->record->line;
        coder->first_typed = spot->record->typed;
    }
    return coder->content >= PGB_HOLDS_TRUTHS;
}

static pgb_status check_new_level(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_coder *coder = &categories->coders[index];
    const struct pgb_levels *levels = &column_of(categories, index)->levels;
    const struct pgb_record first = {.line = coder->first_line, .typed = coder->first_typed};
    if (coder->content == PGB_HOLDS_WORDS && !is_word(spot->text))
        return pgb_refuse_cell(
            spot, error,
            "is a number, but the column began with the word '%s' (%s%s); correct the one that "
            "is astray, or name the word in --missing, or the column in --categorical%s",
            level_text(levels, coder->began_true).text, coder->first_source,
            pgb_line_text(&first).text,
            !spot->name && first.line == 1 && !first.typed
                ? ". If line 1 names the columns, pass --header yes"
                : "");
    if (levels->count >= PGB_MAX_BINS)
        return pgb_refuse_cell(spot, error, "makes more than %u %s", PGB_MAX_BINS,
                               index == label_coder(categories)
                                   ? "classes; check that --label names the right column"
                                   : "categories; merge the rare ones, or if the column holds ids "
                                     "or free text, leave it out with --drop");
    if (categories->level_bytes > categories->budget_bytes / PGB_LEVELS_SHARE)
        return pgb_refuse_cell(spot, error,
                               "takes the categories past their share of a host budget of %s; "
                               "raise --host-memory, or leave out ids and free text with --drop",
                               pgb_size_text(categories->budget_bytes).text);
    return PGB_OK;
}

static pgb_status add_level(struct pgb_categories *categories, uint32_t coder,
                            const struct pgb_spot *spot, float *value, pgb_error *error)
{
    struct pgb_column *column = column_of(categories, coder);
    categories->level_bytes += spot->text.length + PGB_LEVEL_BYTES;
    PGB_TRY(check_new_level(categories, coder, spot, error));
    column->categorical = true;
    *value = (float)column->levels.count;
    PGB_TRY(pgb_levels_add(&column->levels, spot->text.bytes, spot->text.length, error));
    return pgb_dictionary_update(&categories->coders[coder].dictionary, &column->levels, error);
}

static const char *lookalike_advice(const struct pgb_levels *levels, struct pgb_text text)
{
    for (uint32_t level = 0; level < levels->count; level++)
        if (pgb_look_alike(pgb_text_of(levels->texts[level]), text))
            return ". With --spelling loose it matches one of training's, despite case, spaces and "
                   "a last full stop";
    return "";
}

static pgb_status meet_unseen(struct pgb_categories *categories, uint32_t coder,
                              const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_levels *levels = &column_of(categories, coder)->levels;
    if (coder == label_coder(categories))
        return pgb_refuse_cell(spot, error,
                               "is not a class of the training data, whose first is '%s'; spell "
                               "the labels alike, or remove the row%s",
                               level_text(levels, 0).text, lookalike_advice(levels, spot->text));
    if (categories->input->params->unseen_categories == PGB_UNSEEN_ERROR)
        return pgb_refuse_cell(spot, error,
                               "is a category that training did not see; correct it, or take it "
                               "as missing with --unseen-categories missing%s",
                               lookalike_advice(levels, spot->text));
    if (categories->unseen_rows == 0 && !categories->row_has_unseen)
        pgb_refuse_cell(spot, &categories->first_unseen, "is the first%s",
                        lookalike_advice(levels, spot->text));
    categories->row_has_unseen = true;
    return PGB_OK;
}

/* None is a usual name for a class, and a label cannot be missing. */
static bool spells_no_level(const struct pgb_categories *categories, uint32_t coder,
                            struct pgb_text text)
{
    const enum pgb_content content = categories->coders[coder].content;
    if (content == PGB_HOLDS_ANY_LEVELS && coder == label_coder(categories) &&
        pgb_same_text(text, pgb_text_of("None")))
        return false;
    return content == PGB_HOLDS_TEXTS ? text.length == 0 : pgb_cell_kind(text) == PGB_CELL_MISSING;
}

bool pgb_find_category(const struct pgb_categories *categories, uint32_t coder,
                       struct pgb_text text, float *value)
{
    const struct pgb_coder *known = &categories->coders[coder];
    if (known->content == PGB_HOLDS_TRUTHS && pgb_read_truth(text, value))
        return *known->truths[(int)*value] != '\0';
    const struct pgb_levels *levels = &column_of(categories, coder)->levels;
    uint32_t level = pgb_dictionary_find(&known->dictionary, levels, text);
    if (level == PGB_NO_LEVEL && known->content != PGB_HOLDS_TEXTS)
        level = pgb_dictionary_find_value(&known->dictionary, levels, text);
    *value = level == PGB_NO_LEVEL ? NAN : (float)level;
    return level != PGB_NO_LEVEL || spells_no_level(categories, coder, text);
}

/* Rows have been given 0 and 1 already. A truth that never came repeats the other's text. */
static pgb_status make_truths_levels(struct pgb_categories *categories, uint32_t index,
                                     pgb_error *error)
{
    struct pgb_coder *coder = &categories->coders[index];
    struct pgb_levels *levels = &column_of(categories, index)->levels;
    coder->content = PGB_HOLDS_WORDS;
    for (int truth = 0; truth < 2; truth++) {
        const char *text = coder->truths[*coder->truths[truth] ? truth : !truth];
        PGB_TRY(pgb_levels_add(levels, text, strlen(text), error));
    }
    return PGB_OK;
}

pgb_status pgb_read_category(struct pgb_categories *categories, uint32_t coder,
                             const struct pgb_spot *spot, float *value, pgb_error *error)
{
    if (pgb_find_category(categories, coder, spot->text, value))
        return PGB_OK;
    struct pgb_coder *known = &categories->coders[coder];
    if (known->content == PGB_HOLDS_TRUTHS && pgb_read_truth(spot->text, value)) {
        memcpy(known->truths[(int)*value], spot->text.bytes, spot->text.length);
        return PGB_OK;
    }
    if (known->content == PGB_HOLDS_TRUTHS)
        PGB_TRY(make_truths_levels(categories, coder, error));
    if (!pgb_is_utf8(spot->text))
        return pgb_refuse_cell(spot, error,
                               "starts a cell that is not UTF-8; save the file as UTF-8");
    const struct pgb_input *input = categories->input;
    if (input->like &&
        (!input->keeps_new_levels || input->params->unseen_categories == PGB_UNSEEN_ERROR))
        return meet_unseen(categories, coder, spot, error);
    return add_level(categories, coder, spot, value, error);
}

void pgb_categories_end_row(struct pgb_categories *categories)
{
    categories->unseen_rows += categories->row_has_unseen;
    categories->row_has_unseen = false;
}

static uint32_t distinct_levels(const struct pgb_levels *levels)
{
    return levels->count - (levels->count > 1 && strcmp(levels->texts[0], levels->texts[1]) == 0);
}

/* Dates and ids are words too, and their counts give them away. */
static void note_columns_of_words(const struct pgb_categories *categories)
{
    char list[MOST_COLUMNS_NOTED * (sizeof(struct pgb_excerpt) + sizeof ",  (65535)")];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < label_coder(categories); feature++) {
        const struct pgb_column *column = column_of(categories, feature);
        const enum pgb_content content = categories->coders[feature].content;
        if ((content == PGB_HOLDS_WORDS || content == PGB_HOLDS_TEXTS) &&
            ++count <= MOST_COLUMNS_NOTED)
            used += (size_t)snprintf(list + used, sizeof list - used, ", %s (%u)",
                                     name_of(column).text, distinct_levels(&column->levels));
    }
    if (count > 0)
        pgb_note(&categories->input->params->log, "columns of text, read as categories: %s%s",
                 list + 2, count > MOST_COLUMNS_NOTED ? " and more" : "");
}

static pgb_status finish_column(const struct pgb_categories *categories, uint32_t coder,
                                pgb_error *error)
{
    struct pgb_column *column = column_of(categories, coder);
    if (column->levels.count == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "--categorical names '%s', which has no values; leave it out",
                        name_of(column).text);
    /* Only now is it known that no word will come, and so that 1 and 1.0 are one category. */
    const struct pgb_columns *like = categories->input->like;
    const uint32_t known =
        like ? pgb_role_column(like, use_of(categories, coder))->levels.count : 0;
    if (column->levels.count == known)
        return PGB_OK;
    if (like ? column->levels.numeric : categories->coders[coder].content != PGB_HOLDS_TEXTS)
        PGB_TRY(pgb_respell_if_numeric(&column->levels, known, error));
    const char *pair[2] = {0};
    if (!column->levels.numeric)
        PGB_TRY(pgb_find_lookalikes(&column->levels, pair, error));
    if (pair[0])
        pgb_note(&categories->input->params->log,
                 "column %s has both '%s' and '%s'; if they mean the same, spell them alike, or "
                 "pass --spelling loose",
                 name_of(column).text, pgb_excerpt(pgb_text_of(pair[0])).text,
                 pgb_excerpt(pgb_text_of(pair[1])).text);
    return PGB_OK;
}

pgb_status pgb_categories_finish(const struct pgb_categories *categories, pgb_error *error)
{
    const bool learns = pgb_input_learns_levels(categories->input);
    for (uint32_t coder = 0; learns && coder <= label_coder(categories); coder++)
        if (categories->coders[coder].content >= PGB_HOLDS_WORDS)
            PGB_TRY(finish_column(categories, coder, error));
    note_columns_of_words(categories);
    if (categories->unseen_rows > 0)
        pgb_note(&categories->input->params->log,
                 "%" PRIu64 " %s a category that training did not see, which is taken as missing "
                 "(--unseen-categories error refuses it); %s",
                 categories->unseen_rows, categories->unseen_rows == 1 ? "row has" : "rows have",
                 categories->first_unseen.message);
    return PGB_OK;
}

void pgb_categories_close(struct pgb_categories *categories)
{
    for (uint32_t coder = 0; categories->coders && coder <= label_coder(categories); coder++)
        pgb_dictionary_close(&categories->coders[coder].dictionary);
    free(categories->coders);
    *categories = (struct pgb_categories){0};
}
