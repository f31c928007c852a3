/* Builds the sweep's grid. Parses each parameter's list of values into an axis, and combines the
 * axes into settings and runs. */
#include <float.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "sweep.h"

enum {
    MAX_SEEDS = 1000,
    MAX_COMBINATIONS = 5000,
    MAX_RUNS = 100000,
};
static const double DEFAULT_TOLERANCE = 0.01;

static const char *const SAMPLING_NAMES[SAMPLING_AXES] = {
    [AXIS_SUBSAMPLE] = "subsample",
    [AXIS_TREES_PER_PASS] = "trees_per_pass",
    [AXIS_REFIT] = "refit",
    [AXIS_TOP_RATE] = "top_rate",
    [AXIS_HESSIAN_WEIGHT] = "hessian_weight",
    [AXIS_SAMPLER] = "sampler",
};

double parse_number(const char *text)
{
    char *end = NULL;
    const double number = strtod(text, &end);
    return end > text && !*end ? number : NAN;
}

struct short_text number_text(double number)
{
    struct short_text brief = {"nan"};
    for (int digits = DBL_DIG; !isnan(number) && parse_number(brief.text) != number; digits++)
        snprintf(brief.text, sizeof brief.text, "%.*g", digits, number);
    return brief;
}

static bool is_digits(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

/* Returns the canonical spelling of a parameter's value, so that 0.10 and 1e-1 are the same
 * setting. Integers are kept as text, because a seed may have more digits than a double holds. */
static const char *canonical_value(struct arena *arena, const pgb_param_info *param,
                                   const char *text)
{
    if (param->is_switch)
        return strchr("tTy1", *text) ? "true" : "false";
    const double number = parse_number(text);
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

/* Returns the value of a number or a size such as "2G", for sorting. Returns NaN for other text. */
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

/* Adds a value to `axis` unless it is already there. Numbers and sizes are kept in ascending order,
 * and words in the order given. */
void add_value(struct sweep *sweep, struct axis *axis, const char *text, bool requested)
{
    if (has_value(axis, text))
        return;
    axis->values = grow_array(sweep->arena, axis->values, axis->count, sizeof *axis->values);
    size_t place = 0;
    while (place < axis->count && !(magnitude_of(axis->values[place].text) > magnitude_of(text)))
        place++;
    memmove(&axis->values[place + 1], &axis->values[place],
            (axis->count++ - place) * sizeof *axis->values);
    axis->values[place] = (struct value){text, requested};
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
        add_value(sweep, axis, canonical_value(sweep->arena, param, text), true);
    }
    return PGB_OK;
}

bool is_device_list(struct sweep *sweep, const struct axis *axis, const char *text)
{
    return same_text(axis->param.name, "device") && strchr(text, ',') &&
           pgb_params_set(sweep->call->params, "device", text, NULL) == PGB_OK;
}

/* Fills `axis` from the command line. If `may_inherit` and --xgb-model is given, a parameter that
 * is left out stays unset, because the initial model's value may replace the default. */
static pgb_status read_axis(struct sweep *sweep, struct axis *axis, const pgb_param_info *param,
                            bool may_inherit, pgb_error *error)
{
    const char *given = param_value(sweep->call, param->name);
    const bool inherits = may_inherit && param_value(sweep->call, "xgb_model");
    *axis = (struct axis){.param = *param,
                          .unset = param->default_value && !inherits ? param->default_value : "",
                          .given = given != NULL};
    if (given && is_device_list(sweep, axis, given))
        axis->param.is_scalar = false;
    if (given && axis->param.is_scalar)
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
    if (!is_digits(text) || parse_number(text) < 1 || parse_number(text) > MAX_SEEDS)
        return FAIL(error, PGB_ERROR_USAGE,
                    "--seeds cannot be '%s'; give how many, from 1 to %d, or list them with --seed",
                    text, MAX_SEEDS);
    if (sweep->seeds.count > 1)
        return FAIL(error, PGB_ERROR_USAGE,
                    "--seeds counts up from one --seed, and that is a list; give one or the other");
    const uint64_t first = strtoull(sweep->seeds.values[0].text, NULL, 10);
    for (uint64_t i = 1; i < (uint64_t)parse_number(text); i++)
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
    /* Refuse a bare number of 1 or more: "1" more likely means 1% than 100%. */
    if (unit == text || !(number >= 0) || !(percent ? isfinite(number) : !*unit && number < 1))
        return FAIL(error, PGB_ERROR_USAGE,
                    "--tolerance cannot be '%s'; give a percentage, as 0.5%%, or a share below 1, "
                    "as 0.005",
                    text);
    return PGB_OK;
}

/* Parameters that change the default metric, or the definition of a metric. Sweeping one needs an
 * --eval-metric that it does not affect. */
static const struct metric_dependency {
    const char *parameter;
    const char *metric;      /* fnmatch pattern of the affected metrics, or NULL */
    const char *alternative; /* an unaffected metric to suggest instead */
} METRIC_DEPENDENCIES[] = {
    {.parameter = "objective"},
    {.parameter = "lambdarank_pair_method"},
    {.parameter = "lambdarank_num_pair_per_sample"},
    {"huber_slope", "mphe", "mae"},
    {"ndcg_exp_gain", "ndcg*", "map or auc"},
    {"tweedie_variance_power", "tweedie-nloglik", "tweedie-nloglik@1.5"},
};

/* Checks that sweeping the parameter of `dependency` leaves the comparison metric unchanged. That
 * metric is the last one in --eval-metric. */
static pgb_status check_metric_unaffected(const struct sweep *sweep,
                                          const struct metric_dependency *dependency,
                                          pgb_error *error)
{
    const struct short_text flag = flag_text(dependency->parameter);
    const char *metrics = param_value(sweep->call, "eval_metric");
    if (!metrics)
        return FAIL(error, PGB_ERROR_USAGE,
                    "each %s has a metric of its own; give one --eval-metric to compare them by",
                    flag.text);
    const char *comma = strrchr(metrics, ',');
    const char *last = comma ? comma + 1 : metrics;
    if (dependency->metric && fnmatch(dependency->metric, last, 0) == 0)
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s is part of %s, which therefore cannot compare its values; end "
                    "--eval-metric with another, such as %s",
                    flag.text, last, dependency->alternative);
    return PGB_OK;
}

static pgb_status check_metric_comparable(const struct sweep *sweep, pgb_error *error)
{
    const char *holdout = param_value(sweep->call, "holdout");
    const char *seed = param_value(sweep->call, "holdout_seed");
    if (!option_value(sweep->call, OPTION_VALID) && !holds_out(sweep->call))
        return FAIL(error, PGB_ERROR_USAGE,
                    "a sweep compares its runs on data that they did not train on; give --valid or "
                    "--holdout");
    if ((holdout && strchr(holdout, ',')) || (seed && strchr(seed, ',')))
        return FAIL(error, PGB_ERROR_USAGE,
                    "a sweep compares its runs on the same rows; give one --holdout, and one "
                    "--holdout-seed");
    pgb_status status = PGB_OK;
    for (const struct axis *axis = sweep->axes; axis < sweep->axes + sweep->axis_count; axis++)
        for (size_t i = 0; status == PGB_OK && i < COUNT_OF(METRIC_DEPENDENCIES); i++)
            if (axis->count > 1 && same_text(axis->param.name, METRIC_DEPENDENCIES[i].parameter))
                status = check_metric_unaffected(sweep, &METRIC_DEPENDENCIES[i], error);
    return status;
}

pgb_status read_axes(struct sweep *sweep, pgb_error *error)
{
    pgb_status status = read_parameters(sweep, error);
    if (status == PGB_OK)
        status = read_seeds(sweep, error);
    if (status == PGB_OK)
        status = read_tolerance(sweep, error);
    return status == PGB_OK ? check_metric_comparable(sweep, error) : status;
}

/* For each sampling parameter, the only sampler that uses it, or NULL if all samplers do. */
static const char *const REQUIRED_SAMPLERS[SAMPLING_AXES] = {
    [AXIS_TOP_RATE] = "goss", [AXIS_HESSIAN_WEIGHT] = "gradient"};

size_t axis_at(const struct sweep *sweep, size_t place)
{
    return sweep->axis_count - 1 - place;
}

static bool is_set(const struct sweep *sweep, const char *const *values, size_t axis)
{
    return values[axis] && !same_text(values[axis], sweep->axes[axis].unset);
}

/* A parameter that the user gave is passed on even at its default value, so that the library can
 * check it. */
bool needs_option(const struct sweep *sweep, const struct setting *setting, size_t axis)
{
    const char *value = setting->values[axis];
    return value && *value && (sweep->axes[axis].given || is_set(sweep, setting->values, axis));
}

bool axis_varies(const struct sweep *sweep, size_t axis)
{
    const struct axis *own = &sweep->axes[axis];
    return own->count > 1 || (axis < SAMPLING_AXES && !same_text(own->values[0].text, own->unset));
}

const char *setting_label(const struct sweep *sweep, const struct setting *setting,
                          struct arena *arena)
{
    const char *label = is_baseline(setting) ? "baseline" : "";
    for (size_t place = 0; place < sweep->axis_count; place++) {
        const size_t axis = axis_at(sweep, place);
        const char *value = setting->values[axis];
        if (!value || !axis_varies(sweep, axis))
            continue;
        if (axis != AXIS_SAMPLER)
            value = format(arena, "%s %s", flag_text(sweep->axes[axis].param.name).text + 2,
                           *value ? value : "unset");
        label = format(arena, "%s%s%s", label, *label ? ", " : "", value);
    }
    return label;
}

/* Hashes a setting's non-default scalar values into its id. Lists and paths are left out: the
 * manifest checks those for the whole folder, and an input file may be renamed between sweeps. */
static uint64_t hash_setting(const struct sweep *sweep, const char *const *values)
{
    uint64_t id = 0;
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const pgb_param_info *param = &sweep->axes[axis].param;
        if (param->is_scalar && is_set(sweep, values, axis))
            id ^= XXH64(values[axis], strlen(values[axis]),
                        XXH64(param->name, strlen(param->name), 0));
    }
    return id;
}

static struct setting *add_setting(struct sweep *sweep, const char **values, bool requested)
{
    const uint64_t id = hash_setting(sweep, values);
    struct setting *setting = sweep->settings;
    while (setting < sweep->settings + sweep->setting_count && setting->id != id)
        setting++;
    if (setting == sweep->settings + sweep->setting_count) {
        sweep->setting_count++;
        *setting = (struct setting){.id = id, .baseline = setting};
        setting->values = allocate(sweep->arena, sweep->axis_count, sizeof *values);
        memcpy((void *)setting->values, (void *)values, sweep->axis_count * sizeof *values);
    }
    setting->requested |= requested;
    return setting;
}

/* Adds the setting with index `number` in the grid, after its baseline. `number` is a mixed-radix
 * number with one digit per axis. `values` is workspace with an entry per axis. */
static void add_combination(struct sweep *sweep, size_t number, const char **values)
{
    const char *sampling[SAMPLING_AXES] = {0};
    bool requested = true;
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        const struct value *value = &sweep->axes[axis].values[number % sweep->axes[axis].count];
        number /= sweep->axes[axis].count;
        requested &= value->requested;
        values[axis] = NULL;
        *(axis < SAMPLING_AXES ? &sampling[axis] : &values[axis]) = value->text;
    }
    const struct setting *baseline = add_setting(sweep, values, requested);
    if (same_text(sampling[AXIS_SUBSAMPLE], "1"))
        return;
    for (size_t axis = 0; axis < SAMPLING_AXES; axis++)
        if (!REQUIRED_SAMPLERS[axis] || same_text(REQUIRED_SAMPLERS[axis], sampling[AXIS_SAMPLER]))
            values[axis] = sampling[axis];
    add_setting(sweep, values, requested)->baseline = baseline;
}

static bool is_used(const struct sweep *sweep, size_t axis)
{
    for (size_t i = 0; i < sweep->setting_count; i++)
        if (sweep->settings[i].requested && sweep->settings[i].values[axis])
            return true;
    return false;
}

/* Warns of a sampling option that no setting uses, such as --top-rate without --sampler goss. */
static void warn_of_unused_axes(const struct sweep *sweep)
{
    const bool samples = is_used(sweep, AXIS_SUBSAMPLE);
    for (size_t axis = AXIS_SUBSAMPLE + 1; axis < SAMPLING_AXES; axis++)
        if (sweep->axes[axis].given && !is_used(sweep, axis))
            fprintf(stderr, "warning: %s has no effect without %s%s\n",
                    flag_text(sweep->axes[axis].param.name).text,
                    samples ? "--sampler " : "a --subsample below 1",
                    samples ? REQUIRED_SAMPLERS[axis] : "");
}

static void list_runs(struct sweep *sweep)
{
    const struct axis *seeds = &sweep->seeds;
    sweep->runs = allocate(sweep->arena, sweep->setting_count * seeds->count, sizeof *sweep->runs);
    for (size_t i = 0; i < sweep->setting_count; i++) {
        struct setting *setting = &sweep->settings[i];
        setting->runs = &sweep->runs[sweep->run_count];
        for (const struct value *seed = seeds->values; seed < seeds->values + seeds->count; seed++)
            sweep->runs[sweep->run_count++] = (struct run){
                .setting = setting,
                .seed = seed->text,
                .state = setting->requested && seed->requested ? RUN_PENDING : RUN_NOT_REQUESTED};
    }
}

pgb_status list_settings(struct sweep *sweep, pgb_error *error)
{
    size_t combinations = 1;
    for (size_t axis = 0; axis < sweep->axis_count && combinations <= MAX_COMBINATIONS; axis++)
        combinations *= sweep->axes[axis].count;
    if (combinations > MAX_COMBINATIONS || combinations * sweep->seeds.count > MAX_RUNS)
        return FAIL(error, PGB_ERROR_USAGE,
                    "a sweep's folder may have %d combinations of values, and %d with the seeds; "
                    "give shorter lists",
                    MAX_COMBINATIONS, MAX_RUNS);
    sweep->settings = allocate(sweep->arena, 2 * combinations, sizeof *sweep->settings);
    const char **values = allocate(sweep->arena, sweep->axis_count, sizeof *values);
    for (size_t number = 0; number < combinations; number++)
        add_combination(sweep, number, values);
    list_runs(sweep);
    warn_of_unused_axes(sweep);
    return PGB_OK;
}
