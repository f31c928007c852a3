/* Column sampling and interaction constraints, which limit a node's features, and monotone
 * constraints, which bound its leaf weights. All are recomputed from the seed and the node's path,
 * so no state is kept for a node, and nodes can be grown in any order. */
#ifndef PGB_TREE_CONSTRAINTS_H
#define PGB_TREE_CONSTRAINTS_H

#include "math/split.h"
#include "model/model.h"
#include "params/params.h"

struct pgb_feature_key {
    double key;
    uint32_t feature;
};

struct pgb_constraints {
    const struct pgb_params *params;
    uint32_t features;
    int8_t *monotone_signs; /* -1, 0 or 1 for each feature; NULL without monotone constraints */
    uint32_t *interactions; /* lists of features that may interact, each ended by PGB_NO_COLUMN */
    size_t interaction_count;
    size_t interaction_capacity;
    float *feature_weights;               /* for column sampling; NULL if all are equal */
    struct pgb_feature_key *feature_keys; /* scratch for a weighted draw */

    /* Masks with one bit for each feature. They are NULL if every node may use every feature. */
    uint8_t *tree_mask;
    uint8_t *level_mask;
    uint8_t *path_mask;
    uint8_t *interaction_mask;
};

static inline size_t pgb_mask_bytes(const struct pgb_constraints *constraints)
{
    return constraints->level_mask ? pgb_divide_up(constraints->features, 8) : 0;
}

static inline bool pgb_samples_columns(const struct pgb_params *params)
{
    return params->colsample_bytree * params->colsample_bylevel * params->colsample_bynode < 1;
}

/* Returns how many of `count` features column sampling keeps. */
static inline uint64_t pgb_sampled_features(uint64_t count, double fraction)
{
    return pgb_max((uint64_t)(fraction * (double)count + 1e-6), 1);
}

/* Parses the constraints in `params`, which must outlive them. */
pgb_status pgb_constraints_open(struct pgb_constraints *constraints,
                                const struct pgb_params *params, const struct pgb_columns *columns,
                                pgb_error *error);
uint64_t pgb_constraints_host_bytes(const struct pgb_constraints *constraints);
void pgb_constraints_close(struct pgb_constraints *constraints);

/* Applies colsample_bytree for the run's tree `number`. Returns the mask of the tree's features, or
 * NULL if it has them all. */
const uint8_t *pgb_sample_tree_features(struct pgb_constraints *constraints, uint64_t number);

/* Applies colsample_bylevel to the tree's features, for one level of the model's last tree. */
void pgb_sample_level_features(struct pgb_constraints *constraints, const struct pgb_model *model,
                               uint64_t depth);

/* Writes to `mask` the features that a node of the model's last tree may split on. */
void pgb_node_features(struct pgb_constraints *constraints, const struct pgb_model *model,
                       uint32_t node, uint8_t *mask);

/* Returns the bounds that max_delta_step puts on every leaf weight. */
struct pgb_range pgb_root_range(const struct pgb_model *model);

/* Narrows `range` for one child of a split on `feature`. If the feature is monotone, the two
 * children's ranges meet midway between their weights. */
struct pgb_range pgb_child_range(const struct pgb_constraints *constraints, struct pgb_range range,
                                 uint32_t feature, bool is_right, float left_weight,
                                 float right_weight);

/* Returns the bounds on the leaf weights under a node of the model's last tree. */
struct pgb_range pgb_node_range(const struct pgb_constraints *constraints,
                                const struct pgb_model *model, uint32_t node);

#endif
