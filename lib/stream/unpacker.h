/* Brings packed pages to the device, and unpacks batches of rows from them. A page reaches a GPU in
 * one of three ways:
 *
 *     - whole and once, into the device's cache of packed pages;
 *     - in every pass, only the columns in use, into a staging buffer;
 *     - as rows that the host unpacks, if the GPU's budget has no room for a staging buffer.
 *
 * The CPU back end unpacks straight from the host's page. */
#ifndef PGB_STREAM_UNPACKER_H
#define PGB_STREAM_UNPACKER_H

#include "stream/prefetch.h"
#include "stream/row_layout.h"

enum {
    PGB_MAX_STAGING_PAGES = 2 /* one is uploaded while the other is unpacked */
};

/* A packed page that batches are unpacked from. */
struct pgb_page_source {
    uint64_t page;
    const uint8_t *packed; /* NULL if there is no page */
    bool is_on_device;
};

struct pgb_unpacker {
    const struct pgb_prefetcher *prefetcher;
    struct pgb_layout layout; /* of the unpacked rows */
    uint64_t staging_pages;   /* the memory planner grows this */

    uint8_t *cache;   /* the packed pages that stay on the device */
    uint8_t *staging; /* on the device */
    uint8_t *bounce;  /* pinned, for rows that the host unpacks */
    uint64_t bounce_rows;

    /* The pools for the entries of long rows: those that stay on the device, those of the one batch
     * that does not, and those in `bounce`. */
    uint32_t *resident_pool;
    uint32_t *batch_pool;
    uint32_t *bounce_pool;

    /* The columns that were last unpacked: their mask, their list, and its copy on the device. */
    uint8_t *features;
    struct pgb_page_column *columns;
    struct pgb_page_column *device_columns;
    struct pgb_column_list list;
    uint64_t link_bytes;
};

/* `slot_rows` is the most rows of a batch that is not resident. */
void pgb_unpacker_declare_buffers(struct pgb_unpacker *unpacker, struct pgb_plan *plan,
                                  uint64_t slot_rows);
void pgb_unpacker_grow(struct pgb_unpacker *unpacker, struct pgb_plan *plan);

/* Returns the number of staging buffers, which is 0 if pages are unpacked from host memory. */
uint64_t pgb_staging_buffers(const struct pgb_unpacker *unpacker);

/* Returns the page's place in the device's cache of packed pages, or NULL if it has none. */
uint8_t *pgb_unpacker_cache_entry(const struct pgb_unpacker *unpacker, uint64_t page);

/* Makes the host's page `packed` ready for unpacking the masks `planes` and `features`. Any copy is
 * enqueued on PGB_UPLOAD, to the device's cache if the page has a place there, or else to staging
 * buffer number `buffer`. */
struct pgb_page_source pgb_unpacker_upload(struct pgb_unpacker *unpacker, uint64_t page,
                                           const uint8_t *packed, unsigned planes,
                                           const uint8_t *features, uint64_t buffer);

/* Returns the bytes that a pass after the first sends to a GPU, if it reads `planes` and all
 * features.
 */
uint64_t pgb_unpacker_pass_bytes(const struct pgb_unpacker *unpacker, unsigned planes);

/* Fills the batch's planes that come from the page file, on PGB_COMPUTE. Of the bins, it fills the
 * features in the mask `features`, or all of them if that is NULL. */
pgb_status pgb_unpack_batch(struct pgb_unpacker *unpacker, struct pgb_page_source source,
                            const uint8_t *features, const struct pgb_rows *batch,
                            pgb_error *error);

#endif
