/* Sorting a query group in place. It is the twin of pgb_sort_row, and takes n log n steps. */
#ifndef PGB_CPU_GROUPS_H
#define PGB_CPU_GROUPS_H

#include "math/group.h"

/* The rows that a task looks through for groups that start there. */
enum {
    PGB_CPU_GRAIN_GROUP_ROWS = 512
};

/* Sinks `place` from `hole` into a heap of `count` ranks whose top has the greatest key. */
static inline void pgb_cpu_sink(const struct pgb_group *group, enum pgb_order order, uint32_t count,
                                uint32_t hole, uint16_t place)
{
    const uint64_t key = pgb_order_key(group, order, place);
    for (uint32_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        const uint64_t left = pgb_order_key(group, order, *pgb_place_at(group, order, child));
        const uint64_t right =
            child + 1 < count ? pgb_order_key(group, order, *pgb_place_at(group, order, child + 1))
                              : 0;
        if (pgb_max(left, right) < key)
            break;
        child += right > left;
        *pgb_place_at(group, order, hole) = *pgb_place_at(group, order, child);
    }
    *pgb_place_at(group, order, hole) = place;
}

static inline void pgb_cpu_sort_group(const struct pgb_group *group, uint32_t orders)
{
    for (enum pgb_order order = 0; order < orders; order++) {
        for (uint32_t place = group->count; place-- > 0;)
            pgb_cpu_sink(group, order, group->count, place, (uint16_t)place);
        for (uint32_t rank = group->count - 1; rank > 0; rank--) {
            const uint16_t displaced = *pgb_place_at(group, order, rank);
            *pgb_place_at(group, order, rank) = *pgb_place_at(group, order, 0);
            pgb_cpu_sink(group, order, rank, 0, displaced);
        }
    }
}

#endif
