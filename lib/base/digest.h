/* Incremental hashing: each function mixes a value into `digest` and returns the result.
 * Checkpoints store these hashes, so the functions must not change. */
#ifndef PGB_BASE_DIGEST_H
#define PGB_BASE_DIGEST_H

#include <xxhash.h>

#include "base/columns.h"

static inline uint64_t pgb_hash_bytes(uint64_t digest, const void *bytes, size_t count)
{
    return XXH3_64bits_withSeed(bytes, count, digest);
}

static inline uint64_t pgb_hash_number(uint64_t digest, uint64_t number)
{
    return pgb_hash_bytes(digest, &number, sizeof number);
}

static inline uint64_t pgb_hash_text(uint64_t digest, const char *text)
{
    return pgb_hash_bytes(digest, text, strlen(text));
}

static inline uint64_t pgb_hash_levels(uint64_t digest, const struct pgb_levels *levels)
{
    for (uint32_t i = 0; i < levels->count; i++)
        digest = pgb_hash_text(digest, levels->texts[i]);
    return digest;
}

#endif
