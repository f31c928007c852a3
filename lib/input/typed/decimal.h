/* Decimals: a little-endian signed integer of 4, 8, 16 or 32 bytes, over a power of ten. */
#ifndef PGB_INPUT_TYPED_DECIMAL_H
#define PGB_INPUT_TYPED_DECIMAL_H

#include "input/typed/vector.h"

enum {
    PGB_MAX_DECIMAL_SCALE = 76
};

struct pgb_text pgb_decimal_text(const char *integer, size_t bytes, int scale,
                                 struct pgb_text_room *room);

/* Correctly rounded, as if it were parsed. */
double pgb_decimal_number(const char *integer, size_t bytes, int scale);

#endif
