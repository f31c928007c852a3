/* The ROC and precision-recall curves, for auc and aucpr. Rows are counted in a histogram of their
 * scores, and rows in the same bin are treated as tied. metric/curves.c chooses the bins. */
#ifndef PGB_MATH_CURVE_H
#define PGB_MATH_CURVE_H

#include "math/loss.h"

/* Counters that track the range of the scores, as pgb_ordinal_of values. Each starts at 0 and is
 * updated by taking a maximum. */
enum {
    PGB_GREATEST_ORDINAL,
    PGB_LEAST_ORDINAL, /* stored inverted, so that a maximum finds the smallest score */
    PGB_EXTENT_COUNTERS,
};

/* The equal-width bins of a score histogram. Both factors are powers of two, to avoid rounding. */
struct pgb_grid {
    double bins_per_unit;     /* bins for each unit of pgb_curve_position */
    double first_bin;         /* index of the first bin, where bin 0 starts at position 0 */
    uint32_t bins;            /* for each output */
    double counts_per_weight; /* converts a row's weight to an integer count */
};

/* What one row adds to one output's score histogram. */
struct pgb_curve_entry {
    size_t counter; /* index of the bin's positive counter; the negative counter follows it */
    uint64_t positive;
    uint64_t negative;
};

/* Maps a float to an integer that sorts the same way. -0 and +0 map to the same integer, and NaNs
 * get a fixed position, so comparisons are always consistent. */
PGB_INLINE uint32_t pgb_ordinal_of(float value)
{
    const uint32_t magnitude = pgb_float_bits(value) & INT32_MAX;
    return pgb_float_bits(value) >> 31 ? 0x80000000U - magnitude : 0x80000000U + magnitude;
}

/* Returns the score by which a curve orders the rows. For one class of several it is the log odds,
 * which give probabilities near 0 and 1 as many bins as those in between. */
PGB_INLINE float pgb_curve_score(const struct pgb_objective *objective, const float *margins,
                                 uint32_t output)
{
    if (objective->outputs == 1)
        return objective->link == PGB_SIGN_LINK ? pgb_prediction_of(PGB_SIGN_LINK, margins[0])
                                                : margins[0];
    const float log_probability = margins[output] - margins[objective->outputs];
    return log_probability - pgb_log(pgb_at_least(1 - pgb_exp(log_probability), 0x1p-25F));
}

/* Maps a score to the histogram's axis, which is linear from -16 to 16 and adds one unit for each
 * doubling beyond. A few huge scores therefore cannot squeeze all the others into one bin. */
PGB_INLINE double pgb_curve_position(float score)
{
    const uint32_t magnitude = pgb_float_bits(score) & INT32_MAX;
    const uint32_t knee = pgb_float_bits(16);
    const double distance = magnitude <= knee ? fabsf(score) : 16 + (magnitude - knee) * 0x1p-23;
    return pgb_float_bits(score) >> 31 ? -distance : distance;
}

PGB_INLINE double pgb_floor_bins(double bins)
{
    const double whole = (double)(int64_t)bins;
    return whole > bins ? whole - 1 : whole;
}

PGB_INLINE void pgb_widen_extent(const struct pgb_rows *rows, uint32_t row,
                                 const struct pgb_objective *objective,
                                 uint32_t extent[PGB_EXTENT_COUNTERS])
{
    for (uint32_t output = 0; output < objective->outputs; output++) {
        const uint32_t ordinal =
            pgb_ordinal_of(pgb_curve_score(objective, pgb_row_margins(rows, row), output));
        extent[PGB_GREATEST_ORDINAL] = (uint32_t)pgb_max(extent[PGB_GREATEST_ORDINAL], ordinal);
        extent[PGB_LEAST_ORDINAL] = (uint32_t)pgb_max(extent[PGB_LEAST_ORDINAL], ~ordinal);
    }
}

/* Returns a row's bin, and its weight as positive and negative counts. A label between 0 and 1
 * splits the weight between the two. The row's score must lie within the grid. */
PGB_INLINE struct pgb_curve_entry pgb_row_curve_entry(const struct pgb_rows *rows, uint32_t row,
                                                      const struct pgb_objective *objective,
                                                      const struct pgb_grid *grid, uint32_t output)
{
    const float score = pgb_curve_score(objective, pgb_row_margins(rows, row), output);
    const double bin =
        pgb_floor_bins(pgb_curve_position(score) * grid->bins_per_unit) - grid->first_bin;
    const float label = pgb_row_label(rows, row);
    const double truth = objective->outputs == 1 ? label : (float)(label == (float)output);
    const double counts = pgb_row_weight(rows, row) * grid->counts_per_weight;
    struct pgb_curve_entry entry;
    entry.counter = 2 * ((size_t)output * grid->bins + (size_t)bin);
    entry.positive = (uint64_t)(counts * truth);
    entry.negative = (uint64_t)(counts * (1 - truth));
    return entry;
}

/* Running totals for the ROC and precision-recall curves, built from the highest score down.
 * `positive` and `negative` are the weights seen so far, and the areas are not yet normalised. */
struct pgb_curve_totals {
    double positive;
    double negative;
    double roc_area;
    double precision_area;
};

/* Extends both curves by a set of tied rows, given their positive and negative weights. Within a
 * tie both classes grow at constant rates, so precision follows a hyperbola, whose area is added
 * exactly (Keilwagen, Grosse and Grau 2014). */
PGB_INLINE void pgb_extend_curves(struct pgb_curve_totals *totals, double positive, double negative)
{
    const double before = totals->positive + totals->negative;
    if (positive > 0) {
        double precision = positive / (positive + negative);
        if (before > 0) {
            const float growth = (float)((positive + negative) / before);
            precision += (totals->positive / before - precision) * pgb_log1p(growth) / growth;
        }
        totals->precision_area += positive * precision;
    }
    totals->roc_area += negative * (totals->positive + positive / 2);
    totals->positive += positive;
    totals->negative += negative;
}

#endif
