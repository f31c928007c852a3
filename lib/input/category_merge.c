/* Merges the column types and categories that several processes have found in their own rows.
 *
 * Each process sends its columns' distinct texts, in the order in which it met them. Reading those
 * as cells, rank after rank, applies the same rules as reading all the rows in one process would.
 */
#include <math.h>

#include "input/categories.h"

/* What is sent of a column. The name of its first value's file follows, or an empty text if that is
 * the previous column's, and then its deferred texts and its levels. */
struct sent_column {
    uint64_t first_line;
    uint32_t content;
    uint32_t deferred;
    uint32_t levels;
    char boolean_texts[2][sizeof "False"];
    bool has_first_value;
    bool first_typed;
    bool began_true;
    bool holds_strings;
    bool has_text_overflow;
};

/* How many of a column's categories come from the reference data set, `like`. Every process has
 * those already, so only the later ones are exchanged. */
static uint32_t known_levels(const struct pgb_categories *categories, uint32_t index)
{
    const struct pgb_columns *like = categories->input->like;
    return like ? pgb_column_in(like, index)->levels.count : 0;
}

static void put_texts(struct pgb_message *message, const struct pgb_levels *texts, uint32_t first)
{
    for (uint32_t i = first; i < texts->count; i++)
        pgb_message_put_text(message, texts->texts[i]);
}

void pgb_categories_put(const struct pgb_categories *categories, struct pgb_message *message)
{
    const char *source = NULL;
    for (uint32_t index = 0; index <= pgb_label_index(categories); index++) {
        const struct pgb_column_state *state = &categories->column_states[index];
        const struct pgb_levels *levels = &pgb_column_at(categories, index)->levels;
        struct sent_column sent;
        memset(&sent, 0, sizeof sent); /* its padding is sent too */
        sent.first_line = state->first_line;
        sent.content = state->content;
        sent.deferred = state->deferred.count;
        sent.levels = levels->count - known_levels(categories, index);
        memcpy(sent.boolean_texts, state->boolean_texts, sizeof sent.boolean_texts);
        sent.has_first_value = state->first_source != NULL;
        sent.first_typed = state->first_typed;
        sent.began_true = state->began_true;
        sent.holds_strings = state->holds_strings;
        sent.has_text_overflow = state->has_text_overflow;
        PGB_PUT(message, sent);
        pgb_message_put_text(message, state->first_source == source ? NULL : state->first_source);
        source = state->first_source ? state->first_source : source;
        put_texts(message, &state->deferred, 0);
        put_texts(message, levels, known_levels(categories, index));
    }
}

static const char *describe_type(enum pgb_column_type content)
{
    if (content == PGB_HOLDS_NUMBERS || content == PGB_HOLDS_TIMES)
        return content == PGB_HOLDS_NUMBERS ? "numbers" : "dates or durations";
    return content == PGB_HOLDS_BOOLEANS ? "Booleans" : "text or categories";
}

/* The sender's cells are numbers by now, so they cannot be read again as another type. */
static pgb_status refuse_type(const struct pgb_categories *categories, uint32_t index,
                              enum pgb_column_type theirs, uint32_t sender, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "column '%s' has %s in the rows of process %u, but %s in earlier rows; give it "
                    "one type in all files, or leave it out with @{drop}",
                    pgb_column_title(pgb_column_at(categories, index)).text, describe_type(theirs),
                    sender, describe_type(categories->column_states[index].content));
}

/* Gives a column the type that it has after the sender's rows, which start at `first`. Returns
 * false if the sender read them as a type that does not fit. */
static bool merge_type(const struct pgb_categories *categories, uint32_t index,
                       const struct sent_column *sent, const struct pgb_record *first)
{
    struct pgb_column_state *state = &categories->column_states[index];
    const enum pgb_column_type theirs = sent->content;
    if (sent->has_first_value &&
        (!state->first_source || state->content == PGB_HOLDS_NOTHING_YET)) {
        state->first_source = first->source;
        state->first_line = first->line;
        state->first_typed = first->typed;
        state->began_true = sent->began_true;
    }
    state->holds_strings |= sent->holds_strings;
    state->has_text_overflow |= sent->has_text_overflow;
    if (state->content == PGB_HOLDS_NOTHING_YET ||
        (state->content == PGB_HOLDS_ANY_LEVELS && theirs == PGB_HOLDS_STRINGS))
        state->content = theirs;
    return theirs == PGB_HOLDS_NOTHING_YET || theirs == state->content ||
           (pgb_holds_categories(theirs) && pgb_holds_categories(state->content)) ||
           (state->content == PGB_HOLDS_NUMBERS && theirs == PGB_HOLDS_BOOLEANS && first->typed);
}

static struct pgb_cell_ref cell_of(const char *text)
{
    return (struct pgb_cell_ref){.text = {text, strlen(text)}, .is_string = true};
}

/* Reads one of the sender's texts as a cell, unless the column holds numbers. */
static pgb_status read_text(struct pgb_categories *categories, uint32_t index, const char *text,
                            const struct pgb_record *first, pgb_error *error)
{
    const struct pgb_column *column = pgb_column_at(categories, index);
    struct pgb_cell_ref ref = cell_of(text);
    ref.record = first;
    ref.cell = column->position;
    ref.name = column->name;
    return pgb_holds_categories(categories->column_states[index].content)
               ? pgb_read_category(categories, index, &ref, &(float){0}, error)
               : PGB_OK;
}

static bool has_text(const struct pgb_levels *texts, const char *text)
{
    for (uint32_t i = 0; i < texts->count; i++)
        if (strcmp(texts->texts[i], text) == 0)
            return true;
    return false;
}

static pgb_status take_column(struct pgb_categories *categories, uint32_t index,
                              struct pgb_message *message, uint32_t sender, pgb_error *error)
{
    struct pgb_column_state *state = &categories->column_states[index];
    struct pgb_levels *sources = &categories->other_sources;
    struct sent_column sent;
    PGB_TAKE(message, sent);
    const char *source = pgb_message_take_text(message);
    if (*source)
        PGB_TRY(pgb_levels_add(sources, source, strlen(source), error));
    const struct pgb_record first = {.source =
                                         sources->count ? sources->texts[sources->count - 1] : "",
                                     .line = sent.first_line,
                                     .typed = sent.first_typed};
    /* Texts were deferred before the sender knew the column's type. */
    for (uint32_t i = 0; i < sent.deferred; i++) {
        const char *text = pgb_message_take_text(message);
        if (!has_text(&state->deferred, text))
            PGB_TRY(read_text(categories, index, text, &first, error));
    }
    if (!merge_type(categories, index, &sent, &first))
        return refuse_type(categories, index, sent.content, sender, error);
    const uint32_t booleans = sent.content == PGB_HOLDS_BOOLEANS ? 2 : 0;
    for (uint32_t i = 0; i < booleans + sent.levels; i++) {
        const char *text = i < booleans ? sent.boolean_texts[i] : pgb_message_take_text(message);
        /* Among strings, True and true differ, and the sender has taken them as one. */
        if (state->content == PGB_HOLDS_STRINGS && sent.content != PGB_HOLDS_STRINGS &&
            pgb_is_boolean(pgb_text_of(text)))
            return refuse_type(categories, index, PGB_HOLDS_BOOLEANS, sender, error);
        if (i >= booleans || *text)
            PGB_TRY(read_text(categories, index, text, &first, error));
    }
    /* A warning could not say on which line the sender met its example. */
    free(state->details);
    state->details = NULL;
    return pgb_message_check(message, error);
}

pgb_status pgb_categories_take(struct pgb_categories *categories, struct pgb_message *message,
                               uint32_t sender, pgb_error *error)
{
    for (uint32_t index = 0; index <= pgb_label_index(categories); index++)
        PGB_TRY(take_column(categories, index, message, sender, error));
    return PGB_OK;
}

struct merge {
    struct pgb_categories *own;
    struct pgb_categories all;
    struct pgb_columns columns; /* of `all` */
    bool *is_own;               /* for each of a column's levels in `all` */
};

static void put_own(void *context, struct pgb_message *message)
{
    pgb_categories_put(((struct merge *)context)->own, message);
}

static pgb_status take_into_all(void *context, struct pgb_message *message, uint32_t sender,
                                pgb_error *error)
{
    struct merge *merge = context;
    PGB_TRY(pgb_categories_take(&merge->all, message, sender, error));
    /* In the end this process holds them twice. */
    return pgb_input_check_memory(merge->own->input, 2 * merge->all.level_bytes + message->count,
                                  "the categories", "all processes", error);
}

/* This process's rows keep their codes. Its levels get the spellings that came first in the table,
 * and the levels that it lacks follow them. Sorted, they are then the same in every process. */
static pgb_status adopt_levels(const struct merge *merge, uint32_t index, pgb_error *error)
{
    struct pgb_column *column = pgb_column_at(merge->own, index);
    struct pgb_levels *levels = &column->levels;
    const struct pgb_levels *all = &pgb_column_at(&merge->all, index)->levels;
    const uint32_t known = known_levels(merge->own, index);
    column->categorical = pgb_column_at(&merge->all, index)->categorical;
    memset(merge->is_own, 0, all->count * sizeof *merge->is_own);
    for (uint32_t level = known; level < levels->count; level++) {
        const struct pgb_cell_ref ref = cell_of(levels->texts[level]);
        float found = NAN;
        if (!pgb_find_category(&merge->all, index, &ref, &found) || isnan(found))
            continue;
        merge->is_own[(uint32_t)found] = true;
        PGB_TRY(pgb_copy_text(&levels->texts[level], all->texts[(uint32_t)found], error));
    }
    for (uint32_t level = known; level < all->count; level++)
        if (!merge->is_own[level])
            PGB_TRY(pgb_levels_add(levels, all->texts[level], strlen(all->texts[level]), error));
    struct pgb_dictionary *dictionary = &merge->own->column_states[index].dictionary;
    pgb_dictionary_close(dictionary);
    return pgb_dictionary_update(dictionary, levels, error);
}

static pgb_status adopt_column(const struct merge *merge, uint32_t index, pgb_error *error)
{
    struct pgb_column_state *state = &merge->own->column_states[index];
    const struct pgb_column_state *all = &merge->all.column_states[index];
    if (state->content == PGB_HOLDS_BOOLEANS && all->content >= PGB_HOLDS_WORDS)
        PGB_TRY(pgb_booleans_to_levels(merge->own, index, error));
    state->content = all->content;
    state->holds_strings = all->holds_strings;
    state->has_text_overflow = all->has_text_overflow;
    if (!state->first_source)
        state->first_source = "another process's rows";
    for (uint32_t i = 0; i < all->deferred.count; i++) {
        const char *text = all->deferred.texts[i];
        if (!has_text(&state->deferred, text) && state->deferred.count < PGB_MOST_TAGS)
            PGB_TRY(pgb_levels_add(&state->deferred, text, strlen(text), error));
    }
    return all->content >= PGB_HOLDS_WORDS ? adopt_levels(merge, index, error) : PGB_OK;
}

/* Opens `all` as it would be before the table's first row. */
static pgb_status open_merge(struct merge *merge, pgb_error *error)
{
    const struct pgb_categories *own = merge->own;
    struct pgb_message message = {0};
    pgb_message_put_columns(&message, own->columns);
    const pgb_status status = pgb_take_table_columns(&message, &merge->columns, error);
    pgb_message_close(&message);
    PGB_TRY(status);
    merge->columns.loose_spelling = own->columns->loose_spelling;
    return pgb_categories_open(&merge->all, own->input, &merge->columns, own->dates, error);
}

static pgb_status run_merge(struct merge *merge, struct pgb_team *comm, pgb_error *error)
{
    PGB_TRY(open_merge(merge, error));
    PGB_TRY(pgb_allgather_messages(comm, put_own, take_into_all, merge, error));
    uint64_t most_levels = 0;
    for (uint32_t index = 0; index <= pgb_label_index(merge->own); index++)
        most_levels = pgb_max(most_levels, pgb_column_at(&merge->all, index)->levels.count);
    PGB_TRY(PGB_NEW(merge->is_own, most_levels, error));
    for (uint32_t index = 0; index <= pgb_label_index(merge->own); index++)
        PGB_TRY(adopt_column(merge, index, error));
    return PGB_OK;
}

pgb_status pgb_categories_merge(struct pgb_categories *categories, struct pgb_team *comm,
                                pgb_error *error)
{
    struct merge merge = {.own = categories};
    const pgb_status status = run_merge(&merge, comm, error);
    pgb_categories_close(&merge.all);
    pgb_columns_close(&merge.columns);
    free(merge.is_own);
    return status;
}

pgb_status pgb_take_table_columns(struct pgb_message *message, struct pgb_columns *columns,
                                  pgb_error *error)
{
    PGB_TRY(pgb_message_take_columns(message, columns, error));
    for (uint32_t index = 0; index <= columns->feature_count; index++)
        pgb_column_in(columns, index)->categorical = false;
    return PGB_OK;
}
