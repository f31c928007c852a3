/* Opens a page file, and builds and queries its in-memory index of pages and blocks. */
#include "pagefile/pagefile.h"

#include "pagefile/metadata.h"

uint64_t pgb_image_offset(const struct pgb_schema *schema, uint64_t rows, int section)
{
    uint64_t offset = 0;
    for (int before = 0; before < section; before++)
        offset += pgb_round_up(rows * schema->stride[before], PGB_SECTOR_BYTES);
    return offset;
}

pgb_status pgb_pagefile_open(struct pgb_pagefile *pagefile, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_file_open(&pagefile->file, path, error));
    PGB_TRY(pgb_metadata_read(pagefile, error));
    pgb_file_bypass_cache(&pagefile->file, true);
    return PGB_OK;
}

void pgb_pagefile_close(struct pgb_pagefile *pagefile)
{
    pgb_file_close(&pagefile->file);
    pgb_schema_close(&pagefile->schema);
    free(pagefile->labels.distinct);
    free(pagefile->pages);
    free(pagefile->blocks);
    for (size_t i = 0; i < pagefile->join.range_count; i++)
        pgb_recoder_close(&pagefile->join.ranges[i].recoder);
    free(pagefile->join.ranges);
    *pagefile = (struct pgb_pagefile){0};
}

pgb_status pgb_check_same_cuts(const struct pgb_pagefile *pagefile, const struct pgb_pagefile *like,
                               pgb_error *error)
{
    const char *rule =
        pgb_columns_differing_option(&pagefile->schema.columns, &like->schema.columns);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s was packed with another %s than the training data; pack it again "
                        "with @{like}, or give its text file",
                        pagefile->file.name, rule);
    if (pgb_schema_same_cuts(&pagefile->schema, &like->schema))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has other features or cuts than the training data; pack it again with "
                    "@{like}, or give its text file",
                    pagefile->file.name);
}

uint64_t pgb_pagefile_first_row(const struct pgb_pagefile *pagefile, uint64_t page)
{
    if (page >= pagefile->page_count)
        return pgb_pagefile_own_rows(pagefile);
    return pagefile->pages ? pagefile->pages[page].first_row : page * pagefile->max_page_rows;
}

const struct pgb_shard_range *pgb_pagefile_find_range(const struct pgb_pagefile *pagefile,
                                                      uint64_t row)
{
    const struct pgb_shard_range *range = pagefile->join.ranges;
    for (size_t count = pagefile->join.range_count; count > 1; count -= count / 2)
        range += range[count / 2].first_row <= row ? count / 2 : 0;
    return range;
}

uint64_t pgb_pagefile_row_number(const struct pgb_pagefile *pagefile, uint64_t row)
{
    const struct pgb_shard_range *range = pgb_pagefile_find_range(pagefile, row);
    return range ? row + range->rows_skipped : row;
}

uint64_t pgb_pagefile_next_gap(const struct pgb_pagefile *pagefile, uint64_t row)
{
    const struct pgb_join *join = &pagefile->join;
    const struct pgb_shard_range *range = pgb_pagefile_find_range(pagefile, row);
    for (; range && range + 1 < join->ranges + join->range_count; range++)
        if (range[1].rows_skipped != range->rows_skipped)
            return range[1].first_row;
    return pgb_pagefile_own_rows(pagefile);
}

static uint64_t index_bytes(const struct pgb_pagefile *pagefile)
{
    const struct pgb_join *join = &pagefile->join;
    return pagefile->page_count * sizeof(struct pgb_page) +
           (join->files ? join->held_bytes : pagefile->block_count * sizeof(struct pgb_block));
}

uint64_t pgb_pagefile_held_bytes(const struct pgb_pagefile *pagefile)
{
    const uint64_t most_labels =
        pagefile->schema.stride[PGB_SECTION_LABELS] == 1 ? PGB_BYTE_VALUES : PGB_MAX_OUTPUTS;
    const uint64_t labels = pgb_pagefile_is_estimate(pagefile)
                                ? pgb_min(pagefile->rows, most_labels)
                                : pagefile->labels.distinct_count;
    return pagefile->schema.held_bytes + labels * sizeof(float) + index_bytes(pagefile);
}

void pgb_pagefile_estimate(struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint64_t page_rows = pgb_schema_page_rows(schema, rows, page_bytes);
    pagefile->rows = rows;
    pagefile->max_page_rows = (uint32_t)page_rows;
    pagefile->page_count = pgb_divide_up(rows, page_rows);
    pagefile->pages_bytes =
        rows / page_rows * pgb_image_offset(schema, page_rows, PGB_SECTION_COUNT) +
        pgb_image_offset(schema, rows % page_rows, PGB_SECTION_COUNT);
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const uint64_t bytes = page_rows * schema->stride[section];
        pagefile->block_count += pagefile->page_count * pgb_divide_up(bytes, PGB_BLOCK_BYTES);
        pagefile->max_compressed_bytes =
            pgb_clamp(bytes, pagefile->max_compressed_bytes, PGB_BLOCK_BYTES);
    }
}

pgb_status pgb_pagefile_add_page(struct pgb_pagefile *pagefile, uint32_t rows, pgb_error *error)
{
    PGB_TRY(pgb_grow(&pagefile->pages, &pagefile->page_capacity, pagefile->page_count + 1,
                     sizeof *pagefile->pages, error));
    struct pgb_page *page = &pagefile->pages[pagefile->page_count++];
    *page = (struct pgb_page){
        .first_row = pagefile->rows, .first_block = pagefile->block_count, .rows = rows};
    pagefile->rows += rows;
    pagefile->max_page_rows = (uint32_t)pgb_max(pagefile->max_page_rows, rows);

    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const uint64_t start = pgb_image_offset(&pagefile->schema, rows, section);
        const uint64_t bytes = (uint64_t)rows * pagefile->schema.stride[section];
        for (uint64_t done = 0; done < bytes; done += PGB_BLOCK_BYTES, page->blocks++) {
            PGB_TRY(pgb_grow(&pagefile->blocks, &pagefile->block_capacity,
                             pagefile->block_count + 1, sizeof *pagefile->blocks, error));
            pagefile->blocks[pagefile->block_count++] = (struct pgb_block){
                .raw_bytes = (uint32_t)pgb_min(PGB_BLOCK_BYTES, bytes - done),
                .image_offset = (uint32_t)(start + done),
            };
        }
    }
    return PGB_OK;
}

void pgb_pagefile_place_block(struct pgb_pagefile *pagefile, struct pgb_block *block)
{
    block->offset = pagefile->pages_offset + pagefile->pages_bytes;
    const uint64_t bytes = pgb_round_up(block->stored_bytes, PGB_SECTOR_BYTES);
    pagefile->pages_bytes += bytes;
    if (block->stored_bytes != block->raw_bytes)
        pagefile->max_compressed_bytes = pgb_max(pagefile->max_compressed_bytes, bytes);
}
