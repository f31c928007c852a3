/* Sizes and arithmetic that every layer uses, in a form that C and CUDA both compile. */
#ifndef PGB_BASE_COMMON_H
#define PGB_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define PGB_INLINE static inline __host__ __device__
#else
#define PGB_INLINE static inline
#endif

#define PGB_KIB ((uint64_t)1 << 10)
#define PGB_MIB ((uint64_t)1 << 20)
#define PGB_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    /* The alignment that O_DIRECT asks of addresses, offsets and lengths. */
    PGB_SECTOR_BYTES = 4096,
    /* Row indices fit in this many bits, so that sums of 23-bit gradients stay within 2^62. */
    PGB_ROW_BITS = 39,
    PGB_MAX_COLUMNS = 1 << 20,
    PGB_MAX_OUTPUTS = 1 << 16,
};

#define PGB_MAX_ROWS ((uint64_t)1 << PGB_ROW_BITS)

PGB_INLINE uint64_t pgb_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

PGB_INLINE uint64_t pgb_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

PGB_INLINE uint64_t pgb_clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return pgb_min(pgb_max(value, low), high);
}

/* Adds to a counter in device memory, which other threads may be adding to. */
PGB_INLINE void pgb_atomic_add(uint64_t *counter, uint64_t amount)
{
#ifdef __CUDA_ARCH__
    atomicAdd((unsigned long long *)counter, (unsigned long long)amount);
#else
    __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
#endif
}

PGB_INLINE uint64_t pgb_divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

PGB_INLINE uint64_t pgb_round_up(uint64_t value, uint64_t unit)
{
    return pgb_divide_up(value, unit) * unit;
}

/* Copies the struct `whole` into a caller's public struct, whose first member is its size. At most
 * that many bytes are written, so callers built against an older release work. */
#define PGB_FILL_SIZED(target, whole)                                                              \
    do {                                                                                           \
        (whole).size = pgb_min((target)->size, sizeof(whole));                                     \
        memcpy(target, &(whole), (whole).size);                                                    \
    } while (0)

#endif
