/* The layout of an ELLPACK row: bit-packed dense features, then a list of sparse entries.
 *
 *     | 8 bit | 8 bit | 4 | 4 |2|1|1|pad| entry | entry | PGB_NO_ENTRY | ...
 *     |<-- packed: widest first, so no ->|<-- sparse: 32 bits each, ascending -->|
 *          field crosses a byte
 *
 * A packed field holds a "code": the value's bin, or `bins` for a missing value. A feature that is
 * mostly missing, or has too many bins for a byte, is sparse. Its value is stored as the entry
 * `first_entry` + bin, and a missing value is not stored. */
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
    uint16_t bins;       /* may be 0 if the feature is always missing */
    uint8_t bits;        /* width of a packed feature: 1, 2, 4 or 8; 0 for a sparse feature */
    uint8_t has_missing; /* if 0, `bits` need not have room for the missing-value code */
    uint8_t categorical; /* each bin is a category, and the bins are unordered */
    uint8_t stored_bits; /* width of its column in a page, 1 to 16; 0 if it is in the sparse rows */
};

/* A row's index within its query group, and that group's size. A group never spans two pages. */
struct pgb_group_member {
    uint16_t place;
    uint16_t group_rows;
};

struct pgb_layout {
    uint32_t packed_bytes; /* size of the dense part of a row: a positive multiple of 4 */
    uint32_t row_entries;  /* sparse entries per row, which is the most that any row needs */
    uint32_t sparse_bins;  /* total bins of all sparse features; every entry is below this */
};

PGB_INLINE size_t pgb_row_stride(struct pgb_layout layout)
{
    return layout.packed_bytes + layout.row_entries * sizeof(uint32_t);
}

PGB_INLINE uint32_t pgb_read_code(const uint8_t *row, uint32_t first_bit, uint32_t bits)
{
    return (uint32_t)row[first_bit / 8] >> first_bit % 8 & ((1U << bits) - 1);
}

PGB_INLINE const uint32_t *pgb_row_entries(const uint8_t *row, struct pgb_layout layout)
{
    return (const uint32_t *)(row + layout.packed_bytes);
}

/* Searches a row's entries for a sparse feature. Returns its bin, or `bins` if it is missing. */
PGB_INLINE uint32_t pgb_find_code(const uint8_t *row, struct pgb_layout layout,
                                  uint32_t first_entry, uint32_t bins)
{
    const uint32_t *entry = pgb_row_entries(row, layout);
    for (uint32_t count = layout.row_entries; count > 1; count -= count / 2)
        entry += entry[count / 2] < first_entry + bins ? count / 2 : 0;
    return layout.row_entries > 0 && *entry - first_entry < bins ? *entry - first_entry : bins;
}

#endif
