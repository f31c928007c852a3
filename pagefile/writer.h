/* Writes a page file. The caller fills one page of rows at a time. The thread pool packs and
 * compresses the page, and a background thread writes it while the caller fills the next. */
#ifndef PGB_PAGEFILE_WRITER_H
#define PGB_PAGEFILE_WRITER_H

#include <pthread.h>

#include "base/pool.h"
#include "pagefile/directory.h"

/* The buffers that the caller fills for one page: `rows` rows in each section. */
struct pgb_blank_page {
    uint64_t first_row;
    uint32_t rows;
    uint8_t *section[PGB_SECTION_COUNT]; /* the bins are rows of pgb_column_layout */
    /* The sparse rows, if the schema has any: where each row's entries start, and then their end.
     */
    uint32_t *offsets;
    uint32_t *entries;
};

struct pgb_writer {
    struct pgb_pagefile *pagefile;
    const struct pgb_file *file;
    struct pgb_pool *pool;
    struct pgb_blank_page blank; /* the page being filled */
    struct pgb_column_list list;
    struct pgb_block *blocks;
    struct pgb_block_cursor *block_starts;

    /* A page goes back and forth between two buffers:
     *
     *     first:   rows                    packed page
     *     second:        plain columns                   compressed blocks */
    uint8_t *first;
    uint8_t *second;

    /* The background write. Its thread owns these members until it is joined. */
    pthread_t thread;
    bool writing;
    struct pgb_page page;
    uint8_t *stored;
    struct pgb_failure failure;
};

/* Returns the memory that a writer allocates, for pages of `page_bytes` with `columns` columns. */
uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns);

/* Starts writing pages to `file` and indexing them in `pagefile`. The schema must be laid out. */
pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, pgb_error *error);
struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows);
pgb_status pgb_writer_put_page(struct pgb_writer *writer, pgb_error *error);

/* Waits for the last page, then writes the kept columns, unless `kept` is NULL, and the metadata.
 * `pagefile->labels` must be set. */
pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error);
void pgb_writer_close(struct pgb_writer *writer);

#endif
