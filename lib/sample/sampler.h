/* Row sampling. In one pass over the data, the sampler copies an exact number of rows into a stream
 * of its own, and weights them so that sums over the sample are unbiased. */
#ifndef PGB_SAMPLE_SAMPLER_H
#define PGB_SAMPLE_SAMPLER_H

#include "metric/metrics.h"
#include "model/model.h"
#include "sample/reservoir.h"

/* The descriptor of a value of the `sampler` parameter. */
struct pgb_sampling_method {
    const char *name;
    const char *param; /* a parameter that only this method takes, or NULL */
    /* A row's score grows with its gradient, so it carries the draw's gradient_scale. */
    bool score_has_gradient_unit;
    /* Refuses parameters that do not suit the method. May be NULL. */
    pgb_status (*check)(const struct pgb_params *params, pgb_error *error);
    /* Sets the method's own fields of a reservoir that is to sample `data`. May be NULL. */
    void (*init)(struct pgb_reservoir *reservoir, const struct pgb_params *params,
                 const struct pgb_stream *data);
};

/* Indexed by enum pgb_sampler_kind. */
extern const struct pgb_sampling_method pgb_sampling_methods[PGB_SAMPLING_METHODS];

/* The name of sampling method `index`, or NULL past the last. */
const char *pgb_sampler_name(int index);

/* Refuses values that do not suit the sampling method, and notes other methods' parameters. */
pgb_status pgb_check_sampling_method(const struct pgb_params *params, pgb_error *error);

/* Statistics of a sample at the time it was drawn. A loss that could not be measured is NaN. */
struct pgb_sample_stats {
    double threshold;      /* a row with at least this score is certain to be kept */
    double certain_share;  /* the share of the sample's rows that were certain to be kept */
    double effective_rows; /* Kish's effective sample size, from the sampling probabilities */
    double data_loss;
    double sample_loss;
};

struct pgb_sampler {
    struct pgb_reservoir reservoir;
    uint64_t seed;
    double eta; /* of the latest round in the data's margins; the trainer sets it before a draw */
    double hessian_weight; /* as the user set it, before it is scaled to the labels' unit */
    double label_spread;   /* the labels' rough spread in regression, and 0 for other objectives */
    float thresholds[2];   /* the limits on keys in the last two draws, newest first; 0 if none */
    struct pgb_training_loss training_loss; /* measures nothing unless the trainer initialises it */
    uint64_t *factor_counters;              /* on the device: PGB_FACTOR_COUNTERS exact sums */
    struct pgb_sample_stats stats;

    /* How many rows of the data a row of the sample stands for, in a mean that is weighted by the
     * squared gradients. It is 1 / rate under uniform sampling, and near 1 if every row with a
     * large gradient is kept. */
    double row_weight;
};

/* Initialises a sampler with the minimum buffer sizes. `size` is the sample's rows over all
 * processes: at least 1, and fewer than the data has. */
void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_objective objective, struct pgb_tree_extent trees,
                      const struct pgb_params *params, uint64_t size);
void pgb_sampler_declare_buffers(struct pgb_sampler *sampler, struct pgb_plan *plan);

/* Sets lambda in the sampling score sqrt(g^2 + lambda h^2), so that the score follows the labels'
 * unit. It goes by the leaf values of the last round among the model's first `trees` trees. */
void pgb_sampler_set_hessian_weight(struct pgb_sampler *sampler, const struct pgb_model *model,
                                    uint64_t trees);

/* Other work to do on each batch of rows, in the pass that draws a sample. */
struct pgb_pass_work {
    void (*add_rows)(void *context, const struct pgb_rows *rows);
    void *context;
};

/* Applies `update` to the margins of `data`, and draws a new sample into `reservoir.sample`. The
 * random numbers follow from the seed and the draw's number, `draw`. `update` and `work` may be
 * NULL. If the pass has to be repeated, they are done only the first time. */
pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_margin_update *update, uint64_t draw,
                            const struct pgb_pass_work *work, pgb_error *error);

/* Applies `update` to the sample's margins, and measures the sample's loss. */
pgb_status pgb_sampler_update_margins(struct pgb_sampler *sampler,
                                      const struct pgb_margin_update *update, double *loss,
                                      pgb_error *error);

/* The resampling schedule's record of one sample. Checkpoints store it as it is. */
struct pgb_sample_record {
    uint64_t planned_rounds; /* how many rounds are to be grown on the sample */
    double drift_per_round;  /* as estimated when the sample was drawn */
    struct pgb_sample_stats stats;
    /* How much further the sample's loss fell in its rounds than the data's, as a share of the
     * data's loss. It is NaN until the next sample is drawn, and always with a refit. */
    double drift;
};

/* Returns the most rounds that may be grown on one sample, which has `leaf_rows` rows for each leaf
 * of a full tree. */
uint64_t pgb_max_sample_rounds(const struct pgb_params *params, bool refits, double leaf_rows);

/* Whether a refit of so many rounds at once can be trusted not to overshoot. */
bool pgb_refit_is_stable(const struct pgb_params *params, uint64_t rounds, double leaf_rows);

/* Returns the record of a sample that has just been drawn, with the rounds that it is
 * to serve, which are at most `max_rounds`. Without a refit, `previous` is the record of the sample
 * before it, whose drift this sets. Otherwise, and for the first sample, it is NULL. */
struct pgb_sample_record pgb_schedule_sample(const struct pgb_params *params, bool refits,
                                             uint64_t max_rounds, struct pgb_sample_stats stats,
                                             struct pgb_sample_record *previous,
                                             double previous_final_loss);

#endif
