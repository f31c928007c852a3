/* The fuzz target for page files. Padding would waste mutations and checksums would reject them, so
 *
 *     | header | index | each page's directory and blocks | kept blocks |
 *
 * is the input, from which a valid file is built. An input that starts with the magic number is
 * used as a whole file instead, with its metadata checksums fixed, to exercise the preamble and
 * version 1. */
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "fuzz.h"
#include "pagefile/directory.h"
#include "pagefile/metadata.h"

/* Fixes the checksums in a stored page's directory, and returns that of the directory. */
static uint64_t seal_page(const struct pgb_schema *schema, struct pgb_page page, uint8_t *stored)
{
    const uint64_t directory_bytes = pgb_directory_bytes(schema, page.blocks);
    uint64_t at = directory_bytes;
    for (size_t i = 0; i < page.blocks; i++) {
        struct pgb_block block;
        memcpy(&block, stored + i * sizeof block, sizeof block);
        if (block.stored_bytes > page.stored_bytes - at)
            break;
        block.checksum = XXH3_64bits(stored + at, block.stored_bytes);
        memcpy(stored + i * sizeof block, &block, sizeof block);
        at += block.stored_bytes;
    }
    return XXH3_64bits(stored, directory_bytes);
}

static bool forge_pages(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                        struct pgb_serializer io)
{
    for (struct pgb_page *page = pagefile->pages; page < pagefile->pages + pagefile->page_count;
         page++) {
        if (page->stored_bytes > io.size - io.at)
            return false;
        page->checksum = seal_page(&pagefile->schema, *page, io.bytes + io.at);
        INSIST(pgb_file_write(file, io.bytes + io.at, page->stored_bytes, page->offset, &error) ==
               PGB_OK);
        io.at += page->stored_bytes;
    }
    const struct pgb_kept *kept = &pagefile->kept;
    if (kept->stored_bytes > io.size - io.at)
        return false;
    INSIST(pgb_file_write(file, io.bytes + io.at, kept->stored_bytes,
                          pagefile->pages_offset + pagefile->pages_bytes, &error) == PGB_OK);
    for (size_t i = 0; i < kept->block_count; i++) {
        struct pgb_block *block = &kept->blocks[i].block;
        block->checksum = XXH3_64bits(io.bytes + io.at, block->stored_bytes);
        io.at += block->stored_bytes;
    }
    return true;
}

static bool forge(struct input input, const struct pgb_file *file)
{
    struct pgb_pagefile pagefile = {0};
    struct pgb_serializer io = {.reading = true, .bytes = input.bytes, .size = input.count};
    pgb_visit_header(&io, &pagefile);
    if (io.status == PGB_OK) {
        pagefile.pages_offset = pgb_metadata_pages_offset(&pagefile);
        pgb_visit_index(&io, &pagefile);
    }
    const bool forged = io.status == PGB_OK && forge_pages(&pagefile, file, io);
    INSIST(!forged || pgb_metadata_write(&pagefile, file, &error) == PGB_OK);
    pgb_pagefile_close(&pagefile);
    return forged;
}

static bool fix_checksums(struct input input, const struct pgb_file *file)
{
    uint64_t words[9];
    if (input.count < sizeof words)
        return false;
    memcpy(words, input.bytes, sizeof words);
    for (uint64_t *extent = words + 2; extent < words + 8; extent += 3)
        if (extent[0] <= input.count && extent[1] <= input.count - extent[0])
            extent[2] = XXH3_64bits(input.bytes + extent[0], extent[1]);
    words[8] = XXH3_64bits(words, 8 * sizeof *words);
    memcpy(input.bytes, words, sizeof words);
    INSIST(pgb_file_write(file, input.bytes, input.count, 0, &error) == PGB_OK);
    return true;
}

void fuzz_pagefile(struct input input)
{
    char path[] = "forged.pgb";
    const struct pgb_file file = {
        .name = path, .descriptor = open(path, O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0600)};
    const bool written = (input.bytes[0] == 0x89 ? fix_checksums : forge)(input, &file);
    close(file.descriptor);
    pgb_data *data = NULL;
    if (!written || !accepted(pgb_data_load(path, &data, &error)))
        return;
    pgb_params *params = params_of("");
    accepted(pgb_data_verify(params, data, NULL, NULL, &error));
    pgb_params_free(params);
    train_and_predict(data, path, "", input.choice);
    pgb_data_free(data);
}
