/* Learning a column's levels, or looking its cells up among the training data's. */
#include "input/categories.h"

#include <math.h>
#include <string.h>

#include "base/field.h"
#include "input/category_notes.h"
#include "input/content.h"
#include "input/spellings.h"

static struct pgb_excerpt level_text(const struct pgb_levels *levels, uint32_t level)
{
    return pgb_excerpt(pgb_text_of(levels->texts[level]));
}

static pgb_status check_new_level(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_levels *levels = &pgb_coder_column(categories, index)->levels;
    PGB_TRY(pgb_check_word(categories, index, spot, error));
    if (levels->count >= PGB_MAX_BINS)
        return pgb_refuse_cell(spot, error, "makes more than %u %s", PGB_MAX_BINS,
                               index == pgb_label_coder(categories)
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
    struct pgb_column *column = pgb_coder_column(categories, coder);
    categories->level_bytes += spot->text.length + PGB_LEVEL_BYTES;
    PGB_TRY(check_new_level(categories, coder, spot, error));
    if (categories->coders[coder].content == PGB_HOLDS_TEXTS)
        PGB_TRY(pgb_watch_level(&categories->coders[coder], spot, error));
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
    const struct pgb_levels *levels = &pgb_coder_column(categories, coder)->levels;
    if (coder == pgb_label_coder(categories))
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
    return pgb_watch_unseen(&categories->coders[coder], spot, error);
}

static uint32_t find_level(const struct pgb_categories *categories, uint32_t index,
                           struct pgb_text text)
{
    const struct pgb_coder *coder = &categories->coders[index];
    const struct pgb_levels *levels = &pgb_coder_column(categories, index)->levels;
    uint32_t level = pgb_dictionary_find(&coder->dictionary, levels, text);
    if (level == PGB_NO_LEVEL && coder->content != PGB_HOLDS_TEXTS)
        level = pgb_dictionary_find_value(&coder->dictionary, levels, text);
    struct pgb_time time;
    if (level == PGB_NO_LEVEL && coder->times.count > 0 && pgb_parse_time(text, &time))
        level = pgb_dictionary_find(&coder->time_dictionary, &coder->times,
                                    pgb_text_of(pgb_time_text(time).text));
    return level;
}

/* Past the last tag, one more way to spell NaN is plainly missing. */
static bool find_deferred(const struct pgb_levels *deferred, struct pgb_text text, float *value)
{
    for (uint32_t i = 0; i < deferred->count; i++) {
        if (pgb_same_text(pgb_text_of(deferred->texts[i]), text)) {
            *value = pgb_tagged_nan(i + 1);
            return true;
        }
    }
    return deferred->count == PGB_MOST_TAGS;
}

bool pgb_find_category(const struct pgb_categories *categories, uint32_t coder,
                       const struct pgb_spot *spot, float *value)
{
    const struct pgb_coder *known = &categories->coders[coder];
    if (known->content == PGB_HOLDS_TRUTHS && pgb_read_truth(spot->text, value))
        return *known->truths[(int)*value] != '\0';
    const bool is_null = spot->text.length == 0 && !spot->is_string;
    const uint32_t level = is_null ? PGB_NO_LEVEL : find_level(categories, coder, spot->text);
    *value = level == PGB_NO_LEVEL ? NAN : (float)level;
    if (level != PGB_NO_LEVEL)
        return true;
    const enum pgb_meaning meaning = pgb_cell_meaning(categories, coder, spot);
    return meaning == PGB_MEANS_EITHER ? find_deferred(&known->deferred, spot->text, value)
                                       : meaning == PGB_MEANS_MISSING;
}

/* Rows have been given 0 and 1 already. A truth that never came repeats the other's text. */
static pgb_status make_truths_levels(struct pgb_categories *categories, uint32_t index,
                                     pgb_error *error)
{
    struct pgb_coder *coder = &categories->coders[index];
    struct pgb_levels *levels = &pgb_coder_column(categories, index)->levels;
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
    struct pgb_coder *known = &categories->coders[coder];
    if (known->content == PGB_HOLDS_TEXTS)
        pgb_watch_cell(known, spot->text);
    if (pgb_find_category(categories, coder, spot, value))
        return PGB_OK;
    if (pgb_cell_meaning(categories, coder, spot) == PGB_MEANS_EITHER) {
        *value = pgb_tagged_nan(known->deferred.count + 1);
        return pgb_levels_add(&known->deferred, spot->text.bytes, spot->text.length, error);
    }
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
    const bool grows =
        coder == pgb_label_coder(categories) ? input->is_like_model : input->keeps_new_levels;
    if (input->like && !grows)
        return meet_unseen(categories, coder, spot, error);
    return add_level(categories, coder, spot, value, error);
}

void pgb_categories_end_row(struct pgb_categories *categories)
{
    categories->unseen_rows += categories->row_has_unseen;
    categories->row_has_unseen = false;
}

static pgb_status make_deferred_levels(struct pgb_categories *categories, uint32_t index,
                                       pgb_error *error)
{
    struct pgb_coder *coder = &categories->coders[index];
    const struct pgb_sink *sink = &categories->input->sink;
    float values[PGB_MOST_TAGS + 1] = {NAN};
    const struct pgb_record first = pgb_first_record(coder);
    coder->content = PGB_HOLDS_TEXTS;
    for (uint32_t i = 0; i < coder->deferred.count; i++) {
        const struct pgb_column *column = pgb_coder_column(categories, index);
        const struct pgb_spot spot = {.text = pgb_text_of(coder->deferred.texts[i]),
                                      .record = &first,
                                      .cell = column->position,
                                      .name = column->name,
                                      .is_string = true};
        if (!pgb_find_category(categories, index, &spot, &values[i + 1]))
            PGB_TRY(add_level(categories, index, &spot, &values[i + 1], error));
    }
    return sink->fill_in ? sink->fill_in(sink->context, index, values, error) : PGB_OK;
}

static pgb_status finish_column(struct pgb_categories *categories, uint32_t index, pgb_error *error)
{
    const struct pgb_coder *coder = &categories->coders[index];
    struct pgb_column *column = pgb_coder_column(categories, index);
    if (pgb_deferred_are_levels(categories, index))
        PGB_TRY(make_deferred_levels(categories, index, error));
    column->holds_times |= coder->content == PGB_HOLDS_TIMES;
    if (coder->content < PGB_HOLDS_WORDS)
        return PGB_OK;
    if (column->levels.count == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "--categorical names '%s', which has no values; leave it out",
                        pgb_column_title(column).text);
    const struct pgb_columns *like = categories->input->like;
    const uint32_t known = like ? pgb_known_column(categories, index)->levels.count : 0;
    if (column->levels.count == known)
        return PGB_OK;
    if (index == pgb_label_coder(categories) && !coder->holds_strings)
        PGB_TRY(pgb_check_numeric_classes(column, error));
    /* Only now is it known that no word will come, and so that 1 and 1.0 are one category. */
    if (pgb_coder_is_known(categories, index) ? column->levels.numeric
                                              : coder->content != PGB_HOLDS_TEXTS)
        PGB_TRY(pgb_respell_if_numeric(&column->levels, known, error));
    return pgb_note_lookalikes(&categories->input->params->log, column, error);
}

pgb_status pgb_categories_finish(struct pgb_categories *categories, pgb_error *error)
{
    const bool learns = pgb_input_learns_levels(categories->input);
    for (uint32_t coder = 0; learns && coder <= pgb_label_coder(categories); coder++)
        PGB_TRY(finish_column(categories, coder, error));
    pgb_note_categories(categories);
    return PGB_OK;
}

void pgb_categories_close(struct pgb_categories *categories)
{
    for (uint32_t i = 0; categories->coders && i <= pgb_label_coder(categories); i++) {
        struct pgb_coder *coder = &categories->coders[i];
        pgb_dictionary_close(&coder->dictionary);
        pgb_dictionary_close(&coder->time_dictionary);
        pgb_levels_close(&coder->times);
        pgb_levels_close(&coder->deferred);
        free(coder->remarks);
    }
    free(categories->coders);
    *categories = (struct pgb_categories){0};
}
