/* The steps of `apply_splits`, which makes a tree's next level without the host. Children are
 * numbered breadth first, as in the model. */
#ifndef PGB_BACKEND_LEVEL_H
#define PGB_BACKEND_LEVEL_H

#include "backend/backend.h"

/* Counts of a level's nodes, as seen from one of them. */
struct pgb_level_counts {
    uint32_t nodes; /* in use */
    uint32_t splits;
    uint32_t earlier_splits;
};

PGB_INLINE bool pgb_node_splits(const struct pgb_split_job *job, const struct pgb_next_level *next,
                                uint32_t place)
{
    const struct pgb_split_node node = job->nodes[place];
    return node.slot != PGB_NO_SLOT &&
           pgb_candidate_gains_enough(&job->rule, &job->candidates[place], node.range,
                                      next->min_gain);
}

PGB_INLINE struct pgb_device_node *pgb_level_node(const struct pgb_next_level *next, size_t number)
{
    return next->tree + number * next->span;
}

PGB_INLINE void pgb_make_root(const struct pgb_next_level *level, struct pgb_range range)
{
    const struct pgb_split_node node = {0, 0, range};
    const struct pgb_histogram_task task = {0, PGB_NO_SLOT};
    level->nodes[0] = node;
    level->tasks[0] = task;
}

/* Writes a split and its two children. The child with the smaller hessian sum is built from rows,
 * in a slot that no earlier level has used. The larger child takes over its parent's slot. */
PGB_INLINE void pgb_split_device_node(const struct pgb_split_job *job,
                                      const struct pgb_next_level *next, uint32_t place,
                                      struct pgb_level_counts counts)
{
    const struct pgb_split_node parent = job->nodes[place];
    const struct pgb_split_candidate candidate = job->candidates[place];
    const struct pgb_split split = candidate.best;
    const uint32_t task = counts.earlier_splits;
    const uint32_t left = job->nodes[0].number + counts.nodes + 2 * task;
    struct pgb_device_node node =
        pgb_device_split(pgb_job_field(job, place, split.feature), left, split.missing_left);
    node.categorical = split.form != PGB_BELOW_GO_LEFT;
    node.first_right = node.categorical ? 0 : split.bin;
    *pgb_level_node(next, parent.number) = node;

    const struct pgb_histogram_task built = {job->node_count + task, parent.slot};
    const uint32_t smaller =
        pgb_sum_subtract(candidate.total, split.left).hessian < split.left.hessian;
    next->tasks[task] = built;
    for (uint32_t side = 0; side < 2; side++) {
        const struct pgb_split_node child = {side == smaller ? built.slot : parent.slot,
                                             left + side, parent.range};
        struct pgb_device_node leaf = pgb_device_leaf(0);
        leaf.task = (uint16_t)(side == smaller ? task : (uint32_t)PGB_NO_TASK);
        next->nodes[2 * task + side] = child;
        *pgb_level_node(next, child.number) = leaf;
    }
}

/* Does everything for the node at `place`, except to copy its category set. */
PGB_INLINE void pgb_apply_device_split(const struct pgb_split_job *job,
                                       const struct pgb_next_level *next, uint32_t place,
                                       bool splits, struct pgb_level_counts counts)
{
    if (splits)
        pgb_split_device_node(job, next, place, counts);
    else if (place < counts.nodes)
        *pgb_level_node(next, job->nodes[place].number) = pgb_device_leaf(0);
    if (place < counts.splits)
        return;
    const struct pgb_histogram_task no_task = {PGB_NO_SLOT, PGB_NO_SLOT};
    const struct pgb_split_node no_node = {PGB_NO_SLOT, 0, {0, 0}};
    next->tasks[place] = no_task;
    next->nodes[(size_t)2 * place] = no_node;
    next->nodes[(size_t)2 * place + 1] = no_node;
}

#endif
