/* A model's storage. */
#include "model/model.h"

pgb_status pgb_model_add_tree(struct pgb_model *model, uint32_t output, pgb_error *error)
{
    PGB_TRY(pgb_grow(&model->trees, &model->tree_capacity, model->tree_count + 1,
                     sizeof *model->trees, error));
    model->trees[model->tree_count++] =
        (struct pgb_tree){.root = model->node_count, .output = output};
    return PGB_OK;
}

pgb_status pgb_model_add_nodes(struct pgb_model *model, uint32_t count, pgb_error *error)
{
    const size_t first = model->node_count;
    size_t stats_capacity = model->node_capacity;
    PGB_TRY(pgb_grow(&model->stats, &stats_capacity, first + count, sizeof *model->stats, error));
    PGB_TRY(
        pgb_grow(&model->nodes, &model->node_capacity, first + count, sizeof *model->nodes, error));
    memset(model->nodes + first, 0, count * sizeof *model->nodes);
    memset(model->stats + first, 0, count * sizeof *model->stats);
    model->node_count += count;
    model->trees[model->tree_count - 1].node_count += count;
    return PGB_OK;
}

pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error)
{
    copy->task = model->task;
    copy->base_score = model->base_score;
    PGB_TRY(pgb_columns_copy(&copy->columns, &model->columns, error));
    for (size_t number = 0; number < trees; number++) {
        const struct pgb_tree *tree = &model->trees[number];
        const size_t count = tree->node_count;
        PGB_TRY(pgb_model_add_tree(copy, tree->output, error));
        PGB_TRY(pgb_model_add_nodes(copy, tree->node_count, error));
        memcpy(copy->nodes + tree->root, model->nodes + tree->root, count * sizeof *copy->nodes);
        memcpy(copy->stats + tree->root, model->stats + tree->root, count * sizeof *copy->stats);
    }
    return PGB_OK;
}

uint64_t pgb_model_held_bytes(const struct pgb_model *model)
{
    return model->tree_count * sizeof *model->trees +
           model->node_count * (sizeof *model->nodes + sizeof *model->stats);
}

void pgb_model_close(struct pgb_model *model)
{
    pgb_columns_close(&model->columns);
    free(model->trees);
    free(model->nodes);
    free(model->stats);
    *model = (struct pgb_model){0};
}

void pgb_model_free(pgb_model *model)
{
    if (model)
        pgb_model_close(model);
    free(model);
}

size_t pgb_model_features(const pgb_model *model)
{
    return model->columns.feature_count;
}
