/* A counter-based generator: draw n of a sequence is a pure function of the two, so a row's luck
 * does not depend on who visits it, or when. The mixing function is SplitMix64's. */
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
};

PGB_INLINE uint64_t pgb_random(uint64_t sequence, uint64_t n)
{
    uint64_t x = sequence + (n + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
}

/* Names the sequence for one purpose and one step of it, such as a round or a tree. */
PGB_INLINE uint64_t pgb_random_sequence(uint64_t seed, enum pgb_purpose purpose, uint64_t step)
{
    return pgb_random(pgb_random(pgb_random(seed, 0), (uint64_t)purpose), step);
}

/* Picks rows by their draw alone, so the pick can be made without reading them. Zeroed, it passes
 * every row. */
struct pgb_sieve {
    uint64_t sequence;
    uint64_t stopped; /* how many of the highest draws do not pass */
};

PGB_INLINE bool pgb_sieve_passes(struct pgb_sieve sieve, uint64_t row_number)
{
    return sieve.stopped == 0 || ~pgb_random(sieve.sequence, row_number) >= sieve.stopped;
}

#endif
