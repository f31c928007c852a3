/* The table that a source's files make together. Each format's reader adds one file to it. */
#ifndef PGB_INPUT_TABLE_H
#define PGB_INPUT_TABLE_H

#include "input/bytes.h"
#include "input/row.h"
#include "input/totals.h"

struct pgb_table {
    const struct pgb_input *input;
    struct pgb_columns columns; /* the first file's */
    struct pgb_binding binding; /* this file's */
    struct pgb_row_reader reader;
    struct pgb_libsvm *libsvm; /* in place of the three above, if the files are LIBSVM */
    const char *found_path;   /* the end of this file's path, below the folder that the user gave */
    struct pgb_totals totals; /* of this file's labels */
    uint64_t first_line;
    uint64_t file_rows;
    bool noted_dialect;
    bool noted_empty_row;
    struct pgb_batch batch;
    size_t batch_capacity;
};

/* Binds a file's columns, given its header or its first row. */
pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error);

/* Hands the batch to the sink, and empties it. */
pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error);

/* After the last file, if there were any rows. */
pgb_status pgb_table_finish(struct pgb_table *table, pgb_error *error);
void pgb_table_close(struct pgb_table *table);

/* A reader counts its rows in `file_rows`, and may leave the last of them in the batch. */
typedef pgb_status pgb_read_fn(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error);
pgb_read_fn pgb_read_csv;

#endif
