/* Counts a data set's sparse rows by their number of entries. This bounds the entries of any few
 * rows, so that pages and samples can be sized without padding every row to the longest. */
#ifndef PGB_PAGEFILE_ROW_LENGTHS_H
#define PGB_PAGEFILE_ROW_LENGTHS_H

#include "base/common.h"

enum {
    PGB_LENGTH_CLASSES = 77 /* the last is for PGB_MAX_COLUMNS entries */
};

/* rows[c] counts the rows that have at most pgb_class_length(c) entries, and fit no lower class. */
struct pgb_row_lengths {
    uint64_t rows[PGB_LENGTH_CLASSES];
};

/* The lengths are 0 to 7, and then four for each doubling: 8, 10, 12, 14, 16, 20 and so on. */
static inline uint32_t pgb_class_length(uint32_t length_class)
{
    return length_class < 8 ? length_class : (4 + length_class % 4) << (length_class / 4 - 1);
}

static inline uint32_t pgb_length_class(uint32_t entries)
{
    if (entries <= 8)
        return entries;
    const uint32_t shift = 29 - (uint32_t)__builtin_clz(entries - 1); /* keeps the top three bits */
    return 4 * shift + ((entries - 1) >> shift) + 1;
}

static inline void pgb_add_row_lengths(struct pgb_row_lengths *total,
                                       const struct pgb_row_lengths *more)
{
    for (uint32_t i = 0; i < PGB_LENGTH_CLASSES; i++)
        total->rows[i] += more->rows[i];
}

/* Returns an upper bound on the entries of any `rows` rows, if none has more than `longest`. */
static inline uint64_t pgb_most_entries(const struct pgb_row_lengths *lengths, uint32_t longest,
                                        uint64_t rows)
{
    uint64_t entries = 0;
    for (uint32_t i = PGB_LENGTH_CLASSES; i-- > 0;) {
        const uint64_t taken = pgb_min(rows, lengths->rows[i]);
        entries += taken * pgb_min(pgb_class_length(i), longest);
        rows -= taken;
    }
    return entries;
}

#endif
