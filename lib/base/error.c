/* Formats errors, notes and warnings, spelling parameters for the front end in use. Also has the
 * helpers that grow an array and copy a string. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    MESSAGE_BYTES = sizeof((pgb_error *)0)->message,
    NAME_BYTES = 40,
    VALUE_BYTES = 200,
};

static _Atomic pgb_front_end front_end = PGB_FRONT_END_C;

void pgb_set_front_end(pgb_front_end chosen)
{
    front_end = chosen;
}

pgb_front_end pgb_current_front_end(void)
{
    return front_end;
}

/* Two parameters have a different name in one front end. */
static const char *front_end_name(const char *name)
{
    if (front_end == PGB_FRONT_END_SHELL && strcmp(name, "validation") == 0)
        return "valid";
    return front_end == PGB_FRONT_END_PYTHON && strcmp(name, "group") == 0 ? "qid" : name;
}

/* Writes a parameter, and its value if not empty, in the front end's syntax, like snprintf. */
static int spell_param(char *text, size_t size, const char *name, const char *value)
{
    const bool is_false = strcmp(value, "false") == 0;
    if (front_end == PGB_FRONT_END_SHELL) {
        char option[NAME_BYTES];
        snprintf(option, sizeof option, "%s", name);
        for (char *underscore = option; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        /* A Boolean option takes its value only in the form --name=false. */
        return snprintf(text, size, "--%s%s%s", option, is_false ? "=" : *value ? " " : "", value);
    }
    if (front_end == PGB_FRONT_END_PYTHON && is_false)
        return snprintf(text, size, "%s=False", name);
    if (front_end == PGB_FRONT_END_PYTHON && value[strspn(value, "0123456789.")])
        return snprintf(text, size, "%s='%s'", name, value);
    return snprintf(text, size, "%s%s%s", name, *value ? "=" : "", value);
}

/* Reads @{name} or @{name=value} at the start of `text`. Returns its length, or 0 if none. */
static int read_param(const char *text, char name[NAME_BYTES], char value[VALUE_BYTES])
{
    int length = 0;
    if (sscanf(text, "@{%39[a-z_]=%199[^}]}%n", name, value, &length) == 2)
        return length;
    value[0] = '\0';
    return sscanf(text, "@{%39[a-z_]}%n", name, &length) == 1 ? length : 0;
}

static void format_message(char message[MESSAGE_BYTES], const char *format, va_list arguments)
{
    char marked[2 * MESSAGE_BYTES];
    vsnprintf(marked, sizeof marked, format, arguments);
    size_t used = 0;
    for (const char *next = marked; *next && used < MESSAGE_BYTES - 1;) {
        char name[NAME_BYTES];
        char value[VALUE_BYTES];
        /* The library writes a @{name} placeholder only at the start of a word. One anywhere else
         * is in the user's text, such as a path or a quoted cell, and is left as it is. */
        const bool is_users_text = next > marked && !strchr(" (\n", next[-1]);
        const int length = *next == '@' && !is_users_text ? read_param(next, name, value) : 0;
        if (length > 0) {
            used += spell_param(message + used, MESSAGE_BYTES - used, front_end_name(name), value);
            next += length;
        } else {
            message[used++] = *next++;
        }
    }
    message[pgb_min(used, MESSAGE_BYTES - 1)] = '\0';
}

void pgb_error_format(pgb_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    format_message(error->message, format, arguments);
    va_end(arguments);
}

void pgb_note(const struct pgb_log *log, const char *format, ...)
{
    if (!log->write)
        return;
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_message(line, format, arguments);
    va_end(arguments);
    log->write(log->context, line);
}

void pgb_warn(const struct pgb_log *log, const char *format, ...)
{
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_message(line, format, arguments);
    va_end(arguments);
    if (log->warn)
        log->warn(log->warn_context, line);
    else
        pgb_note(log, "warning: %s", line);
}

static const char *remedy_for(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
        return "; check the path";
    case EISDIR:
        return "; name a file";
    case EACCES:
    case EPERM:
    case EROFS:
        return "; check its permissions, or choose another place";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return "; free some space, or choose another disk";
    case EMFILE:
        return "; raise the limit with ulimit -n, or use fewer files";
    case EIO:
        return "; check the disk";
    default:
        return "";
    }
}

void pgb_error_from_errno(pgb_error *error, int code, const char *verb, const char *path)
{
    char reason[128];
    pgb_error_format(error, "cannot %s %s: %s%s", verb, path,
                     strerror_r(code, reason, sizeof reason), remedy_for(code));
}

pgb_status pgb_grow(void *array, size_t *capacity, size_t wanted, size_t element_bytes,
                    pgb_error *error)
{
    if (wanted <= *capacity)
        return PGB_OK;
    const size_t larger = pgb_max(wanted, *capacity + *capacity / 2);
    void *elements = NULL;
    memcpy(&elements, array, sizeof elements);
    elements = reallocarray(elements, larger, element_bytes);
    if (!elements)
        return PGB_OUT_OF_MEMORY(error);
    memcpy(array, &elements, sizeof elements);
    *capacity = larger;
    return PGB_OK;
}

pgb_status pgb_set_text(char **text, const char *bytes, size_t length, pgb_error *error)
{
    char *copy = strndup(bytes, length);
    if (!copy)
        return PGB_OUT_OF_MEMORY(error);
    free(*text);
    *text = copy;
    return PGB_OK;
}

pgb_status pgb_copy_text(char **copy, const char *text, pgb_error *error)
{
    if (text)
        return pgb_set_text(copy, text, strlen(text), error);
    free(*copy);
    *copy = NULL;
    return PGB_OK;
}
