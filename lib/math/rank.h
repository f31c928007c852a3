/* LambdaMART: derivatives from the pairs of rows in a query group. */
#ifndef PGB_MATH_RANK_H
#define PGB_MATH_RANK_H

#include "math/loss.h"

struct pgb_ranking {
    struct pgb_task task;
};

#endif
