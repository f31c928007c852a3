/* Digests that are built up a value at a time. Checkpoints store some, so they cannot change. */
#ifndef PGB_BASE_DIGEST_H
#define PGB_BASE_DIGEST_H

#include <string.h>
#include <xxhash.h>

#include "base/columns.h"

static inline uint64_t pgb_fold(uint64_t digest, const void *bytes, size_t count)
{
    return XXH3_64bits_withSeed(bytes, count, digest);
}

static inline uint64_t pgb_fold_number(uint64_t digest, uint64_t number)
{
    return pgb_fold(digest, &number, sizeof number);
}

static inline uint64_t pgb_fold_text(uint64_t digest, const char *text)
{
    return pgb_fold(digest, text, strlen(text));
}

static inline uint64_t pgb_fold_levels(uint64_t digest, const struct pgb_levels *levels)
{
    for (uint32_t i = 0; i < levels->count; i++)
        digest = pgb_fold_text(digest, levels->texts[i]);
    return digest;
}

#endif
