/* The priority sampler: in one pass, it copies an exact number of rows into a stream of its own,
 * and weighs them. The limit that a pass opens with is only a guess that saves evictions; the rows
 * kept are the same whatever it is. */
#ifndef PGB_TRAIN_SAMPLER_H
#define PGB_TRAIN_SAMPLER_H

#include "score/gauge.h"
#include "train/backlog.h"
#include "train/reservoir.h"

/* Of a sample, as it was drawn. A loss that could not be measured is NaN. */
struct pgb_sample_facts {
    double threshold; /* the score from which a row is certain to be kept */
    double certain_share;
    double effective_rows; /* Kish's, from the chances of being kept */
    double data_loss;
    double sample_loss;
};

struct pgb_sampler {
    struct pgb_reservoir reservoir;
    uint64_t seed;
    double eta;
    double hessian_weight; /* the parameter */
    double label_spread;   /* 0 unless leaves have the labels' unit */
    float thresholds[2];   /* on the keys of the last two passes, the later first; or 0 */
    struct pgb_backlog backlog;
    struct pgb_gauge gauge; /* idle unless its owner sets it up */
    uint64_t *factor_counters;
    struct pgb_sample_facts facts;

    /* How many rows a row of the sample stands for, in a mean that is weighted by the data's
     * squared gradients. It is 1 / rate if rows are drawn uniformly, and near 1 if all that matter
     * are kept.
     */
    double row_weight;
};

/* With every knob at its least. `size` is at least 1 and below the rows of `data`, in all
 * processes. */
void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, uint64_t tree_depth, const struct pgb_params *params,
                      uint64_t size);
void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan);

/* Sets lambda in the sampling score sqrt(g^2 + lambda h^2) from the leaf values of the model's last
 * round, so that the score follows the labels' unit. Call it before a round's first draw. */
void pgb_sampler_weigh_hessians(struct pgb_sampler *sampler, const struct pgb_model *model);

/* Samples `data` as it stands after `update`. Until the next draw, the reservoir's `sample` is then
 * a data set whose weights make its sums unbiased. `draw` numbers it among the model's. */
pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t draw, pgb_error *error);

/* Gives the sample the trees that were grown on it, and measures its loss. Its weights stay. */
pgb_status pgb_sampler_update(struct pgb_sampler *sampler, const struct pgb_update *update,
                              double *loss, pgb_error *error);

#endif
