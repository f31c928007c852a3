/* Copies some features of ELLPACK rows into shorter rows of the same kind, for column sampling. */
#ifndef PGB_MATH_COMPACT_H
#define PGB_MATH_COMPACT_H

#include "base/field.h"

/* Where one packed feature is in a whole row, and where it goes in a compact row. */
struct pgb_field_copy {
    uint32_t from_bit;
    uint32_t to_bit;
    uint32_t bits;
};

/* The copies are in the order of the compact row, so 8-bit fields come first. The two layouts
 * differ only in `packed_bytes`: a row keeps all its sparse entries. */
struct pgb_compaction {
    const struct pgb_field_copy *copies;
    const uint32_t *first_copies; /* for each packed byte, and then the number of copies */
    uint32_t byte_fields;         /* how many of the copies have 8 bits */
    struct pgb_layout from;
    struct pgb_layout to;
};

/* Returns the 32-bit word number `word` of the compact form of `row`. */
PGB_INLINE uint32_t pgb_compact_word(const struct pgb_compaction *job, const uint8_t *row,
                                     uint32_t word)
{
    const uint32_t packed_words = job->to.packed_bytes / 4;
    if (word >= packed_words)
        return ((const uint32_t *)(row + job->from.packed_bytes))[word - packed_words];
    const uint32_t *first_copies = job->first_copies + (size_t)4 * word;
    uint32_t codes = 0;
    for (uint32_t i = first_copies[0]; i < first_copies[4]; i++) {
        const struct pgb_field_copy copy = job->copies[i];
        codes |= pgb_read_code(row, copy.from_bit, copy.bits) << copy.to_bit % 32;
    }
    return codes;
}

#endif
