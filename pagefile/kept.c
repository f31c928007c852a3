/* Writes and reads the blocks of kept columns. */
#include "pagefile/kept.h"

#include "base/system.h"
#include "pagefile/pagefile.h"

enum {
    NOT_NULL = 1 /* the byte before a cell's text */
};

void pgb_kept_close(struct pgb_kept *kept)
{
    for (uint32_t column = 0; column < kept->column_count; column++) {
        free(kept->columns[column].name);
        free(kept->columns[column].arrow_format);
        pgb_levels_close(&kept->columns[column].levels);
    }
    free(kept->columns);
    free(kept->blocks);
    *kept = (struct pgb_kept){0};
}

uint64_t pgb_kept_writer_bytes(uint32_t columns)
{
    return columns ? (columns + 1ULL) * PGB_KEPT_BLOCK_BYTES : 0;
}

pgb_status pgb_kept_writer_open(struct pgb_kept_writer *writer, struct pgb_kept *kept,
                                const struct pgb_column *columns, uint32_t count,
                                const char *scratch, pgb_error *error)
{
    writer->kept = kept;
    PGB_TRY(PGB_NEW(kept->columns, count, error));
    kept->column_count = count;
    PGB_TRY(PGB_NEW(writer->filling, count, error));
    for (uint32_t column = 0; column < count; column++) {
        writer->filling[column].column = column;
        PGB_TRY(pgb_copy_text(&kept->columns[column].arrow_format, columns[column].arrow_format,
                              error));
        PGB_TRY(pgb_column_set(&kept->columns[column], columns[column].name,
                               columns[column].position, error));
    }
    PGB_TRY(PGB_NEW(writer->texts, pgb_kept_writer_bytes(count), error));
    return pgb_file_open_scratch(&writer->scratch, scratch, error);
}

static char *texts_of(const struct pgb_kept_writer *writer, uint32_t column)
{
    return writer->texts + (size_t)column * PGB_KEPT_BLOCK_BYTES;
}

static pgb_status end_block(struct pgb_kept_writer *writer, uint32_t column, pgb_error *error)
{
    struct pgb_kept *kept = writer->kept;
    struct pgb_kept_block *block = &writer->filling[column];
    const void *stored = pgb_encode_block(&block->block, texts_of(writer, column),
                                          texts_of(writer, kept->column_count));
    PGB_TRY(pgb_file_write(&writer->scratch, stored, block->block.stored_bytes, kept->stored_bytes,
                           error));
    PGB_TRY(pgb_grow(&kept->blocks, &kept->block_capacity, kept->block_count + 1, sizeof *block,
                     error));
    kept->blocks[kept->block_count++] = *block;
    kept->stored_bytes += block->block.stored_bytes;
    *block = (struct pgb_kept_block){.column = column};
    return PGB_OK;
}

pgb_status pgb_kept_writer_add(struct pgb_kept_writer *writer, uint32_t column, const char *text,
                               size_t length, pgb_error *error)
{
    struct pgb_kept_block *block = &writer->filling[column];
    const size_t bytes = text ? length + 2 : 1;
    if (block->block.decoded_bytes + bytes > PGB_KEPT_BLOCK_BYTES)
        PGB_TRY(end_block(writer, column, error));
    char *cell = texts_of(writer, column) + block->block.decoded_bytes;
    if (text) {
        cell[0] = NOT_NULL;
        memcpy(cell + 1, text, length);
    }
    cell[bytes - 1] = '\0';
    block->block.decoded_bytes += (uint32_t)bytes;
    block->rows++;
    return PGB_OK;
}

pgb_status pgb_kept_writer_finish(struct pgb_kept_writer *writer, const struct pgb_file *file,
                                  uint64_t offset, pgb_error *error)
{
    if (!writer->kept)
        return PGB_OK;
    for (uint32_t column = 0; column < writer->kept->column_count; column++)
        if (writer->filling[column].rows > 0) /* a shard may have no rows */
            PGB_TRY(end_block(writer, column, error));
    const uint64_t total = writer->kept->stored_bytes;
    for (uint64_t done = 0; done < total; done += PGB_KEPT_BLOCK_BYTES) {
        const size_t bytes = pgb_min(PGB_KEPT_BLOCK_BYTES, total - done);
        PGB_TRY(pgb_file_read(&writer->scratch, writer->texts, bytes, done, error));
        PGB_TRY(pgb_file_write(file, writer->texts, bytes, offset + done, error));
    }
    return PGB_OK;
}

void pgb_kept_writer_close(struct pgb_kept_writer *writer)
{
    pgb_file_close(&writer->scratch);
    free(writer->filling);
    free(writer->texts);
    *writer = (struct pgb_kept_writer){0};
}

/* Moves to the column's next block, and returns it. The index has been checked to have one. */
static struct pgb_kept_block find_block(struct pgb_kept_reader *reader)
{
    const struct pgb_kept_block *blocks = reader->file->kept.blocks;
    while (blocks[reader->next_block].column != reader->column)
        reader->next_offset += blocks[reader->next_block++].block.stored_bytes;
    return blocks[reader->next_block];
}

static void pass_block(struct pgb_kept_reader *reader)
{
    reader->next_offset += reader->file->kept.blocks[reader->next_block++].block.stored_bytes;
}

/* Returns what is wrong with a decoded block, or NULL. */
static const char *check_cells(const char *texts, struct pgb_kept_block block)
{
    const char *end = texts + block.block.decoded_bytes;
    uint32_t cells = 0;
    for (; end[-1] == '\0' && texts < end; texts += strlen(texts) + 1, cells++)
        if (*texts && *texts != NOT_NULL)
            return "a cell starts with an unknown byte";
    return cells == block.rows ? NULL : "a block has the wrong number of cells";
}

static pgb_status read_block(struct pgb_kept_reader *reader, pgb_error *error)
{
    const struct pgb_pagefile *file = reader->file;
    const struct pgb_kept_block block = find_block(reader);
    const uint64_t skipped = reader->next_offset % PGB_SECTOR_BYTES;
    uint8_t *staging = reader->memory;
    char *texts = (char *)staging + PGB_KEPT_READER_BYTES - PGB_KEPT_BLOCK_BYTES;
    PGB_TRY(pgb_file_read(&file->file, staging,
                          pgb_round_up(skipped + block.block.stored_bytes, PGB_SECTOR_BYTES),
                          reader->next_offset - skipped, error));
    const char *flaw = pgb_decode_block(block.block, staging + skipped, (uint8_t *)texts);
    if (!flaw)
        flaw = check_cells(texts, block);
    if (flaw) {
        const struct pgb_column column = file->kept.columns[reader->column];
        PGB_TRY(pgb_check_unchanged(file->file.descriptor, file->stamp, file->file.name, error));
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s: the kept column %u (%.64s) is damaged (%s); copy or pack the file again",
            file->file.name, column.position, column.name ? column.name : "unnamed", flaw);
    }
    pass_block(reader);
    reader->cell = texts;
    reader->cells_left = block.rows;
    return PGB_OK;
}

pgb_status pgb_kept_reader_open(struct pgb_kept_reader *reader, const struct pgb_pagefile *file,
                                uint32_t column, uint64_t first_row, pgb_error *error)
{
    *reader = (struct pgb_kept_reader){
        .file = file, .column = column, .next_offset = file->pages_offset + file->pages_bytes};
    PGB_TRY(pgb_system_allocate(PGB_KEPT_READER_BYTES, &reader->memory, error));
    if (first_row >= file->rows)
        return PGB_OK;
    for (; find_block(reader).rows <= first_row; pass_block(reader))
        first_row -= find_block(reader).rows;
    for (const char *text = NULL; first_row > 0; first_row--)
        PGB_TRY(pgb_read_kept_cell(reader, &text, error));
    return PGB_OK;
}

pgb_status pgb_read_kept_cell(struct pgb_kept_reader *reader, const char **text, pgb_error *error)
{
    if (reader->cells_left == 0)
        PGB_TRY(read_block(reader, error));
    *text = *reader->cell ? reader->cell + 1 : NULL;
    reader->cell += strlen(reader->cell) + 1;
    reader->cells_left--;
    return PGB_OK;
}

void pgb_kept_reader_close(struct pgb_kept_reader *reader)
{
    free(reader->memory);
    reader->memory = NULL;
}
