/* Maps an Arrow schema to typed columns, and points those columns at each record batch's buffers.
 * The layouts are decoded here and in vector.c instead of by nanoarrow, because neither Debian 12
 * nor nanoarrow's Python wheel provides its C headers and library. */
#include "input/typed/arrow.h"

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

bool pgb_attach_array(struct pgb_vector *vector, const struct ArrowArray *array, int64_t first_row,
                      int64_t rows)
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

/* Drops a column of an unsupported type and records it as unusable. The error comes after the first
 * rows, which may reveal more such columns. */
static void mark_unusable(const struct pgb_arrow *arrow, uint32_t column, const char *format)
{
    struct pgb_table *table = arrow->typed.table;
    const bool droppable = table->binding.uses[column].role == PGB_ROLE_FEATURE;
    const char *name = pgb_field_name(arrow->schema.children[column]);
    /* A list of numbers is unusable as a feature only if earlier rows made that a single column. */
    const bool is_late_list =
        droppable && !table->input->like &&
        pgb_parse_list_field(arrow->schema.children[column], &(struct pgb_vector){0});
    pgb_error refusal;
    pgb_error_format(
        &refusal, "%s, column %u (%s): it holds %s%s%s", arrow->typed.source, column + 1,
        pgb_excerpt(pgb_text_of(name)).text, describe_format(format),
        is_late_list
            ? ", but the first rows have none to show their length; make it a fixed-size list"
            : "; convert it to numbers or text",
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

bool pgb_has_field(const struct ArrowSchema *schema, const char *name)
{
    for (int64_t column = 0; column < schema->n_children; column++)
        if (strcmp(pgb_field_name(schema->children[column]), name) == 0)
            return true;
    return false;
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
    return strcmp(pgb_field_name(one), pgb_field_name(other)) == 0 &&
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
    for (size_t i = 0; i < arrow->field_count; i++) {
        const uint32_t field = arrow->fields[i];
        if (arrow->lists[field].length > 0)
            pgb_set_list_layout(&arrow->lists[field], schema->children[field]);
        else
            PGB_TRY(set_layout(arrow, field, schema->children[field], &is_known, error));
    }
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

/* The table's columns, as pgb_typed_open takes them. */
struct listing {
    uint64_t width;
    const char **names;
    const char **formats;
    struct pgb_column_range *elements;
    char *element_names;
};

static size_t element_name_bytes(const struct ArrowSchema *field)
{
    return strlen(pgb_field_name(field)) + sizeof "_4294967295";
}

/* Names the elements of each list, as in emb_0, and gives them the columns from `column` on. */
static pgb_status list_elements(const struct pgb_arrow *arrow, struct listing *listing,
                                uint32_t column, pgb_error *error)
{
    size_t bytes = 0;
    for (int64_t i = 0; i < arrow->schema.n_children; i++)
        bytes += arrow->lists[i].length * element_name_bytes(arrow->schema.children[i]);
    PGB_TRY(PGB_NEW(listing->element_names, bytes, error));
    char *text = listing->element_names;
    for (int64_t i = 0; i < arrow->schema.n_children; i++) {
        const struct ArrowSchema *field = arrow->schema.children[i];
        struct pgb_list *list = &arrow->lists[i];
        list->first_column = column;
        listing->elements[i] = (struct pgb_column_range){column, list->length};
        for (uint32_t element = 0; element < list->length; element++, column++) {
            if (*pgb_field_name(field))
                snprintf(text, element_name_bytes(field), "%s_%u", field->name, element);
            listing->names[column] = text;
            listing->formats[column] = pgb_element_format(field);
            text += element_name_bytes(field);
        }
    }
    return PGB_OK;
}

static pgb_status list_columns(const struct pgb_arrow *arrow, struct listing *listing,
                               pgb_error *error)
{
    const size_t fields = (size_t)arrow->schema.n_children;
    const size_t own_width = fields + arrow->constant_count;
    listing->width = own_width;
    for (size_t i = 0; i < fields; i++)
        listing->width += arrow->lists[i].length;
    if (listing->width > PGB_MAX_COLUMNS)
        return PGB_OK; /* pgb_typed_open refuses it */
    PGB_TRY(PGB_NEW(listing->names, listing->width, error));
    PGB_TRY(PGB_NEW(listing->formats, listing->width, error));
    PGB_TRY(PGB_NEW(listing->elements, listing->width, error));
    for (size_t i = 0; i < own_width; i++) {
        listing->names[i] = i < fields ? pgb_field_name(arrow->schema.children[i])
                                       : arrow->constants[i - fields].name;
        listing->formats[i] = i < fields ? value_format(arrow->schema.children[i]) : "";
    }
    return list_elements(arrow, listing, (uint32_t)own_width, error);
}

static pgb_status bind_names(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                             pgb_error *error)
{
    struct listing listing = {0};
    pgb_status status = list_columns(arrow, &listing, error);
    if (status == PGB_OK)
        status = pgb_typed_open(&arrow->typed, table, source, listing.names, listing.formats,
                                listing.elements, listing.width, error);
    free((void *)listing.names);
    free((void *)listing.formats);
    free(listing.elements);
    free(listing.element_names);
    return status;
}

pgb_status pgb_arrow_bind(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                          pgb_error *error)
{
    if (strcmp(arrow->schema.format, "+s") != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is one column, not record batches; give a table or a data frame",
                        source);
    const uint32_t fields = (uint32_t)arrow->schema.n_children;
    bool is_known = true;
    PGB_TRY(PGB_NEW(arrow->lists, fields, error));
    for (uint32_t field = 0; is_known && field < fields; field++)
        PGB_TRY(pgb_measure_list(arrow, table, source, field, &is_known, error));
    if (!is_known)
        return PGB_OK;
    PGB_TRY(bind_names(arrow, table, source, error));
    PGB_TRY(PGB_NEW(arrow->fields, arrow->typed.width, error));
    for (uint32_t field = 0; field < fields; field++) {
        if (pgb_typed_reads(&arrow->typed, field))
            PGB_TRY(find_type(arrow, field, error));
        if (pgb_typed_reads(&arrow->typed, field) || arrow->lists[field].length > 0)
            arrow->fields[arrow->field_count++] = field;
    }
    for (size_t i = 0; i < arrow->constant_count; i++)
        arrow->typed.vectors[fields + i] =
            (struct pgb_vector){PGB_TYPE_CONSTANT, .values = arrow->constants[i].text};
    return PGB_OK;
}

/* Points `vector` at a column of the batch, and returns false if the array is malformed. The
 * batch's offset adds to the column's own offset, but not to its dictionary's. */
static bool attach_column(struct pgb_vector *vector, const struct ArrowArray *batch,
                          const struct ArrowArray *array)
{
    if (!pgb_attach_array(vector, array, batch->offset, batch->length))
        return false;
    const struct ArrowArray *entries = array->dictionary;
    return !vector->dictionary ||
           (entries && pgb_attach_array(vector->dictionary, entries, 0, entries->length));
}

static bool has_null_rows(const struct ArrowArray *batch)
{
    const void *validity = batch->null_count != 0 && batch->n_buffers ? batch->buffers[0] : NULL;
    for (int64_t row = 0; validity && row < batch->length; row++)
        if (!pgb_bit(validity, (uint64_t)(batch->offset + row)))
            return true;
    return false;
}

pgb_status pgb_refuse_batch(const struct pgb_table *table, const char *source, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s: the batch after row %" PRIu64
                    " does not match the schema; check the program that wrote it",
                    source, table->file_rows);
}

static pgb_status add_batch(struct pgb_arrow *arrow, const struct ArrowArray *batch,
                            pgb_error *error)
{
    struct pgb_typed *typed = &arrow->typed;
    const bool is_projected = arrow->batches.select != NULL;
    if (batch->length < 0 || batch->offset < 0 ||
        batch->n_children !=
            (is_projected ? (int64_t)arrow->field_count : arrow->schema.n_children))
        return pgb_refuse_batch(typed->table, typed->source, error);
    for (size_t i = 0; i < arrow->field_count; i++) {
        const uint32_t field = arrow->fields[i];
        const struct ArrowArray *array = batch->children[is_projected ? i : field];
        if (array && arrow->lists[field].length > 0)
            PGB_TRY(pgb_attach_list(arrow, field, batch, array, error));
        else if (!array || !attach_column(&typed->vectors[field], batch, array))
            return pgb_refuse_batch(typed->table, typed->source, error);
    }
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

pgb_status pgb_arrow_add_batches(struct pgb_arrow *arrow, pgb_error *error)
{
    const struct pgb_batch_source *batches = &arrow->batches;
    if (batches->select)
        PGB_TRY(batches->select(batches->context, arrow->fields, arrow->field_count, error));
    for (;;) {
        struct ArrowArray batch = arrow->ahead;
        arrow->ahead = (struct ArrowArray){0};
        if (!batch.release)
            PGB_TRY(batches->next(batches->context, &batch, error));
        if (!batch.release)
            return PGB_OK;
        PGB_TRY(pgb_arrow_add_batch(arrow, &batch, error));
    }
}

void pgb_arrow_close(struct pgb_arrow *arrow)
{
    if (arrow->ahead.release)
        arrow->ahead.release(&arrow->ahead);
    for (int64_t field = 0; arrow->lists && field < arrow->schema.n_children; field++)
        free(arrow->lists[field].items);
    free(arrow->lists);
    free(arrow->fields);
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
