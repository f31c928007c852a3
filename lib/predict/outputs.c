/* What is predicted, and from which rounds. */
#include <float.h>
#include <inttypes.h>

#include "model/objective.h"
#include "predict/predictor.h"

/* As XGBoost has it: a booster predicts with every round, and an estimator with the best. */
static uint64_t usual_rounds(const struct pgb_model *model, const struct pgb_log *log)
{
    const uint64_t rounds = pgb_model_rounds(model);
    if (model->best_rounds == 0 || model->best_rounds == rounds)
        return rounds;
    if (model->estimator)
        pgb_note(
            log,
            "using the best %" PRIu64 " of %" PRIu64
            " rounds, as XGBoost's scikit-learn interface does; --iteration-range 0,0 uses all",
            model->best_rounds, rounds);
    else
        pgb_note(log,
                 "using all %" PRIu64
                 " rounds, as XGBoost's Booster does; --iteration-range 0,%" PRIu64
                 " stops at the best",
                 rounds, model->best_rounds);
    return model->estimator ? model->best_rounds : rounds;
}

pgb_status pgb_choose_rounds(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    const struct pgb_reals *range = &params->iteration_range;
    const uint64_t rounds = pgb_model_rounds(model);
    const uint64_t first = (uint64_t)range->items[0];
    uint64_t end = (uint64_t)range->items[1];
    if (range->count > 0 &&
        (range->count != 2 || (double)first != range->items[0] || (double)end != range->items[1]))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--iteration-range takes two whole numbers; give FIRST,END, such as 0,10");
    if (end == 0)
        end = range->count > 0 ? rounds : usual_rounds(model, &params->log);
    if (range->count > 0 && (first >= end || end > rounds))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--iteration-range %" PRIu64 ",%.0f does not lie in the model's %" PRIu64
                        " rounds; give a FIRST below END, and an END of at most %" PRIu64,
                        first, range->items[1], rounds, rounds);
    predictor->first_tree = first * pgb_model_round_trees(model);
    predictor->forest.tree_count = (end - first) * pgb_model_round_trees(model);
    return PGB_OK;
}

static void finish_label(const struct pgb_predictor *predictor, const float *margins,
                         const float *base_margins, float *label)
{
    const uint32_t outputs = predictor->forest.task.outputs;
    *label = (float)(outputs > 1 ? pgb_likeliest(margins, outputs) : margins[0] > 0);
}

/* Each quantile has its own trees, so their margins may cross. Sorting a row mends that, and never
 * raises its pinball loss (Chernozhukov, Fernandez-Val and Galichon 2010). */
static void finish_quantiles(const struct pgb_predictor *predictor, const float *margins,
                             const float *base_margins, float *predictions)
{
    float sorted[PGB_MAX_QUANTILES];
    const uint32_t outputs = predictor->forest.task.outputs;
    for (uint32_t output = 0; output < outputs; output++) {
        uint32_t place = output;
        for (; place > 0 && sorted[place - 1] > margins[output]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = margins[output];
    }
    for (uint32_t rank = 0; rank < outputs; rank++)
        predictions[predictor->column_of_rank[rank]] = sorted[rank];
}

static void finish_distribution(const struct pgb_predictor *predictor, const float *moments,
                                const float *base_margins, float *predictions)
{
    const uint32_t outputs = predictor->forest.task.outputs;
    for (uint32_t output = 0; output < outputs; output++) {
        const float mean = *predictions++ = moments[output];
        const float deviation = *predictions++ = sqrtf(moments[outputs + output]);
        for (unsigned i = 0; i < predictor->quantiles.count; i++)
            *predictions++ = mean + predictor->deviates[i] * deviation;
    }
}

/* By bisection, in the nearer tail. */
static double normal_quantile(double chance)
{
    const double tail = fmin(chance, 1 - chance);
    double distance = 0;
    for (int bit = 5; bit > -40; bit--)
        if (erfc((distance + ldexp(1, bit)) * M_SQRT1_2) / 2 >= tail)
            distance += ldexp(1, bit);
    return chance < 0.5 ? -distance : distance;
}

static pgb_status choose_margin(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error)
{
    predictor->width = predictor->forest.result_count = predictor->forest.task.outputs;
    return PGB_OK;
}

static pgb_status choose_label(struct pgb_predictor *predictor, const struct pgb_params *params,
                               pgb_error *error)
{
    const struct pgb_objective_row *objective = &pgb_objectives[predictor->forest.task.objective];
    if (!objective->classifies)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "--output label needs a model with classes, and %s has none; give --output value",
            objective->name);
    predictor->forest.result_count = predictor->forest.task.outputs;
    predictor->width = 1;
    predictor->finish = finish_label;
    return PGB_OK;
}

/* An XGBoost before 3.5 may have learned the quantiles in any order. */
static pgb_status choose_quantiles(struct pgb_predictor *predictor, const struct pgb_params *params,
                                   pgb_error *error)
{
    const struct pgb_task *task = &predictor->forest.task;
    for (uint32_t output = 0; output < task->outputs; output++)
        predictor->column_of_rank[pgb_rank_among(task->quantiles, task->outputs, output)] =
            (uint8_t)output;
    predictor->finish = finish_quantiles;
    return choose_margin(predictor, params, error);
}

static pgb_status choose_value(struct pgb_predictor *predictor, const struct pgb_params *params,
                               pgb_error *error)
{
    const struct pgb_task task = predictor->forest.task;
    const bool picks_a_class = pgb_predictions_a_row(task) < task.outputs;
    if (pgb_model_class_name(predictor->model, 0) && (picks_a_class || task.objective == PGB_HINGE))
        pgb_note(&params->log, "predictions are the classes' numbers from 0, not their labels; "
                               "--output label gives those");
    if (picks_a_class)
        return choose_label(predictor, params, error);
    if (task.objective == PGB_QUANTILE_ERROR && task.outputs > 1)
        return choose_quantiles(predictor, params, error);
    predictor->forest.transform = true;
    return choose_margin(predictor, params, error);
}

static pgb_status choose_leaf(struct pgb_predictor *predictor, const struct pgb_params *params,
                              pgb_error *error)
{
    struct pgb_forest *forest = &predictor->forest;
    if (forest->tree_count == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--output leaf needs a model with trees; train it for a round or more");
    for (size_t tree = 0; tree < forest->tree_count; tree++)
        if (predictor->model->trees[predictor->first_tree + tree].node_count > 1 << FLT_MANT_DIG)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--output leaf gives floats, which cannot number so large a tree's "
                            "nodes; train with a lower --max-depth");
    forest->findings = PGB_FIND_LEAVES;
    predictor->width = forest->result_count = forest->tree_count;
    return PGB_OK;
}

static pgb_status choose_shap(struct pgb_predictor *predictor, const struct pgb_params *params,
                              pgb_error *error)
{
    struct pgb_forest *forest = &predictor->forest;
    forest->result_count = (uint64_t)forest->task.outputs * forest->feature_count;
    forest->transform = true;
    predictor->width = forest->task.outputs * (pgb_model_features(predictor->model) + 1);
    predictor->finish = pgb_finish_contributions;
    return pgb_prepare_explainer(predictor, error);
}

static pgb_status choose_distribution(struct pgb_predictor *predictor,
                                      const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_forest *forest = &predictor->forest;
    if (!model->uncertain)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--output distribution needs each leaf's variance, which this model lacks; "
                        "train it with --uncertainty");
    forest->findings = PGB_FIND_MOMENTS;
    forest->result_count = 2 * (uint64_t)forest->task.outputs;
    forest->tree_correlation =
        isnan(params->tree_correlation) ? model->tree_correlation : (float)params->tree_correlation;
    predictor->quantiles = params->quantiles;
    for (unsigned i = 0; i < params->quantiles.count; i++)
        predictor->deviates[i] = (float)normal_quantile(params->quantiles.items[i]);
    predictor->width = forest->task.outputs * (2 + (size_t)params->quantiles.count);
    predictor->finish = finish_distribution;
    return PGB_OK;
}

pgb_status pgb_choose_output(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error)
{
    static pgb_status (*const choosers[])(struct pgb_predictor *, const struct pgb_params *,
                                          pgb_error *) = {
        [PGB_PREDICT_VALUE] = choose_value, [PGB_PREDICT_MARGIN] = choose_margin,
        [PGB_PREDICT_LABEL] = choose_label, [PGB_PREDICT_LEAF] = choose_leaf,
        [PGB_PREDICT_SHAP] = choose_shap,   [PGB_PREDICT_DISTRIBUTION] = choose_distribution,
    };
    /* Parameters that also serve for training may have meant the correlation for that. */
    const bool correlation = pgb_params_given(params, "tree_correlation") && !params->uncertainty;
    if (params->output != PGB_PREDICT_DISTRIBUTION &&
        (correlation || pgb_params_given(params, "quantiles")))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--%s cannot take effect without a distribution; give --output "
                        "distribution, or leave it out",
                        correlation ? "tree-correlation" : "quantiles");
    return choosers[params->output](predictor, params, error);
}
