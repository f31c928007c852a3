/* Writes a page file. The caller fills one page at a time.
 *
 * For a file on disk, all threads encode each page, and a background thread writes it while the
 * caller fills the next. A file that stays in memory has small pages, so each thread encodes a page
 * of its own, and they are not compressed. */
#ifndef PGB_PAGEFILE_WRITER_H
#define PGB_PAGEFILE_WRITER_H

#include <pthread.h>

#include "pagefile/encoder.h"

/* The message for rows that are not those which an earlier pass of the same packing counted. */
#define PGB_CHANGED_DATA                                                                           \
    "the data changed while it was being packed; run this again when nothing is writing to it"

struct pgb_writer {
    struct pgb_pagefile *pagefile;
    const struct pgb_file *file;
    struct pgb_pool *pool;
    struct pgb_encoder *encoders;
    unsigned encoder_count;
    unsigned filled; /* the encoders whose pages are waiting */
    uint64_t next_row;

    uint8_t *memory;      /* all the buffers, starting with those of the blank pages' `packed` */
    uint64_t blank_bytes; /* the size of those */

    /* The background write. Its thread owns these members until it is joined. */
    pthread_t thread;
    bool writing;
    struct pgb_page page;
    uint8_t *stored;
    struct pgb_failure failure;
};

/* Returns the memory that a writer allocates for each encoder, for pages of `page_bytes` with
 * `columns` columns. */
uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns);

/* Returns the most that a file of `rows` rows can take. The schema must be laid out. */
uint64_t pgb_writer_file_bytes(struct pgb_pagefile *pagefile, uint64_t rows, uint32_t page_rows,
                               uint64_t longest_group);

/* Starts writing pages to `file` and indexing them in `pagefile`. The schema must be laid out. With
 * more than one encoder, the file must have room in memory for all the pages. */
pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, unsigned encoders, pgb_error *error);
struct pgb_blank_page pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows);

/* Takes the blank page, in which the caller has filled the columns if `has_columns`, and otherwise
 * the rows. */
pgb_status pgb_writer_put_page(struct pgb_writer *writer, bool has_columns, pgb_error *error);

/* Waits for the last page, then writes the kept columns, unless `kept` is NULL, and the metadata.
 * `pagefile->labels` must be set. */
pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error);
void pgb_writer_close(struct pgb_writer *writer);

#endif
