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

/* Returns the length of a `struct pgb_block` array that has room for a page's whole directory. */
static uint64_t directory_room(uint64_t page_bytes, uint64_t columns)
{
    const uint64_t counts_bytes = (PGB_FIRST_COLUMN_CHUNK + columns) * sizeof(uint32_t);
    return max_blocks(page_bytes, columns) + pgb_divide_up(counts_bytes, sizeof(struct pgb_block));
}

uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns)
{
    return 3 * buffer_bytes(page_bytes, columns) +
           directory_room(page_bytes, columns) *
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
                           uint32_t max_page_rows, unsigned slots, pgb_error *error)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint64_t page_bytes = pgb_max_page_bytes(pagefile, max_page_rows);
    const uint64_t bytes = buffer_bytes(page_bytes, schema->column_count);
    const uint64_t blocks = directory_room(page_bytes, schema->column_count);
    *writer = (struct pgb_writer){.pagefile = pagefile,
                                  .file = file,
                                  .is_on_disk = pgb_file_memory_capacity(file) == 0,
                                  .blank_bytes = slots * bytes,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .indexed = PTHREAD_COND_INITIALIZER};
    PGB_TRY(PGB_NEW(writer->slots, slots, error));
    writer->slot_count = slots;
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(slots * pgb_writer_bytes(page_bytes, schema->column_count), &memory,
                                error));
    writer->memory = memory;
    writer->stored = writer->memory + 2 * writer->blank_bytes;
    struct pgb_block *all_blocks = (struct pgb_block *)(writer->stored + bytes);
    struct pgb_block_cursor *starts = (struct pgb_block_cursor *)(all_blocks + slots * blocks);
    const struct pgb_column_list list =
        pgb_list_columns(schema, NULL, (struct pgb_page_column *)(starts + slots * blocks));
    for (unsigned i = 0; i < slots; i++) {
        writer->slots[i].writer = writer;
        writer->slots[i].encoder = (struct pgb_encoder){
            .pagefile = pagefile,
            .list = list,
            .pool = slots == 1 ? pool : NULL,
            .compresses = writer->is_on_disk,
            .first = writer->memory + writer->blank_bytes + i * bytes,
            .second = writer->memory + i * bytes,
            .blocks = all_blocks + i * blocks,
            .block_starts = starts + i * blocks,
        };
    }
    pagefile->pages_offset = pgb_metadata_pages_offset(pagefile);
    pgb_file_bypass_cache(file, true);
    return PGB_OK;
}

static pgb_status await_slot(struct pgb_writer_slot *slot, pgb_error *error)
{
    if (slot->is_running)
        pthread_join(slot->thread, NULL);
    slot->is_running = false;
    return pgb_report_failure(&slot->failure, error);
}

/* A write to the disk is from `stored`, so its slot can be filled meanwhile. */
pgb_status pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows,
                                 struct pgb_blank_page *page, pgb_error *error)
{
    struct pgb_writer_slot *slot = &writer->slots[writer->next_page % writer->slot_count];
    if (!writer->is_on_disk)
        PGB_TRY(await_slot(slot, error));
    pgb_encoder_begin(&slot->encoder, writer->next_row, rows);
    writer->next_row += rows;
    *page = slot->encoder.blank;
    return PGB_OK;
}

/* Waits for the slot's turn, adds its encoded page to the index, and sets the page's offset. */
static pgb_status index_page(struct pgb_writer_slot *slot, pgb_error *error)
{
    struct pgb_writer *writer = slot->writer;
    struct pgb_pagefile *pagefile = writer->pagefile;
    pthread_mutex_lock(&writer->lock);
    while (writer->indexed_pages < slot->number)
        pthread_cond_wait(&writer->indexed, &writer->lock);
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        pagefile->digests[section] += slot->encoder.digests[section];
    slot->encoder.page.offset = pagefile->pages_offset + pagefile->pages_bytes;
    const pgb_status status = pgb_pagefile_add_page(pagefile, slot->encoder.page, error);
    writer->indexed_pages++;
    pthread_cond_broadcast(&writer->indexed);
    pthread_mutex_unlock(&writer->lock);
    return status;
}

/* Encodes and indexes a page, and puts it in the file's memory, or in the buffer for the disk. */
static pgb_status store_page(struct pgb_writer_slot *slot, pgb_error *error)
{
    const struct pgb_writer *writer = slot->writer;
    const struct pgb_page *page = &slot->encoder.page;
    pgb_encode_page(&slot->encoder);
    if (writer->is_on_disk)
        PGB_TRY(await_slot(slot, error));
    PGB_TRY(index_page(slot, error));
    uint8_t *stored = writer->is_on_disk
                          ? writer->stored
                          : pgb_file_address(writer->file, page->offset,
                                             pgb_round_up(page->stored_bytes, PGB_SECTOR_BYTES));
    if (!stored)
        return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
    pgb_gather_page(&slot->encoder, stored);
    return PGB_OK;
}

static void *store_in_background(void *argument)
{
    struct pgb_writer_slot *slot = argument;
    slot->failure.status = store_page(slot, &slot->failure.error);
    return NULL;
}

/* The last page of the index is this one until the thread is joined. */
static void *write_in_background(void *argument)
{
    struct pgb_writer_slot *slot = argument;
    const struct pgb_writer *writer = slot->writer;
    const struct pgb_page *page = &writer->pagefile->pages[writer->pagefile->page_count - 1];
    slot->failure.status = pgb_file_write(writer->file, writer->stored,
                                          pgb_round_up(page->stored_bytes, PGB_SECTOR_BYTES),
                                          page->offset, &slot->failure.error);
    return NULL;
}

pgb_status pgb_writer_put_page(struct pgb_writer *writer, bool has_columns, pgb_error *error)
{
    struct pgb_writer_slot *slot = &writer->slots[writer->next_page % writer->slot_count];
    slot->encoder.has_columns = has_columns;
    slot->number = writer->next_page++;
    if (writer->slot_count == 1)
        PGB_TRY(store_page(slot, error));
    if (writer->slot_count == 1 && !writer->is_on_disk)
        return PGB_OK;
    const int code = pthread_create(
        &slot->thread, NULL, writer->is_on_disk ? write_in_background : store_in_background, slot);
    if (code)
        return PGB_FAIL_THREAD(error, code);
    slot->is_running = true;
    return PGB_OK;
}

pgb_status pgb_writer_wait(struct pgb_writer *writer, pgb_error *error)
{
    for (unsigned i = 0; i < writer->slot_count; i++)
        PGB_TRY(await_slot(&writer->slots[i], error));
    return PGB_OK;
}

pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error)
{
    PGB_TRY(pgb_writer_wait(writer, error));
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
    for (unsigned i = 0; i < writer->slot_count; i++)
        await_slot(&writer->slots[i], NULL);
    free(writer->memory);
    free(writer->slots);
    *writer = (struct pgb_writer){0};
}
