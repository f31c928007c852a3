/* Chooses each feature's cuts, in fixed memory and from its values alone. */
#ifndef PGB_BINNING_CUTS_H
#define PGB_BINNING_CUTS_H

#include "base/pool.h"
#include "binning/spool.h"
#include "pagefile/schema.h"

/* The memory that one thread takes. */
uint64_t pgb_cuts_bytes(const struct pgb_columns *columns);

/* Fills the schema's cuts and each field's `bins`. */
pgb_status pgb_choose_cuts(struct pgb_schema *schema, const struct pgb_spool *spool,
                           struct pgb_pool *pool, pgb_error *error);

/* Cuts sorted values into at most `most_bins` bins, and returns how many. The fullest bin with more
 * than one distinct value is as small as it can be; so if bins are enough, each has its own. */
uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins, float *cuts);

#endif
