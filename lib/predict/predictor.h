/* Predicts a batch of rows at a time, in memory that does not depend on how many there are.
 *
 *     rows --stage--> slots' values --device--> results --finish--> predictions --csv--> text
 */
#ifndef PGB_PREDICT_PREDICTOR_H
#define PGB_PREDICT_PREDICTOR_H

#include "base/output.h"
#include "base/pool.h"
#include "binning/cells.h"
#include "model/model.h"
#include "stream/plan.h"

enum {
    PGB_PARCEL_BYTES = 1 << 16
};

/* Makes one row's predictions from the device's results. The row may have no `base_margins`. */
typedef void pgb_finish_fn(const struct pgb_predictor *predictor, const float *results,
                           const float *base_margins, float *predictions);

/* What rows in memory take from the predictor's parameters, and a source from its own. */
struct pgb_manner {
    struct pgb_cancel cancel;
    struct pgb_sentinels sentinels;
};

struct pgb_predictor {
    const struct pgb_model *model;
    struct pgb_backend *backend;
    struct pgb_manner manner; /* for rows in memory */
    struct pgb_plan plan;
    struct pgb_forest forest;
    size_t first_tree; /* of the range of rounds, in the model */
    uint64_t model_bytes;
    uint64_t input_bytes; /* set aside for a reader of text or of pages */

    enum pgb_prediction output;
    size_t width;          /* of a row's predictions */
    pgb_finish_fn *finish; /* or NULL, if the results are the predictions */
    struct pgb_reals quantiles;
    float deviates[PGB_MAX_REALS];             /* those quantiles of the standard normal */
    uint8_t column_of_rank[PGB_MAX_QUANTILES]; /* a quantile model's outputs, by rising alpha */
    double *expected_leaves;                   /* for SHAP: summed over each output's trees */

    /* If the trees use few of the features, only those have a slot in a row on the device.
     * Otherwise both are NULL. */
    uint32_t *slot_of_feature; /* or PGB_NO_COLUMN */
    uint32_t *feature_of_slot;

    /* Trees that do not fit on the device together take turns, in groups, for every batch. Their
     * sizes are in nodes, and count what follows the nodes there. */
    uint64_t nodes_wanted;
    uint64_t node_room;     /* the planner's knob */
    struct pgb_tree *trees; /* each root counted from its group's first, so 0 starts a group */
    uint8_t *parcel;        /* what is on its way to the device */

    /* Rows go through pinned memory, in two batches that take turns. */
    struct pgb_pool *copiers;
    uint64_t step_rows;    /* the most that are predicted between two questions of `cancel` */
    uint64_t batch_rows;   /* the planner's knob, as are the next two */
    uint64_t lanes;        /* for SHAP */
    uint64_t printed_rows; /* that are predicted at a time from a source */
    struct pgb_turn {
        float *host_values;
        float *values;
        float *results;
        float *host_results;
    } turns[2];
};

/* With `model` and `backend` filled in, plans memory, takes it and sends the trees. */
pgb_status pgb_predictor_set_up(struct pgb_predictor *predictor, const struct pgb_params *params,
                                pgb_error *error);

/* Refuses, naming a budget that works, unless the host's has room for the `bytes` that the page
 * file `path` needs beyond pgb_binned_bytes. */
pgb_status pgb_predictor_require_index(const struct pgb_predictor *predictor, uint64_t bytes,
                                       const char *path, pgb_error *error);

/* outputs.c. Rounds are chosen before, and the output after, pgb_survey_trees. */
pgb_status pgb_choose_rounds(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error);
pgb_status pgb_choose_output(struct pgb_predictor *predictor, const struct pgb_params *params,
                             pgb_error *error);

/* trees.c. The survey finds the slots and the sizes, and leaves the least node_room. */
pgb_status pgb_survey_trees(struct pgb_predictor *predictor, pgb_error *error);
void pgb_send_forest(struct pgb_predictor *predictor);

/* Sends the group that starts with tree `first`, and returns the tree after it. */
size_t pgb_send_group(const struct pgb_predictor *predictor, size_t first);

static inline bool pgb_trees_take_turns(const struct pgb_predictor *predictor)
{
    return predictor->node_room < predictor->nodes_wanted;
}

/* shapley.c */
float pgb_share_to_right(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node);
pgb_status pgb_prepare_explainer(struct pgb_predictor *predictor, pgb_error *error);
void pgb_send_points(const struct pgb_predictor *predictor);
pgb_finish_fn pgb_finish_contributions;

/* run.c. The rows are sound, and have a base margin for each output or none. */
pgb_status pgb_predict_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                            const struct pgb_manner *manner, float *predictions, pgb_error *error);

/* The `count` rows from `first` on, or as many as there are. */
pgb_row_batch pgb_slice_rows(const struct pgb_predictor *predictor, const pgb_row_batch *rows,
                             size_t first, size_t count);

/* Of each page file that is read. */
struct pgb_page_range {
    uint64_t first;
    uint64_t end;
};

#define PGB_ALL_PAGES ((struct pgb_page_range){0, UINT64_MAX})

/* source.c. A receiver is given a source's predictions in order, a few rows at a time. */
struct pgb_receiver {
    /* Called before each input's rows. May be NULL. */
    pgb_status (*begin)(void *context, const struct pgb_columns *columns, pgb_error *error);
    /* `ids` is NULL, or a text for each row as in struct pgb_ids. */
    pgb_status (*take)(void *context, const float *predictions, size_t rows, const char *ids,
                       pgb_error *error);
    void *context;
};

pgb_status pgb_predict_source(const struct pgb_predictor *predictor, const pgb_params *params,
                              const pgb_source *given, struct pgb_page_range pages,
                              const struct pgb_receiver *receiver, pgb_error *error);

/* formula.c. Whether a spreadsheet could call a function or follow a reference with this cell. */
bool pgb_is_active_formula(const char *text);

/* heading.c. A cell's text is quoted where it must be. An active formula gets an apostrophe before
 * it, and adds 1 to `*escaped`. */
pgb_status pgb_put_cell(struct pgb_output *output, const char *text, char end, uint64_t *escaped,
                        pgb_error *error);
pgb_status pgb_put_heading(struct pgb_output *output, const struct pgb_predictor *predictor,
                           uint64_t *escaped, pgb_error *error);

/* binned.c. What pgb_read_binned holds, apart from the file's index. */
uint64_t pgb_binned_bytes(const struct pgb_columns *columns);

/* Pushes a page file's rows into a sink, each value standing for its bin. That routes rows exactly
 * as their own values would, or else the file is refused. */
pgb_status pgb_read_binned(const char *path, struct pgb_page_range pages,
                           const struct pgb_predictor *predictor, const struct pgb_sink *sink,
                           const struct pgb_log *log, pgb_error *error);

#endif
