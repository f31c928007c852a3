/* The curves behind auc and aucpr. Rows are counted in bins by their scores, and the rows of a bin
 * count as tied. score/curves.c chooses the bins. */
#ifndef PGB_MATH_CURVE_H
#define PGB_MATH_CURVE_H

#include "math/group.h"
#include "math/loss.h"

/* Each is a maximum, and starts at 0. */
enum {
    PGB_GREATEST_ORDINAL,
    PGB_LEAST_ORDINAL, /* with its bits inverted */
    PGB_EXTENT_COUNTERS,
};

/* Bins of equal width along an axis. The two factors are powers of two, so nothing is rounded. */
struct pgb_grid {
    double bins_a_unit;
    double first_bin; /* counted from the axis's 0 */
    uint32_t bins;    /* an output */
    double counts_a_weight;
};

/* A row's place in one output's curve. */
struct pgb_mark {
    size_t counter; /* of its bin's positive rows; the negative ones' is next */
    uint64_t positive;
    uint64_t negative;
};

/* What rows are ordered by. For a class it is the log odds, which spread probabilities near 0 and
 * near 1 over as many bins as those between. */
PGB_INLINE float pgb_curve_score(const struct pgb_task *task, const float *margins, uint32_t output)
{
    if (task->outputs == 1)
        return task->objective == PGB_HINGE ? pgb_prediction_of(PGB_HINGE, margins[0]) : margins[0];
    const float log_chance = margins[output] - margins[task->outputs];
    return log_chance - pgb_log(pgb_at_least(1 - pgb_exp(log_chance), 0x1p-25F));
}

/* The axis is the score up to 16 either way, and then has a unit for each doubling, so that a few
 * huge scores cannot crowd the others into one bin. */
PGB_INLINE double pgb_curve_position(float score)
{
    const uint32_t magnitude = pgb_float_bits(score) & INT32_MAX;
    const uint32_t knee = pgb_float_bits(16);
    const double distance = magnitude <= knee ? fabsf(score) : 16 + (magnitude - knee) * 0x1p-23;
    return pgb_float_bits(score) >> 31 ? -distance : distance;
}

/* Rounds down a number of bins. */
PGB_INLINE double pgb_whole_bins(double bins)
{
    const double whole = (double)(int64_t)bins;
    return whole > bins ? whole - 1 : whole;
}

PGB_INLINE void pgb_widen_extent(const struct pgb_rows *rows, uint32_t row,
                                 const struct pgb_task *task, uint32_t extent[PGB_EXTENT_COUNTERS])
{
    for (uint32_t output = 0; output < task->outputs; output++) {
        const uint32_t ordinal =
            pgb_ordinal_of(pgb_curve_score(task, pgb_row_margins(rows, row), output));
        extent[PGB_GREATEST_ORDINAL] = (uint32_t)pgb_max(extent[PGB_GREATEST_ORDINAL], ordinal);
        extent[PGB_LEAST_ORDINAL] = (uint32_t)pgb_max(extent[PGB_LEAST_ORDINAL], ~ordinal);
    }
}

/* The grid must cover the row. A label between 0 and 1 splits its weight. */
PGB_INLINE struct pgb_mark pgb_row_mark(const struct pgb_rows *rows, uint32_t row,
                                        const struct pgb_task *task, const struct pgb_grid *grid,
                                        uint32_t output)
{
    const float score = pgb_curve_score(task, pgb_row_margins(rows, row), output);
    const double bin =
        pgb_whole_bins(pgb_curve_position(score) * grid->bins_a_unit) - grid->first_bin;
    const float label = pgb_row_label(rows, row);
    const double truth = task->outputs == 1 ? label : (float)(label == (float)output);
    const double counts = pgb_row_weight(rows, row) * grid->counts_a_weight;
    struct pgb_mark mark;
    mark.counter = 2 * ((size_t)output * grid->bins + (size_t)bin);
    mark.positive = (uint64_t)(counts * truth);
    mark.negative = (uint64_t)(counts * (1 - truth));
    return mark;
}

/* Both curves, as far as they have been followed from the greatest score down. The areas are in
 * units of weight. */
struct pgb_trace {
    double positive;
    double negative;
    double roc_area;
    double precision_area;
};

/* Adds rows that tie. Through them both classes grow evenly, so precision moves along a hyperbola
 * from its last value towards theirs (Keilwagen, Grosse and Grau 2014). */
PGB_INLINE void pgb_trace_step(struct pgb_trace *trace, double positive, double negative)
{
    const double before = trace->positive + trace->negative;
    if (positive > 0) {
        double precision = positive / (positive + negative);
        if (before > 0) {
            const float growth = (float)((positive + negative) / before);
            precision += (trace->positive / before - precision) * pgb_log1p(growth) / growth;
        }
        trace->precision_area += positive * precision;
    }
    trace->roc_area += negative * (trace->positive + positive / 2);
    trace->positive += positive;
    trace->negative += negative;
}

PGB_INLINE bool pgb_trace_has_both(const struct pgb_trace *trace)
{
    return trace->positive > 0 && trace->negative > 0;
}

#endif
