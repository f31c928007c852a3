/* Weighs padding every row to the longest against keeping long rows' entries in a pool. */
#include "stream/row_layout.h"

enum {
    /* A sample's pool is always on the device, so it must be small beside any budget. */
    MAX_SAMPLE_POOL_ENTRIES = 1 << 22,
};

uint64_t pgb_long_row_entries(const struct pgb_pagefile *file, struct pgb_layout layout)
{
    const struct pgb_schema *schema = &file->schema;
    uint64_t entries = 0;
    for (uint32_t i = 0; layout.has_long_rows && i < PGB_LENGTH_CLASSES; i++) {
        const uint64_t length =
            schema->wide_columns + pgb_min(pgb_class_length(i), schema->stored_entries);
        entries += length > layout.row_entries ? length * file->row_lengths.rows[i] : 0;
    }
    return entries;
}

/* Padded rows are faster to read, so a pool must save a fifth of the entries. */
struct pgb_layout pgb_choose_row_layout(const struct pgb_pagefile *file, uint64_t sample_rows)
{
    const struct pgb_schema *schema = &file->schema;
    struct pgb_layout best = schema->layout;
    if (schema->stored_entries == 0)
        return best;
    struct pgb_layout pooled = schema->layout;
    pooled.has_long_rows = true;
    pooled.row_entries = PGB_REFERENCE_WORDS;
    pooled.mean_entries =
        schema->wide_columns +
        (uint32_t)pgb_divide_up(file->entries, pgb_max(pgb_pagefile_own_rows(file), 1));
    if (sample_rows == 0)
        return pooled.row_entries + pooled.mean_entries < best.row_entries * 4 / 5 ? pooled : best;

    /* Which rows a sample takes is unknown, so its pool has room for every long row of the data.
     * More room in each row makes fewer of them long. */
    uint64_t least_entries = sample_rows * best.row_entries / 5 * 4;
    for (uint32_t i = 0; i < PGB_LENGTH_CLASSES; i++) {
        pooled.row_entries =
            (uint32_t)pgb_max(schema->wide_columns + pgb_class_length(i), PGB_REFERENCE_WORDS);
        const uint64_t pool_entries = pgb_long_row_entries(file, pooled);
        const uint64_t entries = sample_rows * pooled.row_entries + pool_entries;
        if (pool_entries <= MAX_SAMPLE_POOL_ENTRIES && entries < least_entries) {
            least_entries = entries;
            best = pooled;
        }
    }
    return best;
}

/* A GPU sums a row in 16-byte parts, and aligned ones take one load instead of four. */
struct pgb_layout pgb_align_rows(struct pgb_layout layout)
{
    const uint32_t padded = (uint32_t)pgb_round_up(layout.packed_bytes, 16);
    if (layout.row_entries == 0 && 7 * (uint64_t)padded <= 8 * (uint64_t)layout.packed_bytes)
        layout.packed_bytes = padded;
    return layout;
}

uint64_t pgb_pool_entries(const struct pgb_pagefile *file, struct pgb_layout layout, uint64_t pages)
{
    if (!layout.has_long_rows)
        return 0;
    return (pages < file->page_count ? file->pages[pages].first_entry : file->entries) +
           pgb_pagefile_first_row(file, pages) * file->schema.wide_columns;
}

uint64_t pgb_unpacked_bytes(const struct pgb_pagefile *file, struct pgb_layout layout)
{
    return pgb_pagefile_own_rows(file) *
               (pgb_row_stride(layout) + pgb_section_bytes(&file->schema)) +
           pgb_pool_entries(file, layout, file->page_count) * sizeof(uint32_t);
}
