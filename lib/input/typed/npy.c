/* Reads a NumPy .npy matrix as a table without a header, one block of rows at a time. */
#include <stdatomic.h>

#include "input/typed/typed.h"

/* The contents of a .npy header. */
struct npy_layout {
    size_t header_bytes;
    uint64_t rows;
    uint64_t columns;
    enum pgb_type type;
    const char *arrow_format;
    size_t value_bytes;
    bool big_endian;
    bool by_column; /* column-major (Fortran) order */
};

static const char MAGIC[] = "\x93NUMPY";

enum {
    VERSION_AT = sizeof MAGIC - 1,
    LENGTH_AT = VERSION_AT + 2,
};

bool pgb_is_npy(const struct pgb_bytes *bytes)
{
    return bytes->start_length >= VERSION_AT && memcmp(bytes->start, MAGIC, VERSION_AT) == 0;
}

static pgb_status refuse_header(const char *source, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s: the .npy header is cut short or damaged; save the array again", source);
}

/* Returns the start of `key`'s value in a Python dict literal, or "" if the key is absent. */
static const char *value_of(const char *literal, const char *key)
{
    const char *found = strstr(literal, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static pgb_status read_type(const char *value, const char *source, struct npy_layout *layout,
                            pgb_error *error)
{
    static const struct {
        char code[3];
        char arrow_format[2];
        enum pgb_type type;
    } types[] = {
        {"b1", "b", PGB_TYPE_BOOL},    {"i1", "c", PGB_TYPE_INT8},    {"i2", "s", PGB_TYPE_INT16},
        {"i4", "i", PGB_TYPE_INT32},   {"i8", "l", PGB_TYPE_INT64},   {"u1", "C", PGB_TYPE_UINT8},
        {"u2", "S", PGB_TYPE_UINT16},  {"u4", "I", PGB_TYPE_UINT32},  {"u8", "L", PGB_TYPE_UINT64},
        {"f2", "e", PGB_TYPE_FLOAT16}, {"f4", "f", PGB_TYPE_FLOAT32}, {"f8", "g", PGB_TYPE_FLOAT64},
    };
    if (*value == '[')
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s holds records; save a matrix of one type, or Parquet", source);
    const char *end = *value == '\'' || *value == '"' ? strchr(value + 1, *value) : NULL;
    if (!end || end - value < 3 || !strchr("<>|=", value[1]))
        return refuse_header(source, error);
    const struct pgb_text code = {value + 2, (size_t)(end - value - 2)};
    layout->big_endian = value[1] == '>';
    for (size_t i = 0; i < PGB_COUNT_OF(types); i++) {
        if (pgb_same_text(code, pgb_text_of(types[i].code))) {
            layout->type = types[i].type;
            layout->arrow_format = types[i].arrow_format;
            layout->value_bytes = (size_t)(types[i].code[1] - '0');
            return PGB_OK;
        }
    }
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has the dtype '%s'%s; save it as floats, integers or bools, or as Parquet",
                    source, pgb_excerpt(code).text,
                    *code.bytes == 'O' ? ", which is pickled objects" : "");
}

static pgb_status read_shape(const char *value, const char *source, struct npy_layout *layout,
                             pgb_error *error)
{
    if (*value++ != '(')
        return refuse_header(source, error);
    unsigned dimensions = 0;
    for (; *value != ')'; dimensions++) {
        const size_t digits = strspn(value, "0123456789");
        if (!pgb_parse_count(value, digits, dimensions == 0 ? &layout->rows : &layout->columns))
            return refuse_header(source, error);
        value += digits + strspn(value + digits, "L, "); /* Python 2 writes sizes as 1000L */
    }
    if (dimensions != 2)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s has %u dimension%s; save one matrix with one row per sample and the label "
            "among its columns, as numpy.column_stack([X, y]) gives",
            source, dimensions, dimensions == 1 ? "" : "s");
    return layout->rows <= PGB_MAX_ROWS ? PGB_OK : refuse_header(source, error);
}

static pgb_status read_literal(const char *literal, const char *source, struct npy_layout *layout,
                               pgb_error *error)
{
    PGB_TRY(read_type(value_of(literal, "descr"), source, layout, error));
    PGB_TRY(read_shape(value_of(literal, "shape"), source, layout, error));
    const char *order = value_of(literal, "fortran_order");
    layout->by_column = strncmp(order, "True", strlen("True")) == 0;
    return layout->by_column || strncmp(order, "False", strlen("False")) == 0
               ? PGB_OK
               : refuse_header(source, error);
}

/* Parses the .npy header from `bytes->start` without consuming input, and fails unless the array is
 * a numeric matrix. The header is a magic word, two version bytes, a length, and a Python literal
 * of that length: {'descr': '<f4', 'fortran_order': False, 'shape': (1000, 8), } */
static pgb_status parse_header(const struct pgb_bytes *bytes, struct npy_layout *layout,
                               pgb_error *error)
{
    if (!pgb_is_npy(bytes))
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s is not a .npy file; leave out @{format}",
                        bytes->name);
    uint32_t length = 0;
    if (bytes->start_length < LENGTH_AT + sizeof length)
        return refuse_header(bytes->name, error);
    const unsigned version = (uint8_t)bytes->start[VERSION_AT];
    if (version < 1 || version > 3)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is a .npy file of version %u; save it as version 1, 2 or 3",
                        bytes->name, version);
    const size_t length_bytes = version == 1 ? 2 : 4;
    memcpy(&length, bytes->start + LENGTH_AT, length_bytes);
    layout->header_bytes = LENGTH_AT + length_bytes + length;
    if (layout->header_bytes > bytes->start_length)
        return refuse_header(bytes->name, error);

    char *literal = NULL;
    PGB_TRY(pgb_set_text(&literal, bytes->start + LENGTH_AT + length_bytes, length, error));
    const pgb_status status = read_literal(literal, bytes->name, layout, error);
    free(literal);
    return status;
}

enum {
    LEAST_BLOCK_BYTES = 1 << 19,
    TASK_BYTES = 1 << 19,
};

struct matrix {
    struct pgb_bytes *bytes;
    struct npy_layout layout;
    struct pgb_typed typed;
    struct pgb_file file; /* not open for a row-major array that is piped or compressed */
    char *block;          /* some rows, row- or column-major like the file */
    size_t block_rows;
};

/* The reading of one block from `file`, on all threads. */
struct block_read {
    const struct matrix *matrix;
    uint64_t first_row;
    size_t rows;
    atomic_bool has_failed;
    struct pgb_failure failure; /* written by the thread that set `has_failed` */
};

static size_t row_bytes(const struct npy_layout *layout)
{
    return layout->columns * layout->value_bytes;
}

static pgb_status refuse_length(const struct matrix *matrix, bool too_short, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s holds %s than the %" PRIu64 " rows of %" PRIu64 " that its header says; %s",
                    matrix->bytes->name, too_short ? "less" : "more", matrix->layout.rows,
                    matrix->layout.columns,
                    too_short ? "copy or save it again" : "save one array in each file");
}

static pgb_status read_next_bytes(const struct matrix *matrix, size_t count, pgb_error *error)
{
    size_t length = 0;
    PGB_TRY(pgb_bytes_read(matrix->bytes, matrix->block, count, &length, error));
    return length == count ? PGB_OK : refuse_length(matrix, true, error);
}

/* Reads one column of a column-major block, or TASK_BYTES of a row-major one. */
static pgb_status read_part(const struct block_read *read, size_t part, pgb_error *error)
{
    const struct matrix *matrix = read->matrix;
    const struct npy_layout *layout = &matrix->layout;
    if (!layout->by_column) {
        const size_t start = part * TASK_BYTES;
        return pgb_file_read(&matrix->file, matrix->block + start,
                             pgb_min(TASK_BYTES, read->rows * row_bytes(layout) - start),
                             layout->header_bytes + read->first_row * row_bytes(layout) + start,
                             error);
    }
    if (!pgb_typed_reads(&matrix->typed, (uint32_t)part))
        return PGB_OK;
    const size_t count = read->rows * layout->value_bytes;
    const uint64_t first = part * layout->rows + read->first_row;
    return pgb_file_read(&matrix->file, matrix->block + part * count, count,
                         layout->header_bytes + first * layout->value_bytes, error);
}

static void run_read(void *context, size_t part, unsigned worker)
{
    struct block_read *read = context;
    struct pgb_failure failure;
    failure.status = read_part(read, part, &failure.error);
    if (failure.status != PGB_OK && !atomic_exchange(&read->has_failed, true))
        read->failure = failure;
}

static pgb_status read_block(const struct matrix *matrix, uint64_t first_row, size_t rows,
                             pgb_error *error)
{
    const struct npy_layout *layout = &matrix->layout;
    const size_t bytes = rows * row_bytes(layout);
    if (!matrix->file.name)
        return read_next_bytes(matrix, bytes, error);
    struct block_read read = {.matrix = matrix, .first_row = first_row, .rows = rows};
    pgb_table_run(matrix->typed.table, rows * layout->columns,
                  layout->by_column ? layout->columns : pgb_divide_up(bytes, TASK_BYTES), run_read,
                  &read);
    return pgb_report_failure(&read.failure, error);
}

static void swap_byte_order(char *values, size_t count, size_t value_bytes)
{
    for (; count > 0; count--, values += value_bytes) {
        for (char *low = values, *high = values + value_bytes - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Sizes the block to follow the table's batch, which grows if the host budget allows. */
static pgb_status fit_block(struct matrix *matrix, pgb_error *error)
{
    const struct npy_layout *layout = &matrix->layout;
    const struct pgb_table *table = matrix->typed.table;
    const uint64_t batch_bytes = table->batch_capacity * row_bytes(layout);
    const size_t bytes = pgb_max(pgb_min(batch_bytes, table->grown_bytes), LEAST_BLOCK_BYTES);
    const size_t rows = pgb_max(1, bytes / pgb_max(row_bytes(layout), 1));
    if (rows == matrix->block_rows)
        return PGB_OK;
    free(matrix->block);
    matrix->block_rows = rows;
    return PGB_NEW(matrix->block, pgb_max(rows * row_bytes(layout), layout->header_bytes), error);
}

static pgb_status add_next_block(struct matrix *matrix, pgb_error *error)
{
    const struct npy_layout *layout = &matrix->layout;
    const uint64_t first_row = matrix->typed.table->file_rows;
    PGB_TRY(fit_block(matrix, error));
    const size_t rows = pgb_min(matrix->block_rows, layout->rows - first_row);
    PGB_TRY(read_block(matrix, first_row, rows, error));
    if (layout->big_endian)
        swap_byte_order(matrix->block, rows * layout->columns, layout->value_bytes);
    for (size_t column = 0; column < layout->columns; column++)
        matrix->typed.vectors[column] = (struct pgb_vector){
            .type = layout->type,
            .stride = layout->by_column ? layout->value_bytes : row_bytes(layout),
            .values = matrix->block + column * (layout->by_column ? rows : 1) * layout->value_bytes,
        };
    return pgb_typed_add(&matrix->typed, rows, error);
}

static pgb_status open_file(struct matrix *matrix, const char *scratch, pgb_error *error)
{
    const struct npy_layout *layout = &matrix->layout;
    const uint64_t expected = layout->header_bytes + layout->rows * row_bytes(layout);
    uint64_t length = 0;
    PGB_TRY(pgb_open_seekable(matrix->bytes, scratch, &matrix->file, &length, error));
    return length == expected ? PGB_OK : refuse_length(matrix, length < expected, error);
}

static pgb_status bind_columns(struct matrix *matrix, struct pgb_table *table, pgb_error *error)
{
    const uint64_t width = matrix->layout.columns;
    const size_t listed = pgb_min(width, PGB_MAX_COLUMNS); /* a wider matrix is refused below */
    const char **formats = NULL;
    PGB_TRY(PGB_NEW(formats, listed, error));
    for (size_t column = 0; column < listed; column++)
        formats[column] = matrix->layout.arrow_format;
    const pgb_status status = pgb_typed_open(&matrix->typed, table, matrix->bytes->name, NULL,
                                             formats, NULL, width, error);
    free((void *)formats);
    return status;
}

static pgb_status read_matrix(struct matrix *matrix, struct pgb_table *table, pgb_error *error)
{
    const struct npy_layout *layout = &matrix->layout;
    PGB_TRY(parse_header(matrix->bytes, &matrix->layout, error));
    PGB_TRY(bind_columns(matrix, table, error));
    table->progress.expected_rows = layout->rows;
    table->decoder_bytes = matrix->bytes->buffers.window_bytes;
    PGB_TRY(fit_block(matrix, error));
    PGB_TRY(layout->by_column || pgb_is_seekable(matrix->bytes)
                ? open_file(matrix, table->input->params->text.scratch, error)
                : read_next_bytes(matrix, layout->header_bytes, error));
    while (table->file_rows < layout->rows)
        PGB_TRY(add_next_block(matrix, error));
    size_t more = 0;
    if (!matrix->file.name)
        PGB_TRY(pgb_bytes_read(matrix->bytes, matrix->block, 1, &more, error));
    return more ? refuse_length(matrix, false, error) : PGB_OK;
}

pgb_status pgb_read_npy(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    struct matrix matrix = {.bytes = bytes};
    const pgb_status status = read_matrix(&matrix, table, error);
    free(matrix.block);
    pgb_file_close(&matrix.file);
    pgb_typed_close(&matrix.typed);
    return status;
}
