/* Reading, copying and formatting parameter values. api/params.c parses them from text. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "base/system.h"
#include "params/table.h"

const struct pgb_param *pgb_param_named(const char *name)
{
    for (size_t row = 0; row < pgb_param_count; row++)
        if (strcmp(pgb_param_table[row].name, name) == 0)
            return &pgb_param_table[row];
    return NULL;
}

void *pgb_param_value(const struct pgb_param *param, const struct pgb_params *params)
{
    if (param->has_field)
        return (char *)params + param->offset;
    return (void *)&params->slots[param - pgb_param_table];
}

pgb_choice_fn *pgb_param_choices(const struct pgb_param *param, const struct pgb_name_list *lists)
{
    for (; lists->param; lists++)
        if (strcmp(lists->param, param->name) == 0)
            return lists->choice;
    return param->choice;
}

int pgb_find_choice(pgb_choice_fn *choice, const char *name)
{
    for (int index = 0; choice(index); index++)
        if (strcmp(choice(index), name) == 0)
            return index;
    return -1;
}

bool pgb_params_given(const struct pgb_params *params, const char *name)
{
    const struct pgb_param *param = pgb_param_named(name);
    return param && params->sources[param - pgb_param_table] >= PGB_PARAM_GIVEN;
}

bool pgb_params_is_auto(const struct pgb_params *params, const char *name)
{
    const struct pgb_param *param = pgb_param_named(name);
    const enum pgb_param_source source = params->sources[param - pgb_param_table];
    return source == PGB_PARAM_GIVEN_AS_AUTO ||
           (source == PGB_PARAM_DEFAULT && param->may_be_auto &&
            strcmp(param->default_value, "auto") == 0);
}

double pgb_params_number(const struct pgb_params *params, const char *name)
{
    const struct pgb_param *param = pgb_param_named(name);
    const void *value = pgb_param_value(param, params);
    if (param->kind == PGB_KIND_REAL)
        return *(const double *)value;
    return param->kind == PGB_KIND_COUNT ? (double)*(const uint64_t *)value : *(const int *)value;
}

const struct pgb_reals *pgb_params_reals(const struct pgb_params *params, const char *name)
{
    return pgb_param_value(pgb_param_named(name), params);
}

static void store_number(struct pgb_params *params, const char *name, double number,
                         enum pgb_param_source source)
{
    const struct pgb_param *param = pgb_param_named(name);
    void *value = pgb_param_value(param, params);
    if (param->kind == PGB_KIND_REAL)
        *(double *)value = number;
    else if (param->kind == PGB_KIND_COUNT)
        *(uint64_t *)value = (uint64_t)number;
    else
        *(int *)value = (int)number;
    params->sources[param - pgb_param_table] = source;
}

void pgb_params_set_number(struct pgb_params *params, const char *name, double value)
{
    store_number(params, name, value, PGB_PARAM_GIVEN);
}

void pgb_params_inherit(struct pgb_params *params, const char *name, double value)
{
    if (!pgb_params_given(params, name))
        store_number(params, name, value, PGB_PARAM_INHERITED);
}

pgb_status pgb_params_copy(struct pgb_params *copy, const struct pgb_params *params,
                           pgb_error *error)
{
    *copy = *params;
    copy->text = (struct pgb_texts){0};
    for (size_t i = 0; i < pgb_param_count; i++) {
        const struct pgb_param *param = &pgb_param_table[i];
        if (param->kind == PGB_KIND_TEXT)
            PGB_TRY(pgb_copy_text(pgb_param_value(param, copy),
                                  *(char **)pgb_param_value(param, params), error));
    }
    return PGB_OK;
}

void pgb_params_close(struct pgb_params *params)
{
    for (size_t i = 0; i < pgb_param_count; i++)
        if (pgb_param_table[i].kind == PGB_KIND_TEXT)
            free(*(char **)pgb_param_value(&pgb_param_table[i], params));
}

static void append_item(struct pgb_value_text *list, const char *item)
{
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? "," : "", item);
}

const char *pgb_format_value(const struct pgb_param *param, const struct pgb_params *params,
                             struct pgb_value_text *buffer)
{
    const enum pgb_param_source source = params->sources[param - pgb_param_table];
    if (pgb_params_is_auto(params, param->name))
        return "auto";
    const void *field = pgb_param_value(param, params);
    const char *const *text = field;
    const uint64_t *count = field;
    const double *real = field;
    const int *choice = field;
    const struct pgb_reals *reals = field;
    const struct pgb_metric_list *metrics = field;
    buffer->text[0] = '\0';
    switch (param->kind) {
    case PGB_KIND_TEXT:
        return *text ? *text : "";
    case PGB_KIND_CHOICE:
        return pgb_param_choices(param, params->name_lists)(*choice);
    case PGB_KIND_SWITCH:
        return *choice ? "true" : "false";
    case PGB_KIND_COUNT:
        snprintf(buffer->text, sizeof buffer->text, "%" PRIu64, *count);
        return (double)*count < param->least ? "" : buffer->text;
    case PGB_KIND_REAL:
        append_item(buffer, pgb_double_text(*real).text);
        return source == PGB_PARAM_DEFAULT && !param->default_value ? "" : buffer->text;
    case PGB_KIND_REALS:
        for (unsigned i = 0; i < reals->count; i++)
            append_item(buffer, pgb_double_text(reals->items[i]).text);
        return buffer->text;
    case PGB_KIND_METRICS:
        for (unsigned i = 0; i < metrics->count; i++)
            append_item(buffer, metrics->items[i].name);
        return buffer->text;
    default:
        return "";
    }
}

pgb_status pgb_check_cancel(const struct pgb_cancel *cancel, pgb_error *error)
{
    if (cancel->ask && cancel->ask(cancel->context))
        return PGB_FAIL(error, PGB_ERROR_CANCELLED, "cancelled");
    return PGB_OK;
}

void pgb_report_packing(const struct pgb_params *params, pgb_pack_progress progress)
{
    progress.size = sizeof progress;
    if (params->report_packing)
        params->report_packing(params->report_context, &progress);
}

void pgb_params_set_device(struct pgb_params *params, int device)
{
    params->device = device;
    params->devices = (struct pgb_device_list){0};
}

int pgb_params_gpu(const struct pgb_params *params)
{
    const uint32_t rank = params->comm ? params->local_rank : 0;
    if (params->devices.count > 0)
        return params->devices.items[rank % params->devices.count];
    return params->device >= 0 && params->device != PGB_DEVICE_ANY_GPU ? params->device : (int)rank;
}

static unsigned processes_on_host(const struct pgb_params *params)
{
    return params->comm ? params->local_processes : 1;
}

unsigned pgb_params_threads(const struct pgb_params *params)
{
    const uint64_t threads =
        params->threads ? params->threads : pgb_system_cores(processes_on_host(params));
    return (unsigned)pgb_max(threads / params->host_sharers, 1);
}

uint64_t pgb_params_host_budget(const struct pgb_params *params)
{
    const uint64_t bytes = params->host_memory
                               ? params->host_memory
                               : pgb_system_free_bytes() / 4 * 3 / processes_on_host(params);
    return bytes / params->host_sharers;
}
