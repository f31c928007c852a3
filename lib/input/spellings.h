/* Levels that are spelled differently, but do or may mean the same. */
#ifndef PGB_INPUT_SPELLINGS_H
#define PGB_INPUT_SPELLINGS_H

#include "base/columns.h"
#include "input/cell.h"

/* The one spelling of a number that is a category: 1 for 01, +1 and 1.0. It may lie in `room`. */
struct pgb_text pgb_respell_number(struct pgb_text number, struct pgb_short_text *room);

/* The levels are numeric if those from `first` on are all numbers, and those are then respelled. */
pgb_status pgb_respell_if_numeric(struct pgb_levels *levels, uint32_t first, pgb_error *error);

/* Texts look alike if they differ only in ASCII case, spaces or a last full stop. */
bool pgb_look_alike(struct pgb_text one, struct pgb_text other);
uint64_t pgb_lookalike_hash(struct pgb_text text);

/* Finds two levels that look alike. If there are none, `pair` is left as it was. */
pgb_status pgb_find_lookalikes(const struct pgb_levels *levels, const char *pair[2],
                               pgb_error *error);

#endif
