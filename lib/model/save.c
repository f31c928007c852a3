/* Writes a model in XGBoost's format, as JSON or UBJSON. docs/model.md lists our attributes. */
#include <strings.h>

#include "base/json.h"
#include "base/number.h"
#include "model/format.h"
#include "objective/objective.h"

/* Whether XGBoost forbids this character in a feature name, or misreads its JSON escape. */
static bool is_forbidden_in_name(char letter)
{
    return (unsigned char)letter < ' ' || letter == '[' || letter == ']' || letter == '<';
}

static bool xgboost_accepts_names(const struct pgb_columns *columns)
{
    if (!pgb_columns_are_named(columns) || pgb_columns_have_gaps(columns))
        return false;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        for (const char *letter = columns->features[feature].name; *letter; letter++)
            if (is_forbidden_in_name(*letter))
                return false;
    return true;
}

/* Prints `text` percent-encoded as ASCII, so that any bytes survive in a comma-separated list. */
static void print_encoded(FILE *stream, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        fprintf(stream, *byte < ' ' || *byte > '~' || strchr(",%", *byte) ? "%%%02X" : "%c", *byte);
}

static void print_position(FILE *stream, const void *columns, size_t index)
{
    fprintf(stream, "%u", ((const struct pgb_column *)columns)[index].position);
}

static void print_name(FILE *stream, const void *columns, size_t index)
{
    print_encoded(stream, ((const struct pgb_column *)columns)[index].name);
}

static void print_label(FILE *stream, const void *columns, size_t target)
{
    print_encoded(stream, pgb_label_column(columns, (uint32_t)target)->name);
}

static void print_level(FILE *stream, const void *levels, size_t index)
{
    print_encoded(stream, ((const struct pgb_levels *)levels)->texts[index]);
}

static void print_text(FILE *stream, const void *text, size_t index)
{
    print_encoded(stream, text);
}

static void print_times(FILE *stream, const void *table, size_t index)
{
    const struct pgb_columns *columns = table;
    const char *comma = "";
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        if (!columns->features[feature].holds_times)
            continue;
        fprintf(stream, "%s%u", comma, feature);
        comma = ",";
    }
}

static void put_parse_options(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_libsvm_origin *libsvm = &columns->libsvm;
    if (columns->missing)
        pgb_json_list_text(json, "pageboost_missing", print_text, columns->missing, 1);
    if (columns->date_format)
        pgb_json_list_text(json, "pageboost_date_format", print_text, columns->date_format, 1);
    if (columns->loose_spelling)
        pgb_json_text(json, "pageboost_spelling", "loose");
    if (columns->absent_is_zero || libsvm->is_libsvm)
        pgb_json_text(json, "pageboost_absent", columns->absent_is_zero ? "zero" : "missing");
    if (!libsvm->is_libsvm)
        return;
    pgb_json_count_text(json, "pageboost_index_base", libsvm->index_base);
    pgb_json_count_text(json, "pageboost_least_index", libsvm->least_index);
    if (libsvm->weighted)
        pgb_json_text(json, "pageboost_weighted", "true");
}

static void put_name(struct pgb_json *json, const char *key, const struct pgb_column *column)
{
    if (column->name)
        pgb_json_list_text(json, key, print_name, column, 1);
}

/* Writes the "pageboost_*" attributes that record how the training table was read. */
static void put_column_attributes(struct pgb_json *json, const struct pgb_columns *columns)
{
    const uint32_t features = columns->feature_count;
    const uint32_t margins = columns->base_margin_count;
    const struct pgb_levels *classes = &columns->label.levels;
    pgb_json_count_text(json, "pageboost_table_width", columns->table_width);
    pgb_json_list_text(json, "pageboost_positions", print_position, columns->features, features);
    put_parse_options(json, columns);
    bool has_times = false;
    for (uint32_t feature = 0; feature < features; feature++)
        has_times |= columns->features[feature].holds_times;
    if (has_times)
        pgb_json_list_text(json, "pageboost_times", print_times, columns, 1);
    if (pgb_columns_are_named(columns) && !pgb_columns_have_gaps(columns) &&
        !xgboost_accepts_names(columns))
        pgb_json_list_text(json, "pageboost_names", print_name, columns->features, features);
    if (columns->label.name)
        pgb_json_list_text(json, "pageboost_label", print_label, columns, pgb_label_count(columns));
    put_name(json, "pageboost_weight", &columns->weight);
    put_name(json, "pageboost_label_upper_bound", &columns->upper_label);
    put_name(json, "pageboost_group", &columns->group);
    if (classes->count > 0)
        pgb_json_list_text(json, "pageboost_classes", print_level, classes, classes->count);
    if (margins > 0)
        pgb_json_list_text(json, "pageboost_margin_positions", print_position,
                           columns->base_margins, margins);
    if (margins > 0 && columns->base_margins[0].name)
        pgb_json_list_text(json, "pageboost_margin_names", print_name, columns->base_margins,
                           margins);
}

static void put_features(struct pgb_json *json, const struct pgb_columns *columns)
{
    const struct pgb_column *const end = columns->features + columns->feature_count;
    const bool named = xgboost_accepts_names(columns);
    bool typed = false;
    pgb_json_array(json, "feature_names");
    for (const struct pgb_column *feature = columns->features; feature < end; feature++) {
        typed |= feature->categorical;
        if (named)
            pgb_json_text(json, NULL, feature->name);
    }
    pgb_json_end_array(json);
    pgb_json_array(json, "feature_types");
    for (const struct pgb_column *feature = columns->features; typed && feature < end; feature++)
        pgb_json_text(json, NULL, feature->categorical ? "c" : "float");
    pgb_json_end_array(json);
}

/* Returns node `index`'s entry in one JSON array. A nonzero `intercept` is added to leaf values. */
static double node_array_element(const struct pgb_model *model, const struct pgb_tree *tree,
                                 uint32_t index, enum pgb_tree_array array, float intercept)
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
        [PGB_SUM_HESSIAN] = array == PGB_SUM_HESSIAN ? pgb_node_cover(model, tree, index) : 0,
    };
    return elements[array];
}

static void put_node_array(struct pgb_json *json, const struct pgb_model *model,
                           const struct pgb_tree *tree, enum pgb_tree_array array, float intercept)
{
    for (uint32_t node = 0, leaves = 0; node < tree->node_count; node++) {
        pgb_model_trim_memory(model, tree->root + node);
        double element = node_array_element(model, tree, node, array, intercept);
        if (model->vector_leaves && array == PGB_PARENTS && node == 0)
            element = -1;
        if (model->vector_leaves && !model->nodes[tree->root + node].left)
            element = array == PGB_RIGHT_CHILDREN     ? leaves++
                      : array == PGB_SPLIT_CONDITIONS ? 0
                                                      : element;
        if (pgb_tree_arrays[array].type == PGB_JSON_FLOAT)
            pgb_json_float(json, NULL, (float)element);
        else
            pgb_json_integer(json, NULL, (int64_t)element);
    }
}

/* Writes the base weights or the leaf weights of the tree with vector leaves that `first` starts.
 */
static void put_vectors(struct pgb_json *json, const struct pgb_model *model,
                        const struct pgb_tree *first, enum pgb_tree_array array)
{
    for (uint32_t index = 0; index < first->node_count; index++) {
        if (array == PGB_LEAF_WEIGHTS && model->nodes[first->root + index].left)
            continue;
        for (uint32_t output = 0; output < model->objective.outputs; output++) {
            const size_t node = first[output].root + index;
            pgb_model_trim_memory(model, node);
            pgb_json_float(json, NULL,
                           array == PGB_LEAF_WEIGHTS ? model->nodes[node].value
                                                     : model->stats[node].weight);
        }
    }
}

static void put_category_array(struct pgb_json *json, const struct pgb_model *model,
                               const struct pgb_tree *tree, enum pgb_tree_array array)
{
    uint32_t start = 0;
    for (uint32_t index = 0; model->category_count > 0 && index < tree->node_count; index++) {
        pgb_model_trim_memory(model, tree->root + index);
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

struct tree_counts {
    uint32_t leaves;
    uint32_t pruned_nodes;
    uint32_t categorical_splits;
    uint64_t categories;
};

static struct tree_counts count_in_tree(const struct pgb_model *model, const struct pgb_tree *tree)
{
    struct tree_counts counts = {0};
    for (size_t node = tree->root; node < tree->root + tree->node_count; node++) {
        pgb_model_trim_memory(model, node);
        counts.leaves += !model->nodes[node].left;
        counts.pruned_nodes += node > tree->root && model->stats[node].parent == PGB_NO_PARENT;
        counts.categorical_splits += model->nodes[node].category_count > 0;
        counts.categories += model->nodes[node].category_count;
    }
    return counts;
}

static void put_tree(struct pgb_json *json, const struct pgb_model *model, size_t number,
                     bool folded)
{
    const struct pgb_tree *tree = &model->trees[number];
    const float intercept =
        folded && pgb_is_first_tree(model, number)
            ? pgb_base_margin(model->objective.id, model->base_scores[tree->output])
            : 0;
    const struct tree_counts counts = count_in_tree(model, tree);
    const uint64_t size = pgb_model_leaf_size(model);
    const enum pgb_tree_array arrays = size > 1 ? PGB_TREE_ARRAY_COUNT : PGB_LEAF_WEIGHTS;
    pgb_json_object(json, NULL);
    pgb_json_integer(json, "id", (int64_t)(number / size));
    for (enum pgb_tree_array array = 0; array < arrays; array++) {
        pgb_json_typed_array(json, pgb_tree_arrays[array].key, pgb_tree_arrays[array].type,
                             array == PGB_BASE_WEIGHTS   ? tree->node_count * size
                             : array == PGB_LEAF_WEIGHTS ? counts.leaves * size
                             : array < PGB_CATEGORIES    ? tree->node_count
                             : array == PGB_CATEGORIES   ? counts.categories
                                                         : counts.categorical_splits);
        if (model->vector_leaves && (array == PGB_BASE_WEIGHTS || array == PGB_LEAF_WEIGHTS))
            put_vectors(json, model, tree, array);
        else if (array < PGB_CATEGORIES)
            put_node_array(json, model, tree, array, intercept);
        else
            put_category_array(json, model, tree, array);
        pgb_json_end_array(json);
    }
    pgb_json_object(json, "tree_param");
    pgb_json_count_text(json, "num_deleted", counts.pruned_nodes);
    pgb_json_count_text(json, "num_feature", pgb_columns_outer_count(&model->columns));
    pgb_json_count_text(json, "num_nodes", tree->node_count);
    pgb_json_count_text(json, "size_leaf_vector", size);
    pgb_json_end_object(json);
    pgb_json_end_object(json);
}

static void put_booster(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    const size_t size = pgb_model_leaf_size(model);
    pgb_json_object(json, "gradient_booster");
    pgb_json_text(json, "name", "gbtree");
    pgb_json_object(json, "model");
    if (pgb_features_have_levels(&model->columns))
        pgb_put_category_names(json, &model->columns);
    pgb_json_object(json, "gbtree_model_param");
    pgb_json_count_text(json, "num_parallel_tree", model->parallel_trees);
    pgb_json_count_text(json, "num_trees", model->tree_count / size);
    pgb_json_end_object(json);
    pgb_json_array(json, "iteration_indptr");
    for (size_t tree = 0; tree <= model->tree_count; tree += pgb_model_round_trees(model))
        pgb_json_integer(json, NULL, (int64_t)(tree / size));
    pgb_json_end_array(json);
    pgb_json_array(json, "tree_info");
    for (size_t tree = 0; tree < model->tree_count; tree += size)
        pgb_json_integer(json, NULL, model->trees[tree].output);
    pgb_json_end_array(json);
    pgb_json_array(json, "trees");
    for (size_t tree = 0; tree < model->tree_count; tree += size)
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
            output + 1 == model->objective.outputs ? "]" : "");
}

/* Whether the file's base scores are converted from the model's. See pgb_base_margin. */
static bool converts_base_scores(const struct pgb_model *model)
{
    return model->objective.link == PGB_ORDERED_LINK && model->objective.outputs > 1;
}

static void put_converted_base_scores(struct pgb_json *json, const struct pgb_model *model)
{
    float predictions[PGB_MAX_QUANTILES];
    memcpy(predictions, model->base_scores, model->objective.outputs * sizeof(float));
    pgb_export_base_scores(&model->objective, predictions);
    const struct pgb_model converted = {.objective = model->objective, .base_scores = predictions};
    pgb_json_list_text(json, "base_score", print_base_score, &converted, model->objective.outputs);
}

static void put_learner_params(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    const uint32_t outputs = model->objective.outputs;
    const bool by_class = pgb_objectives[model->objective.id].labels == PGB_CLASS;
    pgb_json_object(json, "learner_model_param");
    /* Prefer a scalar of at most nine digits, the only form that every XGBoost version reads. */
    if (folded)
        pgb_json_text(json, "base_score",
                      pgb_scientific_text(pgb_prediction_of(model->objective.link, 0)).text);
    else if (converts_base_scores(model))
        put_converted_base_scores(json, model);
    else if (pgb_base_scores_differ(model))
        pgb_json_list_text(json, "base_score", print_base_score, model, outputs);
    else
        pgb_json_text(json, "base_score", pgb_scientific_text(model->base_scores[0]).text);
    pgb_json_count_text(json, "boost_from_average", 0);
    pgb_json_count_text(json, "num_class", by_class ? outputs : 0);
    pgb_json_count_text(json, "num_feature", pgb_columns_outer_count(&model->columns));
    pgb_json_count_text(json, "num_target", by_class ? 1 : outputs);
    pgb_json_end_object(json);
    pgb_put_objective(json, &model->objective, &model->position_bias);
}

static void put_attributes(struct pgb_json *json, const struct pgb_model *model, bool folded)
{
    pgb_json_object(json, "attributes");
    pgb_json_count_text(json, "pageboost_version", PGB_MODEL_VERSION);
    put_column_attributes(json, &model->columns);
    if (folded || converts_base_scores(model))
        pgb_json_list_text(json, "pageboost_intercepts", print_base_score, model,
                           model->objective.outputs);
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

static pgb_status write_model(struct pgb_json *json, const struct pgb_model *model)
{
    const bool folded = pgb_folds_intercepts(model);
    pgb_json_object(json, "learner");
    put_attributes(json, model, folded);
    put_features(json, &model->columns);
    put_learner_params(json, model, folded);
    put_booster(json, model, folded);
    pgb_json_end_object(json);

    pgb_json_array(json, "version"); /* 3.0.0, or the later release that the model needs */
    pgb_json_integer(json, NULL, 3);
    pgb_json_integer(json, NULL,
                     model->vector_leaves ? 5
                                          : (pgb_base_scores_differ(model) && !folded) ||
                                                pgb_features_have_levels(&model->columns));
    pgb_json_integer(json, NULL, 0);
    pgb_json_end_array(json);
    return pgb_json_finish(json);
}

pgb_status pgb_model_save(const pgb_model *model, const char *path, pgb_error *error)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    const bool is_binary = dot && strcasecmp(dot, ".ubj") == 0;
    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, is_binary ? PGB_JSON_BINARY : PGB_JSON_COMPACT, error));
    return write_model(&json, model);
}

static pgb_status append_model(const struct pgb_model *model, struct pgb_output *output,
                               enum pgb_json_style style, pgb_error *error)
{
    struct pgb_json json;
    PGB_TRY(pgb_json_start_within(&json, output, style, error));
    return write_model(&json, model);
}

pgb_status pgb_model_write(const struct pgb_model *model, size_t trees, struct pgb_output *output,
                           pgb_error *error)
{
    struct pgb_model first = *model;
    first.tree_count = trees;
    return append_model(&first, output, PGB_JSON_COMPACT, error);
}

static pgb_status save_to_memory(const pgb_model *model, enum pgb_json_style style, char **buffer,
                                 size_t *length, pgb_error *error)
{
    *buffer = NULL;
    struct pgb_output output = {.stream = open_memstream(buffer, length)};
    pgb_status status =
        output.stream ? append_model(model, &output, style, error) : PGB_OUT_OF_MEMORY(error);
    if (status == PGB_OK)
        status = pgb_output_flush(&output, error);
    pgb_output_close(&output);
    if (status != PGB_OK) {
        pgb_buffer_free(*buffer);
        *buffer = NULL;
        *length = 0;
    }
    return status;
}

pgb_status pgb_model_save_buffer(const pgb_model *model, char **buffer, size_t *length,
                                 pgb_error *error)
{
    return save_to_memory(model, PGB_JSON_COMPACT, buffer, length, error);
}

pgb_status pgb_model_save_ubjson_buffer(const pgb_model *model, char **buffer, size_t *length,
                                        pgb_error *error)
{
    return save_to_memory(model, PGB_JSON_BINARY, buffer, length, error);
}

void pgb_buffer_free(char *buffer)
{
    free(buffer);
}
