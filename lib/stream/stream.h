/* A data set that is only ever borrowed, a run of rows at a time:
 *
 *     pgb_stream_begin(stream, reads, writes, error);
 *     while (pgb_stream_acquire(stream, &page)) {
 *         ... enqueue work on `page` ...
 *         pgb_stream_release(stream, &page);
 *     }
 *     return pgb_stream_end(stream);
 *
 * A prefix of the rows is resident: it lies on the device, plane by plane, and is lent as one run.
 * The other rows pass through a ring of slots, their data coming from the feed and their state
 * from the spill. The borrower cannot tell which, and keeps no pointer past the release. If the
 * rows have query groups, a run is whole pages, and so whole groups. */
#ifndef PGB_STREAM_STREAM_H
#define PGB_STREAM_STREAM_H

#include "stream/feed.h"
#include "stream/spill.h"

struct pgb_stream {
    struct pgb_backend *backend;
    const struct pgb_schema *schema;
    struct pgb_category_map categories; /* from the schema's to the model's; borrowed */
    struct pgb_feed feed;               /* has no file in a sample, where every plane is state */
    struct pgb_spill spill;
    struct pgb_cancel cancel;
    uint64_t capacity;
    uint64_t usual_rows; /* that memory is planned for; a team's sample can have more */
    uint64_t rows; /* that a pass lends: this process's of a file, or as many as a sample holds */
    uint32_t stride[PGB_PLANE_COUNT];

    /* The planner's knobs, beside the feed's and the spill's. */
    uint64_t slot_rows;
    uint64_t state_rows;  /* resident */
    uint64_t state_pages; /* which sets that, if the rows have groups */

    uint8_t *resident[PGB_PLANE_COUNT];
    uint8_t *ring[PGB_PLANE_COUNT];
    bool filled; /* the resident data has arrived */

    /* How far the state has come. */
    bool has_margins;
    uint64_t trees_applied;
    bool stands_in_last_tree; /* the nodes are those of the model's last tree */

    /* If it is set, it is given each run whose margins have just become current, with its data. */
    pgb_status (*refresh)(void *context, const struct pgb_rows *run, pgb_error *error);
    void *refresh_context;

    /* The pass under way. Runs are staged ahead of their loans, so that copying overlaps work. */
    unsigned reads;
    unsigned writes;
    struct pgb_sieve sieve; /* may be set after `begin`: bins then come only for rows that pass */
    uint64_t next_row;      /* to stage */
    uint64_t staged;
    uint64_t lent;
    struct pgb_rows runs[PGB_MAX_LEASE_SLOTS];
    bool moves[PGB_MAX_LEASE_SLOTS]; /* the run is not all resident */
    bool has_moved;
    uint64_t page; /* whose image is held */
    const uint8_t *image;
    pgb_status status;
    pgb_error *error;

    uint64_t passes;
    uint64_t link_bytes;
};

/* Whether a plane comes from the page file. The others are state. */
static inline bool pgb_stream_is_fed(const struct pgb_stream *stream, int plane)
{
    return stream->feed.file && PGB_FED_PLANES >> plane & 1;
}

static inline uint64_t pgb_stream_resident_rows(const struct pgb_stream *stream, int plane)
{
    if (pgb_stream_is_fed(stream, plane))
        return pgb_pagefile_first_row(stream->feed.file, stream->feed.device_pages);
    return stream->state_rows;
}

/* With every knob at its least. `tree_depth` is the most that trees grown on these rows can have,
 * or 0 if none are. */
void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_task task, uint64_t tree_depth);

/* Likewise for a sample of `data`, which starts empty and is filled by pgb_stream_store. */
void pgb_stream_init_sample(struct pgb_stream *stream, const struct pgb_stream *data,
                            uint64_t usual_rows, uint64_t capacity,
                            const uint32_t stride[PGB_PLANE_COUNT]);
void pgb_stream_list(struct pgb_stream *stream, struct pgb_plan *plan);
void pgb_stream_widen_slots(struct pgb_stream *stream, struct pgb_plan *plan);
void pgb_stream_widen_state(struct pgb_stream *stream, struct pgb_plan *plan, unsigned parts);

/* Whether every usual row's state, and its data too, is on the device. */
bool pgb_stream_is_resident(const struct pgb_stream *stream);

/* Once its memory is there. It must be closed before that is freed. */
pgb_status pgb_stream_start(struct pgb_stream *stream, const struct pgb_params *params,
                            pgb_error *error);
void pgb_stream_close(struct pgb_stream *stream);

/* Copies the planes that `rows` has over the state from row `first` on, and waits for that. During
 * a pass, only rows that have been lent can be stored to. */
pgb_status pgb_stream_store(struct pgb_stream *stream, uint64_t first, const struct pgb_rows *rows,
                            pgb_error *error);

/* Sets the margins' stride, and with a `tree_depth` those of the gradients and nodes too. */
void pgb_set_state_strides(uint32_t stride[PGB_PLANE_COUNT], struct pgb_task task,
                           uint64_t tree_depth);

/* The bytes a row of a mask of the stream's planes. */
uint64_t pgb_stream_row_bytes(const struct pgb_stream *stream, unsigned planes);

/* `reads` and `writes` are masks of planes. A plane that is only written arrives undefined. */
void pgb_stream_begin(struct pgb_stream *stream, unsigned reads, unsigned writes, pgb_error *error);

/* False after the last row, or after a failure, which pgb_stream_end then returns. A file's rows
 * are lent under their numbers in the whole data set. */
bool pgb_stream_acquire(struct pgb_stream *stream, struct pgb_rows *page);

/* The loan ends when the work enqueued so far has finished. Clears `page`. */
void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page);

/* Waits for the pass's work, unless all of that is on PGB_COMPUTE. A stream whose pass failed or
 * was cut short cannot begin another. */
pgb_status pgb_stream_end(struct pgb_stream *stream);

#endif
