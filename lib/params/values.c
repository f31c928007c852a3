/* What each kind of parameter accepts: in words, as a parser, and spelled out again. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "params/table.h"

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

void pgb_describe_values(const struct pgb_param *param, char *text, size_t size)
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
    else if (strcmp(text, "cuda") == 0)
        *device = PGB_DEVICE_ANY_GPU;
    else if (strncmp(text, "cuda:", 5) == 0 && parse_count(text + 5, &number) &&
             number < PGB_DEVICE_ANY_GPU)
        *device = (int)number;
    else
        return false;
    return true;
}

bool pgb_parse_value(const struct pgb_param *param, const char *text, void *field)
{
    uint64_t count = 0;
    double real = NAN;
    int choice = 0;
    struct pgb_reals reals = {0};
    struct pgb_metric_list list = {0};
    switch (param->kind) {
    case PGB_KIND_COUNT:
        return ((param->may_be_auto && strcmp(text, "auto") == 0) ||
                (parse_count(text, &count) && in_range(param, (double)count))) &&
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

static void append_item(struct pgb_value_text *list, const char *item)
{
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? "," : "", item);
}

const char *pgb_spell_value(const struct pgb_param *param, const struct pgb_params *params,
                            struct pgb_value_text *room)
{
    const void *field = (const char *)params + param->offset;
    const char *absent = param->may_be_auto ? "auto" : "";
    const char *const *text = field;
    const uint64_t *count = field;
    const double *real = field;
    const int *choice = field;
    const struct pgb_reals *reals = field;
    const struct pgb_metric_list *metrics = field;
    room->text[0] = '\0';
    switch (param->kind) {
    case PGB_KIND_TEXT:
        return *text ? *text : absent;
    case PGB_KIND_CHOICE:
        return param->choice(*choice);
    case PGB_KIND_SWITCH:
        return *choice ? "true" : "false";
    case PGB_KIND_COUNT:
        snprintf(room->text, sizeof room->text, "%" PRIu64, *count);
        return (double)*count < param->least ? absent : room->text;
    case PGB_KIND_REAL:
        append_item(room, pgb_double_text(*real).text);
        return isnan(*real) ? absent : room->text;
    case PGB_KIND_REALS:
        for (unsigned i = 0; i < reals->count; i++)
            append_item(room, pgb_double_text(reals->items[i]).text);
        return room->text;
    case PGB_KIND_METRICS:
        for (unsigned i = 0; i < metrics->count; i++)
            append_item(room, metrics->items[i].name);
        return room->text;
    default:
        return absent;
    }
}
