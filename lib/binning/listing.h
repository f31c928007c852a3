/* Chooses which features a row lists, and which it packs. */
#ifndef PGB_BINNING_LISTING_H
#define PGB_BINNING_LISTING_H

#include "binning/spool.h"

/* The memory that each thread takes. */
uint64_t pgb_listing_thread_bytes(const struct pgb_columns *columns, bool sparse);

/* With each field's `bins` and `has_missing` filled in, sets its `bits` and the layout's
 * `row_entries`. The choice depends on which cells have values, and on nothing else. */
pgb_status pgb_choose_listing(struct pgb_schema *schema, struct pgb_spool *spool,
                              struct pgb_pool *pool, pgb_error *error);

#endif
