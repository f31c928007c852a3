/* Reads a column of equally long lists of numbers, such as embeddings, as one column for each
 * element. Only a fixed-size list declares its length. Another has the length of the training
 * data's lists, or else that of its first list with elements. Where lists are expected, a column of
 * Arrow's null type stands for null lists, since that is how pandas converts one without values. */
#include "input/typed/arrow.h"

static const char FIXED_SIZE[] = "+w:";

static bool is_fixed_size(const struct ArrowSchema *field)
{
    return strncmp(field->format, FIXED_SIZE, strlen(FIXED_SIZE)) == 0;
}

static bool is_null_type(const struct ArrowSchema *field)
{
    return strcmp(field->format, "n") == 0;
}

const char *pgb_element_format(const struct ArrowSchema *field)
{
    return is_null_type(field) ? field->format : field->children[0]->format;
}

bool pgb_parse_list_field(const struct ArrowSchema *field, struct pgb_vector *items)
{
    const bool is_list = is_fixed_size(field) || strcmp(field->format, "+l") == 0 ||
                         strcmp(field->format, "+L") == 0;
    return is_list && field->n_children == 1 && !field->children[0]->dictionary &&
           pgb_arrow_parse_field(field->children[0], items, NULL) &&
           pgb_type_is_number(items->type);
}

void pgb_set_list_layout(struct pgb_list *list, const struct ArrowSchema *field)
{
    if (!pgb_parse_list_field(field, list->items))
        *list->items = (struct pgb_vector){.type = PGB_TYPE_NULL};
    list->start_bytes = is_fixed_size(field)      ? 0
                        : field->format[1] == 'l' ? sizeof(int32_t)
                                                  : sizeof(int64_t);
}

/* Points `list` at the batch's rows of `array`. Returns false if the array is malformed. */
static bool attach_rows(struct pgb_list *list, const struct ArrowArray *batch,
                        const struct ArrowArray *array)
{
    if (!array || batch->offset < 0 || array->offset < 0 ||
        array->length - batch->length < batch->offset || array->n_children != 1 ||
        array->n_buffers < 1 + (list->start_bytes > 0))
        return false;
    list->offset = (uint64_t)(array->offset + batch->offset);
    list->validity = array->null_count != 0 ? array->buffers[0] : NULL;
    list->starts = list->start_bytes > 0 ? array->buffers[1] : NULL;
    return list->start_bytes == 0 || list->starts;
}

static uint64_t length_at(const struct pgb_list *list, uint64_t row)
{
    return pgb_list_start(list, row + 1) - pgb_list_start(list, row);
}

/* The search for a column's first list with elements. */
struct search {
    struct pgb_list *list;
    uint64_t rows;
    uint64_t length; /* 0 until one is found */
};

/* Returns false if the batch is malformed. */
static bool search_batch(struct search *search, const struct ArrowArray *batch, int64_t child)
{
    if (batch->length <= 0)
        return batch->length == 0;
    if (child >= batch->n_children || !attach_rows(search->list, batch, batch->children[child]))
        return false;
    for (uint64_t row = 0; search->length == 0 && row < (uint64_t)batch->length; row++)
        if (!pgb_list_is_null(search->list, row))
            search->length = length_at(search->list, row);
    search->rows += (uint64_t)batch->length;
    return true;
}

/* A source that cannot be read again is searched only in its first batch with rows, which stays in
 * `ahead`. */
static pgb_status search_source(struct pgb_arrow *arrow, const struct pgb_table *table,
                                const char *source, uint32_t field, struct search *search,
                                pgb_error *error)
{
    const struct pgb_batch_source *batches = &arrow->batches;
    struct ArrowArray *batch = &arrow->ahead;
    if (batches->select)
        PGB_TRY(batches->select(batches->context, &field, 1, error));
    while (search->length == 0) {
        PGB_TRY(pgb_check_cancel(&table->input->params->cancel, error));
        if (!batch->release)
            PGB_TRY(batches->next(batches->context, batch, error));
        if (!batch->release)
            break;
        if (!search_batch(search, batch, batches->select ? 0 : field))
            return pgb_refuse_batch(table, source, error);
        if (!batches->select && search->rows > 0)
            break;
        batch->release(batch);
        *batch = (struct ArrowArray){0};
    }
    return PGB_OK;
}

/* What the columns to match say about a list's length. */
struct expectation {
    uint64_t least; /* 0 if no feature is an element of the list */
    bool is_exact;  /* no element after the last such feature can have been left out */
};

static bool uses_position(const struct pgb_columns *columns, uint32_t position)
{
    bool is_used = columns->weight.position == position;
    for (uint32_t target = 0; target < pgb_label_count(columns); target++)
        is_used |= pgb_label_column(columns, target)->position == position;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        is_used |= columns->features[feature].position == position;
    return is_used;
}

static struct expectation expect_length(const struct pgb_columns *like,
                                        const struct ArrowSchema *schema, const char *name)
{
    uint64_t least = 0;
    uint32_t next_position = 0;
    for (uint32_t feature = 0; feature < like->feature_count; feature++) {
        const struct pgb_column *column = &like->features[feature];
        uint64_t element = 0;
        if (pgb_is_list_element(column, name, &element) && element >= least &&
            element < PGB_MAX_COLUMNS && !pgb_has_field(schema, column->name)) {
            least = element + 1;
            next_position = column->position + 1;
        }
    }
    return (struct expectation){least, least > 0 && (next_position >= like->table_width ||
                                                     uses_position(like, next_position))};
}

#define REFUSE_LISTS(error, source, field, schema, format, ...)                                    \
    PGB_FAIL(error, PGB_ERROR_DATA, "%s, column %u (%s): " format, source, (field) + 1,            \
             pgb_excerpt(pgb_text_of(pgb_field_name(schema))).text, __VA_ARGS__)

pgb_status pgb_measure_list(struct pgb_arrow *arrow, const struct pgb_table *table,
                            const char *source, uint32_t field, bool *is_known, pgb_error *error)
{
    const struct ArrowSchema *schema = arrow->schema.children[field];
    const struct pgb_params *params = table->input->params;
    const struct pgb_columns *like = pgb_table_like(table);
    const char *name = pgb_field_name(schema);
    const bool is_null = is_null_type(schema);
    if (!is_null && !pgb_parse_list_field(schema, &(struct pgb_vector){0}))
        return PGB_OK;
    const bool by_name =
        like && pgb_columns_are_named(like) && *name && params->header != PGB_HEADER_NO;
    const struct expectation expected =
        by_name ? expect_length(like, &arrow->schema, name) : (struct expectation){0};
    /* A list that an option names is one column, which can only be left out. */
    bool is_named = false;
    PGB_TRY(
        pgb_options_name(&params->text, name, by_name ? PGB_NO_COLUMN : field, &is_named, error));
    if (is_named || ((by_name || is_null) && expected.least == 0))
        return PGB_OK;

    struct pgb_list *list = &arrow->lists[field];
    PGB_TRY(PGB_NEW(list->items, 1, error));
    pgb_set_list_layout(list, schema);
    struct search search = {.list = list};
    if (is_fixed_size(schema))
        search.length = strtoull(schema->format + strlen(FIXED_SIZE), NULL, 10);
    else if (!expected.is_exact && !is_null)
        PGB_TRY(search_source(arrow, table, source, field, &search, error));
    const uint64_t length = search.length ? search.length : expected.least;
    if (length < expected.least || (length > expected.least && expected.is_exact))
        return REFUSE_LISTS(error, source, field, schema,
                            "its lists have %" PRIu64 " numbers, and those of the %s had %" PRIu64
                            "; give them one length",
                            length, table->input->like ? "training data" : "first file",
                            expected.least);
    if (length == 0 && search.rows > 0)
        return REFUSE_LISTS(error, source, field, schema,
                            "its first %" PRIu64 " lists are null or empty, so their length is "
                            "unknown; make it a fixed-size list, or leave it out with @{drop}",
                            search.rows);
    *is_known = length > 0 || is_fixed_size(schema);
    list->length = (uint32_t)pgb_min(length, UINT32_MAX);
    return PGB_OK;
}

static pgb_status refuse_length(const struct pgb_arrow *arrow, uint32_t field, uint64_t row,
                                pgb_error *error)
{
    const struct pgb_table *table = arrow->typed.table;
    const struct pgb_list *list = &arrow->lists[field];
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s, row %" PRIu64 ", column %u (%s): the list has length %" PRIu64
                    ", and %s have %u; give all one length, or null%s",
                    arrow->typed.source, table->file_rows + row + 1, field + 1,
                    pgb_excerpt(pgb_text_of(pgb_field_name(arrow->schema.children[field]))).text,
                    length_at(list, row), table->input->like ? "the training data's" : "others",
                    list->length,
                    table->input->like ? "" : ", or leave the column out with @{drop}");
}

/* Without nulls, each element's values are evenly spaced, and can be read as any column is. */
static void point_elements(const struct pgb_list *list, bool has_null_lists, uint64_t rows,
                           struct pgb_vector *vectors)
{
    const struct pgb_vector *items = list->items;
    pgb_array view;
    const bool is_even = !has_null_lists && !items->validity &&
                         pgb_vector_view(items, pgb_list_start(list, 0), &view);
    for (uint32_t element = 0; element < list->length; element++) {
        struct pgb_vector *vector = &vectors[element];
        *vector = *items;
        vector->length = rows;
        if (is_even) {
            vector->values = (const char *)view.values + element * items->stride;
            vector->stride = list->length * items->stride;
            vector->offset = 0;
        } else {
            vector->list = list;
            vector->offset += element;
        }
    }
}

pgb_status pgb_attach_list(const struct pgb_arrow *arrow, uint32_t field,
                           const struct ArrowArray *batch, const struct ArrowArray *array,
                           pgb_error *error)
{
    const struct pgb_typed *typed = &arrow->typed;
    struct pgb_list *list = &arrow->lists[field];
    if (list->items->type == PGB_TYPE_NULL) {
        for (uint32_t element = 0; element < list->length; element++)
            typed->vectors[list->first_column + element] =
                (struct pgb_vector){PGB_TYPE_NULL, .length = (uint64_t)batch->length};
        return PGB_OK;
    }
    const struct ArrowArray *items = attach_rows(list, batch, array) ? array->children[0] : NULL;
    if (!items || !pgb_attach_array(list->items, items, 0, items->length))
        return pgb_refuse_batch(typed->table, typed->source, error);
    bool has_null_lists = false;
    for (uint64_t row = 0; row < (uint64_t)batch->length; row++) {
        const uint64_t start = pgb_list_start(list, row);
        if (pgb_list_is_null(list, row))
            has_null_lists = true;
        else if (length_at(list, row) != list->length)
            return refuse_length(arrow, field, row, error);
        else if (start > list->items->length || list->items->length - start < list->length)
            return pgb_refuse_batch(typed->table, typed->source, error);
    }
    point_elements(list, has_null_lists, (uint64_t)batch->length,
                   typed->vectors + list->first_column);
    return PGB_OK;
}
