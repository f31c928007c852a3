/* Adds up floats, and products of two floats, without rounding. The sum is then the same in any
 * order, and however its terms are divided among threads, files or processes. */
#ifndef PGB_BASE_EXACT_SUM_H
#define PGB_BASE_EXACT_SUM_H

#include "base/common.h"

enum {
    PGB_EXACT_DIGITS = 24,
    PGB_EXACT_DIGIT_BITS = 32,
    PGB_EXACT_LEAST_EXPONENT = -352,
    PGB_MOST_EXACT_PARTS = 15, /* the doubles that it takes to hold any sum */
};

/* A fixed-point number, whose digit i counts units of 2^(32 i - 352). A digit has room for 2^42
 * terms, so carries wait until the sum is read. A zeroed struct is 0. */
struct pgb_exact_sum {
    __extension__ __int128 digits[PGB_EXACT_DIGITS];
};

/* Whether `term` could be a sum of products of two floats. Only such terms may be added. */
bool pgb_is_exact_term(double term);

static inline void pgb_exact_add(struct pgb_exact_sum *sum, double term)
{
    if (term == 0)
        return;
    uint64_t bits = 0;
    memcpy(&bits, &term, sizeof bits);
    const int64_t size = (int64_t)(bits % (1ULL << 52) + (1ULL << 52));
    const unsigned place = (unsigned)((int)(bits >> 52 & 0x7ff) - 1075 - PGB_EXACT_LEAST_EXPONENT);
    const int64_t sign = 1 - 2 * (int64_t)(bits >> 63); /* a branch would often be mispredicted */
    sum->digits[place / PGB_EXACT_DIGIT_BITS] +=
        __extension__(__int128)(sign * size) * (1LL << place % PGB_EXACT_DIGIT_BITS);
}

void pgb_exact_merge(struct pgb_exact_sum *sum, const struct pgb_exact_sum *more);

/* Returns the double that is nearest to the sum, and subtracts it from the sum. */
double pgb_exact_take(struct pgb_exact_sum *sum);

#endif
