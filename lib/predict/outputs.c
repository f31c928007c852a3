/* Chooses the rounds and the kind of output to predict, and postprocesses the device's results. */
#include <float.h>
#include <inttypes.h>

#include "math/shapley.h"
#include "objective/objective.h"
#include "predict/predictor.h"

/* Returns the default number of rounds. As in XGBoost, that is all of them, except that a model
 * saved by the scikit-learn interface stops at its best round. */
static uint64_t default_rounds(const struct pgb_model *model, const struct pgb_log *log)
{
    const uint64_t rounds = pgb_model_rounds(model);
    if (model->best_rounds == 0 || model->best_rounds == rounds)
        return rounds;
    if (model->estimator)
        pgb_note(
            log,
            "using the best %" PRIu64 " of %" PRIu64
            " rounds, as XGBoost's scikit-learn interface does; @{iteration_range=0,0} uses all",
            model->best_rounds, rounds);
    else
        pgb_note(log,
                 "using all %" PRIu64
                 " rounds, as XGBoost's Booster does; @{iteration_range=0,%" PRIu64
                 "} stops at the best",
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
                        "@{iteration_range} takes two whole numbers; give FIRST,END, such as 0,10");
    if (end == 0)
        end = range->count > 0 ? rounds : default_rounds(model, &params->log);
    if (range->count > 0 && (first >= end || end > rounds))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{iteration_range=%" PRIu64 ",%.0f} does not lie in the model's %" PRIu64
                        " rounds; give a FIRST below END, and an END of at most %" PRIu64,
                        first, range->items[1], rounds, rounds);
    predictor->first_tree = first * pgb_model_round_trees(model);
    /* All the outputs of a tree with vector leaves reach the same leaf. */
    predictor->tree_step = params->output == PGB_PREDICT_LEAF ? pgb_model_leaf_size(model) : 1;
    predictor->forest.tree_count =
        (end - first) * pgb_model_round_trees(model) / predictor->tree_step;
    return PGB_OK;
}

static void postprocess_label(const struct pgb_predictor *predictor, const float *margins,
                              const float *base_margins, float *label)
{
    const uint32_t outputs = predictor->forest.objective.outputs;
    *label = (float)(outputs > 1 ? pgb_argmax(margins, outputs) : margins[0] > 0);
}

/* Sorts a row's quantile predictions, which can cross because each has its own trees. Sorting never
 * raises the pinball loss (Chernozhukov, Fernandez-Val and Galichon 2010). */
static void postprocess_quantiles(const struct pgb_predictor *predictor, const float *margins,
                                  const float *base_margins, float *predictions)
{
    float sorted[PGB_MAX_QUANTILES];
    const uint32_t outputs = predictor->forest.objective.outputs;
    for (uint32_t output = 0; output < outputs; output++) {
        uint32_t place = output;
        for (; place > 0 && sorted[place - 1] > margins[output]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = margins[output];
    }
    for (uint32_t rank = 0; rank < outputs; rank++)
        predictions[predictor->column_of_rank[rank]] = sorted[rank];
}

static void postprocess_distribution(const struct pgb_predictor *predictor, const float *moments,
                                     const float *base_margins, float *predictions)
{
    const uint32_t outputs = predictor->forest.objective.outputs;
    for (uint32_t output = 0; output < outputs; output++) {
        const float mean = *predictions++ = moments[output];
        const float deviation = *predictions++ = sqrtf(moments[outputs + output]);
        for (unsigned i = 0; i < predictor->quantiles.count; i++)
            *predictions++ = mean + predictor->z_scores[i] * deviation;
    }
}

/* Returns the standard normal quantile, found by bisection in the nearer tail for accuracy. */
static double normal_quantile(double probability)
{
    const double tail = fmin(probability, 1 - probability);
    double distance = 0;
    for (int bit = 5; bit > -40; bit--)
        if (erfc((distance + ldexp(1, bit)) * M_SQRT1_2) / 2 >= tail)
            distance += ldexp(1, bit);
    return probability < 0.5 ? -distance : distance;
}

static pgb_status choose_margin(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error)
{
    predictor->width = predictor->forest.result_count = predictor->forest.objective.outputs;
    return PGB_OK;
}

static pgb_status choose_label(struct pgb_predictor *predictor, const struct pgb_params *params,
                               pgb_error *error)
{
    const struct pgb_objective_descriptor *objective =
        &pgb_objectives[predictor->forest.objective.id];
    if (!objective->classifies)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "@{output=label} needs a model with classes, and %s has none; give @{output=value}",
            objective->name);
    if (pgb_target_count(&predictor->forest.objective) > 1) {
        /* Each target's class is 0 or 1, so these are numbers like any other prediction. */
        predictor->output = PGB_PREDICT_VALUE;
        predictor->forest.objective.link = PGB_SIGN_LINK;
        predictor->forest.transform = true;
        return choose_margin(predictor, params, error);
    }
    predictor->forest.result_count = predictor->forest.objective.outputs;
    predictor->width = 1;
    predictor->postprocess = postprocess_label;
    return PGB_OK;
}

/* Ranks the outputs by alpha, since XGBoost before 3.5 may store quantiles in any order. */
static pgb_status choose_quantiles(struct pgb_predictor *predictor, const struct pgb_params *params,
                                   pgb_error *error)
{
    const struct pgb_objective *objective = &predictor->forest.objective;
    for (uint32_t output = 0; output < objective->outputs; output++)
        predictor
            ->column_of_rank[pgb_rank_among(objective->quantiles, objective->outputs, output)] =
            (uint8_t)output;
    predictor->postprocess = postprocess_quantiles;
    return choose_margin(predictor, params, error);
}

static pgb_status choose_value(struct pgb_predictor *predictor, const struct pgb_params *params,
                               pgb_error *error)
{
    const struct pgb_objective objective = predictor->forest.objective;
    const bool picks_a_class = pgb_predictions_per_row(objective) < objective.outputs;
    if (pgb_model_class_name(predictor->model, 0) &&
        (picks_a_class || objective.link == PGB_SIGN_LINK))
        pgb_note(&params->log, "predictions are the classes' numbers from 0, not their labels; "
                               "@{output=label} gives those");
    if (picks_a_class)
        return choose_label(predictor, params, error);
    if (objective.id == PGB_QUANTILE_ERROR && objective.outputs > 1)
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
                        "@{output=leaf} needs a model with trees; train it for a round or more");
    for (size_t tree = 0; tree < forest->tree_count; tree++)
        if (predictor->model->trees[predictor->first_tree + tree * predictor->tree_step]
                .node_count > 1 << FLT_MANT_DIG)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "a tree has too many nodes for @{output=leaf} to index exactly in "
                            "floats; train with a lower @{max_depth}");
    forest->result_kind = PGB_RESULT_LEAVES;
    predictor->width = forest->result_count = forest->tree_count;
    return PGB_OK;
}

static pgb_status choose_shap(struct pgb_predictor *predictor, const struct pgb_params *params,
                              pgb_error *error)
{
    struct pgb_forest *forest = &predictor->forest;
    forest->result_count = (uint64_t)forest->objective.outputs * forest->feature_count;
    forest->transform = true;
    predictor->width = forest->objective.outputs * (pgb_model_features(predictor->model) + 1);
    predictor->postprocess = pgb_postprocess_shap;
    return pgb_prepare_shap(predictor, error);
}

static pgb_status choose_interactions(struct pgb_predictor *predictor,
                                      const struct pgb_params *params, pgb_error *error)
{
    struct pgb_forest *forest = &predictor->forest;
    const uint64_t side = pgb_model_features(predictor->model) + 1;
    predictor->width = forest->objective.outputs * side * side;
    if (predictor->width > INT32_MAX)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{output=interactions} would have %zu numbers for each row; give "
                        "@{output=shap}, or train on fewer features",
                        predictor->width);
    forest->result_count = forest->objective.outputs * pgb_pair_index(forest->feature_count, 0);
    forest->transform = true;
    predictor->postprocess = pgb_postprocess_interactions;
    return pgb_prepare_shap(predictor, error);
}

static pgb_status choose_distribution(struct pgb_predictor *predictor,
                                      const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_forest *forest = &predictor->forest;
    if (!model->uncertain)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{output=distribution} needs each leaf's variance, which this model "
                        "lacks; train it with @{uncertainty}");
    forest->result_kind = PGB_RESULT_MOMENTS;
    forest->result_count = 2 * (uint64_t)forest->objective.outputs;
    forest->tree_correlation = !pgb_params_given(params, "tree_correlation")
                                   ? model->tree_correlation
                                   : (float)params->tree_correlation;
    predictor->quantiles = params->quantiles;
    for (unsigned i = 0; i < params->quantiles.count; i++)
        predictor->z_scores[i] = (float)normal_quantile(params->quantiles.items[i]);
    predictor->width = forest->objective.outputs * (2 + (size_t)params->quantiles.count);
    predictor->postprocess = postprocess_distribution;
    return PGB_OK;
}

pgb_status pgb_choose_output(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error)
{
    static pgb_status (*const choosers[])(struct pgb_predictor *, const struct pgb_params *,
                                          pgb_error *) = {
        [PGB_PREDICT_VALUE] = choose_value,
        [PGB_PREDICT_MARGIN] = choose_margin,
        [PGB_PREDICT_LABEL] = choose_label,
        [PGB_PREDICT_LEAF] = choose_leaf,
        [PGB_PREDICT_SHAP] = choose_shap,
        [PGB_PREDICT_DISTRIBUTION] = choose_distribution,
        [PGB_PREDICT_INTERACTIONS] = choose_interactions,
    };
    /* With `uncertainty` set, the parameters are shared with training, which uses the
     * correlation. */
    const bool correlation = pgb_params_given(params, "tree_correlation") && !params->uncertainty;
    if (params->output != PGB_PREDICT_DISTRIBUTION &&
        (correlation || pgb_params_given(params, "quantiles")))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{%s} cannot take effect without a distribution; give "
                        "@{output=distribution}, or leave it out",
                        correlation ? "tree_correlation" : "quantiles");
    return choosers[params->output](predictor, params, error);
}
