/* Walking a row's bins down a tree. A right child follows its left sibling, and `left` 0 marks a
 * leaf. */
#ifndef PGB_MATH_WALK_H
#define PGB_MATH_WALK_H

#include "math/loss.h"
#include "math/random.h"

enum {
    PGB_NO_BUILD = UINT16_MAX
};

/* A node, compiled for one page file's row layout. */
struct __attribute__((aligned(16))) pgb_route {
    uint32_t left;    /* counted from the tree's root */
    uint32_t operand; /* the feature's first bit or entry; in a leaf, the bits of its value */
    uint16_t first_right;
    uint16_t missing_code;
    uint8_t bits;
    uint8_t missing_left : 1;
    uint8_t by_set : 1;
    uint16_t build; /* in a growing tree, the histogram that this leaf's rows go to */
};

/* With categorical features, each route is followed by room for a set: a bit for each category,
 * which is 1 if that goes right. */
struct pgb_routing {
    const struct pgb_route *routes;
    uint32_t span; /* from one route to the next */
    struct pgb_layout layout;
};

/* What brings margins up to date. A round is a chain of trees, each after a heading:
 *
 *     | heading | root | ... | heading | root | ...
 *
 * A heading's `build` is its tree's output, and its `left` leads to the next heading, or is 0. */
struct pgb_update {
    struct pgb_task task;
    struct pgb_routing routing;
    uint32_t rounds;
    uint32_t routes_a_round;
    bool restarts; /* from the rows' base margins, or else from zero */
    bool resumes;  /* the rows still stand where the one new tree was grown, near its leaves */
    bool partial;  /* more trees follow before the margins are current */

    /* Only the rows that pass `sieve` are updated. An earlier pass has given rounds 0 to r to the
     * rows that pass earlier[r]. */
    struct pgb_sieve sieve;
    uint32_t earlier_count;
    const struct pgb_sieve *earlier;
};

PGB_INLINE const struct pgb_route *pgb_route_at(struct pgb_routing routing, size_t node)
{
    return routing.routes + node * routing.span;
}

PGB_INLINE struct pgb_routing pgb_routing_from(struct pgb_routing routing, size_t node)
{
    routing.routes = pgb_route_at(routing, node);
    return routing;
}

/* Most data has no set and no listed feature. A loop that is given pgb_plain_routing in place of
 * such a routing is compiled without their code. */
PGB_INLINE bool pgb_routing_is_plain(struct pgb_routing routing)
{
    return routing.span == 1 && routing.layout.listed_bins == 0;
}

PGB_INLINE struct pgb_routing pgb_plain_routing(struct pgb_routing routing)
{
    routing.span = 1;
    routing.layout.listed_bins = 0;
    return routing;
}

/* One step down; a leaf stays where it is. In a plain tree, nothing here branches on the data. */
PGB_INLINE uint32_t pgb_route_step(struct pgb_routing tree, uint32_t node, const uint8_t *bins)
{
    const struct pgb_route route = *pgb_route_at(tree, node);
    const uint32_t inner = route.left ? UINT32_MAX : 0;
    const uint32_t code = tree.layout.listed_bins > 0 && inner && route.bits == 0
                              ? pgb_find_code(bins, tree.layout, route.operand, route.missing_code)
                              : pgb_read_code(bins, route.operand & inner, route.bits);
    /* The missing code is above every bin, so it goes right unless it is sent left. */
    const uint32_t sent_left = (code == route.missing_code) & route.missing_left;
    uint32_t right = (code >= route.first_right) & ~sent_left;
    if (tree.span > 1 && route.by_set && code < route.missing_code)
        right = pgb_read_code((const uint8_t *)(pgb_route_at(tree, node) + 1), code, 1);
    return ((route.left + right) & inner) | (node & ~inner);
}

/* Takes a row on from `node` to a leaf of a growing tree, and returns that leaf's build. */
PGB_INLINE uint32_t pgb_row_descend_from(const struct pgb_rows *rows, uint32_t row,
                                         struct pgb_routing tree, uint32_t node)
{
    while (pgb_route_at(tree, node)->left)
        node = pgb_route_step(tree, node, pgb_row_at(rows, PGB_BINS, row));
    pgb_row_set_node(rows, row, node);
    return pgb_route_at(tree, node)->build;
}

/* A tree that is whole gains a level between passes, so the first step is usually all. */
PGB_INLINE uint32_t pgb_row_descend(const struct pgb_rows *rows, uint32_t row,
                                    struct pgb_routing tree)
{
    const uint32_t node =
        pgb_route_step(tree, pgb_row_node(rows, row), pgb_row_at(rows, PGB_BINS, row));
    return pgb_row_descend_from(rows, row, tree, node);
}

/* The first round that a row has not had. */
PGB_INLINE uint32_t pgb_first_round_due(const struct pgb_update *update, uint64_t row_number)
{
    uint32_t round = update->earlier_count;
    while (round > 0 && !pgb_sieve_passes(update->earlier[round - 1], row_number))
        round--;
    return round;
}

PGB_INLINE void pgb_row_restart(const struct pgb_rows *rows, uint32_t row, struct pgb_task task)
{
    for (uint32_t output = 0; output < task.outputs; output++)
        pgb_row_margins(rows, row)[output] =
            rows->stride[PGB_OFFSETS] ? ((const float *)pgb_row_at(rows, PGB_OFFSETS, row))[output]
                                      : 0;
    /* The floats stored after them may leave the device before they are first worked out. */
    for (uint32_t i = task.outputs; i < rows->stride[PGB_MARGINS] / sizeof(float); i++)
        pgb_row_margins(rows, row)[i] = 0;
}

/* Ends a row's update, once the leaves of its trees have been added to its margins. */
PGB_INLINE void pgb_row_settle(const struct pgb_rows *rows, uint32_t row, struct pgb_task task)
{
    float *margins = pgb_row_margins(rows, row);
    if (task.outputs > 1)
        margins[task.outputs] = pgb_log_sum_exp(margins, task.outputs);
}

#endif
