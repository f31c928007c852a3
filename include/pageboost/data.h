/* Tables, and the page files that they are packed into. */
#ifndef PAGEBOOST_DATA_H
#define PAGEBOOST_DATA_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

/* A table to be read once: either files and folders, in order, or an Arrow C stream of record
 * batches. "-" is standard input. The stream stays the caller's to release. */
typedef struct pgb_source {
    size_t size;
    const char *const *paths;
    size_t path_count;
    struct ArrowArrayStream *arrow;
} pgb_source;

/* Gives `visit` each file that a source's path stands for, in the order in which they are read.
 * Any answer but 0 ends the call with PGB_ERROR_CANCELLED. */
typedef int pgb_file_fn(void *context, const char *path);
PGB_API pgb_status pgb_list_files(const char *path, pgb_file_fn *visit, void *context,
                                  pgb_error *error);

/* A Parquet decoder to use in place of the library's, for a host that has Arrow already. Files are
 * read one after another, on the calling thread. Each function returns 0, or else leaves the cause
 * in `error`. The decoder's pages are its own memory, outside the host budget. */
typedef struct pgb_parquet_reader {
    size_t size;
    void *context;
    /* Leaves the last file for this one, and exports its schema. The descriptor is borrowed. */
    int (*open)(void *context, int descriptor, struct ArrowSchema *schema, pgb_error *error);
    /* Batches are to have these of the schema's fields, which ascend and are not nested. */
    int (*select)(void *context, const uint32_t *columns, size_t count, size_t batch_rows,
                  pgb_error *error);
    /* Exports the next record batch, or after the last leaves `batch` zeroed. */
    int (*next)(void *context, struct ArrowArray *batch, pgb_error *error);
} pgb_parquet_reader;

/* The table is copied. NULL goes back to the library's decoder. */
PGB_API void pgb_params_set_parquet_reader(pgb_params *params, const pgb_parquet_reader *reader);

/* Packs a table into a page file. */
PGB_API pgb_status pgb_pack(const pgb_params *params, const pgb_source *source, const char *path,
                            pgb_error *error);

/* Writes the reference workload, in the format that `path` ends in: .pgb, .csv or .tsv. */
PGB_API pgb_status pgb_synth(const pgb_params *params, const char *path, pgb_error *error);

/* Opens page files that were packed like one another as one data set, or packs any other table to
 * private scratch and opens that. With `like`, the data takes that set's columns and cuts, as a
 * validation set must. In a team it is the data of all processes, as pgb_data_share makes it, and
 * if all name the same page files, each need be found by only one. */
PGB_API pgb_status pgb_data_open(const pgb_params *params, const pgb_source *source,
                                 const pgb_data *like, pgb_data **data, pgb_error *error);

/* What pgb_pack, pgb_data_open and a packer make new data like, unless they are told: the page file
 * or model in the `like` parameter, or else the model of a version 1 checkpoint to resume, or else
 * `xgb_model`. It is NULL if there is none. A model gives data without rows, which serves only as a
 * `like`. */
PGB_API pgb_status pgb_data_like(const pgb_params *params, pgb_data **like, pgb_error *error);

/* Opens a page file, and nothing else. */
PGB_API pgb_status pgb_data_load(const char *path, pgb_data **data, pgb_error *error);
PGB_API void pgb_data_free(pgb_data *data);

/* Pages are normally read past the kernel's cache. This reads them through it, for data that many
 * runs will use. What the kernel keeps is not counted in the host budget. */
PGB_API void pgb_data_keep_warm(pgb_data *data);

typedef struct pgb_damage {
    size_t size;
    uint64_t page; /* this and the row count from 0 */
    uint64_t first_row;
    uint64_t rows;
    const char *message; /* what training would fail with; it lasts until the callback returns */
} pgb_damage;

typedef void pgb_damage_fn(void *context, const pgb_damage *damage);

/* Reads and checks every page, and tells of each one that is damaged or cannot be read. If there
 * is any, the status is PGB_ERROR_DATA. If `tell` is NULL, the first such page fails the call. Of
 * several files it takes each in turn, with its own numbers, and ends with one that is damaged. */
PGB_API pgb_status pgb_data_verify(const pgb_params *params, const pgb_data *data,
                                   pgb_damage_fn *tell, void *context, pgb_error *error);

/* Text in these two structs lives as long as the data. A file without a header has names "". */
typedef struct pgb_data_info {
    size_t size;
    uint32_t format_version;
    uint32_t features;
    uint32_t max_bin;
    uint32_t row_bytes; /* bins, label and weight */
    uint64_t rows;
    uint64_t pages;        /* in a team, this and the next are of this process's share */
    uint64_t stored_bytes; /* the pages on disk */
    const char *label;
    const char *weight; /* NULL if rows are not weighted */
    double label_min;
    double label_max;
    double label_mean;
    uint64_t groups;          /* 0 if the rows have none */
    uint32_t base_margins;    /* a row */
    uint32_t label_texts;     /* how many there are, if the labels are text */
    uint32_t distinct_labels; /* 0 if there are more than 65,536 */
    uint32_t columns;         /* of the table that was packed, with those left out */
    uint32_t label_column;    /* from 0 */
    const char *group;        /* NULL if the rows have none */
    const char *upper_label;  /* likewise */
} pgb_data_info;

typedef struct pgb_feature_info {
    size_t size;
    const char *name;
    uint32_t bins; /* for values; missing is one more */
    uint32_t bits; /* 0 if a row lists its value, as it does for a sparse or very fine feature */
    int has_missing;
    int categorical; /* then it has a bin for each category */
    uint32_t column; /* of the table that was packed, from 0 */
} pgb_feature_info;

PGB_API void pgb_data_describe(const pgb_data *data, pgb_data_info *info);

/* The text of label `number`, which lives as long as the data. NULL if labels are numbers, and past
 * the last. */
PGB_API const char *pgb_data_class_name(const pgb_data *data, size_t number);

/* The text of a categorical feature's value `number`, likewise. */
PGB_API const char *pgb_data_category_name(const pgb_data *data, size_t feature, size_t number);

/* PGB_ERROR_USAGE past the last feature. */
PGB_API pgb_status pgb_data_describe_feature(const pgb_data *data, size_t index,
                                             pgb_feature_info *info);

#ifdef __cplusplus
}
#endif

#endif
