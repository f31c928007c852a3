/* A version 1 page is its rows of bins, then its labels, weights, base margins and groups. Each of
 * these sections is cut into blocks of 1 MiB, which start on sectors and are listed in the file's
 * index. The rows are packed as their blocks arrive, so no whole page of rows is ever in memory. */
#include "pagefile/version_1.h"

#include "pagefile/directory.h"
#include "pagefile/transpose.h"

void pgb_visit_version_1_page(struct pgb_serializer *io, struct pgb_pagefile *pagefile,
                              size_t number, struct pgb_page *page)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const struct pgb_page *before = number > 0 ? &pagefile->pages[number - 1] : NULL;
    PGB_VISIT(io, page->rows);
    const uint64_t row_bytes = schema->stride[PGB_SECTION_BINS] + pgb_section_bytes(schema);
    if (!pgb_require(io, page->rows >= 1 && page->rows * row_bytes <= PGB_MAX_PAGE_BYTES))
        return;
    /* The rows' lengths are unknown, so each counts as the longest. */
    page->entries = page->rows * schema->stored_entries;
    pagefile->row_lengths.rows[pgb_length_class(schema->stored_entries)] += page->rows;
    page->first_block = before ? before->first_block + before->blocks : 0;
    page->blocks = 0;
    page->stored_bytes = 0;
    page->decoded_bytes = (uint32_t)pgb_max_decoded_bytes(schema, page->rows, page->entries);
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const uint64_t bytes = (uint64_t)page->rows * schema->stride[section];
        for (uint64_t done = 0; done < bytes && io->status == PGB_OK; done += PGB_BLOCK_BYTES) {
            const size_t index = page->first_block + page->blocks++;
            io->status = pgb_grow(&pagefile->version_1_blocks, &pagefile->version_1_capacity,
                                  index + 1, sizeof(struct pgb_block), NULL);
            if (io->status != PGB_OK)
                return;
            struct pgb_block *block = &pagefile->version_1_blocks[index];
            if (io->reading)
                *block = (struct pgb_block){.decoded_bytes =
                                                (uint32_t)pgb_min(PGB_BLOCK_BYTES, bytes - done)};
            PGB_VISIT(io, block->stored_bytes);
            PGB_VISIT(io, block->checksum);
            pgb_require(io, pgb_block_is_possible(*block, PGB_BLOCK_BYTES));
            page->stored_bytes += (uint32_t)pgb_round_up(block->stored_bytes, PGB_SECTOR_BYTES);
        }
    }
}

/* The workspace holds the list of columns, and then a window on the rows. Rows are packed eight at
 * a time, so the window holds what is left of one block, and the next block. */
uint64_t pgb_version_1_workspace_bytes(const struct pgb_pagefile *file)
{
    const uint64_t stride = file->schema.stride[PGB_SECTION_BINS];
    return file->schema.column_count * sizeof(struct pgb_page_column) +
           pgb_min(8 * stride + PGB_BLOCK_BYTES, file->max_page_rows * stride);
}

struct cursor {
    const struct pgb_pagefile *file;
    uint64_t page;
    const struct pgb_block *block;
    uint64_t offset;
    uint8_t *staging;
};

/* Appends the next block to the `*bytes` that `buffer` holds. */
static pgb_status read_block(struct cursor *cursor, uint8_t *buffer, size_t *bytes,
                             pgb_error *error)
{
    const struct pgb_block block = *cursor->block++;
    const uint64_t stored_bytes = pgb_round_up(block.stored_bytes, PGB_SECTOR_BYTES);
    PGB_TRY(
        pgb_file_read(&cursor->file->file, cursor->staging, stored_bytes, cursor->offset, error));
    const char *flaw = pgb_decode_block(block, cursor->staging, buffer + *bytes);
    cursor->offset += stored_bytes;
    *bytes += block.decoded_bytes;
    return flaw ? pgb_fail_damaged_page(cursor->file, cursor->page, flaw, error) : PGB_OK;
}

/* Appends the entries of `count` rows to the sparse rows, apart from those that columns hold. */
static void pack_sparse_rows(const struct pgb_page_builder *builder, uint32_t first, uint32_t count,
                             const uint8_t *rows)
{
    const struct pgb_schema *schema = builder->schema;
    if (schema->stored_entries == 0)
        return;
    struct pgb_page_chunk *chunk = (struct pgb_page_chunk *)builder->page + PGB_SPARSE_CHUNK;
    uint32_t *offsets = (uint32_t *)(builder->page + chunk->offset);
    uint32_t *stored = offsets + builder->page_rows + 1;
    const struct pgb_page_column *last = builder->list.columns + builder->list.count;
    uint32_t total = chunk->count;
    offsets[first] = total;
    for (size_t row = 0; row < count; row++) {
        const uint32_t *entry =
            pgb_row_entries(rows + row * pgb_row_stride(schema->layout), schema->layout).at;
        const uint32_t *end = entry + schema->layout.row_entries;
        const uint32_t limit = total + schema->stored_entries;
        const struct pgb_page_column *column = builder->list.columns + builder->list.field_count;
        for (; entry < end && *entry != PGB_NO_ENTRY && total < limit; entry++) {
            while (column < last && column->first + column->bins <= *entry)
                column++;
            if (column == last || *entry < column->first)
                stored[total++] = *entry;
        }
        offsets[first + row + 1] = total;
    }
    chunk->count = total;
}

static pgb_status read_bins(struct cursor *cursor, const struct pgb_page_builder *builder,
                            uint8_t *window, pgb_error *error)
{
    const size_t stride = builder->schema->stride[PGB_SECTION_BINS];
    size_t bytes = 0;
    for (uint32_t done = 0, rows = 0; done < builder->page_rows; done += rows) {
        PGB_TRY(read_block(cursor, window, &bytes, error));
        rows = (uint32_t)(bytes / stride);
        rows -= done + rows < builder->page_rows ? rows % 8 : 0;
        pgb_pack_columns(builder, done, rows, window);
        pack_sparse_rows(builder, done, rows, window);
        bytes -= rows * stride;
        memmove(window, window + rows * stride, bytes);
    }
    return PGB_OK;
}

pgb_status pgb_read_version_1_page(const struct pgb_pagefile *file, uint64_t number,
                                   uint8_t *staging, uint8_t *workspace, uint8_t *packed,
                                   pgb_error *error)
{
    const struct pgb_schema *schema = &file->schema;
    const struct pgb_page *page = &file->pages[number];
    struct pgb_page_column *columns = (struct pgb_page_column *)workspace;
    const struct pgb_page_builder builder = {
        schema, schema->layout, pgb_list_columns(schema, NULL, columns), packed, page->rows};
    struct cursor cursor = {file, number, file->version_1_blocks + page->first_block, page->offset,
                            staging};
    pgb_begin_packed_page(&builder, page->entries);
    PGB_TRY(read_bins(&cursor, &builder, (uint8_t *)(columns + schema->column_count), error));
    for (int section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        uint8_t *start = packed + pgb_section_offset(schema, page->rows, section);
        for (size_t bytes = 0; bytes < (size_t)page->rows * schema->stride[section];)
            PGB_TRY(read_block(&cursor, start, &bytes, error));
    }
    return PGB_OK;
}

struct pgb_unpacking pgb_unpacking_for_digest(const struct pgb_pagefile *file,
                                              struct pgb_unpacking job)
{
    if (file->version != 1) {
        job.layout = pgb_column_layout(&file->schema);
        job.list.has_sparse_rows = false;
    }
    return job;
}
