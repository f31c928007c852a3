/* Query groups for ranking: sorting a group's rows, and the metrics of a sorted group.
 *
 * Rows with equal margins are tied. A metric is averaged over every order of the tied rows
 * (McSherry and Najork 2008), so its value does not depend on the order of the data. */
#ifndef PGB_MATH_QUERY_H
#define PGB_MATH_QUERY_H

#include "math/curve.h"

/* The orders in which a group is sorted. Both are descending, and keep equal rows in data order. */
enum pgb_order {
    PGB_BY_MARGIN,
    PGB_BY_LABEL,
    PGB_ORDER_COUNT,
};

/* The rows of one query. A row's "place" is its index in the group, and its "rank" is its index in
 * a sorted order. */
struct pgb_group {
    const struct pgb_rows *rows;
    uint32_t first;
    uint32_t count;
    uint8_t *places;      /* for each rank and each order, the place of that row, as a uint16_t */
    uint32_t rank_stride; /* bytes from one rank's entry in `places` to the next */
};

/* Returns the query group that contains `row`. `places` has an entry for every row in `rows`. */
PGB_INLINE struct pgb_group pgb_group_of(const struct pgb_rows *rows, uint32_t row, void *places,
                                         uint32_t rank_stride)
{
    const struct pgb_group_member member = pgb_row_member(rows, row);
    struct pgb_group group;
    group.rows = rows;
    group.first = row - member.place;
    group.count = member.group_rows;
    group.places = (uint8_t *)places + (size_t)group.first * rank_stride;
    group.rank_stride = rank_stride;
    return group;
}

PGB_INLINE float pgb_group_margin(const struct pgb_group *group, uint32_t place)
{
    return *pgb_row_margins(group->rows, group->first + place);
}

PGB_INLINE float pgb_group_label(const struct pgb_group *group, uint32_t place)
{
    return pgb_row_label(group->rows, group->first + place);
}

PGB_INLINE uint16_t *pgb_place_at(const struct pgb_group *group, enum pgb_order order,
                                  uint32_t rank)
{
    return (uint16_t *)(group->places + (size_t)rank * group->rank_stride) + order;
}

PGB_INLINE float pgb_label_at(const struct pgb_group *group, enum pgb_order order, uint32_t rank)
{
    return pgb_group_label(group, *pgb_place_at(group, order, rank));
}

PGB_INLINE float pgb_margin_at(const struct pgb_group *group, uint32_t rank)
{
    return pgb_group_margin(group, *pgb_place_at(group, PGB_BY_MARGIN, rank));
}

/* Returns a row's sort key, where a smaller key ranks first. The key includes the row's place, so
 * keys are unique and every sorting algorithm gives the same order. */
PGB_INLINE uint64_t pgb_order_key(const struct pgb_group *group, enum pgb_order order,
                                  uint32_t place)
{
    const float value =
        order == PGB_BY_MARGIN ? pgb_group_margin(group, place) : pgb_group_label(group, place);
    return (uint64_t)~pgb_ordinal_of(value) << 16 | place;
}

/* Puts one row into the first `orders` sorted orders, by counting the rows that come before it.
 * Calling this for every row, in parallel, sorts the group. */
PGB_INLINE void pgb_sort_row(const struct pgb_group *group, uint32_t orders, uint32_t place)
{
    for (uint32_t order = 0; order < orders; order++) {
        const uint64_t key = pgb_order_key(group, (enum pgb_order)order, place);
        uint32_t rank = 0;
        for (uint32_t other = 0; other < group->count; other++)
            rank += pgb_order_key(group, (enum pgb_order)order, other) < key;
        *pgb_place_at(group, (enum pgb_order)order, rank) = (uint16_t)place;
    }
}

/* Returns NDCG's gain. The exponential gain, 2^label - 1, needs a whole label from 0 to 31. */
PGB_INLINE float pgb_gain(float label, bool exponential)
{
    return exponential ? pgb_power_of_two((int32_t)label) - 1 : label;
}

PGB_INLINE float pgb_discount(uint32_t rank)
{
    return pgb_log(2) / pgb_log((float)(rank + 2));
}

/* Returns the DCG of the top `depth` ranks in `order`. PGB_BY_LABEL gives the ideal DCG. */
PGB_INLINE double pgb_cumulative_gain(const struct pgb_group *group, enum pgb_order order,
                                      uint32_t depth, bool exponential)
{
    double sum = 0;
    for (uint32_t rank = 0; rank < depth && rank < group->count; rank++)
        sum += (double)pgb_gain(pgb_label_at(group, order, rank), exponential) * pgb_discount(rank);
    return sum;
}

/* Rows are scored in overlapping windows, so that sorting needs a fixed amount of memory. A window
 * scores the groups that start in its first PGB_WINDOW_STARTS rows, and has enough extra rows for
 * the largest possible group to end. */
enum {
    PGB_WINDOW_STARTS = 1 << 16,
    PGB_WINDOW_ROWS = PGB_WINDOW_STARTS + UINT16_MAX,
};

struct pgb_window {
    uint16_t *places; /* the groups' sorted orders: PGB_ORDER_COUNT entries for each row */
    uint32_t orders;  /* how many orders to sort: 1 for by margin only, 2 for by label as well */
};

struct pgb_query_rule {
    uint32_t depth;          /* only this many top ranks are scored: the K of "ndcg@K" */
    float no_relevant_score; /* the score of a query that has no relevant row */
    bool exponential_gain;
};

/* Returns whether the window `rows` scores the group that contains `row`. */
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

/* A run of rows with equal margins, from rank `first` up to but not including `end`. */
struct pgb_tie {
    uint32_t first;
    uint32_t end;
    double gain; /* the sum of the rows' gains */
};

PGB_INLINE struct pgb_tie pgb_tie_at(const struct pgb_group *group, uint32_t rank, bool exponential)
{
    struct pgb_tie tie = {rank, rank, 0};
    do
        tie.gain += pgb_gain(pgb_label_at(group, PGB_BY_MARGIN, tie.end++), exponential);
    while (tie.end < group->count && pgb_margin_at(group, tie.end) == pgb_margin_at(group, rank));
    return tie;
}

/* Returns the total gain of the top `depth` ranks, optionally discounted. Each tied row counts with
 * the mean gain of its tie. */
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
    return ideal > 0 ? (float)(gain / ideal) : rule->no_relevant_score;
}

/* Returns a query's average precision, averaged over the orders of tied rows. Labels are 0 or 1, so
 * a tie's gain is its number of relevant rows. When one of them is at a given rank, the others are
 * spread evenly over the tie's remaining ranks. */
PGB_INLINE float pgb_average_precision(const struct pgb_group *group,
                                       const struct pgb_query_rule *rule)
{
    double hits = 0;
    double sum = 0;
    for (uint32_t first = 0; first < group->count;) {
        const struct pgb_tie tie = pgb_tie_at(group, first, false);
        const uint32_t size = tie.end - first;
        const double others_per_rank = size > 1 ? (tie.gain - 1) / (size - 1) : 0;
        for (uint32_t rank = first; tie.gain > 0 && rank < tie.end && rank < rule->depth; rank++)
            sum += tie.gain / size * (hits + 1 + (rank - first) * others_per_rank) / (rank + 1);
        hits += tie.gain;
        first = tie.end;
    }
    return hits > 0 ? (float)(sum / (hits < rule->depth ? hits : rule->depth))
                    : rule->no_relevant_score;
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

/* Returns one row's part of the query's AUC: the number of pairs in which it has both the greater
 * label and the greater margin, divided by the number of all pairs with different labels. Equal
 * margins count half. `rank` is the row's rank by label. */
PGB_INLINE double pgb_concordance(const struct pgb_group *group, uint32_t rank)
{
    const uint32_t own = *pgb_place_at(group, PGB_BY_LABEL, rank);
    const float margin = pgb_group_margin(group, own);
    const float label = pgb_group_label(group, own);
    uint32_t halves = 0;
    uint32_t pairs = 0;
    uint32_t greater = 0; /* how many rows have a greater label than row `other` */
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

/* Returns the area under a query's precision-recall curve, or 0 if the query has only one class. */
PGB_INLINE float pgb_query_precision_area(const struct pgb_group *group)
{
    struct pgb_curve_totals totals = {0, 0, 0, 0};
    for (uint32_t rank = 0; rank < group->count;) {
        const struct pgb_tie tie = pgb_tie_at(group, rank, false);
        pgb_extend_curves(&totals, tie.gain, tie.end - tie.first - tie.gain);
        rank = tie.end;
    }
    return totals.positive > 0 && totals.negative > 0
               ? (float)(totals.precision_area / totals.positive)
               : 0;
}

#endif
