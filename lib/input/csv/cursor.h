/* Walks over a chunk, cell by cell. A chunk ends in a line break and then a NUL, so most loops need
 * no other bound. A quote is special only where it opens a cell. */
#ifndef PGB_INPUT_CSV_CURSOR_H
#define PGB_INPUT_CSV_CURSOR_H

#include "input/csv/dialect.h"

enum {
    PGB_MOST_CELL_BYTES = 1 << 20,
    PGB_MOST_RECORD_BYTES = 1 << 25,
};

struct pgb_cursor {
    const struct pgb_dialect *dialect;
    const char *at;
    const char *end;
    uint64_t line;
};

/* What came after a cell. */
enum pgb_ending {
    PGB_ENDS_CELL,
    PGB_ENDS_RECORD,
    PGB_ENDS_IN_JUNK, /* the cursor has not moved */
    PGB_ENDS_TOO_LATE,
};

struct pgb_token {
    struct pgb_text text; /* within its quotes, if it has them */
    bool quoted;
    bool escaped; /* its quotes are still doubled */
};

static inline const char *pgb_skip_padding(const struct pgb_dialect *dialect, const char *at)
{
    while (pgb_byte_is(dialect, *at, PGB_BYTE_PADS))
        at++;
    return at;
}

static inline void pgb_pass_break(struct pgb_cursor *cursor, const char *at)
{
    cursor->at = at + 1 + (at[0] == '\r' && at[1] == '\n');
    cursor->line++;
}

/* Moves past what follows a cell whose text ends at `after`. */
static inline enum pgb_ending pgb_end_cell(struct pgb_cursor *cursor, const char *after)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    const char *at = pgb_skip_padding(dialect, after);
    if (*at == dialect->delimiter) {
        cursor->at = at + 1;
        return PGB_ENDS_CELL;
    }
    if (pgb_byte_is(dialect, *at, PGB_BYTE_BREAKS)) {
        pgb_pass_break(cursor, at);
        return PGB_ENDS_RECORD;
    }
    if (!pgb_byte_is(dialect, *after, PGB_BYTE_DELIMITS))
        return PGB_ENDS_IN_JUNK;
    cursor->at = at;
    return PGB_ENDS_CELL;
}

enum pgb_ending pgb_next_cell(struct pgb_cursor *cursor, struct pgb_token *token);

/* Passes over blank lines and comments, and says whether a record follows. */
bool pgb_find_record(struct pgb_cursor *cursor);

void pgb_skip_line(struct pgb_cursor *cursor);
bool pgb_is_comment(const struct pgb_dialect *dialect, const char *line);

/* The quote that closes the cell that `opening` opens, or NULL. */
const char *pgb_closing_quote(const char *opening, const char *end);

#endif
