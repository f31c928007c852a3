/* A query group, and its rows in order. The ranking objectives and metrics both start here. */
#ifndef PGB_MATH_GROUP_H
#define PGB_MATH_GROUP_H

#include "math/elementary.h"
#include "math/rows.h"

/* Each puts the greatest first, and equals as they lie in the data. */
enum pgb_order {
    PGB_BY_MARGIN,
    PGB_BY_LABEL,
    PGB_ORDER_COUNT,
};

/* A row's place counts from the group's first row, and its rank from the top of an order. */
struct pgb_group {
    const struct pgb_rows *rows;
    uint32_t first;
    uint32_t count;
    uint8_t *places;      /* for each rank, a uint16_t an order */
    uint32_t rank_stride; /* bytes */
};

/* The group that `row` is in. `places` has an entry for each of `rows`. */
PGB_INLINE struct pgb_group pgb_group_of(const struct pgb_rows *rows, uint32_t row, void *places,
                                         uint32_t rank_stride)
{
    const struct pgb_member member = pgb_row_member(rows, row);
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

/* Orders as the floats do, with the two zeros equal. Even NaN has a place, so a sort is sound. */
PGB_INLINE uint32_t pgb_ordinal_of(float value)
{
    const uint32_t magnitude = pgb_float_bits(value) & INT32_MAX;
    return pgb_float_bits(value) >> 31 ? 0x80000000U - magnitude : 0x80000000U + magnitude;
}

/* Keys rise with rank, and no two are equal, so every way of sorting gives the same order. */
PGB_INLINE uint64_t pgb_order_key(const struct pgb_group *group, enum pgb_order order,
                                  uint32_t place)
{
    const float value =
        order == PGB_BY_MARGIN ? pgb_group_margin(group, place) : pgb_group_label(group, place);
    return (uint64_t)~pgb_ordinal_of(value) << 16 | place;
}

/* One row's part in sorting by the first `orders` orders: it counts the rows that come before it.
 */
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

/* An exponential gain takes whole labels from 0 to 31. */
PGB_INLINE float pgb_gain(float label, bool exponential)
{
    return exponential ? pgb_power_of_two((int32_t)label) - 1 : label;
}

PGB_INLINE float pgb_discount(uint32_t rank)
{
    return pgb_log(2) / pgb_log((float)(rank + 2));
}

/* Discounted cumulative gain, down to `depth` ranks. By label, it is the ideal one. */
PGB_INLINE double pgb_cumulative_gain(const struct pgb_group *group, enum pgb_order order,
                                      uint32_t depth, bool exponential)
{
    double sum = 0;
    for (uint32_t rank = 0; rank < depth && rank < group->count; rank++)
        sum += (double)pgb_gain(pgb_label_at(group, order, rank), exponential) * pgb_discount(rank);
    return sum;
}

#endif
