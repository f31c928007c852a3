/* Encodes categorical cells: looks up each text among its column's levels, and adds new levels or
 * counts the categories that training did not see. */
#include "input/categories.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/field.h"

struct pgb_text pgb_canonical_number(struct pgb_text number, struct pgb_short_text *buffer)
{
    double value = 0;
    pgb_parse_double(number.bytes, number.length, &value);
    /* Keep large numbers as written: a double would merge distinct long ids. */
    if (fabs(value) >= 0x1p53)
        return number;
    if (value == trunc(value))
        snprintf(buffer->text, sizeof buffer->text, "%" PRId64, (int64_t)value);
    else
        *buffer = pgb_double_text(value);
    return (struct pgb_text){buffer->text, strlen(buffer->text)};
}

/* If all levels from index `first` on are numbers, marks `levels` as numeric and rewrites those
 * levels in canonical form. Otherwise marks `levels` as not numeric. */
static pgb_status canonicalise_if_numeric(struct pgb_levels *levels, uint32_t first,
                                          pgb_error *error)
{
    levels->numeric = false;
    for (uint32_t level = first; level < levels->count; level++)
        if (pgb_cell_kind(pgb_text_of(levels->texts[level])) != PGB_CELL_NUMBER)
            return PGB_OK;
    levels->numeric = true;
    for (uint32_t level = first; level < levels->count; level++) {
        struct pgb_short_text buffer;
        const struct pgb_text text =
            pgb_canonical_number(pgb_text_of(levels->texts[level]), &buffer);
        PGB_TRY(pgb_set_text(&levels->texts[level], text.bytes, text.length, error));
    }
    return PGB_OK;
}

void pgb_dictionary_close(struct pgb_dictionary *dictionary)
{
    free(dictionary->slots);
    *dictionary = (struct pgb_dictionary){.loose = dictionary->loose};
}

/* Returns the slot of the level that matches `text`, or the empty slot where it would go. */
static uint32_t *probe(const struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                       struct pgb_text text, bool (*matches)(struct pgb_text, struct pgb_text))
{
    uint64_t hash =
        dictionary->loose ? pgb_lookalike_hash(text) : XXH3_64bits(text.bytes, text.length);
    for (;; hash++) {
        uint32_t *slot = &dictionary->slots[hash & (dictionary->slot_count - 1)];
        if (*slot == 0 || matches(pgb_text_of(levels->texts[*slot - 1]), text))
            return slot;
    }
}

pgb_status pgb_dictionary_update(struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                                 pgb_error *error)
{
    if (levels->count > dictionary->slot_count / 2) {
        uint32_t slot_count = 2;
        while (levels->count > slot_count / 2)
            slot_count *= 2;
        pgb_dictionary_close(dictionary);
        PGB_TRY(PGB_NEW(dictionary->slots, slot_count, error));
        dictionary->slot_count = slot_count;
    }
    while (dictionary->level_count < levels->count) {
        const uint32_t level = dictionary->level_count++;
        *probe(dictionary, levels, pgb_text_of(levels->texts[level]), pgb_same_text) = level + 1;
    }
    return PGB_OK;
}

uint32_t pgb_dictionary_find(const struct pgb_dictionary *dictionary,
                             const struct pgb_levels *levels, struct pgb_text text)
{
    if (!dictionary->slots)
        return PGB_NO_LEVEL;
    uint32_t found = *probe(dictionary, levels, text, pgb_same_text);
    if (found == 0 && dictionary->loose)
        found = *probe(dictionary, levels, text, pgb_look_alike);
    return found > 0 ? found - 1 : PGB_NO_LEVEL;
}

/* Looks up a Boolean in any of its spellings, or a number by value if the levels are numeric.
 * Returns PGB_NO_LEVEL if there is no match. */
static uint32_t find_by_value(const struct pgb_dictionary *dictionary,
                              const struct pgb_levels *levels, struct pgb_text text)
{
    float boolean = 0;
    if (!pgb_parse_boolean(text, &boolean)) {
        struct pgb_short_text buffer;
        return levels->numeric && pgb_cell_kind(text) == PGB_CELL_NUMBER
                   ? pgb_dictionary_find(dictionary, levels, pgb_canonical_number(text, &buffer))
                   : PGB_NO_LEVEL;
    }
    if (levels->numeric)
        return pgb_dictionary_find(dictionary, levels, pgb_text_of(boolean != 0 ? "1" : "0"));
    uint32_t level = PGB_NO_LEVEL;
    for (unsigned i = (unsigned)boolean; level == PGB_NO_LEVEL && i < PGB_BOOLEAN_SPELLINGS; i += 2)
        level = pgb_dictionary_find(dictionary, levels, pgb_boolean_spelling(i));
    return level;
}

static pgb_status check_new_level(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_cell_ref *ref, pgb_error *error)
{
    const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    PGB_TRY(pgb_check_text_cell(categories, index, ref, error));
    if (levels->count >= PGB_MAX_BINS && index == pgb_label_index(categories))
        return pgb_refuse_cell(
            ref, error, "makes more than %u classes; check that @{label} names the right column",
            PGB_MAX_BINS);
    if (categories->level_bytes > categories->budget_bytes / PGB_LEVELS_SHARE)
        return pgb_refuse_cell(ref, error,
                               "takes the categories past their share of a host budget of %s; "
                               "raise @{host_memory}, or leave out ids and free text with @{drop}",
                               pgb_size_text(categories->budget_bytes).text);
    return PGB_OK;
}

static pgb_status add_level(struct pgb_categories *categories, uint32_t index,
                            const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    struct pgb_column *column = pgb_column_at(categories, index);
    categories->level_bytes += ref->text.length + PGB_LEVEL_BYTES;
    PGB_TRY(check_new_level(categories, index, ref, error));
    if (categories->column_states[index].content == PGB_HOLDS_STRINGS)
        PGB_TRY(pgb_record_text_level(&categories->column_states[index], ref, error));
    column->categorical = true;
    *value = (float)column->levels.count;
    PGB_TRY(pgb_levels_add(&column->levels, ref->text.bytes, ref->text.length, error));
    return pgb_dictionary_update(&categories->column_states[index].dictionary, &column->levels,
                                 error);
}

static pgb_status overflow(struct pgb_categories *categories, uint32_t feature,
                           const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    struct pgb_column_state *state = &categories->column_states[feature];
    categories->overflows = state->overflows = true;
    state->has_text_overflow =
        state->has_text_overflow || pgb_cell_kind(ref->text) != PGB_CELL_NUMBER;
    *value = PGB_OVERFLOW_CODE;
    return pgb_check_text_cell(categories, feature, ref, error);
}

static const char *lookalike_advice(const struct pgb_levels *levels, struct pgb_text text)
{
    for (uint32_t level = 0; level < levels->count; level++)
        if (pgb_look_alike(pgb_text_of(levels->texts[level]), text))
            return ". With @{spelling=loose} it matches one of training's, despite case, spaces "
                   "and a last full stop";
    return "";
}

/* Handles a category that training did not see. Fails for a label, or if the options say so;
 * otherwise counts the cell, which stays missing. */
static pgb_status handle_unseen(struct pgb_categories *categories, uint32_t index,
                                const struct pgb_cell_ref *ref, pgb_error *error)
{
    const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    if (index == pgb_label_index(categories))
        return pgb_refuse_cell(ref, error,
                               "is not a class of the training data, whose first is '%s'; spell "
                               "the labels alike, or remove the row%s",
                               pgb_excerpt(pgb_text_of(levels->texts[0])).text,
                               lookalike_advice(levels, ref->text));
    if (categories->input->params->unseen_categories == PGB_UNSEEN_ERROR)
        return pgb_refuse_cell(ref, error,
                               "is a category that training did not see; correct it, or take it as "
                               "missing with @{unseen_categories=missing}%s",
                               lookalike_advice(levels, ref->text));
    if (categories->unseen_rows == 0 && !categories->row_has_unseen)
        pgb_refuse_cell(ref, &categories->first_unseen, "is the first%s",
                        lookalike_advice(levels, ref->text));
    categories->row_has_unseen = true;
    return pgb_count_unseen_cell(&categories->column_states[index], ref, error);
}

static uint32_t find_level(const struct pgb_categories *categories, uint32_t index,
                           struct pgb_text text)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    uint32_t level = pgb_dictionary_find(&state->dictionary, levels, text);
    if (level == PGB_NO_LEVEL && state->content != PGB_HOLDS_STRINGS)
        level = find_by_value(&state->dictionary, levels, text);
    struct pgb_time time;
    if (level == PGB_NO_LEVEL && state->times.count > 0 && pgb_parse_time(text, &time))
        level = pgb_dictionary_find(&state->time_dictionary, &state->times,
                                    pgb_text_of(pgb_time_text(time).text));
    return level;
}

/* Sets `value` to the tagged NaN of a spelling such as NA that is already in `deferred`. Also
 * returns true, leaving `value` unchanged, if no tag is left for a new spelling. */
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

bool pgb_find_category(const struct pgb_categories *categories, uint32_t index,
                       const struct pgb_cell_ref *ref, float *value)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    if (state->content == PGB_HOLDS_BOOLEANS && pgb_parse_boolean(ref->text, value))
        return *state->boolean_texts[(int)*value] != '\0';
    const bool is_null = ref->text.length == 0 && !ref->is_string;
    const uint32_t level = is_null ? PGB_NO_LEVEL : find_level(categories, index, ref->text);
    *value = level == PGB_NO_LEVEL ? NAN : (float)level;
    if (level != PGB_NO_LEVEL)
        return true;
    const enum pgb_meaning meaning = pgb_cell_meaning(categories, index, ref);
    return meaning == PGB_MEANS_EITHER ? find_deferred(&state->deferred, ref->text, value)
                                       : meaning == PGB_MEANS_MISSING;
}

pgb_status pgb_booleans_to_levels(struct pgb_categories *categories, uint32_t index,
                                  pgb_error *error)
{
    struct pgb_column_state *state = &categories->column_states[index];
    struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
    state->content = PGB_HOLDS_WORDS;
    for (int boolean = 0; boolean < 2; boolean++) {
        const char *text =
            state->boolean_texts[*state->boolean_texts[boolean] ? boolean : !boolean];
        PGB_TRY(pgb_levels_add(levels, text, strlen(text), error));
    }
    return PGB_OK;
}

pgb_status pgb_read_category(struct pgb_categories *categories, uint32_t index,
                             const struct pgb_cell_ref *ref, float *value, pgb_error *error)
{
    struct pgb_column_state *state = &categories->column_states[index];
    if (pgb_find_category(categories, index, ref, value))
        return PGB_OK;
    if (pgb_cell_meaning(categories, index, ref) == PGB_MEANS_EITHER) {
        *value = pgb_tagged_nan(state->deferred.count + 1);
        return pgb_levels_add(&state->deferred, ref->text.bytes, ref->text.length, error);
    }
    if (state->content == PGB_HOLDS_BOOLEANS && pgb_parse_boolean(ref->text, value)) {
        memcpy(state->boolean_texts[(int)*value], ref->text.bytes, ref->text.length);
        return PGB_OK;
    }
    if (state->content == PGB_HOLDS_BOOLEANS)
        PGB_TRY(pgb_booleans_to_levels(categories, index, error));
    if (!pgb_is_utf8(ref->text))
        return pgb_refuse_cell(ref, error,
                               "starts a cell that is not UTF-8; save the file as UTF-8");
    const struct pgb_input *input = categories->input;
    const bool grows =
        index == pgb_label_index(categories) ? input->is_like_model : input->keeps_new_levels;
    if (input->like && !grows)
        return handle_unseen(categories, index, ref, error);
    if (index != pgb_label_index(categories) &&
        pgb_column_at(categories, index)->levels.count >= PGB_MAX_BINS)
        return overflow(categories, index, ref, value, error);
    return add_level(categories, index, ref, value, error);
}

void pgb_categories_end_row(struct pgb_categories *categories)
{
    categories->unseen_rows += categories->row_has_unseen;
    categories->row_has_unseen = false;
}

/* Makes levels of the spellings such as NA that were stored as tagged NaNs, and tells the sink
 * which level replaces each tag. */
static pgb_status make_deferred_levels(struct pgb_categories *categories, uint32_t index,
                                       pgb_error *error)
{
    struct pgb_column_state *state = &categories->column_states[index];
    const struct pgb_sink *sink = &categories->input->sink;
    float values[PGB_MOST_TAGS + 1] = {NAN};
    const struct pgb_record first = pgb_first_value_record(state);
    state->content = PGB_HOLDS_STRINGS;
    for (uint32_t i = 0; i < state->deferred.count; i++) {
        const struct pgb_column *column = pgb_column_at(categories, index);
        const struct pgb_cell_ref ref = {.text = pgb_text_of(state->deferred.texts[i]),
                                         .record = &first,
                                         .cell = column->position,
                                         .name = column->name,
                                         .is_string = true};
        if (!pgb_find_category(categories, index, &ref, &values[i + 1]))
            PGB_TRY(add_level(categories, index, &ref, &values[i + 1], error));
    }
    return sink->fill_in ? sink->fill_in(sink->context, index, values, error) : PGB_OK;
}

static pgb_status finish_column(struct pgb_categories *categories, uint32_t index, pgb_error *error)
{
    const struct pgb_column_state *state = &categories->column_states[index];
    struct pgb_column *column = pgb_column_at(categories, index);
    if (pgb_deferred_are_levels(categories, index))
        PGB_TRY(make_deferred_levels(categories, index, error));
    column->holds_times |= state->content == PGB_HOLDS_TIMES;
    if (state->content < PGB_HOLDS_WORDS)
        return PGB_OK;
    if (column->levels.count == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "@{categorical} names '%s', which has no values; leave it out",
                        pgb_column_title(column).text);
    const struct pgb_columns *like = categories->input->like;
    const uint32_t known = like ? pgb_column_in(like, index)->levels.count : 0;
    if (column->levels.count == known)
        return PGB_OK;
    if (index == pgb_label_index(categories) && !state->holds_strings)
        PGB_TRY(pgb_check_numeric_classes(column, error));
    /* Numbers such as 1 and 1.0 can be merged only now that the column is known to have no text. */
    if (state->has_text_overflow)
        column->levels.numeric = false;
    else if (pgb_column_type_is_known(categories, index) ? column->levels.numeric
                                                         : state->content != PGB_HOLDS_STRINGS)
        PGB_TRY(canonicalise_if_numeric(&column->levels, known, error));
    return pgb_note_lookalikes(&categories->input->params->log, column, error);
}

pgb_status pgb_categories_finish(struct pgb_categories *categories, pgb_error *error)
{
    const bool learns = pgb_input_learns_levels(categories->input);
    for (uint32_t index = 0; learns && index <= pgb_label_index(categories); index++)
        PGB_TRY(finish_column(categories, index, error));
    pgb_note_categories(categories);
    return PGB_OK;
}

void pgb_categories_close(struct pgb_categories *categories)
{
    for (uint32_t i = 0; categories->column_states && i <= pgb_label_index(categories); i++) {
        struct pgb_column_state *state = &categories->column_states[i];
        pgb_dictionary_close(&state->dictionary);
        pgb_dictionary_close(&state->time_dictionary);
        pgb_levels_close(&state->times);
        pgb_levels_close(&state->deferred);
        free(state->details);
    }
    free(categories->column_states);
    pgb_levels_close(&categories->other_sources);
    *categories = (struct pgb_categories){0};
}
