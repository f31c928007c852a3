/* A forest, and the columns that it reads. It holds nothing about the run that made it. */
#ifndef PGB_MODEL_MODEL_H
#define PGB_MODEL_MODEL_H

#include "base/columns.h"
#include "base/output.h"
#include "base/store.h"
#include "math/forest.h"

enum {
    PGB_MODEL_VERSION = 1,
    PGB_PACE_NODES = 4096,
    /* A model that is loaded may keep one part in this many of the host budget. */
    PGB_LOADED_MODEL_PARTS = 4,
};

/* Marks a leaf that XGBoost has pruned away. It keeps its place, and so the others their numbers.
 */
#define PGB_NO_PARENT UINT32_MAX

/* What explains a node, and prediction does not need. */
struct pgb_node_stats {
    uint32_t parent;
    float weight; /* its value as a leaf, before eta */
    float gain;
    float hessian;
};

/* A tree's nodes are together, and a child comes after its parent. */
struct pgb_model {
    struct pgb_task task;
    float *base_scores;         /* one an output */
    struct pgb_columns columns; /* with classes, the label's levels name them */
    uint32_t parallel_trees;    /* that each output has in a round, side by side */
    bool uncertain;             /* its leaves have variances */
    float tree_correlation;

    /* From early stopping. XGBoost keeps the rounds after the best, and pageboost does not. */
    uint64_t best_rounds; /* up to the best, or 0 */
    double best_score;    /* of that round, or NaN */
    char *estimator; /* from XGBoost's scikit-learn interface, which predicts with those alone */

    struct pgb_tree *trees;
    size_t tree_count;
    size_t tree_capacity;
    struct pgb_node *nodes;
    struct pgb_node_stats *stats;
    size_t node_count;
    uint16_t *categories;
    size_t category_count;

    /* Beyond their allowance, the nodes, their statistics and the categories lie on scratch. */
    uint64_t allowance_bytes;
    char *scratch;
    struct pgb_store node_store;
    struct pgb_store stats_store;
    struct pgb_store category_store;
};

#define PGB_NODE_BYTES (sizeof(struct pgb_node) + sizeof(struct pgb_node_stats))

/* What a model on scratch holds between two paces. */
#define PGB_LEAST_MODEL_BYTES (PGB_NODE_BYTES * 2 * PGB_PACE_NODES)

/* A loop over nodes calls this with each one's index, so that a model on scratch stays there. */
static inline void pgb_model_pace(const struct pgb_model *model, size_t node)
{
    if (node % PGB_PACE_NODES == 0) {
        pgb_store_shed(&model->node_store);
        pgb_store_shed(&model->stats_store);
        pgb_store_shed(&model->category_store);
    }
}

static inline bool pgb_model_is_on_scratch(const struct pgb_model *model)
{
    return model->node_store.file.name || model->category_store.file.name;
}

/* Comes before the first node. A NULL `scratch` is the default folder. */
pgb_status pgb_model_allow(struct pgb_model *model, uint64_t bytes, const char *scratch,
                           pgb_error *error);

/* Starts a tree with no nodes. */
pgb_status pgb_model_add_tree(struct pgb_model *model, uint32_t output, pgb_error *error);

/* Adds a zeroed leaf to the last tree. Pointers to nodes do not survive it. */
pgb_status pgb_model_add_node(struct pgb_model *model, pgb_error *error);

/* Lengthens the array of categories, for a split that will be told where they lie. */
pgb_status pgb_model_append_categories(struct pgb_model *model, const uint16_t *categories,
                                       uint32_t count, pgb_error *error);

/* Makes a node's split categorical. The categories are ascending, and go right. */
pgb_status pgb_model_add_categories(struct pgb_model *model, size_t node,
                                    const uint16_t *categories, uint32_t count, pgb_error *error);

/* Adds the first `trees` trees of `from` to a model that has none. */
pgb_status pgb_model_take_trees(struct pgb_model *model, const struct pgb_model *from, size_t trees,
                                pgb_error *error);

static inline uint64_t pgb_model_round_trees(const struct pgb_model *model)
{
    return (uint64_t)model->task.outputs * model->parallel_trees;
}

static inline uint64_t pgb_model_rounds(const struct pgb_model *model)
{
    return model->tree_count / pgb_model_round_trees(model);
}

/* A place on a tour of a tree, which takes each node before its children and left before right.
 * Zeroed, it is at the root. */
struct pgb_tour {
    uint32_t node;
    uint32_t depth;
    size_t steps;
};

/* False after the last node. It paces the model. */
bool pgb_tour_advance(struct pgb_tour *tour, const struct pgb_model *model,
                      const struct pgb_tree *tree);

/* Copies the first `trees` trees into a zeroed model, with the same allowance. If absent
 * is zero, the copy's missing values go where zero does. */
pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error);

/* A model's JSON as the last part of another file: that of its first `trees` trees, and the one
 * from where `file` stands. */
pgb_status pgb_model_put(const struct pgb_model *model, size_t trees, struct pgb_output *output,
                         pgb_error *error);
pgb_status pgb_model_read(const pgb_params *params, FILE *file, const char *source,
                          pgb_model **model, pgb_error *error);

/* Tells its trees and base scores from another model's. */
uint64_t pgb_model_digest(const struct pgb_model *model);

/* The memory of a model with these features and trees, apart from its nodes. */
uint64_t pgb_model_frame_bytes(uint64_t features, uint64_t trees);
uint64_t pgb_model_held_bytes(const struct pgb_model *model);
void pgb_model_close(struct pgb_model *model);

#endif
