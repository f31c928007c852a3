/* One descriptor for each objective, under XGBoost's names, and the facts derived from them. */
#include <float.h>
#include <stdio.h>

#include "math/priority.h"
#include "objective/private.h"

/* Links the parameter `word` to the field `field` of struct pgb_objective. */
#define PARAM(word, field_type, field)                                                             \
    .name = #word, .type = PGB_FIELD_##field_type, .offset = offsetof(struct pgb_objective, field)

/* XGBoost saves scale_pos_weight for several objectives, but only the logistic ones use it. */
#define REG_LOSS_PARAMS(is_used)                                                                   \
    .json_block = "reg_loss_param",                                                                \
    .params = {{PARAM(scale_pos_weight, FACTOR, scale_pos_weight), .saved_only = !(is_used)}}

/* Descriptor fields that a family of objectives shares, one macro for each family. */
#define SQUARED_LOG                                                                                \
    .labels = PGB_ABOVE_MINUS_ONE, .has_label_unit = true, .gradients = PGB_GRADIENTS_STORED,      \
    .intercept = PGB_INTERCEPT_MEAN_LOG, .default_metric = "rmsle"

#define MULTICLASS                                                                                 \
    .labels = PGB_CLASS, .classifies = true, .output_kind = "class",                               \
    .intercept = PGB_INTERCEPT_CLASS_SHARES, .default_metric = "mlogloss",                         \
    .json_block = "softmax_multiclass_param", .params = {{PARAM(num_class, CLASSES, outputs)}}

#define LOGISTIC                                                                                   \
    .labels = PGB_PROBABILITY, .intercept = PGB_INTERCEPT_POSITIVE_RATE, REG_LOSS_PARAMS(true)

#define LAMBDARANK(uses_gain)                                                                      \
    .gradients = PGB_GRADIENTS_OF_PAIRS, .default_metric_argument = top_k_text,                    \
    .json_block = "lambdarank_param",                                                              \
    .params = {                                                                                    \
        {PARAM(lambdarank_pair_method, CHOICE, pair_method)},                                      \
        {PARAM(lambdarank_num_pair_per_sample, COUNT, pair_count)},                                \
        {PARAM(lambdarank_normalization, SWITCH, normalizes_queries)},                             \
        {PARAM(lambdarank_score_normalization, SWITCH, normalizes_scores)},                        \
        {PARAM(lambdarank_unbiased, SWITCH, unbiased), .only_if_unbiased = true},                  \
        {PARAM(lambdarank_bias_norm, REAL, bias_norm), .only_if_unbiased = true},                  \
        {PARAM(ndcg_exp_gain, SWITCH, exponential_gain), .saved_only = !(uses_gain),               \
         .metric = "ndcg"},                                                                        \
    }

/* A power just below 2 can round to 2 as a float, which the metric's name does not allow. */
static struct pgb_short_text tweedie_power_text(const struct pgb_objective *objective)
{
    return pgb_float_text(fminf(objective->tweedie_power, nextafterf(2, 0)));
}

/* With the "topk" pair method, the default metric scores the same top k ranks that are trained. */
static struct pgb_short_text top_k_text(const struct pgb_objective *objective)
{
    struct pgb_short_text top_k = {""};
    if (objective->pair_method == PGB_PAIRS_TOP_K)
        snprintf(top_k.text, sizeof top_k.text, "%u", pgb_pairs_per_sample(objective));
    return top_k;
}

/* Unless a descriptor says otherwise, it has the identity link, accepts any label, computes its
 * gradients inline, and starts from a base score of 0. */
const struct pgb_objective_descriptor pgb_objectives[PGB_OBJECTIVE_COUNT] = {
    [PGB_SQUARED_ERROR] = {.name = "reg:squarederror",
                           .has_label_unit = true,
                           .intercept = PGB_INTERCEPT_MEAN,
                           .default_metric = "rmse",
                           REG_LOSS_PARAMS(false)},
    [PGB_SQUARED_LOG1P_ERROR] = {.name = "reg:squaredlog1perror",
                                 .link = PGB_LOG1P_LINK,
                                 SQUARED_LOG},
    [PGB_SQUARED_LOG_ERROR] = {.name = "reg:squaredlogerror", SQUARED_LOG, REG_LOSS_PARAMS(false)},
    [PGB_LOGISTIC_REGRESSION] = {.name = "reg:logistic",
                                 .link = PGB_LOGIT_LINK,
                                 .default_metric = "rmse",
                                 LOGISTIC},
    [PGB_PSEUDO_HUBER] = {.name = "reg:pseudohubererror",
                          .has_label_unit = true,
                          .intercept = PGB_INTERCEPT_NEWTON_STEP,
                          .default_metric = "mphe",
                          .json_block = "pseudo_huber_param",
                          .params = {{PARAM(huber_slope, REAL, huber_slope), .metric = "mphe"}}},
    [PGB_ABSOLUTE_ERROR] = {.name = "reg:absoluteerror",
                            .has_label_unit = true,
                            .gradients = PGB_GRADIENTS_SMOOTHED,
                            .intercept = PGB_INTERCEPT_QUANTILES,
                            .default_metric = "mae"},
    [PGB_QUANTILE_ERROR] = {.name = "reg:quantileerror",
                            .alpha_param = "quantile_alpha",
                            .output_kind = "quantile",
                            .has_label_unit = true,
                            .gradients = PGB_GRADIENTS_SMOOTHED,
                            .intercept = PGB_INTERCEPT_QUANTILES,
                            .default_metric = "quantile",
                            .json_block = "quantile_loss_param",
                            .params = {{PARAM(quantile_alpha, QUANTILES, quantiles),
                                        .metric = "quantile"}}},
    [PGB_EXPECTILE_ERROR] = {.name = "reg:expectileerror",
                             .link = PGB_ORDERED_LINK,
                             .alpha_param = "expectile_alpha",
                             .output_kind = "expectile",
                             .has_label_unit = true,
                             .gradients = PGB_GRADIENTS_STORED,
                             .intercept = PGB_INTERCEPT_EXPECTILES,
                             .default_metric = "expectile",
                             .json_block = "expectile_loss_param",
                             .params = {{PARAM(expectile_alpha, QUANTILES, quantiles),
                                         .metric = "expectile"}}},
    [PGB_NORMAL] = {.name = "reg:normal",
                    .output_names = {"mean", "log_variance"},
                    .gradients = PGB_GRADIENTS_STORED,
                    .intercept = PGB_INTERCEPT_MOMENTS,
                    .default_metric = "normal-nloglik"},
    [PGB_GAMMA] = {.name = "reg:gamma",
                   .link = PGB_LOG_LINK,
                   .labels = PGB_POSITIVE,
                   .intercept = PGB_INTERCEPT_MEAN,
                   .default_metric = "gamma-deviance",
                   REG_LOSS_PARAMS(false)},
    [PGB_TWEEDIE] = {.name = "reg:tweedie",
                     .link = PGB_LOG_LINK,
                     .labels = PGB_NOT_NEGATIVE,
                     .intercept = PGB_INTERCEPT_MEAN,
                     .default_metric = "tweedie-nloglik",
                     .default_metric_argument = tweedie_power_text,
                     .json_block = "tweedie_regression_param",
                     .params = {{PARAM(tweedie_variance_power, REAL, tweedie_power)}}},
    [PGB_POISSON] = {.name = "count:poisson",
                     .link = PGB_LOG_LINK,
                     .labels = PGB_NOT_NEGATIVE,
                     .intercept = PGB_INTERCEPT_MEAN,
                     .default_metric = "poisson-nloglik",
                     .json_block = "poisson_regression_param",
                     .params = {{PARAM(max_delta_step, REAL, max_delta_step), .saved_only = true}}},
    [PGB_LOGISTIC] = {.name = "binary:logistic",
                      .link = PGB_LOGIT_LINK,
                      .classifies = true,
                      .default_metric = "logloss",
                      LOGISTIC},
    [PGB_LOGIT_RAW] = {.name = "binary:logitraw",
                       .classifies = true,
                       .default_metric = "logloss",
                       LOGISTIC},
    [PGB_HINGE] = {.name = "binary:hinge",
                   .link = PGB_SIGN_LINK,
                   .labels = PGB_ZERO_OR_ONE,
                   .classifies = true,
                   .intercept = PGB_INTERCEPT_MAJORITY,
                   .default_metric = "error"},
    [PGB_SOFTPROB] = {.name = "multi:softprob", .link = PGB_SOFTMAX_LINK, MULTICLASS},
    [PGB_SOFTMAX] = {.name = "multi:softmax", .link = PGB_ARGMAX_LINK, MULTICLASS},
    [PGB_RANK_NDCG] = {.name = "rank:ndcg",
                       .labels = PGB_GRADE,
                       .default_metric = "ndcg",
                       LAMBDARANK(true)},
    [PGB_RANK_PAIRWISE] = {.name = "rank:pairwise", .default_metric = "ndcg", LAMBDARANK(false)},
    [PGB_RANK_MAP] = {.name = "rank:map",
                      .labels = PGB_ZERO_OR_ONE,
                      .default_metric = "map",
                      LAMBDARANK(false)},
    [PGB_AFT] = {.name = "survival:aft",
                 .link = PGB_LOG_LINK,
                 .labels = PGB_TIME,
                 .gradients = PGB_GRADIENTS_STORED,
                 .constant_intercept = 0.5F,
                 .default_metric = "aft-nloglik",
                 .json_block = "aft_loss_param",
                 .params = {{PARAM(aft_loss_distribution, CHOICE, noise)},
                            {PARAM(aft_loss_distribution_scale, REAL, noise_scale)}}},
    [PGB_COX] = {.name = "survival:cox",
                 .link = PGB_LOG_LINK,
                 .gradients = PGB_GRADIENTS_OF_RISK_SETS,
                 .constant_intercept = 1,
                 .default_metric = "cox-nloglik"},
};

const char *pgb_objective_name(int objective)
{
    return objective < PGB_OBJECTIVE_COUNT ? pgb_objectives[objective].name : NULL;
}

float pgb_clamp_probability(float score)
{
    return pgb_at_most(pgb_at_least(score, 1e-6F), 1 - 1e-6F);
}

bool pgb_is_base_score(enum pgb_objective_id objective, float score)
{
    const enum pgb_link link = pgb_objectives[objective].link;
    if (link == PGB_LOGIT_LINK)
        return score > 0 && score < 1;
    if (link == PGB_LOG1P_LINK)
        return score > -1 && isfinite(score);
    return link == PGB_LOG_LINK ? score > 0 && isnormal(score) : isfinite(score);
}

float pgb_base_margin(enum pgb_objective_id objective, float score)
{
    const enum pgb_link link = pgb_objectives[objective].link;
    if (link == PGB_LOGIT_LINK)
        return -pgb_log(1 / pgb_clamp_probability(score) - 1);
    if (link == PGB_LOG1P_LINK)
        return pgb_log1p(score);
    return link == PGB_LOG_LINK ? pgb_log(score) : score;
}

/* Inverts pgb_ordered_gap. As in XGBoost, all the gaps that are too small for it get one margin. */
static float margin_of_gap(float gap)
{
    const float excess =
        pgb_at_least(pgb_at_most(gap, FLT_MAX) - PGB_SMALLEST_GAP, PGB_SMALLEST_GAP);
    return excess + pgb_log(-pgb_expm1(-excess));
}

void pgb_import_base_scores(const struct pgb_objective *objective, float *scores)
{
    if (objective->link == PGB_ORDERED_LINK)
        for (uint32_t output = objective->outputs - 1; output > 0; output--)
            scores[output] = margin_of_gap(scores[output] - scores[output - 1]);
}

void pgb_export_base_scores(const struct pgb_objective *objective, float *scores)
{
    if (objective->link != PGB_ORDERED_LINK)
        return;
    for (uint32_t output = 1; output < objective->outputs; output++) {
        const float gap = scores[output] > margin_of_gap(0) ? pgb_ordered_gap(scores[output]) : 0;
        scores[output] = pgb_at_most(scores[output - 1] + gap, FLT_MAX);
    }
}

uint32_t pgb_class_count(const struct pgb_objective *objective)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective->id];
    if (descriptor->labels == PGB_CLASS)
        return (uint32_t)pgb_max(objective->outputs, 2);
    return descriptor->classifies ? 2 : 0;
}

bool pgb_takes_targets(enum pgb_objective_id objective)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective];
    return descriptor->labels != PGB_CLASS && descriptor->labels != PGB_TIME &&
           !descriptor->alpha_param && !descriptor->output_names[0] &&
           descriptor->gradients != PGB_GRADIENTS_OF_PAIRS &&
           descriptor->gradients != PGB_GRADIENTS_OF_RISK_SETS;
}
