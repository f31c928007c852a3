/* Passes single typed cells to the row reader as text. */
#include "input/typed/piece.h"

/* Applies a column's declared type: strings and dictionary-encoded features are categorical. Called
 * only for non-null cells, because a file in which the column is all null may declare any type. */
static void apply_declared_type(struct pgb_column_state *state, const struct pgb_vector *vector,
                                enum pgb_role role)
{
    const enum pgb_type type = pgb_vector_value_type(vector);
    state->holds_strings = pgb_type_is_string(type);
    if (state->content == PGB_HOLDS_NOTHING_YET && vector->is_categorical &&
        (pgb_type_is_number(type) || state->holds_strings) && role == PGB_ROLE_FEATURE)
        state->content = PGB_HOLDS_ANY_LEVELS;
    if (state->holds_strings && state->content == PGB_HOLDS_ANY_LEVELS)
        state->content = PGB_HOLDS_STRINGS;
}

/* Whether numbers or Booleans arrive in a column whose training levels include none. This is an
 * error, because every such cell would silently become an unseen category. */
static bool matches_no_level(const struct pgb_column_state *state, enum pgb_type type)
{
    return state->content == PGB_HOLDS_KNOWN_LEVELS && pgb_type_is_number(type) &&
           !(pgb_type_is_boolean(type) ? state->has_boolean_levels : state->has_number_levels);
}

bool pgb_is_settled(const struct pgb_typed *typed, uint32_t column)
{
    const struct pgb_column_state *state = pgb_typed_state(typed, column);
    if (!state)
        return true;
    const bool is_string = pgb_type_is_string(pgb_vector_value_type(&typed->vectors[column]));
    const bool may_change = state->content == PGB_HOLDS_NOTHING_YET ||
                            state->content == PGB_HOLDS_UNUSABLE ||
                            state->content == PGB_HOLDS_BOOLEANS ||
                            (state->content == PGB_HOLDS_ANY_LEVELS && is_string);
    return !may_change && state->first_source && state->holds_strings == is_string;
}

/* A cell as text. `ref` points into the other fields. */
struct cell {
    struct pgb_cell_ref ref;
    struct pgb_record record;
    struct pgb_text_buffer buffer;
    struct pgb_time_text respelled;
};

static void locate_cell(const struct pgb_piece *piece, uint32_t column, size_t row,
                        struct cell *cell)
{
    const struct pgb_typed *typed = piece->typed;
    cell->record = (struct pgb_record){
        .source = typed->source, .line = pgb_piece_line(piece, row), .typed = true};
    cell->ref = (struct pgb_cell_ref){.record = &cell->record, .cell = column};
}

/* Returns false if the cell's dictionary index is out of range. */
static bool format_cell(const struct pgb_piece *piece, uint32_t column, size_t row,
                        struct cell *cell)
{
    locate_cell(piece, column, row, cell);
    return pgb_vector_text(&piece->typed->vectors[column], piece->first_row + row, &cell->buffer,
                           &cell->ref);
}

static pgb_status refuse_index(const struct cell *cell, pgb_error *error)
{
    return PGB_FAIL_AT(
        error, PGB_ERROR_DATA, &cell->record,
        ", column %u: the index is outside its dictionary; check the program that wrote it",
        cell->ref.cell + 1);
}

pgb_status pgb_keep_slice(const struct pgb_piece *piece, uint32_t column, size_t slice,
                          pgb_error *error)
{
    const struct pgb_table *table = piece->typed->table;
    for (size_t row = slice * PGB_SLICE_ROWS; row < pgb_slice_end(piece, slice); row++) {
        struct cell cell;
        locate_cell(piece, column, row, &cell);
        if (!pgb_vector_exact_text(&piece->typed->vectors[column], piece->first_row + row,
                                   &cell.buffer, &cell.ref.text))
            return refuse_index(&cell, error);
        PGB_TRY(pgb_keep_cell(&table->kept, table->input, &cell.ref, error));
    }
    return PGB_OK;
}

static bool has_value(const struct cell *cell)
{
    return cell->ref.text.length > 0 || cell->ref.is_string;
}

/* Spells a date or a Boolean as its column expects. Returns false if the cell is a number or a
 * Boolean that can match no category of the training data. */
static bool respell(const struct pgb_typed *typed, struct cell *cell)
{
    struct pgb_cell_ref *ref = &cell->ref;
    struct pgb_time time;
    if (ref->is_time && pgb_parse_time(ref->text, &time)) {
        cell->respelled = pgb_time_text(time);
        ref->text = pgb_text_of(cell->respelled.text);
    }
    const struct pgb_column_state *state = pgb_typed_state(typed, ref->cell);
    if (!state || !has_value(cell))
        return true;
    const enum pgb_type type = pgb_vector_value_type(&typed->vectors[ref->cell]);
    if (pgb_type_is_boolean(type) && state->content == PGB_HOLDS_NUMBERS)
        ref->text = pgb_text_of(*ref->text.bytes == 'T' ? "1" : "0");
    return !matches_no_level(state, type) ||
           pgb_missing_has_text(&typed->table->reader.missing, ref->text);
}

pgb_status pgb_send_overflow(const struct pgb_piece *piece, uint32_t column, pgb_error *error)
{
    const struct pgb_table *table = piece->typed->table;
    const struct pgb_sink *sink = &table->input->sink;
    const struct pgb_column_state *state = pgb_typed_state(piece->typed, column);
    if (!state || !state->overflows || !sink->overflow)
        return PGB_OK;
    const float *values = pgb_piece_target(piece, column).values;
    for (size_t row = 0; row < piece->rows; row++) {
        struct cell cell;
        if (values[row] == PGB_OVERFLOW_CODE && format_cell(piece, column, row, &cell) &&
            respell(piece->typed, &cell))
            PGB_TRY(sink->overflow(sink->context, table->binding.uses[column].index, cell.ref.text,
                                   error));
    }
    return PGB_OK;
}

bool pgb_try_read_as_text(const struct pgb_piece *piece, uint32_t column, size_t row, float *value)
{
    const struct pgb_table *table = piece->typed->table;
    struct cell cell;
    return format_cell(piece, column, row, &cell) && respell(piece->typed, &cell) &&
           pgb_try_read_ref(&table->reader, table->binding.uses[column], &cell.ref, value);
}

pgb_status pgb_read_as_text(const struct pgb_piece *piece, uint32_t column, size_t row,
                            pgb_error *error)
{
    const struct pgb_typed *typed = piece->typed;
    struct pgb_table *table = typed->table;
    const struct pgb_column_use use = table->binding.uses[column];
    struct cell cell;
    if (!format_cell(piece, column, row, &cell))
        return refuse_index(&cell, error);
    cell.ref.name = table->binding.names ? table->binding.names[column] : NULL;
    struct pgb_column_state *state = pgb_typed_state(typed, column);
    if (state && has_value(&cell))
        apply_declared_type(state, &typed->vectors[column], use.role);
    if (!respell(typed, &cell))
        return pgb_refuse_cell(
            &cell.ref, error,
            "is not text, and the training data had words here, such as "
            "'%s'; give those words, in CSV or Parquet",
            pgb_excerpt(pgb_text_of(pgb_role_column(table->input->like, use)->levels.texts[0]))
                .text);
    if (use.role == PGB_ROLE_FEATURE)
        return pgb_read_feature(&table->reader, use, &cell.ref,
                                pgb_piece_target(piece, column).values + row, error);
    table->batch.rows += row;
    const pgb_status status = pgb_read_cell(&table->reader, use, &cell.ref, &table->batch, error);
    table->batch.rows -= row;
    return status;
}
