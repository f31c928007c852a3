/* What a model tells about itself. */
#include "base/sized.h"
#include "model/model.h"
#include "model/objective.h"

static uint32_t count_unnamed_categoricals(const struct pgb_columns *columns)
{
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < columns->feature_count; feature++)
        count +=
            columns->features[feature].categorical && columns->features[feature].levels.count == 0;
    return count;
}

void pgb_model_describe(const pgb_model *model, pgb_model_info *info)
{
    pgb_model_info whole = {
        .objective = pgb_objective_name(model->task.objective),
        .outputs = model->task.outputs,
        .classes = pgb_class_count(&model->task),
        .parallel_trees = model->parallel_trees,
        .base_margins = model->columns.base_margin_count,
        .rounds = pgb_model_rounds(model),
        .best_rounds = model->best_rounds,
        .trees = model->tree_count,
        .nodes = model->node_count,
        .has_uncertainty = model->uncertain,
        .tree_correlation = model->tree_correlation,
        .best_score = model->best_rounds > 0 ? model->best_score : NAN,
        .unnamed_categoricals = count_unnamed_categoricals(&model->columns),
    };
    PGB_FILL_SIZED(info, whole);
}

size_t pgb_model_features(const pgb_model *model)
{
    return model->columns.feature_count;
}

const char *pgb_model_feature_name(const pgb_model *model, size_t feature)
{
    return feature < model->columns.feature_count ? model->columns.features[feature].name : NULL;
}

static const char *level_text(const struct pgb_column *column, size_t number)
{
    return number < column->levels.count ? column->levels.texts[number] : NULL;
}

const char *pgb_model_class_name(const pgb_model *model, size_t number)
{
    return level_text(&model->columns.label, number);
}

const char *pgb_model_category_name(const pgb_model *model, size_t feature, size_t number)
{
    return feature < model->columns.feature_count
               ? level_text(&model->columns.features[feature], number)
               : NULL;
}

/* A mean is added up as its total is. */
static void add_up_splits(const struct pgb_model *model, pgb_importance kind, double *totals)
{
    memset(totals, 0, model->columns.feature_count * sizeof *totals);
    for (size_t node = 0; node < model->node_count; node++) {
        pgb_model_pace(model, node);
        const struct pgb_node_stats *stats = &model->stats[node];
        const float amounts[] = {
            [PGB_IMPORTANCE_WEIGHT] = 1,
            [PGB_IMPORTANCE_GAIN] = stats->gain,
            [PGB_IMPORTANCE_COVER] = stats->hessian,
            [PGB_IMPORTANCE_TOTAL_GAIN] = stats->gain,
            [PGB_IMPORTANCE_TOTAL_COVER] = stats->hessian,
        };
        if (model->nodes[node].left)
            totals[model->nodes[node].feature] += amounts[kind];
    }
}

pgb_status pgb_model_importance(const pgb_model *model, pgb_importance kind, double *scores,
                                pgb_error *error)
{
    if ((unsigned)kind > PGB_IMPORTANCE_TOTAL_COVER)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "there is no importance %d; give a pgb_importance",
                        (int)kind);
    add_up_splits(model, kind, scores);
    if (kind != PGB_IMPORTANCE_GAIN && kind != PGB_IMPORTANCE_COVER)
        return PGB_OK;
    double *splits = NULL;
    PGB_TRY(PGB_NEW(splits, model->columns.feature_count, error));
    add_up_splits(model, PGB_IMPORTANCE_WEIGHT, splits);
    for (uint32_t feature = 0; feature < model->columns.feature_count; feature++)
        scores[feature] /= fmax(splits[feature], 1);
    free(splits);
    return PGB_OK;
}
