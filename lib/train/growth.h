/* One tree in the making, and the grower's parts: grower.c goes level by level, sums.c makes the
 * passes, nodes.c writes and prunes the tree, and variance.c measures its leaves. */
#ifndef PGB_TRAIN_GROWTH_H
#define PGB_TRAIN_GROWTH_H

#include "train/grower.h"

/* Nodes are numbered level by level, so a level is a range. */
struct pgb_growth {
    struct pgb_grower *grower;
    struct pgb_stream *stream;
    struct pgb_model *model;
    uint64_t root;
    double eta;
    double
        gain_unit;  /* of the nodes' gains until the tree is whole, so that floats can hold them */
    bool in_pieces; /* the routes hold only the paths to the nodes in hand */
    pgb_error *error;
};

static inline struct pgb_tree *pgb_growing_tree(const struct pgb_growth *growth)
{
    return &growth->model->trees[growth->model->tree_count - 1];
}

/* Sends a leaf's rows to a histogram in the next pass. */
void pgb_add_build(struct pgb_grower *grower, struct pgb_route *leaf, struct pgb_build build);

/* Applies `update`, if there is one, gives each row its pair of `moments`, and sums these into the
 * builds: all into the first, unless the routes are to be `followed`. It sets the rule's units. */
pgb_status pgb_sum_new_pairs(const struct pgb_growth *growth, const struct pgb_update *update,
                             enum pgb_moments moments, bool followed);

/* Moves the rows down the routes, and sums the pairs that they have. */
pgb_status pgb_sum_level(const struct pgb_growth *growth);

/* Completes the histograms that were built, with the other processes' sums, and those of their
 * siblings. It searches them, and fetches the grower's verdicts. */
pgb_status pgb_judge_nodes(const struct pgb_growth *growth, const struct pgb_split_job *job);

void pgb_make_leaf(const struct pgb_growth *growth, uint32_t node, uint32_t parent,
                   struct pgb_sum sum, struct pgb_range range);

/* As verdict number `place` of the last search has it. */
pgb_status pgb_make_split(const struct pgb_growth *growth, uint32_t node, uint32_t place);

/* Marks the splits that max_leaves has no room for, by negating their gains. More levels can only
 * add rivals, so what is marked stays out. The nodes from `level` to `end` are the last to split.
 */
void pgb_mark_surplus(const struct pgb_growth *growth, uint32_t level, uint32_t end);

/* Turns the marked splits among the nodes from `first` on into leaves, and closes the gaps. Their
 * children are those from `end` on. */
void pgb_prune(const struct pgb_growth *growth, uint32_t first, uint32_t end);

/* Takes the gains of the finished tree out of `gain_unit`. */
void pgb_finish_gains(const struct pgb_growth *growth);

/* Gives each leaf of the finished tree its variance. */
pgb_status pgb_measure_leaves(struct pgb_growth *growth);

#endif
