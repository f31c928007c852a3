/* The reservoir keeps the `size` rows of lowest priority among all that are offered to it.
 *
 * Rows whose priority is below a limit are appended as their pages go by. When the reservoir is
 * full, a radix selection lowers the limit, and the rows above it are evicted.
 *
 * A sample that fits on the device is one page, and is filled in place. A larger sample is filled
 * through a staging buffer, and spills to the host and to scratch.
 *
 * With several processes, each holds a little more than its even share of the sample, and the final
 * limit is selected over all of them. If a process has evicted a row that is below the final limit,
 * it doubles its share and the pass is repeated. */
#ifndef PGB_SAMPLE_RESERVOIR_H
#define PGB_SAMPLE_RESERVOIR_H

#include "stream/stream.h"

/* The per-row arrays (planes) that are copied when a row is sampled. */
#define PGB_SAMPLED_PLANES (PGB_DATA_PLANES | PGB_PLANE(MARGINS) | PGB_PLANE(PRIORITIES))

struct pgb_reservoir {
    struct pgb_backend *backend;
    uint64_t size;       /* the sample's rows, over all processes */
    bool keeps_top_rows; /* GOSS: the rows of largest gradient are kept for certain */
    uint64_t top_rows;   /* how many of the `size` rows are kept in that way */
    uint64_t own_size; /* the rows that this process keeps when it evicts; `size` if it is alone */
    uint64_t own_rows; /* the rows of the data that this process reads */
    bool has_evicted;
    struct pgb_draw draw;
    struct pgb_stream sample;
    struct pgb_rows staging;
    uint64_t batch_rows; /* how many rows are offered in one kernel call */

    /* On the device. */
    struct pgb_entry_pool pool; /* for the long rows that a draw takes, evicted or not */
    uint32_t *found;
    uint64_t *digit_counts;
    uint32_t *eviction_scratch;
};

/* Uses the minimum buffer sizes. Of `draw`, it sets only `objective`. */
void pgb_reservoir_init(struct pgb_reservoir *reservoir, const struct pgb_stream *data,
                        struct pgb_objective objective, struct pgb_tree_extent trees,
                        uint64_t size);
void pgb_reservoir_declare_buffers(struct pgb_reservoir *reservoir, struct pgb_plan *plan);

void pgb_reservoir_clear(struct pgb_reservoir *reservoir, uint64_t limit);
pgb_status pgb_reservoir_offer(struct pgb_reservoir *reservoir, const struct pgb_rows *page,
                               pgb_error *error);

/* Ends a pass; all processes must call it. Selects the `size` rows of lowest priority over all
 * processes, and sets `draw.limit` to the next priority. `complete` is false if some of those rows
 * were never taken or were evicted: the caller must then clear the reservoir and repeat the pass.
 */
pgb_status pgb_reservoir_finish(struct pgb_reservoir *reservoir, bool *complete, pgb_error *error);

#endif
