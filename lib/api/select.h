/* Chooses the columns that a data set uses of its page files: the features, the label and the
 * weight. */
#ifndef PGB_API_SELECT_H
#define PGB_API_SELECT_H

#include "pagefile/shards.h"
#include "params/params.h"

/* Combines the shards of all processes into one data set. If `selects`, it has the features of the
 * training data `like` if there is any, and otherwise all that are not dropped. */
pgb_status pgb_join_selected(const pgb_params *params, const pgb_data *like, bool selects,
                             pgb_data *data, pgb_error *error);

/* Appends shallow copies of the page files of `data` to `shards`. */
pgb_status pgb_borrow_shards(struct pgb_shards *shards, const pgb_data *data, pgb_error *error);

/* If the parameters name kept columns as the label or the weight, replaces `*data` with a view that
 * has them, and that owns the former data. A validation set takes those of the training data
 * `like`, if that is such a view. */
pgb_status pgb_select_labels(const pgb_params *given, const pgb_data *like, pgb_data **data,
                             pgb_error *error);

/* Refuses the options that contradict how `data` was packed. */
pgb_status pgb_check_packed_options(const pgb_params *params, const pgb_data *data,
                                    pgb_error *error);

/* Like pgb_data_select, for the columns that a model was `trained` on: its features, and unless the
 * parameters name others, its label and weight if the data keeps those. The caller frees
 * `*selected` even after a failure. */
pgb_status pgb_select_as_trained(const pgb_params *given, const pgb_data *data,
                                 const struct pgb_columns *trained, pgb_data **selected,
                                 pgb_error *error);

/* Returns `status`. Unless that is PGB_OK, frees `*data` and sets it to NULL. */
static inline pgb_status pgb_free_data_on_failure(pgb_data **data, pgb_status status)
{
    if (status != PGB_OK) {
        pgb_data_free(*data);
        *data = NULL;
    }
    return status;
}

#endif
