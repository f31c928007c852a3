/* Parses and formats numbers independently of the locale. */
#ifndef PGB_BASE_NUMBER_H
#define PGB_BASE_NUMBER_H

#include "base/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returned by value, so that `pgb_size_text(n).text` can be an argument to printf. */
struct pgb_short_text {
    char text[32];
};

enum {
    PGB_FLOAT_CHARS = 16 /* the longest text of any float */
};

/* These return true only if the `length` bytes are exactly one number. */
bool pgb_parse_double(const char *text, size_t length, double *value);
bool pgb_parse_float(const char *text, size_t length, float *value);
bool pgb_parse_count(const char *text, size_t length, uint64_t *value);

/* Parses the number that starts `text`. Returns a pointer past it, or NULL if there is none. */
const char *pgb_scan_double(const char *text, const char *end, char decimal_mark, double *value);

/* Writes the shortest text that parses back to `value`, without a NUL, and returns its end. */
char *pgb_put_float(char *text, float value);
struct pgb_short_text pgb_float_text(float value);
struct pgb_short_text pgb_scientific_text(float value);
struct pgb_short_text pgb_double_text(double value);

/* Formats a size as "1.5G" or "213M". Rounds up, so that a budget of that size holds `bytes`. */
struct pgb_short_text pgb_size_text(uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
