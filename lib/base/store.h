/* A growing array that moves from the heap to a memory-mapped scratch file when it exceeds its
 * memory allowance. */
#ifndef PGB_BASE_STORE_H
#define PGB_BASE_STORE_H

#include "base/file.h"

/* A zeroed struct is an empty store. */
struct pgb_store {
    void *bytes;
    size_t capacity;
    struct pgb_file file; /* open once the array has moved to scratch */
};

/* Grows the store to at least `bytes`, which invalidates pointers into it. Above `allowance_bytes`
 * the store moves to a scratch file in `folder`, or fails if that folder is itself in RAM. */
pgb_status pgb_store_reserve(struct pgb_store *store, size_t bytes, uint64_t allowance_bytes,
                             const char *folder, pgb_error *error);

/* Drops a file-backed store's resident pages. The content is kept. Thread-safe. */
void pgb_store_release_memory(const struct pgb_store *store);
void pgb_store_close(struct pgb_store *store);

#endif
