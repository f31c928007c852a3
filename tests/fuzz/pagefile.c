/* The fuzz target for page files. Padding would waste mutations and checksums would reject them, so
 *
 *     | header | index | each block's stored bytes |
 *
 * is the input, from which a valid file is built. An input that starts with the magic number is
 * used as a whole file instead, with its metadata checksums fixed, to exercise the preamble. */
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "fuzz.h"
#include "pagefile/metadata.h"

static bool forge_blocks(struct pgb_pagefile *pagefile, const struct pgb_file *file,
                         struct pgb_serializer io)
{
    for (size_t i = 0; i < pagefile->block_count; i++) {
        struct pgb_block *block = &pagefile->blocks[i];
        if (block->stored_bytes > io.size - io.at)
            return false;
        block->checksum = XXH3_64bits(io.bytes + io.at, block->stored_bytes);
        INSIST(pgb_file_write(file, io.bytes + io.at, block->stored_bytes, block->offset, &error) ==
               PGB_OK);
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
    const bool forged = io.status == PGB_OK && forge_blocks(&pagefile, file, io);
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
