/* NumPy's .npy files, as tables with no header. */
#ifndef PGB_INPUT_NPY_NPY_H
#define PGB_INPUT_NPY_NPY_H

#include "input/table.h"

bool pgb_is_npy(const struct pgb_bytes *bytes);
pgb_read_fn pgb_read_npy;

#endif
