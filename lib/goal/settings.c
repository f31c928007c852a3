/* See settings.h. */
#include "goal/settings.h"

#include <float.h>

#include "base/number.h"
#include "model/objective.h"

_Static_assert((int)PGB_MAX_REALS == PGB_MAX_QUANTILES, "a task holds any list of quantiles");

#define OBJECTIVE(name) (1U << PGB_##name)

/* Those of ranking are in score/ranking.c. */
static const struct own_parameter {
    const char *name;
    enum pgb_objective user;
    unsigned other_users; /* a bit an objective */
    const char *metric;   /* that uses it under any objective, or NULL */
} own_parameters[] = {
    {"num_class", PGB_SOFTPROB, OBJECTIVE(SOFTMAX), NULL},
    {"scale_pos_weight", PGB_LOGISTIC, OBJECTIVE(LOGIT_RAW) | OBJECTIVE(LOGISTIC_REGRESSION), NULL},
    {"huber_slope", PGB_PSEUDO_HUBER, 0, "mphe"},
    {"quantile_alpha", PGB_QUANTILE_ERROR, 0, "quantile"},
    {"tweedie_variance_power", PGB_TWEEDIE, 0, NULL},
    {"aft_loss_distribution", PGB_AFT, 0, NULL},
    {"aft_loss_distribution_scale", PGB_AFT, 0, NULL},
};

static bool takes_effect(const struct own_parameter *own, const struct pgb_params *params)
{
    for (unsigned i = 0; own->metric && i < params->eval_metric.count; i++)
        if (strcmp(params->eval_metric.items[i].name, own->metric) == 0)
            return true;
    return (1U << own->user | own->other_users) >> params->objective & 1;
}

static pgb_status check_quantiles(const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_reals *quantiles = &params->quantile_alpha;
    const bool learned = params->objective == PGB_QUANTILE_ERROR;
    if (learned && quantiles->count == 0)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "reg:quantileerror has no quantile to learn; give --quantile-alpha, as 0.5 or 0.1,0.9");
    if (!learned && quantiles->count > 1)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s predicts one number; give --quantile-alpha one quantile, or pass "
                        "--objective reg:quantileerror",
                        pgb_objective_name(params->objective));
    for (unsigned i = 1; i < quantiles->count; i++)
        if ((float)quantiles->items[i] <= (float)quantiles->items[i - 1])
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--quantile-alpha has %s after %s; list the quantiles from the lowest "
                            "up, once each",
                            pgb_double_text(quantiles->items[i]).text,
                            pgb_double_text(quantiles->items[i - 1]).text);
    return PGB_OK;
}

static pgb_status check_base_score(const struct pgb_params *params, pgb_error *error)
{
    const char *objective = pgb_objective_name(params->objective);
    if (isnan(params->base_score) ||
        pgb_is_base_score(params->objective, (float)params->base_score))
        return PGB_OK;
    if (pgb_link_of(params->objective) == PGB_LOGIT_LINK)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--base-score is a probability for %s; give one between 0 and 1",
                        objective);
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s predicts only positive numbers; give a --base-score above 0", objective);
}

pgb_status pgb_check_objective(const struct pgb_params *params, pgb_error *error)
{
    for (size_t i = 0; i < PGB_COUNT_OF(own_parameters); i++) {
        const struct own_parameter *own = &own_parameters[i];
        if (pgb_params_given(params, own->name) && !takes_effect(own, params))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s has no meaning for %s; leave it out, or pass --objective %s",
                            pgb_option_text(own->name).text, pgb_objective_name(params->objective),
                            pgb_objective_name(own->user));
    }
    PGB_TRY(check_quantiles(params, error));
    return check_base_score(params, error);
}

/* A parameter that is above 0 stays so as a float. */
static float positive(double value)
{
    return pgb_at_least((float)value, FLT_MIN);
}

struct pgb_task pgb_task_for(const struct pgb_params *params)
{
    struct pgb_task task = {
        .objective = params->objective,
        .outputs = (uint32_t)pgb_max(pgb_max(params->num_class, params->quantile_alpha.count), 1),
        .max_delta_step = params->max_delta_step > 0 ? positive(params->max_delta_step) : 0,
        .scale_pos_weight = positive(params->scale_pos_weight),
        .huber_slope = positive(params->huber_slope),
        .tweedie_power = (float)params->tweedie_variance_power,
        .noise = (enum pgb_noise)params->aft_loss_distribution,
        .noise_scale = positive(params->aft_loss_distribution_scale),
        .pair_count = (uint32_t)params->lambdarank_num_pair_per_sample,
        .pairs_at_random = params->lambdarank_pair_method == PGB_PAIRS_MEAN,
        .normalizes_queries = params->lambdarank_normalization,
        .normalizes_scores = params->lambdarank_score_normalization,
        .exponential_gain = params->ndcg_exp_gain,
    };
    for (unsigned i = 0; i < params->quantile_alpha.count; i++)
        task.quantiles[i] = (float)params->quantile_alpha.items[i];
    return task;
}

#define INHERIT(params, name, value)                                                               \
    ((params)->name = pgb_params_given(params, #name) ? (params)->name : (value))

/* A model has only its own objective's parameters, and the others are 0. */
void pgb_inherit_task(struct pgb_params *params, const struct pgb_task *earlier)
{
    INHERIT(params, objective, (int)earlier->objective);
    if (params->objective != (int)earlier->objective)
        return;
    if (earlier->max_delta_step > 0)
        INHERIT(params, max_delta_step, earlier->max_delta_step);
    if (earlier->scale_pos_weight > 0)
        INHERIT(params, scale_pos_weight, earlier->scale_pos_weight);
    if (earlier->huber_slope > 0)
        INHERIT(params, huber_slope, earlier->huber_slope);
    if (earlier->tweedie_power >= 1 && earlier->tweedie_power <= 2)
        INHERIT(params, tweedie_variance_power, earlier->tweedie_power);
    if (earlier->noise_scale > 0) {
        INHERIT(params, aft_loss_distribution, (int)earlier->noise);
        INHERIT(params, aft_loss_distribution_scale, earlier->noise_scale);
    }
    if (pgb_objectives[earlier->objective].labels == PGB_RELEVANCE) {
        INHERIT(params, lambdarank_pair_method,
                earlier->pairs_at_random ? PGB_PAIRS_MEAN : PGB_PAIRS_TOP_K);
        INHERIT(params, lambdarank_num_pair_per_sample, pgb_min(earlier->pair_count, UINT16_MAX));
        INHERIT(params, lambdarank_normalization, earlier->normalizes_queries);
        INHERIT(params, lambdarank_score_normalization, earlier->normalizes_scores);
        INHERIT(params, ndcg_exp_gain, earlier->exponential_gain);
    }
    struct pgb_reals *quantiles = &params->quantile_alpha;
    if (earlier->objective == PGB_QUANTILE_ERROR && quantiles->count == 0)
        for (; quantiles->count < earlier->outputs; quantiles->count++)
            quantiles->items[quantiles->count] = earlier->quantiles[quantiles->count];
}

pgb_status pgb_check_same_task(const struct pgb_params *params, const struct pgb_task *earlier,
                               pgb_error *error)
{
    const struct pgb_task task = pgb_task_for(params);
    if (task.objective != earlier->objective)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model to continue did not learn %s; pass --objective %s",
                        pgb_objective_name(task.objective), pgb_objective_name(earlier->objective));
    bool same = task.outputs == earlier->outputs;
    for (uint32_t output = 0; same && output < params->quantile_alpha.count; output++)
        same = task.quantiles[output] == earlier->quantiles[output];
    if (task.objective == PGB_QUANTILE_ERROR && !same)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model to continue learned other quantiles, %u of them from %s up; "
                        "leave --quantile-alpha out",
                        earlier->outputs, pgb_float_text(earlier->quantiles[0]).text);
    return PGB_OK;
}
