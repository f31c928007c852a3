/* Error messages, and the two allocations that most code needs. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void pgb_error_format(pgb_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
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
