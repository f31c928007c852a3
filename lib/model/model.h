/* The in-memory model: its trees, its objective, and a description of its input columns. */
#ifndef PGB_MODEL_MODEL_H
#define PGB_MODEL_MODEL_H

#include "base/columns.h"
#include "base/output.h"
#include "base/store.h"
#include "math/forest.h"
#include "objective/objective.h"

enum {
    PGB_MODEL_VERSION = 1,
    PGB_TRIM_INTERVAL_NODES = 4096,
    /* A loaded model may use the host budget divided by this; a larger one spills to scratch. */
    PGB_MODEL_BUDGET_DIVISOR = 4,
};

/* Parent of a node that XGBoost pruned. The node stays in the array, so that indices are kept. */
#define PGB_NO_PARENT UINT32_MAX

/* Per-node training statistics, which tree traversal does not need. */
struct pgb_node_stats {
    uint32_t parent;
    float weight; /* the node's value as a leaf, before scaling by eta */
    float gain;
    float hessian;
};

/* Each tree's nodes are contiguous in `nodes` and `stats`, with children after their parent. */
struct pgb_model {
    struct pgb_objective objective;
    float *base_scores;         /* one per output */
    struct pgb_columns columns; /* for a classifier, `label.levels` holds the class names */
    uint32_t parallel_trees;    /* trees per output in each round, stored consecutively */
    bool uncertain;             /* whether leaves store a variance */
    /* Whether each round is one tree with a vector in each leaf. In memory that is still a tree for
     * each output. They have the same nodes, splits and gains, and their own leaf values, weights
     * and hessians. A file has only the hessians' sum, so read them with pgb_node_cover. */
    bool vector_leaves;
    float tree_correlation;
    struct pgb_position_bias position_bias; /* for continued training; pgb_model_copy omits it */

    /* Set by early stopping. XGBoost keeps the rounds after the best one; pageboost drops them. */
    uint64_t best_rounds; /* rounds up to and including the best, or 0 */
    double best_score;    /* metric at the best round, or NaN */
    char *estimator; /* XGBoost's "scikit_learn" attribute; if set, predict with `best_rounds` */

    /* In a model that holds only a few rounds of a run, the run's trees that come before them. A
     * tree's number in the run seeds its random draws. */
    uint64_t trees_before;

    struct pgb_tree *trees;
    size_t tree_count;
    size_t tree_capacity;
    struct pgb_node *nodes;
    struct pgb_node_stats *stats;
    size_t node_count;
    uint16_t *categories;
    size_t category_count;

    /* Storage for `nodes`, `stats` and `categories`. Beyond `allowance_bytes` of memory, the arrays
     * spill to memory-mapped files in the folder `scratch`. */
    uint64_t allowance_bytes;
    char *scratch;
    struct pgb_store node_store;
    struct pgb_store stats_store;
    struct pgb_store category_store;
};

/* Returns the name of a column's category or class `number`, or NULL if it has no such name. */
static inline const char *pgb_level_name(const struct pgb_column *column, size_t number)
{
    return number < column->levels.count ? column->levels.texts[number] : NULL;
}

#define PGB_NODE_BYTES (sizeof(struct pgb_node) + sizeof(struct pgb_node_stats))

/* Memory that a model still needs after spilling to scratch, for its recently touched pages. */
#define PGB_MIN_MODEL_BYTES (PGB_NODE_BYTES * 2 * PGB_TRIM_INTERVAL_NODES)

/* Call this with each node's index when looping over nodes. Every few thousand nodes it drops the
 * resident pages of a model that has spilled to scratch files, which bounds its memory use. */
static inline void pgb_model_trim_memory(const struct pgb_model *model, size_t node)
{
    if (node % PGB_TRIM_INTERVAL_NODES == 0) {
        pgb_store_release_memory(&model->node_store);
        pgb_store_release_memory(&model->stats_store);
        pgb_store_release_memory(&model->category_store);
    }
}

static inline bool pgb_model_is_on_scratch(const struct pgb_model *model)
{
    return model->node_store.file.name || model->category_store.file.name;
}

/* Sets the memory limit beyond which the model spills to the folder `scratch` (NULL for the
 * default). Call it before adding nodes. */
pgb_status pgb_model_set_allowance(struct pgb_model *model, uint64_t bytes, const char *scratch,
                                   pgb_error *error);

/* Appends an empty tree that contributes to output number `output`. */
pgb_status pgb_model_add_tree(struct pgb_model *model, uint32_t output, pgb_error *error);

/* Appends a zeroed leaf to the last tree. Invalidates pointers to nodes. */
pgb_status pgb_model_add_node(struct pgb_model *model, pgb_error *error);

/* Appends to the model's array of categories, without attaching them to a node. */
pgb_status pgb_model_append_categories(struct pgb_model *model, const uint16_t *categories,
                                       uint32_t count, pgb_error *error);

/* Makes the split at `node` categorical. `categories` is sorted, and lists those that go right. */
pgb_status pgb_model_add_categories(struct pgb_model *model, size_t node,
                                    const uint16_t *categories, uint32_t count, pgb_error *error);

/* Appends the trees of `from` that are numbered `first` to before `end`. */
pgb_status pgb_model_append_trees(struct pgb_model *model, const struct pgb_model *from,
                                  size_t first, size_t end, pgb_error *error);

/* Removes every tree, but keeps the memory, and sets `trees_before`. */
void pgb_model_clear_trees(struct pgb_model *model, uint64_t trees_before);

static inline uint64_t pgb_model_round_trees(const struct pgb_model *model)
{
    return (uint64_t)model->objective.outputs * model->parallel_trees;
}

static inline uint64_t pgb_model_rounds(const struct pgb_model *model)
{
    return model->tree_count / pgb_model_round_trees(model);
}

/* Returns how many values a leaf has: 1, except with vector leaves. So many trees in memory make
 * one tree as it is grown, saved and shown. */
static inline uint32_t pgb_model_leaf_size(const struct pgb_model *model)
{
    return model->vector_leaves ? model->objective.outputs : 1;
}

/* Returns the hessian of node `node` of one of the model's trees. With vector leaves it is the sum
 * over all the outputs. */
float pgb_node_cover(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node);

/* Position in a pre-order traversal of a tree, left child first. A zeroed struct is at the root. */
struct pgb_preorder {
    uint32_t node;
    uint32_t depth;
    size_t steps;
};

/* Moves to the next node, or returns false after the last. Trims a spilled model's memory. */
bool pgb_preorder_next(struct pgb_preorder *position, const struct pgb_model *model,
                       const struct pgb_tree *tree);

/* Copies the model with its first `trees` trees into the zeroed `copy`. If the model treats missing
 * values as zero, the copy's default directions are set to the side that zero takes. */
pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error);

/* Appends the JSON of the model's first `trees` trees to `output`, such as a checkpoint. */
pgb_status pgb_model_write(const struct pgb_model *model, size_t trees, struct pgb_output *output,
                           pgb_error *error);
/* Loads a model from the rest of `file`. `source` is the file's name for error messages. */
pgb_status pgb_model_read(const pgb_params *params, FILE *file, const char *source,
                          pgb_model **model, pgb_error *error);

/* Returns a hash of the trees and base scores, for checking that two models are the same. */
uint64_t pgb_model_digest(const struct pgb_model *model);

/* Estimates the memory of a model's column and tree tables, excluding its nodes. */
uint64_t pgb_model_metadata_bytes(uint64_t features, uint64_t trees);
uint64_t pgb_model_held_bytes(const struct pgb_model *model);
void pgb_model_close(struct pgb_model *model);

#endif
