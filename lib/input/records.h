/* Splits delimited text into records of cells, and counts lines for messages. */
#ifndef PGB_INPUT_RECORDS_H
#define PGB_INPUT_RECORDS_H

#include <inttypes.h>

#include "input/bytes.h"

struct pgb_record {
    const char *source;
    uint64_t line; /* where it starts, from 1 */
    uint32_t cell_count;
    char *text;     /* the cells, each ended by a NUL */
    size_t *starts; /* one more than the cells */
};

/* PGB_FAIL, with "FILE, line N" before the format. */
#define PGB_FAIL_AT(error, status, record, format, ...)                                            \
    PGB_FAIL(error, status, "%s, line %" PRIu64 format, (record)->source, (record)->line,          \
             __VA_ARGS__)

typedef pgb_status pgb_record_fn(void *context, const struct pgb_record *record, pgb_error *error);

static inline const char *pgb_cell(const struct pgb_record *record, uint32_t cell)
{
    return record->text + record->starts[cell];
}

static inline size_t pgb_cell_length(const struct pgb_record *record, uint32_t cell)
{
    return record->starts[cell + 1] - record->starts[cell] - 1;
}

/* Passes over blank lines. A `delimiter` of 0 is taken from the first line. */
pgb_status pgb_read_records(struct pgb_bytes *bytes, char delimiter, pgb_record_fn *take,
                            void *context, pgb_error *error);

#endif
