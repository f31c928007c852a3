/* Gives pages to their encoders, and writes and indexes them in order. */
#include "pagefile/writer.h"

#include "base/system.h"
#include "pagefile/metadata.h"

static uint64_t max_blocks(uint64_t page_bytes, uint64_t columns)
{
    return PGB_FIRST_COLUMN_CHUNK + columns + page_bytes / PGB_BLOCK_BYTES + 1;
}

/* Each buffer holds any form of a page. Besides the rows, that is padding for each chunk, and
 * either the chunk table or the directory. */
static uint64_t buffer_bytes(uint64_t page_bytes, uint64_t columns)
{
    const uint64_t block_bytes = PGB_CHUNK_ALIGNMENT + sizeof(struct pgb_block) + sizeof(uint32_t);
    return pgb_round_up(page_bytes + max_blocks(page_bytes, columns) * block_bytes,
                        PGB_SECTOR_BYTES);
}

uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns)
{
    return 3 * buffer_bytes(page_bytes, columns) +
           max_blocks(page_bytes, columns) *
               (sizeof(struct pgb_block) + sizeof(struct pgb_block_cursor)) +
           columns * sizeof(struct pgb_page_column);
}

/* A page that would split a query group ends early, but any two pages in a row hold a full one. */
uint64_t pgb_writer_file_bytes(struct pgb_pagefile *pagefile, uint64_t rows, uint32_t page_rows,
                               uint64_t longest_group)
{
    const uint64_t least_rows =
        pgb_max(page_rows + 1 - pgb_max(longest_group, 1), pgb_divide_up(page_rows, 2));
    const uint64_t pages = pgb_divide_up(rows, least_rows) + (longest_group > 0);
    const struct pgb_schema *schema = &pagefile->schema;
    const uint64_t overhead =
        buffer_bytes(0, schema->column_count) + PGB_SECTOR_BYTES + sizeof(struct pgb_page);
    const uint64_t entries = pgb_most_entries(&pagefile->row_lengths, schema->stored_entries, rows);
    const uint64_t decoded_bytes = pgb_max_decoded_bytes(schema, rows, entries);
    const uint64_t index_bytes = (PGB_MAX_OUTPUTS + PGB_SECTOR_BYTES) * sizeof(float);
    return pgb_metadata_pages_offset(pagefile) + buffer_bytes(decoded_bytes, 0) + pages * overhead +
           index_bytes;
}

pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, unsigned encoders, pgb_error *error)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint64_t page_bytes = pgb_max_page_bytes(pagefile, max_page_rows);
    const uint64_t bytes = buffer_bytes(page_bytes, schema->column_count);
    const uint64_t blocks = max_blocks(page_bytes, schema->column_count);
    *writer = (struct pgb_writer){.pagefile = pagefile,
                                  .file = file,
                                  .pool = pool,
                                  .encoder_count = encoders,
                                  .blank_bytes = encoders * bytes};
    PGB_TRY(PGB_NEW(writer->encoders, encoders, error));
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(encoders * pgb_writer_bytes(page_bytes, schema->column_count),
                                &memory, error));
    writer->memory = memory;
    writer->stored = writer->memory + 2 * writer->blank_bytes;
    struct pgb_block *all_blocks = (struct pgb_block *)(writer->stored + bytes);
    struct pgb_block_cursor *starts = (struct pgb_block_cursor *)(all_blocks + encoders * blocks);
    const struct pgb_column_list list =
        pgb_list_columns(schema, NULL, (struct pgb_page_column *)(starts + encoders * blocks));
    const bool is_on_disk = pgb_file_memory_capacity(file) == 0;
    for (unsigned i = 0; i < encoders; i++)
        writer->encoders[i] = (struct pgb_encoder){
            .pagefile = pagefile,
            .list = list,
            .pool = encoders == 1 ? pool : NULL,
            .compresses = is_on_disk,
            .first = writer->memory + writer->blank_bytes + i * bytes,
            .second = writer->memory + i * bytes,
            .blocks = all_blocks + i * blocks,
            .block_starts = starts + i * blocks,
        };
    pagefile->pages_offset = pgb_metadata_pages_offset(pagefile);
    pgb_file_bypass_cache(file, true);
    return PGB_OK;
}

struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows)
{
    struct pgb_encoder *encoder = &writer->encoders[writer->filled];
    pgb_encoder_begin(encoder, writer->next_row, rows);
    writer->next_row += rows;
    return encoder->blank;
}

static void *write_page(void *argument)
{
    struct pgb_writer *writer = argument;
    writer->failure.status = pgb_file_write(
        writer->file, writer->stored, pgb_round_up(writer->page.stored_bytes, PGB_SECTOR_BYTES),
        writer->page.offset, &writer->failure.error);
    return NULL;
}

static pgb_status await_write(struct pgb_writer *writer, pgb_error *error)
{
    if (writer->writing)
        pthread_join(writer->thread, NULL);
    writer->writing = false;
    return pgb_report_failure(&writer->failure, error);
}

static void encode_page(void *context, size_t number, unsigned worker)
{
    const struct pgb_writer *writer = context;
    pgb_encode_page(&writer->encoders[number]);
}

/* Puts a page that has been indexed in its place if that is in memory, and otherwise in the buffer
 * for the background write. */
static void gather_page(void *context, size_t number, unsigned worker)
{
    const struct pgb_writer *writer = context;
    struct pgb_encoder *encoder = &writer->encoders[number];
    struct pgb_page *page =
        &writer->pagefile->pages[writer->pagefile->page_count - writer->filled + number];
    pgb_gather_page(encoder,
                    encoder->compresses
                        ? writer->stored
                        : pgb_file_address(writer->file, page->offset,
                                           pgb_round_up(page->stored_bytes, PGB_SECTOR_BYTES)));
    page->checksum = encoder->page.checksum;
}

static pgb_status write_filled_pages(struct pgb_writer *writer, pgb_error *error)
{
    struct pgb_pagefile *pagefile = writer->pagefile;
    if (writer->filled == 0)
        return PGB_OK;
    struct pgb_pool *pool = writer->encoder_count > 1 ? writer->pool : NULL;
    pgb_pool_run(pool, writer->filled, encode_page, writer);
    PGB_TRY(await_write(writer, error));
    for (unsigned i = 0; i < writer->filled; i++) {
        for (int section = 0; section < PGB_SECTION_COUNT; section++)
            pagefile->digests[section] += writer->encoders[i].digests[section];
        PGB_TRY(pgb_pagefile_add_page(pagefile, writer->encoders[i].page, error));
    }
    if (!writer->encoders->compresses &&
        pagefile->pages_offset + pagefile->pages_bytes > pgb_file_memory_capacity(writer->file))
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
    pgb_pool_run(pool, writer->filled, gather_page, writer);
    writer->filled = 0;
    if (!writer->encoders->compresses)
        return PGB_OK;
    writer->page = pagefile->pages[pagefile->page_count - 1];
    const int code = pthread_create(&writer->thread, NULL, write_page, writer);
    if (code)
        return PGB_FAIL_THREAD(error, code);
    writer->writing = true;
    return PGB_OK;
}

pgb_status pgb_writer_put_page(struct pgb_writer *writer, bool has_columns, pgb_error *error)
{
    writer->encoders[writer->filled++].has_columns = has_columns;
    return writer->filled == writer->encoder_count ? write_filled_pages(writer, error) : PGB_OK;
}

pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error)
{
    PGB_TRY(write_filled_pages(writer, error));
    PGB_TRY(await_write(writer, error));
    /* Free the page buffers first, so that the serialized metadata fits in the same budget. */
    free(writer->memory);
    writer->memory = NULL;
    pgb_file_bypass_cache(writer->file, false);
    const struct pgb_pagefile *pagefile = writer->pagefile;
    if (kept)
        PGB_TRY(pgb_kept_writer_finish(kept, writer->file,
                                       pagefile->pages_offset + pagefile->pages_bytes, error));
    return pgb_metadata_write(writer->pagefile, writer->file, error);
}

void pgb_writer_close(struct pgb_writer *writer)
{
    await_write(writer, NULL);
    free(writer->memory);
    free(writer->encoders);
    *writer = (struct pgb_writer){0};
}
