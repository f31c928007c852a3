/* Parses column names, which may be quoted, in the value of a parameter. */
#include "base/text.h"

static bool is_escape(const char *text)
{
    return text[0] == '\\' && text[1] && strchr("\\'\"", text[1]);
}

size_t pgb_quoted_length(const char *text)
{
    if (*text != '"' && *text != '\'')
        return 0;
    for (size_t i = 1; text[i]; i += is_escape(text + i) ? 2 : 1)
        if (text[i] == *text)
            return i + 1;
    return 0;
}

void pgb_unquote(char *text, size_t length)
{
    char *end = text;
    for (size_t i = 1; i + 1 < length; i++) {
        i += is_escape(text + i);
        *end++ = text[i];
    }
    *end = '\0';
}

char *pgb_next_name(char **rest)
{
    char *name = *rest;
    const size_t length = name ? pgb_quoted_length(name) : 0;
    if (length == 0 || (name[length] && name[length] != ','))
        return strsep(rest, ",");
    *rest = name[length] ? name + length + 1 : NULL;
    pgb_unquote(name, length);
    return name;
}
