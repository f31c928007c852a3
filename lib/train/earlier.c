/* See earlier.h. */
#include "train/earlier.h"

#include "goal/settings.h"
#include "train/renumber.h"

static uint64_t depth_of(const struct pgb_model *model)
{
    uint64_t deepest = 0;
    for (size_t tree = 0; tree < model->tree_count; tree++)
        for (struct pgb_tour tour = {0}; pgb_tour_advance(&tour, model, &model->trees[tree]);)
            deepest = pgb_max(deepest, tour.depth);
    return deepest;
}

struct pgb_params pgb_frugal_params(const struct pgb_params *params)
{
    struct pgb_params frugal = *params;
    frugal.host_memory = 1;
    return frugal;
}

/* A saved model may send missing values elsewhere than training did; see pgb_model_copy. */
static bool same_node(const struct pgb_model *one, const struct pgb_model *other, size_t index)
{
    const struct pgb_node *a = &one->nodes[index];
    const struct pgb_node *b = &other->nodes[index];
    if (a->left != b->left || a->feature != b->feature || a->category_count != b->category_count)
        return false;
    if (a->category_count == 0)
        return a->value == b->value;
    return memcmp(one->categories + a->first_category, other->categories + b->first_category,
                  a->category_count * sizeof *one->categories) == 0;
}

bool pgb_earlier_begins(const struct pgb_earlier *earlier, const struct pgb_model *longer)
{
    const struct pgb_model *model = earlier->model;
    bool same = model->task.outputs == longer->task.outputs &&
                model->tree_count <= longer->tree_count && model->node_count <= longer->node_count;
    for (uint32_t output = 0; same && output < model->task.outputs; output++)
        same = model->base_scores[output] == longer->base_scores[output];
    for (size_t node = 0; same && node < model->node_count; node++) {
        pgb_model_pace(model, node);
        pgb_model_pace(longer, node);
        same = same_node(model, longer, node);
    }
    return same;
}

void pgb_earlier_replace(struct pgb_earlier *earlier, struct pgb_model **longer)
{
    pgb_earlier_close(earlier);
    earlier->model = *longer;
    earlier->depth = depth_of(*longer);
    *longer = NULL;
}

pgb_status pgb_earlier_open(struct pgb_earlier *earlier, struct pgb_params *params,
                            pgb_error *error)
{
    const char *path = params->text.xgb_model;
    if (!path)
        return PGB_OK;
    const struct pgb_params frugal = pgb_frugal_params(params);
    PGB_TRY(pgb_model_load(&frugal, path, &earlier->model, error));
    const struct pgb_model *model = earlier->model;
    earlier->trees = model->tree_count;
    earlier->depth = depth_of(model);
    earlier->held_bytes = pgb_model_held_bytes(model);

    pgb_inherit_task(params, &model->task);
    if (!pgb_params_given(params, "num_parallel_tree"))
        params->num_parallel_tree = model->parallel_trees;
    if (!pgb_params_given(params, "uncertainty"))
        params->uncertainty = model->uncertain;
    if (model->uncertain && isnan(params->tree_correlation))
        params->tree_correlation = model->tree_correlation;
    if (params->num_parallel_tree != model->parallel_trees ||
        params->uncertainty != model->uncertain)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "%s was trained with another --%s, which all of a model's rounds share; leave it out",
            path, params->uncertainty != model->uncertain ? "uncertainty" : "num-parallel-tree");
    return PGB_OK;
}

uint64_t pgb_splits_inside_bins(const struct pgb_model *model, const struct pgb_schema *schema)
{
    uint64_t count = 0;
    for (size_t i = 0; i < model->node_count; i++) {
        pgb_model_pace(model, i);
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

pgb_status pgb_earlier_check(const struct pgb_earlier *earlier, const struct pgb_pagefile *data,
                             pgb_error *error)
{
    if (!earlier->model)
        return PGB_OK;
    const struct pgb_columns *known = &earlier->model->columns;
    const struct pgb_columns *given = &data->schema.columns;
    const char *rule = pgb_columns_other_rule(known, given);
    if (rule)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "the model to continue was trained with another %s than the data; give the model's own",
            rule);
    if (known->feature_count != given->feature_count)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "the model to continue has %u features, and the data %u; give data like its own",
            known->feature_count, given->feature_count);
    const uint32_t renamed = pgb_columns_first_difference(known, given);
    if (renamed != PGB_NO_COLUMN)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "feature %u is '%s' in the model to continue, and '%s' in the data; give "
                        "the same columns in the same order",
                        renamed, known->features[renamed].name, given->features[renamed].name);
    for (uint32_t feature = 0; feature < known->feature_count; feature++) {
        const char *was = kind_of(&known->features[feature]);
        const char *is = kind_of(&given->features[feature]);
        if (strcmp(was, is) != 0)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "feature %u holds %s in the model to continue, and %s in the data; "
                            "pack the data --like the model",
                            feature, was, is);
    }
    return PGB_OK;
}

pgb_status pgb_earlier_add_columns(const struct pgb_earlier *earlier, struct pgb_columns *columns,
                                   pgb_error *error)
{
    if (!earlier->model)
        return PGB_OK;
    const struct pgb_columns *known = &earlier->model->columns;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        column->holds_times |= known->features[feature].holds_times;
        if (!column->name)
            PGB_TRY(pgb_column_set(column, known->features[feature].name, column->position, error));
    }
    return pgb_merge_categories(columns, known, error);
}

pgb_status pgb_earlier_renumber(struct pgb_earlier *earlier, const struct pgb_model *wanted,
                                const uint32_t *old_outputs, pgb_error *error)
{
    if (!earlier->model)
        return PGB_OK;
    PGB_TRY(pgb_renumber_model(&earlier->model, wanted, old_outputs, error));
    earlier->trees = earlier->model->tree_count;
    earlier->held_bytes = pgb_max(earlier->held_bytes, pgb_model_held_bytes(earlier->model));
    return PGB_OK;
}

pgb_status pgb_earlier_hand_over(struct pgb_earlier *earlier, struct pgb_model *model,
                                 pgb_error *error)
{
    PGB_TRY(pgb_model_take_trees(model, earlier->model, earlier->model->tree_count, error));
    pgb_earlier_close(earlier);
    return PGB_OK;
}

void pgb_earlier_close(struct pgb_earlier *earlier)
{
    pgb_model_free(earlier->model);
    earlier->model = NULL;
}
