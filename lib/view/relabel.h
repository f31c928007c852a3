/* Trains on a page file with other labels or weights than it was packed with: its kept columns. */
#ifndef PGB_VIEW_RELABEL_H
#define PGB_VIEW_RELABEL_H

#include "pagefile/view.h"
#include "params/params.h"

/* What a view with other labels or weights borrows, apart from its base. */
struct pgb_relabeling {
    struct pgb_row_array parts; /* hides the rows without a label, if any are skipped */
    struct pgb_row_array labels;
    struct pgb_row_array weights;
    struct pgb_columns columns; /* has only the new labels and the new weight */
    struct pgb_label_summary summary;
};

/* Sets `*found` to whether `label` or `weight` names kept columns of `data`, other than those that
 * it was packed with. */
pgb_status pgb_has_new_columns(const struct pgb_params *params, const struct pgb_pagefile *data,
                               bool *found, pgb_error *error);

/* Removes those columns from the mask of the features that are used, so that a label does not
 * predict itself. It allocates `*selected` if that is NULL, which stands for all features. */
pgb_status pgb_drop_new_columns(const struct pgb_params *params, const struct pgb_pagefile *data,
                                uint8_t **selected, pgb_error *error);

/* Makes `view` from `base`, with the new label or weight, or both. `relabeling` starts zeroed. The
 * caller closes it and the view, even after a failure. */
pgb_status pgb_relabel(struct pgb_relabeling *relabeling, const struct pgb_params *params,
                       const struct pgb_pagefile *base, struct pgb_pagefile *view,
                       pgb_error *error);
void pgb_relabeling_close(struct pgb_relabeling *relabeling);

struct pgb_summary;

/* Ends the reading of new labels, given the `summary` of the rows that have them. */
pgb_status pgb_finish_new_labels(struct pgb_relabeling *relabeling, struct pgb_summary *summary,
                                 const struct pgb_params *params, const struct pgb_pagefile *base,
                                 pgb_error *error);

#endif
