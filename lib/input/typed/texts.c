/* Converts the typed columns that are read by their text: categories, classes, ids and the like.
 * Each task caches the cells that it has converted, so it looks up a dictionary entry or a repeated
 * string only once, and flags only the first of several equal cells that are new. */
#include <math.h>
#include <xxhash.h>

#include "input/typed/piece.h"

enum {
    /* A task covers at least this many rows for each entry of a dictionary, to repay the lookups.
     */
    ROWS_AN_ENTRY = 32
};

/* How far a cell has been converted. */
enum mark {
    DONE,
    FLAGGED,
    REPEAT,        /* its value is, for now, the row of an equal cell that is flagged */
    UNSEEN,        /* a flagged cell that turned out to be a category that training did not see */
    UNSEEN_REPEAT, /* a repeat of such a cell */
};

/* One column of a piece. */
struct column {
    const struct pgb_piece *piece;
    uint32_t index;
    const struct pgb_vector *vector;
    enum pgb_role role;
    bool is_settled;
    struct pgb_target target;
    uint8_t *marks;
    uint8_t *flags;
    struct pgb_cached_cell *cache;
    uint32_t cache_mask;
};

static struct column column_of(const struct pgb_piece *piece, uint32_t text)
{
    const uint32_t index = piece->texts[text];
    return (struct column){.piece = piece,
                           .index = index,
                           .vector = &piece->typed->vectors[index],
                           .role = piece->typed->table->binding.uses[index].role,
                           .target = pgb_piece_target(piece, index),
                           .marks = piece->marks + text * piece->rows,
                           .flags = pgb_piece_flags(piece, index)};
}

static bool is_null(const struct column *column, size_t row)
{
    return pgb_vector_is_null(column->vector, column->piece->first_row + row);
}

static struct pgb_text bytes_of(const struct column *column, size_t row)
{
    return pgb_vector_bytes(column->vector, column->piece->first_row + row);
}

static inline void store(const struct column *column, size_t row, float value, uint8_t mark)
{
    column->target.values[row * column->target.stride] = value;
    column->marks[row] = mark;
}

/* A null is a missing feature, and an error in any other role. */
static void store_null(const struct column *column, size_t row)
{
    store(column, row, NAN, column->role == PGB_ROLE_FEATURE ? DONE : FLAGGED);
}

/* Converts or flags a cell that is not in the cache, and puts it there. */
static void look_up(const struct column *column, size_t row, uint32_t key,
                    struct pgb_cached_cell *cached)
{
    float value = NAN;
    const bool is_done =
        column->is_settled && pgb_try_read_as_text(column->piece, column->index, row, &value);
    store(column, row, value, is_done ? DONE : FLAGGED);
    *cached = (struct pgb_cached_cell){key, (uint32_t)row, is_done ? value : (float)row,
                                       is_done ? DONE : REPEAT};
}

static void convert_indices(const struct column *column, size_t first, size_t end)
{
    double entries[PGB_SLICE_ROWS];
    pgb_vector_numbers(column->vector, column->piece->first_row + first, end - first, entries);
    const double entry_count = (double)column->vector->dictionary->length;
    const struct column local = *column; /* which the stores cannot alias */
    for (size_t row = first; row < end; row++) {
        const double entry = entries[row - first];
        if (entry >= 0 && entry < entry_count && entry < UINT32_MAX) {
            const uint32_t key = (uint32_t)entry + 1;
            struct pgb_cached_cell *cached = &local.cache[key & local.cache_mask];
            if (cached->key == key)
                store(&local, row, cached->value, cached->mark);
            else
                look_up(column, row, key, cached);
        } else if (isnan(entry)) {
            store_null(column, row);
        } else {
            store(column, row, NAN, FLAGGED);
        }
    }
}

static void convert_values(const struct column *column, size_t first, size_t end)
{
    for (size_t row = first; row < end; row++) {
        if (is_null(column, row)) {
            store_null(column, row);
            continue;
        }
        const struct pgb_text bytes = bytes_of(column, row);
        const uint64_t hash = XXH3_64bits(bytes.bytes, bytes.length);
        const uint32_t key = (uint32_t)(hash >> 33) + 1;
        struct pgb_cached_cell *cached = &column->cache[hash & column->cache_mask];
        if (cached->key == key && pgb_same_text(bytes, bytes_of(column, cached->row)))
            store(column, row, cached->value, cached->mark);
        else
            look_up(column, row, key, cached);
    }
}

static void flag_values(const struct column *column, size_t first, size_t end)
{
    for (size_t row = first; row < end; row++) {
        if (column->vector->type == PGB_TYPE_NULL || is_null(column, row))
            store_null(column, row);
        else
            store(column, row, NAN, FLAGGED);
    }
}

/* Flags each query id that may differ from the one above it. */
static void flag_group_starts(const struct column *column, size_t first, size_t end)
{
    const struct pgb_batch *batch = &column->piece->typed->table->batch;
    for (size_t row = first; row < end; row++) {
        const bool continues = row > 0 && !is_null(column, row) && !is_null(column, row - 1) &&
                               pgb_same_text(bytes_of(column, row), bytes_of(column, row - 1));
        batch->starts_group[batch->rows + row] = false;
        column->marks[row] = continues ? DONE : FLAGGED;
    }
}

static void convert_slice(const struct column *column, size_t slice)
{
    const size_t first = slice * PGB_SLICE_ROWS;
    const size_t end = pgb_slice_end(column->piece, slice);
    if (column->role == PGB_ROLE_GROUP)
        flag_group_starts(column, first, end);
    else if (!column->target.values)
        memset(column->marks + first, FLAGGED, end - first);
    else if (!column->is_settled && column->vector->type != PGB_TYPE_CONSTANT)
        flag_values(column, first, end);
    else if (column->vector->dictionary)
        convert_indices(column, first, end);
    else
        convert_values(column, first, end);
    const uint8_t *marks = column->marks + first;
    column->flags[slice] = (memchr(marks, FLAGGED, end - first) ? PGB_SLICE_NEEDS_READER : 0) |
                           (memchr(marks, REPEAT, end - first) ? PGB_SLICE_HAS_REPEATS : 0);
}

void pgb_convert_texts(const struct pgb_piece *piece, uint32_t text, size_t first, unsigned worker)
{
    struct column column = column_of(piece, text);
    const struct pgb_vector *dictionary = column.vector->dictionary;
    const uint64_t entries = dictionary ? pgb_clamp(dictionary->length, 1, piece->rows) : 1;
    /* With a large dictionary, one task takes over the rows of the next few. */
    const size_t rows = pgb_round_up(entries * ROWS_AN_ENTRY, PGB_TEXT_TASK_ROWS);
    if (first % rows != 0)
        return;
    size_t cache_cells = piece->cache_cells;
    while (cache_cells / 2 >= (dictionary ? pgb_max(dictionary->length, 1) : rows / 2))
        cache_cells /= 2;
    column.is_settled = pgb_is_settled(piece->typed, column.index);
    column.cache = piece->cache + worker * piece->cache_cells;
    column.cache_mask = (uint32_t)cache_cells - 1;
    memset(column.cache, 0, cache_cells * sizeof *column.cache);
    const size_t end = pgb_min(first + rows, piece->rows);
    for (size_t slice = first / PGB_SLICE_ROWS; slice * PGB_SLICE_ROWS < end; slice++)
        convert_slice(&column, slice);
}

/* Reads a flagged cell, and marks it if it is a category that training did not see. */
static pgb_status read_flagged_cell(const struct pgb_piece *piece, uint32_t text, size_t row,
                                    pgb_error *error)
{
    struct pgb_categories *categories = &piece->typed->table->reader.categories;
    PGB_TRY(pgb_read_as_text(piece, piece->texts[text], row, error));
    if (!categories->row_has_unseen)
        return PGB_OK;
    piece->marks[text * piece->rows + row] = UNSEEN;
    categories->unseen_rows += !piece->has_unseen[row];
    piece->has_unseen[row] = true;
    categories->row_has_unseen = false;
    return PGB_OK;
}

pgb_status pgb_read_flagged_texts(const struct pgb_piece *piece, size_t slice, pgb_error *error)
{
    const size_t first = slice * PGB_SLICE_ROWS;
    const size_t rows = pgb_slice_end(piece, slice) - first;
    uint8_t is_flagged[PGB_SLICE_ROWS] = {0};
    uint32_t count = 0;
    for (uint32_t text = 0; text < piece->text_count; text++) {
        if (!(pgb_piece_flags(piece, piece->texts[text])[slice] & PGB_SLICE_NEEDS_READER))
            continue;
        piece->flagged_texts[count++] = text;
        const uint8_t *marks = piece->marks + text * piece->rows + first;
        for (size_t row = 0; row < rows; row++)
            is_flagged[row] |= marks[row] == FLAGGED;
    }
    for (size_t row = 0; count > 0 && row < rows; row++) {
        for (uint32_t i = 0; is_flagged[row] && i < count; i++) {
            const uint32_t text = piece->flagged_texts[i];
            if (piece->marks[text * piece->rows + first + row] == FLAGGED)
                PGB_TRY(read_flagged_cell(piece, text, first + row, error));
        }
    }
    return PGB_OK;
}

static void fill_repeats(const struct column *column, size_t slice)
{
    const struct pgb_target target = column->target;
    const size_t end = pgb_slice_end(column->piece, slice);
    for (size_t row = slice * PGB_SLICE_ROWS; row < end; row++) {
        if (column->marks[row] != REPEAT)
            continue;
        const uint32_t original = (uint32_t)target.values[row * target.stride];
        target.values[row * target.stride] = target.values[original * target.stride];
        if (column->marks[original] == UNSEEN) {
            column->marks[row] = UNSEEN_REPEAT;
            column->flags[slice] |= PGB_SLICE_HAS_UNSEEN;
        }
    }
}

/* Samples a feature's strings, for the warning about numbers that are stored as text. */
static void sample_strings(const struct column *column, struct pgb_column_state *state)
{
    const struct pgb_piece *piece = column->piece;
    const struct pgb_table *table = piece->typed->table;
    const uint32_t feature = table->binding.uses[column->index].index;
    const float empty_level = (float)pgb_dictionary_find(
        &state->dictionary, &pgb_column_at(&table->reader.categories, feature)->levels,
        pgb_text_of(""));
    const float *levels = column->target.values;
    uint64_t cells = state->cells;
    uint64_t sampled = pgb_next_sampled_cell(cells);
    for (size_t row = 0; row < piece->rows;) {
        /* Each row adds at most one cell, so only the last of these rows can be the sampled one. */
        const size_t end = pgb_min(row + (sampled - cells), piece->rows);
        uint32_t count = 0;
        for (; row < end; row++)
            count += (levels[row] >= 0) & (levels[row] != empty_level);
        cells += count;
        if (cells < sampled)
            continue;
        struct pgb_text_buffer buffer;
        struct pgb_cell_ref ref = {0};
        pgb_vector_text(column->vector, piece->first_row + row - 1, &buffer, &ref);
        pgb_sample_string_cell(state, ref.text);
        sampled = pgb_next_sampled_cell(cells);
    }
    state->cells = cells;
}

void pgb_finish_texts(const struct pgb_piece *piece, uint32_t text)
{
    const struct column column = column_of(piece, text);
    if (!column.target.values)
        return;
    for (size_t slice = 0; slice < piece->slices; slice++)
        if (column.flags[slice] & PGB_SLICE_HAS_REPEATS)
            fill_repeats(&column, slice);
    struct pgb_column_state *state = pgb_typed_state(piece->typed, column.index);
    if (column.role == PGB_ROLE_FEATURE && state->content == PGB_HOLDS_STRINGS)
        sample_strings(&column, state);
}

static void count_unseen_in_slice(const struct column *column, size_t slice)
{
    const struct pgb_piece *piece = column->piece;
    const uint8_t *marks = column->marks;
    uint8_t *has_unseen = piece->has_unseen;
    const size_t end = pgb_slice_end(piece, slice);
    uint32_t cells = 0;
    uint32_t new_rows = 0;
    for (size_t row = slice * PGB_SLICE_ROWS; row < end; row++) {
        const uint8_t is_unseen = marks[row] == UNSEEN_REPEAT;
        cells += is_unseen;
        new_rows += is_unseen > has_unseen[row];
        has_unseen[row] |= is_unseen;
    }
    pgb_count_more_unseen(pgb_typed_state(piece->typed, column->index), cells);
    piece->typed->table->reader.categories.unseen_rows += new_rows;
}

void pgb_count_unseen_repeats(const struct pgb_piece *piece)
{
    for (uint32_t text = 0; text < piece->text_count; text++) {
        const struct column column = column_of(piece, text);
        for (size_t slice = 0; slice < piece->slices; slice++)
            if (column.flags[slice] & PGB_SLICE_HAS_UNSEEN)
                count_unseen_in_slice(&column, slice);
    }
}
