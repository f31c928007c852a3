/* Packing: makes a page file from batches of rows, within the host budget. */
#ifndef PGB_INGEST_PACK_H
#define PGB_INGEST_PACK_H
#include "base/output.h"
#include "ingest/steps.h"
#include "pagefile/shards.h"

/* The state of packing one table. It accepts batches of any size, and needs no row count. */
struct pgb_packing {
    const struct pgb_params *params;
    const struct pgb_data
        *like; /* the training data or initial model whose columns and cuts to use, or NULL */
    bool keeps_new_levels;         /* categories that `like` lacks are added, not read as missing */
    struct pgb_pagefile *pagefile; /* receives the schema, label statistics and page index */

    /* Whether to keep spooled rows in spare memory. That pays for rows given from memory, which
     * arrive faster than a disk can take them, but not for parsed text. */
    bool spools_in_memory;

    /* Set when the first batch with rows arrives. */
    bool sparse;
    uint64_t budget_bytes;
    uint64_t first_needed_bytes; /* `needed_bytes` as estimated before the first row */
    uint64_t needed_bytes;       /* the peak memory with one thread; rises as rows show more */
    uint64_t finishing_bytes; /* the part of `needed_bytes` that is used only after the last row */
    struct pgb_pool *pool;
    struct pgb_spool spool;
    struct pgb_kept_writer kept;

    struct pgb_summary summary;
    struct pgb_level_order level_order;
    bool noted_zeros;
};

/* Starts packing rows that a caller gives from memory. */
pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error);

/* Adds a batch of rows. `batch->lines` is NULL for rows given from memory. */
pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error);

/* Returns a sink through which a file reader adds its rows, in place of pgb_packing_begin and
 * pgb_packing_add. */
struct pgb_sink pgb_packing_sink(struct pgb_packing *packing);

/* Chooses the quantile cuts, and writes the pages to `file`. There must be at least one row. */
pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error);
void pgb_packing_close(struct pgb_packing *packing);

/* Opens `path` for a page file. Refuses a pipe or a device, because the writer must seek. */
pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error);

/* Fails with the message that `option` contradicts how `pagefile` was packed. */
pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses any option that contradicts how `pagefile` was packed. */
pgb_status pgb_check_options(const struct pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses options that cannot take effect when packing a table to match `like`, or, if `like` is
 * NULL, on its own. */
pgb_status pgb_check_like(const struct pgb_params *params, const struct pgb_data *like,
                          pgb_error *error);

/* Whether the `missing` option is given, and differs from the one that `columns` were read with. */
bool pgb_missing_option_differs(const struct pgb_params *params, const struct pgb_columns *columns);

/* Refuses unseen_categories=error for a page file to validate or predict, because that option acts
 * only while a table is read. */
pgb_status pgb_check_unseen_option(const struct pgb_params *params, const char *path,
                                   pgb_error *error);

/* The page size for input that is packed to scratch for one run. It is fixed, because pages that
 * grew with the budget would make the smallest workable budget depend on the budget given. */
#define PGB_SCRATCH_PAGE_BYTES (4 * PGB_MIB)

/* These return max_bin and the page size for a new page file: the parameter, or its default. */
uint32_t pgb_pack_max_bin(const struct pgb_params *params);
uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes);

#endif
