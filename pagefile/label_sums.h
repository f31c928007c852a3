/* The sums of a data set's labels and weights, kept exact while rows or shards are added, so that
 * they do not depend on how the rows were divided. */
#ifndef PGB_PAGEFILE_LABEL_SUMS_H
#define PGB_PAGEFILE_LABEL_SUMS_H

#include "pagefile/schema.h"

/* Exact sums of weight * label, of the row weights, and of one weight for each query group. */
struct pgb_label_sums {
    struct pgb_exact_sum weighted_sum;
    struct pgb_exact_sum weight_sum;
    struct pgb_exact_sum group_weight_sum;
};

static inline void pgb_label_sums_add_row(struct pgb_label_sums *sums, float label, float weight)
{
    pgb_exact_add(&sums->weighted_sum, (double)weight * (double)label);
    pgb_exact_add(&sums->weight_sum, (double)weight);
}

/* Adds the sums of `summary`, with their remainders. */
void pgb_label_sums_add(struct pgb_label_sums *sums, const struct pgb_label_summary *summary);

/* Moves the sums into `summary`, in place of those that it has. */
void pgb_label_sums_store(struct pgb_label_sums *sums, struct pgb_label_summary *summary);

#endif
