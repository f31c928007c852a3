/* Makes a page file from batches of rows. */
#ifndef PGB_BINNING_PACK_H
#define PGB_BINNING_PACK_H

#include "base/output.h"
#include "binning/coding.h"
#include "binning/summary.h"
#include "pagefile/shards.h"

/* Takes batches of any size, with no row count in advance. */
struct pgb_packing {
    const struct pgb_params *params;
    const struct pgb_data *like;   /* whose columns and cuts to take, or NULL */
    bool keeps_new_levels;         /* a reader adds to the categories of `like` */
    struct pgb_pagefile *pagefile; /* gains the schema, the label summary and the index */

    /* Rows come faster than a disk can take them, as parsed text never does, so spare memory is
     * worth spending on the spool. */
    bool outruns_disk;

    /* The first batch that has rows settles these. */
    bool sparse;
    uint64_t budget_bytes;
    uint64_t foreseen_bytes; /* what it then seemed to need, with one thread */
    uint64_t needed_bytes;
    uint64_t later_bytes; /* the part of those that is idle until the last row has come */
    struct pgb_pool *pool;
    struct pgb_spool spool;

    struct pgb_summary summary;
    struct pgb_coding coding;
    bool noted_zeros;
};

/* For rows from memory. */
pgb_status pgb_packing_begin(struct pgb_packing *packing, const struct pgb_columns *columns,
                             pgb_error *error);

/* A batch from memory has no `lines`. */
pgb_status pgb_packing_add(struct pgb_packing *packing, const struct pgb_batch *batch,
                           pgb_error *error);

/* For a reader, in place of the two calls above. */
struct pgb_sink pgb_packing_sink(struct pgb_packing *packing);

/* Chooses the cuts and writes the pages. At least one row must have come. */
pgb_status pgb_packing_finish(struct pgb_packing *packing, const struct pgb_file *file,
                              pgb_error *error);
void pgb_packing_close(struct pgb_packing *packing);

/* Refuses, naming a budget that works, unless the host's holds what is known of the rows so far. */
pgb_status pgb_packing_check_budget(struct pgb_packing *packing, pgb_error *error);

/* What each thread but the first adds to the need. */
uint64_t pgb_packing_thread_bytes(const struct pgb_packing *packing);

/* A page file is written out of order, so its place must be a file that can be replaced. */
pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error);

/* Refuses an option that `pagefile`'s packing contradicts. */
pgb_status pgb_refuse_option(const char *option, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses every such option. One that only repeats how it was packed is accepted. */
pgb_status pgb_check_options(const struct pgb_params *params, const struct pgb_pagefile *pagefile,
                             pgb_error *error);

/* Refuses what cannot take effect on a new file that is like this one, or if it is NULL, like none.
 */
pgb_status pgb_check_like(const struct pgb_params *params, const struct pgb_data *like,
                          pgb_error *error);

/* Whether --missing is given, and is not what these columns were read with. */
bool pgb_is_new_missing(const struct pgb_params *params, const struct pgb_columns *columns);

/* For a page file that is scored or predicted. */
pgb_status pgb_check_unseen(const struct pgb_params *params, const char *path, pgb_error *error);

/* Of text that is packed for one run. Pages that grew with the budget would move the smallest. */
#define PGB_SCRATCH_PAGE_BYTES (4 * PGB_MIB)

/* What the parameters ask of a new page file, with the defaults applied. */
uint32_t pgb_pack_max_bin(const struct pgb_params *params);
uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes);

#endif
