/* Holds the rows of best priority among those that it has been offered.
 *
 * Rows below a limit on priority are appended as their pages go by. When the sample fills, all but
 * the best are evicted and the limit tightens.
 *
 * A sample that fits on the device is one page, and is filled in place. Any other gets its rows
 * by way of a tray, and spills as row state does.
 *
 * In a team, each process holds a little more than its even part of the sample, and they find the
 * limit together. If one has evicted a row that was below that, it doubles its part, and the pass
 * is redone. */
#ifndef PGB_TRAIN_RESERVOIR_H
#define PGB_TRAIN_RESERVOIR_H

#include "stream/stream.h"

/* What a sampled row brings with it. */
#define PGB_SAMPLED_PLANES (PGB_DATA_PLANES | PGB_PLANE(MARGINS) | PGB_PLANE(PRIORITIES))

struct pgb_reservoir {
    struct pgb_backend *backend;
    uint64_t size;
    uint64_t top_rows; /* for GOSS, how many of those are kept for their gradients */
    uint64_t own_size; /* that this process keeps through a pass: `size`, if it is alone */
    uint64_t own_rows; /* that it is offered */
    bool has_evicted;
    struct pgb_draw draw;
    struct pgb_stream sample;
    struct pgb_rows tray;
    uint64_t stride_rows; /* how many to offer at a time */

    uint32_t *found;
    uint64_t *digit_counts;
    uint32_t *eviction_scratch;
};

/* With every knob at its least, and of the draw only its task. */
void pgb_reservoir_init(struct pgb_reservoir *reservoir, const struct pgb_stream *data,
                        struct pgb_task task, uint64_t tree_depth, uint64_t size);
void pgb_reservoir_list(struct pgb_reservoir *reservoir, struct pgb_plan *plan);

void pgb_reservoir_empty(struct pgb_reservoir *reservoir, uint64_t limit);
pgb_status pgb_reservoir_offer(struct pgb_reservoir *reservoir, const struct pgb_rows *page,
                               pgb_error *error);

/* Collective. Keeps this process's part of the `size` best rows, and makes the best one left out
 * the limit. If those are not all held, it is not `complete`, and must be emptied. */
pgb_status pgb_reservoir_finish(struct pgb_reservoir *reservoir, bool *complete, pgb_error *error);

#endif
