/* Reads one page at a time, with buffers of its own, for a caller that needs no prefetching. */
#ifndef PGB_PAGEFILE_LOADER_H
#define PGB_PAGEFILE_LOADER_H

#include "pagefile/reader.h"
#include "pagefile/transpose.h"

struct pgb_page_loader {
    const struct pgb_pagefile *file;
    struct pgb_reader *reader;
    struct pgb_read read;
    struct pgb_column_list list;
    void *memory;
};

uint64_t pgb_page_loader_bytes(const struct pgb_pagefile *file, unsigned threads);

/* `features` is a mask of those to read, or NULL for all. It must outlive the loader. */
pgb_status pgb_page_loader_open(struct pgb_page_loader *loader, const struct pgb_pagefile *file,
                                const uint8_t *features, unsigned threads, pgb_error *error);

/* Reads a page, and describes it for pgb_unpack_rows. It is valid until the next call. */
pgb_status pgb_load_page(struct pgb_page_loader *loader, uint64_t page, struct pgb_unpacking *job,
                         pgb_error *error);
void pgb_page_loader_close(struct pgb_page_loader *loader);

#endif
