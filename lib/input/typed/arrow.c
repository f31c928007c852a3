/* Maps an Arrow schema to typed columns, and points those columns at each record batch's buffers.
 * The layouts are decoded here and in vector.c instead of by nanoarrow, because neither Debian 12
 * nor nanoarrow's Python wheel provides its C headers and library. */
#include "input/typed/typed.h"

#include <errno.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Parses Arrow's decimal format "d:PRECISION,SCALE[,BITS]", where BITS defaults to 128. Returns
 * false for an unsupported scale or width. */
static bool parse_decimal_format(const char *format, struct pgb_vector *vector)
{
    char *rest = strchr(format, ',');
    if (!rest)
        return false;
    const long scale = strtol(rest + 1, &rest, 10);
    const long bits = *rest == ',' ? strtol(rest + 1, &rest, 10) : 128;
    *vector = (struct pgb_vector){PGB_TYPE_DECIMAL, (int32_t)scale, .stride = (size_t)bits / 8};
    return scale >= -PGB_MAX_DECIMAL_SCALE && scale <= PGB_MAX_DECIMAL_SCALE &&
           (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

/* Sets the vector's type, stride and scale from an Arrow format string. Returns false for an
 * unsupported type. */
static bool parse_format(const char *format, struct pgb_vector *vector)
{
    /* Binary types are read as text, because some Parquet writers do not mark their strings. */
    static const struct {
        const char *start;
        enum pgb_type type;
        uint8_t stride;
        uint8_t scale;
    } types[] = {
        {"n", PGB_TYPE_NULL, 0, 0},          {"b", PGB_TYPE_BIT, 0, 0},
        {"c", PGB_TYPE_INT8, 1, 0},          {"C", PGB_TYPE_UINT8, 1, 0},
        {"s", PGB_TYPE_INT16, 2, 0},         {"S", PGB_TYPE_UINT16, 2, 0},
        {"i", PGB_TYPE_INT32, 4, 0},         {"I", PGB_TYPE_UINT32, 4, 0},
        {"l", PGB_TYPE_INT64, 8, 0},         {"L", PGB_TYPE_UINT64, 8, 0},
        {"e", PGB_TYPE_FLOAT16, 2, 0},       {"f", PGB_TYPE_FLOAT32, 4, 0},
        {"g", PGB_TYPE_FLOAT64, 8, 0},       {"tdD", PGB_TYPE_DAYS, 4, 0},
        {"u", PGB_TYPE_STRING, 4, 0},        {"z", PGB_TYPE_STRING, 4, 0},
        {"U", PGB_TYPE_LARGE_STRING, 8, 0},  {"Z", PGB_TYPE_LARGE_STRING, 8, 0},
        {"vu", PGB_TYPE_STRING_VIEW, 16, 0}, {"vz", PGB_TYPE_STRING_VIEW, 16, 0},
        {"tss:", PGB_TYPE_SECONDS, 8, 0},    {"tsm:", PGB_TYPE_SECONDS, 8, 3},
        {"tsu:", PGB_TYPE_SECONDS, 8, 6},    {"tsn:", PGB_TYPE_SECONDS, 8, 9},
        {"tdm", PGB_TYPE_SECONDS, 8, 3},     {"tin", PGB_TYPE_INTERVAL, 16, 0},
        {"tDs", PGB_TYPE_DURATION, 8, 0},    {"tDm", PGB_TYPE_DURATION, 8, 3},
        {"tDu", PGB_TYPE_DURATION, 8, 6},    {"tDn", PGB_TYPE_DURATION, 8, 9},
        {"tts", PGB_TYPE_DURATION, 4, 0},    {"ttm", PGB_TYPE_DURATION, 4, 3},
        {"ttu", PGB_TYPE_DURATION, 8, 6},    {"ttn", PGB_TYPE_DURATION, 8, 9},
    };
    for (size_t i = 0; i < PGB_COUNT_OF(types); i++) {
        if (starts_with(format, types[i].start)) {
            *vector = (struct pgb_vector){types[i].type, types[i].scale, .stride = types[i].stride};
            vector->has_zone = starts_with(format, "ts") && format[strlen("tss:")];
            vector->is_date = starts_with(format, "td");
            return true;
        }
    }
    if (strcmp(format, "w:16") == 0) {
        *vector = (struct pgb_vector){PGB_TYPE_UUID, .stride = 16};
        return true;
    }
    return starts_with(format, "d:") && parse_decimal_format(format, vector);
}

/* Describes an unsupported Arrow type for an error message, such as "lists" or "structs". */
static const char *describe_format(const char *format)
{
    static const struct {
        const char *start;
        const char *name;
    } names[] = {
        {"ti", "intervals"},       {"+s", "structs"},      {"+m", "maps"},
        {"+u", "unions"},          {"+r", "encoded runs"}, {"+", "lists"},
        {"w:", "blocks of bytes"},
    };
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++)
        if (starts_with(format, names[i].start))
            return names[i].name;
    return "values of an unknown type";
}

/* Points `vector`, whose type is set, at `rows` rows of `array` from `first_row`. Returns false if
 * the array is too short or lacks a buffer that the type needs. */
static bool attach_array(struct pgb_vector *vector, const struct ArrowArray *array,
                         int64_t first_row, int64_t rows)
{
    if (array->offset < 0 || rows < 0 || array->length - rows < first_row)
        return false;
    vector->offset = (uint64_t)(array->offset + first_row);
    vector->length = (uint64_t)rows;
    if (vector->type == PGB_TYPE_NULL || rows == 0)
        return true;
    if (array->n_buffers < 2 + pgb_type_is_string(vector->type) || !array->buffers[1])
        return false;
    vector->validity = array->null_count != 0 ? array->buffers[0] : NULL;
    vector->values = array->buffers[1];
    vector->characters = array->buffers + 2;
    return true;
}

static const char *name_of(const struct ArrowSchema *field)
{
    return field->name ? field->name : "";
}

/* Drops a column of an unsupported type and records it as unusable. The error comes after the first
 * rows, which may reveal more such columns. */
static void mark_unusable(const struct pgb_arrow *arrow, uint32_t column, const char *format)
{
    struct pgb_table *table = arrow->typed.table;
    const bool droppable = table->binding.uses[column].role == PGB_ROLE_FEATURE;
    const char *name = name_of(arrow->schema.children[column]);
    pgb_error refusal;
    pgb_error_format(&refusal, "%s, column %u (%s): it holds %s; convert it to numbers or text%s",
                     arrow->typed.source, column + 1, pgb_excerpt(pgb_text_of(name)).text,
                     describe_format(format),
                     droppable && !table->input->like ? ", or leave it out with @{drop}" : "");
    pgb_unusable_add(&table->reader.unusable, column, name, describe_format(format), &refusal);
    table->binding.uses[column].role = PGB_ROLE_DROPPED;
    if (pgb_is_kept(&table->kept, column))
        table->kept.numbers[column] = PGB_NO_COLUMN;
}

bool pgb_arrow_parse_field(const struct ArrowSchema *field, struct pgb_vector *vector,
                           struct pgb_vector *entries)
{
    if (!parse_format(field->format, vector))
        return false;
    if (!field->dictionary)
        return true;
    vector->dictionary = entries;
    return pgb_type_is_integer(vector->type) && !field->dictionary->dictionary &&
           parse_format(field->dictionary->format, entries);
}

static const char *value_format(const struct ArrowSchema *field)
{
    return field->dictionary ? field->dictionary->format : field->format;
}

static bool holds_strings(const struct ArrowSchema *field)
{
    struct pgb_vector values;
    return parse_format(value_format(field), &values) && pgb_type_is_string(values.type);
}

bool pgb_arrow_fields_match(const struct ArrowSchema *one, const struct ArrowSchema *other)
{
    return strcmp(name_of(one), name_of(other)) == 0 &&
           ((holds_strings(one) && holds_strings(other)) ||
            (!one->dictionary == !other->dictionary &&
             strcmp(value_format(one), value_format(other)) == 0));
}

/* Sets a column's vector to the layout of `field`. `is_known` is false for an unsupported type. */
static pgb_status set_layout(const struct pgb_arrow *arrow, uint32_t column,
                             const struct ArrowSchema *field, bool *is_known, pgb_error *error)
{
    struct pgb_vector *vector = &arrow->typed.vectors[column];
    free(vector->dictionary);
    vector->dictionary = NULL;
    struct pgb_vector *entries = NULL;
    if (field->dictionary)
        PGB_TRY(PGB_NEW(entries, 1, error));
    *is_known = pgb_arrow_parse_field(field, vector, entries);
    vector->dictionary = entries;
    vector->is_categorical = arrow->schema.children[column]->dictionary != NULL;
    return PGB_OK;
}

pgb_status pgb_arrow_set_layouts(const struct pgb_arrow *arrow, const struct ArrowSchema *schema,
                                 pgb_error *error)
{
    bool is_known = false;
    for (uint32_t column = 0; column < schema->n_children; column++)
        if (pgb_typed_reads(&arrow->typed, column))
            PGB_TRY(set_layout(arrow, column, schema->children[column], &is_known, error));
    return PGB_OK;
}

static pgb_status find_type(const struct pgb_arrow *arrow, uint32_t column, pgb_error *error)
{
    const struct ArrowSchema *field = arrow->schema.children[column];
    const struct pgb_vector *vector = &arrow->typed.vectors[column];
    bool is_known = false;
    PGB_TRY(set_layout(arrow, column, field, &is_known, error));
    const enum pgb_role role = arrow->typed.table->binding.uses[column].role;
    const bool takes_uuid = role == PGB_ROLE_GROUP || !pgb_typed_has_role(&arrow->typed, column);
    if (!is_known || (pgb_vector_value_type(vector) == PGB_TYPE_UUID && !takes_uuid))
        mark_unusable(arrow, column,
                      pgb_type_is_integer(vector->type) ? value_format(field) : field->format);
    return PGB_OK;
}

static pgb_status bind_names(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                             pgb_error *error)
{
    const size_t fields = (size_t)arrow->schema.n_children;
    const size_t width = fields + arrow->constant_count;
    const char **names = NULL;
    PGB_TRY(PGB_NEW(names, 2 * width, error));
    const char **formats = names + width;
    for (size_t i = 0; i < width; i++) {
        names[i] =
            i < fields ? name_of(arrow->schema.children[i]) : arrow->constants[i - fields].name;
        formats[i] = i < fields ? value_format(arrow->schema.children[i]) : "";
    }
    const pgb_status status =
        pgb_typed_open(&arrow->typed, table, source, names, formats, width, error);
    free((void *)names);
    return status;
}

pgb_status pgb_arrow_bind(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                          pgb_error *error)
{
    if (strcmp(arrow->schema.format, "+s") != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is one column, not record batches; give a table or a data frame",
                        source);
    PGB_TRY(bind_names(arrow, table, source, error));
    const uint32_t fields = (uint32_t)arrow->schema.n_children;
    for (uint32_t column = 0; column < fields; column++)
        if (pgb_typed_reads(&arrow->typed, column))
            PGB_TRY(find_type(arrow, column, error));
    for (size_t i = 0; i < arrow->constant_count; i++)
        arrow->typed.vectors[fields + i] =
            (struct pgb_vector){PGB_TYPE_CONSTANT, .values = arrow->constants[i].text};
    return PGB_OK;
}

/* Points `vector` at column `child` of the batch, and returns false if the array is malformed. The
 * batch's offset adds to the column's own offset, but not to its dictionary's. */
static bool attach_column(struct pgb_vector *vector, const struct ArrowArray *batch, int64_t child)
{
    const struct ArrowArray *array = child < batch->n_children ? batch->children[child] : NULL;
    if (!array || !attach_array(vector, array, batch->offset, batch->length))
        return false;
    const struct ArrowArray *entries = array->dictionary;
    return !vector->dictionary ||
           (entries && attach_array(vector->dictionary, entries, 0, entries->length));
}

static bool has_null_rows(const struct ArrowArray *batch)
{
    const void *validity = batch->null_count != 0 && batch->n_buffers ? batch->buffers[0] : NULL;
    for (int64_t row = 0; validity && row < batch->length; row++)
        if (!pgb_bit(validity, (uint64_t)(batch->offset + row)))
            return true;
    return false;
}

static pgb_status add_batch(struct pgb_arrow *arrow, const struct ArrowArray *batch,
                            pgb_error *error)
{
    struct pgb_typed *typed = &arrow->typed;
    int64_t child = 0;
    bool valid = batch->length > 0 && batch->offset >= 0;
    for (uint32_t column = 0; valid && column < arrow->schema.n_children; column++) {
        if (pgb_typed_reads(typed, column))
            valid = attach_column(&typed->vectors[column], batch, child++);
        else
            child += !arrow->projected;
    }
    if (!valid || child != batch->n_children)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: the batch after row %" PRIu64
                        " does not match the schema; check the program that wrote it",
                        typed->source, typed->table->file_rows);
    if (has_null_rows(batch))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: the batch after row %" PRIu64
                        " has rows that are null as a whole; remove them",
                        typed->source, typed->table->file_rows);
    return pgb_typed_add(typed, (uint64_t)batch->length, error);
}

pgb_status pgb_arrow_add_batch(struct pgb_arrow *arrow, struct ArrowArray *batch, pgb_error *error)
{
    pgb_status status = pgb_check_cancel(&arrow->typed.table->input->params->cancel, error);
    if (status == PGB_OK && batch->length != 0)
        status = add_batch(arrow, batch, error);
    batch->release(batch);
    return status;
}

void pgb_arrow_close(struct pgb_arrow *arrow)
{
    for (uint32_t column = 0; arrow->typed.vectors && column < arrow->typed.width; column++)
        free(arrow->typed.vectors[column].dictionary);
    pgb_typed_close(&arrow->typed);
    for (size_t i = 0; i < arrow->constant_count; i++) {
        free(arrow->constants[i].name);
        free(arrow->constants[i].text);
    }
    free(arrow->constants);
    if (arrow->schema.release)
        arrow->schema.release(&arrow->schema);
}

/* Converts the result of a stream callback, 0 or an errno value, to a status and a message. */
static pgb_status stream_status(int code, struct ArrowArrayStream *stream, const char *source,
                                pgb_error *error)
{
    if (code == 0)
        return PGB_OK;
    char reason[128];
    const char *message = stream->get_last_error(stream);
    return PGB_FAIL(error, code == ENOMEM ? PGB_ERROR_MEMORY : PGB_ERROR_DATA, "%s failed: %s",
                    source, message ? message : strerror_r(code, reason, sizeof reason));
}

static pgb_status read_stream(struct pgb_arrow *arrow, struct pgb_table *table,
                              struct ArrowArrayStream *stream, const char *source, pgb_error *error)
{
    struct ArrowSchema schema = {0};
    PGB_TRY(stream_status(stream->get_schema(stream, &schema), stream, source, error));
    arrow->schema = schema;
    PGB_TRY(pgb_arrow_bind(arrow, table, source, error));
    for (;;) {
        struct ArrowArray batch = {0};
        PGB_TRY(stream_status(stream->get_next(stream, &batch), stream, source, error));
        if (!batch.release)
            return PGB_OK;
        PGB_TRY(pgb_arrow_add_batch(arrow, &batch, error));
    }
}

pgb_status pgb_read_arrow(struct pgb_table *table, struct ArrowArrayStream *stream,
                          const char *source, pgb_error *error)
{
    if (!stream->release)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s has been released; make a new one", source);
    struct pgb_arrow arrow = {0};
    const pgb_status status = read_stream(&arrow, table, stream, source, error);
    pgb_arrow_close(&arrow);
    return status;
}
