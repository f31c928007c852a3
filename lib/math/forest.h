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

/* What `predict` leaves for a row. */
enum pgb_findings {
    PGB_FIND_MARGINS, /* one an output */
    PGB_FIND_LEAVES,  /* a node's number for each tree */
    PGB_FIND_MOMENTS, /* the margins, and then the variance of each */
};

/* What `explain` works with, which math/shapley.h describes. */
struct pgb_explainer {
    const struct pgb_points *points;
    uint32_t passes; /* over a tree, each with its own points */
    uint32_t depth;  /* of the deepest tree */
    uint32_t lanes;  /* walks that can be under way at once */
    float scale;     /* a power of two, which turns a contribution into an integer */
    void *scratch;   /* pgb_lane_bytes for each lane */
    uint64_t *sums;  /* result_count for each row */
};

/* Trees on a device. Each is followed by its own categories, which first_category counts from:
 *
 *     | nodes | for `explain`, a float a node | categories | padding to a whole node |     */
struct pgb_forest {
    struct pgb_task task;
    const struct pgb_node *nodes;
    const struct pgb_tree *trees;
    uint64_t tree_count;
    uint32_t feature_count;
    const float *base_margins; /* one an output */
    enum pgb_findings findings;
    uint64_t result_count; /* from one row's results to the next's */
    float tree_correlation;
    bool categorical; /* some split is */
    bool resumes;     /* from what earlier trees or the rows' own margins left, not from the base */
    bool transform;   /* margins into predictions, or sums into contributions */
    struct pgb_explainer explainer;
};

/* As in XGBoost, a value's fraction is dropped, and a negative value is in no list. */
PGB_INLINE bool pgb_lists_category(const uint16_t *list, uint32_t count, float value)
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
        return !pgb_lists_category(categories + node.first_category, node.category_count, value);
    return (value < node.value) | (isnan(value) & node.missing_left);
}

/* A row's values lie `spacing` floats apart. */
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

/* The value of that leaf, sooner, where no split is categorical. */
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
    if (forest->resumes || forest->findings == PGB_FIND_LEAVES)
        return;
    for (uint64_t i = 0; i < forest->result_count; i++)
        results[i] = i < forest->task.outputs ? forest->base_margins[i] : 0;
}

/* Takes one row through one tree. The variance is PGBM's. */
PGB_INLINE void pgb_add_findings(const struct pgb_forest *forest, uint64_t number,
                                 const float *values, float *results)
{
    const struct pgb_tree tree = forest->trees[number];
    const struct pgb_node *leaf = pgb_tree_leaf(forest, tree, values, 1);
    if (forest->findings == PGB_FIND_LEAVES)
        results[number] = (float)(leaf - (forest->nodes + tree.root));
    else
        results[tree.output] += leaf->value;
    if (forest->findings == PGB_FIND_MOMENTS) {
        float *variance = &results[forest->task.outputs + tree.output];
        const float covariance =
            forest->tree_correlation * sqrtf(*variance) * sqrtf(leaf->variance);
        *variance = pgb_at_least(*variance + (leaf->variance - 2 * covariance), 0);
    }
}

#endif
