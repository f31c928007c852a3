/* What one cell of text means. */
#ifndef PGB_INPUT_CELL_H
#define PGB_INPUT_CELL_H

#include "base/common.h"

enum pgb_cell_kind {
    PGB_CELL_NUMBER,
    PGB_CELL_MISSING,
    PGB_CELL_INFINITE, /* or too large for a float */
    PGB_CELL_TEXT,
};

/* `value` is NaN unless the cell is a number. */
enum pgb_cell_kind pgb_read_cell(const char *text, size_t length, float *value);

#endif
