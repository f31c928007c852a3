/* Turns the call's options into axes: the values that each parameter of training takes. */
#include <float.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "sweep.h"

enum {
    MOST_SEEDS = 1000
};
static const double DEFAULT_TOLERANCE = 0.01;

static const char *const SAMPLING_NAMES[SAMPLING_AXES] = {
    [AXIS_SUBSAMPLE] = "subsample", [AXIS_TREES_PER_PASS] = "trees_per_pass",
    [AXIS_TOP_RATE] = "top_rate",   [AXIS_HESSIAN_WEIGHT] = "hessian_weight",
    [AXIS_SAMPLER] = "sampler",
};

double number_of(const char *text)
{
    char *end = NULL;
    const double number = strtod(text, &end);
    return end > text && !*end ? number : NAN;
}

struct short_text number_text(double number)
{
    struct short_text brief = {"nan"};
    for (int digits = DBL_DIG; !isnan(number) && number_of(brief.text) != number; digits++)
        snprintf(brief.text, sizeof brief.text, "%.*g", digits, number);
    return brief;
}

static bool is_digits(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

/* So that 0.10 and 1e-1 are one setting. A seed may have more digits than a double. */
static const char *one_spelling(struct arena *arena, const pgb_param_info *param, const char *text)
{
    if (param->is_switch)
        return strchr("tTy1", *text) ? "true" : "false";
    const double number = number_of(text);
    if (isnan(number))
        return text;
    if (is_digits(text) && number > 0)
        return text + strspn(text, "0");
    if (number == trunc(number) && fabs(number) <= 0x1p53)
        return format(arena, "%.0f", number);
    return format(arena, "%s", number_text(number).text);
}

bool has_value(const struct axis *axis, const char *text)
{
    for (size_t i = 0; i < axis->count; i++)
        if (same_text(axis->values[i].text, text))
            return true;
    return false;
}

/* Of a number or a size; NaN for a word. */
static double magnitude_of(const char *text)
{
    static const char units[] = "KkMmGgTt";
    char *end = NULL;
    const double number = strtod(text, &end);
    const char *unit = strpbrk(end, units);
    if (end == text)
        return NAN;
    return unit ? ldexp(number, 10 * (int)((strchr(units, *unit) - units) / 2 + 1)) : number;
}

/* Numbers and sizes are kept in rising order, and words in the order given. */
void add_value(struct sweep *sweep, struct axis *axis, const char *text, bool asked)
{
    if (has_value(axis, text))
        return;
    axis->values = make_room(sweep->arena, axis->values, axis->count, sizeof *axis->values);
    size_t place = 0;
    while (place < axis->count && !(magnitude_of(axis->values[place].text) > magnitude_of(text)))
        place++;
    memmove(&axis->values[place + 1], &axis->values[place],
            (axis->count++ - place) * sizeof *axis->values);
    axis->values[place] = (struct value){text, asked};
}

static pgb_status read_list(struct sweep *sweep, struct axis *axis, const char *list,
                            pgb_error *error)
{
    const pgb_param_info *param = &axis->param;
    char *rest = format(sweep->arena, "%s", list);
    for (char *text = NULL; (text = strsep(&rest, ","));) {
        text += strspn(text, " ");
        const pgb_status status = pgb_params_set(sweep->call->params, param->name, text, error);
        if (status != PGB_OK)
            return status;
        add_value(sweep, axis, one_spelling(sweep->arena, param, text), true);
    }
    return PGB_OK;
}

/* With a model to add to, a parameter that is left out may come from that, not from its default. */
static pgb_status read_axis(struct sweep *sweep, struct axis *axis, const pgb_param_info *param,
                            bool may_inherit, pgb_error *error)
{
    const char *given = param_value(sweep->call, param->name);
    const bool inherits = may_inherit && param_value(sweep->call, "xgb_model");
    *axis = (struct axis){.param = *param,
                          .unset = param->default_value && !inherits ? param->default_value : "",
                          .given = given != NULL};
    if (given && param->is_scalar)
        return read_list(sweep, axis, given, error);
    add_value(sweep, axis, given ? given : axis->unset, true);
    return PGB_OK;
}

static pgb_status read_parameters(struct sweep *sweep, pgb_error *error)
{
    pgb_param_info param = {.size = sizeof param};
    size_t count = 0;
    while (pgb_param_describe(count, &param) == PGB_OK)
        count++;
    sweep->axes = allocate(sweep->arena, count, sizeof *sweep->axes);
    sweep->axis_count = SAMPLING_AXES;
    pgb_status status = PGB_OK;
    while (status == PGB_OK && count-- > 0) {
        pgb_param_describe(count, &param);
        size_t known = 0;
        while (known < SAMPLING_AXES && !same_text(SAMPLING_NAMES[known], param.name))
            known++;
        if (known < SAMPLING_AXES)
            status = read_axis(sweep, &sweep->axes[known], &param, false, error);
        else if (same_text(param.name, "seed"))
            status = read_axis(sweep, &sweep->seeds, &param, false, error);
        else if (jobs_of(&param) & PGB_JOB_TRAIN)
            status = read_axis(sweep, &sweep->axes[sweep->axis_count++], &param, true, error);
    }
    return status;
}

static pgb_status read_seeds(struct sweep *sweep, pgb_error *error)
{
    const char *text = option_value(sweep->call, OPTION_SEEDS);
    if (!text)
        return PGB_OK;
    if (!is_digits(text) || number_of(text) < 1 || number_of(text) > MOST_SEEDS)
        return FAIL(error, PGB_ERROR_USAGE,
                    "--seeds cannot be '%s'; give how many, from 1 to %d, or list them with --seed",
                    text, MOST_SEEDS);
    if (sweep->seeds.count > 1)
        return FAIL(error, PGB_ERROR_USAGE,
                    "--seeds counts up from one --seed, and that is a list; give one or the other");
    const uint64_t first = strtoull(sweep->seeds.values[0].text, NULL, 10);
    for (uint64_t i = 1; i < (uint64_t)number_of(text); i++)
        add_value(sweep, &sweep->seeds, format(sweep->arena, "%" PRIu64, first + i), true);
    return PGB_OK;
}

static pgb_status read_tolerance(struct sweep *sweep, pgb_error *error)
{
    const char *text = option_value(sweep->call, OPTION_TOLERANCE);
    sweep->tolerance = DEFAULT_TOLERANCE;
    if (!text)
        return PGB_OK;
    char *unit = NULL;
    const double number = strtod(text, &unit);
    const bool percent = same_text(unit, "%");
    sweep->tolerance = percent ? number / 100 : number;
    /* A bare 1 is likelier to mean 1% than 100%. */
    if (unit == text || !(number >= 0) || !(percent ? isfinite(number) : !*unit && number < 1))
        return FAIL(error, PGB_ERROR_USAGE,
                    "--tolerance cannot be '%s'; give a percentage, as 0.5%%, or a share below 1, "
                    "as 0.005",
                    text);
    return PGB_OK;
}

/* Parameters that decide what the default metric is, and the metric, if any, that each is part of.
 */
static const struct decider {
    const char *parameter;
    const char *metric;   /* as a pattern for fnmatch */
    const char *steadier; /* one to suggest in its place */
} DECIDERS[] = {
    {.parameter = "objective"},
    {.parameter = "lambdarank_pair_method"},
    {.parameter = "lambdarank_num_pair_per_sample"},
    {"huber_slope", "mphe", "mae"},
    {"ndcg_exp_gain", "ndcg*", "map or auc"},
    {"tweedie_variance_power", "tweedie-nloglik", "tweedie-nloglik@1.5"},
};

/* Settings can be compared only if the metric that decides means the same for them all. */
static pgb_status check_same_meaning(const struct sweep *sweep, const struct decider *decider,
                                     pgb_error *error)
{
    const struct short_text flag = flag_text(decider->parameter);
    const char *metrics = param_value(sweep->call, "eval_metric");
    if (!metrics)
        return FAIL(error, PGB_ERROR_USAGE,
                    "each %s has a metric of its own; give one --eval-metric to compare them by",
                    flag.text);
    const char *comma = strrchr(metrics, ',');
    const char *last = comma ? comma + 1 : metrics;
    if (decider->metric && fnmatch(decider->metric, last, 0) == 0)
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s is part of %s, which therefore cannot compare its values; end "
                    "--eval-metric with another, such as %s",
                    flag.text, last, decider->steadier);
    return PGB_OK;
}

static pgb_status check_one_metric(const struct sweep *sweep, pgb_error *error)
{
    if (!option_value(sweep->call, OPTION_VALID))
        return FAIL(error, PGB_ERROR_USAGE,
                    "a sweep compares its runs on data that they did not train on; give --valid");
    pgb_status status = PGB_OK;
    for (const struct axis *axis = sweep->axes; axis < sweep->axes + sweep->axis_count; axis++)
        for (size_t i = 0; status == PGB_OK && i < COUNT_OF(DECIDERS); i++)
            if (axis->count > 1 && same_text(axis->param.name, DECIDERS[i].parameter))
                status = check_same_meaning(sweep, &DECIDERS[i], error);
    return status;
}

pgb_status read_axes(struct sweep *sweep, pgb_error *error)
{
    pgb_status status = read_parameters(sweep, error);
    if (status == PGB_OK)
        status = read_seeds(sweep, error);
    if (status == PGB_OK)
        status = read_tolerance(sweep, error);
    return status == PGB_OK ? check_one_metric(sweep, error) : status;
}
