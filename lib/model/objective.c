/* Objectives, under XGBoost's names. */
#include "model/objective.h"

#include <stdio.h>

#include "base/json.h"
#include "base/number.h"
#include "math/priority.h"

#define PLAIN_BLOCK "reg_loss_param"
#define CLASS_BLOCK "softmax_multiclass_param"
#define RANK_BLOCK "lambdarank_param"

const struct pgb_objective_row pgb_objectives[PGB_OBJECTIVE_COUNT] = {
    [PGB_SQUARED_ERROR] = {"reg:squarederror", PGB_ANY_NUMBER, false, "rmse", PLAIN_BLOCK, 0},
    [PGB_SQUARED_LOG_ERROR] = {"reg:squaredlogerror", PGB_ABOVE_MINUS_ONE, false, "rmsle", NULL, 0},
    [PGB_LOGISTIC_REGRESSION] = {"reg:logistic", PGB_PROBABILITY, false, "rmse", PLAIN_BLOCK,
                                 1.001F},
    [PGB_PSEUDO_HUBER] = {"reg:pseudohubererror", PGB_ANY_NUMBER, false, "mphe",
                          "pseudo_huber_param", 0},
    [PGB_ABSOLUTE_ERROR] = {"reg:absoluteerror", PGB_ANY_NUMBER, false, "mae", NULL, 0},
    [PGB_QUANTILE_ERROR] = {"reg:quantileerror", PGB_ANY_NUMBER, false, "quantile",
                            "quantile_loss_param", 0},
    [PGB_GAMMA] = {"reg:gamma", PGB_POSITIVE, false, "gamma-deviance", PLAIN_BLOCK, 0},
    [PGB_TWEEDIE] = {"reg:tweedie", PGB_NOT_NEGATIVE, false, "tweedie-nloglik",
                     "tweedie_regression_param", 0},
    [PGB_POISSON] = {"count:poisson", PGB_NOT_NEGATIVE, false, "poisson-nloglik",
                     "poisson_regression_param", 0},
    [PGB_LOGISTIC] = {"binary:logistic", PGB_PROBABILITY, true, "logloss", PLAIN_BLOCK, 1.001F},
    [PGB_LOGIT_RAW] = {"binary:logitraw", PGB_PROBABILITY, true, "logloss", PLAIN_BLOCK, 1.001F},
    [PGB_HINGE] = {"binary:hinge", PGB_ZERO_OR_ONE, true, "error", NULL, 1.05F},
    [PGB_SOFTPROB] = {"multi:softprob", PGB_CLASS, true, "mlogloss", CLASS_BLOCK, 1.485F},
    [PGB_SOFTMAX] = {"multi:softmax", PGB_CLASS, true, "mlogloss", CLASS_BLOCK, 1.485F},
    [PGB_RANK_NDCG] = {"rank:ndcg", PGB_RELEVANCE, false, "ndcg", RANK_BLOCK, 0},
    [PGB_RANK_PAIRWISE] = {"rank:pairwise", PGB_RELEVANCE, false, "ndcg", RANK_BLOCK, 0},
    [PGB_RANK_MAP] = {"rank:map", PGB_RELEVANCE, false, "map", RANK_BLOCK, 0},
    [PGB_AFT] = {"survival:aft", PGB_TIME, false, "aft-nloglik", "aft_loss_param", 0},
};

const char *pgb_objective_name(int objective)
{
    return objective < PGB_OBJECTIVE_COUNT ? pgb_objectives[objective].name : NULL;
}

/* Stored derivatives are made only for rows that are up to date, so no row may be passed over. The
 * table's bounds are for a hessian weight of 0.1. */
float pgb_most_score(const struct pgb_task *task, float hessian_weight)
{
    float bound =
        task->objective == PGB_PSEUDO_HUBER
            ? 1.001F * sqrtf(task->huber_slope * task->huber_slope + 0.1F)
            : pgb_objectives[task->objective].most_score * pgb_at_least(task->scale_pos_weight, 1);
    bound *= sqrtf(pgb_at_least(hessian_weight / 0.1F, 1));
    return task->stored_floats == 0 && bound < PGB_UNBOUNDED_SCORE ? bound : 0;
}

float pgb_nearest_probability(float score)
{
    return pgb_at_most(pgb_at_least(score, 1e-6F), 1 - 1e-6F);
}

bool pgb_is_base_score(enum pgb_objective objective, float score)
{
    const enum pgb_link link = pgb_link_of(objective);
    if (link == PGB_LOGIT_LINK)
        return score > 0 && score < 1;
    return link == PGB_LOG_LINK ? score > 0 && isnormal(score) : isfinite(score);
}

float pgb_base_margin(enum pgb_objective objective, float score)
{
    const enum pgb_link link = pgb_link_of(objective);
    if (link == PGB_LOGIT_LINK)
        return -pgb_log(1 / pgb_nearest_probability(score) - 1);
    return link == PGB_LOG_LINK ? pgb_log(score) : score;
}

enum form {
    REAL,
    FACTOR, /* a real, where 0 stands for 1 */
    CLASSES,
    PAIRS, /* a count, where 0 stands for XGBoost's UINT32_MAX */
    SWITCH,
    METHOD,
    NOISE,
    QUANTILES,
};

#define FIELD(name) offsetof(struct pgb_task, name)

/* XGBoost's parameters are strings, even when they are numbers. */
static const struct setting {
    const char *block;
    const char *key;
    enum form form;
    size_t offset;
} settings[] = {
    {PLAIN_BLOCK, "scale_pos_weight", FACTOR, FIELD(scale_pos_weight)},
    {"pseudo_huber_param", "huber_slope", REAL, FIELD(huber_slope)},
    {"quantile_loss_param", "quantile_alpha", QUANTILES, FIELD(quantiles)},
    {"tweedie_regression_param", "tweedie_variance_power", REAL, FIELD(tweedie_power)},
    {"poisson_regression_param", "max_delta_step", REAL, FIELD(max_delta_step)},
    {CLASS_BLOCK, "num_class", CLASSES, FIELD(outputs)},
    {RANK_BLOCK, "lambdarank_pair_method", METHOD, FIELD(pairs_at_random)},
    {RANK_BLOCK, "lambdarank_num_pair_per_sample", PAIRS, FIELD(pair_count)},
    {RANK_BLOCK, "lambdarank_normalization", SWITCH, FIELD(normalizes_queries)},
    {RANK_BLOCK, "lambdarank_score_normalization", SWITCH, FIELD(normalizes_scores)},
    {RANK_BLOCK, "ndcg_exp_gain", SWITCH, FIELD(exponential_gain)},
    {"aft_loss_param", "aft_loss_distribution", NOISE, FIELD(noise)},
    {"aft_loss_param", "aft_loss_distribution_scale", REAL, FIELD(noise_scale)},
};

static const char *const words[][4] = {
    [SWITCH] = {"0", "1"},
    [METHOD] = {"topk", "mean"},
    [NOISE] = {"normal", "logistic", "extreme"},
};

static void put_quantiles(struct pgb_json *json, const char *key, const struct pgb_task *task)
{
    char text[PGB_MAX_QUANTILES * (PGB_FLOAT_CHARS + 1) + 2];
    char *end = text;
    for (uint32_t output = 0; output < task->outputs; output++) {
        *end++ = output ? ',' : '[';
        end = pgb_put_float(end, task->quantiles[output]);
    }
    memcpy(end, "]", 2);
    pgb_json_text(json, key, text);
}

static void put_setting(struct pgb_json *json, const struct setting *setting,
                        const struct pgb_task *task)
{
    const void *field = (const char *)task + setting->offset;
    const float *real = field;
    const uint32_t *count = field;
    char digits[sizeof "4294967295"];
    switch (setting->form) {
    case REAL:
    case FACTOR:
        pgb_json_text(json, setting->key,
                      pgb_float_text(setting->form == FACTOR && *real == 0 ? 1 : *real).text);
        break;
    case CLASSES:
    case PAIRS:
        snprintf(digits, sizeof digits, "%u", *count ? *count : UINT32_MAX);
        pgb_json_text(json, setting->key, digits);
        break;
    case SWITCH:
    case METHOD:
        pgb_json_text(json, setting->key, words[setting->form][*(const bool *)field]);
        break;
    case NOISE:
        pgb_json_text(json, setting->key, words[NOISE][task->noise]);
        break;
    case QUANTILES:
        put_quantiles(json, setting->key, task);
        break;
    }
}

void pgb_put_objective(struct pgb_json *json, const struct pgb_task *task)
{
    const struct pgb_objective_row *objective = &pgb_objectives[task->objective];
    pgb_json_object(json, "objective");
    pgb_json_text(json, "name", objective->name);
    if (objective->block) {
        pgb_json_object(json, objective->block);
        for (size_t i = 0; i < PGB_COUNT_OF(settings); i++)
            if (strcmp(settings[i].block, objective->block) == 0)
                put_setting(json, &settings[i], task);
        pgb_json_end_object(json);
    }
    pgb_json_end_object(json);
}

/* "0.5", "[0.1,0.9]" or "(0.1, 0.9)". */
static bool read_quantiles(float quantiles[PGB_MAX_QUANTILES], const char *text)
{
    static const char punctuation[] = "[](), ";
    uint32_t count = 0;
    for (text += strspn(text, punctuation); *text; text += strspn(text, punctuation), count++) {
        const size_t length = strcspn(text, punctuation);
        if (count == PGB_MAX_QUANTILES || !pgb_parse_float(text, length, &quantiles[count]) ||
            !(quantiles[count] >= 0 && quantiles[count] <= 1))
            return false;
        text += length;
    }
    return count > 0;
}

static bool read_word(struct pgb_task *task, const struct setting *setting, const char *text)
{
    int word = 0;
    while (strcmp(text, words[setting->form][word]) != 0)
        if (!words[setting->form][++word])
            return false;
    if (setting->form == NOISE)
        task->noise = (enum pgb_noise)word;
    else
        *(bool *)((char *)task + setting->offset) = word;
    return true;
}

static bool read_setting(struct pgb_task *task, const struct setting *setting, const char *text)
{
    void *field = (char *)task + setting->offset;
    uint64_t count = 0;
    switch (setting->form) {
    case REAL:
    case FACTOR:
        return pgb_parse_float(text, strlen(text), field) && isfinite(*(float *)field);
    case CLASSES:
    case PAIRS:
        if (!pgb_parse_count(text, strlen(text), &count) || count > UINT32_MAX)
            return false;
        *(uint32_t *)field = count == UINT32_MAX ? 0 : (uint32_t)count;
        return true;
    case QUANTILES:
        return read_quantiles(field, text);
    default:
        return read_word(task, setting, text);
    }
}

static bool read_name(struct pgb_task *task, const char *name)
{
    for (enum pgb_objective objective = 0; objective < PGB_OBJECTIVE_COUNT; objective++)
        if (strcmp(name, pgb_objectives[objective].name) == 0) {
            task->objective = objective;
            return true;
        }
    return false;
}

bool pgb_read_objective_setting(struct pgb_task *task, const char *key, const char *text)
{
    if (strcmp(key, "name") == 0)
        return read_name(task, text);
    for (size_t i = 0; i < PGB_COUNT_OF(settings); i++)
        if (strcmp(key, settings[i].key) == 0)
            return read_setting(task, &settings[i], text);
    return true;
}

bool pgb_outputs_suit_objective(const struct pgb_task *task)
{
    if (pgb_objectives[task->objective].labels == PGB_CLASS)
        return task->outputs >= 2 && task->outputs <= PGB_MAX_OUTPUTS;
    return task->outputs >= 1 &&
           task->outputs <= (task->objective == PGB_QUANTILE_ERROR ? PGB_MAX_QUANTILES : 1);
}
