/* A run of consecutive rows on the device, stored as parallel per-row arrays called planes. */
#ifndef PGB_MATH_ROWS_H
#define PGB_MATH_ROWS_H

#include "base/field.h"

enum pgb_plane {
    /* These planes are read from the page file. */
    PGB_BINS,    /* the ELLPACK row */
    PGB_LABELS,  /* a uint8_t, a float, or two floats for lower and upper bounds */
    PGB_WEIGHTS, /* one float: the row's weight */
    PGB_OFFSETS, /* the base margins: one float for each output */
    PGB_GROUPS,  /* struct pgb_group_member: the row's place in its query group */
    /* These planes are written by training. */
    PGB_MARGINS,    /* a float for each output, then any that the objective stores */
    PGB_GRADIENTS,  /* a struct pgb_pair for each output of the tree being grown */
    PGB_NODES,      /* 1, 2 or 4 bytes: the row's node in the tree being grown */
    PGB_PRIORITIES, /* uint64_t sampling priority; only a sample has this plane */
    PGB_PLANE_COUNT,
};

#define PGB_PLANE(name) (1U << PGB_##name)
#define PGB_ALL_PLANES (PGB_PLANE(PLANE_COUNT) - 1)
#define PGB_FED_PLANES (PGB_PLANE(MARGINS) - 1)
#define PGB_DATA_PLANES (PGB_PLANE(BINS) | PGB_PLANE(LABELS) | PGB_PLANE(WEIGHTS))

/* A run has at most this many rows, so that kernels can count them in 32 bits. */
#define PGB_MAX_RUN_ROWS ((uint32_t)1 << 31)

/* One row's quantized gradient and hessian. */
struct __attribute__((aligned(8))) pgb_pair {
    int32_t gradient;
    int32_t hessian;
};

struct pgb_rows {
    uint64_t first_row;
    uint32_t count;
    uint32_t stride[PGB_PLANE_COUNT]; /* bytes per row; 0 if the data has no such plane */
    uint8_t *plane[PGB_PLANE_COUNT];  /* device memory; NULL if this pass does not use it */
};

PGB_INLINE uint8_t *pgb_row_at(const struct pgb_rows *rows, int plane, uint32_t row)
{
    return rows->plane[plane] + (size_t)row * rows->stride[plane];
}

PGB_INLINE float pgb_row_label(const struct pgb_rows *rows, uint32_t row)
{
    const uint8_t *label = pgb_row_at(rows, PGB_LABELS, row);
    return rows->stride[PGB_LABELS] == 1 ? (float)*label : *(const float *)label;
}

/* Returns the upper bound of an interval label, which may be infinite, or else the plain label. */
PGB_INLINE float pgb_row_upper_label(const struct pgb_rows *rows, uint32_t row)
{
    return rows->stride[PGB_LABELS] == 2 * sizeof(float)
               ? ((const float *)pgb_row_at(rows, PGB_LABELS, row))[1]
               : pgb_row_label(rows, row);
}

PGB_INLINE struct pgb_group_member pgb_row_member(const struct pgb_rows *rows, uint32_t row)
{
    return ((const struct pgb_group_member *)rows->plane[PGB_GROUPS])[row];
}

PGB_INLINE float pgb_row_weight(const struct pgb_rows *rows, uint32_t row)
{
    return rows->stride[PGB_WEIGHTS] ? ((const float *)rows->plane[PGB_WEIGHTS])[row] : 1;
}

PGB_INLINE float *pgb_row_margins(const struct pgb_rows *rows, uint32_t row)
{
    return (float *)pgb_row_at(rows, PGB_MARGINS, row);
}

PGB_INLINE float *pgb_weights(const struct pgb_rows *rows)
{
    return (float *)rows->plane[PGB_WEIGHTS];
}

PGB_INLINE struct pgb_pair *pgb_pairs(const struct pgb_rows *rows)
{
    return (struct pgb_pair *)rows->plane[PGB_GRADIENTS];
}

/* Returns a row's gradient pair. With vector leaves, one for each further output follows it. */
PGB_INLINE struct pgb_pair *pgb_row_pair(const struct pgb_rows *rows, uint32_t row)
{
    return (struct pgb_pair *)pgb_row_at(rows, PGB_GRADIENTS, row);
}

PGB_INLINE uint32_t pgb_row_node(const struct pgb_rows *rows, uint32_t row)
{
    const uint8_t *nodes = rows->plane[PGB_NODES];
    if (rows->stride[PGB_NODES] == 1)
        return nodes[row];
    return rows->stride[PGB_NODES] == 2 ? ((const uint16_t *)nodes)[row]
                                        : ((const uint32_t *)nodes)[row];
}

PGB_INLINE void pgb_row_set_node(const struct pgb_rows *rows, uint32_t row, uint32_t node)
{
    if (rows->stride[PGB_NODES] == 1)
        rows->plane[PGB_NODES][row] = (uint8_t)node;
    else if (rows->stride[PGB_NODES] == 2)
        ((uint16_t *)rows->plane[PGB_NODES])[row] = (uint16_t)node;
    else
        ((uint32_t *)rows->plane[PGB_NODES])[row] = node;
}

PGB_INLINE uint64_t *pgb_priorities(const struct pgb_rows *rows)
{
    return (uint64_t *)rows->plane[PGB_PRIORITIES];
}

/* Returns a row's number in the whole data set. A sampled row's is packed into its priority. */
PGB_INLINE uint64_t pgb_row_number(const struct pgb_rows *rows, uint32_t row)
{
    if (rows->stride[PGB_PRIORITIES])
        return pgb_priorities(rows)[row] % PGB_MAX_ROWS;
    return rows->first_row + row;
}

/* Returns a view of at most `most` rows, starting at row `first`. */
PGB_INLINE struct pgb_rows pgb_rows_slice(const struct pgb_rows *rows, uint32_t first,
                                          uint64_t most)
{
    struct pgb_rows slice = *rows;
    slice.first_row += first;
    slice.count = (uint32_t)pgb_min(most, rows->count - first);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        if (rows->plane[plane])
            slice.plane[plane] = pgb_row_at(rows, plane, first);
    return slice;
}

#endif
