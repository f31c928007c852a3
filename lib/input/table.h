/* The table that all files of a source form together, and the readers that each append one file to
 * it. */
#ifndef PGB_INPUT_TABLE_H
#define PGB_INPUT_TABLE_H

#include "base/pool.h"
#include "input/bytes.h"
#include "input/head.h"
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

/* Collective. The same for a table whose rows are in several processes, each of which has added its
 * own. With a NULL `comm` it is pgb_totals_check. */
pgb_status pgb_totals_check_all(struct pgb_totals *totals, struct pgb_team *comm, pgb_error *error);

/* How far the source has been read. */
struct pgb_read_progress {
    uint64_t source_bytes; /* the size of all files, or 0 if it is unknown */
    uint64_t bytes_before; /* the size of the files before the current one */
    uint64_t rows_before;
    const struct pgb_bytes *bytes; /* the current file, or NULL after the last */
    uint64_t expected_rows;        /* of the current file, if it is typed and says so; or 0 */
};

struct pgb_table {
    const struct pgb_input *input;
    struct pgb_columns columns; /* defined by the first file */
    struct pgb_binding binding; /* the roles of the current file's columns */
    struct pgb_kept_columns kept;
    struct pgb_row_reader reader;
    /* For LIBSVM files, used instead of `columns`, `binding` and `reader`. */
    struct pgb_libsvm *libsvm;
    const struct pgb_files *files; /* NULL for an Arrow stream */
    size_t file_number;
    struct pgb_row_groups *row_groups; /* Parquet row groups that are being decoded, or NULL */
    struct pgb_totals totals;          /* sums of the current file's labels */
    uint64_t first_line;
    uint64_t file_rows;       /* in a typed file, this counts unlabelled rows too */
    uint64_t unlabelled_rows; /* that were left out, in all files */
    bool noted_dialect;
    bool noted_empty_row;
    struct pgb_batch batch;
    size_t batch_capacity;
    bool has_sent; /* the sink has had a batch, so its spare memory is known */
    struct pgb_read_progress progress;

    /* For typed files, whose features are collected by column. */
    float *feature_columns; /* `batch_capacity` values for each feature */
    pgb_array *views;       /* of `feature_columns`, or of the file's own buffers */
    struct pgb_pool *pool;  /* NULL until the batch has grown */
    uint64_t grown_bytes;   /* the spare memory that the batch takes, or 0 at its first size */
    uint64_t decoder_bytes; /* set by a reader that needs this much of the spare memory */
};

/* Returns the columns that the next file must match: the training data's if there are any, and
 * otherwise the first file's. Returns NULL for that first file. */
static inline const struct pgb_columns *pgb_table_like(const struct pgb_table *table)
{
    return table->input->like || !table->columns.features ? table->input->like : &table->columns;
}

/* Starts a file: assigns roles to its columns, given its header or first row. */
pgb_status pgb_table_begin_file(struct pgb_table *table, const struct pgb_record *first,
                                pgb_error *error);

/* Starts the table as its head says, if another process has sent one, and this one has not started.
 */
pgb_status pgb_table_take_head(struct pgb_table *table, pgb_error *error);

/* Sends the head that the other processes are waiting for, if they are. */
pgb_status pgb_table_send_head(struct pgb_table *table, bool has_rows, pgb_error *error);

/* Allocates the batch at its first, small size, for the kind of file that is being read. */
pgb_status pgb_table_open_batch(struct pgb_table *table, pgb_error *error);
void pgb_table_close_batch(struct pgb_table *table);

/* The memory that each thread may use to convert typed columns. */
#define PGB_TYPED_THREAD_BYTES (512 * PGB_KIB)

/* If a typed file's batch is empty, resizes it to suit the spare memory, and starts the threads. */
pgb_status pgb_table_fit_batch(struct pgb_table *table, pgb_error *error);

static inline float *pgb_table_feature(const struct pgb_table *table, uint32_t feature)
{
    return table->feature_columns + feature * table->batch_capacity;
}

static inline unsigned pgb_table_threads(const struct pgb_table *table)
{
    return table->pool ? pgb_pool_size(table->pool) : 1;
}

/* Returns at least the spare memory that the batch and its threads use. */
static inline uint64_t pgb_table_grown_bytes(const struct pgb_table *table)
{
    return table->grown_bytes + table->grown_bytes / 2;
}

/* Runs tasks on the table's threads, or on this one if their `cells` are too few to share. */
void pgb_table_run(const struct pgb_table *table, uint64_t cells, size_t tasks, pgb_task_fn *run,
                   void *context);

/* Sends the batch to the sink and empties it. */
pgb_status pgb_table_flush(struct pgb_table *table, pgb_error *error);

/* Returns the share of the source that has been read, or 0 if its size is unknown. */
double pgb_table_fraction_read(const struct pgb_table *table);

/* Runs the whole-table checks and completes the columns. Call after the last file, and only if
 * the table has rows, in any process. */
pgb_status pgb_table_finish(struct pgb_table *table, pgb_error *error);
void pgb_table_close(struct pgb_table *table);

/* A format's reader: appends one file to the table and counts its rows in `file_rows`. The last
 * rows may stay in the batch for the caller to flush. */
typedef pgb_status pgb_read_fn(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error);
pgb_read_fn pgb_read_csv;
pgb_read_fn pgb_read_npy;
pgb_read_fn pgb_read_parquet;
pgb_read_fn pgb_read_arrow_ipc;

/* Stops decoding Parquet row groups, and frees those that were decoded ahead. */
void pgb_table_close_row_groups(struct pgb_table *table);

/* Each recognises its format from the first bytes of a file. */
bool pgb_is_npy(const struct pgb_bytes *bytes);
bool pgb_is_parquet(const struct pgb_bytes *bytes);
bool pgb_is_arrow_ipc(const struct pgb_bytes *bytes);

/* Reads a whole Arrow stream into the table. Does not release the stream. */
pgb_status pgb_read_arrow(struct pgb_table *table, struct ArrowArrayStream *stream,
                          const char *source, pgb_error *error);

#endif
