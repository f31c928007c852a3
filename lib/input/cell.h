/* What one cell of text means. */
#ifndef PGB_INPUT_CELL_H
#define PGB_INPUT_CELL_H

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "input/records.h"

enum pgb_cell_kind {
    PGB_CELL_NUMBER,
    PGB_CELL_MISSING,
    PGB_CELL_INFINITE, /* or too large for a float */
    PGB_CELL_TEXT,
};

/* A cell, with what a message about it needs. */
struct pgb_spot {
    struct pgb_text text;
    const struct pgb_record *record;
    uint32_t cell;
    const char *name;   /* its column's, or NULL */
    bool may_be_header; /* its record was only guessed to be a row */
    bool is_string;     /* so if it is empty, it is the empty string and not a null */
    bool is_time;       /* by its type, so --date-format does not apply */
};

/* Returned by value, so that `pgb_excerpt(text).text` can be an argument to printf. */
struct pgb_excerpt {
    char text[61];
};

/* Padding is no part of a value, even inside quotes. */
static inline struct pgb_text pgb_cell_text(const struct pgb_record *record, uint32_t cell)
{
    return pgb_trim(pgb_cell(record, cell), pgb_cell_length(record, cell));
}

bool pgb_same_text(struct pgb_text a, struct pgb_text b);

/* The length of the first of the `prefixes` that the text starts with, or 0. */
size_t pgb_prefix_length(struct pgb_text text, const char *const *prefixes, size_t count);

/* By way of a double, as in a data frame, so that the same table as an array has the same bits.
 * Adding zero makes -0 into 0. */
static inline float pgb_cell_value(double number)
{
    return (float)number + 0.0F;
}

/* `value` is NaN for a word or a missing value. */
enum pgb_cell_kind pgb_read_marked(struct pgb_text text, char decimal_mark, float *value);
enum pgb_cell_kind pgb_read_cell(struct pgb_text text, float *value);
enum pgb_cell_kind pgb_cell_kind(struct pgb_text text);

enum {
    PGB_TRUTH_SPELLINGS = 6
};

/* False and True in turn, as pandas, R and JSON spell them. */
struct pgb_text pgb_truth_spelling(unsigned index);

/* Whether a word is one of those. If so, `value` is 0 or 1. */
bool pgb_read_truth(struct pgb_text word, float *value);

/* Whether a word is a number as a spreadsheet shows it: 1,5 or 1 200 or $3 or 12%. */
bool pgb_is_formatted_number(struct pgb_text word);

/* Names and levels go into JSON, which must be UTF-8. A zero byte fails too. */
bool pgb_is_utf8(struct pgb_text text);

/* The start of a text, for a message. It is UTF-8 even if the text is not. */
struct pgb_excerpt pgb_excerpt(struct pgb_text text);

/* Always fails, with "FILE, line N, column M (NAME): 'TEXT' " before the format. */
__attribute__((format(printf, 3, 4))) pgb_status
pgb_refuse_cell(const struct pgb_spot *spot, pgb_error *error, const char *format, ...);

#endif
