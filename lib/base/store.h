/* A growing array that moves from the heap to a mapped scratch file when it outgrows its allowance.
 * From then on, only what has been touched since the last shedding takes memory. */
#ifndef PGB_BASE_STORE_H
#define PGB_BASE_STORE_H

#include "base/file.h"

/* Zeroed, it is empty. */
struct pgb_store {
    void *bytes;
    size_t capacity;
    struct pgb_file file; /* open once it has moved */
};

/* Makes room for `bytes`. Pointers into the store do not survive it. Scratch that is in memory
 * would save nothing, so then it fails in place of moving. */
pgb_status pgb_store_reserve(struct pgb_store *store, size_t bytes, uint64_t allowance_bytes,
                             const char *folder, pgb_error *error);

/* Gives memory back, and keeps the content. Any thread may call it. */
void pgb_store_shed(const struct pgb_store *store);
void pgb_store_close(struct pgb_store *store);

#endif
