/* Metrics of one sorted query group. Rows with equal margins are tied, and a metric is its mean
 * over all of their orders (McSherry and Najork 2008), so the order of the data does not count. */
#ifndef PGB_MATH_QUERY_H
#define PGB_MATH_QUERY_H

#include "math/curve.h"
#include "math/group.h"

/* A run of any length is scored in fixed memory, a window of it at a time. A window has the groups
 * that start in its first PGB_WINDOW_STARTS rows, and enough more rows for the last to end. */
enum {
    PGB_WINDOW_STARTS = 1 << 16,
    PGB_WINDOW_ROWS = PGB_WINDOW_STARTS + UINT16_MAX,
};

struct pgb_window {
    uint16_t *places; /* PGB_ORDER_COUNT a row */
    uint32_t orders;  /* that the metrics need */
};

struct pgb_query_rule {
    uint32_t depth;     /* the ranks that count */
    float barren_score; /* of a query with no relevant row */
    bool exponential_gain;
};

PGB_INLINE bool pgb_window_has(const struct pgb_rows *rows, uint32_t row)
{
    const uint32_t place = pgb_row_member(rows, row).place;
    return place <= row && row - place < PGB_WINDOW_STARTS;
}

PGB_INLINE struct pgb_group pgb_window_group(const struct pgb_window *window,
                                             const struct pgb_rows *rows, uint32_t row)
{
    return pgb_group_of(rows, row, window->places, PGB_ORDER_COUNT * sizeof(uint16_t));
}

/* The ranks from `first` up to `end`, whose rows have one margin. */
struct pgb_tie {
    uint32_t first;
    uint32_t end;
    double gain; /* of all of them */
};

PGB_INLINE struct pgb_tie pgb_tie_at(const struct pgb_group *group, uint32_t rank, bool exponential)
{
    struct pgb_tie tie = {rank, rank, 0};
    do
        tie.gain += pgb_gain(pgb_label_at(group, PGB_BY_MARGIN, tie.end++), exponential);
    while (tie.end < group->count && pgb_margin_at(group, tie.end) == pgb_margin_at(group, rank));
    return tie;
}

/* The gain expected in the ranks that count, each discounted or not. */
PGB_INLINE double pgb_expected_gain(const struct pgb_group *group, uint32_t depth, bool exponential,
                                    bool discounted)
{
    double sum = 0;
    for (uint32_t rank = 0; rank < depth && rank < group->count;) {
        const struct pgb_tie tie = pgb_tie_at(group, rank, exponential);
        const double mean = tie.gain / (tie.end - tie.first);
        for (; rank < depth && rank < tie.end; rank++)
            sum += discounted ? mean * pgb_discount(rank) : mean;
    }
    return sum;
}

PGB_INLINE float pgb_ndcg(const struct pgb_group *group, const struct pgb_query_rule *rule)
{
    const double ideal =
        pgb_cumulative_gain(group, PGB_BY_LABEL, rule->depth, rule->exponential_gain);
    const double gain = pgb_expected_gain(group, rule->depth, rule->exponential_gain, true);
    return ideal > 0 ? (float)(gain / ideal) : rule->barren_score;
}

/* Labels are 0 or 1, so a tie's gain counts its relevant rows. Where one of those has a rank, each
 * rank above it in the tie has an equal part of the others. */
PGB_INLINE float pgb_average_precision(const struct pgb_group *group,
                                       const struct pgb_query_rule *rule)
{
    double hits = 0;
    double sum = 0;
    for (uint32_t first = 0; first < group->count;) {
        const struct pgb_tie tie = pgb_tie_at(group, first, false);
        const uint32_t size = tie.end - first;
        const double others_a_rank = size > 1 ? (tie.gain - 1) / (size - 1) : 0;
        for (uint32_t rank = first; tie.gain > 0 && rank < tie.end && rank < rule->depth; rank++)
            sum += tie.gain / size * (hits + 1 + (rank - first) * others_a_rank) / (rank + 1);
        hits += tie.gain;
        first = tie.end;
    }
    return hits > 0 ? (float)(sum / (hits < rule->depth ? hits : rule->depth)) : rule->barren_score;
}

PGB_INLINE float pgb_precision(const struct pgb_group *group, const struct pgb_query_rule *rule)
{
    const uint32_t depth = (uint32_t)pgb_min(rule->depth, group->count);
    return (float)(pgb_expected_gain(group, depth, false, false) / depth);
}

PGB_INLINE bool pgb_has_unequal_labels(const struct pgb_group *group)
{
    return pgb_label_at(group, PGB_BY_LABEL, 0) >
           pgb_label_at(group, PGB_BY_LABEL, group->count - 1);
}

/* Of the group's pairs with different labels, the share in which the row at `rank` by label has
 * both the greater label and the greater margin. Equal margins count half. */
PGB_INLINE double pgb_concordance(const struct pgb_group *group, uint32_t rank)
{
    const uint32_t own = *pgb_place_at(group, PGB_BY_LABEL, rank);
    const float margin = pgb_group_margin(group, own);
    const float label = pgb_group_label(group, own);
    uint32_t halves = 0;
    uint32_t pairs = 0;
    uint32_t greater = 0; /* rows whose labels are above that of row `other` */
    for (uint32_t other = 1; other < group->count; other++) {
        const uint32_t place = *pgb_place_at(group, PGB_BY_LABEL, other);
        const float other_label = pgb_group_label(group, place);
        const float other_margin = pgb_group_margin(group, place);
        greater = other_label < pgb_label_at(group, PGB_BY_LABEL, other - 1) ? other : greater;
        pairs += greater;
        halves += other_label < label ? (margin > other_margin) + (margin >= other_margin) : 0;
    }
    return halves / (2.0 * pairs);
}

/* The area under precision against recall, or 0 if the group has only one class. */
PGB_INLINE float pgb_query_precision_area(const struct pgb_group *group)
{
    struct pgb_trace trace = {0, 0, 0, 0};
    for (uint32_t rank = 0; rank < group->count;) {
        const struct pgb_tie tie = pgb_tie_at(group, rank, false);
        pgb_trace_step(&trace, tie.gain, tie.end - tie.first - tie.gain);
        rank = tie.end;
    }
    return pgb_trace_has_both(&trace) ? (float)(trace.precision_area / trace.positive) : 0;
}

#endif
