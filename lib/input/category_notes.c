/* Collects statistics on categorical columns, and logs notes and warnings about them. */
#include <math.h>
#include <stdio.h>

#include "input/categories.h"

enum {
    MOST_COLUMNS_NOTED = 12,
    /* To see if a string column looks numeric, its first FIRST_CELLS cells are examined, and after
     * that every CELL_STEP-th cell. */
    FIRST_CELLS = 1024,
    CELL_STEP = 61,
    /* Warn when at least 1 / UNSEEN_SHARE of a column's values were not seen in training. */
    UNSEEN_SHARE = 10,
};

/* The details for a warning about one column. Allocated on first use, because a table may have a
 * million columns. */
struct pgb_warning_details {
    uint64_t unseen_cells;
    struct pgb_excerpt example; /* the first unseen category, or first non-numeric level */
    const char *source;         /* the file in which `example` was found */
    struct pgb_short_text line;
};

static pgb_status keep_example(struct pgb_column_state *state, const struct pgb_cell_ref *ref,
                               pgb_error *error)
{
    if (state->details)
        return PGB_OK;
    PGB_TRY(PGB_NEW(state->details, 1, error));
    *state->details = (struct pgb_warning_details){.example = pgb_excerpt(ref->text),
                                                   .source = ref->record->source,
                                                   .line = pgb_line_text(ref->record)};
    return PGB_OK;
}

pgb_status pgb_record_text_level(struct pgb_column_state *state, const struct pgb_cell_ref *ref,
                                 pgb_error *error)
{
    const bool exception = pgb_cell_kind(ref->text) != PGB_CELL_NUMBER && !pgb_is_date(ref->text);
    return exception ? keep_example(state, ref, error) : PGB_OK;
}

uint64_t pgb_next_sampled_cell(uint64_t cells)
{
    return cells < FIRST_CELLS ? cells + 1 : pgb_round_up(cells + 1, CELL_STEP);
}

static bool has_digit(struct pgb_text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] >= '0' && text.bytes[i] <= '9')
            return true;
    return false;
}

void pgb_sample_string_cell(struct pgb_column_state *state, struct pgb_text text)
{
    const enum pgb_cell_kind kind = pgb_cell_kind(text);
    if (kind == PGB_CELL_MISSING)
        return;
    /* The test for a digit only saves time. */
    const bool looks_numeric =
        kind != PGB_CELL_TEXT ||
        (has_digit(text) && (pgb_is_formatted_number(text) || pgb_is_date(text)));
    state->number_lead += looks_numeric ? 1 : -1;
}

pgb_status pgb_count_unseen_cell(struct pgb_column_state *state, const struct pgb_cell_ref *ref,
                                 pgb_error *error)
{
    PGB_TRY(keep_example(state, ref, error));
    state->details->unseen_cells++;
    return PGB_OK;
}

void pgb_count_more_unseen(struct pgb_column_state *state, uint64_t cells)
{
    state->details->unseen_cells += cells;
}

static inline uint64_t count_values(const float *values, size_t stride, size_t rows)
{
    uint32_t count = 0;
    for (size_t row = 0; row < rows; row++)
        count += !isnan(values[row * stride]);
    return count;
}

void pgb_count_known_cells(const struct pgb_categories *categories, const struct pgb_batch *batch,
                           const pgb_array *views)
{
    const uint32_t features = categories->columns->feature_count;
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_column_state *state = &categories->column_states[feature];
        if (state->content == PGB_HOLDS_KNOWN_LEVELS)
            state->cells += views ? count_values(views[feature].values, 1, batch->rows)
                                  : count_values(batch->values + feature, features, batch->rows);
    }
}

struct pgb_excerpt pgb_column_title(const struct pgb_column *column)
{
    char index[16];
    snprintf(index, sizeof index, "%u", column->position);
    return pgb_excerpt(pgb_text_of(column->name ? column->name : index));
}

pgb_status pgb_note_lookalikes(const struct pgb_log *log, const struct pgb_column *column,
                               pgb_error *error)
{
    const char *pair[2] = {0};
    if (!column->levels.numeric)
        PGB_TRY(pgb_find_lookalikes(&column->levels, pair, error));
    if (pair[0])
        pgb_note(log,
                 "column %s has both '%s' and '%s'; if they mean the same, spell them alike, or "
                 "pass @{spelling=loose}",
                 pgb_column_title(column).text, pgb_excerpt(pgb_text_of(pair[0])).text,
                 pgb_excerpt(pgb_text_of(pair[1])).text);
    return PGB_OK;
}

/* Counts the levels. Levels 0 and 1 count once if they have the same text, as they may in a column
 * that began with Booleans. */
static uint32_t distinct_levels(const struct pgb_levels *levels)
{
    return levels->count - (levels->count > 1 && strcmp(levels->texts[0], levels->texts[1]) == 0);
}

/* Logs each text column's number of categories, so that the user can spot a column of ids. */
static void note_columns_of_words(const struct pgb_categories *categories)
{
    char list[MOST_COLUMNS_NOTED * (sizeof(struct pgb_excerpt) + sizeof ",  (65535)")];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < categories->columns->feature_count; feature++) {
        const struct pgb_column *column = pgb_column_at(categories, feature);
        const enum pgb_column_type content = categories->column_states[feature].content;
        if ((content == PGB_HOLDS_WORDS || content == PGB_HOLDS_STRINGS) &&
            ++count <= MOST_COLUMNS_NOTED)
            used +=
                (size_t)snprintf(list + used, sizeof list - used, ", %s (%u)",
                                 pgb_column_title(column).text, distinct_levels(&column->levels));
    }
    if (count > 0)
        pgb_note(&categories->input->params->log, "columns of text, read as categories: %s%s",
                 list + 2, count > MOST_COLUMNS_NOTED ? " and more" : "");
}

/* Whether the levels look like postal codes or similar, which are text on purpose: some integer has
 * a leading zero, or all levels are integers with the same number of digits. */
static bool are_codes(const struct pgb_levels *levels)
{
    bool alike = true;
    for (uint32_t level = 0; level < levels->count; level++) {
        const char *text = levels->texts[level];
        const size_t digits = strspn(text, "0123456789");
        if (!text[digits] && digits > 1 && *text == '0')
            return true;
        alike &= !text[digits] && digits == strlen(levels->texts[0]);
    }
    return alike;
}

static void warn_of_numbers(const struct pgb_log *log, const struct pgb_column_state *state,
                            const struct pgb_column *column)
{
    if (state->asked || state->number_lead <= 0 || are_codes(&column->levels))
        return;
    const struct pgb_warning_details *details = state->details;
    char exception[sizeof(pgb_error) / 2] = "";
    if (details)
        snprintf(exception, sizeof exception, " except for '%s' (%.300s%s)", details->example.text,
                 details->source, details->line.text);
    pgb_warn(log,
             "column '%s' is text, so it is read as categories, though it looks like numbers%s; "
             "convert it, "
             "or name it in @{categorical}",
             pgb_column_title(column).text, exception);
}

static void warn_of_unseen(const struct pgb_log *log, const struct pgb_column_state *state,
                           const struct pgb_column *column)
{
    const struct pgb_warning_details *details = state->details;
    if (!details || details->unseen_cells * UNSEEN_SHARE < details->unseen_cells + state->cells)
        return;
    pgb_warn(log,
             "column '%s' has a category that training did not see in %" PRIu64 " of its %" PRIu64
             " values, which are taken as missing. The first is '%s' (%s%s), and training had "
             "values such as '%s'; check that they are spelled alike, or train on newer data",
             pgb_column_title(column).text, details->unseen_cells,
             details->unseen_cells + state->cells, details->example.text, details->source,
             details->line.text,
             pgb_excerpt(pgb_text_of(column->levels.texts[column->levels.count / 2])).text);
}

void pgb_note_categories(const struct pgb_categories *categories)
{
    const struct pgb_log *log = &categories->input->params->log;
    note_columns_of_words(categories);
    if (categories->unseen_rows > 0)
        pgb_note(log,
                 "%" PRIu64 " %s a category that training did not see, which is taken as missing "
                 "(@{unseen_categories=error} refuses it); %s",
                 categories->unseen_rows, categories->unseen_rows == 1 ? "row has" : "rows have",
                 categories->first_unseen.message);
    for (uint32_t feature = 0; feature < categories->columns->feature_count; feature++) {
        const struct pgb_column_state *state = &categories->column_states[feature];
        if (state->content == PGB_HOLDS_STRINGS)
            warn_of_numbers(log, state, pgb_column_at(categories, feature));
        else if (state->content == PGB_HOLDS_KNOWN_LEVELS)
            warn_of_unseen(log, state, pgb_column_at(categories, feature));
    }
}
