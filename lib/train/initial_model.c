/* Loads the initial model, checks it against the new data, and renumbers its categories and classes
 * where the data has new ones. */
#include "train/initial_model.h"

#include "objective/objective.h"
#include "pagefile/categories.h"

static uint64_t max_depth_of(const struct pgb_model *model)
{
    uint64_t deepest = 0;
    for (size_t tree = 0; tree < model->tree_count; tree++)
        for (struct pgb_preorder tour = {0}; pgb_preorder_next(&tour, model, &model->trees[tree]);)
            deepest = pgb_max(deepest, tour.depth);
    return deepest;
}

struct pgb_params pgb_low_memory_params(const struct pgb_params *params)
{
    struct pgb_params low_memory = *params;
    low_memory.host_memory = 1;
    return low_memory;
}

/* Whether node `index` is the same in both models. The default direction is not compared, because
 * pgb_model_copy may change it in a model that is saved. */
static bool same_node(const struct pgb_model *one, const struct pgb_model *other, size_t index,
                      bool is_rescaled)
{
    const struct pgb_node *a = &one->nodes[index];
    const struct pgb_node *b = &other->nodes[index];
    if (a->left != b->left || a->feature != b->feature || a->category_count != b->category_count)
        return false;
    if (!a->left && is_rescaled)
        return one->stats[index].hessian == other->stats[index].hessian;
    if (a->category_count == 0)
        return a->value == b->value;
    return memcmp(one->categories + a->first_category, other->categories + b->first_category,
                  a->category_count * sizeof *one->categories) == 0;
}

bool pgb_initial_model_is_prefix(const struct pgb_initial_model *initial,
                                 const struct pgb_model *longer, bool is_rescaled)
{
    const struct pgb_model *model = initial->model;
    bool same = model->objective.outputs == longer->objective.outputs &&
                model->tree_count <= longer->tree_count && model->node_count <= longer->node_count;
    for (uint32_t output = 0; same && output < model->objective.outputs; output++)
        same = model->base_scores[output] == longer->base_scores[output];
    for (size_t node = 0; same && node < model->node_count; node++) {
        pgb_model_trim_memory(model, node);
        pgb_model_trim_memory(longer, node);
        same = same_node(model, longer, node, is_rescaled);
    }
    return same;
}

void pgb_initial_model_replace(struct pgb_initial_model *initial, struct pgb_model **longer)
{
    pgb_initial_model_close(initial);
    initial->model = *longer;
    initial->depth = max_depth_of(*longer);
    *longer = NULL;
}

static pgb_status copy_to_scratch(struct pgb_model **copy, const struct pgb_model *model,
                                  const struct pgb_params *params, pgb_error *error)
{
    struct pgb_model low_memory = *model;
    low_memory.allowance_bytes = 0;
    low_memory.scratch = params->text.scratch;
    PGB_TRY(PGB_NEW(*copy, 1, error));
    return pgb_model_copy(*copy, &low_memory, model->tree_count, error);
}

/* Names a parameter that all of a model's rounds share and that `params` changes, or returns NULL.
 */
static const char *changed_round_setting(const struct pgb_params *params,
                                         const struct pgb_model *model)
{
    if (params->uncertainty != model->uncertain)
        return "uncertainty";
    if (params->num_parallel_tree != model->parallel_trees)
        return "num_parallel_tree";
    /* A file shows that a model has vector leaves only in its trees. */
    if (model->objective.outputs > 1 && model->tree_count > 0 &&
        (params->multi_strategy == PGB_MULTI_OUTPUT_TREE) != model->vector_leaves)
        return "multi_strategy";
    return NULL;
}

pgb_status pgb_initial_model_open(struct pgb_initial_model *initial, struct pgb_params *params,
                                  const struct pgb_model *given, pgb_error *error)
{
    const char *path = given ? "the model" : params->text.xgb_model;
    if (!path)
        return PGB_OK;
    const struct pgb_params low_memory = pgb_low_memory_params(params);
    PGB_TRY(given ? copy_to_scratch(&initial->model, given, params, error)
                  : pgb_model_load(&low_memory, path, &initial->model, error));
    const struct pgb_model *model = initial->model;
    initial->trees = model->tree_count;
    initial->depth = max_depth_of(model);
    initial->held_bytes = pgb_model_held_bytes(model);

    pgb_inherit_objective(params, &model->objective);
    if (!pgb_params_given(params, "num_parallel_tree"))
        params->num_parallel_tree = model->parallel_trees;
    if (!pgb_params_given(params, "uncertainty"))
        params->uncertainty = model->uncertain;
    if (model->uncertain && !pgb_params_given(params, "tree_correlation"))
        pgb_params_set_number(params, "tree_correlation", model->tree_correlation);
    if (!pgb_params_given(params, "multi_strategy") && model->vector_leaves)
        params->multi_strategy = PGB_MULTI_OUTPUT_TREE;
    const char *changed = changed_round_setting(params, model);
    if (changed)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "%s was trained with another @{%s}, which all of a model's rounds share; leave it out",
            path, changed);
    return PGB_OK;
}

uint64_t pgb_splits_inside_bins(const struct pgb_model *model, const struct pgb_schema *schema)
{
    uint64_t count = 0;
    for (size_t i = 0; i < model->node_count; i++) {
        pgb_model_trim_memory(model, i);
        const struct pgb_node *node = &model->nodes[i];
        count += pgb_needs_cut(node) && !pgb_schema_has_cut(schema, node->feature, node->value);
    }
    return count;
}

static const char *kind_of(const struct pgb_column *column)
{
    if (!column->categorical)
        return "numbers";
    return column->levels.count > 0 ? "named categories" : "numbered categories";
}

pgb_status pgb_initial_model_check(const struct pgb_initial_model *initial,
                                   const struct pgb_pagefile *data, pgb_error *error)
{
    if (!initial->model)
        return PGB_OK;
    const struct pgb_columns *known = &initial->model->columns;
    const struct pgb_columns *given = &data->schema.columns;
    const char *rule = pgb_columns_differing_option(known, given);
    if (rule)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model was trained with another %s than the data; give the model's own",
                        rule);
    if (known->feature_count != given->feature_count)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model has %u features, and the data %u; give data like its own%s",
                        known->feature_count, given->feature_count,
                        given->feature_count > known->feature_count
                            ? ", or leave the others out with @{drop}"
                            : "");
    const uint32_t renamed = pgb_columns_first_difference(known, given);
    if (renamed != PGB_NO_COLUMN)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "feature %u is '%s' in the model, and '%s' in the data; give "
                        "the same columns in the same order",
                        renamed, known->features[renamed].name, given->features[renamed].name);
    for (uint32_t feature = 0; feature < known->feature_count; feature++) {
        const char *was = kind_of(&known->features[feature]);
        const char *is = kind_of(&given->features[feature]);
        if (strcmp(was, is) != 0)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "feature %u holds %s in the model, and %s in the data; "
                            "pack the data @{like} the model",
                            feature, was, is);
    }
    return PGB_OK;
}

pgb_status pgb_initial_model_add_columns(const struct pgb_initial_model *initial,
                                         struct pgb_columns *columns, pgb_error *error)
{
    if (!initial->model)
        return PGB_OK;
    const struct pgb_columns *known = &initial->model->columns;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        column->levels.integer_type = known->features[feature].levels.integer_type;
        column->holds_times |= known->features[feature].holds_times;
        if (!column->name)
            PGB_TRY(pgb_column_set(column, known->features[feature].name, column->position, error));
    }
    return pgb_merge_categories(columns, known, error);
}

struct renumbering {
    const struct pgb_model *from;
    struct pgb_model *to;
    struct pgb_category_map old_numbers; /* maps a new category number to the old one */
    uint16_t *set;
    pgb_error *error;
};

/* Fills `job->set` with the categories that the split sends right, under their new numbers, and
 * returns their count. The old model treated a category that it lacked as missing, so a new
 * category goes to the split's default child, and predictions do not change. */
static uint32_t renumber_set(const struct renumbering *job, const struct pgb_node *node)
{
    const uint16_t *old_set = job->from->categories + node->first_category;
    if (!pgb_remaps_categories(&job->old_numbers, node->feature)) {
        memcpy(job->set, old_set, node->category_count * sizeof *old_set);
        return node->category_count;
    }
    uint32_t count = 0;
    const uint32_t categories = job->to->columns.features[node->feature].levels.count;
    for (uint32_t category = 0; category < categories; category++) {
        const uint32_t old = pgb_map_category(&job->old_numbers, node->feature, category);
        if (!pgb_node_sends_left(*node, job->from->categories,
                                 old == PGB_NO_CATEGORY ? NAN : (float)old))
            job->set[count++] = (uint16_t)category;
    }
    /* A categorical split needs a non-empty set, so list a number that no category has. */
    if (count == 0)
        job->set[count++] = PGB_MAX_BINS;
    return count;
}

static pgb_status copy_tree(const struct renumbering *job, const struct pgb_tree *tree)
{
    struct pgb_model *to = job->to;
    for (size_t index = tree->root; index < tree->root + tree->node_count; index++) {
        pgb_model_trim_memory(job->from, index);
        const struct pgb_node *node = &job->from->nodes[index];
        const size_t copy = to->node_count;
        PGB_TRY(pgb_model_add_node(to, job->error));
        to->nodes[copy] = *node;
        to->stats[copy] = job->from->stats[index];
        if (node->category_count > 0)
            PGB_TRY(
                pgb_model_add_categories(to, copy, job->set, renumber_set(job, node), job->error));
    }
    return PGB_OK;
}

/* Adds a new class's tree, which predicts 0, to the round that starts with `first`. With vector
 * leaves it needs that round's splits. */
static pgb_status add_zero_tree(const struct renumbering *job, const struct pgb_tree *first)
{
    struct pgb_model *to = job->to;
    if (!to->vector_leaves)
        return pgb_model_add_node(to, job->error);
    PGB_TRY(copy_tree(job, first));
    for (size_t node = to->node_count - first->node_count; node < to->node_count; node++) {
        pgb_model_trim_memory(to, node);
        to->stats[node].weight = to->stats[node].hessian = 0;
        if (!to->nodes[node].left)
            to->nodes[node].value = 0;
    }
    return PGB_OK;
}

/* Copies all trees in the new order of outputs. */
static pgb_status copy_rounds(const struct renumbering *job, const uint32_t *old_outputs)
{
    const struct pgb_model *from = job->from;
    const uint64_t round_trees = pgb_model_round_trees(job->to);
    for (uint64_t tree = 0; tree < pgb_model_rounds(from) * round_trees; tree++) {
        const uint32_t output = (uint32_t)(tree % round_trees / from->parallel_trees);
        const uint32_t old = old_outputs ? old_outputs[output] : output;
        PGB_TRY(pgb_model_add_tree(job->to, output, job->error));
        if (old == PGB_NO_CATEGORY) {
            PGB_TRY(
                add_zero_tree(job, &from->trees[tree / round_trees * pgb_model_round_trees(from)]));
            continue;
        }
        const uint64_t first =
            (tree / round_trees * from->objective.outputs + old) * from->parallel_trees;
        PGB_TRY(copy_tree(job, &from->trees[first + tree % from->parallel_trees]));
    }
    return PGB_OK;
}

static pgb_status renumber(struct renumbering *job, const struct pgb_model *wanted,
                           const uint32_t *old_outputs)
{
    PGB_TRY(PGB_NEW(job->set, PGB_MAX_BINS, job->error));
    PGB_TRY(PGB_NEW(job->to, 1, job->error));
    PGB_TRY(pgb_model_copy(job->to, wanted, 0, job->error));
    PGB_TRY(pgb_model_set_allowance(job->to, job->from->allowance_bytes, job->from->scratch,
                                    job->error));
    return copy_rounds(job, old_outputs);
}

pgb_status pgb_initial_model_renumber(struct pgb_initial_model *initial,
                                      const struct pgb_model *wanted, const uint32_t *old_outputs,
                                      pgb_error *error)
{
    if (!initial->model)
        return PGB_OK;
    struct renumbering job = {.from = initial->model, .error = error};
    pgb_status status =
        pgb_category_map_open(&job.old_numbers, &wanted->columns, &job.from->columns, error);
    if (status == PGB_OK && (job.old_numbers.numbers || old_outputs))
        status = renumber(&job, wanted, old_outputs);
    if (status == PGB_OK && job.to) {
        pgb_model_free(initial->model);
        initial->model = job.to;
        initial->trees = job.to->tree_count;
        initial->held_bytes = pgb_max(initial->held_bytes, pgb_model_held_bytes(job.to));
    } else {
        pgb_model_free(job.to);
    }
    pgb_category_map_close(&job.old_numbers);
    free(job.set);
    return status;
}

pgb_status pgb_initial_model_move_trees(struct pgb_initial_model *initial, struct pgb_model *model,
                                        pgb_error *error)
{
    PGB_TRY(pgb_model_append_trees(model, initial->model, 0, initial->model->tree_count, error));
    pgb_initial_model_close(initial);
    return PGB_OK;
}

void pgb_initial_model_close(struct pgb_initial_model *initial)
{
    pgb_model_free(initial->model);
    initial->model = NULL;
}
