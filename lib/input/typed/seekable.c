/* Gives random access to an input, by way of a copy on scratch if it is a pipe or compressed. */
#include "input/typed/typed.h"

enum {
    COPY_BYTES = 1 << 14
};

static pgb_status copy_to_file(struct pgb_bytes *bytes, const struct pgb_file *file,
                               uint64_t *length, pgb_error *error)
{
    char block[COPY_BYTES];
    *length = 0;
    for (size_t count = sizeof block; count == sizeof block; *length += count) {
        PGB_TRY(pgb_bytes_read(bytes, block, sizeof block, &count, error));
        PGB_TRY(pgb_file_write(file, block, count, *length, error));
    }
    return PGB_OK;
}

bool pgb_is_seekable(const struct pgb_bytes *bytes)
{
    return !bytes->compression && pgb_regular_file_bytes(bytes->path) > 0;
}

pgb_status pgb_open_seekable(struct pgb_bytes *bytes, const char *scratch, struct pgb_file *file,
                             uint64_t *length, pgb_error *error)
{
    if (pgb_is_seekable(bytes)) {
        *length = pgb_regular_file_bytes(bytes->path);
        return pgb_file_open(file, bytes->path, error);
    }
    PGB_TRY(pgb_file_open_scratch(file, scratch, error));
    pgb_file_limit_memory(file, pgb_input_spare_bytes(bytes->input) / 2);
    return copy_to_file(bytes, file, length, error);
}
