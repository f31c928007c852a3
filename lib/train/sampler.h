/* The priority sampler: in one pass, it copies exactly `size` rows into one page on the device.
 *
 * Rows below a limit on priority are appended as their pages go by. When the page fills, all but
 * the best are evicted and the limit tightens. The limit that a pass opens with is only a guess
 * that saves evictions; the rows kept are the same whatever it is. */
#ifndef PGB_TRAIN_SAMPLER_H
#define PGB_TRAIN_SAMPLER_H

#include "stream/stream.h"
#include "train/backlog.h"

struct pgb_sampler {
    struct pgb_backend *backend;
    uint32_t size;
    uint64_t seed;
    struct pgb_draw draw;
    struct pgb_rows page; /* `count` is its capacity */
    uint32_t held;
    uint64_t stride_rows; /* how many to offer at a time */
    float thresholds[2];  /* of the last two passes, the later first; 0 before there were any */

    struct pgb_backlog backlog;

    uint32_t *found;
    uint64_t *digit_counts;
    uint32_t *eviction_scratch;
};

/* The largest sample that one page can hold. */
#define PGB_MAX_SAMPLE_ROWS ((uint32_t)3 << 29)

/* `size` is at least 1 and below the rows of `data`. */
void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, enum pgb_sampler_kind kind, uint32_t size,
                      uint64_t seed);
void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan);

/* Samples `data` as it stands after `update`. `sample` is then a data set whose weights
 * make its sums unbiased. It lasts until the next draw. */
pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t round,
                            struct pgb_stream *sample, pgb_error *error);

#endif
