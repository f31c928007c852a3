/* Writes and reads an objective's parameters, by one table. */
#include "model/objective_json.h"

#include "base/number.h"
#include "model/objective.h"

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
    {PGB_PLAIN_BLOCK, "scale_pos_weight", FACTOR, FIELD(scale_pos_weight)},
    {PGB_HUBER_BLOCK, "huber_slope", REAL, FIELD(huber_slope)},
    {PGB_QUANTILE_BLOCK, "quantile_alpha", QUANTILES, FIELD(quantiles)},
    {PGB_TWEEDIE_BLOCK, "tweedie_variance_power", REAL, FIELD(tweedie_power)},
    {PGB_POISSON_BLOCK, "max_delta_step", REAL, FIELD(max_delta_step)},
    {PGB_CLASS_BLOCK, "num_class", CLASSES, FIELD(outputs)},
    {PGB_RANK_BLOCK, "lambdarank_pair_method", METHOD, FIELD(pairs_at_random)},
    {PGB_RANK_BLOCK, "lambdarank_num_pair_per_sample", PAIRS, FIELD(pair_count)},
    {PGB_RANK_BLOCK, "lambdarank_normalization", SWITCH, FIELD(normalizes_queries)},
    {PGB_RANK_BLOCK, "lambdarank_score_normalization", SWITCH, FIELD(normalizes_scores)},
    {PGB_RANK_BLOCK, "ndcg_exp_gain", SWITCH, FIELD(exponential_gain)},
    {PGB_AFT_BLOCK, "aft_loss_distribution", NOISE, FIELD(noise)},
    {PGB_AFT_BLOCK, "aft_loss_distribution_scale", REAL, FIELD(noise_scale)},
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
    switch (setting->form) {
    case REAL:
    case FACTOR:
        pgb_json_text(json, setting->key,
                      pgb_float_text(setting->form == FACTOR && *real == 0 ? 1 : *real).text);
        break;
    case CLASSES:
    case PAIRS:
        pgb_json_count_text(json, setting->key, *count ? *count : UINT32_MAX);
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
