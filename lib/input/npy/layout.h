/* What the header of a NumPy .npy file says of its array. */
#ifndef PGB_INPUT_NPY_LAYOUT_H
#define PGB_INPUT_NPY_LAYOUT_H

#include "input/bytes.h"
#include "input/typed/vector.h"

struct pgb_npy_layout {
    size_t header_bytes;
    uint64_t rows;
    uint64_t columns;
    enum pgb_type type;
    size_t value_bytes;
    bool big_endian;
    bool by_column; /* Fortran's order */
};

/* Looks only at the first bytes, and reads none. Refuses anything but a matrix of numbers. */
pgb_status pgb_npy_layout(const struct pgb_bytes *bytes, struct pgb_npy_layout *layout,
                          pgb_error *error);

#endif
