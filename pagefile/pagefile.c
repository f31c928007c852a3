/* Opens a page file, and builds and queries its in-memory index of pages. */
#include "pagefile/pagefile.h"

#include "pagefile/directory.h"
#include "pagefile/version_1.h"
#include "pagefile/view.h"

pgb_status pgb_pagefile_open(struct pgb_pagefile *pagefile, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_file_open(&pagefile->file, path, error));
    PGB_TRY(pgb_metadata_read(pagefile, error));
    pgb_file_bypass_cache(&pagefile->file, true);
    return PGB_OK;
}

void pgb_pagefile_close(struct pgb_pagefile *pagefile)
{
    if (pagefile->share.whole)
        *pagefile = (struct pgb_pagefile){.pages = pagefile->pages};
    if (pagefile->view) {
        free(pagefile->view->base_pages);
        free(pagefile->view);
        *pagefile = (struct pgb_pagefile){.pages = pagefile->pages};
    }
    pgb_file_close(&pagefile->file);
    pgb_schema_close(&pagefile->schema);
    free(pagefile->labels.distinct);
    free(pagefile->pages);
    free(pagefile->version_1_blocks);
    pgb_kept_close(&pagefile->kept);
    free(pagefile->join.features);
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

static uint64_t packed_offset(const struct pgb_pagefile *pagefile, uint64_t page)
{
    if (page >= pagefile->page_count)
        return pagefile->packed_bytes;
    return pagefile->pages ? pagefile->pages[page].packed_offset
                           : page * pagefile->max_packed_bytes;
}

uint64_t pgb_pagefile_packed_bytes(const struct pgb_pagefile *pagefile, uint64_t first,
                                   uint64_t end)
{
    return packed_offset(pagefile, end) - packed_offset(pagefile, first);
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
    if (pagefile->share.whole)
        return row + pgb_pagefile_first_row(pagefile->share.whole, pagefile->share.first_page);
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
    return pagefile->page_count * sizeof(struct pgb_page) + pagefile->join.held_bytes +
           pagefile->kept.block_capacity * sizeof(struct pgb_kept_block) +
           pagefile->version_1_capacity * sizeof(struct pgb_block);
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

uint64_t pgb_pagefile_in_memory_bytes(const struct pgb_pagefile *pagefile)
{
    const uint32_t shares = pgb_max(pagefile->share.count, 1);
    pagefile = pgb_whole_file(pagefile);
    if (pagefile->view && pagefile->view->charged_for_base)
        pagefile = pagefile->view->base;
    uint64_t bytes = pgb_file_held_bytes(&pagefile->file);
    for (size_t i = 0; i < pagefile->join.range_count; i++)
        bytes += pgb_file_held_bytes(&pagefile->join.ranges[i].file->file);
    return pgb_divide_up(bytes, shares);
}

pgb_status pgb_pagefile_spill(const struct pgb_pagefile *pagefile, pgb_error *error)
{
    pagefile = pgb_base_file(pgb_whole_file(pagefile));
    for (size_t i = 0; i < pagefile->join.range_count; i++)
        PGB_TRY(pgb_file_spill(&pagefile->join.ranges[i].file->file, error));
    return pgb_file_spill(&pagefile->file, error);
}

static uint64_t first_entry(const struct pgb_pagefile *pagefile, uint64_t page)
{
    return pagefile->pages && page < pagefile->page_count ? pagefile->pages[page].first_entry
                                                          : pagefile->entries;
}

pgb_status pgb_pagefile_open_share(struct pgb_pagefile *pagefile, struct pgb_share share,
                                   uint64_t end_page, pgb_error *error)
{
    const struct pgb_pagefile *whole = share.whole;
    const uint64_t first_row = pgb_pagefile_first_row(whole, share.first_page);
    const uint64_t rows = pgb_pagefile_first_row(whole, end_page) - first_row;
    const uint64_t held_bytes =
        pgb_pagefile_held_bytes(whole) + pgb_file_memory_bytes(&whole->file);
    *pagefile = *whole;
    pagefile->share = share;
    pagefile->file = (struct pgb_file){.name = whole->file.name, .descriptor = -1};
    pagefile->schema.held_bytes = pagefile->version_1_capacity = 0;
    pagefile->join.ranges = NULL;
    pagefile->join.range_count = 0;
    pagefile->join.processes = share.count;
    pagefile->join.rows_elsewhere = whole->rows - rows;
    pagefile->join.held_bytes = pgb_divide_up(held_bytes, share.count);
    pagefile->entries = first_entry(whole, end_page) - first_entry(whole, share.first_page);
    pagefile->packed_bytes = pgb_pagefile_packed_bytes(whole, share.first_page, end_page);
    pagefile->pages_bytes =
        (uint64_t)((double)whole->pages_bytes * (double)rows / (double)whole->rows);
    pagefile->page_count = pagefile->page_capacity = end_page - share.first_page;
    if (!whole->pages)
        return PGB_OK;
    PGB_TRY(PGB_NEW(pagefile->pages, pagefile->page_count, error));
    for (size_t i = 0; i < pagefile->page_count; i++) {
        struct pgb_page *page = &pagefile->pages[i];
        *page = whole->pages[share.first_page + i];
        page->first_row -= first_row;
        page->first_entry -= first_entry(whole, share.first_page);
        page->packed_offset -= packed_offset(whole, share.first_page);
    }
    return PGB_OK;
}

uint64_t pgb_max_page_bytes(const struct pgb_pagefile *pagefile, uint64_t rows)
{
    const struct pgb_schema *schema = &pagefile->schema;
    return pgb_page_bytes(schema, rows,
                          pgb_most_entries(&pagefile->row_lengths, schema->stored_entries, rows));
}

uint32_t pgb_page_rows(const struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes)
{
    uint64_t fit = 1;
    for (uint64_t too_many = pgb_min(rows, page_bytes) + 1; too_many - fit > 1;) {
        const uint64_t trial = (fit + too_many) / 2;
        *(pgb_max_page_bytes(pagefile, trial) <= page_bytes ? &fit : &too_many) = trial;
    }
    return (uint32_t)fit;
}

void pgb_pagefile_estimate(struct pgb_pagefile *pagefile, uint64_t rows, uint64_t page_bytes)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint64_t page_rows = pgb_page_rows(pagefile, rows, page_bytes);
    pagefile->rows = rows;
    pagefile->max_page_rows = (uint32_t)page_rows;
    pagefile->page_count = pgb_divide_up(rows, page_rows);
    const uint64_t bytes = pgb_max_decoded_bytes(schema, page_rows, 0);
    const uint64_t last_rows = rows - (pagefile->page_count - 1) * page_rows;
    pagefile->max_packed_bytes = pgb_page_buffer_bytes(schema, bytes);
    pagefile->packed_bytes =
        (pagefile->page_count - 1) * pagefile->max_packed_bytes +
        pgb_page_buffer_bytes(schema, pgb_max_decoded_bytes(schema, last_rows, 0));
    pagefile->max_stored_bytes = pagefile->max_packed_bytes;
    pagefile->pages_bytes = pagefile->packed_bytes;
    pagefile->max_directory_bytes =
        pgb_round_up(pgb_directory_bytes(schema, pgb_max_blocks(schema, bytes)), PGB_SECTOR_BYTES);
}

pgb_status pgb_pagefile_add_page(struct pgb_pagefile *pagefile, struct pgb_page page,
                                 pgb_error *error)
{
    PGB_TRY(pgb_grow(&pagefile->pages, &pagefile->page_capacity, pagefile->page_count + 1,
                     sizeof *pagefile->pages, error));
    page.first_row = pgb_pagefile_own_rows(pagefile);
    page.first_entry = pagefile->entries;
    page.offset = pagefile->pages_offset + pagefile->pages_bytes;
    page.packed_offset = pagefile->packed_bytes;
    pagefile->pages[pagefile->page_count++] = page;

    const uint64_t stored_bytes = pgb_round_up(page.stored_bytes, PGB_SECTOR_BYTES);
    const uint64_t packed_bytes = pgb_page_buffer_bytes(&pagefile->schema, page.decoded_bytes);
    pagefile->entries += page.entries;
    pagefile->max_page_entries = (uint32_t)pgb_max(pagefile->max_page_entries, page.entries);
    pagefile->pages_bytes += stored_bytes;
    pagefile->packed_bytes += packed_bytes;
    pagefile->max_page_rows = (uint32_t)pgb_max(pagefile->max_page_rows, page.rows);
    pagefile->max_stored_bytes = pgb_max(pagefile->max_stored_bytes, stored_bytes);
    pagefile->max_packed_bytes = pgb_max(pagefile->max_packed_bytes, packed_bytes);
    if (pagefile->join.files) {
        pagefile->join.rows_elsewhere -= page.rows;
        return PGB_OK;
    }
    pagefile->rows += page.rows;
    const uint64_t directory_bytes = pagefile->version == 1
                                         ? pgb_version_1_workspace_bytes(pagefile)
                                         : pgb_directory_bytes(&pagefile->schema, page.blocks);
    pagefile->max_directory_bytes =
        pgb_max(pagefile->max_directory_bytes, pgb_round_up(directory_bytes, PGB_SECTOR_BYTES));
    return PGB_OK;
}
