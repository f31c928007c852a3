/* What is being learned, and what each row keeps for it. */
#ifndef PGB_MATH_TASK_H
#define PGB_MATH_TASK_H

#include "math/rows.h"

enum pgb_objective {
    PGB_SQUARED_ERROR,
    PGB_LOGISTIC,
    PGB_SOFTPROB,
    PGB_OBJECTIVE_COUNT,
};

struct pgb_task {
    enum pgb_objective objective;
    uint32_t outputs;
    /* For derivatives that one row cannot give alone, and any scratch that making them takes. */
    uint32_t stored_floats;
};

struct pgb_derivatives {
    float gradient;
    float hessian;
};

/*     | a margin an output | with several, their log-sum-exp | stored_floats |     */
PGB_INLINE uint32_t pgb_margin_bytes(struct pgb_task task)
{
    return (task.outputs + (task.outputs > 1) + task.stored_floats) * (uint32_t)sizeof(float);
}

/* They start with a gradient and a hessian for each output, before the row's weight. */
PGB_INLINE float *pgb_row_stored(const struct pgb_rows *rows, uint32_t row, struct pgb_task task)
{
    return pgb_row_margins(rows, row) + task.outputs + (task.outputs > 1);
}

#endif
