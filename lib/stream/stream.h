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
 * from pinned memory. The borrower cannot tell which, and keeps no pointer past the release. */
#ifndef PGB_STREAM_STREAM_H
#define PGB_STREAM_STREAM_H

#include "stream/feed.h"

struct pgb_stream {
    struct pgb_backend *backend;
    struct pgb_feed feed; /* has no file if the stream is one page that someone else owns */
    uint64_t rows;
    uint32_t stride[PGB_PLANE_COUNT];

    /* The planner's knobs, beside the feed's. */
    uint64_t slot_rows;
    uint64_t state_rows; /* resident */

    uint8_t *resident[PGB_PLANE_COUNT];
    uint8_t *ring[PGB_PLANE_COUNT];
    uint8_t *spilled[PGB_PLANE_COUNT];
    bool filled; /* the resident data has arrived */

    /* The pass under way. Runs are staged ahead of their loans, so that copying overlaps work. */
    unsigned reads;
    unsigned writes;
    struct pgb_sieve sieve; /* may be set after `begin`: bins then come only for rows that pass */
    uint64_t next_row;      /* to stage */
    uint64_t staged;
    uint64_t lent;
    struct pgb_rows runs[PGB_MAX_LEASE_SLOTS];
    uint64_t page; /* whose image is held */
    const uint8_t *image;
    pgb_status status;
    pgb_error *error;

    uint64_t passes;
    uint64_t link_bytes;
};

/* With every knob at its least. `state` is a mask of the planes that go with the rows. */
void pgb_stream_init(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_pagefile *file, struct pgb_task task, unsigned state);
void pgb_stream_list(struct pgb_stream *stream, struct pgb_plan *plan);
void pgb_stream_widen_slots(struct pgb_stream *stream, struct pgb_plan *plan);

/* Makes a stream of one page that is already on the device. It needs no plan and no feed. */
void pgb_stream_wrap(struct pgb_stream *stream, struct pgb_backend *backend,
                     const struct pgb_rows *page);

/* The bytes a row of a state plane. */
uint32_t pgb_state_stride(enum pgb_plane plane, struct pgb_task task);

/* `reads` and `writes` are masks of planes. A plane that is only written arrives undefined. */
void pgb_stream_begin(struct pgb_stream *stream, unsigned reads, unsigned writes, pgb_error *error);

/* False after the last row, or after a failure, which pgb_stream_end then returns. */
bool pgb_stream_acquire(struct pgb_stream *stream, struct pgb_rows *page);

/* The loan ends when the work enqueued so far has finished. Clears `page`. */
void pgb_stream_release(struct pgb_stream *stream, struct pgb_rows *page);

/* Waits for the pass's work. A stream whose pass failed or was cut short cannot begin another. */
pgb_status pgb_stream_end(struct pgb_stream *stream);

#endif
