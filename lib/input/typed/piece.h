/* A piece is a range of typed rows that is appended to the table's batch in three steps:
 *
 *   1. On all threads, convert every cell that needs no change to the table's state, and flag the
 *      others: new categories, query ids, and cells that need an error or a note.
 *   2. On the calling thread, pass the flagged cells to the row reader as text, in order. Every
 *      format thus follows the same rules and gives the same messages.
 *   3. On all threads, fill in the cells that repeat a flagged cell.
 *
 * numbers.c does these steps for columns of plain numbers, and texts.c for all other columns. Row
 * numbers count from the start of the piece. */
#ifndef PGB_INPUT_TYPED_PIECE_H
#define PGB_INPUT_TYPED_PIECE_H

#include "input/typed/typed.h"

enum {
    PGB_SLICE_ROWS = 256, /* flags are kept for slices of this many rows */
    /* The rows in a task of step 1. Both are whole slices. */
    PGB_NUMBER_TASK_ROWS = 1 << 12,
    PGB_TEXT_TASK_ROWS = 1 << 15,
};

/* What one slice of one column holds. */
enum pgb_slice_flag {
    PGB_SLICE_NEEDS_READER = 1,
    PGB_SLICE_HAS_NUMBER = 2, /* set only while the column's type is unknown */
    PGB_SLICE_HAS_REPEATS = 4,
    PGB_SLICE_HAS_UNSEEN = 8, /* a repeat of a category that training did not see */
};

/* An entry in a thread's cache of the cells that it has converted. */
struct pgb_cached_cell {
    uint32_t key; /* a dictionary index or a hash, plus 1; 0 in an empty entry */
    uint32_t row;
    float value; /* `value` and `mark` are what a later, equal cell gets */
    uint8_t mark;
};

struct pgb_piece {
    const struct pgb_typed *typed;
    uint64_t first_row; /* in the vectors */
    /* NULL unless unlabelled rows are left out of the piece. The vectors then have the same
     * selection, and `first_row` is 0. */
    const uint64_t *selection;
    uint64_t first_line; /* the number in the file, from 1, of the vectors' first stored row */
    size_t rows;
    size_t slices;
    bool lends; /* the batch is sent right after this piece, so it may point into the vectors */

    /* The columns that are read, by kind. */
    uint32_t *numbers;
    uint32_t number_count;
    uint32_t *texts;
    uint32_t text_count;
    uint32_t *flagged_texts; /* workspace: the indices into `texts` that one slice flags */

    uint8_t *flags; /* `slices` for each column */
    uint8_t *marks; /* `rows` for each of `texts`: how far each cell has been converted */
    uint8_t
        *has_unseen; /* for each row: whether it has been counted as having an unseen category */
    struct pgb_cached_cell *cache;
    size_t cache_cells; /* for each thread; a power of two */
};

static inline uint64_t pgb_piece_line(const struct pgb_piece *piece, size_t row)
{
    return piece->first_line + (piece->selection ? piece->selection[row] : piece->first_row + row);
}

static inline uint8_t *pgb_piece_flags(const struct pgb_piece *piece, uint32_t column)
{
    return piece->flags + column * piece->slices;
}

static inline size_t pgb_slice_end(const struct pgb_piece *piece, size_t slice)
{
    return pgb_min((slice + 1) * PGB_SLICE_ROWS, piece->rows);
}

/* Where a column's floats go in the batch: row r is at values[r * stride]. Only base margins have a
 * stride other than 1. */
struct pgb_target {
    float *values; /* NULL if the role is not stored as a plain float */
    size_t stride;
};

static inline struct pgb_target pgb_piece_target(const struct pgb_piece *piece, uint32_t column)
{
    const struct pgb_table *table = piece->typed->table;
    const struct pgb_batch *batch = &table->batch;
    const struct pgb_column_use use = table->binding.uses[column];
    const size_t margins = table->columns.base_margin_count;
    const size_t labels = pgb_label_count(&table->columns);
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return (struct pgb_target){pgb_table_feature(table, use.index) + batch->rows, 1};
    case PGB_ROLE_BASE_MARGIN:
        return (struct pgb_target){batch->base_margins + batch->rows * margins + use.index,
                                   margins};
    case PGB_ROLE_LABEL:
    case PGB_ROLE_TARGET:
        return (struct pgb_target){batch->labels + batch->rows * labels + use.index, labels};
    case PGB_ROLE_WEIGHT:
        return (struct pgb_target){batch->weights + batch->rows, 1};
    default:
        return (struct pgb_target){0};
    }
}

/* Returns the state of a feature or label column, or NULL for any other role. */
static inline struct pgb_column_state *pgb_typed_state(const struct pgb_typed *typed,
                                                       uint32_t column)
{
    const struct pgb_table *table = typed->table;
    const struct pgb_column_use use = table->binding.uses[column];
    if (use.role != PGB_ROLE_FEATURE && use.role != PGB_ROLE_LABEL)
        return NULL;
    return &table->reader.categories.column_states[pgb_column_index(&table->columns, use)];
}

/* Fills `typed->selection` with up to `piece->rows` labelled rows from `piece->first_row` to before
 * `end`, and sets `piece->rows` to their count. Returns the row at which it stopped. */
uint64_t pgb_select_labelled(struct pgb_piece *piece, uint64_t end);

/* Whether a column can be converted straight to floats, without going through text. */
bool pgb_holds_plain_numbers(const struct pgb_piece *piece, uint32_t column);

/* Sets `view` to a feature's values in the vector itself, if the sink can use them as they are. */
bool pgb_lend_numbers(const struct pgb_piece *piece, uint32_t column, pgb_array *view);

/* Step 1, for the PGB_NUMBER_TASK_ROWS rows from `first`. */
void pgb_convert_numbers(const struct pgb_piece *piece, uint32_t column, size_t first);

/* Call after step 1. Records the column's type, if these are its first values. */
void pgb_infer_number_type(const struct pgb_piece *piece, uint32_t column);

/* Step 2, for one flagged slice. */
pgb_status pgb_read_flagged_numbers(const struct pgb_piece *piece, uint32_t column, size_t slice,
                                    pgb_error *error);

/* Whether the column's type is decided, so that a cell's value no longer depends on its row. Until
 * then, every cell that is not null is flagged. */
bool pgb_is_settled(const struct pgb_typed *typed, uint32_t column);

/* Step 1, for column `texts[text]` from row `first`, a multiple of PGB_TEXT_TASK_ROWS. */
void pgb_convert_texts(const struct pgb_piece *piece, uint32_t text, size_t first, unsigned worker);

/* Step 2, for one slice of all text columns. */
pgb_status pgb_read_flagged_texts(const struct pgb_piece *piece, size_t slice, pgb_error *error);

/* Step 3, for column `texts[text]`. */
void pgb_finish_texts(const struct pgb_piece *piece, uint32_t text);

/* Call after step 3. Counts the repeats of categories that training did not see. */
void pgb_count_unseen_repeats(const struct pgb_piece *piece);

/* Formats one cell as text, and passes it to the row reader, which applies the rules of CSV. */
pgb_status pgb_read_as_text(const struct pgb_piece *piece, uint32_t column, size_t row,
                            pgb_error *error);

/* A read-only version of pgb_read_as_text, for a settled column. Returns false if the cell needs
 * pgb_read_as_text. */
bool pgb_try_read_as_text(const struct pgb_piece *piece, uint32_t column, size_t row, float *value);

/* Call after step 3. Sends the texts of a column's overflowing categories to the sink. */
pgb_status pgb_send_overflow(const struct pgb_piece *piece, uint32_t column, pgb_error *error);

/* Sends one slice of a kept column to the sink. */
pgb_status pgb_keep_slice(const struct pgb_piece *piece, uint32_t column, size_t slice,
                          pgb_error *error);

#endif
