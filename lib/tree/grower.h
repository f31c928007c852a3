/* Grows one tree, level by level, from the rows of any stream: resident, sampled or in external
 * memory. Each level takes one pass over the rows. A level with more nodes than there are histogram
 * slots is grown in batches, one pass each, with the same result. */
#ifndef PGB_TREE_GROWER_H
#define PGB_TREE_GROWER_H

#include "tree/compact_page.h"
#include "tree/constraints.h"
#include "tree/eta_schedule.h"
#include "tree/reducer.h"
#include "tree/tree_buffer.h"

/* The per-row arrays that growing a tree writes. */
#define PGB_GROWER_PLANES (PGB_PLANE(GRADIENTS) | PGB_PLANE(NODES))

enum {
    PGB_MAX_REFIT_FEATURES = 64
};

/* The powers of two that gradients and hessians are multiplied by, before rounding to integers. */
struct pgb_scales {
    float gradient;
    float hessian;
    bool has_outliers; /* some scaled value exceeds 2^PGB_OUTLIER_BITS */

    /* Upper bounds on the sums of the absolute values that the scales were chosen for. */
    double gradient_sum;
    double hessian_sum;
};

/* One output of one node of a tree with vector leaves. */
struct pgb_node_output {
    float weight;
    float hessian;
};

/* What growing trees with vector leaves needs besides. */
struct pgb_vector_workspace {
    struct pgb_output_scales *scales; /* the host's copy of job.output_scales */
    struct pgb_output_sums *sums;     /* pinned copy of job.output_sums */
    struct pgb_store store;   /* a pgb_node_output for each output of the growing tree's nodes */
    uint64_t allowance_bytes; /* beyond this, the store moves to scratch */
};

/* The settings and buffers for growing trees, which last from one tree to the next. */
struct pgb_grower {
    struct pgb_backend *backend;
    const struct pgb_params *params;
    const struct pgb_schema *schema;
    struct pgb_tree_buffer *tree_buffer;
    struct pgb_constraints *constraints;
    const struct pgb_eta_schedule *eta_schedule; /* set by the owner, after pgb_grower_init */
    struct pgb_tree_shape shape;
    uint32_t outputs;      /* of the model */
    uint32_t tree_outputs; /* of one tree: 1, except with vector leaves */
    int gradient_bits;
    uint64_t own_rows;       /* the most rows of one tree that this process can hold */
    double inverse_rate;     /* rows in the data set, divided by rows that a tree is grown on */
    double mean_weight;      /* the mean row weight in the data set */
    uint64_t slots;          /* histograms held at once; the memory planner raises this */
    uint64_t partition_rows; /* rows partitioned at once; the memory planner raises this */
    struct pgb_compact_page compact_page;
    struct pgb_vector_workspace vector;
    struct pgb_reducer reducer;

    /* These three point to device memory. */
    struct pgb_histograms histograms;
    struct pgb_split_job job;
    struct pgb_magnitudes *magnitudes; /* for each output of a tree */

    /* Host arrays for one batch of nodes, with an element for each histogram slot. If trees grow on
     * the device, those with an element for each evaluated node hold a whole tree. */
    struct pgb_histogram_task *tasks;
    struct pgb_split_node *nodes;
    uint8_t *allowed;
    struct pgb_split_candidate *candidates;
    uint8_t *sets;
    double (*moments)[PGB_MOMENTS_COUNT][2];
    uint32_t *parent_slots; /* the slots of the previous level's split nodes, in node order */
    bool *slot_taken;

    struct pgb_magnitudes *counted; /* pinned copy of `magnitudes` */
    uint64_t enqueued_ahead; /* the number of a tree that the device has been given early, or 0 */
    struct pgb_scales *last_scales; /* the latest scales, by output and then by pgb_moments */
    uint16_t *categories;           /* scratch for the category list of one split */
    uint32_t *frontier;             /* scratch for the heap of splits that max_leaves needs */

    /* For a refit, each node that is evaluated records its best features in `refit_features`, at
     * its index in the model. An unused place holds PGB_NO_COLUMN. */
    uint32_t refit_feature_count; /* for each node; 0 records nothing */
    uint32_t refit_bins; /* the room for those of one node's features that have over 255 bins */
    uint32_t *refit_features;
    struct pgb_store refit_store;   /* holds `refit_features` */
    uint64_t refit_allowance_bytes; /* beyond this, the store moves to scratch */
    uint64_t refit_sums;   /* the least length of the histograms, which the refit borrows */
    double *feature_gains; /* pinned copy of job.feature_gains */
};

/* Whether the settings and the buffers' sizes let a GPU choose the splits of whole trees itself. */
bool pgb_can_grow_on_device(const struct pgb_grower *grower);

/* Sets up the grower with the minimum buffer sizes. Allocates nothing. */
void pgb_grower_init(struct pgb_grower *grower, struct pgb_constraints *constraints,
                     const struct pgb_stream *data, struct pgb_tree_buffer *tree_buffer,
                     struct pgb_tree_shape shape, const struct pgb_model *model);
void pgb_grower_declare_buffers(struct pgb_grower *grower, struct pgb_plan *plan);
void pgb_grower_grow_buffers(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts);

/* Returns an upper bound on a node's mean bytes in a model, counting its list of categories. */
uint64_t pgb_max_node_bytes(const struct pgb_grower *grower);

/* Uploads the features' layout and constraints. Call it after the plan has allocated buffers. */
void pgb_grower_start(struct pgb_grower *grower);

/* Scales lambda and min_child_weight for a sample in which a row represents `row_weight` rows.
 * Unscaled, they would let one sampled row form a leaf, and a small sample would diverge. Without
 * `uses_leaves`, a refit replaces the leaf values before any gradient is taken from them, so the
 * sample is left freer to propose splits. */
void pgb_grower_scale_penalties(struct pgb_grower *grower, double row_weight, bool uses_leaves);

/* Adds a tree for one output to the model, or with vector leaves, for all from `output` 0. The
 * first pass also applies `update`, unless NULL. */
pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_margin_update *update, uint32_t output,
                         struct pgb_model *model, pgb_error *error);

/* Chooses scales that give the largest value `bits` bits. All values must be finite.
 * With `allow_outliers`, a scale is raised further if most rows would keep too few bits. */
struct pgb_scales pgb_choose_scales(const struct pgb_magnitudes *magnitudes, int bits,
                                    bool allow_outliers);

#endif
