/* Notes and warnings about categorical columns. */
#include "input/category_notes.h"

#include <math.h>
#include <stdio.h>

#include "input/spellings.h"

enum {
    MOST_COLUMNS_NOTED = 12,
    /* A column of strings is judged by its first cells, and then by one in so many. */
    FIRST_CELLS = 1024,
    CELL_STEP = 61,
    /* Unseen categories are many from one in this many of a column's values. */
    UNSEEN_SHARE = 10,
};

/* Made when a column first has something to remark on, since a table may have a million. */
struct pgb_remarks {
    uint64_t unseen_cells;
    struct pgb_excerpt example; /* the first unseen category, or the first that is no number */
    const char *source;         /* of the example */
    struct pgb_short_text line;
};

static pgb_status keep_example(struct pgb_coder *coder, const struct pgb_spot *spot,
                               pgb_error *error)
{
    if (coder->remarks)
        return PGB_OK;
    PGB_TRY(PGB_NEW(coder->remarks, 1, error));
    *coder->remarks = (struct pgb_remarks){.example = pgb_excerpt(spot->text),
                                           .source = spot->record->source,
                                           .line = pgb_line_text(spot->record)};
    return PGB_OK;
}

static bool is_date(struct pgb_text text)
{
    struct pgb_time time;
    return pgb_parse_time(text, &time) && time.is_date;
}

pgb_status pgb_watch_level(struct pgb_coder *coder, const struct pgb_spot *spot, pgb_error *error)
{
    const bool stray = pgb_cell_kind(spot->text) != PGB_CELL_NUMBER && !is_date(spot->text);
    return stray ? keep_example(coder, spot, error) : PGB_OK;
}

void pgb_watch_cell(struct pgb_coder *coder, struct pgb_text text)
{
    if (text.length == 0 || (++coder->cells > FIRST_CELLS && coder->cells % CELL_STEP != 0))
        return;
    const enum pgb_cell_kind kind = pgb_cell_kind(text);
    if (kind != PGB_CELL_MISSING)
        coder->number_lead +=
            kind != PGB_CELL_TEXT || pgb_is_formatted_number(text) || is_date(text) ? 1 : -1;
}

pgb_status pgb_watch_unseen(struct pgb_coder *coder, const struct pgb_spot *spot, pgb_error *error)
{
    PGB_TRY(keep_example(coder, spot, error));
    coder->remarks->unseen_cells++;
    return PGB_OK;
}

void pgb_watch_batch(const struct pgb_categories *categories, const struct pgb_batch *batch)
{
    const uint32_t features = categories->columns->feature_count;
    for (uint32_t feature = 0; feature < features; feature++) {
        struct pgb_coder *coder = &categories->coders[feature];
        for (size_t row = 0; coder->content == PGB_HOLDS_KNOWN_LEVELS && row < batch->rows; row++)
            coder->cells += !isnan(batch->values[row * features + feature]);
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
                 "pass --spelling loose",
                 pgb_column_title(column).text, pgb_excerpt(pgb_text_of(pair[0])).text,
                 pgb_excerpt(pgb_text_of(pair[1])).text);
    return PGB_OK;
}

static uint32_t distinct_levels(const struct pgb_levels *levels)
{
    return levels->count - (levels->count > 1 && strcmp(levels->texts[0], levels->texts[1]) == 0);
}

/* Ids are words too, and their counts give them away. */
static void note_columns_of_words(const struct pgb_categories *categories)
{
    char list[MOST_COLUMNS_NOTED * (sizeof(struct pgb_excerpt) + sizeof ",  (65535)")];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < categories->columns->feature_count; feature++) {
        const struct pgb_column *column = pgb_coder_column(categories, feature);
        const enum pgb_content content = categories->coders[feature].content;
        if ((content == PGB_HOLDS_WORDS || content == PGB_HOLDS_TEXTS) &&
            ++count <= MOST_COLUMNS_NOTED)
            used +=
                (size_t)snprintf(list + used, sizeof list - used, ", %s (%u)",
                                 pgb_column_title(column).text, distinct_levels(&column->levels));
    }
    if (count > 0)
        pgb_note(&categories->input->params->log, "columns of text, read as categories: %s%s",
                 list + 2, count > MOST_COLUMNS_NOTED ? " and more" : "");
}

/* Postal codes and the like are text on purpose: whole numbers with leading zeros, or with no word
 * among them and all of one length. */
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

static void warn_of_numbers(const struct pgb_log *log, const struct pgb_coder *coder,
                            const struct pgb_column *column)
{
    if (coder->asked || coder->number_lead <= 0 || are_codes(&column->levels))
        return;
    const struct pgb_remarks *remarks = coder->remarks;
    char stray[sizeof(pgb_error) / 2] = "";
    if (remarks)
        snprintf(stray, sizeof stray, " but for '%s' (%.300s%s)", remarks->example.text,
                 remarks->source, remarks->line.text);
    pgb_warn(log,
             "column '%s' is text, and so categories, though it looks like numbers%s; convert it, "
             "or name it in --categorical",
             pgb_column_title(column).text, stray);
}

static void warn_of_unseen(const struct pgb_log *log, const struct pgb_coder *coder,
                           const struct pgb_column *column)
{
    const struct pgb_remarks *remarks = coder->remarks;
    if (!remarks || remarks->unseen_cells * UNSEEN_SHARE < remarks->unseen_cells + coder->cells)
        return;
    pgb_warn(log,
             "column '%s' has a category that training did not see in %" PRIu64 " of its %" PRIu64
             " values, which are taken as missing. The first is '%s' (%s%s), and training had such "
             "as '%s'; check that they are spelled alike, or train on newer data",
             pgb_column_title(column).text, remarks->unseen_cells,
             remarks->unseen_cells + coder->cells, remarks->example.text, remarks->source,
             remarks->line.text,
             pgb_excerpt(pgb_text_of(column->levels.texts[column->levels.count / 2])).text);
}

void pgb_note_categories(const struct pgb_categories *categories)
{
    const struct pgb_log *log = &categories->input->params->log;
    note_columns_of_words(categories);
    if (categories->unseen_rows > 0)
        pgb_note(log,
                 "%" PRIu64 " %s a category that training did not see, which is taken as missing "
                 "(--unseen-categories error refuses it); %s",
                 categories->unseen_rows, categories->unseen_rows == 1 ? "row has" : "rows have",
                 categories->first_unseen.message);
    for (uint32_t feature = 0; feature < categories->columns->feature_count; feature++) {
        const struct pgb_coder *coder = &categories->coders[feature];
        if (coder->content == PGB_HOLDS_TEXTS)
            warn_of_numbers(log, coder, pgb_coder_column(categories, feature));
        else if (coder->content == PGB_HOLDS_KNOWN_LEVELS)
            warn_of_unseen(log, coder, pgb_coder_column(categories, feature));
    }
}
