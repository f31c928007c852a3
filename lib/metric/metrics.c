/* One descriptor for each metric, under XGBoost's names; the choice of metrics for an objective;
 * and the measurement of the training loss. */
#include "metric/metrics.h"

#include <stdio.h>

#include "backend/device.h"

/* The kinds of prediction, as bits. An objective's predictions may be of several kinds. */
enum {
    AMOUNT = 1 << 0,
    BINARY_SCORE = 1 << 1,
    PROBABILITY = 1 << 2,
    CLASSES = 1 << 3,
    QUANTILES = 1 << 4,
    TIME = 1 << 5,
    EXPECTILES = 1 << 6,
    MEAN_AND_VARIANCE = 1 << 7,
    HAZARD_RATIO = 1 << 8,
    ONE_NUMBER = AMOUNT | BINARY_SCORE,
};

const struct pgb_metric_descriptor pgb_metrics[PGB_METRIC_COUNT] = {
    [PGB_RMSE] = {"rmse", PGB_ROOT_LOSS, ONE_NUMBER, .labels = PGB_ANY_NUMBER},
    [PGB_RMSLE] = {"rmsle", PGB_ROOT_LOSS, ONE_NUMBER, .labels = PGB_ABOVE_MINUS_ONE},
    [PGB_MAE] = {"mae", PGB_LOSS, ONE_NUMBER, .labels = PGB_ANY_NUMBER},
    [PGB_MAPE] = {"mape", PGB_LOSS, AMOUNT, .labels = PGB_NOT_ZERO},
    [PGB_MPHE] = {"mphe", PGB_LOSS, ONE_NUMBER, .labels = PGB_ANY_NUMBER,
                  .argument_param = "huber_slope"},
    [PGB_LOGLOSS] = {"logloss", PGB_LOSS, PROBABILITY, .labels = PGB_ANY_NUMBER},
    [PGB_ERROR_RATE] = {"error[@T]", PGB_LOSS, ONE_NUMBER, .labels = PGB_PROBABILITY,
                        .default_argument = 0.5F},
    [PGB_MLOGLOSS] = {"mlogloss", PGB_LOSS, CLASSES, .labels = PGB_ANY_NUMBER},
    [PGB_MERROR] = {"merror", PGB_LOSS, CLASSES, .labels = PGB_ANY_NUMBER},
    [PGB_POISSON_NLOGLIK] = {"poisson-nloglik", PGB_LOSS, AMOUNT, .labels = PGB_NOT_NEGATIVE},
    [PGB_GAMMA_NLOGLIK] = {"gamma-nloglik", PGB_LOSS, AMOUNT, .labels = PGB_NOT_NEGATIVE},
    [PGB_GAMMA_DEVIANCE] = {"gamma-deviance", PGB_LOSS, AMOUNT, .labels = PGB_NOT_NEGATIVE},
    [PGB_TWEEDIE_NLOGLIK] = {"tweedie-nloglik[@P]", PGB_LOSS, AMOUNT, .labels = PGB_NOT_NEGATIVE,
                             .argument_param = "tweedie_variance_power"},
    [PGB_PINBALL] = {"quantile", PGB_LOSS, QUANTILES, .labels = PGB_ANY_NUMBER,
                     .alpha_param = "quantile_alpha"},
    [PGB_EXPECTILE] = {"expectile", PGB_LOSS, EXPECTILES, .labels = PGB_ANY_NUMBER,
                       .alpha_param = "expectile_alpha"},
    [PGB_NORMAL_NLOGLIK] = {"normal-nloglik", PGB_LOSS, MEAN_AND_VARIANCE,
                            .labels = PGB_ANY_NUMBER},
    [PGB_AFT_NLOGLIK] = {"aft-nloglik", PGB_LOSS, TIME, .labels = PGB_ANY_NUMBER},
    [PGB_INTERVAL_ACCURACY] = {"interval-regression-accuracy", PGB_ACCURACY, TIME,
                               .labels = PGB_ANY_NUMBER},
    [PGB_COX_NLOGLIK] = {"cox-nloglik", PGB_LOSS, HAZARD_RATIO, .labels = PGB_ANY_NUMBER},
    [PGB_AUC] = {"auc", PGB_AREA, ONE_NUMBER | CLASSES, .labels = PGB_PROBABILITY,
                 .sorts_by_label = true, .compares_pairs = true},
    [PGB_AUCPR] = {"aucpr", PGB_AREA, ONE_NUMBER | CLASSES, .labels = PGB_PROBABILITY},
    [PGB_NDCG] = {"ndcg[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, .labels = PGB_GRADE,
                  .sorts_by_label = true},
    [PGB_MAP] = {"map[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, .labels = PGB_ZERO_OR_ONE},
    [PGB_PRECISION] = {"pre[@K][-]", PGB_RETRIEVAL, ONE_NUMBER, .labels = PGB_ZERO_OR_ONE},
};

const char *pgb_metric_name(int metric)
{
    return metric < PGB_METRIC_COUNT ? pgb_metrics[metric].form : NULL;
}

/* Returns whether `argument` is valid after the "@" of a metric with this `form`. */
static bool is_valid_argument(const char *form, float argument)
{
    if (strstr(form, "@K"))
        return argument >= 1 && isfinite(argument) && argument == floorf(argument);
    if (strstr(form, "@P"))
        return argument >= 1 && argument < 2;
    return strstr(form, "@T") && isfinite(argument);
}

/* Parses `choice->name`, such as "ndcg@10-", into the other fields, which must start zeroed.
 * Returns false if the name is not a metric. */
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
            is_valid_argument(form, choice->argument));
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

/* Returns the kinds of prediction that the chosen objective makes, as bits. */
static unsigned predictions_of(const struct pgb_params *params)
{
    const struct pgb_objective_descriptor *objective = &pgb_objectives[params->objective];
    if (objective->labels == PGB_CLASS)
        return CLASSES;
    if (objective->labels == PGB_TIME)
        return TIME;
    if (params->objective == PGB_COX)
        return HAZARD_RATIO;
    if (params->objective == PGB_NORMAL)
        return MEAN_AND_VARIANCE;
    if (objective->alpha_param && pgb_params_reals(params, objective->alpha_param)->count > 1)
        return params->objective == PGB_QUANTILE_ERROR ? QUANTILES : EXPECTILES;
    return (objective->classifies ? BINARY_SCORE : AMOUNT) |
           (objective->labels == PGB_PROBABILITY ? PROBABILITY : 0) |
           (params->quantile_alpha.count == 1 ? QUANTILES : 0) |
           (params->expectile_alpha.count == 1 ? EXPECTILES : 0);
}

static struct pgb_metric_choice default_metric(const struct pgb_params *params)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[params->objective];
    const struct pgb_objective objective = pgb_objective_from_params(params);
    struct pgb_short_text argument = {""};
    if (descriptor->default_metric_argument)
        argument = descriptor->default_metric_argument(&objective);
    struct pgb_metric_choice choice = {0};
    snprintf(choice.name, sizeof choice.name, "%s%s%.12s", descriptor->default_metric,
             *argument.text ? "@" : "", argument.text);
    parse_name(&choice);
    return choice;
}

float pgb_metric_argument(const struct pgb_metric_choice *choice, const struct pgb_params *params)
{
    const struct pgb_metric_descriptor *metric = &pgb_metrics[choice->metric];
    if (!isnan(choice->argument))
        return choice->argument;
    return metric->argument_param ? (float)pgb_params_number(params, metric->argument_param)
                                  : metric->default_argument;
}

double pgb_metric_mean(enum pgb_metric metric, const uint64_t *totals, double weight)
{
    const double mean = pgb_sum_of_terms(totals) / weight;
    return pgb_metrics[metric].kind == PGB_ROOT_LOSS ? sqrt(mean) : mean;
}

static pgb_status append_custom_metrics(struct pgb_params *params, pgb_error *error)
{
    struct pgb_metric_list *list = &params->eval_metric;
    const struct pgb_metric_list *custom = &params->custom_metrics;
    if (list->count + custom->count > PGB_MAX_METRICS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a run can have %d metrics; give fewer",
                        PGB_MAX_METRICS);
    if (custom->count > 0 && !pgb_is_single_rank(params->comm))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a custom metric needs all the rows in one process; use a built-in one");
    for (unsigned i = 0; i < custom->count; i++) {
        for (unsigned other = 0; other < list->count; other++)
            if (strcmp(list->items[other].name, custom->items[i].name) == 0)
                return PGB_FAIL(error, PGB_ERROR_USAGE,
                                "two metrics are called %s; rename the custom one",
                                custom->items[i].name);
        list->items[list->count++] = custom->items[i];
    }
    return PGB_OK;
}

pgb_status pgb_choose_metrics(struct pgb_params *params, pgb_error *error)
{
    struct pgb_metric_list *list = &params->eval_metric;
    const struct pgb_objective_descriptor *objective = &pgb_objectives[params->objective];
    const unsigned predictions = predictions_of(params);
    if (list->count == 0)
        list->items[list->count++] = default_metric(params);
    for (unsigned i = 0; i < list->count; i++) {
        const struct pgb_metric_descriptor *metric = &pgb_metrics[list->items[i].metric];
        if (metric->predictions & predictions)
            continue;
        if (metric->alpha_param && predictions & ONE_NUMBER)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "the metric %s must know which %s %s stands for; give one @{%s}",
                            metric->form, metric->form, objective->name, metric->alpha_param);
        const bool has_several = objective->alpha_param && !(predictions & ONE_NUMBER);
        return PGB_FAIL(error, PGB_ERROR_USAGE, "the metric %s cannot score %s%s%s%s; try %s",
                        list->items[i].name, objective->name, has_several ? " with several " : "",
                        has_several ? objective->output_kind : "", has_several ? "s" : "",
                        objective->default_metric);
    }
    return append_custom_metrics(params, error);
}

void pgb_score_targets(struct pgb_backend *backend, const struct pgb_rows *rows,
                       const struct pgb_scoring *how, uint64_t *counters, size_t target_counters)
{
    const uint32_t targets = pgb_target_count(&how->objective);
    struct pgb_scoring one = *how;
    one.objective.outputs /= targets;
    for (uint32_t target = 0; target < targets; target++) {
        const struct pgb_rows view = pgb_rows_of_target(rows, target);
        backend->ops.score(backend, &view, &one, counters + target * target_counters);
    }
}

void pgb_training_loss_init(struct pgb_training_loss *self, struct pgb_backend *backend,
                            const struct pgb_params *params, struct pgb_objective objective,
                            double weight_sum)
{
    const struct pgb_metric_choice choice = default_metric(params);
    *self = (struct pgb_training_loss){
        .backend = backend,
        .how = {.objective = objective,
                .step = PGB_SUM_ROWS,
                .metric = choice.metric,
                .parameter = pgb_metric_argument(&choice, params)},
        .weight_sum = weight_sum * pgb_target_count(&objective),
    };
}

void pgb_training_loss_declare_buffers(struct pgb_training_loss *self, struct pgb_plan *plan)
{
    if (pgb_training_loss_is_on(self))
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", self->counters, PGB_MEAN_COUNTERS);
}

void pgb_training_loss_begin(const struct pgb_training_loss *self)
{
    if (pgb_training_loss_is_on(self))
        self->backend->ops.zero(self->backend, self->counters,
                                PGB_MEAN_COUNTERS * sizeof *self->counters);
}

void pgb_training_loss_add(const struct pgb_training_loss *self, const struct pgb_rows *rows)
{
    if (pgb_training_loss_is_on(self))
        pgb_score_targets(self->backend, rows, &self->how, self->counters, 0);
}

pgb_status pgb_training_loss_read(const struct pgb_training_loss *self, double *loss,
                                  pgb_error *error)
{
    *loss = NAN;
    if (!pgb_training_loss_is_on(self))
        return PGB_OK;
    uint64_t totals[PGB_WEIGHT_COUNTERS];
    PGB_TRY(
        pgb_allreduce_counters(self->backend, totals, self->counters, PGB_COUNT_OF(totals), error));
    *loss = pgb_metric_mean(self->how.metric, totals, self->weight_sum);
    return PGB_OK;
}
