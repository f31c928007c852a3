/* A model's split thresholds as cuts. Training sees only bins, so a model can be continued exactly
 * only on data in which each of its thresholds is the edge of a bin. */
#ifndef PGB_BINNING_THRESHOLDS_H
#define PGB_BINNING_THRESHOLDS_H

#include "pagefile/schema.h"

/* Adds the cuts of `required` to those that `schema` chose from its rows. To stay within `max_bin`
 * it leaves out some of the schema's own, and where that is not enough, it raises `max_bin`. */
pgb_status pgb_add_thresholds(struct pgb_schema *schema, const struct pgb_schema *required,
                              pgb_error *error);

#endif
