/* What an objective counts over all the rows, as it must to find an intercept. */
#ifndef PGB_MATH_TALLY_H
#define PGB_MATH_TALLY_H

#include "math/fixed.h"

struct pgb_tally {
    struct pgb_task task;
};

#endif
