/* Sets up a coder for each feature and the label, from --categorical and from the columns that the
 * table is read like. */
#include <string.h>

#include "base/names.h"
#include "input/categories.h"
#include "input/category_notes.h"
#include "input/content.h"

static struct pgb_column *column_in(const struct pgb_columns *columns, uint32_t coder)
{
    const enum pgb_role role = coder == columns->feature_count ? PGB_ROLE_LABEL : PGB_ROLE_FEATURE;
    return pgb_role_column(columns, (struct pgb_use){role, coder});
}

struct pgb_column *pgb_coder_column(const struct pgb_categories *categories, uint32_t coder)
{
    const struct pgb_input *input = categories->input;
    return column_in(pgb_input_learns_levels(input) ? categories->columns : input->like, coder);
}

const struct pgb_column *pgb_known_column(const struct pgb_categories *categories, uint32_t coder)
{
    return column_in(categories->input->like, coder);
}

/* By name, or else by index. PGB_NO_COLUMN if it is neither a feature nor the label. */
static uint32_t find_coder(const struct pgb_categories *categories, const char *asked)
{
    uint64_t index = UINT64_MAX;
    const bool is_index = pgb_parse_count(asked, strlen(asked), &index);
    uint32_t found = PGB_NO_COLUMN;
    for (uint32_t coder = 0; coder <= pgb_label_coder(categories); coder++) {
        const struct pgb_column *column = pgb_coder_column(categories, coder);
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
    categories->coders[coder].asked = true;
    if (!pgb_coder_is_known(categories, coder))
        categories->coders[coder].content = PGB_HOLDS_ANY_LEVELS;
    else if (coder != pgb_label_coder(categories) &&
             !pgb_coder_column(categories, coder)->categorical)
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

static pgb_status respell_times(struct pgb_coder *coder, const struct pgb_levels *levels,
                                pgb_error *error)
{
    for (uint32_t level = 0; level < levels->count; level++) {
        struct pgb_time time;
        struct pgb_time_text spelled = {0};
        const bool is_time = pgb_parse_time(pgb_text_of(levels->texts[level]), &time);
        if (is_time)
            spelled = pgb_time_text(time);
        const char *text = is_time ? spelled.text : levels->texts[level];
        PGB_TRY(pgb_levels_add(&coder->times, text, strlen(text), error));
    }
    return pgb_dictionary_update(&coder->time_dictionary, &coder->times, error);
}

static pgb_status survey_levels(struct pgb_coder *coder, const struct pgb_levels *levels,
                                pgb_error *error)
{
    bool knows_times = false;
    for (uint32_t level = 0; level < levels->count; level++) {
        const struct pgb_text text = pgb_text_of(levels->texts[level]);
        coder->knows_numbers |= pgb_cell_kind(text) == PGB_CELL_NUMBER;
        coder->knows_truths |= pgb_read_truth(text, &(float){0});
        knows_times |= pgb_parse_time(text, &(struct pgb_time){0});
    }
    coder->knows_truths |= levels->numeric;
    coder->knows_words = pgb_levels_have_words(levels);
    return knows_times ? respell_times(coder, levels, error) : PGB_OK;
}

static pgb_status copy_known_levels(const struct pgb_categories *categories, pgb_error *error)
{
    for (uint32_t coder = 0; coder <= pgb_label_coder(categories); coder++) {
        const struct pgb_column *known = pgb_known_column(categories, coder);
        struct pgb_column *column = pgb_coder_column(categories, coder);
        column->categorical = known->categorical;
        column->holds_times = known->holds_times;
        PGB_TRY(pgb_levels_copy(&column->levels, &known->levels, error));
    }
    return PGB_OK;
}

/* Cells are read without their padding. Only a model of XGBoost's can have such a pair. */
static pgb_status refuse_padded_twins(const struct pgb_coder *coder,
                                      const struct pgb_column *column, pgb_error *error)
{
    const struct pgb_levels *levels = &column->levels;
    for (uint32_t level = 0; level < levels->count; level++)
        if (pgb_dictionary_find(&coder->dictionary, levels, pgb_text_of(levels->texts[level])) !=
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
    for (uint32_t i = 0; i <= pgb_label_coder(categories) && pgb_coder_is_known(categories, i);
         i++) {
        struct pgb_coder *coder = &categories->coders[i];
        const struct pgb_levels *levels = &pgb_coder_column(categories, i)->levels;
        coder->content = levels->count > 0 ? PGB_HOLDS_KNOWN_LEVELS : PGB_HOLDS_NUMBERS;
        PGB_TRY(survey_levels(coder, levels, error));
        any |= levels->count > 0 && i != pgb_label_coder(categories);
        PGB_TRY(pgb_dictionary_update(&coder->dictionary, levels, error));
        PGB_TRY(refuse_padded_twins(coder, pgb_coder_column(categories, i), error));
    }
    if (!any && pgb_params_given(categories->input->params, "unseen_categories"))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--unseen-categories cannot take effect, because no feature of the "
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
    PGB_TRY(PGB_NEW(categories->coders, columns->feature_count + 1, error));
    for (uint32_t coder = 0; coder <= pgb_label_coder(categories); coder++)
        categories->coders[coder].dictionary.loose = columns->loose_spelling;
    if (pgb_input_learns_levels(input))
        categories->budget_bytes = pgb_params_host_budget(input->params);
    if (input->like && pgb_input_learns_levels(input))
        PGB_TRY(copy_known_levels(categories, error));
    if (input->params->text.categorical)
        PGB_TRY(declare_each(categories, input->params->text.categorical, error));
    if (input->like)
        PGB_TRY(index_known_levels(categories, error));
    /* A label with an upper bound is a time. */
    if (!pgb_input_knows_label(input) && pgb_columns_have_upper_label(columns))
        categories->coders[pgb_label_coder(categories)].content = PGB_HOLDS_NUMBERS;
    return PGB_OK;
}
