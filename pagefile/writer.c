/* Compresses pages with LZ4, and writes them to a page file on a background thread. */
#include "pagefile/writer.h"

#include <lz4.h>
#include <xxhash.h>

#include "base/system.h"
#include "pagefile/metadata.h"

uint64_t pgb_writer_bytes(const struct pgb_schema *schema, uint64_t max_page_rows)
{
    return 3 * pgb_image_offset(schema, max_page_rows, PGB_SECTION_COUNT);
}

pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, pgb_error *error)
{
    const struct pgb_schema *schema = &pagefile->schema;
    *writer = (struct pgb_writer){.pagefile = pagefile, .file = file, .pool = pool};
    const uint64_t image_bytes = pgb_image_offset(schema, max_page_rows, PGB_SECTION_COUNT);
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(pgb_writer_bytes(schema, max_page_rows), &memory, error));
    writer->image = memory;
    writer->encoded[0] = writer->image + image_bytes;
    writer->encoded[1] = writer->image + 2 * image_bytes;
    PGB_TRY(PGB_NEW(writer->blocks, image_bytes / PGB_BLOCK_BYTES + PGB_SECTION_COUNT, error));
    pagefile->pages_offset = pgb_metadata_pages_offset(pagefile);
    pgb_file_bypass_cache(file, true);
    return PGB_OK;
}

struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows)
{
    const struct pgb_pagefile *pagefile = writer->pagefile;
    struct pgb_blank_page page = {.first_row = pagefile->rows, .rows = rows};
    writer->blank_rows = rows;
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        page.section[section] =
            writer->image + pgb_image_offset(&pagefile->schema, page.rows, section);
    return page;
}

struct encode_job {
    struct pgb_block *blocks;
    const uint8_t *image;
    uint8_t *encoded;
};

static void encode_block(void *context, size_t number, unsigned worker)
{
    const struct encode_job *job = context;
    struct pgb_block *block = &job->blocks[number];
    const char *raw = (const char *)job->image + block->image_offset;
    char *stored = (char *)job->encoded + block->image_offset;

    /* Keep the compressed form only if it saves at least one sector. */
    const int room = (int)pgb_round_up(block->raw_bytes, PGB_SECTOR_BYTES) - PGB_SECTOR_BYTES;
    const int packed = room ? LZ4_compress_default(raw, stored, (int)block->raw_bytes, room) : 0;
    if (packed == 0)
        memcpy(stored, raw, block->raw_bytes);
    const uint32_t bytes = packed ? (uint32_t)packed : block->raw_bytes;
    memset(stored + bytes, 0, pgb_round_up(bytes, PGB_SECTOR_BYTES) - bytes);
    block->stored_bytes = bytes;
    block->checksum = XXH3_64bits(stored, bytes);
}

/* The writer thread. Blocks that are contiguous in memory, such as raw ones, go in one write. */
static void *write_blocks(void *argument)
{
    struct pgb_writer *writer = argument;
    const struct pgb_block *end = writer->blocks + writer->block_count;
    for (const struct pgb_block *next = writer->blocks;
         next < end && writer->failure.status == PGB_OK;) {
        const struct pgb_block *first = next;
        uint64_t bytes = 0;
        for (; next < end && next->image_offset == first->image_offset + bytes; next++)
            bytes += pgb_round_up(next->stored_bytes, PGB_SECTOR_BYTES);
        writer->failure.status = pgb_file_write(writer->file, writer->bytes + first->image_offset,
                                                bytes, first->offset, &writer->failure.error);
    }
    return NULL;
}

static pgb_status await_write(struct pgb_writer *writer, pgb_error *error)
{
    if (writer->writing)
        pthread_join(writer->thread, NULL);
    writer->writing = false;
    return pgb_report_failure(&writer->failure, error);
}

pgb_status pgb_writer_put_page(struct pgb_writer *writer, pgb_error *error)
{
    struct pgb_pagefile *pagefile = writer->pagefile;
    PGB_TRY(pgb_pagefile_add_page(pagefile, writer->blank_rows, error));
    const struct pgb_page *page = &pagefile->pages[pagefile->page_count - 1];
    struct encode_job job = {
        .blocks = pagefile->blocks + page->first_block,
        .image = writer->image,
        .encoded = writer->encoded[pagefile->page_count % 2],
    };
    pgb_add_digests(pagefile, pagefile->page_count - 1, writer->image, writer->pool,
                    pagefile->digests);
    pgb_pool_run(writer->pool, page->blocks, encode_block, &job);
    for (uint32_t block = 0; block < page->blocks; block++)
        pgb_pagefile_place_block(pagefile, &job.blocks[block]);

    PGB_TRY(await_write(writer, error));
    memcpy(writer->blocks, job.blocks, page->blocks * sizeof *job.blocks);
    writer->block_count = page->blocks;
    writer->bytes = job.encoded;
    const int code = pthread_create(&writer->thread, NULL, write_blocks, writer);
    if (code)
        return PGB_FAIL_THREAD(error, code);
    writer->writing = true;
    return PGB_OK;
}

pgb_status pgb_writer_finish(struct pgb_writer *writer, pgb_error *error)
{
    PGB_TRY(await_write(writer, error));
    /* Free the page buffers first, so that the serialized metadata fits in the same budget. */
    free(writer->image);
    writer->image = NULL;
    pgb_file_bypass_cache(writer->file, false);
    return pgb_metadata_write(writer->pagefile, writer->file, error);
}

void pgb_writer_close(struct pgb_writer *writer)
{
    await_write(writer, NULL);
    free(writer->image);
    free(writer->blocks);
    *writer = (struct pgb_writer){0};
}
