/* Chooses every numeric feature's cuts from the spool. */
#ifndef PGB_BINNING_CUTS_H
#define PGB_BINNING_CUTS_H

#include "binning/spool.h"

/* The memory that each thread takes, and that they take together on top of that. */
uint64_t pgb_cuts_thread_bytes(const struct pgb_schema *schema, bool sparse);
uint64_t pgb_cuts_shared_bytes(const struct pgb_schema *schema, bool sparse);

/* Sets each numeric field's `bins` to the most that it can need. */
void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool);

/* Then fills the schema's cuts, and lowers the `bins` to fit. `folder` is for scratch. */
pgb_status pgb_choose_cuts(struct pgb_schema *schema, struct pgb_spool *spool, const char *folder,
                           struct pgb_pool *pool, pgb_error *error);

#endif
