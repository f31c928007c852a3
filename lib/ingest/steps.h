/* The steps of packing that work on the spooled rows, in the order in which pack.c runs them:
 * number the categories, summarize the labels, choose the quantile cuts, choose the row layout, and
 * bin the rows into ELLPACK pages. */
#ifndef PGB_INGEST_STEPS_H
#define PGB_INGEST_STEPS_H
#include "ingest/sketch.h"
#include "ingest/spool.h"
#include "pagefile/pagefile.h"

/* Maps category numbers from the order in which a reader met the categories (levels) to the sorted
 * order that a page file uses: ranks[column][number as read] is the sorted number. A column's ranks
 * are NULL if its numbers do not change. */
struct pgb_level_order {
    uint32_t *features; /* the categorical features whose values pgb_check_category_values checks */
    uint32_t feature_count;
    bool reader_adds_levels;

    uint32_t **ranks; /* an array for each feature, and then one for the label */
    uint32_t rank_count;
};

static inline const uint32_t *pgb_feature_ranks(const struct pgb_level_order *level_order,
                                                uint32_t feature)
{
    return level_order->ranks ? level_order->ranks[feature] : NULL;
}

static inline const uint32_t *pgb_label_ranks(const struct pgb_level_order *level_order)
{
    return level_order->ranks ? level_order->ranks[level_order->rank_count - 1] : NULL;
}

/* Marks the schema's categorical features. If `like` is not NULL, the schema first copies its
 * categories. */
pgb_status pgb_level_order_begin(struct pgb_level_order *level_order, struct pgb_schema *schema,
                                 const struct pgb_schema *like, pgb_error *error);

/* Refuses a categorical feature's value that is not a valid category number. For a feature without
 * named categories, raises the bin count to cover the numbers in the batch. */
pgb_status pgb_check_category_values(const struct pgb_level_order *level_order,
                                     struct pgb_schema *schema,
                                     const struct pgb_sentinels *sentinels,
                                     const struct pgb_batch *batch, uint64_t first_row,
                                     pgb_error *error);

/* Copies the categories and classes of the columns `read` into the schema in sorted order, and
 * computes their ranks. */
pgb_status pgb_sort_all_levels(struct pgb_level_order *level_order, struct pgb_schema *schema,
                               const struct pgb_columns *read, pgb_error *error);

/* Like pgb_sort_all_levels, but only for the features' categories, and not the label's classes. */
pgb_status pgb_sort_feature_levels(struct pgb_level_order *level_order, struct pgb_schema *schema,
                                   const struct pgb_columns *read, pgb_error *error);
void pgb_level_order_close(struct pgb_level_order *level_order);

/* Accumulates a page file's label statistics and query group counts as batches arrive. */
struct pgb_summary {
    struct pgb_pagefile *pagefile; /* receives the results, in `labels` and `groups` */
    struct pgb_distinct labels;
    uint32_t group_rows; /* rows so far in the current query group */
    uint32_t most_group_rows;
    float group_weight;
};

uint64_t pgb_summary_bytes(void);
pgb_status pgb_summary_open(struct pgb_summary *summary, struct pgb_pagefile *pagefile,
                            pgb_error *error);

/* Adds a batch to the statistics. Refuses a query group that has too many rows, or rows of
 * different weights. */
pgb_status pgb_summary_add(struct pgb_summary *summary, const struct pgb_batch *batch,
                           uint64_t first_row, pgb_error *error);

/* Completes the statistics. If the labels are named classes, `ranks` maps each spooled label to its
 * sorted class number, and the statistics describe those numbers. Otherwise `ranks` is NULL. */
pgb_status pgb_summary_finish(struct pgb_summary *summary, const struct pgb_spool *spool,
                              const uint32_t *ranks, pgb_error *error);
void pgb_summary_close(struct pgb_summary *summary);

/* The memory for choosing cuts: for each thread, and in addition for all threads together. */
uint64_t pgb_cuts_thread_bytes(const struct pgb_schema *schema, bool sparse);
uint64_t pgb_cuts_shared_bytes(const struct pgb_schema *schema, bool sparse);

/* Sets each numeric feature's `bins` to an upper bound, which sizes the storage for its cuts. */
void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool);

/* Computes the numeric features' quantile cuts, and lowers each `bins` to the number used. Call
 * pgb_bound_bins first. `folder` is the scratch folder. */
pgb_status pgb_choose_cuts(struct pgb_schema *schema, struct pgb_spool *spool, const char *folder,
                           struct pgb_pool *pool, pgb_error *error);

/* Adds the cuts of `required`, which are an initial model's split thresholds, to the cuts of
 * `schema`. Training sees only bins, so it can continue a model exactly only if every threshold is
 * a bin edge. To stay within `max_bin` it drops some of the schema's own cuts, and if that is not
 * enough, it raises `max_bin`. */
pgb_status pgb_add_thresholds(struct pgb_schema *schema, const struct pgb_schema *required,
                              pgb_error *error);

/* The memory that each thread needs in pgb_choose_sparse_features. */
uint64_t pgb_row_layout_thread_bytes(const struct pgb_columns *columns, bool sparse);

/* Chooses which features are sparse. Sets each field's `bits` and `stored_bits`, the layout's
 * `row_entries`, and the file's row lengths. Each field's `bins` and `has_missing` must be set. The
 * choice does not depend on whether the input was dense or sparse. */
pgb_status pgb_choose_sparse_features(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_pool *pool, pgb_error *error);

/* Returns how many values of the spooled row that starts at `entry` go to a page's sparse rows. */
uint32_t pgb_count_stored_entries(const struct pgb_field *fields, const struct pgb_entry *entry);

/* The memory for the lookup tables that pgb_write_pages bins values with. */
uint64_t pgb_binning_bytes(const struct pgb_columns *columns, bool sparse);

/* Bins the spooled rows and writes the whole page file. The schema and label statistics must be
 * complete. A page has `page_rows` rows, or fewer to avoid splitting a query group; no group may be
 * longer than `page_rows`. */
pgb_status pgb_write_pages(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                           const struct pgb_level_order *level_order, struct pgb_kept_writer *kept,
                           uint32_t page_rows, const struct pgb_file *file, pgb_error *error);

#endif
