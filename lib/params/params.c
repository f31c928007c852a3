/* Finding, setting and describing parameters by name. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "base/system.h"
#include "params/table.h"

struct pgb_option pgb_option_text(const char *name)
{
    struct pgb_option option;
    snprintf(option.text, sizeof option.text, "--%s", name);
    for (char *joint = option.text; (joint = strchr(joint, '_'));)
        *joint = '-';
    return option;
}

static int folded(char letter)
{
    return letter == '-' ? '_' : letter;
}

/* Levenshtein's distance to a parameter's name, a row at a time. */
static size_t distance(const char *typed, const char *name)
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
            const size_t replaced = diagonal + (folded(*typed) != name[j - 1]);
            diagonal = row[j];
            row[j] = pgb_min(replaced, pgb_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* XGBoost's options that go by another name here, or are not needed. */
static const struct {
    const char *name;
    const char *remedy;
} FOREIGN[] = {
    {"num_boost_round", "give --rounds"},
    {"n_jobs", "give --threads"},
    {"sampling_method", "give --sampler"},
    {"pred_contribs", "give --output shap"},
    {"pred_leaf", "give --output leaf"},
    {"output_margin", "give --output margin"},
    {"tree_method", "trees always come from histograms, so leave it out"},
    {"booster", "it is always gbtree, so leave it out"},
    {"enable_categorical", "columns of text always are, and --categorical names others"},
};

static pgb_status find(const char *name, const struct pgb_param **found, pgb_error *error)
{
    size_t nearest = SIZE_MAX;
    *found = pgb_param_table;
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        const size_t edits = pgb_min(distance(name, param->name), distance(name, param->alias));
        if (edits < nearest) {
            nearest = edits;
            *found = param;
        }
    }
    if (nearest == 0)
        return PGB_OK;
    for (size_t i = 0; i < PGB_COUNT_OF(FOREIGN); i++)
        if (distance(name, FOREIGN[i].name) == 0)
            return PGB_FAIL(error, PGB_ERROR_USAGE, "'%s' is XGBoost's option; %s", name,
                            FOREIGN[i].remedy);
    if (nearest > 1 + strlen(name) / 4)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown option '%s'", name);
    const struct pgb_option option = pgb_option_text((*found)->name);
    const char *suggestion = strchr(name, '-') ? option.text + strlen("--") : (*found)->name;
    return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown option '%s'; did you mean '%s'?", name,
                    suggestion);
}

static void *field_of(pgb_params *params, const struct pgb_param *param)
{
    return (char *)params + param->offset;
}

pgb_status pgb_params_set(pgb_params *params, const char *name, const char *value, pgb_error *error)
{
    const struct pgb_param *param = NULL;
    PGB_TRY(find(name, &param, error));
    if (param->kind == PGB_KIND_TEXT && *value) {
        PGB_TRY(pgb_set_text(field_of(params, param), value, strlen(value), error));
    } else if (!pgb_parse_value(param, value, field_of(params, param))) {
        char values[512];
        pgb_describe_values(param, values, sizeof values);
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s cannot be '%s'; give %s", name, value, values);
    }
    const size_t row = (size_t)(param - pgb_param_table);
    params->given[row / 64] |= (uint64_t)1 << row % 64;
    return PGB_OK;
}

bool pgb_params_given(const struct pgb_params *params, const char *name)
{
    for (size_t row = 0; row < pgb_param_count; row++)
        if (strcmp(pgb_param_table[row].name, name) == 0)
            return params->given[row / 64] >> row % 64 & 1;
    return false;
}

pgb_status pgb_params_create(pgb_params **params, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*params, 1, error));
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        if (param->default_value)
            pgb_parse_value(param, param->default_value, field_of(*params, param));
        else if (param->kind == PGB_KIND_REAL)
            *(double *)field_of(*params, param) = NAN;
    }
    return PGB_OK;
}

pgb_status pgb_params_copy(struct pgb_params *copy, const struct pgb_params *params,
                           pgb_error *error)
{
    *copy = *params;
    copy->text = (struct pgb_texts){0};
    for (const struct pgb_param *param = pgb_param_table; param < pgb_param_table + pgb_param_count;
         param++) {
        const char *text =
            param->kind == PGB_KIND_TEXT ? *(char **)field_of((pgb_params *)params, param) : NULL;
        if (text)
            PGB_TRY(pgb_set_text(field_of(copy, param), text, strlen(text), error));
    }
    return PGB_OK;
}

void pgb_params_close(struct pgb_params *params)
{
    for (size_t i = 0; i < pgb_param_count; i++)
        if (pgb_param_table[i].kind == PGB_KIND_TEXT)
            free(*(char **)field_of(params, &pgb_param_table[i]));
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

void pgb_params_set_team(pgb_params *params, pgb_team *team)
{
    params->team = team;
}

void pgb_params_set_parquet_reader(pgb_params *params, const pgb_parquet_reader *reader)
{
    params->parquet_reader = (pgb_parquet_reader){0};
    if (reader)
        memcpy(&params->parquet_reader, reader, pgb_min(reader->size, sizeof *reader));
}

pgb_status pgb_check_cancel(const struct pgb_cancel *cancel, pgb_error *error)
{
    if (cancel->ask && cancel->ask(cancel->context))
        return PGB_FAIL(error, PGB_ERROR_CANCELLED, "cancelled");
    return PGB_OK;
}

pgb_status pgb_param_describe(size_t index, pgb_param_info *info)
{
    if (index >= pgb_param_count)
        return PGB_ERROR_USAGE;
    const struct pgb_param *param = &pgb_param_table[index];
    pgb_param_info whole = {
        .name = param->name,
        .alias = param->alias,
        .default_value = param->default_value,
        .help = param->help,
        .jobs = param->jobs,
        .is_switch = param->kind == PGB_KIND_SWITCH,
        .is_scalar = param->kind != PGB_KIND_TEXT && param->kind != PGB_KIND_REALS &&
                     param->kind != PGB_KIND_METRICS,
    };
    pgb_describe_values(param, whole.values, sizeof whole.values);
    PGB_FILL_SIZED(info, whole);
    return PGB_OK;
}

pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error)
{
    const struct pgb_param *param = NULL;
    PGB_TRY(find(name, &param, error));
    return pgb_param_describe((size_t)(param - pgb_param_table), info);
}

int pgb_params_gpu(const struct pgb_params *params)
{
    if (params->device >= 0 && params->device != PGB_DEVICE_ANY_GPU)
        return params->device;
    return params->team ? (int)params->team->local_rank : 0;
}

static unsigned processes_here(const struct pgb_params *params)
{
    return params->team ? params->team->local_processes : 1;
}

unsigned pgb_params_threads(const struct pgb_params *params)
{
    return params->threads ? (unsigned)params->threads : pgb_system_cores(processes_here(params));
}

uint64_t pgb_params_host_budget(const struct pgb_params *params)
{
    return params->host_memory ? params->host_memory
                               : pgb_system_free_bytes() / 4 * 3 / processes_here(params);
}

void pgb_note(const struct pgb_log *log, const char *format, ...)
{
    if (!log->write)
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log->write(log->context, line);
}

void pgb_warn(const struct pgb_log *log, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (log->warn)
        log->warn(log->warn_context, line);
    else
        pgb_note(log, "warning: %s", line);
}
