/* The public calls that create, set and describe parameters, and the parsers for their values. */
#include <stdio.h>

#include "base/number.h"
#include "comm/communicator.h"
#include "metric/metrics.h"
#include "pagefile/pagefile.h"
#include "params/table.h"
#include "sample/sampler.h"

_Static_assert((int)PGB_MAX_PAGE_SIZE == PGB_MAX_PAGE_BYTES, "page_size has the format's limit");

/* The parameters whose choices are named by descriptors in the layers above lib/params. */
static const struct pgb_name_list NAME_LISTS[] = {
    {"objective", pgb_objective_name},
    {"eval_metric", pgb_metric_name},
    {"sampler", pgb_sampler_name},
    {NULL, NULL},
};

static void describe_choices(const struct pgb_param *param, char *text, size_t size)
{
    pgb_choice_fn *choice = pgb_param_choices(param, NAME_LISTS);
    int used = snprintf(text, size, param->kind == PGB_KIND_CHOICE ? "one of" : "a list from");
    for (int i = 0; choice(i) && (size_t)used < size; i++)
        used += snprintf(text + used, size - (size_t)used, "%s %s", i ? "," : "", choice(i));
}

static void describe_reals(const struct pgb_param *param, char *text, size_t size)
{
    char least[32] = "";
    char most[32] = "";
    if (param->least > -0x1p60)
        snprintf(least, sizeof least, " %s %.0f", param->above_least ? "above" : "from",
                 param->least);
    if (param->most < 0x1p60)
        snprintf(most, sizeof most, ", %s %.0f", param->below_most ? "below" : "up to",
                 param->most);
    snprintf(text, size, "%s%s%s%s",
             param->kind == PGB_KIND_REALS ? "a list of numbers" : "a number", least, most,
             param->may_be_auto ? ", or auto" : "");
}

/* Writes the values that a parameter accepts, in words, for help and error messages. */
static void describe_values(const struct pgb_param *param, char *text, size_t size)
{
    const bool bounded = param->most < 0x1p60;
    if (pgb_param_choices(param, NAME_LISTS))
        describe_choices(param, text, size);
    else if (param->kind == PGB_KIND_TEXT)
        snprintf(text, size, "%s", param->form);
    else if (param->kind == PGB_KIND_DEVICE)
        snprintf(text, size,
                 "one of auto, cpu, cuda, cuda:N, cuda:all, or a list such as cuda:0,1 or cpu,cpu");
    else if (param->kind == PGB_KIND_SIZE && bounded)
        snprintf(text, size, "a size from %s to %s", pgb_size_text((uint64_t)param->least).text,
                 pgb_size_text((uint64_t)param->most).text);
    else if (param->kind == PGB_KIND_SIZE)
        snprintf(text, size, "a size, such as 512M or 1.5G");
    else if (param->kind == PGB_KIND_COUNT)
        snprintf(text, size,
                 bounded ? "%sa whole number from %.0f to %.0f" : "%sa whole number from %.0f",
                 param->may_be_auto ? "auto, or " : "", param->least, param->most);
    else if (param->kind == PGB_KIND_SWITCH)
        snprintf(text, size, "true or false");
    else
        describe_reals(param, text, size);
}

static bool in_range(const struct pgb_param *param, double value)
{
    return (param->above_least ? value > param->least : value >= param->least) &&
           (param->below_most ? value < param->most : value <= param->most);
}

/* Parses a whole number, written in digits or in a form such as 1e6. */
static bool parse_count(const char *text, uint64_t *count)
{
    double real = 0;
    if (pgb_parse_count(text, strlen(text), count))
        return true;
    if (!pgb_parse_double(text, strlen(text), &real) || !(real >= 0 && real <= 0x1p53))
        return false;
    *count = (uint64_t)real;
    return (double)*count == real;
}

static bool parse_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "KkMmGgTt";
    const size_t digits = strspn(text, "0123456789.");
    double size = 0;
    if (!pgb_parse_double(text, digits, &size))
        return false;
    const char *suffix = text + digits + (text[digits] == ' ');
    const char *unit = *suffix ? strchr(units, *suffix) : NULL;
    if (unit) {
        size = ldexp(size, 10 * (int)((unit - units) / 2 + 1));
        suffix += suffix[1] == 'i' ? 2 : 1;
    }
    suffix += *suffix == 'B' || *suffix == 'b';
    if (*suffix || size > 0x1p60)
        return false;
    *bytes = (uint64_t)size;
    return true;
}

/* Parses a list of numbers, written as "1,2" or as a Python list or tuple. */
static bool parse_reals(const struct pgb_param *param, const char *text, struct pgb_reals *list)
{
    text += strspn(text, "[( ");
    do {
        const size_t length = strcspn(text, ", )]");
        double *item = &list->items[list->count];
        if (list->count++ == PGB_MAX_REALS || !pgb_parse_double(text, length, item) ||
            !in_range(param, *item))
            return false;
        text += length + strspn(text + length, ", )]");
    } while (*text);
    return true;
}

static bool parse_switch(const char *text, int *on)
{
    static const char *const words[] = {"false", "true", "False", "True", "no", "yes", "0", "1"};
    for (int word = 0; word < (int)PGB_COUNT_OF(words); word++) {
        if (strcmp(text, words[word]) == 0) {
            *on = word % 2;
            return true;
        }
    }
    return false;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && strncmp(text, word, length) == 0;
}

/* Returns the length of the "cuda:" or "gpu:" that `text` starts with, or 0. */
static size_t gpu_prefix(const char *text)
{
    return strncmp(text, "cuda:", 5) == 0 ? 5 : strncmp(text, "gpu:", 4) == 0 ? 4 : 0;
}

/* Parses "cpu,cpu", "cuda:0,1" or "cuda:0,cuda:1", with any number of items. */
static bool parse_device_list(const char *text, struct pgb_device_list *list)
{
    const bool has_gpus = gpu_prefix(text) > 0;
    for (;; text += 1 + strspn(text + 1, " ")) {
        text += has_gpus ? gpu_prefix(text) : 0;
        const size_t length = strcspn(text, ",");
        uint64_t number = 0;
        if (list->count == PGB_MAX_DEVICES ||
            !(has_gpus ? pgb_parse_count(text, length, &number) && number < PGB_DEVICE_ANY_GPU
                       : is_word(text, length, "cpu")))
            return false;
        list->items[list->count++] = has_gpus ? (int)number : PGB_DEVICE_CPU;
        text += length;
        if (!*text)
            return true;
    }
}

static bool parse_device(const char *text, pgb_params *params)
{
    struct pgb_device_list list = {.has_all_gpus =
                                       gpu_prefix(text) && !strcmp(text + gpu_prefix(text), "all")};
    if (strcmp(text, "auto") == 0)
        params->device = PGB_DEVICE_AUTO;
    else if (list.has_all_gpus || strcmp(text, "cuda") == 0 || strcmp(text, "gpu") == 0)
        params->device = PGB_DEVICE_ANY_GPU;
    else if (parse_device_list(text, &list))
        params->device = list.items[0];
    else
        return false;
    params->devices = list.count == 1 ? (struct pgb_device_list){0} : list;
    return true;
}

/* Parses a value of any kind but text into `params`, which is unchanged if the value is invalid. */
static bool parse_value(const struct pgb_param *param, const char *text, pgb_params *params)
{
    void *field = pgb_param_value(param, params);
    uint64_t count = 0;
    double real = 0;
    int choice = 0;
    struct pgb_reals reals = {0};
    struct pgb_metric_list list = {0};
    switch (param->kind) {
    case PGB_KIND_COUNT:
        return parse_count(text, &count) && in_range(param, (double)count) &&
               memcpy(field, &count, sizeof count);
    case PGB_KIND_SIZE:
        return parse_size(text, &count) && in_range(param, (double)count) &&
               memcpy(field, &count, sizeof count);
    case PGB_KIND_REAL:
        return pgb_parse_double(text, strlen(text), &real) && in_range(param, real) &&
               memcpy(field, &real, sizeof real);
    case PGB_KIND_CHOICE:
        choice = pgb_find_choice(pgb_param_choices(param, NAME_LISTS), text);
        return choice >= 0 && memcpy(field, &choice, sizeof choice);
    case PGB_KIND_REALS:
        return parse_reals(param, text, &reals) && memcpy(field, &reals, sizeof reals);
    case PGB_KIND_SWITCH:
        return parse_switch(text, field);
    case PGB_KIND_METRICS:
        return pgb_parse_metrics(text, &list) && memcpy(field, &list, sizeof list);
    case PGB_KIND_DEVICE:
        return parse_device(text, params);
    default:
        return false;
    }
}

/* Returns the Levenshtein distance from `typed` to `name`, or SIZE_MAX if `name` is NULL. */
static size_t edit_distance(const char *typed, const char *name)
{
    if (!name)
        return SIZE_MAX;
    const size_t length = strlen(name);
    size_t row[PGB_LONGEST_PARAM_NAME + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + ((*typed == '-' ? '_' : *typed) != name[j - 1]);
            diagonal = row[j];
            row[j] = pgb_min(replaced, pgb_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* XGBoost parameters that pageboost names differently, with advice for each. */
static const struct {
    const char *name;
    const char *remedy;
} XGBOOST_ONLY[] = {
    {"num_boost_round", "give @{rounds}"},    {"n_jobs", "give @{threads}"},
    {"pred_contribs", "give @{output=shap}"}, {"pred_interactions", "give @{output=interactions}"},
    {"pred_leaf", "give @{output=leaf}"},     {"output_margin", "give @{output=margin}"},
};

/* Finds a parameter by name or alias. If there is none, the error suggests the closest name. */
static pgb_status find_param(const char *name, const struct pgb_param **found, pgb_error *error)
{
    size_t nearest = SIZE_MAX;
    *found = pgb_param_table;
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        const size_t edits =
            pgb_min(edit_distance(name, param->name), edit_distance(name, param->alias));
        if (edits < nearest) {
            nearest = edits;
            *found = param;
        }
    }
    if (nearest == 0)
        return PGB_OK;
    const char *noun = pgb_current_front_end() == PGB_FRONT_END_SHELL ? "option" : "parameter";
    for (size_t i = 0; i < PGB_COUNT_OF(XGBOOST_ONLY); i++)
        if (edit_distance(name, XGBOOST_ONLY[i].name) == 0)
            return PGB_FAIL(error, PGB_ERROR_USAGE, "'%s' is XGBoost's %s; %s", name, noun,
                            XGBOOST_ONLY[i].remedy);
    if (nearest > 1 + strlen(name) / 4)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown %s '%s'", noun, name);
    /* Write the suggestion with dashes if the user typed dashes. */
    char suggestion[PGB_LONGEST_PARAM_NAME + 1];
    snprintf(suggestion, sizeof suggestion, "%s", (*found)->name);
    for (char *separator = suggestion; strchr(name, '-') && (separator = strchr(separator, '_'));)
        *separator = '-';
    return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown %s '%s'; did you mean '%s'?", noun, name,
                    suggestion);
}

/* Values that XGBoost spells differently. A NULL `meaning` leaves a count unset. */
static const struct {
    const char *param;
    const char *value;
    const char *meaning;
} XGBOOST_VALUES[] = {
    {"sampler", "gradient_based", "gradient"},
    {"threads", "-1", NULL},
    {"threads", "0", NULL},
    {"num_class", "0", NULL},
    {"num_class", "1", NULL},
};

static const char *meaning_of(const struct pgb_param *param, const char *value)
{
    for (size_t i = 0; i < PGB_COUNT_OF(XGBOOST_VALUES); i++)
        if (strcmp(XGBOOST_VALUES[i].param, param->name) == 0 &&
            strcmp(XGBOOST_VALUES[i].value, value) == 0)
            return XGBOOST_VALUES[i].meaning;
    return value;
}

pgb_status pgb_params_set(pgb_params *params, const char *name, const char *value, pgb_error *error)
{
    const struct pgb_param *param = NULL;
    PGB_TRY(find_param(name, &param, error));
    value = meaning_of(param, value);
    if (!value) {
        *(uint64_t *)pgb_param_value(param, params) = 0;
        params->sources[param - pgb_param_table] = PGB_PARAM_DEFAULT;
        return PGB_OK;
    }
    const bool is_auto = param->may_be_auto && strcmp(value, "auto") == 0;
    if (param->kind == PGB_KIND_TEXT && *value) {
        PGB_TRY(pgb_copy_text(pgb_param_value(param, params), value, error));
    } else if (!is_auto && !parse_value(param, value, params)) {
        char values[512];
        describe_values(param, values, sizeof values);
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s cannot be '%s'; give %s", name, value, values);
    }
    params->sources[param - pgb_param_table] = is_auto ? PGB_PARAM_GIVEN_AS_AUTO : PGB_PARAM_GIVEN;
    return PGB_OK;
}

pgb_status pgb_params_create(pgb_params **params, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*params, 1, error));
    (*params)->name_lists = NAME_LISTS;
    (*params)->host_sharers = (*params)->gpu_sharers = 1;
    for (size_t i = 0; i < pgb_param_count; i++)
        if (pgb_param_table[i].default_value)
            parse_value(&pgb_param_table[i], pgb_param_table[i].default_value, *params);
    return PGB_OK;
}

void pgb_params_free(pgb_params *params)
{
    if (params)
        pgb_params_close(params);
    free(params);
}

void pgb_params_set_log(pgb_params *params, pgb_log_fn *log, void *context)
{
    params->log.write = log;
    params->log.context = context;
}

void pgb_params_set_warning(pgb_params *params, pgb_log_fn *warn, void *context)
{
    params->log.warn = warn;
    params->log.warn_context = context;
}

void pgb_params_set_cancel(pgb_params *params, pgb_cancel_fn *cancel, void *context)
{
    params->cancel = (struct pgb_cancel){.ask = cancel, .context = context};
}

void pgb_params_set_pack_progress(pgb_params *params, pgb_pack_progress_fn *report, void *context)
{
    params->report_packing = report;
    params->report_context = context;
}

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* A name goes into logs and CSV headers as it is, so it is kept plain. */
pgb_status pgb_params_add_metric(pgb_params *params, const char *name, int higher_is_better,
                                 pgb_metric_fn *metric, void *context, pgb_error *error)
{
    struct pgb_metric_list *list = &params->custom_metrics;
    struct pgb_metric_choice choice = {
        .higher_is_better = higher_is_better != 0, .custom = metric, .context = context};
    const size_t length = strlen(name);
    if (length == 0 || length >= sizeof choice.name || !strchr(LETTERS, *name) ||
        name[strspn(name, LETTERS "0123456789_-@.")])
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a metric cannot be called '%.64s'; give a letter, and up to %zu more "
                        "letters, digits or any of _-@.",
                        name, sizeof choice.name - 2);
    if (list->count == PGB_MAX_METRICS)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a run can have %d metrics; give fewer",
                        PGB_MAX_METRICS);
    memcpy(choice.name, name, length);
    list->items[list->count++] = choice;
    return PGB_OK;
}

void pgb_params_set_team(pgb_params *params, pgb_team *comm)
{
    params->comm = comm;
    params->local_rank = comm ? comm->local_rank : 0;
    params->local_processes = comm ? comm->local_processes : 1;
}

void pgb_params_set_parquet_reader(pgb_params *params, const pgb_parquet_reader *reader)
{
    params->parquet_reader = (pgb_parquet_reader){0};
    if (reader)
        memcpy(&params->parquet_reader, reader, pgb_min(reader->size, sizeof *reader));
}

pgb_status pgb_param_describe(size_t index, pgb_param_info *info)
{
    if (index >= pgb_param_count)
        return PGB_ERROR_USAGE;
    const struct pgb_param *param = &pgb_param_table[index];
    pgb_param_info full = {
        .name = param->name,
        .alias = param->alias,
        .default_value = param->default_value,
        .help = param->help,
        .jobs = param->jobs,
        .is_switch = param->kind == PGB_KIND_SWITCH,
        .is_scalar = param->kind != PGB_KIND_TEXT && param->kind != PGB_KIND_REALS &&
                     param->kind != PGB_KIND_METRICS,
    };
    describe_values(param, full.values, sizeof full.values);
    PGB_FILL_SIZED(info, full);
    return PGB_OK;
}

pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error)
{
    const struct pgb_param *param = NULL;
    PGB_TRY(find_param(name, &param, error));
    return pgb_param_describe((size_t)(param - pgb_param_table), info);
}
