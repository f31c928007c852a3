/* The refit: a sample proposes trees, and all the rows decide their last splits and their leaves.
 *
 * Several rounds are grown on a sample, into `proposed`. One pass over the data then walks each row
 * through those trees in turn, adding the sample's leaf values to a copy of its margins. That gives
 * the row a gradient at every tree, which is summed in the histogram of the row's refit node. A
 * refit node is a split whose children are both leaves, or any other leaf. Its histogram has only
 * the few features that were best there on the sample, so its size does not depend on the table's
 * width. Each refit node is then split again, and the trees are rebuilt in `final` with the values,
 * covers and gains of all the rows.
 *
 * If the histograms do not all fit, further passes sum the rest, with the same result. */
#ifndef PGB_TREE_REFIT_H
#define PGB_TREE_REFIT_H

#include "objective/state.h"
#include "tree/grower.h"

/* What the refit knows of one node of a proposed tree. Sums are over all the rows. */
struct pgb_refit_node {
    struct pgb_sum total;
    struct pgb_sum left;   /* of the rows that `split` sends left */
    struct pgb_node split; /* the node's final split; `left` is 0 if it is to be a leaf */
    struct pgb_range range;
    bool is_summed; /* it is a refit node, and so gets a histogram */
};

struct pgb_refit_tree {
    /* Estimates of the sums of absolute gradients and hessians, from the sample. */
    double gradient_sum;
    double hessian_sum;
    struct pgb_scales scales; /* of the current pass */
    uint32_t first_slot;      /* of the tree's nodes in the current pass */
    uint32_t slot_count;
};

/* One kind of sum over the refit nodes of a model. It takes a pass for each batch of nodes. */
struct pgb_refit_sweep {
    const struct pgb_model *model;
    enum pgb_moments moments;
    uint32_t feature_count; /* for each node; 0 sums only the nodes' totals */
    uint64_t end_node;      /* the first node that is left for a later pass */
    uint64_t end_tree;      /* one past the last tree that has a slot in the current pass */
};

struct pgb_refit {
    struct pgb_grower *grower; /* lends its histograms and workspace; NULL without a refit */
    struct pgb_stream *data;
    /* Set if stored derivatives must be recomputed for each round, and NULL otherwise. */
    const struct pgb_objective_state *objective;
    uint64_t max_rounds;
    uint64_t max_trees;
    uint64_t max_nodes;
    uint64_t slots;      /* histograms held at once; the memory planner raises this */
    uint64_t batch_rows; /* rows that walk the trees at once; the memory planner raises this */

    struct pgb_model proposed;
    struct pgb_model final;
    struct pgb_refit_sweep sweep;

    /* On the host. */
    struct pgb_refit_tree *trees;
    struct pgb_refit_node *nodes;
    double *spreads;     /* the objective's residual spreads in each proposed round */
    uint32_t *slot_node; /* the node whose histogram is in each slot */
    uint32_t *origins;   /* for each node of the tree being rebuilt, the proposed node */
    double (*moments)[PGB_MOMENTS_COUNT][2]; /* for each final node, if variances are wanted */
    struct pgb_refit_feature *host_features;
    struct pgb_field *host_fields;
    int8_t *host_signs;

    /* On the device. The last three have an element for each cell of each slot. */
    struct pgb_tree_buffer tree_buffer;
    struct pgb_histograms histograms;
    struct pgb_rows batch;             /* the margins, gradients and slots of one batch of rows */
    struct pgb_magnitudes *magnitudes; /* for each tree */
    uint32_t *slot_ends;
    struct pgb_refit_feature *features;
    struct pgb_field *fields; /* the candidates' places in their slot, for split evaluation */
    int8_t *signs;
};

/* Roughly the memory that a refit needs for each proposed tree, apart from histograms. */
double pgb_refit_tree_bytes(const struct pgb_schema *schema, struct pgb_tree_shape shape);

/* Sets up a refit of at most `max_rounds` rounds of `model` at a time, with the minimum buffer
 * sizes, and makes `grower` record each node's best features. Allocates nothing. */
void pgb_refit_init(struct pgb_refit *refit, struct pgb_grower *grower, struct pgb_stream *data,
                    const struct pgb_model *model, uint64_t max_rounds);

/* Call this before pgb_grower_declare_buffers, whose histograms the refit borrows. */
void pgb_refit_declare_buffers(struct pgb_refit *refit, struct pgb_plan *plan);
void pgb_refit_grow_buffers(struct pgb_refit *refit, struct pgb_plan *plan, unsigned parts);

/* Returns the passes over the data that refitting one sample's trees takes. */
uint64_t pgb_refit_passes(const struct pgb_refit *refit);

/* Call this once the plan has allocated the buffers. */
pgb_status pgb_refit_start(struct pgb_refit *refit, pgb_error *error);
void pgb_refit_close(struct pgb_refit *refit);

/* Forgets the proposed trees. The next will follow the first `trees_before` of the run's model. */
void pgb_refit_clear(struct pgb_refit *refit, uint64_t trees_before);

/* Grows a tree on `sample`, and adds it to `proposed`. */
pgb_status pgb_refit_propose(struct pgb_refit *refit, struct pgb_stream *sample, uint32_t output,
                             pgb_error *error);

/* A refit is pgb_refit_begin, one pass that gives every batch of the data to pgb_refit_add_rows,
 * and pgb_refit_finish, which fills `final`. The rows' margins must hold all the trees before the
 * proposed ones. The caller may do other work in that pass, or leave it to pgb_refit_pass, which
 * first applies `update` unless that is NULL. */
void pgb_refit_begin(struct pgb_refit *refit);
void pgb_refit_add_rows(void *context, const struct pgb_rows *rows);
pgb_status pgb_refit_pass(struct pgb_refit *refit, const struct pgb_margin_update *update,
                          pgb_error *error);
pgb_status pgb_refit_finish(struct pgb_refit *refit, pgb_error *error);

/* The rest is private to lib/tree. */

/* Starts a sweep over the nodes of `model` that are marked `is_summed`, and prepares its first
 * pass.
 */
void pgb_refit_start_sweep(struct pgb_refit *refit, const struct pgb_model *model,
                           enum pgb_moments moments, uint32_t feature_count);

/* Ends a sweep whose first pass has been made. After each pass, calls `use` for each tree that has
 * histograms in it. These are then complete, and the grower's split rule has the tree's units. */
typedef pgb_status pgb_refit_use_fn(struct pgb_refit *refit, uint64_t tree, pgb_error *error);
pgb_status pgb_refit_end_sweep(struct pgb_refit *refit, pgb_refit_use_fn *use, pgb_error *error);

/* Whether a refit node of a proposed tree may get a split. A proposed leaf may, unless the tree
 * has a limit on leaves. It is never at max_depth, where its parent would be the refit node. */
bool pgb_refit_may_split(const struct pgb_refit *refit, uint64_t node);

/* Gives the grower's split rule the penalties as the user set them, and the units of `tree`. */
void pgb_refit_set_rule(const struct pgb_refit *refit, uint64_t tree);

#endif
