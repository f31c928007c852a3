/* Where a feature lives in an ELLPACK row.
 *
 *     | 8 bit | 8 bit | 4 | 4 |2|1|1|pad| entry | entry | PGB_NO_ENTRY | ...
 *     |<-- packed: widest first, so no ->|<-- listed: 32 bits each, ascending -->|
 *          field crosses a byte
 *
 * A packed field holds a code: the value's bin, or `bins` for a missing value. A feature that is
 * mostly missing, or has too many bins for a byte, is listed. Its value is the entry `first_entry`
 * plus the bin, and a missing value takes no room. */
#ifndef PGB_BASE_FIELD_H
#define PGB_BASE_FIELD_H

#include "base/common.h"

enum {
    PGB_BYTE_VALUES = 256,
    PGB_MAX_BINS = UINT16_MAX,
};

#define PGB_NO_ENTRY UINT32_MAX

struct pgb_field {
    union {
        uint32_t first_bit;
        uint32_t first_entry;
    };
    uint16_t bins;       /* may be 0 if the feature never has a value */
    uint8_t bits;        /* 1, 2, 4 or 8; 0 if it is listed */
    uint8_t has_missing; /* if not, the missing code need not fit */
    uint8_t categorical; /* a bin is a category, and bins have no order */
};

/* A row's place among the rows of its query group, which lie together in one page and one run. */
struct pgb_member {
    uint16_t place;
    uint16_t group_rows;
};

struct pgb_layout {
    uint32_t packed_bytes; /* whole 32-bit words, and at least one */
    uint32_t row_entries;  /* as many as the fullest row has */
    uint32_t listed_bins;  /* of all listed features: every entry is below it */
};

PGB_INLINE uint32_t pgb_read_code(const uint8_t *row, uint32_t first_bit, uint32_t bits)
{
    return (uint32_t)row[first_bit / 8] >> first_bit % 8 & ((1U << bits) - 1);
}

PGB_INLINE const uint32_t *pgb_row_entries(const uint8_t *row, struct pgb_layout layout)
{
    return (const uint32_t *)(row + layout.packed_bytes);
}

/* The code of a listed feature. */
PGB_INLINE uint32_t pgb_find_code(const uint8_t *row, struct pgb_layout layout,
                                  uint32_t first_entry, uint32_t bins)
{
    const uint32_t *entry = pgb_row_entries(row, layout);
    for (uint32_t count = layout.row_entries; count > 1; count -= count / 2)
        entry += entry[count / 2] < first_entry + bins ? count / 2 : 0;
    return layout.row_entries > 0 && *entry - first_entry < bins ? *entry - first_entry : bins;
}

#endif
