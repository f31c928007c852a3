/* An input's bytes. */
#include "input/bytes.h"

#include <errno.h>
#include <string.h>

enum {
    START_BYTES = 1 << 16
};

pgb_status pgb_bytes_open(struct pgb_bytes *bytes, const char *path, pgb_error *error)
{
    *bytes = (struct pgb_bytes){.path = path, .name = pgb_source_name(path)};
    bytes->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!bytes->file)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    PGB_TRY(PGB_NEW(bytes->start, START_BYTES, error));
    size_t length = 0;
    PGB_TRY(pgb_bytes_read(bytes, bytes->start, START_BYTES, &length, error));
    bytes->start_length = length;
    return PGB_OK;
}

pgb_status pgb_bytes_read(struct pgb_bytes *bytes, void *into, size_t wanted, size_t *length,
                          pgb_error *error)
{
    const size_t kept = pgb_min(wanted, bytes->start_length - bytes->start_read);
    memmove(into, bytes->start + bytes->start_read, kept);
    bytes->start_read += kept;
    *length = kept + fread((char *)into + kept, 1, wanted - kept, bytes->file);
    return ferror(bytes->file) ? PGB_FAIL_SYSTEM(error, errno, "read", bytes->name) : PGB_OK;
}

void pgb_bytes_close(struct pgb_bytes *bytes)
{
    if (bytes->file && bytes->file != stdin)
        fclose(bytes->file);
    free(bytes->start);
}
