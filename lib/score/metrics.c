/* Metrics, under XGBoost's names. */
#include "score/metrics.h"

#include <stdio.h>

#include "base/number.h"
#include "model/objective.h"
#include "score/ranking.h"

/* What an objective predicts. It may be several of these. */
enum {
    AMOUNT = 1 << 0,
    VERDICT = 1 << 1, /* between two classes */
    PROBABILITY = 1 << 2,
    CLASSES = 1 << 3,
    QUANTILES = 1 << 4,
    TIME = 1 << 5,
    ONE_NUMBER = AMOUNT | VERDICT,
};

const struct pgb_metric_row pgb_metrics[PGB_METRIC_COUNT] = {
    [PGB_RMSE] = {"rmse", PGB_ROOT_LOSS, ONE_NUMBER, PGB_RANGE_ANY},
    [PGB_RMSLE] = {"rmsle", PGB_ROOT_LOSS, ONE_NUMBER, PGB_RANGE_ABOVE_MINUS_ONE},
    [PGB_MAE] = {"mae", PGB_LOSS, ONE_NUMBER, PGB_RANGE_ANY},
    [PGB_MAPE] = {"mape", PGB_LOSS, AMOUNT, PGB_RANGE_NOT_ZERO},
    [PGB_MPHE] = {"mphe", PGB_LOSS, ONE_NUMBER, PGB_RANGE_ANY},
    [PGB_LOGLOSS] = {"logloss", PGB_LOSS, PROBABILITY, PGB_RANGE_ANY},
    [PGB_ERROR_RATE] = {"error[@T]", PGB_LOSS, ONE_NUMBER, PGB_RANGE_UNIT},
    [PGB_MLOGLOSS] = {"mlogloss", PGB_LOSS, CLASSES, PGB_RANGE_ANY},
    [PGB_MERROR] = {"merror", PGB_LOSS, CLASSES, PGB_RANGE_ANY},
    [PGB_POISSON_NLOGLIK] = {"poisson-nloglik", PGB_LOSS, AMOUNT, PGB_RANGE_NOT_NEGATIVE},
    [PGB_GAMMA_NLOGLIK] = {"gamma-nloglik", PGB_LOSS, AMOUNT, PGB_RANGE_NOT_NEGATIVE},
    [PGB_GAMMA_DEVIANCE] = {"gamma-deviance", PGB_LOSS, AMOUNT, PGB_RANGE_NOT_NEGATIVE},
    [PGB_TWEEDIE_NLOGLIK] = {"tweedie-nloglik[@P]", PGB_LOSS, AMOUNT, PGB_RANGE_NOT_NEGATIVE},
    [PGB_PINBALL] = {"quantile", PGB_LOSS, QUANTILES, PGB_RANGE_ANY},
    [PGB_AFT_NLOGLIK] = {"aft-nloglik", PGB_LOSS, TIME, PGB_RANGE_ANY},
    [PGB_INTERVAL_ACCURACY] = {"interval-regression-accuracy", PGB_ACCURACY, TIME, PGB_RANGE_ANY},
    [PGB_AUC] = {"auc", PGB_AREA, ONE_NUMBER | CLASSES, PGB_RANGE_UNIT},
    [PGB_AUCPR] = {"aucpr", PGB_AREA, ONE_NUMBER | CLASSES, PGB_RANGE_UNIT},
    [PGB_NDCG] = {"ndcg[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, PGB_RANGE_GRADES},
    [PGB_MAP] = {"map[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, PGB_RANGE_BINARY},
    [PGB_PRECISION] = {"pre[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, PGB_RANGE_BINARY},
};

const char *pgb_metric_name(int metric)
{
    return metric < PGB_METRIC_COUNT ? pgb_metrics[metric].form : NULL;
}

static bool suits(const char *form, float argument)
{
    if (strstr(form, "@K"))
        return argument >= 1 && isfinite(argument) && argument == floorf(argument);
    if (strstr(form, "@P"))
        return argument >= 1 && argument < 2;
    return strstr(form, "@T") && isfinite(argument);
}

/* Fills in a choice from its name. */
static bool parse_name(struct pgb_metric_choice *choice)
{
    const char *name = choice->name;
    size_t length = strlen(name);
    choice->strict = length > 0 && name[length - 1] == '-';
    length -= choice->strict;
    const size_t stem = pgb_min(strcspn(name, "@"), length);
    const char *form = NULL;
    while ((form = pgb_metric_name(choice->metric)) &&
           (strcspn(form, "[") != stem || strncmp(form, name, stem) != 0))
        choice->metric++;
    if (!form || (choice->strict && !strstr(form, "[-]")))
        return false;
    choice->higher_is_better = pgb_metrics[choice->metric].kind >= PGB_ACCURACY;
    choice->argument = NAN;
    return stem == length ||
           (pgb_parse_float(name + stem + 1, length - stem - 1, &choice->argument) &&
            suits(form, choice->argument));
}

bool pgb_parse_metrics(const char *text, struct pgb_metric_list *list)
{
    do {
        const size_t length = strcspn(text, ",");
        if (list->count == PGB_MAX_METRICS || length >= sizeof list->items->name)
            return false;
        struct pgb_metric_choice *choice = &list->items[list->count];
        memcpy(choice->name, text, length);
        if (!parse_name(choice))
            return false;
        for (unsigned i = 0; i < list->count; i++)
            if (strcmp(list->items[i].name, choice->name) == 0)
                return false;
        list->count++;
        text += length;
    } while (*text++);
    return true;
}

static unsigned predictions_of(const struct pgb_params *params)
{
    const struct pgb_objective_row *objective = &pgb_objectives[params->objective];
    if (objective->labels == PGB_CLASS)
        return CLASSES;
    if (objective->labels == PGB_TIME)
        return TIME;
    if (params->objective == PGB_QUANTILE_ERROR)
        return QUANTILES | (params->quantile_alpha.count > 1 ? 0 : AMOUNT);
    return (objective->classifies ? VERDICT : AMOUNT) |
           (objective->labels == PGB_PROBABILITY ? PROBABILITY : 0) |
           (params->quantile_alpha.count == 1 ? QUANTILES : 0);
}

static struct pgb_short_text default_metric(const struct pgb_params *params)
{
    const struct pgb_objective_row *objective = &pgb_objectives[params->objective];
    struct pgb_short_text name;
    /* A power just below 2 may have no float of its own. */
    const float power = fminf((float)params->tweedie_variance_power, nextafterf(2, 0));
    if (params->objective == PGB_TWEEDIE)
        snprintf(name.text, sizeof name.text, "%s@%.12s", objective->default_metric,
                 pgb_float_text(power).text);
    else if (objective->labels == PGB_RELEVANCE &&
             params->lambdarank_pair_method == PGB_PAIRS_TOP_K)
        snprintf(name.text, sizeof name.text, "%s@%u", objective->default_metric,
                 pgb_ranking_pairs(params));
    else
        snprintf(name.text, sizeof name.text, "%s", objective->default_metric);
    return name;
}

struct pgb_metric_choice pgb_own_metric(const struct pgb_params *params)
{
    struct pgb_metric_list list = {0};
    pgb_parse_metrics(default_metric(params).text, &list);
    return list.items[0];
}

float pgb_metric_parameter(const struct pgb_metric_choice *choice, const struct pgb_params *params)
{
    if (!isnan(choice->argument))
        return choice->argument;
    if (choice->metric == PGB_TWEEDIE_NLOGLIK)
        return (float)params->tweedie_variance_power;
    return choice->metric == PGB_MPHE ? (float)params->huber_slope : 0.5F;
}

double pgb_metric_mean(enum pgb_metric metric, const uint64_t *totals, double weight)
{
    const double mean = pgb_sum_of_shares(totals) / weight;
    return pgb_metrics[metric].kind == PGB_ROOT_LOSS ? sqrt(mean) : mean;
}

pgb_status pgb_choose_metrics(struct pgb_params *params, pgb_error *error)
{
    struct pgb_metric_list *list = &params->eval_metric;
    const struct pgb_objective_row *objective = &pgb_objectives[params->objective];
    const unsigned predictions = predictions_of(params);
    if (list->count == 0)
        list->items[list->count++] = pgb_own_metric(params);
    for (unsigned i = 0; i < list->count; i++) {
        const unsigned wanted = pgb_metrics[list->items[i].metric].predictions;
        if (wanted & predictions)
            continue;
        if (wanted == QUANTILES && predictions & ONE_NUMBER)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "the metric quantile must know which quantile %s stands for; give one "
                            "--quantile-alpha",
                            objective->name);
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the metric %s cannot score %s%s; try %s",
                        list->items[i].name, objective->name,
                        predictions == QUANTILES ? " with several quantiles" : "",
                        objective->default_metric);
    }
    return PGB_OK;
}
