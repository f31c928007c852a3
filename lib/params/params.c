/* Setting parameters from text, and describing them. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/sized.h"
#include "base/system.h"
#include "params/table.h"

enum {
    LONGEST_NAME = 32
};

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
    size_t row[LONGEST_NAME + 1];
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
    if (nearest > 1 + strlen(name) / 4)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown option '%s'", name);
    char suggestion[LONGEST_NAME + 1];
    snprintf(suggestion, sizeof suggestion, "%s", (*found)->name);
    for (char *joint = suggestion; strchr(name, '-') && (joint = strchr(joint, '_'));)
        *joint = '-';
    return PGB_FAIL(error, PGB_ERROR_USAGE, "unknown option '%s'; did you mean '%s'?", name,
                    suggestion);
}

static void describe_choices(const struct pgb_param *param, char *text, size_t size)
{
    int used = snprintf(text, size, param->kind == PGB_KIND_CHOICE ? "one of" : "a list from");
    for (int i = 0; param->choice(i) && (size_t)used < size; i++)
        used += snprintf(text + used, size - (size_t)used, "%s %s", i ? "," : "", param->choice(i));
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

static void describe_values(const struct pgb_param *param, char *text, size_t size)
{
    const bool bounded = param->most < 0x1p60;
    if (param->choice)
        describe_choices(param, text, size);
    else if (param->kind == PGB_KIND_TEXT)
        snprintf(text, size, "%s", param->form);
    else if (param->kind == PGB_KIND_DEVICE)
        snprintf(text, size, "one of auto, cpu, cuda, cuda:N");
    else if (param->kind == PGB_KIND_SIZE && bounded)
        snprintf(text, size, "a size from %s to %s", pgb_size_text((uint64_t)param->least).text,
                 pgb_size_text((uint64_t)param->most).text);
    else if (param->kind == PGB_KIND_SIZE)
        snprintf(text, size, "a size, such as 512M or 1.5G");
    else if (param->kind == PGB_KIND_COUNT)
        snprintf(text, size,
                 bounded ? "a whole number from %.0f to %.0f" : "a whole number from %.0f",
                 param->least, param->most);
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

/* Digits, or an exact number such as 1e6. */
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

static bool parse_choice(const struct pgb_param *param, const char *text, int *choice)
{
    for (*choice = 0; param->choice(*choice); ++*choice)
        if (strcmp(param->choice(*choice), text) == 0)
            return true;
    return false;
}

/* "1,2", or as Python prints a list or a tuple. */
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

static bool parse_device(const char *text, int *device)
{
    uint64_t number = 0;
    if (strcmp(text, "auto") == 0)
        *device = PGB_DEVICE_AUTO;
    else if (strcmp(text, "cpu") == 0)
        *device = PGB_DEVICE_CPU;
    else if (strcmp(text, "cuda") == 0 || (strncmp(text, "cuda:", 5) == 0 &&
                                           parse_count(text + 5, &number) && number < INT32_MAX))
        *device = (int)number;
    else
        return false;
    return true;
}

/* Stores the value in `field` only if it is good. */
static bool parse(const struct pgb_param *param, const char *text, void *field)
{
    uint64_t count = 0;
    double real = NAN;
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
        return ((param->may_be_auto && strcmp(text, "auto") == 0) ||
                (pgb_parse_double(text, strlen(text), &real) && in_range(param, real))) &&
               memcpy(field, &real, sizeof real);
    case PGB_KIND_CHOICE:
        return parse_choice(param, text, &choice) && memcpy(field, &choice, sizeof choice);
    case PGB_KIND_REALS:
        return parse_reals(param, text, &reals) && memcpy(field, &reals, sizeof reals);
    case PGB_KIND_SWITCH:
        return parse_switch(text, field);
    case PGB_KIND_METRICS:
        return pgb_parse_metrics(text, &list) && memcpy(field, &list, sizeof list);
    case PGB_KIND_DEVICE:
        return parse_device(text, field);
    default:
        return false;
    }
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
    } else if (!parse(param, value, field_of(params, param))) {
        char values[512];
        describe_values(param, values, sizeof values);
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
            parse(param, param->default_value, field_of(*params, param));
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
    params->log = (struct pgb_log){.write = log, .context = context};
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
    };
    describe_values(param, whole.values, sizeof whole.values);
    PGB_FILL_SIZED(info, whole);
    return PGB_OK;
}

pgb_status pgb_param_find(const char *name, pgb_param_info *info, pgb_error *error)
{
    const struct pgb_param *param = NULL;
    PGB_TRY(find(name, &param, error));
    return pgb_param_describe((size_t)(param - pgb_param_table), info);
}

unsigned pgb_params_threads(const struct pgb_params *params)
{
    return params->threads ? (unsigned)params->threads : pgb_system_cores();
}

uint64_t pgb_params_host_budget(const struct pgb_params *params)
{
    return params->host_memory ? params->host_memory : pgb_system_free_bytes() / 4 * 3;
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
