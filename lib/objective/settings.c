/* Moves an objective's parameters between the user's settings, struct pgb_objective and a model
 * file, as its descriptor directs, and checks that the parameters suit the objective. */
#include <float.h>

#include "base/json.h"
#include "objective/private.h"
#include "params/table.h"

_Static_assert((int)PGB_MAX_REALS == PGB_MAX_QUANTILES, "any quantile_alpha fits in an objective");

/* Finds an objective's parameter by name, or returns NULL. */
static const struct pgb_own_param *find_param(int objective, const char *name)
{
    const struct pgb_own_param *param = pgb_objectives[objective].params;
    while (param->name && strcmp(param->name, name) != 0)
        param++;
    return param->name ? param : NULL;
}

/* Returns a field's value as a number. Not for the list of quantiles. */
static double get_field(const struct pgb_objective *objective, const struct pgb_own_param *param)
{
    const void *field = (const char *)objective + param->offset;
    if (param->type == PGB_FIELD_REAL || param->type == PGB_FIELD_FACTOR)
        return *(const float *)field;
    return param->type == PGB_FIELD_SWITCH ? *(const bool *)field : *(const uint32_t *)field;
}

static void set_field(struct pgb_objective *objective, const struct pgb_own_param *param,
                      double value)
{
    void *field = (char *)objective + param->offset;
    if (param->type == PGB_FIELD_REAL || param->type == PGB_FIELD_FACTOR)
        *(float *)field = (float)value;
    else if (param->type == PGB_FIELD_SWITCH)
        *(bool *)field = value != 0;
    else
        *(uint32_t *)field = (uint32_t)value;
}

static bool objective_uses(int objective, const char *name)
{
    const struct pgb_own_param *param = find_param(objective, name);
    return param && !param->saved_only;
}

/* Returns whether validation will compute `metric`, with or without a suffix such as "@10". */
static bool evaluates(const struct pgb_params *params, const char *metric)
{
    const size_t length = strlen(metric);
    for (unsigned i = 0; i < params->eval_metric.count; i++) {
        const char *name = params->eval_metric.items[i].name;
        if (strncmp(name, metric, length) == 0 && strchr("@-", name[length]))
            return true;
    }
    return params->eval_metric.count == 0 &&
           strcmp(pgb_objectives[params->objective].default_metric, metric) == 0;
}

/* Returns the first objective that uses the parameter `name`. binary:logistic comes before the
 * others, because it is the usual choice. */
static int usual_owner(const char *name)
{
    int owner = objective_uses(PGB_LOGISTIC, name) ? PGB_LOGISTIC : 0;
    while (!objective_uses(owner, name))
        owner++;
    return owner;
}

/* Warns if the user gave `param`, and neither the chosen objective nor a metric uses it. */
static void warn_if_unused(const struct pgb_params *params, int owner,
                           const struct pgb_own_param *param)
{
    if (param->saved_only || param->type == PGB_FIELD_CLASSES ||
        !pgb_params_given(params, param->name) || owner != usual_owner(param->name) ||
        objective_uses(params->objective, param->name) ||
        (param->metric && evaluates(params, param->metric)))
        return;
    struct pgb_value_text value;
    const struct pgb_param *row = pgb_param_named(param->name);
    if (row->default_value &&
        strcmp(pgb_format_value(row, params, &value), row->default_value) == 0)
        return;
    char or_metric[64] = "";
    if (param->metric)
        snprintf(or_metric, sizeof or_metric, " or @{eval_metric=%s}", param->metric);
    pgb_warn(&params->log, "@{%s} has no effect on %s; it is for @{objective=%s}%s", param->name,
             pgb_objective_name(params->objective), pgb_objective_name(owner), or_metric);
}

/* A binary objective has two classes anyway. Any other count means that the objective is wrong. */
static pgb_status check_num_class(const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[params->objective];
    if (params->num_class == 0 || descriptor->labels == PGB_CLASS ||
        (params->num_class == 2 && descriptor->classifies))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "@{num_class} has no meaning for %s; leave it out, or pass "
                    "@{objective=multi:softprob}",
                    descriptor->name);
}

/* Checks the list of quantiles or expectiles of an objective that has an output for each. */
static pgb_status check_alphas(const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[params->objective];
    if (!descriptor->alpha_param)
        return PGB_OK;
    const struct pgb_reals *alphas = pgb_params_reals(params, descriptor->alpha_param);
    if (alphas->count == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s has no %s to learn; give @{%s}, as 0.5 or 0.1,0.9", descriptor->name,
                        descriptor->output_kind, descriptor->alpha_param);
    for (unsigned i = 1; i < alphas->count; i++)
        if ((float)alphas->items[i] <= (float)alphas->items[i - 1])
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{%s} has %s after %s; list the %ss from the lowest up, once each",
                            descriptor->alpha_param, pgb_double_text(alphas->items[i]).text,
                            pgb_double_text(alphas->items[i - 1]).text, descriptor->output_kind);
    return PGB_OK;
}

static pgb_status check_base_score(const struct pgb_params *params, pgb_error *error)
{
    const char *objective = pgb_objective_name(params->objective);
    if (!pgb_params_given(params, "base_score") ||
        pgb_is_base_score(params->objective, (float)params->base_score))
        return PGB_OK;
    if (pgb_objectives[params->objective].link == PGB_LOGIT_LINK)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{base_score} is a probability for %s; give one between 0 and 1",
                        objective);
    if (pgb_objectives[params->objective].link == PGB_LOG1P_LINK)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s predicts only numbers above -1; give a @{base_score} above -1",
                        objective);
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s predicts only positive numbers; give a @{base_score} above 0", objective);
}

pgb_status pgb_check_objective_params(const struct pgb_params *params, pgb_error *error)
{
    for (int id = 0; id < PGB_OBJECTIVE_COUNT; id++)
        for (const struct pgb_own_param *param = pgb_objectives[id].params; param->name; param++)
            warn_if_unused(params, id, param);
    PGB_TRY(check_num_class(params, error));
    PGB_TRY(check_alphas(params, error));
    return check_base_score(params, error);
}

uint32_t pgb_copy_alphas(struct pgb_objective *objective, const struct pgb_params *params,
                         const char *name)
{
    const struct pgb_reals *alphas = pgb_params_reals(params, name);
    for (unsigned i = 0; i < alphas->count; i++)
        objective->quantiles[i] = (float)alphas->items[i];
    return alphas->count;
}

/* Fills the fields of every objective's parameters, because metrics and the tree grower read some
 * of them under any objective. */
struct pgb_objective pgb_objective_from_params(const struct pgb_params *params)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[params->objective];
    struct pgb_objective objective = {
        .id = params->objective,
        .link = descriptor->link,
        .outputs = descriptor->output_names[0] ? PGB_COUNT_OF(descriptor->output_names) : 1,
    };
    if (descriptor->labels == PGB_CLASS)
        objective.outputs = (uint32_t)pgb_max(params->num_class, 1);
    if (descriptor->alpha_param)
        objective.outputs = pgb_copy_alphas(&objective, params, descriptor->alpha_param);
    for (int id = 0; id < PGB_OBJECTIVE_COUNT; id++)
        for (const struct pgb_own_param *param = pgb_objectives[id].params; param->name; param++) {
            if (param->type == PGB_FIELD_CLASSES || param->type == PGB_FIELD_QUANTILES)
                continue;
            /* A tiny positive value must not round to 0 as a float. */
            const double value = pgb_params_number(params, param->name);
            set_field(&objective, param, value > 0 ? fmax(value, FLT_MIN) : value);
        }
    return objective;
}

/* Copies one parameter from the initial model into `params`. A real outside the parameter's range,
 * such as the 0 of a key that the model file lacks, is not inherited. */
static void inherit_param(struct pgb_params *params, const struct pgb_objective *initial,
                          const struct pgb_own_param *param)
{
    if (param->type == PGB_FIELD_QUANTILES) {
        struct pgb_reals *quantiles = pgb_param_value(pgb_param_named(param->name), params);
        if (quantiles->count == 0)
            for (; quantiles->count < initial->outputs; quantiles->count++)
                quantiles->items[quantiles->count] = initial->quantiles[quantiles->count];
    } else if (param->type != PGB_FIELD_CLASSES) {
        const struct pgb_param *row = pgb_param_named(param->name);
        const double value = get_field(initial, param);
        const bool in_range =
            (row->above_least ? value > row->least : value >= row->least) && value <= row->most;
        if (row->kind != PGB_KIND_REAL || in_range)
            pgb_params_inherit(params, param->name,
                               row->kind == PGB_KIND_COUNT ? fmin(value, row->most) : value);
    }
}

void pgb_inherit_objective(struct pgb_params *params, const struct pgb_objective *initial)
{
    pgb_params_inherit(params, "objective", initial->id);
    if (params->objective != (int)initial->id)
        return;
    for (const struct pgb_own_param *param = pgb_objectives[initial->id].params; param->name;
         param++)
        inherit_param(params, initial, param);
}

pgb_status pgb_prefer_log_margins(struct pgb_params *params, const struct pgb_objective *existing,
                                  bool has_base_margins, pgb_error *error)
{
    if (params->objective != PGB_SQUARED_LOG_ERROR ||
        (existing && existing->id != PGB_SQUARED_LOG1P_ERROR))
        return PGB_OK;
    if (has_base_margins && !existing)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "with reg:squaredlogerror, base margins could be predictions or their logarithms; "
            "pass @{objective=reg:squaredlog1perror}, and give them as ln(1 + prediction), as "
            "@{output=margin} does");
    params->objective = PGB_SQUARED_LOG1P_ERROR;
    pgb_note(&params->log, "the objective is reg:squaredlog1perror, which has the same loss as "
                           "reg:squaredlogerror, and margins of ln(1 + prediction)");
    return check_base_score(params, error);
}

pgb_status pgb_check_same_objective(const struct pgb_params *params,
                                    const struct pgb_objective *initial, pgb_error *error)
{
    const struct pgb_objective objective = pgb_objective_from_params(params);
    if (objective.id != initial->id)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model to continue did not learn %s; pass @{objective=%s}",
                        pgb_objective_name(objective.id), pgb_objective_name(initial->id));
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective.id];
    if (!descriptor->alpha_param)
        return PGB_OK;
    bool same = objective.outputs == initial->outputs;
    for (uint32_t output = 0; same && output < objective.outputs; output++)
        same = objective.quantiles[output] == initial->quantiles[output];
    if (!same)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model to continue learned other %ss, %u of them from %s up; leave "
                        "@{%s} out",
                        descriptor->output_kind, initial->outputs,
                        pgb_float_text(initial->quantiles[0]).text, descriptor->alpha_param);
    return PGB_OK;
}

static void put_quantiles(struct pgb_json *json, const char *key,
                          const struct pgb_objective *objective)
{
    char text[PGB_MAX_QUANTILES * (PGB_FLOAT_CHARS + 1) + 2];
    char *end = text;
    for (uint32_t output = 0; output < objective->outputs; output++) {
        *end++ = output ? ',' : '[';
        end = pgb_put_float(end, objective->quantiles[output]);
    }
    memcpy(end, "]", 2);
    pgb_json_text(json, key, text);
}

/* Writes one parameter. XGBoost saves every parameter as a string, even a number. */
static void put_param(struct pgb_json *json, const struct pgb_objective *objective,
                      const struct pgb_own_param *param)
{
    if (param->type == PGB_FIELD_QUANTILES) {
        put_quantiles(json, param->name, objective);
        return;
    }
    const double value = get_field(objective, param);
    if (param->type == PGB_FIELD_COUNT || param->type == PGB_FIELD_CLASSES)
        pgb_json_count_text(json, param->name, value > 0 ? (uint64_t)value : UINT32_MAX);
    else if (param->type == PGB_FIELD_CHOICE)
        pgb_json_text(json, param->name, pgb_param_named(param->name)->choice((int)value));
    else if (param->type == PGB_FIELD_FACTOR && value == 0)
        pgb_json_text(json, param->name, "1");
    else
        pgb_json_text(json, param->name, pgb_float_text((float)value).text);
}

static void put_position_bias(struct pgb_json *json, const struct pgb_position_bias *bias)
{
    for (size_t side = 0; side < 2; side++) {
        pgb_json_typed_array(json, side == 0 ? "ti+" : "tj-", PGB_JSON_FLOAT, bias->positions);
        for (uint32_t place = 0; place < bias->positions; place++)
            pgb_json_float(json, NULL, bias->ratios[side * bias->positions + place]);
        pgb_json_end_array(json);
    }
}

void pgb_put_objective(struct pgb_json *json, const struct pgb_objective *objective,
                       const struct pgb_position_bias *bias)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective->id];
    pgb_json_object(json, "objective");
    pgb_json_text(json, "name", descriptor->name);
    if (descriptor->json_block) {
        pgb_json_object(json, descriptor->json_block);
        for (const struct pgb_own_param *param = descriptor->params; param->name; param++)
            if (objective->unbiased || !param->only_if_unbiased)
                put_param(json, objective, param);
        pgb_json_end_object(json);
    }
    if (objective->unbiased && descriptor->gradients == PGB_GRADIENTS_OF_PAIRS)
        put_position_bias(json, bias);
    pgb_json_end_object(json);
}

/* Parses a model file's list of alphas, which may be written "0.5", "[0.1,0.9]" or "(0.1, 0.9)". */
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

/* Parses a parameter's text in a model file. Returns NaN if the text is invalid. */
static double parse_saved_value(const struct pgb_own_param *param, const char *text)
{
    uint64_t count = 0;
    float real = 0;
    switch (param->type) {
    case PGB_FIELD_COUNT:
    case PGB_FIELD_CLASSES:
        if (!pgb_parse_count(text, strlen(text), &count) || count > UINT32_MAX)
            return NAN;
        return count == UINT32_MAX ? 0 : (double)count;
    case PGB_FIELD_SWITCH:
        return strcmp(text, "1") == 0 ? 1 : strcmp(text, "0") == 0 ? 0 : NAN;
    case PGB_FIELD_CHOICE: {
        const int choice = pgb_find_choice(pgb_param_named(param->name)->choice, text);
        return choice >= 0 ? (double)choice : NAN;
    }
    default:
        return pgb_parse_float(text, strlen(text), &real) && isfinite(real) ? real : NAN;
    }
}

bool pgb_read_objective_setting(struct pgb_objective *objective, const char *key, const char *text)
{
    if (strcmp(key, "name") == 0) {
        const int id = pgb_find_choice(pgb_objective_name, text);
        if (id < 0)
            return false;
        objective->id = id;
        objective->link = pgb_objectives[id].link;
        return true;
    }
    /* The objective's name may come later in the file, so look in every descriptor. */
    const struct pgb_own_param *param = NULL;
    for (int id = 0; !param && id < PGB_OBJECTIVE_COUNT; id++)
        param = find_param(id, key);
    if (!param)
        return true;
    if (param->type == PGB_FIELD_QUANTILES)
        return read_quantiles(objective->quantiles, text);
    const double value = parse_saved_value(param, text);
    if (!isnan(value))
        set_field(objective, param, value);
    return !isnan(value);
}
