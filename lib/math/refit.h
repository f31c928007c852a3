/* What the refit does for one row and one proposed tree (see tree/refit.h).
 *
 * A node that is refitted has a histogram slot, which holds only the node's candidate features:
 *
 *     | 256 sums for a candidate | 256 for the next | ... | the bins of candidates with over 255 |
 *
 * That is the histogram of a row whose packed bytes each hold one feature, so the usual split
 * evaluation can read it. Where a feature's codes need fewer than 8 bits, the row's number fills
 * the rest of the byte, which keeps a large node's atomics apart. The first 256 sums must add up to
 * the node's total, so a node with no candidate for them gets a feature that is always missing. */
#ifndef PGB_MATH_REFIT_H
#define PGB_MATH_REFIT_H

#include "math/fixed.h"
#include "math/split.h"
#include "math/walk.h"

/* Where a candidate feature is in a row, and where its bins are in a slot. */
struct __attribute__((aligned(16))) pgb_refit_feature {
    uint32_t position;  /* in the row: the first bit, or the first sparse entry */
    uint32_t first_sum; /* in the slot; PGB_NO_ENTRY if this cell of the slot is unused */
    uint16_t bins;
    uint8_t bits;      /* in the row; 0 for a sparse feature */
    uint8_t slot_bits; /* of a code in the slot's byte; 0 if the feature has over 255 bins */
};

struct pgb_refit_job {
    struct pgb_objective objective;
    struct pgb_device_tree tree; /* a leaf's `task` is the slot that its rows are summed in */
    uint32_t output;
    bool adds_leaves; /* add the tree to the rows' margins, for the gradients of later rounds */
    bool ends_round;  /* the tree is the last of its round */

    uint32_t first_slot; /* the tree's slots are consecutive */
    uint32_t slot_count;
    uint32_t cells;                           /* the features that a slot has room for */
    const struct pgb_refit_feature *features; /* indexed by slot, and then by cell */
    uint32_t *slot_ends;                      /* scratch: an element for each slot */
};

/* Adds the value of the leaf that a row has reached to its margin, if the job asks for that.
 * Returns the leaf's slot. A multiclass gradient reads only its own margin and the stored
 * log-sum-exp, so one class's margin can change before the next class's gradient is taken. */
PGB_INLINE uint32_t pgb_refit_leaf(const struct pgb_rows *rows, uint32_t row,
                                   const struct pgb_refit_job *job, uint32_t node)
{
    const struct pgb_device_node leaf = *pgb_device_node_at(job->tree, node);
    if (job->adds_leaves)
        pgb_row_margins(rows, row)[job->output] += pgb_bits_float(leaf.operand);
    if (job->adds_leaves && job->ends_round)
        pgb_row_finish_margins(rows, row, job->objective);
    return leaf.task;
}

/* Returns a row's quantized gradient pair in full, including the excess of an outlier. */
PGB_INLINE struct pgb_sum pgb_row_sum(const struct pgb_rows *rows, uint32_t row)
{
    const struct pgb_pair pair = pgb_pairs(rows)[row];
    const struct pgb_sum sum = {pair.gradient + pgb_outlier_excess(pair.gradient),
                                pair.hessian + pgb_outlier_excess(pair.hessian)};
    return sum;
}

/* Returns the index in its slot of the sum that a row is added to for a candidate feature, or
 * PGB_NO_ENTRY. The feature's cell must be in use. */
PGB_INLINE uint32_t pgb_refit_place(const struct pgb_rows *rows, uint32_t row,
                                    struct pgb_layout layout, struct pgb_refit_feature feature)
{
    const uint8_t *bins = pgb_row_at(rows, PGB_BINS, row);
    const uint32_t code = layout.sparse_bins > 0 && feature.bits == 0
                              ? pgb_find_code(bins, layout, feature.position, feature.bins)
                              : pgb_read_code(bins, feature.position, feature.bits);
    if (feature.slot_bits > 0)
        return feature.first_sum + (row << feature.slot_bits | code) % PGB_BYTE_VALUES;
    return code < feature.bins ? feature.first_sum + code : PGB_NO_ENTRY;
}

#endif
