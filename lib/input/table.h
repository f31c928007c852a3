/* The table that all files of a source form together, and the readers that each append one file to
 * it. */
#ifndef PGB_INPUT_TABLE_H
#define PGB_INPUT_TABLE_H

#include "input/bytes.h"
#include "input/kept.h"
#include "input/row.h"

/* Detects the row of totals that often ends a spreadsheet and would be trained on as a huge
 * outlier: its label is the sum of the labels above it. Zero-initialise it. The first four fields
 * cover all rows except the latest. */
struct pgb_totals {
    double sum;
    double absolute_sum;
    float largest; /* the largest absolute label */
    uint64_t nonzero_rows;

    uint64_t rows;
    float last_label;
    uint64_t last_line;
    bool counts_rows;
    const char *source; /* the file's name, borrowed from the batch */
};

/* Adds a batch's labels, which must be numbers and not class codes. If the batch has no `lines`,
 * its rows are numbered on from the previous batch. */
void pgb_totals_add(struct pgb_totals *totals, const struct pgb_batch *batch);

/* Fails if the last row looks like a total. Otherwise resets `totals` for the next file. */
pgb_status pgb_totals_check(struct pgb_totals *totals, pgb_error *error);

struct pgb_table {
    const struct pgb_input *input;
    struct pgb_columns columns; /* defined by the first file */
    struct pgb_binding binding; /* the roles of the current file's columns */
    struct pgb_kept_columns kept;
    struct pgb_row_reader reader;
    /* For LIBSVM files, used instead of `columns`, `binding` and `reader`. */
    struct pgb_libsvm *libsvm;
    /* The part of the current file's path below the folder that the user gave. */
    const char *found_path;
    struct pgb_totals totals; /* sums of the current file's labels */
    uint64_t first_line;
    uint64_t file_rows;
    bool noted_dialect;
    bool noted_empty_row;
    struct pgb_batch batch;
    size_t batch_capacity;
};

/* Starts a file: assigns roles to its columns, given its header or first row. */
pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error);

/* Sends the batch to the sink and empties it. */
pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error);

/* Runs the whole-table checks and completes the columns. Call after the last file, and only if
 * there were rows. */
pgb_status pgb_table_finish(struct pgb_table *table, pgb_error *error);
void pgb_table_close(struct pgb_table *table);

/* A format's reader: appends one file to the table and counts its rows in `file_rows`. The last
 * rows may stay in the batch for the caller to flush. */
typedef pgb_status pgb_read_fn(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error);
pgb_read_fn pgb_read_csv;
pgb_read_fn pgb_read_npy;
pgb_read_fn pgb_read_parquet;

/* Each recognises its format from the first bytes of a file. */
bool pgb_is_npy(const struct pgb_bytes *bytes);
bool pgb_is_parquet(const struct pgb_bytes *bytes);

/* Reads a whole Arrow stream into the table. Does not release the stream. */
pgb_status pgb_read_arrow(struct pgb_table *table, struct ArrowArrayStream *stream,
                          const char *source, pgb_error *error);

#endif
