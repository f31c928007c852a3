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
    uint32_t left;
    uint32_t operand; /* the feature's first bit; in a leaf, the bits of its value */
    uint16_t first_right;
    uint16_t missing_code;
    uint8_t bits;
    uint8_t missing_left;
    uint16_t build; /* in a growing tree, the histogram that this leaf's rows go to */
};

/* What brings margins up to date: some rounds of trees, or with none, the base margin. */
struct pgb_update {
    struct pgb_task task;
    float base_margin;
    uint32_t rounds;
    uint32_t routes_a_round;
    const struct pgb_route *routes; /* in each round, output k's root comes k-th */
    bool partial;                   /* more trees follow before the margins are current */
    bool resumes; /* the rows still stand where the one new tree was grown, near its leaves */

    /* Only the rows that pass `sieve` are updated. An earlier pass has given rounds 0 to r to the
     * rows that pass earlier[r]. */
    struct pgb_sieve sieve;
    uint32_t earlier_count;
    const struct pgb_sieve *earlier;
};

/* One step down; a leaf stays where it is. Nothing here branches on the data. */
PGB_INLINE uint32_t pgb_route_step(const struct pgb_route *routes, uint32_t node,
                                   const uint8_t *bins)
{
    const struct pgb_route route = routes[node];
    const uint32_t inner = route.left ? UINT32_MAX : 0;
    const uint32_t code = pgb_read_code(bins, route.operand & inner, route.bits);
    /* The missing code is above every bin, so it goes right unless it is sent left. */
    const uint32_t sent_left = (code == route.missing_code) & route.missing_left;
    const uint32_t child = route.left + ((code >= route.first_right) & ~sent_left);
    return (child & inner) | (node & ~inner);
}

/* Moves a row down a growing tree, and returns its leaf's build. A tree that is whole gains a level
 * between passes, so that is one step. */
PGB_INLINE uint32_t pgb_row_descend(const struct pgb_rows *rows, uint32_t row,
                                    const struct pgb_route *routes)
{
    uint32_t node = pgb_row_node(rows, row);
    do
        node = pgb_route_step(routes, node, pgb_row_at(rows, PGB_BINS, row));
    while (routes[node].left);
    pgb_row_set_node(rows, row, node);
    return routes[node].build;
}

/* The first round that a row has not had. */
PGB_INLINE uint32_t pgb_first_round_due(const struct pgb_update *update, uint64_t row_number)
{
    uint32_t round = update->earlier_count;
    while (round > 0 && !pgb_sieve_passes(update->earlier[round - 1], row_number))
        round--;
    return round;
}

PGB_INLINE const struct pgb_route *pgb_round_routes(const struct pgb_update *update, uint32_t round)
{
    return update->routes + (size_t)round * update->routes_a_round;
}

/* Where a row's walk down one output's tree begins. */
PGB_INLINE uint32_t pgb_row_start(const struct pgb_rows *rows, uint32_t row,
                                  const struct pgb_update *update, uint32_t output)
{
    return update->resumes ? pgb_row_node(rows, row) : output;
}

/* Ends a row's update, once the leaves of its trees have been added to its margins. */
PGB_INLINE void pgb_row_settle(const struct pgb_rows *rows, uint32_t row,
                               const struct pgb_update *update)
{
    float *margins = pgb_row_margins(rows, row);
    const uint32_t outputs = update->task.outputs;
    for (uint32_t output = 0; update->rounds == 0 && output < outputs; output++)
        margins[output] = update->base_margin;
    if (outputs > 1)
        margins[outputs] = pgb_log_sum_exp(margins, outputs);
}

#endif
