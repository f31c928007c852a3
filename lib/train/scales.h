/* The scales by which a tree's gradients and hessians become integers. */
#ifndef PGB_TRAIN_SCALES_H
#define PGB_TRAIN_SCALES_H

#include "math/fixed.h"

/* Both are powers of two. */
struct pgb_scales {
    float gradient;
    float hessian;
    bool has_outliers; /* they take some value beyond 2^PGB_OUTLIER_BITS */
};

/* From the counts of all rows, whose values must be finite. A scale gives the largest value
 * PGB_GRADIENT_BITS. With `follows_bulk` it is raised where that would leave most rows too few. */
struct pgb_scales pgb_choose_scales(const struct pgb_magnitudes *magnitudes, bool follows_bulk);

#endif
