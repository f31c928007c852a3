/* String views, whitespace trimming, and parsing of quoted column names. */
#ifndef PGB_BASE_TEXT_H
#define PGB_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

/* A view of a string that is owned elsewhere and is not NUL-terminated. */
struct pgb_text {
    const char *bytes;
    size_t length;
};

static inline bool pgb_is_padding(char byte)
{
    return byte == ' ' || byte == '\t';
}

static inline struct pgb_text pgb_trim(const char *bytes, size_t length)
{
    for (; length > 0 && pgb_is_padding(bytes[0]); length--)
        bytes++;
    while (length > 0 && pgb_is_padding(bytes[length - 1]))
        length--;
    return (struct pgb_text){bytes, length};
}

static inline struct pgb_text pgb_text_of(const char *string)
{
    return pgb_trim(string, strlen(string));
}

/* Returns the length, with its quotes, of the quoted name that starts `text`, or 0 if none does.
 * The quotes may be single or double. Inside them, \\, \' and \" are escapes. */
size_t pgb_quoted_length(const char *text);

/* Removes, in place, the quotes and escapes of a quoted name of `length` bytes. */
void pgb_unquote(char *text, size_t length);

/* Returns the next name of a comma-separated list, like strsep, but a name may be quoted. */
char *pgb_next_name(char **rest);

#endif
