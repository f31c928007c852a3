/* Sorts floats on the host. It is a radix sort, because with thousands of features qsort would take
 * longer than parsing. No value may be NaN. */
#ifndef PGB_MATH_SORT_H
#define PGB_MATH_SORT_H

#include "base/field.h"
#include "math/elementary.h"

static inline void pgb_insertion_sort(float *values, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        const float value = values[next];
        size_t place = next;
        for (; place > 0 && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

static inline uint32_t pgb_sort_digit(float value, int shift)
{
    return pgb_ordered_bits(value) >> shift & 0xff;
}

static inline void pgb_radix_sort(float *values, float *spare, size_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        size_t next[PGB_BYTE_VALUES + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[pgb_sort_digit(values[i], shift) + 1]++;
        for (int digit = 1; digit < PGB_BYTE_VALUES; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[pgb_sort_digit(values[i], shift)]++] = values[i];
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

/* Sorts `values` in ascending order. `spare` is working space for `count` floats. */
static inline void pgb_sort_values(float *values, float *spare, size_t count)
{
    if (count <= 64)
        pgb_insertion_sort(values, count);
    else
        pgb_radix_sort(values, spare, count);
}

#endif
