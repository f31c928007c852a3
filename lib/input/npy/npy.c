/* Reads a matrix a block of rows at a time. */
#include "input/npy/npy.h"

#include "input/npy/layout.h"
#include "input/typed/seekable.h"
#include "input/typed/typed.h"

enum {
    BLOCK_BYTES = 1 << 19
};

struct matrix {
    struct pgb_bytes *bytes;
    struct pgb_npy_layout layout;
    struct pgb_typed typed;
    struct pgb_file file; /* only if it is stored by column */
    char *block;          /* in the file's order */
    size_t block_rows;
};

static size_t row_bytes(const struct pgb_npy_layout *layout)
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

static pgb_status read_on(const struct matrix *matrix, size_t count, pgb_error *error)
{
    size_t length = 0;
    PGB_TRY(pgb_bytes_read(matrix->bytes, matrix->block, count, &length, error));
    return length == count ? PGB_OK : refuse_length(matrix, true, error);
}

static pgb_status read_columns(const struct matrix *matrix, uint64_t first_row, size_t rows,
                               pgb_error *error)
{
    const struct pgb_npy_layout *layout = &matrix->layout;
    const size_t count = rows * layout->value_bytes;
    for (uint32_t column = 0; column < layout->columns; column++) {
        const uint64_t first = column * layout->rows + first_row;
        if (pgb_typed_reads(&matrix->typed, column))
            PGB_TRY(pgb_file_read(&matrix->file, matrix->block + column * count, count,
                                  layout->header_bytes + first * layout->value_bytes, error));
    }
    return PGB_OK;
}

static void reverse_each(char *values, size_t count, size_t value_bytes)
{
    for (; count > 0; count--, values += value_bytes) {
        for (char *low = values, *high = values + value_bytes - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

static pgb_status add_block(const struct matrix *matrix, uint64_t first_row, pgb_error *error)
{
    const struct pgb_npy_layout *layout = &matrix->layout;
    const size_t rows = pgb_min(matrix->block_rows, layout->rows - first_row);
    PGB_TRY(layout->by_column ? read_columns(matrix, first_row, rows, error)
                              : read_on(matrix, rows * row_bytes(layout), error));
    if (layout->big_endian)
        reverse_each(matrix->block, rows * layout->columns, layout->value_bytes);
    for (size_t column = 0; column < layout->columns; column++)
        matrix->typed.vectors[column] = (struct pgb_vector){
            .type = layout->type,
            .stride = layout->by_column ? layout->value_bytes : row_bytes(layout),
            .values = matrix->block + column * (layout->by_column ? rows : 1) * layout->value_bytes,
        };
    return pgb_typed_add(&matrix->typed, rows, error);
}

static pgb_status open_columns(struct matrix *matrix, const char *scratch, pgb_error *error)
{
    const struct pgb_npy_layout *layout = &matrix->layout;
    const uint64_t promised = layout->header_bytes + layout->rows * row_bytes(layout);
    uint64_t length = 0;
    PGB_TRY(pgb_open_seekable(matrix->bytes, scratch, &matrix->file, &length, error));
    return length == promised ? PGB_OK : refuse_length(matrix, length < promised, error);
}

static pgb_status read_matrix(struct matrix *matrix, struct pgb_table *table, pgb_error *error)
{
    const struct pgb_npy_layout *layout = &matrix->layout;
    PGB_TRY(pgb_npy_layout(matrix->bytes, &matrix->layout, error));
    PGB_TRY(
        pgb_typed_open(&matrix->typed, table, matrix->bytes->name, NULL, layout->columns, error));
    matrix->block_rows = pgb_max(1, BLOCK_BYTES / row_bytes(layout));
    PGB_TRY(PGB_NEW(matrix->block,
                    pgb_max(matrix->block_rows * row_bytes(layout), layout->header_bytes), error));
    PGB_TRY(layout->by_column ? open_columns(matrix, table->input->params->text.scratch, error)
                              : read_on(matrix, layout->header_bytes, error));
    for (uint64_t row = 0; row < layout->rows; row += matrix->block_rows)
        PGB_TRY(add_block(matrix, row, error));
    size_t more = 0;
    if (!layout->by_column)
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
