/* From lines of LIBSVM text to sparse rows. */
#ifndef PGB_INPUT_LIBSVM_LINES_H
#define PGB_INPUT_LIBSVM_LINES_H

#include "input/missing.h"

enum {
    PGB_RUN_ROWS = 4096,
    PGB_LEAST_ENTRY_CHARS = 4, /* " 1:1" */
};

/* What a row has before its entries. */
enum {
    PGB_HAS_WEIGHT = 1,
    PGB_HAS_QUERY = 2,
};

/* Some consecutive rows. Their indices ascend, and count from 0 whatever the file's base. */
struct pgb_run {
    size_t rows;
    float labels[PGB_RUN_ROWS];
    float weights[PGB_RUN_ROWS];
    uint64_t queries[PGB_RUN_ROWS];
    uint64_t lines[PGB_RUN_ROWS];
    uint8_t parts[PGB_RUN_ROWS];
    uint64_t row_starts[PGB_RUN_ROWS + 1];
    uint32_t *indices;
    float *values;
};

struct pgb_libsvm_dialect {
    const char *source;
    uint32_t index_base;
    const struct pgb_missing *missing;
};

/* Whole lines, and a run with room for all of their entries. */
struct pgb_passage {
    const struct pgb_libsvm_dialect *dialect;
    const char *next;
    const char *end;
    uint64_t line; /* of `next` */
    struct pgb_run run;
};

static inline bool pgb_ends_line(char letter)
{
    return letter == '\n' || letter == '\r';
}

/* The start of the line after the one that `at` is in, or `end`. */
const char *pgb_next_line(const char *at, const char *end);

/* Fills the run anew, up to a line that is wrong. That is a failure only if it comes first. */
pgb_status pgb_parse_passage(struct pgb_passage *passage, pgb_error *error);

#endif
