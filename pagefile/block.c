/* Compresses and checksums blocks. */
#include "pagefile/block.h"

#include <lz4.h>
#include <xxhash.h>

/* A block stays raw, which is faster to read, unless LZ4 saves a sixteenth of it. */
const void *pgb_encode_block(struct pgb_block *block, const void *decoded, void *room)
{
    const int size = (int)block->decoded_bytes;
    const int bytes = room ? LZ4_compress_default(decoded, room, size, size / 16 * 15) : 0;
    const void *stored = bytes ? room : decoded;
    block->stored_bytes = (uint32_t)(bytes ? bytes : size);
    block->checksum = XXH3_64bits(stored, block->stored_bytes);
    return stored;
}

const char *pgb_decode_block(struct pgb_block block, const uint8_t *stored, uint8_t *decoded)
{
    if (XXH3_64bits(stored, block.stored_bytes) != block.checksum)
        return PGB_BAD_CHECKSUM;
    if (block.stored_bytes == block.decoded_bytes)
        memcpy(decoded, stored, block.decoded_bytes);
    else if (LZ4_decompress_safe((const char *)stored, (char *)decoded, (int)block.stored_bytes,
                                 (int)block.decoded_bytes) != (int)block.decoded_bytes)
        return "a block does not decode";
    return NULL;
}
