/* Building, copying, traversing and freeing a model. */
#include "model/model.h"

#include <float.h>

#include "base/digest.h"

enum {
    TRIM_INTERVAL_CATEGORIES = 1 << 15
};

pgb_status pgb_model_set_allowance(struct pgb_model *model, uint64_t bytes, const char *scratch,
                                   pgb_error *error)
{
    model->allowance_bytes = pgb_max(bytes, PGB_MIN_MODEL_BYTES);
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

/* Returns the memory allowance left after the store `other`, which takes none once it has
 * spilled. */
static uint64_t remaining_allowance(const struct pgb_model *model, const struct pgb_store *other,
                                    uint64_t other_bytes)
{
    return model->allowance_bytes -
           pgb_min(other->file.name ? 0 : other_bytes, model->allowance_bytes);
}

pgb_status pgb_model_add_node(struct pgb_model *model, pgb_error *error)
{
    _Static_assert(sizeof *model->nodes == sizeof *model->stats, "each has half the allowance");
    struct pgb_tree *tree = &model->trees[model->tree_count - 1];
    if (tree->node_count == INT32_MAX)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "a tree has more nodes than a model can hold; lower @{max_depth}");
    const size_t node = model->node_count;
    const size_t bytes = (node + 1) * sizeof *model->nodes;
    const uint64_t allowance =
        remaining_allowance(model, &model->category_store,
                            model->category_count * sizeof *model->categories) /
        2;
    PGB_TRY(pgb_store_reserve(&model->node_store, bytes, allowance, model->scratch, error));
    model->nodes = model->node_store.bytes;
    PGB_TRY(pgb_store_reserve(&model->stats_store, bytes, allowance, model->scratch, error));
    model->stats = model->stats_store.bytes;
    pgb_model_trim_memory(model, node);
    model->nodes[node] = (struct pgb_node){0};
    model->stats[node] = (struct pgb_node_stats){0};
    model->node_count++;
    tree->node_count++;
    return PGB_OK;
}

pgb_status pgb_model_append_categories(struct pgb_model *model, const uint16_t *categories,
                                       uint32_t count, pgb_error *error)
{
    const size_t first = model->category_count;
    if (first + count > UINT32_MAX)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "the splits list more categories than a model can hold; lower @{max_cat_threshold}");
    const uint64_t allowance =
        remaining_allowance(model, &model->node_store, model->node_count * PGB_NODE_BYTES);
    PGB_TRY(pgb_store_reserve(&model->category_store, (first + count) * sizeof *categories,
                              allowance, model->scratch, error));
    model->categories = model->category_store.bytes;
    if (first / TRIM_INTERVAL_CATEGORIES != (first + count) / TRIM_INTERVAL_CATEGORIES)
        pgb_store_release_memory(&model->category_store);
    memcpy(model->categories + first, categories, count * sizeof *categories);
    model->category_count += count;
    return PGB_OK;
}

pgb_status pgb_model_add_categories(struct pgb_model *model, size_t node,
                                    const uint16_t *categories, uint32_t count, pgb_error *error)
{
    PGB_TRY(pgb_model_append_categories(model, categories, count, error));
    model->nodes[node].first_category = (uint32_t)(model->category_count - count);
    model->nodes[node].category_count = (uint16_t)count;
    return PGB_OK;
}

float pgb_node_cover(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node)
{
    const struct pgb_tree *first = model->vector_leaves ? tree - tree->output : tree;
    double sum = model->stats[first->root + node].hessian;
    for (uint32_t output = 1; output < pgb_model_leaf_size(model); output++)
        sum += model->stats[first[output].root + node].hessian;
    return (float)fmax(fmin(sum, FLT_MAX), -FLT_MAX);
}

bool pgb_preorder_next(struct pgb_preorder *position, const struct pgb_model *model,
                       const struct pgb_tree *tree)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    pgb_model_trim_memory(model, tree->root + position->steps++);
    if (nodes[position->node].left) {
        position->node = nodes[position->node].left;
        position->depth++;
        return true;
    }
    for (; position->depth > 0; position->depth--) {
        const uint32_t parent = model->stats[tree->root + position->node].parent;
        if (position->node == nodes[parent].left) {
            position->node++;
            return true;
        }
        position->node = parent;
    }
    return false;
}

pgb_status pgb_model_append_trees(struct pgb_model *model, const struct pgb_model *from,
                                  size_t first, size_t end, pgb_error *error)
{
    for (size_t index = first; index < end; index++) {
        const struct pgb_tree *tree = &from->trees[index];
        PGB_TRY(pgb_model_add_tree(model, tree->output, error));
        for (size_t node = tree->root; node < tree->root + tree->node_count; node++) {
            pgb_model_trim_memory(from, node);
            const size_t copy = model->node_count;
            PGB_TRY(pgb_model_add_node(model, error));
            const struct pgb_node *original = &from->nodes[node];
            model->nodes[copy] = *original;
            model->stats[copy] = from->stats[node];
            if (original->category_count > 0)
                PGB_TRY(pgb_model_add_categories(model, copy,
                                                 from->categories + original->first_category,
                                                 original->category_count, error));
        }
    }
    return PGB_OK;
}

void pgb_model_clear_trees(struct pgb_model *model, uint64_t trees_before)
{
    model->trees_before = trees_before;
    model->tree_count = 0;
    model->node_count = 0;
    model->category_count = 0;
}

/* With absent=zero, training sees no missing values, so default directions are arbitrary. Pointing
 * them to the side that zero takes lets any reader of the model predict sparse rows correctly. */
static void route_missing_as_zero(struct pgb_model *model)
{
    for (size_t i = 0; i < model->node_count; i++) {
        pgb_model_trim_memory(model, i);
        struct pgb_node *node = &model->nodes[i];
        if (node->left)
            node->missing_left = node->category_count > 0
                                     ? model->categories[node->first_category] != 0
                                     : node->value > 0;
    }
}

pgb_status pgb_model_copy(struct pgb_model *copy, const struct pgb_model *model, size_t trees,
                          pgb_error *error)
{
    copy->objective = model->objective;
    copy->parallel_trees = model->parallel_trees;
    copy->vector_leaves = model->vector_leaves;
    copy->uncertain = model->uncertain;
    copy->tree_correlation = model->tree_correlation;
    PGB_TRY(PGB_NEW(copy->base_scores, model->objective.outputs, error));
    memcpy(copy->base_scores, model->base_scores, model->objective.outputs * sizeof(float));
    PGB_TRY(pgb_model_set_allowance(copy, model->allowance_bytes, model->scratch, error));
    PGB_TRY(pgb_columns_copy(&copy->columns, &model->columns, error));
    PGB_TRY(pgb_model_append_trees(copy, model, 0, trees, error));
    if (copy->columns.absent_is_zero)
        route_missing_as_zero(copy);
    return PGB_OK;
}

uint64_t pgb_model_digest(const struct pgb_model *model)
{
    uint64_t digest =
        pgb_hash_bytes(0, model->base_scores, model->objective.outputs * sizeof(float));
    for (size_t i = 0; i < model->node_count; i++) {
        const struct pgb_node *node = &model->nodes[i];
        const uint32_t words[] = {node->left, node->feature, node->first_category,
                                  node->missing_left};
        pgb_model_trim_memory(model, i);
        digest = pgb_hash_bytes(digest, words, sizeof words);
        if (node->category_count > 0)
            digest = pgb_hash_bytes(digest, model->categories + node->first_category,
                                    node->category_count * sizeof *model->categories);
    }
    return digest;
}

uint64_t pgb_model_metadata_bytes(uint64_t features, uint64_t trees)
{
    enum {
        USUAL_NAME_BYTES = 48
    };
    return features * (sizeof(struct pgb_column) + USUAL_NAME_BYTES) +
           trees * sizeof(struct pgb_tree);
}

static uint64_t held_bytes(const struct pgb_store *store, uint64_t bytes)
{
    return store->file.name ? PGB_MIN_MODEL_BYTES : bytes;
}

uint64_t pgb_model_held_bytes(const struct pgb_model *model)
{
    return pgb_model_metadata_bytes(model->columns.feature_count, model->tree_count) +
           pgb_columns_level_bytes(&model->columns) +
           held_bytes(&model->node_store, model->node_count * PGB_NODE_BYTES) +
           held_bytes(&model->category_store, model->category_count * sizeof *model->categories);
}

void pgb_model_close(struct pgb_model *model)
{
    pgb_columns_close(&model->columns);
    free(model->base_scores);
    free(model->position_bias.ratios);
    free(model->trees);
    free(model->estimator);
    free(model->scratch);
    pgb_store_close(&model->node_store);
    pgb_store_close(&model->stats_store);
    pgb_store_close(&model->category_store);
    *model = (struct pgb_model){0};
}

void pgb_model_free(pgb_model *model)
{
    if (model)
        pgb_model_close(model);
    free(model);
}
