/* A C interface to Apache Arrow's Parquet writer, which is in the same module as its reader. */
#ifndef PGB_INPUT_PARQUET_WRITER_H
#define PGB_INPUT_PARQUET_WRITER_H

#include <pageboost/pageboost.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

struct pgb_parquet_output;

/* Receives the file's next bytes. If it returns false, the call that was writing them fails. */
typedef bool pgb_parquet_write_fn(void *context, const void *bytes, size_t count);

/* To write a file, call `create`, `add_field` for each column, and `start`. Then for each row group
 * call `begin_group`, and a `put_` function for each column in order. End with `finish`.
 *
 * On failure the functions put Arrow's message in `error`, which cannot be NULL. */
struct pgb_parquet_writer {
    pgb_status (*create)(pgb_parquet_write_fn *write, void *context,
                         struct pgb_parquet_output **output, pgb_error *error);

    /* `format` is a format string of Arrow's C data interface. Blocks of 16 bytes are UUIDs. */
    pgb_status (*add_field)(struct pgb_parquet_output *output, const char *name, const char *format,
                            bool uses_dictionary, pgb_error *error);
    pgb_status (*start)(struct pgb_parquet_output *output, pgb_error *error);
    pgb_status (*begin_group)(struct pgb_parquet_output *output, size_t rows, pgb_error *error);

    /* Writes values of the column's own type, which is one of 32 bits. */
    pgb_status (*put_numbers)(struct pgb_parquet_output *output, const void *values,
                              pgb_error *error);

    /* Casts the cells to the column's type and writes them. In a column that is not of strings,
     * empty text is a null. */
    pgb_status (*put_cells)(struct pgb_parquet_output *output, const pgb_id_column *cells,
                            pgb_error *error);

    /* Writes the footer. */
    pgb_status (*finish)(struct pgb_parquet_output *output, pgb_error *error);

    /* Writes nothing, so a file that was not finished has no footer. Accepts NULL. */
    void (*close)(struct pgb_parquet_output *output);
};

PGB_API extern const struct pgb_parquet_writer pgb_parquet_writer;

#ifdef __cplusplus
}
#endif

#endif
