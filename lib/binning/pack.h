/* Makes a page file from batches of rows. */
#ifndef PGB_BINNING_PACK_H
#define PGB_BINNING_PACK_H

#include "base/pool.h"
#include "binning/spool.h"
#include "pagefile/pagefile.h"

/* Takes batches of any size, with no row count in advance. */
struct pgb_packing {
    const struct pgb_params *params;
    const struct pgb_schema *like; /* whose cuts to use, or NULL to choose them */
    struct pgb_pagefile *pagefile; /* gains the schema, the label summary and the index */

    /* Rows come faster than a disk can take them, as parsed text never does, so spare memory is
     * worth spending on the spool. */
    bool outruns_disk;

    uint64_t budget_bytes;
    uint64_t needed_bytes; /* with one thread */
    struct pgb_pool *pool;
    struct pgb_spool spool;
};

pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error);

/* A batch from memory has no `lines`. */
pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error);

/* The two calls above, for a reader to make. */
struct pgb_sink pgb_packing_sink(struct pgb_packing *packing);

/* Chooses the cuts and writes the pages. At least one row must have come. */
pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error);
void pgb_packing_close(struct pgb_packing *packing);

/* A page file is written out of order, so its place must be a file that can be replaced. */
pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error);

/* Refuses an option that `pagefile`'s packing contradicts. */
pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error);
pgb_status pgb_check_max_bin(const struct pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Of text that is packed for one run. Pages that grew with the budget would move the smallest. */
#define PGB_SCRATCH_PAGE_BYTES (4 * PGB_MIB)

/* What the parameters ask of a new page file, with the defaults applied. */
uint32_t pgb_pack_max_bin(const struct pgb_params *params);
uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes);

#endif
