/* A column of a binary format, where its maker left it, and its cells as numbers or as text. */
#ifndef PGB_INPUT_TYPED_VECTOR_H
#define PGB_INPUT_TYPED_VECTOR_H

#include "input/cell.h"

enum pgb_type {
    /* Numbers. */
    PGB_TYPE_NULL,
    PGB_TYPE_BIT,
    PGB_TYPE_BOOL, /* a byte */
    PGB_TYPE_INT8,
    PGB_TYPE_INT16,
    PGB_TYPE_INT32,
    PGB_TYPE_INT64,
    PGB_TYPE_UINT8,
    PGB_TYPE_UINT16,
    PGB_TYPE_UINT32,
    PGB_TYPE_UINT64,
    PGB_TYPE_FLOAT16,
    PGB_TYPE_FLOAT32,
    PGB_TYPE_FLOAT64,
    PGB_TYPE_DECIMAL, /* a signed integer of `stride` bytes */

    /* Strings, in Arrow's three layouts. */
    PGB_TYPE_STRING,
    PGB_TYPE_LARGE_STRING,
    PGB_TYPE_STRING_VIEW,

    /* Times, which are read as numbers. */
    PGB_TYPE_DAYS,     /* since 1970, in UTC */
    PGB_TYPE_SECONDS,  /* likewise */
    PGB_TYPE_DURATION, /* seconds, in `stride` bytes; a time of day counts them from midnight */
    PGB_TYPE_INTERVAL, /* months and days of 32 bits, and nanoseconds of 64 */

    PGB_TYPE_UUID, /* may only name a row or a query */

    PGB_TYPE_CONSTANT, /* `values` is one terminated text, of no declared type, for every row */
};

/* Everything is borrowed, in the machine's byte order, and need not be aligned. */
struct pgb_vector {
    enum pgb_type type;
    int32_t scale;   /* decimal places, of a decimal or of seconds */
    size_t stride;   /* bytes from one value to the next */
    uint64_t offset; /* of the first row, among the values and in `validity` */
    uint64_t length;
    const char *values;
    const uint8_t *validity;       /* a clear bit is a null; NULL if there are none */
    const void *const *characters; /* the buffers that strings point into */
    struct pgb_vector *dictionary; /* if not NULL, the values are its rows' numbers */
};

static inline bool pgb_type_is_number(enum pgb_type type)
{
    return type <= PGB_TYPE_DECIMAL;
}

static inline bool pgb_type_is_truth(enum pgb_type type)
{
    return type == PGB_TYPE_BIT || type == PGB_TYPE_BOOL;
}

static inline bool pgb_type_is_integer(enum pgb_type type)
{
    return type >= PGB_TYPE_INT8 && type <= PGB_TYPE_UINT64;
}

static inline bool pgb_type_is_string(enum pgb_type type)
{
    return type >= PGB_TYPE_STRING && type <= PGB_TYPE_STRING_VIEW;
}

static inline bool pgb_type_is_time(enum pgb_type type)
{
    return type >= PGB_TYPE_DAYS && type <= PGB_TYPE_INTERVAL;
}

static inline enum pgb_type pgb_vector_value_type(const struct pgb_vector *vector)
{
    return vector->dictionary ? vector->dictionary->type : vector->type;
}

static inline bool pgb_bit(const void *bits, uint64_t index)
{
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

/* For numbers and times: the doubles that the cells' texts would read as, or NaN. */
void pgb_vector_numbers(const struct pgb_vector *vector, uint64_t first_row, size_t rows,
                        double *numbers);

/* The longest is a decimal of 256 bits. */
struct pgb_text_room {
    char text[96];
};

/* Sets the spot's text to the cell as a text file would hold it, exactly, and empty if it is null
 * or NaN, and says whether it is a string or a time. The text may lie in `room`. Fails only for a
 * row that its dictionary lacks. */
bool pgb_vector_text(const struct pgb_vector *vector, uint64_t row, struct pgb_text_room *room,
                     struct pgb_spot *spot);

#endif
