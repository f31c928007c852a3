/* A packed page: an ELLPACK page stored by column. This is the form that is cached and sent to the
 * device, which unpacks it into the rows of base/field.h.
 *
 *     | chunk table | labels | weights | base margins | groups | sparse rows | columns ... |
 *
 * A column holds one feature's codes in the fewest bits, from the lowest bit of its first byte:
 *
 *     plain:        | a code for each row |
 *     run-length:   | run groups | a code for each run of equal codes |
 *     sparse rows:  | u32 offsets, one for each row and one more | u32 entries |
 *
 * Any row can be decoded without reading those before it, so a GPU gives each row a thread. */
#ifndef PGB_MATH_PACKED_H
#define PGB_MATH_PACKED_H

#include "base/field.h"

enum {
    PGB_SPARSE_CHUNK = 4, /* the chunks before it are the labels, weights, margins and groups */
    PGB_FIRST_COLUMN_CHUNK,
    PGB_CHUNK_ALIGNMENT = 16,
    PGB_RUN_GROUP_ROWS = 96,
};

/* One entry of the chunk table. */
struct __attribute__((aligned(PGB_CHUNK_ALIGNMENT))) pgb_page_chunk {
    uint32_t offset;    /* from the start of the page */
    uint32_t bytes;     /* with padding */
    uint32_t count;     /* the sparse entries, or a column's runs; 0 for a plain column */
    uint32_t is_loaded; /* 0 if the chunk was not needed, and so was not read from disk */
};

/* Says which of PGB_RUN_GROUP_ROWS consecutive rows start a run. */
struct __attribute__((aligned(PGB_CHUNK_ALIGNMENT))) pgb_run_group {
    uint32_t runs_before; /* the runs that start in earlier groups */
    uint32_t starts[3];   /* a bit for each row */
};

/* Where a column is in a packed page, and where its code goes in a row. */
struct pgb_page_column {
    uint32_t chunk;
    uint32_t first; /* the feature's first bit in the row, or its first sparse entry */
    uint16_t bins;
    uint8_t stored_bits;
};

/* The columns to unpack, in the order of a row: the bit fields, then the features that have too
 * many bins for a field, and so become sparse entries. */
struct pgb_column_list {
    const struct pgb_page_column *columns;
    uint32_t field_count;
    uint32_t count;
    bool has_sparse_rows; /* the page's sparse rows are unpacked too */
};

/* The input for unpacking some consecutive rows. Of the columns that are not in `list`, a bit field
 * becomes zero, and the others become missing. Sparse rows are unpacked whole or not at all. */
struct pgb_unpacking {
    const uint8_t *page;
    uint32_t page_rows;
    uint32_t first_row; /* within the page */
    struct pgb_layout layout;
    struct pgb_column_list list;

    /* Only for a layout with long rows. Their entries are written to `pool`, in which every row
     * from the page's row `pool_row` on has a place, whether it is long or not. */
    uint32_t pool_row;
    uint32_t *pool;
    const uint32_t *device_pool; /* what the rows refer to: `pool`, or where it will be copied to */
};

PGB_INLINE const struct pgb_page_chunk *pgb_page_chunks(const uint8_t *page)
{
    return (const struct pgb_page_chunk *)page;
}

PGB_INLINE uint32_t pgb_count_ones(uint32_t word)
{
#ifdef __CUDA_ARCH__
    return __popc(word);
#else
    return (uint32_t)__builtin_popcount(word);
#endif
}

/* Returns the size of a column's run groups, which come before its codes. A plain column has 0
 * `runs`, and no groups. */
PGB_INLINE uint32_t pgb_run_group_bytes(uint32_t rows, uint32_t runs)
{
    const uint32_t groups = (rows + PGB_RUN_GROUP_ROWS - 1) / PGB_RUN_GROUP_ROWS;
    return runs ? groups * (uint32_t)sizeof(struct pgb_run_group) : 0;
}

/* Returns the index of the run that contains `row`, by counting the starts up to it. */
PGB_INLINE uint32_t pgb_run_of(const struct pgb_run_group *groups, uint32_t row)
{
    const struct pgb_run_group group = groups[row / PGB_RUN_GROUP_ROWS];
    const uint32_t place = row % PGB_RUN_GROUP_ROWS;
    uint32_t runs = group.runs_before;
    for (uint32_t word = 0; word < 3; word++) {
        const uint32_t dropped = word < place / 32 ? 0 : 31 - place % 32;
        runs += word <= place / 32 ? pgb_count_ones(group.starts[word] << dropped) : 0;
    }
    return runs - 1;
}

/* Returns one row's code in a column. */
PGB_INLINE uint32_t pgb_column_code(const struct pgb_unpacking *job, struct pgb_page_column column,
                                    uint32_t row)
{
    const struct pgb_page_chunk chunk = pgb_page_chunks(job->page)[column.chunk];
    const uint8_t *start = job->page + chunk.offset;
    const uint32_t index = chunk.count ? pgb_run_of((const struct pgb_run_group *)start, row) : row;
    const uint64_t bit = (uint64_t)index * column.stored_bits;
    const uint32_t *word =
        (const uint32_t *)(start + pgb_run_group_bytes(job->page_rows, chunk.count)) + bit / 32;
    const uint32_t shift = bit % 32;
    const uint32_t rest = shift + column.stored_bits > 32 ? word[1] << (32 - shift) : 0;
    return (word[0] >> shift | rest) & ((1U << column.stored_bits) - 1);
}

/* Returns the index of the first listed bit field that starts at or after `bit` of a row. */
PGB_INLINE uint32_t pgb_first_field_from(struct pgb_column_list list, uint32_t bit)
{
    uint32_t low = 0;
    for (uint32_t high = list.field_count; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (list.columns[middle].first < bit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns where the page's row `row` starts among the entries of the sparse rows. */
PGB_INLINE uint32_t pgb_sparse_offset(const struct pgb_unpacking *job, uint32_t row)
{
    const uint8_t *offsets = job->page + pgb_page_chunks(job->page)[PGB_SPARSE_CHUNK].offset;
    return job->list.has_sparse_rows ? ((const uint32_t *)offsets)[row] : 0;
}

PGB_INLINE const uint32_t *pgb_sparse_entries(const struct pgb_unpacking *job)
{
    const uint8_t *offsets = job->page + pgb_page_chunks(job->page)[PGB_SPARSE_CHUNK].offset;
    return (const uint32_t *)offsets + job->page_rows + 1;
}

/* Returns the most entries that the page's rows from `first` to `end` can have once unpacked. */
PGB_INLINE uint64_t pgb_entries_between(const struct pgb_unpacking *job, uint32_t first,
                                        uint32_t end)
{
    return pgb_sparse_offset(job, end) - pgb_sparse_offset(job, first) +
           (uint64_t)(end - first) * (job->list.count - job->list.field_count);
}

/* Writes `room` entries for the page's row `row`, padded with PGB_NO_ENTRY. It merges the row's
 * stored entries with those of the columns that have too many bins for a bit field. */
PGB_INLINE void pgb_merge_entries(const struct pgb_unpacking *job, uint32_t row, uint32_t *entries,
                                  uint32_t room)
{
    const uint32_t *stored = pgb_sparse_entries(job);
    const uint32_t end = pgb_sparse_offset(job, row + 1);
    uint32_t next = pgb_sparse_offset(job, row);
    uint32_t count = 0;
    for (uint32_t i = job->list.field_count; i < job->list.count; i++) {
        const struct pgb_page_column column = job->list.columns[i];
        while (next < end && stored[next] < column.first && count < room)
            entries[count++] = stored[next++];
        const uint32_t code = pgb_column_code(job, column, row);
        if (code < column.bins && count < room)
            entries[count++] = column.first + code;
    }
    while (count < room)
        entries[count++] = next < end ? stored[next++] : PGB_NO_ENTRY;
}

/* Fills in the sparse part of `unpacked` from the page's row `row`. */
PGB_INLINE void pgb_unpack_entries(const struct pgb_unpacking *job, uint32_t row, uint8_t *unpacked)
{
    const struct pgb_layout layout = job->layout;
    const uint32_t count = (uint32_t)pgb_entries_between(job, row, row + 1);
    if (!layout.has_long_rows || count <= layout.row_entries) {
        pgb_merge_entries(job, row, (uint32_t *)(unpacked + layout.packed_bytes),
                          layout.row_entries);
        return;
    }
    const uint64_t place = pgb_entries_between(job, job->pool_row, row);
    const struct pgb_entry_list list = {job->device_pool + place, count};
    pgb_merge_entries(job, row, job->pool + place, count);
    pgb_refer_to_entries(unpacked, layout, list);
}

#endif
