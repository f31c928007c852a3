/* Applies column sampling and the constraints to a node. */
#include "tree/constraints.h"

#include "math/random.h"

static bool mask_has(const uint8_t *mask, uint32_t feature)
{
    return pgb_read_code(mask, feature, 1);
}

static void mask_flip(uint8_t *mask, uint32_t feature)
{
    mask[feature / 8] ^= (uint8_t)(1U << feature % 8);
}

static int compare_keys(const void *one, const void *other)
{
    const struct pgb_feature_key *a = one;
    const struct pgb_feature_key *b = other;
    return a->key != b->key          ? (a->key > b->key) - (a->key < b->key)
           : a->feature > b->feature ? 1
                                     : -1;
}

/* Draws `wanted` features one after another, each in proportion to its weight. That is the same as
 * keeping the smallest keys -log(u) / weight (Efraimidis and Spirakis). */
static void sample_by_weight(const struct pgb_constraints *constraints, uint8_t *mask,
                             uint64_t wanted, uint64_t sequence)
{
    struct pgb_feature_key *keys = constraints->feature_keys;
    size_t count = 0;
    for (uint32_t feature = 0; feature < constraints->features; feature++) {
        const double weight = constraints->feature_weights[feature];
        const float uniform = (float)((pgb_random(sequence, feature) >> 40) + 1) * 0x1p-24F;
        if (mask_has(mask, feature) && weight > 0)
            keys[count++] = (struct pgb_feature_key){-(double)pgb_log(uniform) / weight, feature};
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    memset(mask, 0, pgb_mask_bytes(constraints));
    for (size_t i = 0; i < pgb_min(wanted, count); i++)
        mask_flip(mask, keys[i].feature);
}

/* Keeps a random `fraction` of the mask's features, rounded down but at least one. Each is kept
 * with probability wanted / remaining, which makes all subsets of that size equally likely. */
static void sample_mask(const struct pgb_constraints *constraints, uint8_t *mask, double fraction,
                        uint64_t sequence)
{
    const uint32_t features = constraints->features;
    if (fraction == 1)
        return;
    uint64_t remaining = 0;
    for (uint32_t feature = 0; feature < features; feature++)
        remaining += mask_has(mask, feature);
    uint64_t wanted = pgb_sampled_features(remaining, fraction);
    if (constraints->feature_weights) {
        sample_by_weight(constraints, mask, wanted, sequence);
        return;
    }
    for (uint32_t feature = 0; feature < features; feature++) {
        if (!mask_has(mask, feature))
            continue;
        if ((pgb_random(sequence, feature) >> 32) * remaining-- >> 32 < wanted)
            wanted--;
        else
            mask_flip(mask, feature);
    }
}

enum scope {
    FOR_TREE,
    FOR_LEVEL,
    FOR_NODE,
};

static uint64_t sequence_for(const struct pgb_constraints *constraints, uint64_t tree,
                             enum scope scope)
{
    return pgb_random(pgb_random_sequence(constraints->params->seed, PGB_FOR_COLUMNS, tree + 1),
                      scope);
}

static uint64_t last_tree(const struct pgb_model *model)
{
    return model->trees_before + model->tree_count - 1;
}

const uint8_t *pgb_sample_tree_features(struct pgb_constraints *constraints, uint64_t number)
{
    if (!constraints->tree_mask)
        return NULL;
    memset(constraints->tree_mask, 0xff, pgb_mask_bytes(constraints));
    sample_mask(constraints, constraints->tree_mask, constraints->params->colsample_bytree,
                sequence_for(constraints, number, FOR_TREE));
    return constraints->params->colsample_bytree < 1 ? constraints->tree_mask : NULL;
}

void pgb_sample_level_features(struct pgb_constraints *constraints, const struct pgb_model *model,
                               uint64_t depth)
{
    if (!constraints->level_mask)
        return;
    memcpy(constraints->level_mask, constraints->tree_mask, pgb_mask_bytes(constraints));
    sample_mask(constraints, constraints->level_mask, constraints->params->colsample_bylevel,
                pgb_random(sequence_for(constraints, last_tree(model), FOR_LEVEL), depth));
}

/* Sets interaction_mask to the features on the node's path, plus the features of every interaction
 * list that contains all of the path's features. */
static void find_interacting_features(const struct pgb_constraints *constraints,
                                      uint32_t path_features)
{
    memcpy(constraints->interaction_mask, constraints->path_mask, pgb_mask_bytes(constraints));
    const uint32_t *end = constraints->interactions + constraints->interaction_count;
    for (const uint32_t *list = constraints->interactions; list < end; list++) {
        const uint32_t *first = list;
        uint32_t shared = 0;
        for (; *list != PGB_NO_COLUMN; list++)
            shared += mask_has(constraints->path_mask, *list);
        for (; shared == path_features && first < list; first++)
            if (!mask_has(constraints->interaction_mask, *first))
                mask_flip(constraints->interaction_mask, *first);
    }
}

void pgb_node_features(struct pgb_constraints *constraints, const struct pgb_model *model,
                       uint32_t node, uint8_t *mask)
{
    const uint64_t root = model->trees[model->tree_count - 1].root;
    const size_t bytes = pgb_mask_bytes(constraints);
    uint64_t sequence = sequence_for(constraints, last_tree(model), FOR_NODE);
    uint32_t path_features = 0;
    memset(constraints->path_mask, 0, bytes);
    for (; node > 0; node = model->stats[root + node].parent) {
        const struct pgb_node *parent = &model->nodes[root + model->stats[root + node].parent];
        sequence = pgb_random(sequence, node - parent->left);
        if (!mask_has(constraints->path_mask, parent->feature)) {
            mask_flip(constraints->path_mask, parent->feature);
            path_features++;
        }
    }
    memcpy(mask, constraints->level_mask, bytes);
    sample_mask(constraints, mask, constraints->params->colsample_bynode, pgb_random(sequence, 2));
    if (!constraints->interactions || path_features == 0)
        return;
    find_interacting_features(constraints, path_features);
    for (size_t byte = 0; byte < bytes; byte++)
        mask[byte] &= constraints->interaction_mask[byte];
}

struct pgb_range pgb_root_range(const struct pgb_model *model)
{
    const float step =
        model->objective.max_delta_step > 0 ? model->objective.max_delta_step : INFINITY;
    return (struct pgb_range){-step, step};
}

struct pgb_range pgb_child_range(const struct pgb_constraints *constraints, struct pgb_range range,
                                 uint32_t feature, bool is_right, float left_weight,
                                 float right_weight)
{
    const int sign = constraints->monotone_signs ? constraints->monotone_signs[feature] : 0;
    const float middle = (float)(((double)left_weight + (double)right_weight) / 2);
    if (sign == (is_right ? -1 : 1))
        range.max = fminf(range.max, middle);
    else if (sign != 0)
        range.min = fmaxf(range.min, middle);
    return range;
}

struct pgb_range pgb_node_range(const struct pgb_constraints *constraints,
                                const struct pgb_model *model, uint32_t node)
{
    const uint64_t root = model->trees[model->tree_count - 1].root;
    const struct pgb_node_stats *stats = model->stats + root;
    struct pgb_range range = pgb_root_range(model);
    for (; constraints->monotone_signs && node > 0; node = stats[node].parent) {
        const struct pgb_node *parent = &model->nodes[root + stats[node].parent];
        range = pgb_child_range(constraints, range, parent->feature, node != parent->left,
                                stats[parent->left].weight, stats[parent->left + 1].weight);
    }
    return range;
}
