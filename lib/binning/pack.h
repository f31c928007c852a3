/* Makes a page file from batches of rows. */
#ifndef PGB_BINNING_PACK_H
#define PGB_BINNING_PACK_H

#include "base/pool.h"
#include "binning/spool.h"
#include "pagefile/pagefile.h"

/* Takes batches of any size, with no row count in advance. */
struct pgb_packer {
    const struct pgb_params *params;
    const struct pgb_schema *like; /* whose cuts to use, or NULL to choose them */
    struct pgb_pagefile *pagefile; /* gains the schema, the label summary and the index */

    uint64_t budget_bytes;
    struct pgb_pool *pool;
    struct pgb_spool spool;
};

struct pgb_sink pgb_packer_sink(struct pgb_packer *packer);

/* Chooses the cuts and writes the pages. At least one row must have come. */
pgb_status pgb_packer_finish(struct pgb_packer *packer, const struct pgb_file *file,
                             pgb_error *error);
void pgb_packer_close(struct pgb_packer *packer);

/* What the parameters ask of a new page file, with the defaults applied. */
uint32_t pgb_pack_max_bin(const struct pgb_params *params);
uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes);

#endif
