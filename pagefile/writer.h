/* Writes a page file. The caller fills one page at a time. The thread pool compresses the page's
 * blocks, and a background thread writes them while the caller fills the next page. */
#ifndef PGB_PAGEFILE_WRITER_H
#define PGB_PAGEFILE_WRITER_H

#include <pthread.h>

#include "base/pool.h"
#include "pagefile/pagefile.h"

struct pgb_writer {
    struct pgb_pagefile *pagefile;
    const struct pgb_file *file;
    struct pgb_pool *pool;
    uint32_t blank_rows; /* row count of the page being filled */
    uint8_t *image;
    uint8_t *encoded[2]; /* double buffer of stored blocks, each at its offset in `image` */

    /* The background write. Its thread owns these members until it is joined. */
    pthread_t thread;
    bool writing;
    struct pgb_block *blocks;
    uint32_t block_count;
    const uint8_t *bytes;
    struct pgb_failure failure;
};

/* The buffers that the caller fills for one page: `rows` rows in each section. */
struct pgb_blank_page {
    uint64_t first_row;
    uint32_t rows;
    uint8_t *section[PGB_SECTION_COUNT];
};

/* Returns the memory that a writer allocates: the page being filled and two encoded pages. */
uint64_t pgb_writer_bytes(const struct pgb_schema *schema, uint64_t max_page_rows);

/* Starts writing pages to `file` and indexing them in `pagefile`. The schema must be laid out. */
pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, pgb_error *error);
struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows);
pgb_status pgb_writer_put_page(struct pgb_writer *writer, pgb_error *error);

/* Waits for the last page, then writes the metadata. `pagefile->labels` must be set. */
pgb_status pgb_writer_finish(struct pgb_writer *writer, pgb_error *error);
void pgb_writer_close(struct pgb_writer *writer);

#endif
