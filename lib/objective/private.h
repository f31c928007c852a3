/* Functions that the files in lib/objective share. */
#ifndef PGB_OBJECTIVE_PRIVATE_H
#define PGB_OBJECTIVE_PRIVATE_H

#include "objective/state.h"

/* Refuses to continue a model that has a different objective or different quantiles. */
pgb_status pgb_check_same_objective(const struct pgb_params *params,
                                    const struct pgb_objective *initial, pgb_error *error);

/* Clamps a probability to the range in which XGBoost takes its logit. */
float pgb_clamp_probability(float score);

/* Returns lambdarank_num_pair_per_sample, or the pair method's default if it is unset. */
static inline uint32_t pgb_pairs_per_sample(const struct pgb_objective *objective)
{
    const uint32_t by_default = objective->pair_method == PGB_PAIRS_MEAN ? 1 : 32;
    return objective->pair_count ? objective->pair_count : by_default;
}

/* Returns the ranking kernel's arguments for one round, with a mean group weight of 1. */
struct pgb_ranking pgb_ranking_for(struct pgb_objective objective, uint64_t seed, uint64_t round);

/* Refuses ranking data that has no query groups, or has labels that the objective cannot use. */
pgb_status pgb_check_ranking_data(const struct pgb_objective *objective,
                                  const struct pgb_pagefile *data, pgb_error *error);

/* Sets the model's class names and number of outputs, from the labels and from `initial`, which is
 * the model that training continues or NULL. */
pgb_status pgb_classes_choose(struct pgb_classes *classes, const struct pgb_model_parts *model,
                              const struct pgb_pagefile *data,
                              const struct pgb_model_parts *initial, pgb_error *error);

/* Refuses data with another number of labels than `known`, or with its labels in another order. */
pgb_status pgb_check_same_targets(const struct pgb_columns *known, const struct pgb_pagefile *data,
                                  pgb_error *error);

/* Gives the model an output for each of the data's several labels, if its objective allows that.
 * `initial` is the model that training continues, or NULL. */
pgb_status pgb_targets_choose(const struct pgb_objective_state *state,
                              const struct pgb_pagefile *data,
                              const struct pgb_model_parts *initial, pgb_error *error);

void pgb_classes_declare_buffers(const struct pgb_classes *classes, struct pgb_plan *plan);

/* Returns the class number of one of the file's labels, or NaN if the label is not a class. */
float pgb_class_of(const struct pgb_classes *classes, const struct pgb_pagefile *data, float label);

/* Makes `prefetcher` replace labels with class numbers as it reads pages, if any differ. */
void pgb_classes_attach(const struct pgb_classes *classes, struct pgb_prefetcher *prefetcher);

/* Returns the power of two that scales the total weight to just below 2^62, for integer sums. */
double pgb_weight_scale(const struct pgb_label_summary *labels);

/* Sets up statistics of one kind: one for each output, or for each block of classes. */
void pgb_statistics_init(struct pgb_label_statistics *statistics,
                         const struct pgb_objective *objective, enum pgb_statistic_kind kind);
void pgb_statistics_declare_buffers(struct pgb_label_statistics *statistics,
                                    const struct pgb_objective *objective, struct pgb_plan *plan);
void pgb_statistics_clear(const struct pgb_label_statistics *statistics,
                          struct pgb_backend *backend);
void pgb_statistics_add(const struct pgb_label_statistics *statistics, struct pgb_backend *backend,
                        const struct pgb_rows *run);

/* Copies the first `count` counters of statistic `index` to the host, summed over all processes. */
pgb_status pgb_statistics_read(const struct pgb_label_statistics *statistics,
                               struct pgb_backend *backend, uint32_t index, uint64_t *counts,
                               size_t count, pgb_error *error);

/* Returns whether estimating the intercept may read the rows, and so needs label statistics. */
bool pgb_intercept_takes_passes(const struct pgb_objective *objective);

void pgb_custom_declare_buffers(struct pgb_custom_buffers *buffers,
                                const struct pgb_objective *objective, struct pgb_plan *plan);

/* Calls the custom objective on rows whose margins are up to date, and stores its derivatives. */
pgb_status pgb_custom_derivatives(const struct pgb_objective_state *state,
                                  const struct pgb_rows *run, pgb_error *error);

#endif
