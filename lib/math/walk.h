/* Walks a row of bins down a tree on the device, to partition rows and to update margins. */
#ifndef PGB_MATH_WALK_H
#define PGB_MATH_WALK_H

#include "math/loss.h"

enum {
    PGB_NO_TASK = UINT16_MAX
};

/* A tree node, compiled for one page file's row layout. */
struct __attribute__((aligned(16))) pgb_device_node {
    uint32_t left;    /* the left child, counted from the root; right is left + 1; 0 in a leaf */
    uint32_t operand; /* the feature's first bit or sparse entry; in a leaf, the value's bits */
    uint16_t first_right; /* the lowest bin that goes right */
    uint16_t missing_code;
    uint8_t bits; /* the width of the feature's code; 0 for a sparse feature */
    uint8_t missing_left : 1;
    uint8_t categorical : 1;
    uint16_t task; /* in a growing tree's leaf, its histogram task, or PGB_NO_TASK */
};

/* A compiled tree. If the data has categorical features, each node is followed by room for a bit
 * set, in which a category's bit is 1 if it goes right. */
struct pgb_device_tree {
    const struct pgb_device_node *nodes;
    uint32_t span; /* array elements from one node to the next */
    struct pgb_layout layout;
};

/* Trees to add to the rows' margins. The trees lie end to end, each after a header node:
 *
 *     | header | root | ... | header | root | ...
 *
 * A header's `task` is the tree's output. Its `left` is the distance to the end of its tree. */
struct pgb_margin_update {
    struct pgb_objective objective;
    struct pgb_device_tree trees;
    uint32_t node_count; /* of all the trees, with their headers */
    bool restarts;       /* first reset the margins to the rows' base margins, or to zero */
    bool resumes; /* the one new tree was grown on these rows, so walks start at their nodes */
    bool partial; /* another update must follow before the margins are current */
};

PGB_INLINE struct pgb_device_node pgb_device_leaf(float value)
{
    const struct pgb_device_node leaf = {0, pgb_float_bits(value), 0, 0, 0, 0, 0, PGB_NO_TASK};
    return leaf;
}

/* Returns a split on `field` that still lacks its threshold or its categories. */
PGB_INLINE struct pgb_device_node pgb_device_split(struct pgb_field field, uint32_t left,
                                                   bool missing_left)
{
    struct pgb_device_node split = pgb_device_leaf(0);
    split.left = left;
    split.operand = field.bins > 0 ? field.first_bit : 0;
    split.missing_code = field.bins;
    split.bits = field.bits;
    split.missing_left = missing_left;
    return split;
}

PGB_INLINE const struct pgb_device_node *pgb_device_node_at(struct pgb_device_tree tree,
                                                            size_t node)
{
    return tree.nodes + node * tree.span;
}

PGB_INLINE struct pgb_device_tree pgb_device_tree_at(struct pgb_device_tree tree, size_t node)
{
    tree.nodes = pgb_device_node_at(tree, node);
    return tree;
}

/* Returns whether the data has neither categorical nor sparse features, which is the usual case. */
PGB_INLINE bool pgb_device_tree_is_plain(struct pgb_device_tree tree)
{
    return tree.span == 1 && tree.layout.sparse_bins == 0;
}

/* Makes a plain tree's fields constants, so the compiler drops the categorical and sparse code. */
PGB_INLINE struct pgb_device_tree pgb_plain_device_tree(struct pgb_device_tree tree)
{
    tree.span = 1;
    tree.layout.sparse_bins = 0;
    return tree;
}

/* Returns the child that a row goes to, or `node` itself if it is a leaf. For a plain tree, this
 * has no data-dependent branch. */
PGB_INLINE uint32_t pgb_next_node(struct pgb_device_tree tree, uint32_t node, const uint8_t *bins)
{
    const struct pgb_device_node split = *pgb_device_node_at(tree, node);
    const uint32_t inner = split.left ? UINT32_MAX : 0;
    const uint32_t code = tree.layout.sparse_bins > 0 && inner && split.bits == 0
                              ? pgb_find_code(bins, tree.layout, split.operand, split.missing_code)
                              : pgb_read_code(bins, split.operand & inner, split.bits);
    /* The code for a missing value is above every bin, so it goes right unless missing_left. */
    const uint32_t sent_left = (code == split.missing_code) & split.missing_left;
    uint32_t right = (code >= split.first_right) & ~sent_left;
    if (tree.span > 1 && split.categorical && code < split.missing_code)
        right = pgb_read_code((const uint8_t *)(pgb_device_node_at(tree, node) + 1), code, 1);
    return ((split.left + right) & inner) | (node & ~inner);
}

/* Moves a row from `node` down to a leaf, stores its position, and returns the leaf's task. */
PGB_INLINE uint32_t pgb_row_partition_from(const struct pgb_rows *rows, uint32_t row,
                                           struct pgb_device_tree tree, uint32_t node)
{
    while (pgb_device_node_at(tree, node)->left)
        node = pgb_next_node(tree, node, pgb_row_at(rows, PGB_BINS, row));
    pgb_row_set_node(rows, row, node);
    return pgb_device_node_at(tree, node)->task;
}

/* Moves a row from its stored node down to a leaf, and returns the leaf's task. The first step is
 * unconditional, because the tree has usually grown by one level since the last pass. */
PGB_INLINE uint32_t pgb_row_partition(const struct pgb_rows *rows, uint32_t row,
                                      struct pgb_device_tree tree)
{
    const uint32_t node =
        pgb_next_node(tree, pgb_row_node(rows, row), pgb_row_at(rows, PGB_BINS, row));
    return pgb_row_partition_from(rows, row, tree, node);
}

PGB_INLINE void pgb_row_reset_margins(const struct pgb_rows *rows, uint32_t row,
                                      struct pgb_objective objective)
{
    for (uint32_t output = 0; output < objective.outputs; output++)
        pgb_row_margins(rows, row)[output] =
            rows->stride[PGB_OFFSETS] ? ((const float *)pgb_row_at(rows, PGB_OFFSETS, row))[output]
                                      : 0;
    /* Zero the floats after the margins too, since they may be downloaded before they are set. */
    for (uint32_t i = objective.outputs; i < rows->stride[PGB_MARGINS] / sizeof(float); i++)
        pgb_row_margins(rows, row)[i] = 0;
}

/* With several outputs, stores the log-sum-exp of a row's updated margins after them. */
PGB_INLINE void pgb_row_finish_margins(const struct pgb_rows *rows, uint32_t row,
                                       struct pgb_objective objective)
{
    float *margins = pgb_row_margins(rows, row);
    if (objective.outputs > 1)
        margins[objective.outputs] = pgb_log_sum_exp(margins, objective.outputs);
}

#endif
