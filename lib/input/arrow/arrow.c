/* From a schema to typed columns, and from each batch to their rows. */
#include "input/arrow/arrow.h"

#include <errno.h>

#include "input/arrow/types.h"

static const char *name_of(const struct ArrowSchema *field)
{
    return field->name ? field->name : "";
}

/* The column is left unread, and the table is refused once its first rows have shown any others. */
static void set_aside(const struct pgb_arrow *arrow, uint32_t column, const char *format)
{
    struct pgb_table *table = arrow->typed.table;
    const bool droppable = table->binding.uses[column].role == PGB_ROLE_FEATURE;
    const char *name = name_of(arrow->schema.children[column]);
    pgb_error refusal;
    pgb_error_format(&refusal, "%s, column %u (%s): it holds %s; convert it to numbers or text%s",
                     arrow->typed.source, column + 1, pgb_excerpt(pgb_text_of(name)).text,
                     pgb_arrow_type_name(format),
                     droppable && !table->input->like ? ", or leave it out with --drop" : "");
    pgb_unusable_add(&table->reader.unusable, column, name, pgb_arrow_type_name(format), &refusal);
    table->binding.uses[column].role = PGB_ROLE_DROPPED;
}

static pgb_status find_type(const struct pgb_arrow *arrow, uint32_t column, pgb_error *error)
{
    const struct ArrowSchema *field = arrow->schema.children[column];
    struct pgb_vector *vector = &arrow->typed.vectors[column];
    if (field->dictionary && pgb_arrow_type(field->format, vector) &&
        pgb_type_is_integer(vector->type)) {
        PGB_TRY(PGB_NEW(vector->dictionary, 1, error));
        vector = vector->dictionary;
        field = field->dictionary;
    }
    const enum pgb_role role = arrow->typed.table->binding.uses[column].role;
    const bool known = !field->dictionary && pgb_arrow_type(field->format, vector);
    if (!known || (vector->type == PGB_TYPE_UUID && role != PGB_ROLE_ID && role != PGB_ROLE_GROUP))
        set_aside(arrow, column, field->format);
    return PGB_OK;
}

static pgb_status bind_names(struct pgb_arrow *arrow, struct pgb_table *table, const char *source,
                             pgb_error *error)
{
    const size_t fields = (size_t)arrow->schema.n_children;
    const size_t width = fields + arrow->constant_count;
    const char **names = NULL;
    PGB_TRY(PGB_NEW(names, width, error));
    for (size_t i = 0; i < width; i++)
        names[i] =
            i < fields ? name_of(arrow->schema.children[i]) : arrow->constants[i - fields].name;
    const pgb_status status = pgb_typed_open(&arrow->typed, table, source, names, width, error);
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

/* The batch's offset adds to a column's own, but not to its dictionary's. */
static bool attach(struct pgb_vector *vector, const struct ArrowArray *batch, int64_t child)
{
    const struct ArrowArray *array = child < batch->n_children ? batch->children[child] : NULL;
    if (!array || !pgb_arrow_attach(vector, array, batch->offset, batch->length))
        return false;
    const struct ArrowArray *entries = array->dictionary;
    return !vector->dictionary ||
           (entries && pgb_arrow_attach(vector->dictionary, entries, 0, entries->length));
}

static bool has_null_rows(const struct ArrowArray *batch)
{
    const void *validity = batch->null_count != 0 && batch->n_buffers ? batch->buffers[0] : NULL;
    for (int64_t row = 0; validity && row < batch->length; row++)
        if (!pgb_bit(validity, (uint64_t)(batch->offset + row)))
            return true;
    return false;
}

static pgb_status add_batch(const struct pgb_arrow *arrow, const struct ArrowArray *batch,
                            pgb_error *error)
{
    const struct pgb_typed *typed = &arrow->typed;
    int64_t child = 0;
    bool sound = batch->length > 0 && batch->offset >= 0;
    for (uint32_t column = 0; sound && column < arrow->schema.n_children; column++) {
        if (pgb_typed_reads(typed, column))
            sound = attach(&typed->vectors[column], batch, child++);
        else
            child += !arrow->projected;
    }
    if (!sound || child != batch->n_children)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: the batch after row %" PRIu64
                        " does not match the schema; check what made it",
                        typed->source, typed->table->file_rows);
    if (has_null_rows(batch))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s: the batch after row %" PRIu64
                        " has rows that are null as a whole; remove them",
                        typed->source, typed->table->file_rows);
    return pgb_typed_add(typed, (uint64_t)batch->length, error);
}

pgb_status pgb_arrow_take(const struct pgb_arrow *arrow, struct ArrowArray *batch, pgb_error *error)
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
    if (arrow->schema.release)
        arrow->schema.release(&arrow->schema);
}

/* `code` is what one of the stream's calls gave: 0, or an errno value. */
static pgb_status check(int code, struct ArrowArrayStream *stream, const char *source,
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
    PGB_TRY(check(stream->get_schema(stream, &schema), stream, source, error));
    arrow->schema = schema;
    PGB_TRY(pgb_arrow_bind(arrow, table, source, error));
    for (;;) {
        struct ArrowArray batch = {0};
        PGB_TRY(check(stream->get_next(stream, &batch), stream, source, error));
        if (!batch.release)
            return PGB_OK;
        PGB_TRY(pgb_arrow_take(arrow, &batch, error));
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
