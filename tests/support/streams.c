/* Builds Arrow C arrays and streams by hand, for the tests of the Arrow reader. */
#include "streams.h"

#include <errno.h>

enum {
    MOST_BUFFERS = 5,
    VIEW_BYTES = 16,
    INLINE_BYTES = 12,
};

static void *block_of(const void *bytes, size_t count)
{
    void *block = calloc(pgb_max(count, 1), 1);
    ck_assert_ptr_nonnull(block);
    return bytes ? memcpy(block, bytes, count) : block;
}

struct ArrowArray *array_of(const void *values, size_t rows, size_t value_bytes)
{
    const void *buffers[MOST_BUFFERS] = {NULL, block_of(values, rows * value_bytes)};
    const struct ArrowArray array = {
        .length = (int64_t)rows, .n_buffers = 2, .buffers = block_of(buffers, sizeof buffers)};
    return block_of(&array, sizeof array);
}

/* Builds a string view array. Strings too long to inline alternate between two data buffers. */
static struct ArrowArray *views_of(const char *const *texts, size_t rows)
{
    struct ArrowArray *array = array_of(NULL, rows, VIEW_BYTES);
    char characters[2][256];
    int64_t used[2] = {0};
    for (size_t row = 0; row < rows; row++) {
        int32_t *view = (int32_t *)array->buffers[1] + 4 * row;
        const size_t length = strlen(texts[row]);
        view[0] = (int32_t)length;
        memcpy(view + 1, texts[row], pgb_min(length, INLINE_BYTES));
        if (length > INLINE_BYTES) {
            view[2] = (int32_t)(row % 2);
            view[3] = (int32_t)used[row % 2];
            used[row % 2] += sprintf(characters[row % 2] + view[3], "%s", texts[row]);
        }
    }
    array->n_buffers = 5;
    array->buffers[2] = block_of(characters[0], (size_t)used[0]);
    array->buffers[3] = block_of(characters[1], (size_t)used[1]);
    array->buffers[4] = block_of(used, sizeof used);
    return array;
}

struct ArrowArray *strings_of(const char *format, const char *const *texts, size_t rows)
{
    if (*format == 'v')
        return views_of(texts, rows);
    const size_t offset_bytes = *format == 'U' ? 8 : 4;
    struct ArrowArray *array = array_of(NULL, rows + 1, offset_bytes);
    char characters[256];
    int64_t used = 0;
    for (size_t row = 0; row < rows; row++) {
        used += sprintf(characters + used, "%s", texts[row]);
        memcpy((char *)array->buffers[1] + (row + 1) * offset_bytes, &used, offset_bytes);
    }
    array->length--;
    array->buffers[array->n_buffers++] = block_of(characters, (size_t)used);
    return array;
}

struct ArrowArray *with_nulls(struct ArrowArray *array, const char *pattern)
{
    uint8_t *bits = block_of(NULL, pgb_divide_up(strlen(pattern), 8));
    for (size_t row = 0; pattern[row]; row++)
        bits[row / 8] |= (pattern[row] != '-') << row % 8;
    array->buffers[0] = bits;
    array->null_count = -1;
    return array;
}

struct ArrowArray *with_entries(struct ArrowArray *array, struct ArrowArray *dictionary)
{
    array->dictionary = dictionary;
    return array;
}

static void free_array(struct ArrowArray *array)
{
    while (array) {
        struct ArrowArray *dictionary = array->dictionary;
        for (int i = 0; i < MOST_BUFFERS; i++)
            free((void *)array->buffers[i]);
        free((void *)array->buffers);
        free(array);
        array = dictionary;
    }
}

static void release_batch(struct ArrowArray *batch)
{
    for (int64_t i = 0; i < batch->n_children; i++)
        free_array(batch->children[i]);
    free((void *)batch->children);
    ((struct stream *)batch->private_data)->released++;
    batch->release = NULL;
}

static size_t count_fields(const struct stream *stream)
{
    size_t count = 0;
    while (stream->fields[count].format)
        count++;
    return count;
}

struct ArrowArray *add_batch(struct stream *stream, size_t rows, struct ArrowArray *const *columns)
{
    static const void *no_validity[1];
    struct ArrowArray *batch = &stream->batches[stream->batch_count++];
    *batch = (struct ArrowArray){
        .length = (int64_t)rows,
        .n_buffers = 1,
        .buffers = no_validity,
        .n_children = (int64_t)count_fields(stream),
        .children = block_of(columns, count_fields(stream) * sizeof(struct ArrowArray *)),
        .release = release_batch,
        .private_data = stream,
    };
    return batch;
}

struct schemas {
    struct ArrowSchema *children[MOST_FIELDS];
    struct ArrowSchema fields[MOST_FIELDS];
    struct ArrowSchema entries[MOST_FIELDS];
};

static void release_schema(struct ArrowSchema *schema)
{
    free(schema->private_data);
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *arrow, struct ArrowSchema *schema)
{
    const struct stream *stream = arrow->private_data;
    struct schemas *parts = block_of(NULL, sizeof *parts);
    for (size_t i = 0; i < count_fields(stream); i++) {
        const struct field *field = &stream->fields[i];
        parts->entries[i].format = field->entry_format;
        parts->fields[i] =
            (struct ArrowSchema){field->format, field->name,
                                 .dictionary = field->entry_format ? &parts->entries[i] : NULL};
        parts->children[i] = &parts->fields[i];
    }
    *schema = (struct ArrowSchema){"+s", .n_children = (int64_t)count_fields(stream),
                                   .children = parts->children, .release = release_schema,
                                   .private_data = parts};
    return 0;
}

static int get_next(struct ArrowArrayStream *arrow, struct ArrowArray *batch)
{
    struct stream *stream = arrow->private_data;
    ck_assert_uint_eq(stream->released, stream->given);
    const bool ended = stream->given == stream->batch_count;
    *batch = ended ? (struct ArrowArray){0} : stream->batches[stream->given++];
    return ended && stream->failure ? EIO : 0;
}

static const char *get_last_error(struct ArrowArrayStream *arrow)
{
    return ((struct stream *)arrow->private_data)->failure;
}

static void release_stream(struct ArrowArrayStream *arrow)
{
    ck_abort_msg("the stream is its maker's to release");
}

pgb_source source_of(struct stream *stream)
{
    stream->arrow =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, stream};
    return (pgb_source){.size = sizeof(pgb_source), .arrow = &stream->arrow};
}

void close_stream(struct stream *stream)
{
    ck_assert_uint_eq(stream->released, stream->given);
    for (; stream->given < stream->batch_count; stream->given++)
        release_batch(&stream->batches[stream->given]);
}
