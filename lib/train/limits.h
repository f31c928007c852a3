/* What a node may do: the features that sampling and interaction constraints leave it, and the
 * range that monotone constraints hold its leaves to. All follow from the seed and the node's path,
 * so nothing is kept for each node, and the order in which nodes are grown does not matter. */
#ifndef PGB_TRAIN_LIMITS_H
#define PGB_TRAIN_LIMITS_H

#include "math/split.h"
#include "model/model.h"
#include "params/params.h"

struct pgb_limits {
    const struct pgb_params *params;
    uint32_t features;
    int8_t *trends; /* one a feature, or NULL */

    /* The lists of features that may interact, each ended by PGB_NO_COLUMN. */
    uint32_t *members;
    size_t member_count;
    size_t member_capacity;

    /* Masks, a bit a feature. They exist only if some node can be denied one. */
    uint8_t *of_level;
    uint8_t *on_path;
    uint8_t *interacting;
};

static inline size_t pgb_mask_bytes(const struct pgb_limits *limits)
{
    return limits->of_level ? pgb_divide_up(limits->features, 8) : 0;
}

/* constraints.c reads the parameters, which must outlive the limits. */
pgb_status pgb_limits_open(struct pgb_limits *limits, const struct pgb_params *params,
                           const struct pgb_columns *columns, pgb_error *error);
uint64_t pgb_limits_held_bytes(const struct pgb_limits *limits);
void pgb_limits_close(struct pgb_limits *limits);

/* The rest are of the model's last tree. */
void pgb_limits_begin_level(struct pgb_limits *limits, const struct pgb_model *model,
                            uint64_t depth);
void pgb_node_features(struct pgb_limits *limits, const struct pgb_model *model, uint32_t node,
                       uint8_t *mask);
struct pgb_range pgb_node_range(const struct pgb_limits *limits, const struct pgb_model *model,
                                uint32_t node);

#endif
