/* A model's trees, and prediction from raw feature values. */
#ifndef PGB_MATH_FOREST_H
#define PGB_MATH_FOREST_H

#include "math/loss.h"

struct __attribute__((aligned(16))) pgb_node {
    uint32_t left; /* the left child, counted from the root; right is left + 1; 0 in a leaf */
    union {
        uint32_t feature;
        float variance; /* the variance of a leaf's value, in a model with uncertainty */
    };
    union {
        float value;             /* the threshold: smaller values go left; or the leaf's value */
        uint32_t first_category; /* the start of the sorted list of categories that go right */
    };
    uint16_t category_count; /* above 0 in a categorical split */
    uint16_t missing_left;
};

struct pgb_tree {
    uint64_t root; /* the root's index in the array of nodes */
    uint32_t node_count;
    uint32_t output;
};

/* What the `predict` operation writes for each row. */
enum pgb_result_kind {
    PGB_RESULT_MARGINS, /* one margin for each output */
    PGB_RESULT_LEAVES,  /* the index of the row's leaf in each tree */
    PGB_RESULT_MOMENTS, /* the margins, and then the variance of each */
};

/* The settings and buffers of the `explain` operation, which computes SHAP values. */
struct pgb_explainer {
    const struct pgb_quadrature *points;
    uint32_t passes;   /* walks of each tree, each with its own quadrature points */
    uint32_t depth;    /* the depth of the deepest tree */
    uint32_t lanes;    /* how many tree walks can run in parallel */
    float scale;       /* the power of two that scales contributions to integers */
    bool interactions; /* there is a sum for each pair of features; see pgb_pair_index */
    void *scratch;     /* pgb_lane_bytes bytes for each lane */
    uint64_t *sums;    /* result_count scaled SHAP sums for each row */
};

/* Trees on a device, and what to compute from them. In `nodes`, each tree is laid out as below, and
 * its nodes' first_category counts from the start of its own categories:
 *
 *     | nodes | for `explain`, a float for each node | categories | padding to a whole node | */
struct pgb_forest {
    struct pgb_objective objective;
    const struct pgb_node *nodes;
    const struct pgb_tree *trees;
    uint64_t tree_count;
    uint32_t most_nodes; /* in one tree */
    uint32_t feature_count;
    const float *base_margins; /* one margin for each output */
    enum pgb_result_kind result_kind;
    uint64_t result_count; /* the stride between rows' results */
    float tree_correlation;
    bool categorical; /* some split is categorical */
    bool resumes;     /* add to the results already in the buffer, instead of resetting them */
    bool transform;   /* finish by converting margins to predictions, or SHAP sums to floats */
    struct pgb_explainer explainer;
};

/* Returns whether a sorted list of categories contains `value`. As in XGBoost, the value's fraction
 * is dropped, and a negative value matches nothing. */
PGB_INLINE bool pgb_list_has_category(const uint16_t *list, uint32_t count, float value)
{
    if (!(value >= 0 && value < UINT16_MAX + 1))
        return false;
    const uint32_t category = (uint32_t)value;
    for (; count > 1; count -= count / 2)
        list += list[count / 2] <= category ? count / 2 : 0;
    return *list == category;
}

PGB_INLINE bool pgb_node_sends_left(struct pgb_node node, const uint16_t *categories, float value)
{
    if (node.category_count > 0 && !isnan(value))
        return !pgb_list_has_category(categories + node.first_category, node.category_count, value);
    return (value < node.value) | (isnan(value) & node.missing_left);
}

/* Returns the leaf that a row reaches. The row's values lie `spacing` floats apart. */
PGB_INLINE const struct pgb_node *pgb_tree_leaf(const struct pgb_forest *forest,
                                                struct pgb_tree tree, const float *values,
                                                uint32_t spacing)
{
    const struct pgb_node *root = forest->nodes + tree.root;
    const uint16_t *categories = (const uint16_t *)(root + tree.node_count);
    uint32_t at = 0;
    for (struct pgb_node node = *root; node.left; node = root[at])
        at = node.left +
             !pgb_node_sends_left(node, categories, values[(size_t)node.feature * spacing]);
    return root + at;
}

/* Returns the value of the leaf that a row reaches, in a tree with no categorical split. */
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

PGB_INLINE void pgb_start_results(const struct pgb_forest *forest, float *results)
{
    if (forest->resumes || forest->result_kind == PGB_RESULT_LEAVES)
        return;
    for (uint64_t i = 0; i < forest->result_count; i++)
        results[i] = i < forest->objective.outputs ? forest->base_margins[i] : 0;
}

/* Adds tree `number` to one row's results: its leaf index, or its margin and PGBM variance. */
PGB_INLINE void pgb_add_tree_results(const struct pgb_forest *forest, uint64_t number,
                                     const float *values, float *results)
{
    const struct pgb_tree tree = forest->trees[number];
    const struct pgb_node *leaf = pgb_tree_leaf(forest, tree, values, 1);
    if (forest->result_kind == PGB_RESULT_LEAVES)
        results[number] = (float)(leaf - (forest->nodes + tree.root));
    else
        results[tree.output] += leaf->value;
    if (forest->result_kind == PGB_RESULT_MOMENTS) {
        float *variance = &results[forest->objective.outputs + tree.output];
        const float covariance =
            forest->tree_correlation * sqrtf(*variance) * sqrtf(leaf->variance);
        *variance = pgb_at_least(*variance + (leaf->variance - 2 * covariance), 0);
    }
}

#endif
