/* Plain numbers go into the batch a column at a time. Every other cell goes to the row reader as
 * text: categories, ids, and numbers that it would refuse or remark on. So each rule and message is
 * written once, and a table reads the same in any format. */
#include "input/typed/typed.h"

#include <math.h>

#include "input/numbers.h"

enum {
    /* Few enough that the rows stay in the cache from one column to the next. */
    SLICE_ROWS = 256
};

/* Rows of the vectors, which are to follow those that the batch has. */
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
                        "%s has %" PRIu64 " columns; give a table of 1 to %d, with a row a sample",
                        source, width, PGB_MAX_COLUMNS);
    *typed = (struct pgb_typed){.table = table, .source = source, .width = (uint32_t)width};
    PGB_TRY(PGB_NEW(typed->vectors, width, error));
    PGB_TRY(PGB_NEW(typed->by_text, width, error));
    table->reader.notation = (struct pgb_notation){0}; /* an earlier part may have had commas */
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

/* NULL unless the column is a feature or the label. */
static struct pgb_coder *coder_of(const struct pgb_table *table, struct pgb_use use)
{
    if (use.role != PGB_ROLE_FEATURE && use.role != PGB_ROLE_LABEL)
        return NULL;
    return &table->reader.categories.coders[pgb_coder_index(&table->columns, use)];
}

/* A type settles what a text file leaves to be guessed. It waits for a value, because a part that
 * has only nulls in a column may have given it any type. */
static void declare(struct pgb_coder *coder, const struct pgb_vector *vector, enum pgb_role role)
{
    const enum pgb_type type = pgb_vector_value_type(vector);
    coder->holds_strings = pgb_type_is_string(type);
    if (coder->content == PGB_HOLDS_NOTHING_YET && vector->dictionary &&
        (pgb_type_is_number(type) || coder->holds_strings) && role == PGB_ROLE_FEATURE)
        coder->content = PGB_HOLDS_ANY_LEVELS;
    if (coder->holds_strings && coder->content == PGB_HOLDS_ANY_LEVELS)
        coder->content = PGB_HOLDS_TEXTS;
}

/* Codes, or truths that were once yes and no, would all pass for unseen categories. */
static bool matches_no_level(const struct pgb_coder *coder, enum pgb_type type)
{
    return coder->content == PGB_HOLDS_KNOWN_LEVELS && pgb_type_is_number(type) &&
           !(pgb_type_is_truth(type) ? coder->knows_truths : coder->knows_numbers);
}

static pgb_status read_as_text(const struct slice *slice, uint32_t column, size_t row,
                               pgb_error *error)
{
    struct pgb_table *table = slice->typed->table;
    const struct pgb_vector *vector = &slice->typed->vectors[column];
    const struct pgb_use use = table->binding.uses[column];
    const struct pgb_record record = {
        .source = slice->typed->source, .line = table->file_rows + row + 1, .typed = true};
    struct pgb_spot spot = {.record = &record,
                            .cell = column,
                            .name = table->binding.names ? table->binding.names[column] : NULL};
    struct pgb_text_room room;
    if (!pgb_vector_text(vector, slice->first_row + row, &room, &spot))
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, &record,
                           ", column %u: the index is outside its dictionary; check what made it",
                           column + 1);
    struct pgb_time time;
    struct pgb_time_text respelled;
    if (spot.is_time && use.role != PGB_ROLE_ID && pgb_parse_time(spot.text, &time)) {
        respelled = pgb_time_text(time);
        spot.text = pgb_text_of(respelled.text);
    }
    struct pgb_coder *coder = coder_of(table, use);
    if (coder && (spot.text.length > 0 || spot.is_string)) {
        const enum pgb_type type = pgb_vector_value_type(vector);
        declare(coder, vector, use.role);
        if (matches_no_level(coder, type) &&
            !pgb_missing_has_text(&table->reader.missing, spot.text))
            return pgb_refuse_cell(
                &spot, error,
                "is not text, and the training data had words here, such as "
                "'%s'; give those words, in CSV or Parquet",
                pgb_excerpt(pgb_text_of(pgb_role_column(table->input->like, use)->levels.texts[0]))
                    .text);
        if (pgb_type_is_truth(type) && coder->content == PGB_HOLDS_NUMBERS)
            spot.text = pgb_text_of(*spot.text.bytes == 'T' ? "1" : "0");
    }
    table->batch.rows += row;
    const pgb_status status = pgb_read_spot(&table->reader, use, &spot, &table->batch, error);
    table->batch.rows -= row;
    return status;
}

/* Where a column's numbers go in the batch. */
struct target {
    float *values; /* NULL if its role needs more than a number */
    size_t stride;
};

static struct target target_of(const struct pgb_table *table, struct pgb_use use)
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

/* Of a column of numbers or times. A later table may have either. */
static enum pgb_content content_of(const struct pgb_table *table, struct pgb_use use,
                                   const struct pgb_vector *vector)
{
    const bool is_known = use.role == PGB_ROLE_LABEL ? pgb_input_knows_label(table->input)
                                                     : table->input->like != NULL;
    return pgb_type_is_time(vector->type) && !is_known ? PGB_HOLDS_TIMES : PGB_HOLDS_NUMBERS;
}

static bool holds_plain_numbers(const struct pgb_typed *typed, uint32_t column)
{
    const struct pgb_vector *vector = &typed->vectors[column];
    const struct pgb_use use = typed->table->binding.uses[column];
    const struct pgb_coder *coder = coder_of(typed->table, use);
    /* --missing names a time by its text, and not by its number. */
    const bool plain = pgb_type_is_time(vector->type) ? typed->table->reader.missing.count == 0
                                                      : pgb_type_is_number(vector->type);
    return plain && !vector->dictionary && target_of(typed->table, use).values &&
           (!coder || coder->content == PGB_HOLDS_NOTHING_YET ||
            coder->content == content_of(typed->table, use, vector));
}

/* Whether the row reader would do more with a number than store it. */
static bool needs_a_word(const struct pgb_table *table, enum pgb_role role, double number)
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
    const struct pgb_use use = table->binding.uses[column];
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

    struct pgb_coder *coder = coder_of(table, use);
    for (size_t row = 0; coder && coder->content == PGB_HOLDS_NOTHING_YET && row < slice->rows;
         row++)
        if (!isnan(numbers[row]))
            coder->content = content_of(table, use, vector);
    if (pgb_type_is_time(vector->type))
        pgb_meet_times(&table->reader, use);
    const bool all_plain =
        use.role == PGB_ROLE_FEATURE && (largest < 0x1p24F || pgb_type_is_time(vector->type));
    for (size_t row = 0; !all_plain && row < slice->rows; row++)
        if (needs_a_word(table, use.role, numbers[row]))
            PGB_TRY(read_as_text(slice, column, row, error));
    return PGB_OK;
}

static pgb_status read_slice(const struct slice *slice, pgb_error *error)
{
    const struct pgb_typed *typed = slice->typed;
    struct pgb_table *table = typed->table;
    uint32_t text_count = 0;
    uint32_t upper_label = PGB_NO_COLUMN; /* waits for the label */
    for (uint32_t column = 0; column < typed->width; column++) {
        if (table->binding.uses[column].role == PGB_ROLE_UPPER_LABEL)
            upper_label = column;
        else if (holds_plain_numbers(typed, column))
            PGB_TRY(read_numbers(slice, column, error));
        else if (pgb_typed_reads(typed, column))
            typed->by_text[text_count++] = column;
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
