/* The state of the LIBSVM reader, shared by its three files: lines.c parses text, libsvm.c checks
 * the rows and passes them on, and features.c keeps them on scratch until the features are known.
 */
#ifndef PGB_INPUT_LIBSVM_READER_H
#define PGB_INPUT_LIBSVM_READER_H
#include <inttypes.h>

#include "input/cell.h"
#include "input/libsvm/libsvm.h"
#include "input/spool_file.h"

enum {
    PGB_LIBSVM_BATCH_ROWS = 4096
};

/* Bit flags for the optional parts of a row. */
enum {
    PGB_HAS_WEIGHT = 1,
    PGB_HAS_QUERY = 2,
};

/* Consecutive parsed rows in CSR form. A row's indices ascend, and count from 0 whatever the file's
 * index base. */
struct pgb_libsvm_rows {
    size_t count;
    float labels[PGB_LIBSVM_BATCH_ROWS];
    float weights[PGB_LIBSVM_BATCH_ROWS];
    uint64_t queries[PGB_LIBSVM_BATCH_ROWS];
    uint64_t lines[PGB_LIBSVM_BATCH_ROWS];
    uint8_t parts[PGB_LIBSVM_BATCH_ROWS]; /* PGB_HAS_WEIGHT and PGB_HAS_QUERY */
    uint64_t row_starts[PGB_LIBSVM_BATCH_ROWS + 1];
    uint32_t *indices;
    float *values;
};

/* The settings for parsing one file, which worker threads only read. */
struct pgb_libsvm_dialect {
    const char *source; /* the file's name */
    uint32_t index_base;
    bool needs_labels;
    bool skips_unlabelled;
    struct pgb_missing missing;
};

struct pgb_libsvm {
    struct pgb_table *table;
    const struct pgb_input *input;
    struct pgb_libsvm_dialect dialect;

    bool has_rows;
    uint8_t parts; /* the first row's optional parts, which every row must have */
    struct pgb_group_ids group_ids;
    bool starts_group[PGB_LIBSVM_BATCH_ROWS];

    /* Used when the features must be found from the rows (`input->like` is NULL). */
    struct pgb_spool_file spool;
    uint64_t entries;
    uint32_t least_column; /* this and the next are meaningful only if `entries` > 0 */
    uint32_t greatest_column;
    struct pgb_columns columns;
    bool noted_rounding;

    /* Used when the features are the training data's. */
    uint64_t unknown_entries; /* dropped from this file, because training lacked their index */
    bool noted_index_0;
    float *dense; /* NULL unless absent entries must be written out as zeros */
    size_t dense_rows;
};

#define PGB_REFUSE_LINE(error, dialect, line, format, ...)                                         \
    PGB_FAIL(error, PGB_ERROR_DATA, "%s, line %" PRIu64 ": " format, (dialect)->source, line,      \
             __VA_ARGS__)

/* Parses a file, and calls pgb_libsvm_add_rows on the calling thread, in file order. */
pgb_status pgb_libsvm_parse_file(struct pgb_libsvm *libsvm, struct pgb_bytes *bytes,
                                 pgb_error *error);

/* Checks one or more rows, and then spools them or passes them on. It may overwrite `rows`. */
pgb_status pgb_libsvm_add_rows(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                               pgb_error *error);

/* Sets the label, weight and query of `columns`, and announces the columns to the input's sink. */
pgb_status pgb_libsvm_begin_sink(const struct pgb_libsvm *libsvm, struct pgb_columns *columns,
                                 pgb_error *error);

/* Appends rows to the scratch file, with their `starts_group` flags. */
pgb_status pgb_libsvm_spool_rows(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                                 pgb_error *error);

/* Creates the features that the spooled rows need, and passes the rows to the input's sink. */
pgb_status pgb_libsvm_flush_spool(struct pgb_libsvm *libsvm, pgb_error *error);

#endif
