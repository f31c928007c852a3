/* Appends typed columns to a table. Plain numbers are copied into the batch a column at a time. All
 * other cells (categories, ids, and numbers that need an error or a note) are formatted as text for
 * the row reader, so that every format follows the same rules and gives the same messages. */
#include "input/typed/typed.h"

#include <math.h>
#include <sys/stat.h>

enum {
    /* Rows converted at a time: few enough to stay in the CPU cache from one column to the next. */
    SLICE_ROWS = 256
};

/* A range of the vectors' rows that is being appended to the batch. */
struct slice {
    const struct pgb_typed *typed;
    uint64_t first_row;
    size_t rows;
};

static pgb_status list_names(struct pgb_record *record, const char *const *names, pgb_error *error)
{
    PGB_TRY(PGB_NEW(record->starts, record->cell_count + 1, error));
    for (uint32_t cell = 0; cell < record->cell_count; cell++)
        record->starts[cell + 1] = record->starts[cell] + (names ? strlen(names[cell]) : 0) + 1;
    PGB_TRY(PGB_NEW(record->text, record->starts[record->cell_count], error));
    for (uint32_t cell = 0; names && cell < record->cell_count; cell++)
        memcpy(record->text + record->starts[cell], names[cell], pgb_cell_length(record, cell));
    return PGB_OK;
}

pgb_status pgb_typed_open(struct pgb_typed *typed, struct pgb_table *table, const char *source,
                          const char *const *names, uint64_t width, pgb_error *error)
{
    if (width == 0 || width > PGB_MAX_COLUMNS)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has %" PRIu64
                        " columns; give a table of 1 to %d, with one row per sample",
                        source, width, PGB_MAX_COLUMNS);
    *typed = (struct pgb_typed){.table = table, .source = source, .width = (uint32_t)width};
    PGB_TRY(PGB_NEW(typed->vectors, width, error));
    PGB_TRY(PGB_NEW(typed->by_text, width, error));
    /* Forget an earlier CSV file's decimal comma. */
    table->reader.notation = (struct pgb_notation){0};
    struct pgb_record record = {.source = source, .cell_count = typed->width, .typed = true};
    pgb_status status = list_names(&record, names, error);
    if (status == PGB_OK)
        status = pgb_table_begin_file(table, &record, error);
    free(record.text);
    free(record.starts);
    return status;
}

void pgb_typed_close(struct pgb_typed *typed)
{
    free(typed->vectors);
    free(typed->by_text);
    *typed = (struct pgb_typed){0};
}

/* Returns the state of a feature or label column, or NULL for any other role. */
static struct pgb_column_state *state_of(const struct pgb_table *table, struct pgb_column_use use)
{
    if (use.role != PGB_ROLE_FEATURE && use.role != PGB_ROLE_LABEL)
        return NULL;
    return &table->reader.categories.column_states[pgb_column_index(&table->columns, use)];
}

/* Applies a column's declared type: strings and dictionary-encoded features are categorical. Called
 * only for non-null cells, because a file in which the column is all null may declare any type. */
static void apply_declared_type(struct pgb_column_state *state, const struct pgb_vector *vector,
                                enum pgb_role role)
{
    const enum pgb_type type = pgb_vector_value_type(vector);
    state->holds_strings = pgb_type_is_string(type);
    if (state->content == PGB_HOLDS_NOTHING_YET && vector->dictionary &&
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

/* Sets the text of `ref`, which is a cell in the slice's row `row`. */
static pgb_status format_cell(const struct slice *slice, size_t row, struct pgb_text_buffer *buffer,
                              struct pgb_cell_ref *ref, pgb_error *error)
{
    if (pgb_vector_text(&slice->typed->vectors[ref->cell], slice->first_row + row, buffer, ref))
        return PGB_OK;
    return PGB_FAIL_AT(
        error, PGB_ERROR_DATA, ref->record,
        ", column %u: the index is outside its dictionary; check the program that wrote it",
        ref->cell + 1);
}

static pgb_status keep_column(const struct slice *slice, uint32_t column, pgb_error *error)
{
    const struct pgb_table *table = slice->typed->table;
    for (size_t row = 0; row < slice->rows; row++) {
        const struct pgb_record record = {
            .source = slice->typed->source, .line = table->file_rows + row + 1, .typed = true};
        struct pgb_cell_ref ref = {.record = &record, .cell = column};
        struct pgb_text_buffer buffer;
        PGB_TRY(format_cell(slice, row, &buffer, &ref, error));
        PGB_TRY(pgb_keep_cell(&table->kept, table->input, &ref, error));
    }
    return PGB_OK;
}

/* Formats one cell as text, and passes it to the row reader, which applies the rules of CSV. */
static pgb_status read_as_text(const struct slice *slice, uint32_t column, size_t row,
                               pgb_error *error)
{
    struct pgb_table *table = slice->typed->table;
    const struct pgb_vector *vector = &slice->typed->vectors[column];
    const struct pgb_column_use use = table->binding.uses[column];
    const struct pgb_record record = {
        .source = slice->typed->source, .line = table->file_rows + row + 1, .typed = true};
    struct pgb_cell_ref ref = {.record = &record,
                               .cell = column,
                               .name = table->binding.names ? table->binding.names[column] : NULL};
    struct pgb_text_buffer buffer;
    PGB_TRY(format_cell(slice, row, &buffer, &ref, error));
    struct pgb_time time;
    struct pgb_time_text respelled;
    if (ref.is_time && use.role != PGB_ROLE_ID && pgb_parse_time(ref.text, &time)) {
        respelled = pgb_time_text(time);
        ref.text = pgb_text_of(respelled.text);
    }
    struct pgb_column_state *state = state_of(table, use);
    if (state && (ref.text.length > 0 || ref.is_string)) {
        const enum pgb_type type = pgb_vector_value_type(vector);
        apply_declared_type(state, vector, use.role);
        if (matches_no_level(state, type) &&
            !pgb_missing_has_text(&table->reader.missing, ref.text))
            return pgb_refuse_cell(
                &ref, error,
                "is not text, and the training data had words here, such as "
                "'%s'; give those words, in CSV or Parquet",
                pgb_excerpt(pgb_text_of(pgb_role_column(table->input->like, use)->levels.texts[0]))
                    .text);
        if (pgb_type_is_boolean(type) && state->content == PGB_HOLDS_NUMBERS)
            ref.text = pgb_text_of(*ref.text.bytes == 'T' ? "1" : "0");
    }
    table->batch.rows += row;
    const pgb_status status = pgb_read_cell(&table->reader, use, &ref, &table->batch, error);
    table->batch.rows -= row;
    return status;
}

/* Where a column's numbers go in the batch: row r is at values[r * stride]. */
struct target {
    float *values; /* NULL if the role is not stored as a plain float */
    size_t stride;
};

static struct target target_of(const struct pgb_table *table, struct pgb_column_use use)
{
    const struct pgb_batch *batch = &table->batch;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return (struct target){batch->values + use.index, table->columns.feature_count};
    case PGB_ROLE_BASE_MARGIN:
        return (struct target){batch->base_margins + use.index, table->columns.base_margin_count};
    case PGB_ROLE_LABEL:
        return (struct target){batch->labels, 1};
    case PGB_ROLE_WEIGHT:
        return (struct target){batch->weights, 1};
    default:
        return (struct target){0};
    }
}

/* Returns the column type that a vector of numbers or times implies. When training fixes the type,
 * times count as plain numbers. */
static enum pgb_column_type implied_type(const struct pgb_table *table, struct pgb_column_use use,
                                         const struct pgb_vector *vector)
{
    const bool is_known = use.role == PGB_ROLE_LABEL ? pgb_input_knows_label(table->input)
                                                     : table->input->like != NULL;
    return pgb_type_is_time(vector->type) && !is_known ? PGB_HOLDS_TIMES : PGB_HOLDS_NUMBERS;
}

/* Whether a column can be converted straight to floats, without going through text. */
static bool holds_plain_numbers(const struct pgb_typed *typed, uint32_t column)
{
    const struct pgb_vector *vector = &typed->vectors[column];
    const struct pgb_column_use use = typed->table->binding.uses[column];
    const struct pgb_column_state *state = state_of(typed->table, use);
    /* The `missing` parameter names dates as text, so if it is given, dates are read as text. */
    const bool plain = pgb_type_is_time(vector->type) ? typed->table->reader.missing.count == 0
                                                      : pgb_type_is_number(vector->type);
    return plain && !vector->dictionary && target_of(typed->table, use).values &&
           (!state || state->content == PGB_HOLDS_NOTHING_YET ||
            state->content == implied_type(typed->table, use, vector));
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

static pgb_status read_numbers(const struct slice *slice, uint32_t column, pgb_error *error)
{
    struct pgb_table *table = slice->typed->table;
    const struct pgb_column_use use = table->binding.uses[column];
    const struct target target = target_of(table, use);
    double numbers[SLICE_ROWS];
    const struct pgb_vector *vector = &slice->typed->vectors[column];
    pgb_vector_numbers(vector, slice->first_row, slice->rows, numbers);

    const struct pgb_missing *missing = &table->reader.missing;
    for (size_t row = 0; missing->count && use.role == PGB_ROLE_FEATURE && row < slice->rows; row++)
        if (pgb_missing_has_value(missing, (float)numbers[row]))
            numbers[row] = NAN;

    float *values = target.values + table->batch.rows * target.stride;
    float largest = 0;
    for (size_t row = 0; row < slice->rows; row++) {
        const float value = pgb_cell_value(numbers[row]);
        values[row * target.stride] = value;
        largest = fabsf(value) > largest ? fabsf(value) : largest;
    }

    struct pgb_column_state *state = state_of(table, use);
    for (size_t row = 0; state && state->content == PGB_HOLDS_NOTHING_YET && row < slice->rows;
         row++)
        if (!isnan(numbers[row]))
            state->content = implied_type(table, use, vector);
    if (pgb_type_is_time(vector->type))
        pgb_warn_of_times(&table->reader, use);
    const bool all_plain =
        use.role == PGB_ROLE_FEATURE && (largest < 0x1p24F || pgb_type_is_time(vector->type));
    for (size_t row = 0; !all_plain && row < slice->rows; row++)
        if (needs_row_reader(table, use.role, numbers[row]))
            PGB_TRY(read_as_text(slice, column, row, error));
    return PGB_OK;
}

static pgb_status read_slice(const struct slice *slice, pgb_error *error)
{
    const struct pgb_typed *typed = slice->typed;
    struct pgb_table *table = typed->table;
    uint32_t text_count = 0;
    uint32_t upper_label = PGB_NO_COLUMN; /* read last, because it is compared with the label */
    for (uint32_t column = 0; column < typed->width; column++) {
        if (table->binding.uses[column].role == PGB_ROLE_UPPER_LABEL)
            upper_label = column;
        else if (holds_plain_numbers(typed, column))
            PGB_TRY(read_numbers(slice, column, error));
        else if (pgb_typed_has_role(typed, column))
            typed->by_text[text_count++] = column;
        if (pgb_is_kept(&table->kept, column))
            PGB_TRY(keep_column(slice, column, error));
    }
    if (upper_label != PGB_NO_COLUMN)
        typed->by_text[text_count++] = upper_label;
    for (size_t row = 0; row < slice->rows; row++) {
        for (uint32_t i = 0; i < text_count; i++)
            PGB_TRY(read_as_text(slice, typed->by_text[i], row, error));
        pgb_categories_end_row(&table->reader.categories);
        table->batch.lines[table->batch.rows + row] = table->file_rows + row + 1;
    }
    return PGB_OK;
}

pgb_status pgb_typed_add(const struct pgb_typed *typed, uint64_t rows, pgb_error *error)
{
    struct pgb_table *table = typed->table;
    for (struct slice slice = {.typed = typed}; slice.first_row < rows;
         slice.first_row += slice.rows) {
        slice.rows = pgb_min(pgb_min(rows - slice.first_row, SLICE_ROWS),
                             table->batch_capacity - table->batch.rows);
        const pgb_status status = read_slice(&slice, error);
        if (status != PGB_OK)
            return pgb_unusable_check(&table->reader.unusable, status, error);
        table->batch.rows += slice.rows;
        table->file_rows += slice.rows;
        if (table->batch.rows == table->batch_capacity)
            PGB_TRY(pgb_table_flush(table, error));
    }
    return pgb_unusable_check(&table->reader.unusable, PGB_OK, error);
}

enum {
    COPY_BYTES = 1 << 14
};

static pgb_status copy_to_file(struct pgb_bytes *bytes, const struct pgb_file *file,
                               uint64_t *length, pgb_error *error)
{
    char block[COPY_BYTES];
    *length = 0;
    for (size_t count = sizeof block; count == sizeof block; *length += count) {
        PGB_TRY(pgb_bytes_read(bytes, block, sizeof block, &count, error));
        PGB_TRY(pgb_file_write(file, block, count, *length, error));
    }
    return PGB_OK;
}

pgb_status pgb_open_seekable(struct pgb_bytes *bytes, const char *scratch, struct pgb_file *file,
                             uint64_t *length, pgb_error *error)
{
    struct stat info;
    if (!bytes->compression && strcmp(bytes->path, "-") != 0 && stat(bytes->path, &info) == 0 &&
        S_ISREG(info.st_mode)) {
        *length = (uint64_t)info.st_size;
        return pgb_file_open(file, bytes->path, error);
    }
    PGB_TRY(pgb_file_open_scratch(file, scratch, error));
    pgb_file_limit_memory(file, pgb_input_spare_bytes(bytes->input) / 2);
    return copy_to_file(bytes, file, length, error);
}
