/* A forest, and the columns that it reads. It holds nothing about the run that made it. */
#ifndef PGB_MODEL_MODEL_H
#define PGB_MODEL_MODEL_H

#include "base/columns.h"
#include "math/walk.h"

enum {
    PGB_MODEL_VERSION = 1
};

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
    float base_score;
    struct pgb_columns columns;

    struct pgb_tree *trees;
    size_t tree_count;
    size_t tree_capacity;
    struct pgb_node *nodes;
    struct pgb_node_stats *stats;
    size_t node_count;
    size_t node_capacity;
};

/* Starts a tree with no nodes. */
pgb_status pgb_model_add_tree(struct pgb_model *model, uint32_t output, pgb_error *error);

/* Adds zeroed leaves to the last tree. Pointers to nodes do not survive it. */
pgb_status pgb_model_add_nodes(struct pgb_model *model, uint32_t count, pgb_error *error);

/* Copies the first `trees` trees into a zeroed model. */
pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error);
uint64_t pgb_model_held_bytes(const struct pgb_model *model);
void pgb_model_close(struct pgb_model *model);

#endif
