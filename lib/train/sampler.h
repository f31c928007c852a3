/* The priority sampler: in one pass, it copies exactly `size` rows into a stream of its own.
 *
 * Rows below a limit on priority are appended as their pages go by. When the sample fills, all but
 * the best are evicted and the limit tightens. The limit that a pass opens with is only a guess
 * that saves evictions; the rows kept are the same whatever it is.
 *
 * A sample that fits on the device is one page, and is filled in place. Any other gets its rows
 * by way of a tray, and spills as row state does. */
#ifndef PGB_TRAIN_SAMPLER_H
#define PGB_TRAIN_SAMPLER_H

#include "stream/stream.h"
#include "train/backlog.h"

/* What a sampled row brings with it. */
#define PGB_SAMPLED_PLANES (PGB_DATA_PLANES | PGB_PLANE(MARGINS) | PGB_PLANE(PRIORITIES))

struct pgb_sampler {
    struct pgb_backend *backend;
    uint64_t size;
    uint64_t seed;
    struct pgb_draw draw;
    struct pgb_stream sample;
    struct pgb_rows tray;
    uint64_t stride_rows; /* how many to offer at a time */
    float thresholds[2];  /* of the last two passes, the later first; 0 before there were any */

    struct pgb_backlog backlog;

    uint32_t *found;
    uint64_t *digit_counts;
    uint32_t *eviction_scratch;
};

/* With every knob at its least. `size` is at least 1 and below the rows of `data`. */
void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, uint64_t tree_depth, enum pgb_sampler_kind kind,
                      uint64_t size, uint64_t seed);
void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan);

/* Samples `data` as it stands after `update`. Until the next draw, `sample` is then a data set
 * whose weights make its sums unbiased. `draw` numbers it among the model's. */
pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t draw, pgb_error *error);

#endif
