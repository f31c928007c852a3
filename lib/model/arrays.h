/* The arrays that make a tree in XGBoost's JSON. */
#ifndef PGB_MODEL_ARRAYS_H
#define PGB_MODEL_ARRAYS_H

#include <stdbool.h>

enum pgb_tree_array {
    /* An element a node. */
    PGB_BASE_WEIGHTS,
    PGB_DEFAULT_LEFT,
    PGB_LEFT_CHILDREN,
    PGB_LOSS_CHANGES,
    PGB_PARENTS,
    PGB_RIGHT_CHILDREN,
    PGB_SPLIT_CONDITIONS,
    PGB_SPLIT_INDICES,
    PGB_SPLIT_TYPE,
    PGB_SUM_HESSIAN,
    /* The categorical splits' lists, end to end. */
    PGB_CATEGORIES,
    /* An element a categorical split: its node, and the start and the length of its list. */
    PGB_CATEGORY_NODES,
    PGB_CATEGORY_STARTS,
    PGB_CATEGORY_COUNTS,
    PGB_TREE_ARRAY_COUNT,
};

static const struct {
    const char *key;
    bool holds_floats;
} pgb_tree_arrays[PGB_TREE_ARRAY_COUNT] = {
    [PGB_BASE_WEIGHTS] = {"base_weights", true},
    [PGB_DEFAULT_LEFT] = {"default_left", false},
    [PGB_LEFT_CHILDREN] = {"left_children", false},
    [PGB_LOSS_CHANGES] = {"loss_changes", true},
    [PGB_PARENTS] = {"parents", false},
    [PGB_RIGHT_CHILDREN] = {"right_children", false},
    [PGB_SPLIT_CONDITIONS] = {"split_conditions", true},
    [PGB_SPLIT_INDICES] = {"split_indices", false},
    [PGB_SPLIT_TYPE] = {"split_type", false},
    [PGB_SUM_HESSIAN] = {"sum_hessian", true},
    [PGB_CATEGORIES] = {"categories", false},
    [PGB_CATEGORY_NODES] = {"categories_nodes", false},
    [PGB_CATEGORY_STARTS] = {"categories_segments", false},
    [PGB_CATEGORY_COUNTS] = {"categories_sizes", false},
};

#endif
