/* Appends blocks of arrays to a scratch file, and reads them back in order. */
#include "input/spool_file.h"

pgb_status pgb_spool_file_append(struct pgb_spool_file *spool, const struct pgb_block_array *arrays,
                                 size_t count, pgb_error *error)
{
    size_t sizes[PGB_MOST_BLOCK_ARRAYS] = {0};
    for (size_t i = 0; i < count; i++)
        sizes[i] = arrays[i].bytes;
    PGB_TRY(pgb_file_write(&spool->file, sizes, count * sizeof *sizes, spool->bytes, error));
    spool->bytes += count * sizeof *sizes;
    const uint64_t start = spool->bytes;
    for (size_t i = 0; i < count; i++) {
        PGB_TRY(pgb_file_write(&spool->file, arrays[i].data, sizes[i], spool->bytes, error));
        spool->bytes += sizes[i];
    }
    spool->most_block_bytes = pgb_max(spool->most_block_bytes, spool->bytes - start);
    return PGB_OK;
}

pgb_status pgb_spool_file_read(struct pgb_spool_file *spool, void *buffer,
                               struct pgb_block_array *arrays, size_t count, pgb_error *error)
{
    size_t sizes[PGB_MOST_BLOCK_ARRAYS];
    PGB_TRY(pgb_file_read(&spool->file, sizes, count * sizeof *sizes, spool->read_offset, error));
    const uint64_t start = spool->read_offset + count * sizeof *sizes;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        arrays[i] = (struct pgb_block_array){(char *)buffer + bytes, sizes[i]};
        bytes += sizes[i];
    }
    spool->read_offset = start + bytes;
    return pgb_file_read(&spool->file, buffer, bytes, start, error);
}
