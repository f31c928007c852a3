/* Writes a table of ids and predictions. Batches take one of three ways to the output file:
 *
 *     csv.c      --> text ------------------------------------------------> CSV or TSV
 *                                                parquet.c --> row groups --> Parquet
 *     spool.c    --> scratch file --> spool.c -> parquet.c --> row groups --> Parquet
 *
 * The last is for ids whose type is known only after the last row, and for several processes. With
 * those, distributed.c gathers every process's text or spooled rows in rank 0. */
#ifndef PGB_PREDICT_WRITER_H
#define PGB_PREDICT_WRITER_H

#include "base/output.h"
#include "input/parquet/writer.h"
#include "predict/ids.h"
#include "predict/predictor.h"

struct pgb_table_format {
    char delimiter; /* 0 for Parquet */
    enum pgb_compression compression;
};

#define PGB_PLAIN_CSV ((struct pgb_table_format){',', PGB_UNCOMPRESSED})

/* Chooses the format that the name of `path` claims. Fails if this build cannot write it. */
pgb_status pgb_choose_table_format(const char *path, struct pgb_table_format *format,
                                   pgb_error *error);
pgb_status pgb_load_parquet_writer(const char *path, const struct pgb_parquet_writer **module,
                                   pgb_error *error);

enum pgb_cell_role {
    PGB_ID_CELL,
    PGB_LABEL_CELL,
    PGB_HEADER_CELL,
    PGB_CELL_ROLES,
};

/* What the cells of a text column have been so far. Each value covers those before it. */
enum pgb_text_content {
    PGB_ONLY_EMPTY,
    PGB_ONLY_INTEGERS, /* of 64 bits, spelled as they would be printed */
    PGB_ANY_TEXT,
};

struct pgb_output_id {
    char *name;
    char *arrow_format;
    uint64_t content; /* an enum pgb_text_content, of the spooled cells */
};

enum {
    PGB_WRITER_BUFFER_BYTES = 1 << 18
};

struct pgb_prediction_writer {
    const struct pgb_predictor *predictor;
    const struct pgb_params *params;
    struct pgb_table_format format;
    struct pgb_output output; /* open only in rank 0 */

    struct pgb_output_id *ids; /* as the first input has them */
    size_t id_count;

    bool needs_header;
    uint64_t escaped[PGB_CELL_ROLES]; /* counts of formula-like cells prefixed with an apostrophe */

    struct pgb_output spool;              /* the rows that wait for the Parquet file, if any do */
    struct pgb_output_groups *row_groups; /* NULL until the Parquet file is started */

    /* Text and spooled rows go through `buffer` to `destination`, which is NULL while batches go
     * straight to the row groups. */
    struct pgb_output *destination;
    size_t buffered_bytes;
    char buffer[PGB_WRITER_BUFFER_BYTES];
};

static inline bool pgb_writes_parquet(const struct pgb_prediction_writer *writer)
{
    return writer->format.delimiter == 0;
}

pgb_status pgb_writer_put(struct pgb_prediction_writer *writer, const void *bytes, size_t count,
                          pgb_error *error);
pgb_status pgb_writer_flush(struct pgb_prediction_writer *writer, pgb_error *error);

/* Opens a scratch file for the writer's rows. In RAM, it may take a part of the spare budget. */
pgb_status pgb_writer_open_scratch(const struct pgb_prediction_writer *writer,
                                   struct pgb_output *scratch, pgb_error *error);

/* Fails if the names and formats of a batch's ids do not suit the output's. The output takes them
 * if it has none yet, or if `is_first` says that they are those of the first input. */
pgb_status pgb_writer_accept_ids(struct pgb_prediction_writer *writer,
                                 const pgb_prediction_batch *batch, bool is_first,
                                 pgb_error *error);

/* Like pgb_predictor_write, for an open data set of one process. */
pgb_status pgb_write_data_predictions(const struct pgb_predictor *predictor,
                                      const pgb_params *params, const struct pgb_pagefile *data,
                                      const char *path, pgb_error *error);

/* Predicts `source`, and writes its rows. */
pgb_status pgb_write_rows(struct pgb_prediction_writer *writer, const pgb_source *source,
                          struct pgb_page_range pages, pgb_error *error);

/* Collective. Predicts this process's share of `source`. Rank 0 receives all the rows, in its
 * output if that is text, and otherwise in its spool. */
pgb_status pgb_write_rows_distributed(struct pgb_prediction_writer *writer,
                                      const pgb_source *source, pgb_error *error);

/* Sets the heap string `*name` to the name of prediction number `column`, which differs from those
 * of the ids. Warns if it had to be changed for that. */
pgb_status pgb_name_prediction(const struct pgb_prediction_writer *writer, size_t column,
                               char **name, pgb_error *error);

/* Writes the header line if it is pending. It is delayed so that invalid input prints nothing. */
pgb_status pgb_write_csv_header(struct pgb_prediction_writer *writer, pgb_error *error);
pgb_status pgb_write_csv_batch(struct pgb_prediction_writer *writer,
                               const pgb_prediction_batch *batch, pgb_error *error);
void pgb_warn_of_escapes(const struct pgb_prediction_writer *writer);

enum pgb_text_content pgb_content_of(struct pgb_text cell);
pgb_status pgb_spool_batch(struct pgb_prediction_writer *writer, const pgb_prediction_batch *batch,
                           pgb_error *error);
/* Passes all the spool's rows to pgb_write_parquet_batch. */
pgb_status pgb_replay_spool(struct pgb_prediction_writer *writer, pgb_error *error);

/* Whether the type of an id's Parquet column depends on its cells. */
bool pgb_format_is_untyped(const char *format);

/* Whether an id column with these Arrow format strings in two inputs can be written as one Parquet
 * column: both are strings, both are integers of any width, or they are the same type. */
bool pgb_formats_can_share_column(const char *one, const char *other);
pgb_status pgb_write_parquet_batch(struct pgb_prediction_writer *writer,
                                   const pgb_prediction_batch *batch, pgb_error *error);
pgb_status pgb_finish_parquet(struct pgb_prediction_writer *writer, pgb_error *error);

/* Returns the memory that the Parquet file takes, or will take once it is started. */
uint64_t pgb_parquet_output_bytes(const struct pgb_prediction_writer *writer);
void pgb_close_parquet(struct pgb_prediction_writer *writer);

#endif
