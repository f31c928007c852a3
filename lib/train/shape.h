/* How large a tree can get, which sizes what grows and applies it. */
#ifndef PGB_TRAIN_SHAPE_H
#define PGB_TRAIN_SHAPE_H

#include "pagefile/schema.h"
#include "params/params.h"

struct pgb_shape {
    uint64_t rows;
    uint64_t depth;
    uint64_t leaves;
    uint64_t widest;      /* level */
    uint64_t tried_nodes; /* under max_leaves, more are grown than are kept */
};

static inline uint64_t pgb_most_on_level(struct pgb_shape shape, uint64_t depth)
{
    return pgb_min((uint64_t)1 << pgb_min(depth, PGB_ROW_BITS), shape.widest);
}

static inline struct pgb_shape pgb_shape_of(const struct pgb_params *params, uint64_t rows)
{
    const uint64_t leaves = params->max_leaves ? pgb_min(params->max_leaves, rows) : rows;
    struct pgb_shape shape = {
        .rows = rows,
        .depth = pgb_clamp(leaves - 1, 1, params->max_depth ? params->max_depth : PGB_MAX_DEPTH),
        .widest = pgb_min(rows, 2 * leaves),
    };
    const uint64_t bottom = pgb_most_on_level(shape, shape.depth);
    shape.leaves = pgb_min(bottom, leaves);
    shape.tried_nodes = 2 * bottom - 1;
    if (params->max_leaves && params->grow_policy == PGB_GROW_LOSSGUIDE)
        shape.tried_nodes =
            pgb_min(shape.depth * bottom + 1, (uint64_t)2 << pgb_min(shape.depth, PGB_ROW_BITS));
    return shape;
}

/* Of a set with a bit for each category of any one feature. */
static inline uint32_t pgb_set_bytes(const struct pgb_schema *schema)
{
    uint64_t most = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        most =
            pgb_max(most, schema->fields[feature].categorical ? schema->fields[feature].bins : 0);
    return (uint32_t)pgb_divide_up(most, 8);
}

#endif
