/* A record of cells, and its place for messages. */
#ifndef PGB_INPUT_RECORDS_H
#define PGB_INPUT_RECORDS_H

#include <inttypes.h>

#include "base/number.h"
#include "input/bytes.h"

struct pgb_record {
    const char *source;
    uint64_t line; /* where it starts, from 1 */
    bool typed;    /* of a binary format: `line` counts rows, and is 0 for the columns' names */
    uint32_t cell_count;
    char *text;     /* the cells, each ended by a NUL */
    size_t *starts; /* one more than the cells */
    bool *quoted;   /* for each cell of delimited text */
};

/* What follows the source's name in a message: ", line 7", ", row 7" or nothing. */
static inline struct pgb_short_text pgb_line_text(const struct pgb_record *record)
{
    struct pgb_short_text place = {0};
    if (record->line > 0)
        snprintf(place.text, sizeof place.text, ", %s %" PRIu64, record->typed ? "row" : "line",
                 record->line);
    return place;
}

/* PGB_FAIL, with "FILE, line N" before the format. */
#define PGB_FAIL_AT(error, status, record, format, ...)                                            \
    PGB_FAIL(error, status, "%s%s" format, (record)->source, pgb_line_text(record).text,           \
             __VA_ARGS__)

static inline const char *pgb_cell(const struct pgb_record *record, uint32_t cell)
{
    return record->text + record->starts[cell];
}

static inline size_t pgb_cell_length(const struct pgb_record *record, uint32_t cell)
{
    return record->starts[cell + 1] - record->starts[cell] - 1;
}

#endif
