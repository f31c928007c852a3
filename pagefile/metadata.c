/* Reads and writes a page file's preamble, and the checksummed header and index it points to. */
#include "pagefile/metadata.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they are stored");

/* As in PNG, the high bit and the line ends reveal a file corrupted by a text-mode transfer. */
static const char MAGIC[8] = "\x89PGB\r\n\x1a\n";

struct extent {
    uint64_t offset;
    uint64_t bytes;
    uint64_t checksum;
};

struct preamble {
    char magic[8];
    uint64_t version;
    struct extent header;
    struct extent index;
    uint64_t checksum; /* XXH3 hash of the fields above */
};

typedef void part_fn(struct pgb_serializer *io, struct pgb_pagefile *pagefile);

static uint64_t measure(part_fn *part, struct pgb_pagefile *pagefile)
{
    struct pgb_serializer io = {0};
    part(&io, pagefile);
    return io.at;
}

static uint64_t preamble_checksum(const struct preamble *preamble)
{
    return XXH3_64bits(preamble, offsetof(struct preamble, checksum));
}

uint64_t pgb_metadata_pages_offset(struct pgb_pagefile *pagefile)
{
    return pgb_round_up(sizeof(struct preamble) + measure(pgb_visit_header, pagefile),
                        PGB_SECTOR_BYTES);
}

static uint64_t index_offset(const struct pgb_pagefile *pagefile)
{
    return pagefile->pages_offset + pagefile->pages_bytes +
           pgb_round_up(pagefile->kept.stored_bytes, PGB_SECTOR_BYTES);
}

static pgb_status write_part(part_fn *part, struct pgb_pagefile *pagefile,
                             const struct pgb_file *file, struct extent *extent, pgb_error *error)
{
    struct pgb_serializer io = {.size = measure(part, pagefile)};
    PGB_TRY(PGB_NEW(io.bytes, io.size, error));
    part(&io, pagefile);
    extent->bytes = io.size;
    extent->checksum = XXH3_64bits(io.bytes, io.size);
    const pgb_status status =
        io.status == PGB_OK
            ? pgb_file_write(file, io.bytes, io.size, extent->offset, error)
            : PGB_FAIL(error, io.status, "%s exceeds the page file format's limits", file->name);
    free(io.bytes);
    return status;
}

pgb_status pgb_metadata_write(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                              pgb_error *error)
{
    struct preamble preamble = {
        .version = PGB_PAGEFILE_VERSION,
        .header.offset = sizeof preamble,
        .index.offset = index_offset(pagefile),
    };
    memcpy(preamble.magic, MAGIC, sizeof MAGIC);
    PGB_TRY(write_part(pgb_visit_header, pagefile, file, &preamble.header, error));
    PGB_TRY(write_part(pgb_visit_index, pagefile, file, &preamble.index, error));
    preamble.checksum = preamble_checksum(&preamble);
    return pgb_file_write(file, &preamble, sizeof preamble, 0, error);
}

static pgb_status fail_damaged(const struct pgb_pagefile *pagefile, const char *part,
                               pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s: the %s is damaged; copy or pack the file again",
                    pagefile->file.name, part);
}

static pgb_status read_part(part_fn *part, const char *name, struct pgb_pagefile *pagefile,
                            struct extent extent, pgb_error *error)
{
    const uint64_t file_bytes = (uint64_t)pagefile->stamp.bytes;
    if (extent.offset > file_bytes || extent.bytes > file_bytes - extent.offset)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is cut short: its %s is missing; copy or pack the file again",
                        pagefile->file.name, name);

    struct pgb_serializer io = {
        .reading = true, .is_version_1 = pagefile->version == 1, .size = extent.bytes};
    PGB_TRY(PGB_NEW(io.bytes, io.size, error));
    pgb_status status = pgb_file_read(&pagefile->file, io.bytes, io.size, extent.offset, error);
    if (status == PGB_OK) {
        if (pgb_require(&io, XXH3_64bits(io.bytes, io.size) == extent.checksum))
            part(&io, pagefile);
        if (!pgb_require(&io, io.at == io.size))
            status = io.status == PGB_ERROR_MEMORY ? PGB_OUT_OF_MEMORY(error)
                                                   : fail_damaged(pagefile, name, error);
    }
    free(io.bytes);
    return status;
}

/* Sets `*found` to whether the file starts with MAGIC. A file that is too short is not an error. */
static pgb_status find_magic(const struct pgb_file *file, bool *found, pgb_error *error)
{
    char start[sizeof MAGIC] = "";
    if (pgb_stamp_of(file->descriptor).bytes >= (int64_t)sizeof start)
        PGB_TRY(pgb_file_read(file, start, sizeof start, 0, error));
    *found = memcmp(start, MAGIC, sizeof MAGIC) == 0;
    return PGB_OK;
}

pgb_status pgb_is_pagefile(const char *path, bool *is, pgb_error *error)
{
    struct stat info;
    *is = false;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return PGB_OK;
    struct pgb_file file = {0};
    PGB_TRY(pgb_file_open(&file, path, error));
    const pgb_status status = find_magic(&file, is, error);
    pgb_file_close(&file);
    return status;
}

pgb_status pgb_metadata_read(struct pgb_pagefile *pagefile, pgb_error *error)
{
    const struct pgb_file *file = &pagefile->file;
    pagefile->stamp = pgb_stamp_of(file->descriptor);
    struct stat info;
    bool has_magic = false;
    if (fstat(file->descriptor, &info) == 0 && S_ISDIR(info.st_mode))
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s is a folder; name a page file in it",
                        file->name);
    PGB_TRY(find_magic(file, &has_magic, error));
    if (!has_magic)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is not a page file; make one with 'pageboost pack'", file->name);
    struct preamble preamble;
    PGB_TRY(pgb_file_read(file, &preamble, sizeof preamble, 0, error));
    if (preamble.checksum != preamble_checksum(&preamble))
        return fail_damaged(pagefile, "preamble", error);
    if (preamble.version < 1 || preamble.version > PGB_PAGEFILE_VERSION)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has page format %" PRIu64 ", and this pageboost reads %d; upgrade it",
                        file->name, preamble.version, PGB_PAGEFILE_VERSION);
    pagefile->version = (uint32_t)preamble.version;
    PGB_TRY(read_part(pgb_visit_header, "header", pagefile, preamble.header, error));
    pagefile->pages_offset =
        pgb_round_up(preamble.header.offset + preamble.header.bytes, PGB_SECTOR_BYTES);
    PGB_TRY(read_part(pgb_visit_index, "index", pagefile, preamble.index, error));
    if (index_offset(pagefile) != preamble.index.offset)
        return fail_damaged(pagefile, "index", error);
    return PGB_OK;
}

/* The visitors need a mutable struct but change nothing when writing, so a shallow copy is safe. */
pgb_status pgb_pagefile_serialize(const struct pgb_pagefile *pagefile, void **bytes,
                                  uint64_t *count, pgb_error *error)
{
    struct pgb_pagefile copy = *pagefile;
    struct pgb_serializer io = {.size = measure(pgb_visit_all, &copy)};
    PGB_TRY(PGB_NEW(io.bytes, io.size, error));
    pgb_visit_all(&io, &copy);
    *bytes = io.bytes;
    *count = io.size;
    return PGB_OK;
}

pgb_status pgb_pagefile_deserialize(struct pgb_pagefile *pagefile, void *bytes, uint64_t count,
                                    pgb_error *error)
{
    struct pgb_serializer io = {.reading = true, .bytes = bytes, .size = count};
    pagefile->file.descriptor = -1;
    pgb_visit_all(&io, pagefile);
    if (pgb_require(&io, io.at == io.size))
        return PGB_OK;
    if (io.status == PGB_ERROR_MEMORY)
        return PGB_OUT_OF_MEMORY(error);
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "cannot read the page file metadata that another process sent; run the same "
                    "version of pageboost in every process");
}
