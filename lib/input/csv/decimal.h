/* Reads the plainest numbers, such as -12.345, with few branches: most of a table's time goes here.
 */
#ifndef PGB_INPUT_CSV_DECIMAL_H
#define PGB_INPUT_CSV_DECIMAL_H

#include <endian.h>

#include "input/cell.h"

enum {
    PGB_OVERREAD_BYTES = 8, /* that must be readable from the byte after the number */
    PGB_MOST_DIGITS = 19,   /* that always fit in 64 bits */
};

static inline bool pgb_is_digit(char byte)
{
    return (unsigned char)(byte - '0') < 10;
}

/* Appends as many of the next eight bytes as are digits, all at once. */
static inline const char *pgb_take_eight(const char *at, uint64_t *digits)
{
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    const uint64_t each_byte = UINT64_MAX / 0xff;
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ '0' * each_byte;
    const uint64_t above_nine = ((word + (0x80 - 10) * each_byte) | word) & 0x80 * each_byte;
    const unsigned count = (unsigned)(__builtin_ctzll(above_nine >> 1 | (uint64_t)1 << 63) + 1) / 8;
    /* Leading zeros push the other bytes out, and then neighbours merge three times. */
    word = word << (32 - 4 * count) << (32 - 4 * count);
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    word = (word * 10000 + (word >> 32)) & 0xffffffff;
    *digits = *digits * tens[count] + word;
    return at + count;
}

/* Whether an error of a few units in the last place could round the double to another float. */
static inline bool pgb_is_near_tie(double number)
{
    const uint64_t lost = (uint64_t)1 << 29;
    const uint64_t slack = 8;
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return (bits + lost / 2 + slack) % lost <= 2 * slack;
}

/* As pgb_scan_double, but `number` is only near enough to give the same pgb_cell_value. */
static inline const char *pgb_scan_decimal(const char *text, const char *end, char mark,
                                           double *number)
{
    static const double tenths[PGB_MOST_DIGITS + 1] = {
        1,     1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,  1e-8,  1e-9,
        1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-16, 1e-17, 1e-18, 1e-19};
    static const double signs[] = {1, -1};
    const bool negative = *text == '-';
    uint64_t digits = 0;
    const char *at = text + negative;
    for (; pgb_is_digit(*at); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    size_t count = (size_t)(at - text) - negative;
    size_t decimals = 0;
    if (*at == mark) {
        const char *fraction = at + 1;
        for (at = fraction; pgb_is_digit(*at);)
            at = pgb_take_eight(at, &digits);
        decimals = (size_t)(at - fraction);
        count += decimals;
    }
    if (count > 0 && count <= PGB_MOST_DIGITS && *at != 'e' && *at != 'E') {
        *number = (double)digits * tenths[decimals] * signs[negative];
        if (!pgb_is_near_tie(*number))
            return at;
    }
    return pgb_scan_double(text, end, mark, number);
}

#endif
