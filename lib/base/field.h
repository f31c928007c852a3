/* Where a feature lives in an ELLPACK row.
 *
 *     byte   0       1       2       3
 *          | 8 bit | 8 bit | 4 | 4 |2|1|1|pad|     widest first, so no field crosses a byte
 *
 * A field holds a code: the value's bin, or `bins` for a missing value. */
#ifndef PGB_BASE_FIELD_H
#define PGB_BASE_FIELD_H

#include "base/common.h"

enum {
    PGB_BYTE_VALUES = 256
};

struct pgb_field {
    uint32_t first_bit;
    uint16_t bins;
    uint8_t bits;        /* 1, 2, 4 or 8 */
    uint8_t has_missing; /* if not, the missing code need not fit */
};

PGB_INLINE uint32_t pgb_read_code(const uint8_t *row, uint32_t first_bit, uint32_t bits)
{
    return (uint32_t)row[first_bit / 8] >> first_bit % 8 & ((1U << bits) - 1);
}

#endif
