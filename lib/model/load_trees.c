/* Loads trees: parses their JSON arrays directly into the model's nodes, then validates them. */
#include <float.h>

#include "model/loader.h"

struct category_list {
    uint32_t node;
    uint32_t start;
    uint32_t count;
};

pgb_status pgb_loader_start_tree(struct pgb_loader *loader)
{
    memset(loader->lengths, 0, sizeof loader->lengths);
    loader->categorical_nodes = 0;
    loader->leaf_size = 1;
    return pgb_model_add_tree(loader->model, 0, loader->error);
}

static pgb_status set_in_node(struct pgb_loader *loader, enum pgb_tree_array array, uint32_t index,
                              float real, uint32_t integer)
{
    struct pgb_model *model = loader->model;
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    if (index == tree->node_count)
        PGB_TRY(pgb_model_add_node(model, loader->error));
    pgb_model_trim_memory(model, tree->root + index);

    struct pgb_node *node = &model->nodes[tree->root + index];
    struct pgb_node_stats *stats = &model->stats[tree->root + index];
    float *const reals[PGB_CATEGORIES] = {
        [PGB_LOSS_CHANGES] = &stats->gain,
        [PGB_SPLIT_CONDITIONS] = &node->value,
        [PGB_SUM_HESSIAN] = &stats->hessian,
    };
    /* The `parent` field holds the right child until link_nodes computes the real parents. */
    uint32_t *const integers[PGB_CATEGORIES] = {
        [PGB_LEFT_CHILDREN] = &node->left,
        [PGB_RIGHT_CHILDREN] = &stats->parent,
        [PGB_SPLIT_INDICES] = &node->feature,
    };
    if (reals[array])
        *reals[array] = real;
    if (integers[array])
        *integers[array] = integer;
    if (array == PGB_DEFAULT_LEFT)
        node->missing_left = (uint16_t)pgb_min(integer, 2);
    /* Mark the split as categorical; attach_lists sets the real count. */
    if (array == PGB_SPLIT_TYPE && integer > 0) {
        node->category_count = 1;
        loader->categorical_nodes++;
    }
    return PGB_OK;
}

static struct category_list *category_list_at(const struct pgb_loader *loader, uint32_t index)
{
    if (index % PGB_TRIM_INTERVAL_NODES == 0)
        pgb_store_release_memory(&loader->lists);
    return (struct category_list *)loader->lists.bytes + index;
}

static pgb_status set_in_list(struct pgb_loader *loader, enum pgb_tree_array array, uint32_t index,
                              uint32_t integer)
{
    const struct pgb_model *model = loader->model;
    PGB_TRY(pgb_store_reserve(&loader->lists, ((size_t)index + 1) * sizeof(struct category_list),
                              model->allowance_bytes, model->scratch, loader->error));
    struct category_list *list = category_list_at(loader, index);
    if (array == PGB_CATEGORY_NODES)
        list->node = integer;
    else if (array == PGB_CATEGORY_STARTS)
        list->start = integer;
    else
        list->count = integer;
    return PGB_OK;
}

static float *weight_at(const struct pgb_store *weights, size_t index)
{
    if (index % PGB_TRIM_INTERVAL_NODES == 0)
        pgb_store_release_memory(weights);
    return (float *)weights->bytes + index;
}

static pgb_status set_weight(const struct pgb_loader *loader, struct pgb_store *weights,
                             uint32_t index, float weight)
{
    const struct pgb_model *model = loader->model;
    if (index == UINT32_MAX)
        return PGB_REFUSE_MODEL(loader, "a tree has too many weights");
    /* A weight takes an eighth of a node's bytes, and gets that share of the nodes' allowance. */
    PGB_TRY(pgb_store_reserve(weights, ((size_t)index + 1) * sizeof weight,
                              model->allowance_bytes / (PGB_NODE_BYTES / sizeof weight),
                              model->scratch, loader->error));
    *weight_at(weights, index) = weight;
    return PGB_OK;
}

pgb_status pgb_loader_add_element(struct pgb_loader *loader, enum pgb_tree_array array,
                                  const char *text, size_t length)
{
    const uint32_t index = loader->lengths[array]++;
    float real = 0;
    uint64_t integer = 0;
    const bool no_child = array < PGB_CATEGORIES && length == 2 && memcmp(text, "-1", 2) == 0;
    /* NaN is valid only as a categorical split's threshold, as finish_split and finish_leaf check.
     */
    const bool is_nan = pgb_is_nan_literal(text, length);
    if (is_nan && array == PGB_SPLIT_CONDITIONS)
        return set_in_node(loader, array, index, NAN, 0);
    if (pgb_tree_arrays[array].type == PGB_JSON_FLOAT
            ? is_nan || !pgb_parse_float(text, length, &real) || !isfinite(real)
            : !no_child && (!pgb_parse_count(text, length, &integer) || integer > INT32_MAX))
        return PGB_REFUSE_MODEL(loader, "a tree holds a number that is out of range");
    if (array == PGB_BASE_WEIGHTS || array == PGB_LEAF_WEIGHTS)
        return set_weight(loader,
                          array == PGB_BASE_WEIGHTS ? &loader->base_weights : &loader->leaf_weights,
                          index, real);
    if (array < PGB_CATEGORIES)
        return set_in_node(loader, array, index, real, (uint32_t)integer);
    if (array > PGB_CATEGORIES)
        return set_in_list(loader, array, index, (uint32_t)integer);
    if (integer > UINT16_MAX)
        return PGB_UNUSABLE(loader, "a split has a category above %d; predict with XGBoost",
                            UINT16_MAX);
    return pgb_model_append_categories(loader->model, &(uint16_t){(uint16_t)integer}, 1,
                                       loader->error);
}

static bool has_complete_arrays(const struct pgb_loader *loader, const struct pgb_tree *tree)
{
    if (loader->lengths[PGB_BASE_WEIGHTS] != tree->node_count * loader->leaf_size)
        return false;
    for (int array = PGB_BASE_WEIGHTS + 1; array < PGB_LEAF_WEIGHTS; array++)
        if (array != PGB_CATEGORIES &&
            loader->lengths[array] !=
                (array < PGB_CATEGORIES ? tree->node_count : loader->categorical_nodes))
            return false;
    return tree->node_count > 0;
}

/* Validates child links and sets each node's parent. On entry `parent` holds the node's right
 * child, so the loop runs backwards: each node's field is read before its parent overwrites it. */
static bool link_nodes(const struct pgb_model *model, const struct pgb_tree *tree)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    struct pgb_node_stats *stats = model->stats + tree->root;
    for (uint32_t node = tree->node_count; node-- > 0;) {
        pgb_model_trim_memory(model, tree->root + node);
        const uint32_t left = nodes[node].left;
        const uint32_t right = stats[node].parent;
        stats[node].parent = node ? PGB_NO_PARENT : 0;
        if (nodes[node].missing_left > 1 || right != (left ? left + 1 : 0))
            return false;
        if (!left)
            continue;
        if (left <= node || right >= tree->node_count || stats[left].parent != PGB_NO_PARENT ||
            stats[right].parent != PGB_NO_PARENT)
            return false;
        stats[left].parent = stats[right].parent = node;
    }
    return true;
}

static bool is_ascending(const uint16_t *categories, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++)
        if (categories[i - 1] >= categories[i])
            return false;
    return true;
}

/* Points each categorical split at its category list. Returns false unless the lists are sorted,
 * contiguous and in node order. */
static bool attach_lists(const struct pgb_loader *loader, const struct pgb_tree *tree)
{
    const struct pgb_model *model = loader->model;
    const uint32_t total = loader->lengths[PGB_CATEGORIES];
    const size_t first = model->category_count - total;
    struct category_list last = {0};
    for (uint32_t index = 0; index < loader->categorical_nodes; index++) {
        const struct category_list list = *category_list_at(loader, index);
        if ((index > 0 && list.node <= last.node) || list.node >= tree->node_count ||
            list.start != last.start + last.count || list.count < 1 ||
            list.count > pgb_min(total - list.start, UINT16_MAX))
            return false;
        if (list.node / PGB_TRIM_INTERVAL_NODES != last.node / PGB_TRIM_INTERVAL_NODES)
            pgb_model_trim_memory(model, 0);
        struct pgb_node *node = &model->nodes[tree->root + list.node];
        if (!node->category_count ||
            !is_ascending(model->categories + first + list.start, list.count))
            return false;
        node->category_count = node->left ? (uint16_t)list.count : 0;
        if (node->left)
            node->first_category = (uint32_t)(first + list.start);
        last = list;
    }
    return last.start + last.count == total;
}

/* Moves each vector leaf's index in the leaf weights from its right child to its `feature`, which a
 * leaf does not use. Returns false if one is out of range. */
static bool take_leaf_indices(const struct pgb_loader *loader, const struct pgb_tree *tree)
{
    const struct pgb_model *model = loader->model;
    for (size_t node = tree->root; node < tree->root + tree->node_count; node++) {
        pgb_model_trim_memory(model, node);
        if (model->nodes[node].left)
            continue;
        model->nodes[node].feature = model->stats[node].parent;
        model->stats[node].parent = 0;
        if (model->nodes[node].feature >= loader->lengths[PGB_LEAF_WEIGHTS] / loader->leaf_size)
            return false;
    }
    return true;
}

/* In memory, a tree with vector leaves is a tree for each output. This appends one, as a copy of
 * `tree`. A file has only each node's hessian summed over the outputs, so the first tree keeps that
 * sum and the copies get 0. */
static pgb_status repeat_tree(struct pgb_model *model, struct pgb_tree tree, pgb_error *error)
{
    PGB_TRY(pgb_model_add_tree(model, 0, error));
    for (size_t node = tree.root; node < tree.root + tree.node_count; node++) {
        const struct pgb_node original = model->nodes[node];
        const size_t copy = model->node_count;
        PGB_TRY(pgb_model_add_node(model, error));
        model->nodes[copy] = original;
        model->stats[copy] = model->stats[node];
        model->stats[copy].hessian = 0;
        if (original.category_count > 0)
            model->nodes[copy].first_category = (uint32_t)model->category_count;
        for (size_t i = 0; i < original.category_count; i++) {
            const uint16_t category = model->categories[original.first_category + i];
            PGB_TRY(pgb_model_append_categories(model, &category, 1, error));
        }
    }
    return PGB_OK;
}

/* Gives the tree just parsed its weights. One with vector leaves becomes a tree for each output. */
static pgb_status place_weights(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    const size_t size = loader->leaf_size;
    const size_t first = model->tree_count - 1;
    for (size_t output = 1; output < size; output++)
        PGB_TRY(repeat_tree(model, model->trees[first], loader->error));
    for (size_t index = 0; index < model->trees[first].node_count; index++) {
        for (size_t output = 0; output < size; output++) {
            const size_t place = model->trees[first + output].root + index;
            struct pgb_node *node = &model->nodes[place];
            pgb_model_trim_memory(model, place);
            model->stats[place].weight = *weight_at(&loader->base_weights, index * size + output);
            if (size > 1 && !node->left)
                node->value = *weight_at(&loader->leaf_weights, node->feature * size + output);
        }
    }
    return PGB_OK;
}

pgb_status pgb_loader_end_tree(struct pgb_loader *loader)
{
    const struct pgb_model *model = loader->model;
    const struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    if (model->tree_count == 1)
        loader->first_leaf_size = loader->leaf_size;
    if (loader->leaf_size != loader->first_leaf_size)
        return PGB_UNUSABLE(loader, "only some of its trees have vector leaves; %s",
                            "train it with one multi_strategy, or predict with XGBoost");
    if (loader->leaf_size > 1 &&
        (loader->lengths[PGB_LEAF_WEIGHTS] == 0 || loader->lengths[PGB_SUM_HESSIAN] == 0))
        return PGB_UNUSABLE(loader, "its vector leaves are in the form of an older XGBoost; %s",
                            "train it again with XGBoost 3.5 or pageboost");
    if (!has_complete_arrays(loader, tree))
        return PGB_REFUSE_MODEL(loader, "a tree's arrays are absent or differ in length");
    if ((loader->leaf_size > 1 && !take_leaf_indices(loader, tree)) || !link_nodes(model, tree))
        return PGB_REFUSE_MODEL(loader, "a tree's nodes are not linked in order");
    if (!attach_lists(loader, tree))
        return PGB_REFUSE_MODEL(loader, "a tree's categories do not match its splits");
    return place_weights(loader);
}

static pgb_status assign_outputs(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    const uint64_t parallel = pgb_count_in(loader->settings[PGB_SETTING_PARALLEL_TREES]);
    model->vector_leaves = loader->first_leaf_size > 1;
    const size_t size = model->vector_leaves ? loader->first_leaf_size : 1;
    if (size != pgb_model_leaf_size(model))
        return PGB_REFUSE_MODEL(loader, "its leaves do not have a value for each output");
    if (model->vector_leaves && parallel != 1)
        return PGB_UNUSABLE(loader, "it has vector leaves and num_parallel_tree above 1; %s",
                            "leave one out, or predict with XGBoost");
    if (parallel < 1 || parallel > INT32_MAX ||
        loader->tree_outputs.count * size != model->tree_count)
        return PGB_REFUSE_MODEL(loader, "num_parallel_tree or tree_info does not match the trees");
    model->parallel_trees = (uint32_t)parallel;
    bool regular = model->tree_count % pgb_model_round_trees(model) == 0;
    for (size_t round = 0; round < loader->round_starts.count; round++)
        regular &= loader->round_starts.items[round] * (double)size ==
                   (double)(round * pgb_model_round_trees(model));
    for (size_t tree = 0; tree < model->tree_count; tree++) {
        model->trees[tree].output = (uint32_t)(tree / parallel % model->objective.outputs);
        regular &=
            loader->tree_outputs.items[tree / size] == (size > 1 ? 0 : model->trees[tree].output);
    }
    if (!regular)
        return PGB_REFUSE_MODEL(loader, "a round does not have num_parallel_tree trees per output");
    return PGB_OK;
}

static pgb_status finish_split(const struct pgb_loader *loader, struct pgb_node *node,
                               const struct pgb_node_stats *stats)
{
    const struct pgb_columns *columns = &loader->model->columns;
    if (stats->parent == PGB_NO_PARENT)
        return PGB_REFUSE_MODEL(loader, "a tree has a split that no row can reach");
    if (node->category_count == 0 && isnan(node->value))
        return PGB_REFUSE_MODEL(loader, "a split's threshold is not a number");
    node->feature = pgb_columns_inner_index(columns, node->feature);
    if (node->feature == PGB_NO_COLUMN)
        return PGB_REFUSE_MODEL(loader, "a tree splits on a feature that it does not have");
    columns->features[node->feature].categorical |= node->category_count > 0;
    return PGB_OK;
}

/* Scales a leaf by its tree's DART weight, and reads its variance, which is stored as its gain. */
static pgb_status finish_leaf(const struct pgb_loader *loader, struct pgb_node *node,
                              struct pgb_node_stats *stats, double weight)
{
    const double value = node->value * weight;
    node->variance = loader->model->uncertain ? stats->gain : 0;
    stats->gain = 0;
    if (!(fabs(value) <= FLT_MAX) || node->variance < 0)
        return PGB_REFUSE_MODEL(loader, "a leaf's weight or variance is out of range");
    node->value = (float)value;
    return PGB_OK;
}

pgb_status pgb_loader_finish_trees(const struct pgb_loader *loader)
{
    const struct pgb_model *model = loader->model;
    const struct pgb_numbers *weights = &loader->tree_weights;
    PGB_TRY(assign_outputs(loader));
    const size_t size = loader->first_leaf_size > 1 ? loader->first_leaf_size : 1;
    if (weights->count > 0 && weights->count * size != model->tree_count)
        return PGB_REFUSE_MODEL(loader, "weight_drop does not match the trees");
    for (size_t number = 0; number < model->tree_count; number++) {
        const struct pgb_tree tree = model->trees[number];
        const double weight = weights->count > 0 ? weights->items[number / size] : 1;
        for (size_t i = tree.root; i < tree.root + tree.node_count; i++) {
            pgb_model_trim_memory(model, i);
            struct pgb_node *node = &model->nodes[i];
            PGB_TRY(node->left ? finish_split(loader, node, &model->stats[i])
                               : finish_leaf(loader, node, &model->stats[i], weight));
        }
    }
    return PGB_OK;
}
