/* Writes a page file. The caller fills a page's image; its blocks are then compressed by all
 * threads, and go to disk while the caller fills the next. */
#ifndef PGB_PAGEFILE_WRITER_H
#define PGB_PAGEFILE_WRITER_H

#include <pthread.h>

#include "base/pool.h"
#include "pagefile/pagefile.h"

struct pgb_writer {
    struct pgb_pagefile *pagefile;
    const struct pgb_file *file;
    struct pgb_pool *pool;
    uint32_t blank_rows; /* of the page being filled */
    uint8_t *image;
    uint8_t *encoded[2]; /* by page parity; a block lies where it does in the image */

    /* The write in progress. It owns these until it is joined. */
    pthread_t thread;
    bool writing;
    struct pgb_block *blocks;
    uint32_t block_count;
    const uint8_t *bytes;
    pgb_status status;
    pgb_error error;
};

/* The page to fill: `rows` rows in each section. */
struct pgb_blank_page {
    uint64_t first_row;
    uint32_t rows;
    uint8_t *section[PGB_SECTION_COUNT];
};

/* The memory that a writer takes. */
uint64_t pgb_writer_bytes(const struct pgb_schema *schema, uint64_t most_page_rows);

/* `pagefile` has its schema laid out, and gains the index as pages are written to `file`. */
pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t most_page_rows, pgb_error *error);
struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows);
pgb_status pgb_writer_put_page(struct pgb_writer *writer, pgb_error *error);

/* Writes the metadata, with the label summary that the caller has put in the page file. */
pgb_status pgb_writer_finish(struct pgb_writer *writer, pgb_error *error);
void pgb_writer_close(struct pgb_writer *writer);

#endif
