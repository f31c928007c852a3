/* Reads pages in the background. Each of a few threads keeps several block reads in flight on its
 * own io_uring, and verifies and decodes them as they land. A raw block is read straight into the
 * page's image. */
#ifndef PGB_PAGEFILE_READER_H
#define PGB_PAGEFILE_READER_H

#include "pagefile/pagefile.h"

enum {
    PGB_MAX_READ_DEPTH = 32
};

struct pgb_reader;

/* A request for one page. It must stay in place until it is awaited or the reader is freed. */
struct pgb_read {
    uint64_t page;
    uint8_t *image; /* sector-aligned */
    uint8_t *spare; /* likewise, of a joined set's `landing_bytes` */
    bool is_repeat; /* its rows have been found sound before, so the checksums will do */

    const struct pgb_pagefile *file; /* where the page lies */
    uint64_t file_page;
    const struct pgb_recoder *recoder; /* or NULL */
    uint8_t *landing;                  /* the image, or if it is to be recoded, the spare */
    struct pgb_read *next;
    uint32_t blocks_claimed;
    uint32_t blocks_done;
    bool finished;
};

/* The sector-aligned memory that compressed blocks land in, with `depth` reads in flight. */
uint64_t pgb_reader_staging_bytes(const struct pgb_pagefile *pagefile, unsigned depth);

pgb_status pgb_reader_create(const struct pgb_pagefile *pagefile, unsigned threads, unsigned depth,
                             uint8_t *staging, struct pgb_reader **reader, pgb_error *error);

/* Returns once nothing more can be written to any image. */
void pgb_reader_free(struct pgb_reader *reader);

/* Requests are served in order. After any has failed, every await fails. */
void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read);
pgb_status pgb_reader_await(struct pgb_reader *reader, struct pgb_read *read, pgb_error *error);

/* Reads, verifies and decodes one block of `page`, on this thread and with no reader. Both buffers
 * are sector-aligned, and have room for its raw bytes in whole sectors. */
pgb_status pgb_read_block(const struct pgb_pagefile *pagefile, uint64_t page,
                          const struct pgb_block *block, uint8_t *raw, uint8_t *staging,
                          pgb_error *error);

/* 0 if io_uring can be had, and otherwise the errno value that says why readers use pread. */
int pgb_reader_probe(void);

/* Bytes that have come from the file. */
uint64_t pgb_reader_bytes_read(struct pgb_reader *reader);

#endif
