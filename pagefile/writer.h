/* Writes a page file. The caller fills one page at a time.
 *
 * For a file on disk, all threads encode each page, and a background thread writes it while the
 * caller fills the next. A file that stays in memory has small pages, so each is encoded by a
 * thread of its own while the caller goes on, and they are not compressed. */
#ifndef PGB_PAGEFILE_WRITER_H
#define PGB_PAGEFILE_WRITER_H

#include <pthread.h>

#include "pagefile/encoder.h"

/* The message for rows that are not those which an earlier pass of the same packing counted. */
#define PGB_CHANGED_DATA                                                                           \
    "the data changed while it was being packed; run this again when nothing is writing to it"

struct pgb_writer;

/* The buffers for one page, and the background thread that finishes it. */
struct pgb_writer_slot {
    struct pgb_writer *writer;
    struct pgb_encoder encoder;
    uint64_t number;
    pthread_t thread;
    bool is_running;
    struct pgb_failure failure;
};

struct pgb_writer {
    struct pgb_pagefile *pagefile;
    const struct pgb_file *file;
    bool is_on_disk;
    struct pgb_writer_slot *slots; /* used in turn */
    unsigned slot_count;
    uint64_t next_page;
    uint64_t next_row;

    uint8_t *memory;      /* all the buffers, starting with those of the blank pages' `packed` */
    uint64_t blank_bytes; /* the size of those */
    uint8_t *stored;      /* the page that is being written to the disk */

    /* Threads add their pages to the index in order. The lock guards `pagefile`'s index. */
    pthread_mutex_t lock;
    pthread_cond_t indexed;
    uint64_t indexed_pages;
};

/* Returns the memory that a writer allocates for each slot, for pages of `page_bytes` with
 * `columns` columns. */
uint64_t pgb_writer_bytes(uint64_t page_bytes, uint64_t columns);

/* Returns the most that a file of `rows` rows can take. The schema must be laid out. */
uint64_t pgb_writer_file_bytes(struct pgb_pagefile *pagefile, uint64_t rows, uint32_t page_rows,
                               uint64_t longest_group);

/* Starts writing pages to `file` and indexing them in `pagefile`. The schema must be laid out. With
 * more than one slot, the file must have room in memory for all the pages. */
pgb_status pgb_writer_open(struct pgb_writer *writer, struct pgb_pagefile *pagefile,
                           const struct pgb_file *file, struct pgb_pool *pool,
                           uint32_t max_page_rows, unsigned slots, pgb_error *error);
pgb_status pgb_writer_blank_page(struct pgb_writer *writer, uint32_t rows,
                                 struct pgb_blank_page *page, pgb_error *error);

/* Takes the blank page, in which the caller has filled the columns if `has_columns`, and otherwise
 * the rows. */
pgb_status pgb_writer_put_page(struct pgb_writer *writer, bool has_columns, pgb_error *error);

/* Waits until all the pages are stored, and so the file's digests are complete. */
pgb_status pgb_writer_wait(struct pgb_writer *writer, pgb_error *error);

/* Waits for the last page, then writes the kept columns, unless `kept` is NULL, and the metadata.
 * `pagefile->labels` must be set. */
pgb_status pgb_writer_finish(struct pgb_writer *writer, struct pgb_kept_writer *kept,
                             pgb_error *error);
void pgb_writer_close(struct pgb_writer *writer);

#endif
