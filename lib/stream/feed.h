/* The host side of a stream: page images in scan order, pass after pass.
 *
 *     pages:  | device_pages      | host_pages         | the rest            |
 *             | through the ring, | into the cache,    | through the ring,   |
 *             | on the first pass | on the first pass  | on every pass       |
 *
 * The cached pages are a fixed set, because LRU never hits on a cyclic scan. Reading runs ahead
 * across the end of a pass, so the disk works while trees are grown. */
#ifndef PGB_STREAM_FEED_H
#define PGB_STREAM_FEED_H

#include "pagefile/reader.h"
#include "stream/plan.h"

enum {
    PGB_MAX_READ_AHEAD = 16
};

struct pgb_feed {
    struct pgb_backend *backend;
    struct pgb_plan *plan; /* that has listed it */
    const struct pgb_pagefile *file;
    uint64_t image_bytes;
    uint64_t scratch_memory_bytes; /* of a table that was packed to scratch in memory */

    /* If it is set, each page's labels go through it once, as they come from the disk. */
    void (*relabel)(const void *context, const struct pgb_pagefile *file, void *labels,
                    uint32_t rows);
    const void *relabel_context;

    /* The planner's knobs. */
    uint64_t device_pages;
    uint64_t host_pages;
    uint64_t read_ahead; /* pages */
    uint64_t read_depth; /* blocks */

    uint8_t *cache;
    uint64_t pinned_pages; /* the cache's first: each is pinned as it arrives, until one fails */
    uint8_t *ring;
    uint8_t *staging;
    uint8_t *landing; /* for each read ahead, if pages are recoded */
    struct pgb_reader *reader;
    struct pgb_read reads[PGB_MAX_READ_AHEAD];
    uint64_t next_page; /* to request */
    /* Counts of reads: returned <= taken <= requested <= returned + read_ahead. */
    uint64_t requested;
    uint64_t taken;
    uint64_t returned;
};

/* With every knob at its least. */
void pgb_feed_init(struct pgb_feed *feed, struct pgb_backend *backend,
                   const struct pgb_pagefile *file);
void pgb_feed_list(struct pgb_feed *feed, struct pgb_plan *plan);
void pgb_feed_widen_reads(struct pgb_feed *feed, struct pgb_plan *plan, unsigned parts);
pgb_status pgb_feed_start(struct pgb_feed *feed, unsigned threads, pgb_error *error);
void pgb_feed_close(struct pgb_feed *feed);

/* Lends the image of the next page in the order above. The last one must have been returned. */
pgb_status pgb_feed_take(struct pgb_feed *feed, uint64_t page, const uint8_t **image,
                         pgb_error *error);

/* Whether returning the lent image lets another read begin, perhaps into the same memory. */
bool pgb_feed_awaits_return(const struct pgb_feed *feed);
void pgb_feed_return(struct pgb_feed *feed);

#endif
