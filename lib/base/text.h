/* Pieces of text, and trimming the spaces and tabs around them. */
#ifndef PGB_BASE_TEXT_H
#define PGB_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

/* Borrowed, and not terminated. */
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

#endif
