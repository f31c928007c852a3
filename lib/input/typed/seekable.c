/* An input's own file where that will do, or else a copy. */
#include "input/typed/seekable.h"

#include <string.h>
#include <sys/stat.h>

#include "input/allowance.h"

enum {
    COPY_BYTES = 1 << 14
};

static pgb_status copy(struct pgb_bytes *bytes, const struct pgb_file *file, uint64_t *length,
                       pgb_error *error)
{
    char block[COPY_BYTES];
    *length = 0;
    for (size_t count = sizeof block; count == sizeof block; *length += count) {
        PGB_TRY(pgb_bytes_read(bytes, block, sizeof block, &count, error));
        PGB_TRY(pgb_file_write(file, block, count, *length, error));
    }
    return PGB_OK;
}

pgb_status pgb_open_seekable(struct pgb_bytes *bytes, const char *scratch, struct pgb_file *file,
                             uint64_t *length, pgb_error *error)
{
    struct stat facts;
    if (!bytes->compression && strcmp(bytes->path, "-") != 0 && stat(bytes->path, &facts) == 0 &&
        S_ISREG(facts.st_mode)) {
        *length = (uint64_t)facts.st_size;
        return pgb_file_open(file, bytes->path, error);
    }
    PGB_TRY(pgb_file_open_scratch(file, scratch, error));
    pgb_file_limit_memory(file, pgb_input_spare_bytes(bytes->input) / 2);
    return copy(bytes, file, length, error);
}
