/* A counter-based random generator, with SplitMix64's mixing function. A draw depends only on the
 * sequence and its index, so a row gets the same draw on any thread or device, in any order. */
#ifndef PGB_MATH_RANDOM_H
#define PGB_MATH_RANDOM_H

#include "base/common.h"

enum pgb_purpose {
    PGB_FOR_SAMPLING = 1,
    PGB_FOR_ROUNDING = 2,
    PGB_FOR_CUTS = 3,
    PGB_FOR_SYNTH = 4,
    PGB_FOR_COLUMNS = 5,
    PGB_FOR_PAIRS = 6,
    PGB_FOR_REFIT = 7,
    PGB_FOR_FOLDS = 8,
    PGB_FOR_DROPOUT = 9,
};

PGB_INLINE uint64_t pgb_random(uint64_t sequence, uint64_t n)
{
    uint64_t x = sequence + (n + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
}

/* Derives an independent sequence from the seed, a purpose and a step (a round or a tree). */
PGB_INLINE uint64_t pgb_random_sequence(uint64_t seed, enum pgb_purpose purpose, uint64_t step)
{
    return pgb_random(pgb_random(pgb_random(seed, 0), (uint64_t)purpose), step);
}

#endif
