/* The predictor's private interface. Rows are predicted in batches, so memory use is bounded:
 *
 *     rows --stage--> device rows --trees--> results --postprocess--> predictions --> receiver */
#ifndef PGB_PREDICT_PREDICTOR_H
#define PGB_PREDICT_PREDICTOR_H

#include "base/number.h"
#include "base/pool.h"
#include "comm/threads.h"
#include "ingest/cells.h"
#include "model/model.h"
#include "pagefile/pagefile.h"
#include "stream/plan.h"

/* Converts one row's raw device results into its predictions. `base_margins` may be NULL. */
typedef void pgb_postprocess_fn(const struct pgb_predictor *predictor, const float *results,
                                const float *base_margins, float *predictions);

/* Per-run options: the cancel callback, and the numbers that stand for a missing value. */
struct pgb_run_options {
    struct pgb_cancel cancel;
    struct pgb_sentinels sentinels;
};

struct pgb_predictor {
    const struct pgb_model *model;
    struct pgb_backend *backend;
    struct pgb_run_options options; /* for rows in memory; file input has its own options */
    struct pgb_plan plan;
    struct pgb_forest forest;
    size_t first_tree; /* model index of the first tree in `iteration_range` */
    size_t tree_step;  /* from one of the forest's trees to the next, in the model */

    /* This device's share of the host memory for the model, and for reading a table or page file.
     */
    uint64_t model_bytes;
    uint64_t input_bytes;

    enum pgb_prediction output;
    size_t width;                    /* floats in one row's prediction */
    pgb_postprocess_fn *postprocess; /* NULL if the device's results are final */
    struct pgb_reals quantiles;
    float z_scores[PGB_MAX_REALS];             /* standard normal z-score of each of `quantiles` */
    uint8_t column_of_rank[PGB_MAX_QUANTILES]; /* quantile outputs, in order of rising alpha */
    double *expected_leaves; /* for SHAP: per output, the sum of its trees' mean leaf values */

    /* If the trees use under half of the features, rows on the device hold only those features,
     * each in a "slot". Otherwise both maps are NULL. */
    uint32_t *slot_of_feature; /* PGB_NO_COLUMN for an unused feature */
    uint32_t *feature_of_slot;

    /* If the trees do not all fit on the device, they are uploaded in groups for every batch. Sizes
     * are in units of one node, and include each tree's categories and SHAP data. */
    uint64_t total_nodes;
    uint64_t node_capacity; /* capacity of the device's tree buffer; set by the memory plan */
    struct pgb_tree *trees; /* `root` is an offset within the group, so 0 starts a group */
    uint8_t *upload_buffer; /* host buffer for uploading trees */

    /* Rows are double-buffered through pinned memory, so that transfers overlap with compute. */
    struct pgb_pool *copy_pool;
    uint64_t step_rows;   /* most rows predicted between two checks for cancellation */
    uint64_t batch_rows;  /* capacity of each batch buffer; set by the memory plan */
    uint64_t lanes;       /* number of SHAP tree traversals that run at once */
    uint64_t source_rows; /* rows of a file or stream predicted at a time */
    struct pgb_batch_buffers {
        float *host_values;
        float *values;
        float *results;
        float *host_results;
    } buffers[2];

    /* Optional. Gives the predictions for a source's next `rows` rows, in place of the trees. */
    pgb_status (*supply)(void *context, size_t rows, float *predictions, pgb_error *error);
    void *supply_context;

    struct pgb_conversion conversion; /* has the device's arrays for rows that are on a GPU */

    /* With several devices: a predictor for each, this one first, and their threads. Each takes an
     * equal part of a batch's rows. */
    struct pgb_predictor **devices;
    uint32_t device_count;
    struct pgb_thread_team *team;
};

/* Whether the output is SHAP values or their interactions. */
static inline bool pgb_explains(const struct pgb_predictor *predictor)
{
    return predictor->output == PGB_PREDICT_SHAP || predictor->output == PGB_PREDICT_INTERACTIONS;
}

/* Plans and allocates memory, and uploads the trees. `model` and `backend` must already be set. */
pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error);

/* Selects the trees to use, from the `iteration_range` parameter. */
pgb_status pgb_choose_rounds(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error);
/* Sets the result sizes and postprocessing for `output`. Needs `forest.feature_count` set. */
pgb_status pgb_choose_output(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error);

/* Uploads the group of trees that starts at index `first`. Returns the next group's first index. */
size_t pgb_upload_tree_group(const struct pgb_predictor *predictor, size_t first);

static inline bool pgb_trees_are_streamed(const struct pgb_predictor *predictor)
{
    return predictor->node_capacity < predictor->total_nodes;
}

/* Returns the fraction of the training hessian at split `node` that went to the right child. */
float pgb_right_fraction(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node);
/* Computes the row-independent SHAP inputs: expected leaf values, depth and fixed-point scale. */
pgb_status pgb_prepare_shap(struct pgb_predictor *predictor, pgb_error *error);
void pgb_upload_shap_points(const struct pgb_predictor *predictor);
pgb_postprocess_fn pgb_postprocess_shap;
pgb_postprocess_fn pgb_postprocess_interactions;

/* Predicts rows that are already validated, and have either no base margins or one per output. */
pgb_status pgb_predict_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                            const struct pgb_run_options *options, float *predictions,
                            pgb_error *error);

/* Returns a view of up to `count` rows, starting at row `first`. */
pgb_row_batch pgb_slice_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                             size_t first, size_t count);

/* The pages [first, end) to read from each page file. */
struct pgb_page_range {
    uint64_t first;
    uint64_t end;
};

#define PGB_ALL_PAGES ((struct pgb_page_range){0, UINT64_MAX})

/* Callbacks that receive a source's predictions in row order, in batches. */
struct pgb_receiver {
    /* If there are ids, each input starts with a batch of no rows. */
    pgb_status (*take)(void *context, const pgb_prediction_batch *batch, pgb_error *error);
    /* Returns how much of pgb_predictor_spare_bytes the receiver uses. May be NULL. */
    uint64_t (*held_bytes)(void *context);
    void *context;
};

/* These return the host budget of all the predictor's devices together, and the part of it that
 * their plans leave unused. */
uint64_t pgb_predictor_host_budget(const struct pgb_predictor *predictor);
uint64_t pgb_predictor_spare_bytes(const struct pgb_predictor *predictor);

pgb_status pgb_predict_source(const struct pgb_predictor *predictor, const pgb_params *params,
                              const pgb_source *given, struct pgb_page_range pages,
                              const struct pgb_receiver *receiver, pgb_error *error);

/* These predict an open data set, for a receiver or for a callback of the public API. */
pgb_status pgb_predict_data(const struct pgb_predictor *predictor, const pgb_params *params,
                            const struct pgb_pagefile *data, const struct pgb_receiver *receiver,
                            pgb_error *error);
pgb_status pgb_predict_data_to_user(const struct pgb_predictor *predictor, const pgb_params *params,
                                    const struct pgb_pagefile *data,
                                    pgb_prediction_batch_fn *receive, void *context,
                                    pgb_error *error);

/* Estimates the host memory that pgb_read_binned needs, with an allowance for the file's index. */
uint64_t pgb_binned_bytes(const struct pgb_columns *columns);

/* Feeds a data set's rows to `sink`, decoding each bin to its lower cut. Fails unless every split
 * threshold is a cut, so that rows reach the same leaves as their original values would. The kept
 * columns that the `id` parameter names go to the sink's `begin_kept` and `keep`. */
pgb_status pgb_read_binned(const struct pgb_pagefile *file, struct pgb_page_range pages,
                           const struct pgb_predictor *predictor, const struct pgb_params *params,
                           const struct pgb_sink *sink, pgb_error *error);

#endif
