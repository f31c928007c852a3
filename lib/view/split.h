/* Divides a data set's rows for a holdout or for cross-validation: at random, by the groups of a
 * kept column, or in the order of one. A holdout is a split with one fold. */
#ifndef PGB_VIEW_SPLIT_H
#define PGB_VIEW_SPLIT_H

#include "pagefile/view.h"
#include "params/params.h"

/* Zeroed if nothing is held out. */
struct pgb_folds {
    uint32_t count;
    /* Fold f holds out the rows of part f + 1. No fold holds out part 0. */
    struct pgb_row_array parts;
    struct pgb_pagefile *views; /* for each fold, its training rows and then its held-out rows */
};

static inline struct pgb_pagefile *pgb_training_rows(const struct pgb_folds *folds, size_t fold)
{
    return &folds->views[2 * fold];
}

static inline struct pgb_pagefile *pgb_held_out_rows(const struct pgb_folds *folds, size_t fold)
{
    return &folds->views[2 * fold + 1];
}

static inline bool pgb_holds_out(const struct pgb_params *params)
{
    return params->holdout > 0 || params->text.holdout_by || params->text.holdout_from;
}

/* Refuses holdout parameters that contradict each other. `folds` is 1 for a holdout. */
pgb_status pgb_check_split_params(const struct pgb_params *params, uint32_t folds,
                                  pgb_error *error);

/* Sets `*name` to a heap copy of the column that the split goes by, or leaves it NULL. */
pgb_status pgb_split_column(const struct pgb_params *params, char **name, pgb_error *error);

/* Splits `data`, which must outlive `folds`. Call pgb_folds_close even if this fails. */
pgb_status pgb_folds_open(struct pgb_folds *folds, const struct pgb_params *params,
                          const struct pgb_pagefile *data, uint32_t count, pgb_error *error);
void pgb_folds_close(struct pgb_folds *folds);

/* Reads the parts of the next `rows` rows of the data that was split. `*base_row` starts at 0, and
 * also counts the rows of the page file that the data leaves out, such as unlabelled ones. */
pgb_status pgb_read_parts(const struct pgb_folds *folds, uint64_t *base_row, size_t rows,
                          uint8_t *parts, pgb_error *error);

#endif
