/* Numbers to and from text, the same in every locale. */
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
    PGB_FLOAT_CHARS = 16 /* no float takes more */
};

/* These succeed only if all `length` bytes are one number. */
bool pgb_parse_double(const char *text, size_t length, double *value);
bool pgb_parse_float(const char *text, size_t length, float *value);
bool pgb_parse_count(const char *text, size_t length, uint64_t *value);

/* Reads the number that `text` starts with, and returns its end, or NULL if there is none. */
const char *pgb_scan_double(const char *text, const char *end, char decimal_mark, double *value);

/* Writes the shortest text that reads back as `value`, unterminated, and returns its end. */
char *pgb_put_float(char *text, float value);
struct pgb_short_text pgb_float_text(float value);
struct pgb_short_text pgb_scientific_text(float value);
struct pgb_short_text pgb_double_text(double value);

/* "1.5G" or "213M", rounded up, so that the text is a budget that holds `bytes`. */
struct pgb_short_text pgb_size_text(uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
