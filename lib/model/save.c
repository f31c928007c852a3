/* Writes a model in XGBoost's JSON. docs/model.md lists what is ours. */
#include <inttypes.h>

#include "base/json.h"
#include "base/number.h"
#include "model/arrays.h"
#include "model/model.h"
#include "model/objective.h"

/* XGBoost's parameters are strings, even when they are numbers. */
static void put_count(struct pgb_json *json, const char *key, uint64_t count)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, count);
    pgb_json_text(json, key, text);
}

static void put_empty_array(struct pgb_json *json, const char *key)
{
    pgb_json_array(json, key);
    pgb_json_end_array(json);
}

static double element_of(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t index,
                         enum pgb_tree_array array)
{
    const struct pgb_node *node = &model->nodes[tree->root + index];
    const struct pgb_node_stats *stats = &model->stats[tree->root + index];
    const double elements[PGB_TREE_ARRAY_COUNT] = {
        [PGB_BASE_WEIGHTS] = node->left ? stats->weight : node->value,
        [PGB_DEFAULT_LEFT] = node->missing_left,
        [PGB_LEFT_CHILDREN] = node->left ? node->left : -1.0,
        [PGB_LOSS_CHANGES] = stats->gain,
        [PGB_PARENTS] = index ? stats->parent : INT32_MAX,
        [PGB_RIGHT_CHILDREN] = node->left ? node->left + 1 : -1.0,
        [PGB_SPLIT_CONDITIONS] = node->value,
        [PGB_SPLIT_INDICES] = node->feature,
        [PGB_SPLIT_TYPE] = 0,
        [PGB_SUM_HESSIAN] = stats->hessian,
    };
    return elements[array];
}

static void put_tree(struct pgb_json *json, const struct pgb_model *model, size_t number)
{
    const struct pgb_tree *tree = &model->trees[number];
    pgb_json_object(json, NULL);
    pgb_json_integer(json, "id", (int64_t)number);
    for (enum pgb_tree_array array = 0; array < PGB_TREE_ARRAY_COUNT; array++) {
        pgb_json_array(json, pgb_tree_arrays[array].key);
        for (uint32_t node = 0; node < tree->node_count; node++) {
            pgb_model_pace(model, tree->root + node);
            const double element = element_of(model, tree, node, array);
            if (pgb_tree_arrays[array].holds_floats)
                pgb_json_float(json, NULL, (float)element);
            else
                pgb_json_integer(json, NULL, (int64_t)element);
        }
        pgb_json_end_array(json);
    }
    put_empty_array(json, "categories");
    put_empty_array(json, "categories_nodes");
    put_empty_array(json, "categories_segments");
    put_empty_array(json, "categories_sizes");
    pgb_json_object(json, "tree_param");
    put_count(json, "num_deleted", 0);
    put_count(json, "num_feature", model->columns.feature_count);
    put_count(json, "num_nodes", tree->node_count);
    put_count(json, "size_leaf_vector", 1);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

static void put_booster(struct pgb_json *json, const struct pgb_model *model)
{
    pgb_json_object(json, "gradient_booster");
    pgb_json_text(json, "name", "gbtree");
    pgb_json_object(json, "model");
    pgb_json_object(json, "gbtree_model_param");
    put_count(json, "num_parallel_tree", 1);
    put_count(json, "num_trees", model->tree_count);
    pgb_json_end_object(json);
    pgb_json_array(json, "iteration_indptr");
    for (size_t tree = 0; tree <= model->tree_count; tree += model->task.outputs)
        pgb_json_integer(json, NULL, (int64_t)tree);
    pgb_json_end_array(json);
    pgb_json_array(json, "tree_info");
    for (size_t tree = 0; tree < model->tree_count; tree++)
        pgb_json_integer(json, NULL, model->trees[tree].output);
    pgb_json_end_array(json);
    pgb_json_array(json, "trees");
    for (size_t tree = 0; tree < model->tree_count; tree++)
        put_tree(json, model, tree);
    pgb_json_end_array(json);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

static void put_task(struct pgb_json *json, const struct pgb_model *model)
{
    const struct pgb_objective_row *objective = &pgb_objectives[model->task.objective];
    const uint32_t classes = objective->labels == PGB_CLASS ? model->task.outputs : 0;
    pgb_json_object(json, "learner_model_param");
    /* A scalar of at most nine digits is the one form that every XGBoost 3 reads. */
    pgb_json_text(json, "base_score", pgb_scientific_text(model->base_scores[0]).text);
    put_count(json, "boost_from_average", 0);
    put_count(json, "num_class", classes);
    put_count(json, "num_feature", model->columns.feature_count);
    put_count(json, "num_target", 1);
    pgb_json_end_object(json);

    pgb_json_object(json, "objective");
    pgb_json_text(json, "name", objective->name);
    pgb_json_object(json, classes ? "softmax_multiclass_param" : "reg_loss_param");
    put_count(json, classes ? "num_class" : "scale_pos_weight", classes ? classes : 1);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

/* Where each feature stood in the training table, as "1,2,5", for files without a header. */
static pgb_status list_positions(const struct pgb_columns *columns, char **list, pgb_error *error)
{
    const size_t size = (size_t)columns->feature_count * sizeof ",4294967295";
    PGB_TRY(PGB_NEW(*list, size, error));
    size_t used = 0;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        used += (size_t)snprintf(*list + used, size - used, feature ? ",%u" : "%u",
                                 columns->features[feature].position);
    return PGB_OK;
}

/* XGBoost forbids these in a feature's name, or misreads their escapes. */
static bool is_awkward(char letter)
{
    return (unsigned char)letter < ' ' || letter == '[' || letter == ']' || letter == '<';
}

/* Leaves `list` NULL if XGBoost can carry every name. Otherwise it has them all, joined by commas
 * and percent-encoded. */
static pgb_status list_awkward_names(const struct pgb_columns *columns, char **list,
                                     pgb_error *error)
{
    size_t size = 0;
    bool needed = false;
    for (uint32_t feature = 0; pgb_columns_are_named(columns) && feature < columns->feature_count;
         feature++, size++)
        for (const char *letter = columns->features[feature].name; *letter; letter++, size += 3)
            needed |= is_awkward(*letter);
    if (!needed)
        return PGB_OK;
    PGB_TRY(PGB_NEW(*list, size, error));
    char *end = *list;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        for (const char *letter = columns->features[feature].name; *letter; letter++)
            end += sprintf(end, is_awkward(*letter) || strchr(",%", *letter) ? "%%%02X" : "%c",
                           *letter);
        *end++ = feature + 1 < columns->feature_count ? ',' : '\0';
    }
    return PGB_OK;
}

static pgb_status write_model(const struct pgb_model *model, const char *positions,
                              const char *names, const char *path, pgb_error *error)
{
    const struct pgb_columns *columns = &model->columns;
    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, false, error));
    pgb_json_object(&json, "learner");
    pgb_json_object(&json, "attributes");
    put_count(&json, "pageboost_version", PGB_MODEL_VERSION);
    put_count(&json, "pageboost_table_width", columns->table_width);
    pgb_json_text(&json, "pageboost_positions", positions);
    if (names)
        pgb_json_text(&json, "pageboost_names", names);
    pgb_json_end_object(&json);
    pgb_json_array(&json, "feature_names");
    for (uint32_t feature = 0; !names && feature < columns->feature_count; feature++)
        pgb_json_text(&json, NULL, columns->features[feature].name);
    pgb_json_end_array(&json);
    put_empty_array(&json, "feature_types");
    put_task(&json, model);
    put_booster(&json, model);
    pgb_json_end_object(&json);

    pgb_json_array(&json, "version"); /* of XGBoost, whose format this is */
    pgb_json_integer(&json, NULL, 3);
    pgb_json_integer(&json, NULL, 0);
    pgb_json_integer(&json, NULL, 0);
    pgb_json_end_array(&json);
    return pgb_json_finish(&json);
}

pgb_status pgb_model_save(const pgb_model *model, const char *path, pgb_error *error)
{
    char *positions = NULL;
    PGB_TRY(list_positions(&model->columns, &positions, error));
    char *names = NULL;
    pgb_status status = list_awkward_names(&model->columns, &names, error);
    if (status == PGB_OK)
        status = write_model(model, positions, names, path, error);
    free(names);
    free(positions);
    return status;
}
