/* Reads pages in the background, as packed pages. Each of a few threads keeps several reads in
 * flight on its own io_uring, and verifies and decompresses the blocks as they complete. */
#ifndef PGB_PAGEFILE_READER_H
#define PGB_PAGEFILE_READER_H

#include "pagefile/directory.h"

enum {
    PGB_MAX_READ_DEPTH = 32 /* reads in flight; deeper queues gain 3% or less */
};

struct pgb_reader;

/* A request for one page. The caller sets the first four members, and keeps the struct and what it
 * points to unchanged until the request has been awaited or the reader is freed. */
struct pgb_read {
    uint64_t page;
    const uint8_t *features; /* a mask of those to read, or NULL for all */
    uint8_t *packed;         /* receives the page */
    uint8_t *workspace;      /* sector-aligned, of pgb_reader_workspace_bytes */

    const struct pgb_pagefile *file; /* the shard that holds the page */
    uint64_t file_page;
    const struct pgb_recoder *recoder; /* NULL if the page needs no conversion */
    /* Blocks are decoded to `decoded`, from which a recoder makes `recoded`, from which a view
     * makes `packed`. Without such a step, its two pointers are equal. */
    uint8_t *decoded;
    uint8_t *recoded;
    struct pgb_read *next;
    bool has_started;
    bool has_extent; /* `extent` is waiting for a thread to read it */
    struct pgb_extent extent;
    uint32_t in_flight;
    bool finished;
    struct pgb_failure failure;
};

/* Returns the size of the sector-aligned staging buffer for `depth` reads in flight. */
uint64_t pgb_reader_staging_bytes(const struct pgb_pagefile *pagefile, unsigned depth);

/* Returns the size of one request's workspace, which holds the page's directory, and the page
 * itself if it has to be converted. */
uint64_t pgb_reader_workspace_bytes(const struct pgb_pagefile *pagefile);

pgb_status pgb_reader_create(const struct pgb_pagefile *pagefile, unsigned threads, unsigned depth,
                             uint8_t *staging, struct pgb_reader **reader, pgb_error *error);

/* Stops and frees the reader. Waits for reads in flight, so that their buffers can be freed. */
void pgb_reader_free(struct pgb_reader *reader);

/* Queues a page read. Earlier requests are served first. */
void pgb_reader_request(struct pgb_reader *reader, struct pgb_read *read);
pgb_status pgb_reader_await(struct pgb_reader *reader, struct pgb_read *read, pgb_error *error);

/* Returns 0 if io_uring is available. Otherwise returns the errno value, and readers use pread. */
int pgb_reader_probe(void);

/* Returns the number of bytes read from disk so far. */
uint64_t pgb_reader_bytes_read(struct pgb_reader *reader);

#endif
