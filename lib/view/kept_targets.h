/* Reads several kept columns as the labels of a model with several targets. */
#ifndef PGB_VIEW_KEPT_TARGETS_H
#define PGB_VIEW_KEPT_TARGETS_H

#include "view/relabel.h"

/* Fills the labels, the parts and the summary of `relabeling` from the kept columns `names` of
 * `base`. A row that lacks any of its labels is in the hidden part. */
pgb_status pgb_read_kept_targets(struct pgb_relabeling *relabeling, const struct pgb_levels *names,
                                 const struct pgb_params *params, const struct pgb_pagefile *base,
                                 pgb_error *error);

#endif
