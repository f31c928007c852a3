/* External memory: streams a data set through the device in batches of rows, by prefetching pages,
 * caching them on the host and the device, and spilling per-row state.
 *
 *     pgb_stream_begin(stream, reads, writes, error);
 *     while (pgb_stream_acquire(stream, &page)) {
 *         ... enqueue work on `page` ...
 *         pgb_stream_release(stream, &page);
 *     }
 *     return pgb_stream_end(stream);
 *
 * A "plane" is a per-row array. Data planes (bins, labels, ...) come from the page file, and state
 * planes (margins, gradients, ...) are written by training. The first rows are resident in the
 * device cache, and are leased as one batch. For the others, data is unpacked from a packed page,
 * and state is copied through transfer slots. The caller keeps no pointer after the release. With
 * query groups, a batch holds whole pages. */
#ifndef PGB_STREAM_STREAM_H
#define PGB_STREAM_STREAM_H

#include "stream/unpacker.h"

/* Holds the per-row state that does not fit on the device. The first `host_rows` rows of each array
 * are in pinned memory; the rest are in a scratch file, copied through the `bounce` buffer. */
struct pgb_spill {
    struct pgb_backend *backend;
    uint32_t stride[PGB_PLANE_COUNT]; /* bytes per row of each array; 0 for those not spilled */
    uint64_t rows;
    uint64_t expected_rows; /* the number of rows that are likely to be used, at most `rows` */

    /* Tunable sizes, which the memory planner grows. */
    uint64_t host_rows;
    uint64_t bounce_bytes;

    uint8_t *host[PGB_PLANE_COUNT];
    uint8_t *bounce;
    struct pgb_file file; /* stores the arrays one after another */
    uint64_t disk_bytes;  /* bytes read from and written to the file so far */
};

#define PGB_MIN_BOUNCE_BYTES (64 * PGB_KIB)

void pgb_spill_declare_buffers(struct pgb_spill *spill, struct pgb_plan *plan, const char *name);
void pgb_spill_grow(struct pgb_spill *spill, struct pgb_plan *plan, unsigned parts);

/* Creates the scratch file, if one is needed. If all rows are expected to be used, reserves the
 * disk space now, so that a full disk fails the job before any work. */
pgb_status pgb_spill_start(struct pgb_spill *spill, const char *folder, pgb_error *error);
void pgb_spill_close(struct pgb_spill *spill);

/* Copies rows [first, first + count) of one array to `device` if `queue` is PGB_UPLOAD, and
 * otherwise from `device`. Asynchronous, unless some of the rows are in the scratch file. */
pgb_status pgb_spill_move(struct pgb_spill *spill, enum pgb_queue queue, int plane, uint64_t first,
                          uint64_t count, uint8_t *device, pgb_error *error);

/* What the per-row state of a stream must have room for. It is all 0 if no tree grows on it. */
struct pgb_tree_extent {
    uint64_t depth;   /* the deepest level that rows are moved to */
    uint32_t outputs; /* of one tree: 1, except with vector leaves */
};

struct pgb_stream {
    struct pgb_backend *backend;
    const struct pgb_schema *schema;
    struct pgb_layout layout;           /* of the bins in its batches */
    struct pgb_category_map categories; /* file's category numbers to the model's; not owned */
    struct pgb_prefetcher prefetcher;   /* has no file in a sample, which is all state */
    struct pgb_unpacker unpacker;
    struct pgb_spill spill;
    struct pgb_cancel cancel;
    uint64_t capacity;
    uint64_t expected_rows; /* rows to plan memory for; a multi-process sample may exceed this */
    uint64_t rows; /* rows in a pass: the file's local rows, or the sample's current size */
    uint32_t stride[PGB_PLANE_COUNT];

    /* Tunable sizes, which the memory planner grows. */
    uint64_t slot_rows;
    uint64_t state_rows;  /* rows whose state is resident on the device */
    uint64_t state_pages; /* with query groups, determines `state_rows` in whole pages */

    uint8_t *resident[PGB_PLANE_COUNT];
    uint8_t *ring[PGB_PLANE_COUNT];
    bool filled; /* the first pass has filled the device cache */

    /* What the state planes currently hold. */
    bool has_margins;
    uint64_t trees_applied;
    bool nodes_match_last_tree; /* PGB_NODES holds each row's node in the model's last tree */

    /* Optional. Called on each batch right after its margins have been brought up to date. */
    pgb_status (*refresh)(void *context, const struct pgb_rows *batch, pgb_error *error);
    void *refresh_context;

    /* Optional. A mask of the features whose bins the next pass needs; the others are undefined in
     * its batches. Beginning a pass resets this to NULL, which means all. */
    const uint8_t *next_features;

    /* The current pass. Batches are uploaded ahead of their leases, so copies overlap compute. */
    unsigned reads;
    unsigned writes;
    uint8_t *features; /* a mask of those whose bins are read */
    uint64_t next_row; /* first row of the next batch to upload */
    uint64_t uploaded; /* batches uploaded so far */
    uint64_t leased;   /* batches leased and released so far */
    struct pgb_rows batches[PGB_MAX_LEASE_SLOTS];
    bool transfers[PGB_MAX_LEASE_SLOTS]; /* the slot's batch needs a transfer */
    bool has_transferred;
    struct pgb_page_source
        sources[PGB_MAX_LEASE_SLOTS]; /* what each slot's batch is unpacked from */
    struct pgb_page_source source;    /* that of the latest batch */
    uint64_t staged_pages;            /* pages that the pass has taken from the prefetcher */
    /* For each staging buffer, or else the host's page, how many batches must be released before it
     * can be overwritten. */
    uint64_t busy_until[PGB_MAX_STAGING_PAGES];
    pgb_status status;
    pgb_error *error;

    uint64_t passes;
    uint64_t state_link_bytes;
};

/* Whether the per-row array `plane` is read from the page file, rather than written by training. */
static inline bool pgb_stream_is_file_plane(const struct pgb_stream *stream, int plane)
{
    return stream->prefetcher.file && PGB_FED_PLANES >> plane & 1;
}

static inline uint64_t pgb_stream_resident_rows(const struct pgb_stream *stream, int plane)
{
    if (pgb_stream_is_file_plane(stream, plane))
        return pgb_pagefile_first_row(stream->prefetcher.file, stream->prefetcher.unpacked_pages);
    return stream->state_rows;
}

/* Returns the bytes copied to and from a GPU so far. */
static inline uint64_t pgb_stream_link_bytes(const struct pgb_stream *stream)
{
    return stream->state_link_bytes + stream->unpacker.link_bytes;
}

/* Initializes a stream over `file` with the minimum buffer sizes. `sample_rows` is the size of the
 * sample that is drawn from them, or 0. */
void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_objective objective,
                     struct pgb_tree_extent trees, uint64_t sample_rows);

/* Initializes an empty stream for a sample of `data`'s rows, which pgb_stream_store fills. */
void pgb_stream_init_sample(struct pgb_stream *stream, const struct pgb_stream *data,
                            uint64_t expected_rows, uint64_t capacity,
                            const uint32_t stride[PGB_PLANE_COUNT]);
void pgb_stream_declare_buffers(struct pgb_stream *stream, struct pgb_plan *plan);
void pgb_stream_grow_slots(struct pgb_stream *stream, struct pgb_plan *plan);
void pgb_stream_grow_state(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts);
void pgb_stream_grow_caches(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts);

/* Whether the data and state of all expected rows fit on the device, so a pass copies nothing. */
bool pgb_stream_is_resident(const struct pgb_stream *stream);

/* Opens the spill file and starts prefetching. Call it after pgb_plan_allocate, and close the
 * stream before the plan frees its buffers. */
pgb_status pgb_stream_start(struct pgb_stream *stream, const struct pgb_params *params,
                            pgb_error *error);
void pgb_stream_close(struct pgb_stream *stream);

/* Copies the arrays in `rows` into the stream's state, starting at row `first`, and waits for the
 * copy. During a pass, only rows that have already been acquired may be overwritten. */
pgb_status pgb_stream_store(struct pgb_stream *stream, uint64_t first, const struct pgb_rows *rows,
                            pgb_error *error);

/* Sets the bytes per row of the margins, and if trees are grown, of the gradients and node ids. */
void pgb_set_state_strides(uint32_t stride[PGB_PLANE_COUNT], struct pgb_objective objective,
                           struct pgb_tree_extent trees);

/* Returns the total bytes per row of the arrays selected by the bit mask `planes`. */
uint64_t pgb_stream_row_bytes(const struct pgb_stream *stream, unsigned planes);

/* Begins a pass. `reads` and `writes` are PGB_PLANE masks of the arrays that the pass uses. An
 * array that is only in `writes` starts with undefined content. */
void pgb_stream_begin(struct pgb_stream *stream, unsigned reads, unsigned writes, pgb_error *error);

/* Leases the next batch. Returns false after the last row, or on a failure, which pgb_stream_end
 * reports. For a file, `page->first_row` counts the rows of all processes. */
bool pgb_stream_acquire(struct pgb_stream *stream, struct pgb_rows *page);

/* Ends a batch's lease once the work enqueued so far has finished, and clears `page`. */
void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page);

/* Ends a pass, and waits for the device if the pass transferred any rows. A stream whose pass
 * failed or stopped early cannot begin another. */
pgb_status pgb_stream_end(struct pgb_stream *stream);

/* Like pgb_stream_begin and pgb_stream_acquire, but each batch has its data and current margins:
 * `update` is applied to it first, unless NULL. Release and end the pass as usual. */
void pgb_stream_begin_updating(struct pgb_stream *stream, const struct pgb_margin_update *update,
                               unsigned writes, pgb_error *error);
bool pgb_stream_acquire_updated(struct pgb_stream *stream, const struct pgb_margin_update *update,
                                struct pgb_rows *page);

#endif
