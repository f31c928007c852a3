/* Writes a model in XGBoost's JSON. docs/model.md lists what is ours. */
#include "base/number.h"
#include "model/arrays.h"
#include "model/intercepts.h"
#include "model/objective.h"
#include "model/objective_json.h"
#include "model/saver.h"

/* `intercept` is 0 unless the tree's leaves are to hold it. */
static double element_of(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t index,
                         enum pgb_tree_array array, float intercept)
{
    const struct pgb_node *node = &model->nodes[tree->root + index];
    const struct pgb_node_stats *stats = &model->stats[tree->root + index];
    const bool pruned = index > 0 && stats->parent == PGB_NO_PARENT;
    const float leaf_variance = model->uncertain ? node->variance : 0;
    const uint32_t leaf_feature = pruned ? INT32_MAX : 0;
    const float value =
        node->left || intercept == 0 ? node->value : pgb_folded_leaf(node->value, intercept);
    const double elements[PGB_CATEGORIES] = {
        [PGB_BASE_WEIGHTS] = node->left ? stats->weight : node->value,
        [PGB_DEFAULT_LEFT] = node->missing_left || pruned,
        [PGB_LEFT_CHILDREN] = node->left ? node->left : -1.0,
        [PGB_LOSS_CHANGES] = node->left ? stats->gain : leaf_variance,
        [PGB_PARENTS] = index == 0 ? INT32_MAX
                        : pruned   ? 0
                                   : stats->parent,
        [PGB_RIGHT_CHILDREN] = node->left ? node->left + 1 : -1.0,
        [PGB_SPLIT_CONDITIONS] = node->category_count ? 0 : value,
        [PGB_SPLIT_INDICES] =
            node->left ? pgb_columns_outer_index(&model->columns, node->feature) : leaf_feature,
        [PGB_SPLIT_TYPE] = node->category_count > 0,
        [PGB_SUM_HESSIAN] = stats->hessian,
    };
    return elements[array];
}

static void put_node_array(struct pgb_json *json, const struct pgb_model *model,
                           const struct pgb_tree *tree, enum pgb_tree_array array, float intercept)
{
    for (uint32_t node = 0; node < tree->node_count; node++) {
        pgb_model_pace(model, tree->root + node);
        const double element = element_of(model, tree, node, array, intercept);
        if (pgb_tree_arrays[array].holds_floats)
            pgb_json_float(json, NULL, (float)element);
        else
            pgb_json_integer(json, NULL, (int64_t)element);
    }
}

static void put_category_array(struct pgb_json *json, const struct pgb_model *model,
                               const struct pgb_tree *tree, enum pgb_tree_array array)
{
    uint32_t start = 0;
    for (uint32_t index = 0; model->category_count > 0 && index < tree->node_count; index++) {
        pgb_model_pace(model, tree->root + index);
        const struct pgb_node *node = &model->nodes[tree->root + index];
        const uint32_t elements[PGB_TREE_ARRAY_COUNT] = {
            [PGB_CATEGORY_NODES] = index,
            [PGB_CATEGORY_STARTS] = start,
            [PGB_CATEGORY_COUNTS] = node->category_count,
        };
        if (array == PGB_CATEGORIES)
            for (size_t i = 0; i < node->category_count; i++)
                pgb_json_integer(json, NULL, model->categories[node->first_category + i]);
        else if (node->category_count > 0)
            pgb_json_integer(json, NULL, elements[array]);
        start += node->category_count;
    }
}

static uint32_t count_pruned(const struct pgb_model *model, const struct pgb_tree *tree)
{
    uint32_t count = 0;
    for (size_t node = tree->root + 1; node < tree->root + tree->node_count; node++) {
        pgb_model_pace(model, node);
        count += model->stats[node].parent == PGB_NO_PARENT;
    }
    return count;
}

static void put_tree(struct pgb_json *json, const struct pgb_model *model, size_t number,
                     bool folded)
{
    const struct pgb_tree *tree = &model->trees[number];
    const float intercept =
        folded && pgb_is_first_tree(model, number) ? model->base_scores[tree->output] : 0;
    pgb_json_object(json, NULL);
    pgb_json_integer(json, "id", (int64_t)number);
    for (enum pgb_tree_array array = 0; array < PGB_TREE_ARRAY_COUNT; array++) {
        pgb_json_array(json, pgb_tree_arrays[array].key);
        if (array < PGB_CATEGORIES)
            put_node_array(json, model, tree, array, intercept);
        else
            put_category_array(json, model, tree, array);
        pgb_json_end_array(json);
    }
    pgb_json_object(json, "tree_param");
    pgb_json_count_text(json, "num_deleted", count_pruned(model, tree));
    pgb_json_count_text(json, "num_feature", pgb_columns_outer_count(&model->columns));
    pgb_json_count_text(json, "num_nodes", tree->node_count);
    pgb_json_count_text(json, "size_leaf_vector", 1);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

static void put_booster(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    pgb_json_object(json, "gradient_booster");
    pgb_json_text(json, "name", "gbtree");
    pgb_json_object(json, "model");
    if (pgb_features_have_levels(&model->columns))
        pgb_put_levels(json, &model->columns);
    pgb_json_object(json, "gbtree_model_param");
    pgb_json_count_text(json, "num_parallel_tree", model->parallel_trees);
    pgb_json_count_text(json, "num_trees", model->tree_count);
    pgb_json_end_object(json);
    pgb_json_array(json, "iteration_indptr");
    for (size_t tree = 0; tree <= model->tree_count; tree += pgb_model_round_trees(model))
        pgb_json_integer(json, NULL, (int64_t)tree);
    pgb_json_end_array(json);
    pgb_json_array(json, "tree_info");
    for (size_t tree = 0; tree < model->tree_count; tree++)
        pgb_json_integer(json, NULL, model->trees[tree].output);
    pgb_json_end_array(json);
    pgb_json_array(json, "trees");
    for (size_t tree = 0; tree < model->tree_count; tree++)
        put_tree(json, model, tree, folded);
    pgb_json_end_array(json);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

static void print_base_score(FILE *stream, const void *context, size_t output)
{
    const struct pgb_model *model = context;
    fprintf(stream, "%s%s%s", output == 0 ? "[" : "",
            pgb_scientific_text(model->base_scores[output]).text,
            output + 1 == model->task.outputs ? "]" : "");
}

static void put_task(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    const uint32_t outputs = model->task.outputs;
    const bool by_class = pgb_objectives[model->task.objective].labels == PGB_CLASS;
    pgb_json_object(json, "learner_model_param");
    /* A scalar of at most nine digits is the one form that every XGBoost reads. */
    if (folded)
        pgb_json_text(json, "base_score", pgb_scientific_text(0).text);
    else if (pgb_base_scores_differ(model))
        pgb_json_list_text(json, "base_score", print_base_score, model, outputs);
    else
        pgb_json_text(json, "base_score", pgb_scientific_text(model->base_scores[0]).text);
    pgb_json_count_text(json, "boost_from_average", 0);
    pgb_json_count_text(json, "num_class", by_class ? outputs : 0);
    pgb_json_count_text(json, "num_feature", pgb_columns_outer_count(&model->columns));
    pgb_json_count_text(json, "num_target", by_class ? 1 : outputs);
    pgb_json_end_object(json);
    pgb_put_objective(json, &model->task);
}

static void put_attributes(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    pgb_json_object(json, "attributes");
    pgb_json_count_text(json, "pageboost_version", PGB_MODEL_VERSION);
    pgb_put_column_attributes(json, &model->columns);
    if (folded)
        pgb_json_list_text(json, "pageboost_intercepts", print_base_score, model,
                           model->task.outputs);
    if (model->uncertain)
        pgb_json_text(json, "pageboost_tree_correlation",
                      pgb_float_text(model->tree_correlation).text);
    if (model->best_rounds > 0)
        pgb_json_count_text(json, "best_iteration", model->best_rounds - 1);
    if (model->best_rounds > 0 && !isnan(model->best_score))
        pgb_json_text(json, "best_score", pgb_double_text(model->best_score).text);
    if (model->estimator)
        pgb_json_text(json, "scikit_learn", model->estimator);
    pgb_json_end_object(json);
}

static pgb_status finish_with(struct pgb_json *json, const struct pgb_model *model)
{
    const bool folded = pgb_folds_intercepts(model);
    pgb_json_object(json, "learner");
    put_attributes(json, model, folded);
    pgb_put_features(json, &model->columns);
    put_task(json, model, folded);
    put_booster(json, model, folded);
    pgb_json_end_object(json);

    pgb_json_array(json, "version"); /* of the first XGBoost that reads all of it */
    pgb_json_integer(json, NULL, 3);
    pgb_json_integer(json, NULL,
                     (pgb_base_scores_differ(model) && !folded) ||
                         pgb_features_have_levels(&model->columns));
    pgb_json_integer(json, NULL, 0);
    pgb_json_end_array(json);
    return pgb_json_finish(json);
}

pgb_status pgb_model_save(const pgb_model *model, const char *path, pgb_error *error)
{
    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, false, error));
    return finish_with(&json, model);
}

pgb_status pgb_model_put(const struct pgb_model *model, size_t trees, struct pgb_output *output,
                         pgb_error *error)
{
    struct pgb_model first = *model;
    first.tree_count = trees;
    struct pgb_json json;
    PGB_TRY(pgb_json_start_within(&json, output, error));
    return finish_with(&json, &first);
}

pgb_status pgb_model_save_buffer(const pgb_model *model, char **buffer, size_t *length,
                                 pgb_error *error)
{
    struct pgb_json json;
    *buffer = NULL;
    pgb_status status = pgb_json_start_in_memory(&json, buffer, length, error);
    if (status == PGB_OK)
        status = finish_with(&json, model);
    if (status != PGB_OK) {
        pgb_buffer_free(*buffer);
        *buffer = NULL;
        *length = 0;
    }
    return status;
}

void pgb_buffer_free(char *buffer)
{
    free(buffer);
}
