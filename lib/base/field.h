/* The layout of an ELLPACK row: bit-packed dense features, then a list of sparse entries.
 *
 *     | 8 bit | 8 bit | 4 | 4 |2|1|1|pad| entry | entry | PGB_NO_ENTRY | ...
 *     |<-- packed: widest first, so no ->|<-- sparse: 32 bits each, ascending -->|
 *          field crosses a byte
 *
 * A packed field holds a "code": the value's bin, or `bins` for a missing value. A feature that is
 * mostly missing, or has too many bins for a byte, is sparse. Its value is stored as the entry
 * `first_entry` + bin, and a missing value is not stored.
 *
 * If a few rows have far more entries than the rest, the rows are not padded to the longest. A
 * "long" row, whose entries do not fit, refers to them in a pool instead:
 *
 *     | packed fields | PGB_NO_ENTRY | count | 64-bit address on the device | ... */
#ifndef PGB_BASE_FIELD_H
#define PGB_BASE_FIELD_H

#include "base/common.h"

enum {
    PGB_BYTE_VALUES = 256,
    PGB_MAX_BINS = UINT16_MAX,
    PGB_REFERENCE_WORDS = 4, /* the entries whose place a long row's reference takes */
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
    uint32_t row_entries;  /* the sparse entries that a row has room for */
    uint32_t sparse_bins;  /* total bins of all sparse features; every entry is below this */
    uint32_t mean_entries; /* per row, rounded up; set only with long rows */
    bool has_long_rows;
};

/* A row's sparse entries, which ascend. The last ones may be PGB_NO_ENTRY. */
struct pgb_entry_list {
    const uint32_t *at;
    uint32_t count;
};

PGB_INLINE size_t pgb_row_stride(struct pgb_layout layout)
{
    return layout.packed_bytes + layout.row_entries * sizeof(uint32_t);
}

PGB_INLINE uint32_t pgb_read_code(const uint8_t *row, uint32_t first_bit, uint32_t bits)
{
    return (uint32_t)row[first_bit / 8] >> first_bit % 8 & ((1U << bits) - 1);
}

/* An empty row starts with PGB_NO_ENTRY too, but then has no count. */
PGB_INLINE bool pgb_is_long_row(const uint8_t *row, struct pgb_layout layout)
{
    const uint32_t *words = (const uint32_t *)(row + layout.packed_bytes);
    return layout.has_long_rows && words[0] == PGB_NO_ENTRY && words[1] != PGB_NO_ENTRY;
}

PGB_INLINE struct pgb_entry_list pgb_row_entries(const uint8_t *row, struct pgb_layout layout)
{
    struct pgb_entry_list list = {(const uint32_t *)(row + layout.packed_bytes),
                                  layout.row_entries};
    if (pgb_is_long_row(row, layout)) {
        list.count = list.at[1];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): rows are aligned only to 32 bits. */
        list.at = (const uint32_t *)(list.at[2] | (uintptr_t)list.at[3] << 32);
    }
    return list;
}

/* Makes `row` a long row that has the entries of `list`. */
PGB_INLINE void pgb_refer_to_entries(uint8_t *row, struct pgb_layout layout,
                                     struct pgb_entry_list list)
{
    uint32_t *words = (uint32_t *)(row + layout.packed_bytes);
    words[0] = PGB_NO_ENTRY;
    words[1] = list.count;
    words[2] = (uint32_t)(uintptr_t)list.at;
    words[3] = (uint32_t)((uintptr_t)list.at >> 32);
    for (uint32_t i = PGB_REFERENCE_WORDS; i < layout.row_entries; i++)
        words[i] = PGB_NO_ENTRY;
}

/* Memory that holds the entries of long rows, and is filled from the front. */
struct pgb_entry_pool {
    uint32_t *entries;
    uint32_t capacity;
    uint32_t *used;
};

/* Copies a long row's entries to `place` in `pool`. They fit unless the page file's counts of row
 * lengths are forged, and in that case the row is left with none. */
PGB_INLINE void pgb_move_entries(uint8_t *row, struct pgb_layout layout, struct pgb_entry_pool pool,
                                 uint32_t place)
{
    struct pgb_entry_list list = pgb_row_entries(row, layout);
    if ((uint64_t)place + list.count > pool.capacity)
        place = list.count = 0;
    for (uint32_t i = 0; i < list.count; i++)
        pool.entries[place + i] = list.at[i];
    list.at = pool.entries + place;
    pgb_refer_to_entries(row, layout, list);
}

/* Searches a row's entries for a sparse feature. Returns its bin, or `bins` if it is missing. In a
 * row that has every feature, as with a large max_bin, interpolation finds it in one read. */
PGB_INLINE uint32_t pgb_find_code(const uint8_t *row, struct pgb_layout layout,
                                  uint32_t first_entry, uint32_t bins)
{
    const struct pgb_entry_list list = pgb_row_entries(row, layout);
    const uint32_t middle = first_entry + bins / 2;
    const uint32_t guess =
        (uint32_t)((float)middle * ((float)list.count / (float)layout.sparse_bins));
    if (guess < list.count && list.at[guess] - first_entry < bins)
        return list.at[guess] - first_entry;
    const uint32_t *entry = list.at;
    for (uint32_t count = list.count; count > 1; count -= count / 2)
        entry += entry[count / 2] < first_entry + bins ? count / 2 : 0;
    return list.count > 0 && *entry - first_entry < bins ? *entry - first_entry : bins;
}

#endif
