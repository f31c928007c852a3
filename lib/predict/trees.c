/* Getting a model's trees to the device, in the layout of math/forest.h. */
#include "model/objective.h"
#include "predict/predictor.h"

static const struct pgb_tree *model_tree(const struct pgb_predictor *predictor, size_t number)
{
    return &predictor->model->trees[predictor->first_tree + number];
}

static const struct pgb_node *node_of(const struct pgb_model *model, const struct pgb_tree *tree,
                                      uint32_t index)
{
    pgb_model_pace(model, tree->root + index);
    return &model->nodes[tree->root + index];
}

/* In nodes. */
static uint64_t size_on_device(const struct pgb_predictor *predictor, const struct pgb_tree *tree)
{
    const struct pgb_model *model = predictor->model;
    uint64_t bytes = predictor->output == PGB_PREDICT_SHAP ? tree->node_count * sizeof(float) : 0;
    for (uint32_t index = 0; model->category_count > 0 && index < tree->node_count; index++)
        bytes += node_of(model, tree, index)->category_count * sizeof *model->categories;
    return tree->node_count + pgb_divide_up(bytes, sizeof *model->nodes);
}

/* Turns the marks of the features in use into slots. Gathering is not worth it for half or more. */
static pgb_status give_slots(struct pgb_predictor *predictor, pgb_error *error)
{
    const uint32_t features = predictor->model->columns.feature_count;
    uint32_t *marks = predictor->slot_of_feature;
    uint32_t used = 0;
    for (uint32_t feature = 0; feature < features; feature++)
        used += marks[feature];
    if (used == 0)
        used = marks[0] = 1; /* so that a row is never empty */
    if (2 * used >= features) {
        free(marks);
        predictor->slot_of_feature = NULL;
        predictor->forest.feature_count = features;
        return PGB_OK;
    }
    PGB_TRY(PGB_NEW(predictor->feature_of_slot, used, error));
    for (uint32_t feature = 0; feature < features; feature++) {
        if (marks[feature])
            predictor->feature_of_slot[predictor->forest.feature_count] = feature;
        marks[feature] = marks[feature] ? predictor->forest.feature_count++ : PGB_NO_COLUMN;
    }
    return PGB_OK;
}

pgb_status pgb_survey_trees(struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    PGB_TRY(PGB_NEW(predictor->slot_of_feature, model->columns.feature_count, error));
    for (size_t number = 0; number < predictor->forest.tree_count; number++) {
        const struct pgb_tree *tree = model_tree(predictor, number);
        for (uint32_t index = 0; index < tree->node_count; index++) {
            const struct pgb_node *node = node_of(model, tree, index);
            if (node->left)
                predictor->slot_of_feature[node->feature] = 1;
            predictor->forest.categorical |= node->category_count > 0;
        }
        const uint64_t size = size_on_device(predictor, tree);
        predictor->node_room = pgb_max(predictor->node_room, size);
        predictor->nodes_wanted += size;
    }
    return give_slots(predictor, error);
}

/* Gathers small pieces into parcels, for one stretch of the device's memory. */
struct courier {
    const struct pgb_predictor *predictor;
    uint8_t *to;
    size_t held;
};

static struct courier courier_to(const struct pgb_predictor *predictor, const void *device_memory)
{
    return (struct courier){.predictor = predictor, .to = (uint8_t *)device_memory};
}

static void dispatch(struct courier *courier)
{
    if (courier->held > 0)
        pgb_device_send(courier->predictor->backend, courier->to, courier->predictor->parcel,
                        courier->held);
    courier->to += courier->held;
    courier->held = 0;
}

static inline void pack(struct courier *courier, const void *piece, size_t bytes)
{
    if (courier->held + bytes > PGB_PARCEL_BYTES)
        dispatch(courier);
    memcpy(courier->predictor->parcel + courier->held, piece, bytes);
    courier->held += bytes;
}

/* Returns how many categories they list. */
static uint32_t pack_nodes(struct courier *courier, const struct pgb_tree *tree)
{
    const uint32_t *slots = courier->predictor->slot_of_feature;
    uint32_t categories = 0;
    for (uint32_t index = 0; index < tree->node_count; index++) {
        struct pgb_node node = *node_of(courier->predictor->model, tree, index);
        if (slots && node.left)
            node.feature = slots[node.feature];
        if (node.category_count > 0)
            node.first_category = categories;
        categories += node.category_count;
        pack(courier, &node, sizeof node);
    }
    return categories;
}

static void pack_tree(struct courier *courier, const struct pgb_tree *tree)
{
    static const struct pgb_node padding;
    const struct pgb_model *model = courier->predictor->model;
    const bool explained = courier->predictor->output == PGB_PREDICT_SHAP;
    const bool categorical = pack_nodes(courier, tree) > 0;
    for (uint32_t index = 0; explained && index < tree->node_count; index++) {
        const float share =
            node_of(model, tree, index)->left ? pgb_share_to_right(model, tree, index) : 0;
        pack(courier, &share, sizeof share);
    }
    for (uint32_t index = 0; categorical && index < tree->node_count; index++) {
        const struct pgb_node *node = node_of(model, tree, index);
        for (size_t i = 0; i < node->category_count; i++)
            pack(courier, &model->categories[node->first_category + i], sizeof *model->categories);
    }
    const uintptr_t end = (uintptr_t)courier->to + courier->held;
    pack(courier, &padding, pgb_round_up(end, sizeof padding) - end);
}

size_t pgb_send_group(const struct pgb_predictor *predictor, size_t first)
{
    struct courier courier = courier_to(predictor, predictor->forest.nodes);
    size_t next = first;
    do
        pack_tree(&courier, model_tree(predictor, next++));
    while (next < predictor->forest.tree_count && predictor->trees[next].root > 0);
    dispatch(&courier);
    return next;
}

void pgb_send_forest(struct pgb_predictor *predictor)
{
    const struct pgb_forest *forest = &predictor->forest;
    struct courier courier = courier_to(predictor, forest->base_margins);
    for (uint32_t output = 0; output < forest->task.outputs; output++) {
        const float margin =
            pgb_base_margin(forest->task.objective, predictor->model->base_scores[output]);
        pack(&courier, &margin, sizeof margin);
    }
    dispatch(&courier);
    if (forest->tree_count == 0)
        return;

    uint64_t used = 0;
    for (size_t number = 0; number < forest->tree_count; number++) {
        struct pgb_tree tree = *model_tree(predictor, number);
        const uint64_t size = size_on_device(predictor, &tree);
        tree.root = used + size <= predictor->node_room ? used : 0;
        used = tree.root + size;
        predictor->trees[number] = tree;
    }
    pgb_device_send(predictor->backend, (void *)forest->trees, predictor->trees,
                    forest->tree_count * sizeof *forest->trees);
    if (!pgb_trees_take_turns(predictor))
        pgb_send_group(predictor, 0);
}
