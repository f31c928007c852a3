/* See limits.h. */
#include "train/limits.h"

#include "math/random.h"

static bool has(const uint8_t *mask, uint32_t feature)
{
    return pgb_read_code(mask, feature, 1);
}

static void flip(uint8_t *mask, uint32_t feature)
{
    mask[feature / 8] ^= (uint8_t)(1U << feature % 8);
}

/* Keeps that share of the mask's features, rounded down but at least one. Each stays with the
 * chance of those still wanted among those still to come, so all subsets are equally likely. */
static void thin(uint8_t *mask, uint32_t features, double share, uint64_t sequence)
{
    if (share == 1)
        return;
    uint64_t to_come = 0;
    for (uint32_t feature = 0; feature < features; feature++)
        to_come += has(mask, feature);
    uint64_t wanted = pgb_max((uint64_t)(share * (double)to_come + 1e-6), 1);
    for (uint32_t feature = 0; feature < features; feature++) {
        if (!has(mask, feature))
            continue;
        if ((pgb_random(sequence, feature) >> 32) * to_come-- >> 32 < wanted)
            wanted--;
        else
            flip(mask, feature);
    }
}

enum draw {
    FOR_TREE,
    FOR_LEVEL,
    FOR_NODE,
};

static uint64_t sequence_for(const struct pgb_limits *limits, const struct pgb_model *model,
                             enum draw draw)
{
    return pgb_random(pgb_random_sequence(limits->params->seed, PGB_FOR_COLUMNS, model->tree_count),
                      draw);
}

void pgb_limits_begin_level(struct pgb_limits *limits, const struct pgb_model *model,
                            uint64_t depth)
{
    if (!limits->of_level)
        return;
    memset(limits->of_level, 0xff, pgb_mask_bytes(limits));
    thin(limits->of_level, limits->features, limits->params->colsample_bytree,
         sequence_for(limits, model, FOR_TREE));
    thin(limits->of_level, limits->features, limits->params->colsample_bylevel,
         pgb_random(sequence_for(limits, model, FOR_LEVEL), depth));
}

/* Those on the path, and those of each list that has all of them. */
static void find_interacting(const struct pgb_limits *limits, uint32_t path_features)
{
    memcpy(limits->interacting, limits->on_path, pgb_mask_bytes(limits));
    const uint32_t *end = limits->members + limits->member_count;
    for (const uint32_t *list = limits->members; list < end; list++) {
        const uint32_t *first = list;
        uint32_t shared = 0;
        for (; *list != PGB_NO_COLUMN; list++)
            shared += has(limits->on_path, *list);
        for (; shared == path_features && first < list; first++)
            if (!has(limits->interacting, *first))
                flip(limits->interacting, *first);
    }
}

void pgb_node_features(struct pgb_limits *limits, const struct pgb_model *model, uint32_t node,
                       uint8_t *mask)
{
    const uint64_t root = model->trees[model->tree_count - 1].root;
    const size_t bytes = pgb_mask_bytes(limits);
    uint64_t sequence = sequence_for(limits, model, FOR_NODE);
    uint32_t path_features = 0;
    memset(limits->on_path, 0, bytes);
    for (; node > 0; node = model->stats[root + node].parent) {
        const struct pgb_node *parent = &model->nodes[root + model->stats[root + node].parent];
        sequence = pgb_random(sequence, node - parent->left);
        if (!has(limits->on_path, parent->feature)) {
            flip(limits->on_path, parent->feature);
            path_features++;
        }
    }
    memcpy(mask, limits->of_level, bytes);
    thin(mask, limits->features, limits->params->colsample_bynode, pgb_random(sequence, 2));
    if (!limits->members || path_features == 0)
        return;
    find_interacting(limits, path_features);
    for (size_t byte = 0; byte < bytes; byte++)
        mask[byte] &= limits->interacting[byte];
}

/* A split on a feature with a trend parts its children's ranges midway between their weights. */
struct pgb_range pgb_node_range(const struct pgb_limits *limits, const struct pgb_model *model,
                                uint32_t node)
{
    const uint64_t root = model->trees[model->tree_count - 1].root;
    const struct pgb_node_stats *stats = model->stats + root;
    const float step = model->task.max_delta_step > 0 ? model->task.max_delta_step : INFINITY;
    struct pgb_range range = {-step, step};
    for (; limits->trends && node > 0; node = stats[node].parent) {
        const struct pgb_node *parent = &model->nodes[root + stats[node].parent];
        const int8_t trend = limits->trends[parent->feature];
        const float middle =
            (float)(((double)stats[parent->left].weight + (double)stats[parent->left + 1].weight) /
                    2);
        if (trend == (node == parent->left ? 1 : -1))
            range.most = fminf(range.most, middle);
        else if (trend != 0)
            range.least = fmaxf(range.least, middle);
    }
    return range;
}
