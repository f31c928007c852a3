/* What a table of LIBSVM files keeps from one run of rows to the next. */
#ifndef PGB_INPUT_LIBSVM_STATE_H
#define PGB_INPUT_LIBSVM_STATE_H

#include <inttypes.h>

#include "input/groups.h"
#include "input/libsvm/lines.h"
#include "input/libsvm/stage.h"

struct pgb_libsvm {
    struct pgb_table *table;
    const struct pgb_input *input;
    struct pgb_missing missing;
    struct pgb_libsvm_dialect dialect;

    bool has_rows;
    uint8_t parts; /* of the first row, and so of all */
    struct pgb_group_ids group_ids;
    bool starts_group[PGB_RUN_ROWS];

    /* With no table to be like. */
    struct pgb_stage stage;
    struct pgb_columns columns;
    bool noted_rounding;

    /* With one. */
    uint64_t unknown_entries; /* in this file */
    bool noted_index_0;
    float *dense; /* NULL unless absent entries must be written out as zeros */
    size_t dense_rows;
};

#define PGB_REFUSE_LINE(error, libsvm, line, format, ...)                                          \
    PGB_FAIL(error, PGB_ERROR_DATA, "%s, line %" PRIu64 ": " format, (libsvm)->dialect.source,     \
             line, __VA_ARGS__)

/* libsvm.c. The columns gain the parts that the rows have. */
pgb_status pgb_libsvm_begin_sink(const struct pgb_libsvm *libsvm, struct pgb_columns *columns,
                                 pgb_error *error);
struct pgb_batch pgb_libsvm_batch(struct pgb_libsvm *libsvm, struct pgb_run *run, size_t first,
                                  size_t rows);

/* like.c. `line` is the first row's. */
pgb_status pgb_libsvm_begin_like(struct pgb_libsvm *libsvm, uint64_t line, pgb_error *error);
pgb_status pgb_libsvm_pass_on(struct pgb_libsvm *libsvm, struct pgb_run *run, pgb_error *error);

#endif
