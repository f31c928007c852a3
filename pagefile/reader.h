/* Reads pages in the background. Each of a few threads keeps several block reads in flight on its
 * own io_uring, and verifies and decompresses the blocks as they complete. An uncompressed block is
 * read directly into the page's buffer. */
#ifndef PGB_PAGEFILE_READER_H
#define PGB_PAGEFILE_READER_H

#include "pagefile/pagefile.h"

enum {
    PGB_MAX_READ_DEPTH = 32 /* block reads in flight; deeper queues gain 3% or less */
};

struct pgb_reader;

/* A request for one page. The caller sets the first four members, and keeps the struct alive until
 * the request has been awaited or the reader is freed. */
struct pgb_read {
    uint64_t page;
    uint8_t *image; /* receives the decoded page; sector-aligned */
    uint8_t *spare; /* sector-aligned buffer of `join.recode_bytes`, for layout conversion */
    bool is_repeat; /* the page was validated on an earlier read, so verify only its checksums */

    const struct pgb_pagefile *file; /* the shard that holds the page */
    uint64_t file_page;
    const struct pgb_recoder *recoder; /* NULL if the page needs no layout conversion */
    uint8_t *decoded; /* where blocks are decoded: `image`, or `spare` if there is a recoder */
    struct pgb_read *next;
    uint32_t blocks_claimed;
    uint32_t blocks_done;
    bool finished;
};

/* Returns the size of the sector-aligned staging buffer for `depth` compressed blocks in flight. */
uint64_t pgb_reader_staging_bytes(const struct pgb_pagefile *pagefile, unsigned depth);

pgb_status pgb_reader_create(const struct pgb_pagefile *pagefile, unsigned threads, unsigned depth,
                             uint8_t *staging, struct pgb_reader **reader, pgb_error *error);

/* Stops and frees the reader. Waits for reads in flight, so that their buffers can be freed. */
void pgb_reader_free(struct pgb_reader *reader);

/* Queues a page read. Requests are served in order. After one fails, every later await fails. */
void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read);
pgb_status pgb_reader_await(struct pgb_reader *reader, struct pgb_read *read, pgb_error *error);

/* Reads, verifies and decodes one block of `page` into `raw`, synchronously. `raw` and `staging`
 * must be sector-aligned, and hold the block's raw size rounded up to whole sectors. */
pgb_status pgb_read_block(const struct pgb_pagefile *pagefile, uint64_t page,
                          const struct pgb_block *block, uint8_t *raw, uint8_t *staging,
                          pgb_error *error);

/* Returns 0 if io_uring is available. Otherwise returns the errno value, and readers use pread. */
int pgb_reader_probe(void);

/* Returns the number of bytes read from disk so far. */
uint64_t pgb_reader_bytes_read(struct pgb_reader *reader);

#endif
