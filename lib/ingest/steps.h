/* The steps of packing that work on the rows that were read, in the order in which pack.c runs
 * them: number the categories, summarize the labels, choose the quantile cuts, choose the row
 * layout, and bin the rows into ELLPACK pages. */
#ifndef PGB_INGEST_STEPS_H
#define PGB_INGEST_STEPS_H
#include "ingest/dense.h"
#include "ingest/spool.h"
#include "pagefile/label_sums.h"
#include "pagefile/pagefile.h"

/* Maps category numbers from the order in which a reader met the categories (levels) to the sorted
 * order that a page file uses: ranks[column][number as read] is the sorted number. A column's ranks
 * are NULL if its numbers do not change. */
struct pgb_level_order {
    uint32_t *features; /* the categorical features whose values are checked */
    uint32_t feature_count;
    bool reader_adds_levels;

    uint32_t **ranks; /* an array for each feature, and then one for the label */
    uint32_t rank_count;
    uint32_t *read_counts; /* the length of each feature's ranks */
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

/* These refuse a categorical feature's value that is not a valid category number. For a feature
 * without named categories, they raise the bin count to cover the numbers in the batch. The second
 * also refuses infinity, and is for the batch that was last added to `dense`. */
pgb_status pgb_check_sparse_values(const struct pgb_level_order *level_order,
                                   struct pgb_schema *schema, const struct pgb_sentinels *sentinels,
                                   const struct pgb_batch *batch, uint64_t first_row,
                                   pgb_error *error);
pgb_status pgb_check_dense_values(const struct pgb_level_order *level_order,
                                  struct pgb_schema *schema, struct pgb_dense *dense,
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
    struct pgb_label_sums sums;
    uint64_t last_extreme_row; /* the latest row whose label was the least or the greatest so far */
    uint32_t group_rows;       /* rows so far in the current query group */
    uint32_t most_group_rows;
    float group_weight;
};

uint64_t pgb_summary_bytes(void);
pgb_status pgb_summary_open(struct pgb_summary *summary, struct pgb_pagefile *pagefile,
                            pgb_error *error);

/* Adds a batch to the statistics. Refuses a query group that has too many rows, or rows of
 * different weights. */
pgb_status pgb_summary_add(struct pgb_summary *summary, const struct pgb_batch *batch,
                           uint64_t first_row, struct pgb_pool *pool, pgb_error *error);

/* Completes the statistics. If the labels are named classes, `ranks` maps each spooled label to its
 * sorted class number, and the statistics describe those numbers. Otherwise `ranks` is NULL. */
pgb_status pgb_summary_finish(struct pgb_summary *summary, const struct pgb_spool *spool,
                              const uint32_t *ranks, pgb_error *error);
void pgb_summary_close(struct pgb_summary *summary);

/* Returns the most memory for finding one feature's cuts. */
uint64_t pgb_sketch_bytes(uint32_t max_bin);

/* The memory for a sparse table's cuts, for each thread. */
uint64_t pgb_sparse_cuts_thread_bytes(uint32_t max_bin);

/* Sets each numeric feature's `bins` to an upper bound, which sizes the storage for its cuts. */
void pgb_bound_bins(struct pgb_schema *schema, const struct pgb_spool *spool);

/* Stores the bins that a sketch found. A feature with values only in rows of weight 0 gets one. */
static inline void pgb_set_bins(struct pgb_schema *schema, const struct pgb_spool *spool,
                                uint32_t feature, uint32_t bins)
{
    schema->fields[feature].bins = (uint16_t)pgb_max(bins, spool->table_present[feature] > 0);
}

/* These compute the numeric features' quantile cuts, and lower each `bins` to the number used. The
 * cuts must be allocated after pgb_bound_bins. `memory_bytes` is the most for a dense table's
 * samples, on the back end that bins it, or for a sparse table's regrouped entries. */
pgb_status pgb_choose_dense_cuts(struct pgb_schema *schema, const struct pgb_spool *spool,
                                 struct pgb_dense *dense, uint64_t memory_bytes, pgb_error *error);
pgb_status pgb_choose_sparse_cuts(struct pgb_schema *schema, struct pgb_spool *spool,
                                  unsigned threads, uint64_t memory_bytes, pgb_error *error);

/* Collective. The same for a dense or sparse table whose rows are in several processes.
 * `memory_bytes` is the most for the samples, on the host. */
pgb_status pgb_choose_team_cuts(struct pgb_schema *schema, struct pgb_spool *spool,
                                struct pgb_dense *dense, uint64_t memory_bytes, pgb_error *error);

/* Adds the cuts of `required`, which are an initial model's split thresholds, to the cuts of
 * `schema`. Training sees only bins, so it can continue a model exactly only if every threshold is
 * a bin edge. To stay within `max_bin` it drops some of the schema's own cuts, and if that is not
 * enough, it raises `max_bin`. */
pgb_status pgb_add_thresholds(struct pgb_schema *schema, const struct pgb_schema *required,
                              pgb_error *error);

/* Chooses which features are sparse. Sets each field's `bits` and `stored_bits`, the layout's
 * `row_entries`, and the file's row lengths. Each field's `bins` and `has_missing` must be set. The
 * choice does not depend on whether the input was dense or sparse. */
pgb_status pgb_choose_sparse_features(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                                      struct pgb_dense *dense, pgb_error *error);

/* Returns how many values of the spooled row that starts at `entry` go to a page's sparse rows. */
uint32_t pgb_count_stored_entries(const struct pgb_field *fields, const struct pgb_entry *entry);

/* Sets `counts` to how many values of each row of a block on the host go to the sparse rows. */
void pgb_count_block_entries(const struct pgb_field *fields, const struct pgb_dense *dense,
                             struct pgb_value_block block, uint32_t *counts);

/* The memory for the lookup tables that pgb_write_pages bins values with. */
uint64_t pgb_binning_bytes(const struct pgb_schema *schema, bool sparse);

struct pgb_page_job {
    struct pgb_pagefile *pagefile; /* whose schema and label statistics are complete */
    struct pgb_spool *spool;
    struct pgb_dense *dense; /* zeroed if the table is sparse */
    const struct pgb_level_order *level_order;
    struct pgb_kept_writer *kept;
    /* A page has this many rows, or fewer to avoid splitting a query group. No group is longer. */
    uint32_t page_rows;
    unsigned slots; /* as for pgb_writer_open */
    const struct pgb_file *file;
};

/* Bins the rows and writes the whole page file. */
pgb_status pgb_write_pages(const struct pgb_page_job *how, pgb_error *error);

#endif
