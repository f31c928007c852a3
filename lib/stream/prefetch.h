/* Prefetches packed pages into host memory in scan order, pass after pass. A page is in one of four
 * places, in this order in the file:
 *
 *     unpacked_pages    read once, and kept on the device as rows
 *     packed_pages      read once, and kept on the device packed
 *     host_pages        read once, and kept in the host cache packed
 *     the rest          read in every pass, and only the columns in use
 *
 * The cached pages are a fixed set, because LRU never hits on a cyclic scan. Prefetching continues
 * across the end of a pass, so that the disk works while trees are grown.
 *
 * LZ4 is decoded here, on the host. Sending it could halve the traffic again, but a kernel with a
 * warp for each 64K block decoded only 11 to 62 GB/s on an H200, whose link carries 54 GB/s. With
 * 4K blocks it reached 84 to 138 GB/s, but that is time taken from the trees' kernels, and the page
 * file would need a far larger index. */
#ifndef PGB_STREAM_PREFETCH_H
#define PGB_STREAM_PREFETCH_H

#include "pagefile/reader.h"
#include "stream/plan.h"
#include "stream/shared_scan.h"

enum {
    PGB_MAX_READ_AHEAD = 16
};

struct pgb_prefetcher {
    struct pgb_backend *backend;
    struct pgb_plan *plan; /* the plan that its buffers were declared to */
    const struct pgb_pagefile *file;
    uint64_t scratch_memory_bytes; /* size of the page file, if it is a scratch file in RAM */

    /* Optional, if `file` is a view. It reads ahead and caches for the prefetcher, which then has
     * no reader, and makes each page only when it is taken. */
    struct pgb_shared_scan *scan;

    /* Optional. Rewrites a page's labels in place each time the page is read from disk. */
    void (*relabel)(const void *context, const struct pgb_pagefile *file, void *labels,
                    uint32_t rows);
    const void *relabel_context;

    /* Tunable sizes, which the memory planner grows. The page counts may add up to more than the
     * file has, so use the functions below. */
    uint64_t unpacked_pages;
    uint64_t packed_pages;
    uint64_t host_pages;
    uint64_t read_ahead; /* pages prefetched at once */
    uint64_t read_depth; /* reads in flight */

    uint8_t *cache;
    uint64_t pinned_pages; /* cache pages pinned so far; pinning stops at the first failure */
    uint8_t *ring;         /* a buffer for each prefetched page that is not for the host cache */
    uint8_t *staging;
    uint8_t *workspaces; /* one for each prefetched page */
    uint8_t *features;   /* a mask of those that are read from the pages that are not cached */
    struct pgb_reader *reader;
    struct pgb_read reads[PGB_MAX_READ_AHEAD];
    uint64_t next_page; /* the next page to request */
    /* Running counts of page reads: returned <= taken <= requested <= returned + read_ahead. */
    uint64_t requested;
    uint64_t taken;
    uint64_t returned;
};

/* Returns how many pages are kept on the device, in either form. */
static inline uint64_t pgb_device_pages(const struct pgb_prefetcher *prefetcher)
{
    return pgb_min(prefetcher->unpacked_pages + prefetcher->packed_pages,
                   prefetcher->file->page_count);
}

/* Returns how many pages are kept on the device or the host. */
static inline uint64_t pgb_cached_pages(const struct pgb_prefetcher *prefetcher)
{
    return pgb_min(pgb_device_pages(prefetcher) + prefetcher->host_pages,
                   prefetcher->file->page_count);
}

/* Initializes the prefetcher with the minimum buffer sizes and no cached pages. */
void pgb_prefetcher_init(struct pgb_prefetcher *prefetcher, struct pgb_backend *backend,
                         const struct pgb_pagefile *file);
void pgb_prefetcher_declare_buffers(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan);
void pgb_prefetcher_grow_reads(struct pgb_prefetcher *prefetcher, struct pgb_plan *plan,
                               unsigned parts);
/* `unpacked_bytes` is the memory that all the pages would take as rows. */
void pgb_prefetcher_grow_caches(struct pgb_prefetcher *prefetcher, uint64_t unpacked_bytes,
                                struct pgb_plan *plan, unsigned parts);
pgb_status pgb_prefetcher_start(struct pgb_prefetcher *prefetcher, unsigned threads,
                                pgb_error *error);
void pgb_prefetcher_close(struct pgb_prefetcher *prefetcher);

/* Between passes, sets the mask of the features to read. Pages that were prefetched without some of
 * them are read again. */
pgb_status pgb_prefetcher_select(struct pgb_prefetcher *prefetcher, const uint8_t *features,
                                 pgb_error *error);

/* Waits for `page`, which must be next in scan order, and points `*packed` at it. The previous page
 * must have been returned. */
pgb_status pgb_prefetcher_take(struct pgb_prefetcher *prefetcher, uint64_t page,
                               const uint8_t **packed, pgb_error *error);

/* Whether a page that was read from disk is still in use. Returning it starts the next prefetch,
 * which may overwrite its buffer. */
bool pgb_prefetcher_awaits_return(const struct pgb_prefetcher *prefetcher);
void pgb_prefetcher_return(struct pgb_prefetcher *prefetcher);

#endif
