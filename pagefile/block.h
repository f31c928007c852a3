/* A block: up to 1 MiB that is stored raw or as one LZ4 block, with a checksum. */
#ifndef PGB_PAGEFILE_BLOCK_H
#define PGB_PAGEFILE_BLOCK_H

#include "base/common.h"

enum {
    PGB_BLOCK_BYTES = 1 << 20
};

#define PGB_BAD_CHECKSUM "a checksum does not match"

/* A block as a page's directory or the file's index lists it. */
struct pgb_block {
    uint32_t decoded_bytes;
    uint32_t stored_bytes; /* equal to `decoded_bytes` if the block is not compressed */
    uint64_t checksum;     /* XXH3 hash of the stored bytes */
};

static inline bool pgb_block_is_possible(struct pgb_block block, uint32_t max_bytes)
{
    return block.stored_bytes >= 1 && block.stored_bytes <= block.decoded_bytes &&
           block.decoded_bytes <= max_bytes;
}

/* Given the block's decoded size, sets its other members. Returns its stored bytes: `room`, which
 * must be as large as `decoded`, if it is compressed, and otherwise `decoded`. If `room` is
 * NULL, it is not compressed. */
const void *pgb_encode_block(struct pgb_block *block, const void *decoded, void *room);

/* Verifies a block's checksum, and decompresses or copies it. Returns what is wrong, or NULL. */
const char *pgb_decode_block(struct pgb_block block, const uint8_t *stored, uint8_t *decoded);

#endif
