/* How a file writes its numbers: with a decimal point or a comma, and with thousands separators or
 * none.
 *
 * Unless the options or the delimiter tell, the first number that has a mark does. If that is one
 * such as 1,234, whose mark may separate thousands, a later number must bear it out. */
#ifndef PGB_INPUT_NOTATION_H
#define PGB_INPUT_NOTATION_H

#include "input/cell.h"
#include "params/params.h"

/* Zeroed, it is a decimal point and no separators. */
struct pgb_notation {
    bool comma;
    bool grouped;       /* thousands may be set apart */
    bool unsettled;     /* no number has yet shown the mark for certain */
    bool doubts_points; /* even 1.234 does not show it */
    char earlier_mark;  /* what the part before settled on, or 0 */
    bool in_doubt;      /* a number has been read on trust, and `doubt` is its refusal */
    pgb_error doubt;
};

static inline char pgb_decimal_mark(const struct pgb_notation *notation)
{
    return notation->comma ? ',' : '.';
}

void pgb_notation_begin_file(struct pgb_notation *notation, enum pgb_decimal asked, char delimiter);

/* Whether a number must go to pgb_notation_learn before it is read. */
bool pgb_notation_awaits(const struct pgb_notation *notation, struct pgb_text text);
void pgb_notation_learn(struct pgb_notation *notation, const struct pgb_spot *spot);

/* Refuses a file whose marks could all be thousands separators. */
pgb_status pgb_notation_end_file(struct pgb_notation *notation, pgb_error *error);

/* As pgb_read_cell. */
enum pgb_cell_kind pgb_notation_read(const struct pgb_notation *notation, struct pgb_text text,
                                     float *value);

/* What to do about a formatted number that was not read. */
const char *pgb_notation_remedy(const struct pgb_notation *notation, struct pgb_text text);

/* As pgb_cell_kind, but a number under either value of --decimal counts as one. */
enum pgb_cell_kind pgb_kind_in_any_notation(struct pgb_text text);

#endif
