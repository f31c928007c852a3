/* Metrics of one sorted query group. */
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

PGB_INLINE float pgb_ndcg(const struct pgb_group *group, const struct pgb_query_rule *rule)
{
    const double ideal =
        pgb_cumulative_gain(group, PGB_BY_LABEL, rule->depth, rule->exponential_gain);
    const double gain =
        pgb_cumulative_gain(group, PGB_BY_MARGIN, rule->depth, rule->exponential_gain);
    return ideal > 0 ? (float)(gain / ideal) : rule->barren_score;
}

PGB_INLINE float pgb_average_precision(const struct pgb_group *group,
                                       const struct pgb_query_rule *rule)
{
    uint32_t hits = 0;
    double sum = 0;
    for (uint32_t rank = 0; rank < group->count; rank++)
        if (pgb_label_at(group, PGB_BY_MARGIN, rank) > 0) {
            hits++;
            sum += rank < rule->depth ? (double)hits / (rank + 1) : 0;
        }
    return hits ? (float)(sum / (double)pgb_min(hits, rule->depth)) : rule->barren_score;
}

PGB_INLINE float pgb_precision(const struct pgb_group *group, const struct pgb_query_rule *rule)
{
    const uint32_t depth = (uint32_t)pgb_min(rule->depth, group->count);
    float hits = 0;
    for (uint32_t rank = 0; rank < depth; rank++)
        hits += pgb_label_at(group, PGB_BY_MARGIN, rank);
    return hits / (float)depth;
}

/* Of all the group's pairs, the share in which the row at `rank` by label comes first both by label
 * and by margin. Equal margins count half. */
PGB_INLINE float pgb_concordance(const struct pgb_group *group, uint32_t rank)
{
    const float margin = pgb_group_margin(group, *pgb_place_at(group, PGB_BY_LABEL, rank));
    uint32_t halves = 0;
    for (uint32_t below = rank + 1; below < group->count; below++) {
        const float other = pgb_group_margin(group, *pgb_place_at(group, PGB_BY_LABEL, below));
        halves += (margin > other) + (margin >= other);
    }
    return (float)(halves / ((double)group->count * (group->count - 1)));
}

/* The area under precision against recall, or 0 if the group has only one class. */
PGB_INLINE float pgb_query_precision_area(const struct pgb_group *group)
{
    struct pgb_trace trace = {0, 0, 0, 0};
    for (uint32_t rank = 0; rank < group->count;) {
        const uint32_t first = rank;
        double positive = 0;
        do
            positive += pgb_label_at(group, PGB_BY_MARGIN, rank++);
        while (rank < group->count && pgb_margin_at(group, rank) == pgb_margin_at(group, first));
        pgb_trace_step(&trace, positive, rank - first - positive);
    }
    return pgb_trace_has_both(&trace) ? (float)(trace.precision_area / trace.positive) : 0;
}

#endif
