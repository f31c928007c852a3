/* Reads the elements of a pgb_array as floats. Every source converts a number in the same way, by
 * way of a double, so a table gives the same bits from text as from an array. */
#ifndef PGB_MATH_ARRAY_H
#define PGB_MATH_ARRAY_H

#include <pageboost/packer.h>

#include "math/elementary.h"

PGB_INLINE uint32_t pgb_element_bytes(pgb_element_type type)
{
    switch (type) {
    case PGB_FLOAT64:
    case PGB_INT64:
    case PGB_UINT64:
        return 8;
    case PGB_FLOAT32:
    case PGB_INT32:
    case PGB_UINT32:
        return 4;
    case PGB_FLOAT16:
    case PGB_BFLOAT16:
    case PGB_INT16:
    case PGB_UINT16:
        return 2;
    default:
        return 1;
    }
}

PGB_INLINE float pgb_half_value(uint16_t bits)
{
    const uint32_t exponent = bits >> 10 & 31;
    const uint32_t fraction = bits & 1023;
    const float finite =
        (float)(exponent ? 1024 + fraction : 2 * fraction) * 0x1p-25F * (float)(1U << exponent);
    const float size = exponent < 31 ? finite : fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

/* On the host a value need not be aligned. A GPU would read a memcpy's source a byte at a time. */
#ifdef __CUDACC__
#define PGB_LOAD(type, place) (*(const type *)(place))
#else
#define PGB_LOAD(type, place) (*(type *)memcpy(&(type){0}, place, sizeof(type)))
#endif

PGB_INLINE float pgb_element_value(pgb_element_type type, const uint8_t *place)
{
    switch (type) {
    case PGB_FLOAT32:
        return PGB_LOAD(float, place);
    case PGB_FLOAT64:
        return (float)PGB_LOAD(double, place);
    case PGB_FLOAT16:
        return pgb_half_value(PGB_LOAD(uint16_t, place));
    case PGB_BFLOAT16:
        return pgb_bits_float((uint32_t)PGB_LOAD(uint16_t, place) << 16);
    case PGB_INT8:
        return (float)(int8_t)*place;
    case PGB_INT16:
        return PGB_LOAD(int16_t, place);
    case PGB_INT32:
        return (float)PGB_LOAD(int32_t, place);
    case PGB_INT64:
        return (float)(double)PGB_LOAD(int64_t, place);
    case PGB_UINT8:
        return *place;
    case PGB_UINT16:
        return PGB_LOAD(uint16_t, place);
    case PGB_UINT32:
        return (float)PGB_LOAD(uint32_t, place);
    case PGB_UINT64:
        return (float)(double)PGB_LOAD(uint64_t, place);
    default:
        return *place ? 1.0F : 0.0F;
    }
}

PGB_INLINE const uint8_t *pgb_array_place(const pgb_array *array, uint64_t row)
{
    return (const uint8_t *)array->values + (int64_t)row * array->stride;
}

PGB_INLINE bool pgb_array_is_null(const pgb_array *array, uint64_t row)
{
    return array->validity && !(array->validity[row / 8] >> row % 8 & 1);
}

/* Returns one row's value, or NaN if it is null. Adding zero turns -0 into 0. */
PGB_INLINE float pgb_array_value(const pgb_array *array, uint64_t row)
{
    return pgb_array_is_null(array, row)
               ? NAN
               : pgb_element_value(array->type, pgb_array_place(array, row)) + 0.0F;
}

#endif
