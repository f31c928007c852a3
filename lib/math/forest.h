/* A model's trees, and walking the user's values down them. A right child follows its left sibling,
 * and `left` 0 marks a leaf. */
#ifndef PGB_MATH_FOREST_H
#define PGB_MATH_FOREST_H

#include "math/loss.h"

struct __attribute__((aligned(16))) pgb_node {
    uint32_t left; /* counted from the tree's root */
    union {
        uint32_t feature;
        float variance; /* of a leaf's value, in a model with uncertainty */
    };
    union {
        float value;             /* smaller values go left; in a leaf, what it adds to the margin */
        uint32_t first_category; /* in the model's array: those listed there, ascending, go right */
    };
    uint16_t category_count; /* above 0 in a categorical split */
    uint16_t missing_left;
};

struct pgb_tree {
    uint64_t root; /* in the model's array of nodes */
    uint32_t node_count;
    uint32_t output;
};

struct pgb_forest {
    struct pgb_task task;
    const struct pgb_node *nodes;
    const struct pgb_tree *trees;
    uint64_t tree_count;
    uint32_t feature_count;
    float base_margin;
    bool resumes;   /* the predictions hold the margins of earlier trees, in place of the base */
    bool transform; /* margins into predictions */
};

/* A row's values lie `spacing` floats apart. */
PGB_INLINE float pgb_tree_value(const struct pgb_node *root, const float *values, uint32_t spacing)
{
    struct pgb_node node = *root;
    while (node.left) {
        const float value = values[(size_t)node.feature * spacing];
        const bool left = (value < node.value) | (isnan(value) & node.missing_left);
        node = root[node.left + !left];
    }
    return node.value;
}

#endif
