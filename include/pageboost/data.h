/* Input tables, and page files: tables that have been binned ("packed") for training. */
#ifndef PAGEBOOST_DATA_H
#define PAGEBOOST_DATA_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

/* Sets `*stream` to a table's next Arrow stream, or leaves it NULL at the table's end. The stream
 * before is not used again. A nonzero result fails the call with PGB_ERROR_CANCELLED. */
typedef int pgb_next_arrow_fn(void *context, struct ArrowArrayStream **stream);

/* An input table. Set either `paths`, to files and folders that are read in
 * order ("-" is standard input), or `arrow`, to a stream that the caller releases afterwards.
 * If `next_arrow` is set, further streams follow `arrow`. Their schemas may differ as those of
 * files may, such as in the type of a column that has only nulls in one of them. */
typedef struct pgb_source {
    size_t size;
    const char *const *paths;
    size_t path_count;
    struct ArrowArrayStream *arrow;
    pgb_next_arrow_fn *next_arrow;
    void *context; /* for `next_arrow` */
} pgb_source;

/* Calls `visit` for each file that would be read from `path`, a file or folder, in reading order.
 * If `visit` returns nonzero, the call fails with PGB_ERROR_CANCELLED. */
typedef int pgb_file_fn(void *context, const char *path);
PGB_API pgb_status pgb_list_files(const char *path, pgb_file_fn *visit, void *context,
                                  pgb_error *error);

/* Describes a table that need not have a label. Calls `visit`, unless it is NULL, with the name of
 * each column that `params` leaves as a feature, or "" if there is no header. A nonzero result
 * fails the call with PGB_ERROR_CANCELLED. Only if `rows` is not NULL is the whole table read, to
 * count them. Page files and LIBSVM text are refused. */
typedef int pgb_name_fn(void *context, const char *name);
PGB_API pgb_status pgb_source_describe(const pgb_params *params, const pgb_source *source,
                                       pgb_name_fn *visit, void *context, uint64_t *rows,
                                       pgb_error *error);

/* A replacement Parquet decoder, for programs that already link Arrow. Each function that returns
 * an int returns 0, or writes the cause to `error` and returns nonzero. The decoder's memory does
 * not count against the host budget, but the budget limits how many row groups are decoded ahead.
 *
 * `open`, `select` and `next` are required. They read one file after another, on the calling
 * thread. With only these, each file is read once. */
typedef struct pgb_parquet_reader {
    size_t size;
    void *context;
    /* Closes the previous file, opens this one and exports its schema. The descriptor is borrowed.
     * It may be called again for the same file, which must then start again at its first row. */
    int (*open)(void *context, int descriptor, struct ArrowSchema *schema, pgb_error *error);
    /* Selects the fields that batches will hold, as ascending indices in the schema. The only
     * nested fields among them are lists of numbers. It is called at most once after each `open`.
     */
    int (*select)(void *context, const uint32_t *columns, size_t count, size_t batch_rows,
                  pgb_error *error);
    /* Exports the next record batch. At the end of the file, leaves `batch` zeroed. */
    int (*next)(void *context, struct ArrowArray *batch, pgb_error *error);

    /* Optional, and called after each `open`. `first_row` is the number of rows in the source's
     * earlier files. Sets `*rows` to the number in this file. A decoder that has this function lets
     * the library read the files again from the first, instead of copying their rows to scratch. */
    int (*locate)(void *context, uint64_t first_row, uint64_t *rows, pgb_error *error);

    /* Optional, but give all four or none. They let the library decode row groups on all threads,
     * with several files open. `open` is still called for each file in its turn. If one of these
     * fails, or the row groups do not suit the budget, the file is read with `select` and `next`.
     *
     * `open_groups` sets `*file` to any handle, and `*count` to the number of row groups. The
     * descriptor is borrowed until `close_groups`. The schema must have the fields that `open`
     * gives, but a string field may be a dictionary here, which is faster and means the same. */
    int (*open_groups)(void *context, int descriptor, uint64_t first_row, void **file,
                       uint64_t *count, struct ArrowSchema *schema, pgb_error *error);
    /* Gives a row group's rows, and the uncompressed size of all its columns, from the footer. */
    int (*measure_group)(void *context, void *file, uint64_t group, uint64_t *rows, uint64_t *bytes,
                         pgb_error *error);
    /* Exports a whole row group as one record batch, with `columns` as for `select`. This function
     * alone is called on the library's threads, many times at once, even for one file. */
    int (*read_group)(void *context, void *file, uint64_t group, const uint32_t *columns,
                      size_t count, struct ArrowArray *batch, pgb_error *error);
    /* Called for each `open_groups` that succeeded, once its batches have been released. */
    int (*close_groups)(void *context, void *file, pgb_error *error);

    /* If nonzero, `open` is also given Arrow IPC files and streams, and tells them from Parquet by
     * their first bytes. `locate` may set `*rows` to 0 for a stream. */
    int reads_arrow_ipc;
} pgb_parquet_reader;

/* Installs a Parquet decoder. `*reader` is copied. NULL restores the built-in decoder. */
PGB_API void pgb_params_set_parquet_reader(pgb_params *params, const pgb_parquet_reader *reader);

/* Bins the table in `source` and writes it to `path` as a page file.
 *
 * With a team (team.h), the table is rank 0's rows, then rank 1's, and so on. Each process bins its
 * own rows and writes them to its own `path`, as one shard. The shards have the cuts, categories
 * and classes that one process would find in all the rows, and together they train as its file
 * would. Files that several processes find are divided among them. A process without rows passes a
 * NULL `source`, and writes an empty shard. If any process fails, no shard appears. */
PGB_API pgb_status pgb_pack(const pgb_params *params, const pgb_source *source, const char *path,
                            pgb_error *error);

/* Packs as pgb_pack does, and opens the result, which with a team is this process's shard. If
 * `path` is NULL, the pages go to memory or a temporary file. `like`, unless it is NULL, overrides
 * the `like` parameter. */
PGB_API pgb_status pgb_pack_data(const pgb_params *params, const pgb_source *source,
                                 const pgb_data *like, const char *path, pgb_data **data,
                                 pgb_error *error);

/* Writes the synthetic benchmark data set. The suffix of `path` chooses the format, and must be
 * .pgb, .csv or .tsv. */
PGB_API pgb_status pgb_synth(const pgb_params *params, const char *path, pgb_error *error);

/* Opens a data set: page files with the same columns and bin cuts, or any other table, which is
 * packed into a temporary file. `like` may be NULL; for a validation set it must be the training
 * data, whose columns and cuts are reused. With a team (team.h), the result covers the rows of all
 * processes; if all name the same page files, each file need exist on only one host. */
PGB_API pgb_status pgb_data_open(const pgb_params *params, const pgb_source *source,
                                 const pgb_data *like, pgb_data **data, pgb_error *error);

/* Makes a data set from an open one, as pgb_data_open would from its page files: without the
 * features in `drop`, and with the kept columns that `label` and `weight` name. A validation set
 * takes its features from the training data `like`, which is otherwise NULL. No bins are copied, so
 * `data` must outlive `*selected`. */
PGB_API pgb_status pgb_data_select(const pgb_params *params, const pgb_data *data,
                                   const pgb_data *like, pgb_data **selected, pgb_error *error);

/* Opens the default `like`, the reference whose columns and cuts new data reuses. That is the page
 * file or model in the `like` parameter, else the model of a version 1 checkpoint being resumed,
 * else `xgb_model`. `*like` is NULL if there is none. A model yields data without rows, which is
 * usable only as a `like` argument. The caller frees the result with pgb_data_free. */
PGB_API pgb_status pgb_data_like(const pgb_params *params, pgb_data **like, pgb_error *error);

/* Opens one page file. Unlike pgb_data_open, it fails on any other kind of file. */
PGB_API pgb_status pgb_data_load(const char *path, pgb_data **data, pgb_error *error);
PGB_API void pgb_data_free(pgb_data *data);

/* Makes reads of `data` use the kernel's page cache, which they normally bypass. This helps when
 * many runs use the same data. The cached memory does not count against the host budget. */
PGB_API void pgb_data_keep_warm(pgb_data *data);

typedef struct pgb_damage {
    size_t size;
    uint64_t page; /* `page` and `first_row` count from 0 */
    uint64_t first_row;
    uint64_t rows;
    const char *message; /* the error for this page; valid until the callback returns */
} pgb_damage;

typedef void pgb_damage_fn(void *context, const pgb_damage *damage);

/* Reads every page and checks its integrity. Calls `report` for each damaged or unreadable page,
 * then fails with PGB_ERROR_DATA if there was any. If `report` is NULL, fails at the first such
 * page. Several files are checked in turn, each with its own page and row numbers, stopping after
 * the first damaged file. */
PGB_API pgb_status pgb_data_verify(const pgb_params *params, const pgb_data *data,
                                   pgb_damage_fn *report, void *context, pgb_error *error);

/* Summary of a data set. Strings are owned by the data. Columns without a header are named "". */
typedef struct pgb_data_info {
    size_t size;
    uint32_t format_version;
    uint32_t features;
    uint32_t max_bin;
    uint32_t row_bytes; /* average size of an unpacked row: bins, label and weight */
    uint64_t rows;
    uint64_t pages;        /* with a team, `pages` and the two sizes cover only this process */
    uint64_t stored_bytes; /* total size of the pages on disk */
    const char *label;
    const char *weight; /* NULL if rows are not weighted */
    double label_min;
    double label_max;
    double label_mean;
    uint64_t groups;           /* number of query groups, or 0 */
    uint32_t base_margins;     /* number of base margins per row */
    uint32_t label_texts;      /* number of class names, if the labels are text */
    uint32_t distinct_labels;  /* number of distinct labels, or 0 if more than 65,536 */
    uint32_t columns;          /* columns in the source table, including dropped ones */
    uint32_t label_column;     /* index of the label in the source table, from 0 */
    const char *group;         /* name of the query id column, or NULL */
    const char *upper_label;   /* name of the upper bound column, or NULL */
    uint64_t packed_bytes;     /* total size of the pages as they are cached and sent to a GPU */
    uint32_t dropped_features; /* features of the page files that the data set leaves out */
    int has_kept_labels; /* nonzero if a kept column has replaced the files' label or weight */
    uint32_t targets;    /* labels per row. With several, `label` is the first, and their range and
                            mean cover all */
    /* For one shard of a table that a team packed: how many shards the table has, this one's index,
     * and a number that only they have. Otherwise 0. */
    uint32_t shards;
    uint32_t shard;
    uint64_t shard_set;
} pgb_data_info;

typedef struct pgb_feature_info {
    size_t size;
    const char *name;
    uint32_t bins; /* number of bins, not counting the one for missing values */
    uint32_t
        bits; /* in an unpacked row; 0 if it is a sparse entry there (rare values, or many bins) */
    int has_missing;
    int categorical; /* nonzero if the feature has one bin per category */
    uint32_t column; /* index in the source table, from 0 */
    uint32_t
        stored_bits; /* per row in a page file, at most; 0 if only its rare values are stored */
} pgb_feature_info;

/* Fills `*info`, whose `size` must be set. */
PGB_API void pgb_data_describe(const pgb_data *data, pgb_data_info *info);

/* Returns the name of a target's label, owned by the data; NULL if it has none or is out of range.
 */
PGB_API const char *pgb_data_label_name(const pgb_data *data, size_t target);

/* Returns the name of class `number`, owned by the data; NULL if out of range or labels are
 * numbers. */
PGB_API const char *pgb_data_class_name(const pgb_data *data, size_t number);

/* Returns the name of a feature's category `number`, owned by the data, or NULL if there is
 * none. */
PGB_API const char *pgb_data_category_name(const pgb_data *data, size_t feature, size_t number);

/* Describes the kept column `index`: sets `*name`, which is owned by the data and is empty if the
 * table had no header, and `*column`, its index in the source table. Returns PGB_ERROR_USAGE if
 * `index` is out of range. Only data that is one whole page file has kept columns. */
PGB_API pgb_status pgb_data_describe_kept(const pgb_data *data, size_t index, const char **name,
                                          uint32_t *column);

/* Describes feature number `index`. Returns PGB_ERROR_USAGE if `index` is out of range. */
PGB_API pgb_status pgb_data_describe_feature(const pgb_data *data, size_t index,
                                             pgb_feature_info *info);

#ifdef __cplusplus
}
#endif

#endif
