/* Combines the work of several ranks on one level of a tree. Each has built histograms from its own
 * rows. A reduce-scatter gives it the sums over all rows for its slice of the features, it searches
 * those, and then all take the best of their splits. */
#ifndef PGB_TREE_REDUCER_H
#define PGB_TREE_REDUCER_H

#include "pagefile/schema.h"
#include "stream/plan.h"

struct pgb_reducer {
    struct pgb_backend *backend;
    uint32_t widest_bins; /* of any feature */
    uint64_t capacity; /* the sums in all the blocks of a chunk; the memory planner raises this */

    struct pgb_sum *outgoing; /* on the device */
    struct pgb_sum *staging;  /* pinned; between processes, chunks pass through it */

    /* Between the devices of one process. `outgoing` then has two buffers, which take turns. */
    struct pgb_sum *incoming;
    uint64_t *addresses; /* of each rank's outgoing buffer */
    unsigned turn;

    struct pgb_split *splits; /* for each rank, its best split of each node */
};

/* Prepares to sum histograms over the ranks of `backend->comm`, in chunks of the smallest size.
 * Allocates nothing; pgb_reducer_grow enlarges the chunks if the memory budget allows. */
void pgb_reducer_init(struct pgb_reducer *reducer, struct pgb_backend *backend,
                      const struct pgb_schema *schema);

/* `nodes` are evaluated at once, and one pass builds up to `sums` sums. */
void pgb_reducer_declare_buffers(struct pgb_reducer *reducer, struct pgb_plan *plan,
                                 uint64_t nodes);
void pgb_reducer_grow(struct pgb_reducer *reducer, struct pgb_plan *plan, uint64_t sums,
                      unsigned parts);

/* Returns how histograms of this layout are divided among the ranks. */
struct pgb_slices pgb_choose_slices(const struct pgb_reducer *reducer, struct pgb_layout layout);

/* Collective. Sets `histograms->slices`, and adds the other ranks' sums to this rank's slice of the
 * histograms that the last pass built. */
pgb_status pgb_reduce_histograms(struct pgb_reducer *reducer, struct pgb_histograms *histograms,
                                 pgb_error *error);

/* Collective. Replaces the results of searching one slice with those of searching all. The output
 * arrays of `found` must be the host's copies. */
pgb_status pgb_gather_splits(const struct pgb_reducer *reducer,
                             const struct pgb_histograms *histograms,
                             const struct pgb_split_job *found, pgb_error *error);

#endif
