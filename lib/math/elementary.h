/* exp and log, using only IEEE addition, multiplication and division. Compiled without fused
 * multiply-add, they give the same bits on every CPU and GPU, which maths libraries do not. */
#ifndef PGB_MATH_ELEMENTARY_H
#define PGB_MATH_ELEMENTARY_H

#include <math.h>
#include <string.h>

#include "base/common.h"

/* ln 2 in two parts; the first has few enough bits that its multiples are exact. */
#define PGB_LN2_HIGH 0.693359375F
#define PGB_LN2_LOW (-2.12194440e-4F)

PGB_INLINE uint32_t pgb_float_bits(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PGB_INLINE float pgb_bits_float(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Maps a float to an unsigned integer, such that the integers sort in the floats' order. */
PGB_INLINE uint32_t pgb_ordered_bits(float value)
{
    const uint32_t bits = pgb_float_bits(value);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

PGB_INLINE float pgb_ordered_float(uint32_t key)
{
    return pgb_bits_float(key >> 31 ? key & INT32_MAX : ~key);
}

/* Returns the larger of the two. Here and in pgb_at_most, a NaN `value` gives the bound. */
PGB_INLINE float pgb_at_least(float value, float low)
{
    return value > low ? value : low;
}

PGB_INLINE float pgb_at_most(float value, float high)
{
    return value < high ? value : high;
}

/* Returns 2^exponent. The exponent must be that of a normal float, from -126 to 127. */
PGB_INLINE float pgb_power_of_two(int32_t exponent)
{
    return pgb_bits_float((uint32_t)(exponent + 127) << 23);
}

/* The Taylor series of e^r - 1, for |r| <= ln 2 / 2. */
PGB_INLINE float pgb_small_expm1(float r)
{
    float series = 1.0F / 5040;
    series = series * r + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    return series * r * r + r;
}

/* Computes e^x as 2^n e^r with r small. x is clamped to [-87, 88]. */
PGB_INLINE float pgb_exp(float x)
{
    x = pgb_at_most(pgb_at_least(x, -87.0F), 88.0F);
    const int32_t n = (int32_t)(x * 1.44269504F + 128.5F) - 128;
    const float r = x - (float)n * PGB_LN2_HIGH - (float)n * PGB_LN2_LOW;
    return (pgb_small_expm1(r) + 1) * pgb_power_of_two(n);
}

/* Computes e^x - 1, without losing precision near 0. */
PGB_INLINE float pgb_expm1(float x)
{
    return fabsf(x) < PGB_LN2_HIGH / 2 ? pgb_small_expm1(x) : pgb_exp(x) - 1;
}

/* ln x = n ln 2 + 2 atanh((m - 1) / (m + 1)) with m near 1. For positive normal x. */
PGB_INLINE float pgb_log(float x)
{
    const uint32_t bits = pgb_float_bits(x);
    int32_t n = (int32_t)(bits >> 23) - 127;
    float m = pgb_bits_float((bits & 0x7fffff) | 0x3f800000);
    if (m > 1.41421356F) {
        m *= 0.5F;
        n++;
    }
    const float s = (m - 1) / (m + 1);
    const float square = s * s;
    float series = 2.0F / 9;
    series = series * square + 2.0F / 7;
    series = series * square + 2.0F / 5;
    series = series * square + 2.0F / 3;
    return series * square * s + (float)n * PGB_LN2_LOW + 2 * s + (float)n * PGB_LN2_HIGH;
}

/* Computes ln(1 + x) for x > -1. The factor x / (sum - 1) corrects for the rounding of 1 + x. */
PGB_INLINE float pgb_log1p(float x)
{
    const float sum = 1 + x;
    return sum == 1 ? x : pgb_log(sum) * (x / (sum - 1));
}

PGB_INLINE float pgb_sigmoid(float x)
{
    return 1 / (1 + pgb_exp(-x));
}

/* Computes ln(1 + e^x), without overflow. */
PGB_INLINE float pgb_softplus(float x)
{
    return pgb_at_least(x, 0) + pgb_log1p(pgb_exp(-fabsf(x)));
}

PGB_INLINE float pgb_largest(const float *values, uint32_t count)
{
    float largest = values[0];
    for (uint32_t i = 1; i < count; i++)
        largest = pgb_at_least(values[i], largest);
    return largest;
}

/* ln of the sum of e^x over `count` values, without overflow. */
PGB_INLINE float pgb_log_sum_exp(const float *values, uint32_t count)
{
    const float largest = pgb_largest(values, count);
    float sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += pgb_exp(values[i] - largest);
    return largest + pgb_log(sum);
}

#endif
