/* Merges and rounds exact sums. */
#include "base/exact_sum.h"

#include <math.h>

/* The smallest float is 2^-149, the largest is below 2^128, and a table has at most 2^39 rows. */
bool pgb_is_exact_term(double term)
{
    return fabs(term) < 0x1p296 && term * 0x1p298 == trunc(term * 0x1p298);
}

void pgb_exact_merge(struct pgb_exact_sum *sum, const struct pgb_exact_sum *more)
{
    for (int i = 0; i < PGB_EXACT_DIGITS; i++)
        sum->digits[i] += more->digits[i];
}

/* Writes `sign` times the sum in ordinary digits. Returns false if that number is negative. */
static bool carry_digits(const struct pgb_exact_sum *sum, int sign, uint32_t *digits)
{
    __extension__ __int128 carry = 0;
    for (int i = 0; i < PGB_EXACT_DIGITS; i++) {
        carry += sign * sum->digits[i];
        digits[i] = (uint32_t)carry;
        carry >>= PGB_EXACT_DIGIT_BITS;
    }
    return carry == 0;
}

double pgb_exact_take(struct pgb_exact_sum *sum)
{
    uint32_t digits[PGB_EXACT_DIGITS];
    const int sign = carry_digits(sum, 1, digits) ? 1 : -1;
    carry_digits(sum, sign, digits);
    /* The first 65 bits or more decide the rounding, with a last bit that stands for the rest. */
    __extension__ unsigned __int128 first = 0;
    int next = PGB_EXACT_DIGITS;
    while (next > 0 && first >> 64 == 0)
        first = first << PGB_EXACT_DIGIT_BITS | digits[--next];
    for (int i = 0; i < next; i++)
        first |= digits[i] != 0;
    const double nearest =
        sign * ldexp((double)first, next * PGB_EXACT_DIGIT_BITS + PGB_EXACT_LEAST_EXPONENT);
    pgb_exact_add(sum, -nearest);
    return nearest;
}
