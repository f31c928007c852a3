/* Columns' names within a parameter's text. A name that has the text's own punctuation is put in
 * single or double quotes, inside which \\, \' and \" stand for their second character. */
#ifndef PGB_BASE_NAMES_H
#define PGB_BASE_NAMES_H

#include <stddef.h>

/* The length of the quoted name that `text` starts with, quotes included, or 0 if there is none. */
size_t pgb_quoted_length(const char *text);

/* Replaces such a name, of `length` bytes, with the zero-terminated name itself. */
void pgb_unquote(char *text, size_t length);

/* As strsep(rest, ","), but a name may be quoted. */
char *pgb_next_name(char **rest);

#endif
