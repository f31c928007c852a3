/* Checks columns of plain numbers, and converts them to floats unless the sink can read them in
 * place. */
#include <math.h>

#include "input/typed/piece.h"
#include "math/array.h"

/* Returns the column type that a vector of numbers or times implies. When training fixes the type,
 * times count as plain numbers. */
static enum pgb_column_type implied_type(const struct pgb_table *table, struct pgb_column_use use,
                                         const struct pgb_vector *vector)
{
    const bool is_known = use.role == PGB_ROLE_LABEL ? pgb_input_knows_label(table->input)
                                                     : table->input->like != NULL;
    return pgb_type_is_time(vector->type) && !is_known ? PGB_HOLDS_TIMES : PGB_HOLDS_NUMBERS;
}

bool pgb_holds_plain_numbers(const struct pgb_piece *piece, uint32_t column)
{
    const struct pgb_table *table = piece->typed->table;
    const struct pgb_vector *vector = &piece->typed->vectors[column];
    const struct pgb_column_state *state = pgb_typed_state(piece->typed, column);
    /* The `missing` parameter names dates as text, so if it is given, dates are read as text. */
    const bool plain = pgb_type_is_time(vector->type) ? table->reader.missing.count == 0
                                                      : pgb_type_is_number(vector->type);
    return plain && !vector->dictionary && pgb_piece_target(piece, column).values &&
           (!state || state->content == PGB_HOLDS_NOTHING_YET ||
            state->content == implied_type(table, table->binding.uses[column], vector));
}

static bool has_missing_numbers(const struct pgb_missing *missing)
{
    for (size_t i = 0; i < missing->count; i++)
        if (!isnan(missing->items[i].value))
            return true;
    return false;
}

bool pgb_lend_numbers(const struct pgb_piece *piece, uint32_t column, pgb_array *view)
{
    const struct pgb_table *table = piece->typed->table;
    return piece->lends && table->binding.uses[column].role == PGB_ROLE_FEATURE &&
           !has_missing_numbers(&table->reader.missing) &&
           pgb_vector_view(&piece->typed->vectors[column], piece->first_row, view);
}

/* Whether a number must go through the row reader, because it is invalid for its role or needs the
 * note about float rounding. */
static bool needs_row_reader(const struct pgb_table *table, enum pgb_role role, double number)
{
    const float value = (float)number;
    if (role != PGB_ROLE_FEATURE)
        return !isfinite(value) || (role == PGB_ROLE_WEIGHT && value < 0);
    return isinf(value) || (!table->input->like && !table->reader.noted_rounding &&
                            fabs(number) < 0x1p63 && number != value && number == trunc(number));
}

/* Converts one slice to doubles, with NaN for missing values. Returns its number of rows. */
static size_t load_slice(const struct pgb_piece *piece, uint32_t column, size_t slice,
                         double numbers[PGB_SLICE_ROWS])
{
    const struct pgb_table *table = piece->typed->table;
    const size_t first = slice * PGB_SLICE_ROWS;
    const size_t rows = pgb_slice_end(piece, slice) - first;
    pgb_vector_numbers(&piece->typed->vectors[column], piece->first_row + first, rows, numbers);
    const struct pgb_missing *missing = &table->reader.missing;
    if (missing->count > 0 && table->binding.uses[column].role == PGB_ROLE_FEATURE)
        for (size_t row = 0; row < rows; row++)
            if (pgb_missing_has_value(missing, (float)numbers[row]))
                numbers[row] = NAN;
    return rows;
}

/* A quick test, which compiles to vector instructions. If it is false, needs_row_reader is false
 * for all of these values. */
static bool has_unusual_value(const struct pgb_table *table, enum pgb_role role,
                              const float *values, size_t rows)
{
    unsigned unusual = 0;
    if (role == PGB_ROLE_FEATURE) {
        const float threshold = pgb_rounding_threshold(&table->reader);
        for (size_t row = 0; row < rows; row++)
            unusual |= fabsf(values[row]) >= threshold;
    } else {
        const float least = role == PGB_ROLE_WEIGHT ? 0 : -INFINITY;
        for (size_t row = 0; row < rows; row++)
            unusual |= !(fabsf(values[row]) < INFINITY) | (values[row] < least);
    }
    return unusual;
}

/* Converts one slice, and returns its flags. If `target` has no values, only checks the slice. */
static uint8_t convert_slice(const struct pgb_piece *piece, uint32_t column, size_t slice,
                             struct pgb_target target, bool infers_type)
{
    const struct pgb_table *table = piece->typed->table;
    const enum pgb_role role = table->binding.uses[column].role;
    double numbers[PGB_SLICE_ROWS];
    float values[PGB_SLICE_ROWS];
    const size_t rows = load_slice(piece, column, slice, numbers);
    for (size_t row = 0; row < rows; row++)
        values[row] = pgb_cell_value(numbers[row]);
    if (target.values && target.stride == 1)
        memcpy(target.values + slice * PGB_SLICE_ROWS, values, rows * sizeof *values);
    else if (target.values)
        for (size_t row = 0; row < rows; row++)
            target.values[(slice * PGB_SLICE_ROWS + row) * target.stride] = values[row];

    bool has_number = false;
    for (size_t row = 0; infers_type && !has_number && row < rows; row++)
        has_number = !isnan(numbers[row]);
    /* A date is finite, and gets no note about rounding. */
    const bool is_date =
        role == PGB_ROLE_FEATURE && pgb_type_is_time(piece->typed->vectors[column].type);
    bool needs_reader = false;
    if (!is_date && has_unusual_value(table, role, values, rows))
        for (size_t row = 0; !needs_reader && row < rows; row++)
            needs_reader = needs_row_reader(table, role, numbers[row]);
    return (has_number ? PGB_SLICE_HAS_NUMBER : 0) | (needs_reader ? PGB_SLICE_NEEDS_READER : 0);
}

static inline bool has_infinity(const uint8_t *floats, size_t stride, size_t rows)
{
    unsigned infinite = 0;
    for (size_t row = 0; row < rows; row++)
        infinite |= fabsf(PGB_LOAD(float, floats + row * stride)) == INFINITY;
    return infinite;
}

/* Whether a feature's rows from `first` to `end` are sure to be valid and exact as floats. This
 * spares the commonest types a conversion that would only check them. */
static bool is_plainly_valid(const pgb_array *view, size_t first, size_t end)
{
    if (view->type != PGB_FLOAT32)
        return view->type != PGB_FLOAT16 && pgb_element_bytes(view->type) <= sizeof(int16_t);
    const uint8_t *floats = pgb_array_place(view, first);
    /* With a constant stride, the loop compiles to vector instructions. */
    return view->stride == sizeof(float) ? !has_infinity(floats, sizeof(float), end - first)
                                         : !has_infinity(floats, (size_t)view->stride, end - first);
}

void pgb_convert_numbers(const struct pgb_piece *piece, uint32_t column, size_t first)
{
    const size_t end = pgb_min(first + PGB_NUMBER_TASK_ROWS, piece->rows);
    const struct pgb_column_state *state = pgb_typed_state(piece->typed, column);
    const bool infers_type = state && state->content == PGB_HOLDS_NOTHING_YET;
    pgb_array view;
    const bool is_lent = pgb_lend_numbers(piece, column, &view);
    if (is_lent && !infers_type && is_plainly_valid(&view, first, end))
        return;
    const struct pgb_target target =
        is_lent ? (struct pgb_target){0} : pgb_piece_target(piece, column);
    uint8_t *flags = pgb_piece_flags(piece, column);
    for (size_t slice = first / PGB_SLICE_ROWS; slice * PGB_SLICE_ROWS < end; slice++)
        flags[slice] = convert_slice(piece, column, slice, target, infers_type);
}

void pgb_infer_number_type(const struct pgb_piece *piece, uint32_t column)
{
    struct pgb_table *table = piece->typed->table;
    const struct pgb_vector *vector = &piece->typed->vectors[column];
    const struct pgb_column_use use = table->binding.uses[column];
    struct pgb_column_state *state = pgb_typed_state(piece->typed, column);
    for (size_t slice = 0;
         state && state->content == PGB_HOLDS_NOTHING_YET && slice < piece->slices; slice++)
        if (pgb_piece_flags(piece, column)[slice] & PGB_SLICE_HAS_NUMBER)
            state->content = implied_type(table, use, vector);
    if (pgb_type_is_time(vector->type))
        pgb_warn_of_times(&table->reader, use);
}

pgb_status pgb_read_flagged_numbers(const struct pgb_piece *piece, uint32_t column, size_t slice,
                                    pgb_error *error)
{
    const struct pgb_table *table = piece->typed->table;
    double numbers[PGB_SLICE_ROWS];
    const size_t rows = load_slice(piece, column, slice, numbers);
    for (size_t row = 0; row < rows; row++)
        if (needs_row_reader(table, table->binding.uses[column].role, numbers[row]))
            PGB_TRY(pgb_read_as_text(piece, column, slice * PGB_SLICE_ROWS + row, error));
    return PGB_OK;
}
