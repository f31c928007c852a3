/* A model's storage. */
#include "model/model.h"

pgb_status pgb_model_allow(struct pgb_model *model, uint64_t bytes, const char *scratch,
                           pgb_error *error)
{
    model->allowance_bytes = pgb_max(bytes, PGB_LEAST_MODEL_BYTES);
    return scratch ? pgb_set_text(&model->scratch, scratch, strlen(scratch), error) : PGB_OK;
}

pgb_status pgb_model_add_tree(struct pgb_model *model, uint32_t output, pgb_error *error)
{
    PGB_TRY(pgb_grow(&model->trees, &model->tree_capacity, model->tree_count + 1,
                     sizeof *model->trees, error));
    model->trees[model->tree_count++] =
        (struct pgb_tree){.root = model->node_count, .output = output};
    return PGB_OK;
}

pgb_status pgb_model_add_node(struct pgb_model *model, pgb_error *error)
{
    _Static_assert(sizeof *model->nodes == sizeof *model->stats, "each has half the allowance");
    struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    if (tree->node_count == INT32_MAX)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "a tree has more nodes than a model can number; lower --max-depth");
    const size_t node = model->node_count;
    const size_t bytes = (node + 1) * sizeof *model->nodes;
    const uint64_t allowance = model->allowance_bytes / 2;
    PGB_TRY(pgb_store_reserve(&model->node_store, bytes, allowance, model->scratch, error));
    model->nodes = model->node_store.bytes;
    PGB_TRY(pgb_store_reserve(&model->stats_store, bytes, allowance, model->scratch, error));
    model->stats = model->stats_store.bytes;
    pgb_model_pace(model, node);
    model->nodes[node] = (struct pgb_node){0};
    model->stats[node] = (struct pgb_node_stats){0};
    model->node_count++;
    tree->node_count++;
    return PGB_OK;
}

pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error)
{
    copy->task = model->task;
    copy->base_score = model->base_score;
    PGB_TRY(pgb_model_allow(copy, model->allowance_bytes, model->scratch, error));
    PGB_TRY(pgb_columns_copy(&copy->columns, &model->columns, error));
    for (const struct pgb_tree *tree = model->trees; tree < model->trees + trees; tree++) {
        PGB_TRY(pgb_model_add_tree(copy, tree->output, error));
        for (size_t node = tree->root; node < tree->root + tree->node_count; node++) {
            pgb_model_pace(model, node);
            PGB_TRY(pgb_model_add_node(copy, error));
            copy->nodes[node] = model->nodes[node];
            copy->stats[node] = model->stats[node];
        }
    }
    return PGB_OK;
}

uint64_t pgb_model_frame_bytes(uint64_t features, uint64_t trees)
{
    enum {
        USUAL_NAME_BYTES = 48
    };
    return features * (sizeof(struct pgb_column) + USUAL_NAME_BYTES) +
           trees * sizeof(struct pgb_tree);
}

uint64_t pgb_model_held_bytes(const struct pgb_model *model)
{
    return pgb_model_frame_bytes(model->columns.feature_count, model->tree_count) +
           (pgb_model_is_on_scratch(model) ? PGB_LEAST_MODEL_BYTES
                                           : model->node_count * PGB_NODE_BYTES);
}

void pgb_model_close(struct pgb_model *model)
{
    pgb_columns_close(&model->columns);
    free(model->trees);
    free(model->scratch);
    pgb_store_close(&model->node_store);
    pgb_store_close(&model->stats_store);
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
