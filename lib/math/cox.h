/* Cox's proportional hazards, with Breslow's rule for ties. A positive label is the time of an
 * event, and any other is minus the time at which the row was censored.
 *
 * The rows at risk at a time are those that last at least as long. A row is summed only at the last
 * event time that it reaches, and the host then accumulates over the times. So the rows need no
 * sorting, and memory depends on the number of times alone. */
#ifndef PGB_MATH_COX_H
#define PGB_MATH_COX_H

#include <float.h>

#include "math/fixed.h"
#include "math/loss.h"

/* Each time has an exact sum of floats: one fixed-point number that spans a float's whole range,
 * with a counter for each digit. The counters' spare bits hold the carries of 2^40 rows. */
enum {
    PGB_RISK_DIGIT_BITS = 24,
    PGB_RISK_DIGITS = PGB_EXPONENTS / PGB_RISK_DIGIT_BITS + 2,
};

enum pgb_risk_step {
    PGB_SUM_EVENTS,            /* adds each event's weight to its time */
    PGB_SUM_RISKS,             /* adds each row's weight times e^margin to its time */
    PGB_STORE_COX_DERIVATIVES, /* uses the hazards, and no counters */
};

/* Sums over the event times up to one of them, where D is the weight of a time's events and R the
 * total risk of the rows that reach it. */
struct pgb_cumulative_hazard {
    double first;  /* of D / R */
    double second; /* of D / R^2 */
};

struct pgb_risk_job {
    enum pgb_risk_step step;
    uint32_t time_count;
    const float *times; /* ascending */
    const struct pgb_cumulative_hazard *hazards;
};

/* Returns how many of the event times are at most `time`. */
PGB_INLINE uint32_t pgb_times_reached(const struct pgb_risk_job *job, float time)
{
    uint32_t low = 0;
    for (uint32_t high = job->time_count; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (job->times[middle] <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

PGB_INLINE void pgb_add_to_digits(uint64_t *digits, float term)
{
    const uint32_t exponent = pgb_exponent_of(term);
    const uint64_t shifted = (uint64_t)pgb_significand_of(term) << exponent % PGB_RISK_DIGIT_BITS;
    digits += exponent / PGB_RISK_DIGIT_BITS;
    pgb_atomic_add(&digits[0], shifted % (1U << PGB_RISK_DIGIT_BITS));
    pgb_atomic_add(&digits[1], shifted >> PGB_RISK_DIGIT_BITS);
}

static inline double pgb_sum_of_digits(const uint64_t digits[PGB_RISK_DIGITS])
{
    double sum = 0;
    double unit = 0x1p-150; /* of a significand's last bit at the biased exponent 0 */
    for (int digit = 0; digit < PGB_RISK_DIGITS; digit++) {
        sum += (double)digits[digit] * unit;
        unit *= 1U << PGB_RISK_DIGIT_BITS;
    }
    return sum;
}

/* Returns a row's derivatives before they are multiplied by its weight. `risk` is e^margin. */
PGB_INLINE struct pgb_derivatives pgb_cox_derivatives(struct pgb_cumulative_hazard hazard,
                                                      double risk, float weight, bool is_event)
{
    const double expected = risk * hazard.first;
    const double hessian = expected - weight * risk * risk * hazard.second;
    return pgb_derivatives_of(
        pgb_at_most((float)(expected - is_event), FLT_MAX),
        pgb_at_most(pgb_at_least((float)hessian, PGB_SMALLEST_HESSIAN), FLT_MAX));
}

/* `counters` has PGB_RISK_DIGITS for each time. */
PGB_INLINE void pgb_row_risk_step(const struct pgb_rows *rows, uint32_t row,
                                  const struct pgb_risk_job *job, uint64_t *counters)
{
    const float label = pgb_row_label(rows, row);
    const float weight = pgb_row_weight(rows, row);
    const uint32_t reached = pgb_times_reached(job, fabsf(label));
    const float risk = job->step == PGB_SUM_EVENTS ? 1 : pgb_exp(pgb_row_margins(rows, row)[0]);
    if (job->step == PGB_STORE_COX_DERIVATIVES) {
        struct pgb_cumulative_hazard hazard = {0, 0};
        if (reached > 0)
            hazard = job->hazards[reached - 1];
        const struct pgb_derivatives d = pgb_cox_derivatives(hazard, risk, weight, label > 0);
        pgb_row_margins(rows, row)[1] = d.gradient; /* the stored floats of a single output */
        pgb_row_margins(rows, row)[2] = d.hessian;
    } else if (reached > 0 && weight > 0 && (job->step == PGB_SUM_RISKS || label > 0)) {
        pgb_add_to_digits(counters + (size_t)(reached - 1) * PGB_RISK_DIGITS,
                          pgb_at_most(pgb_at_least(weight * risk, FLT_MIN), FLT_MAX));
    }
}

#endif
