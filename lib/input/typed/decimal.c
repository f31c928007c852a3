/* Long division for a decimal's digits, and one exact division for its value where that will do. */
#include "input/typed/decimal.h"

#include <stdio.h>

struct magnitude {
    uint32_t limbs[8]; /* the lowest first */
    size_t count;      /* up to the highest that is not 0 */
    bool negative;
};

static void shorten(struct magnitude *magnitude)
{
    while (magnitude->count > 0 && magnitude->limbs[magnitude->count - 1] == 0)
        magnitude->count--;
}

static struct magnitude magnitude_of(const char *integer, size_t bytes)
{
    struct magnitude magnitude = {.count = bytes / sizeof(uint32_t),
                                  .negative = (int8_t)integer[bytes - 1] < 0};
    memcpy(magnitude.limbs, integer, bytes);
    bool carry = true;
    for (size_t i = 0; magnitude.negative && i < magnitude.count; i++) {
        magnitude.limbs[i] = ~magnitude.limbs[i] + carry;
        carry &= magnitude.limbs[i] == 0;
    }
    shorten(&magnitude);
    return magnitude;
}

static char take_last_digit(struct magnitude *magnitude)
{
    uint64_t rest = 0;
    for (size_t i = magnitude->count; i-- > 0; rest %= 10) {
        rest = rest << 32 | magnitude->limbs[i];
        magnitude->limbs[i] = (uint32_t)(rest / 10);
    }
    shorten(magnitude);
    return (char)('0' + rest);
}

struct pgb_text pgb_decimal_text(const char *integer, size_t bytes, int scale,
                                 struct pgb_text_room *room)
{
    struct magnitude magnitude = magnitude_of(integer, bytes);
    char *start = room->text + sizeof room->text - sizeof "e76";
    const char *end = start + (scale < 0 ? snprintf(start, sizeof "e76", "e%d", -scale % 100) : 0);
    for (int place = 0; place == 0 || place <= scale || magnitude.count > 0; place++) {
        if (place == scale && scale > 0)
            *--start = '.';
        *--start = take_last_digit(&magnitude);
    }
    if (magnitude.negative)
        *--start = '-';
    return (struct pgb_text){start, (size_t)(end - start)};
}

double pgb_decimal_number(const char *integer, size_t bytes, int scale)
{
    /* These are exact, and so is an integer below 2^53. */
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const struct magnitude magnitude = magnitude_of(integer, bytes);
    double number = magnitude.limbs[1] * 0x1p32 + magnitude.limbs[0];
    if (magnitude.count <= 2 && number < 0x1p53 && (size_t)scale < PGB_COUNT_OF(powers))
        return (magnitude.negative ? -number : number) / powers[scale];
    struct pgb_text_room room;
    const struct pgb_text text = pgb_decimal_text(integer, bytes, scale, &room);
    pgb_parse_double(text.bytes, text.length, &number);
    return number;
}
