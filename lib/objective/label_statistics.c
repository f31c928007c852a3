/* Sums label statistics (see math/statistic.h) on the device, and estimates the base score (the
 * intercept) from them or from the page file's label summary, as XGBoost 3.5 does. */
#include "backend/device.h"
#include "objective/private.h"

/* Returns the number of statistics: one for each output, or for each block of classes. Several
 * targets share one, unless each needs the sum of its residuals. */
static uint32_t statistics_needed(const struct pgb_objective *objective)
{
    if (pgb_takes_targets(objective->id) &&
        pgb_objectives[objective->id].gradients != PGB_GRADIENTS_SMOOTHED)
        return 1;
    if (pgb_objectives[objective->id].labels != PGB_CLASS)
        return objective->outputs;
    return (uint32_t)pgb_divide_up(objective->outputs, PGB_STATISTIC_COUNTERS);
}

static uint64_t *counters_of(const struct pgb_label_statistics *statistics, uint32_t index)
{
    return statistics->counters + (size_t)index * PGB_STATISTIC_COUNTERS;
}

void pgb_statistics_init(struct pgb_label_statistics *statistics,
                         const struct pgb_objective *objective, enum pgb_statistic_kind kind)
{
    statistics->count = statistics_needed(objective);
    for (uint32_t i = 0; i < statistics->count; i++)
        statistics->items[i] = (struct pgb_statistic){
            .objective = *objective,
            .kind = kind,
            .output = i,
            .quantile = pgb_objectives[objective->id].alpha_param ? objective->quantiles[i] : 0.5F,
            .spread = 1,
        };
}

/* Declares the device counters, with room for one extra statistic: the sum of the rows' weights. */
void pgb_statistics_declare_buffers(struct pgb_label_statistics *statistics,
                                    const struct pgb_objective *objective, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "objective", statistics->counters,
                   (statistics_needed(objective) + 1) * PGB_STATISTIC_COUNTERS);
}

void pgb_statistics_clear(const struct pgb_label_statistics *statistics,
                          struct pgb_backend *backend)
{
    backend->ops.zero(backend, statistics->counters,
                      sizeof(uint64_t) * statistics->count * PGB_STATISTIC_COUNTERS);
}

void pgb_statistics_add(const struct pgb_label_statistics *statistics, struct pgb_backend *backend,
                        const struct pgb_rows *run)
{
    for (uint32_t i = 0; i < statistics->count; i++) {
        const struct pgb_statistic *item = &statistics->items[i];
        struct pgb_rows rows = *run;
        if (pgb_target_count(&item->objective) > 1)
            rows.plane[PGB_LABELS] += item->output * sizeof(float);
        backend->ops.sum_statistic(backend, &rows, item, counters_of(statistics, i));
    }
}

pgb_status pgb_statistics_read(const struct pgb_label_statistics *statistics,
                               struct pgb_backend *backend, uint32_t index, uint64_t *counts,
                               size_t count, pgb_error *error)
{
    return pgb_allreduce_counters(backend, counts, counters_of(statistics, index), count, error);
}

struct estimate {
    const struct pgb_objective *objective;
    const struct pgb_classes *classes;
    struct pgb_label_statistics *statistics;
    struct pgb_stream *data;
    const struct pgb_label_summary *labels;
    uint32_t target; /* of several, the one whose label is read; `objective` then has one output */
    float *scores;   /* the result: a base score for each output */
    pgb_error *error;
};

double pgb_weight_scale(const struct pgb_label_summary *labels)
{
    int exponent = 0;
    frexp(labels->weight_sum, &exponent);
    return ldexp(1, 62 - exponent);
}

static void init_statistics(const struct estimate *job, enum pgb_statistic_kind kind)
{
    pgb_statistics_init(job->statistics, job->objective, kind);
    for (uint32_t i = 0; i < job->statistics->count; i++) {
        job->statistics->items[i].weight_scale = pgb_weight_scale(job->labels);
        job->statistics->items[i].prefix =
            kind == PGB_CLASS_HISTOGRAM ? i * PGB_STATISTIC_COUNTERS : 0;
    }
}

/* Clears the statistics, and recomputes them in one pass over every row's label and weight. */
static pgb_status scan_labels(const struct estimate *job)
{
    struct pgb_rows page;
    pgb_statistics_clear(job->statistics, job->data->backend);
    pgb_stream_begin(job->data, PGB_PLANE(LABELS) | PGB_PLANE(WEIGHTS), 0, job->error);
    while (pgb_stream_acquire(job->data, &page)) {
        const struct pgb_rows rows = pgb_rows_of_target(&page, job->target);
        pgb_statistics_add(job->statistics, job->data->backend, &rows);
        pgb_stream_release(job->data, &page);
    }
    return pgb_stream_end(job->data);
}

static pgb_status read_counts(const struct estimate *job, uint32_t index,
                              uint64_t counts[PGB_STATISTIC_COUNTERS])
{
    return pgb_statistics_read(job->statistics, job->data->backend, index, counts,
                               PGB_STATISTIC_COUNTERS, job->error);
}

/* Writes one sum for each output to `sums`, with every row's prediction taken as `origin`. */
static pgb_status sum_of(const struct estimate *job, enum pgb_statistic_kind kind, float origin,
                         double *sums)
{
    init_statistics(job, kind);
    for (uint32_t i = 0; i < job->statistics->count; i++)
        job->statistics->items[i].origin = origin;
    PGB_TRY(scan_labels(job));
    for (uint32_t i = 0; i < job->statistics->count; i++) {
        uint64_t counts[2 * PGB_EXPONENTS];
        PGB_TRY(pgb_statistics_read(job->statistics, job->data->backend, i, counts,
                                    PGB_COUNT_OF(counts), job->error));
        sums[i] = pgb_exact_sum(counts) - pgb_exact_sum(counts + PGB_EXPONENTS);
    }
    return PGB_OK;
}

/* Returns the weighted mean label. If the two labels of a binary problem are renumbered as classes,
 * returns the mean class number, which is a linear function of the mean label. */
static double mean_label(const struct estimate *job)
{
    const struct pgb_label_summary *labels = job->labels;
    const double mean = labels->weighted_sum / labels->weight_sum;
    if (!job->data->prefetcher.relabel)
        return mean;
    const double least = labels->least.label;
    const double greatest = labels->greatest.label;
    const double first =
        pgb_class_of(job->classes, job->data->prefetcher.file, labels->least.label);
    const double last =
        pgb_class_of(job->classes, job->data->prefetcher.file, labels->greatest.label);
    return first == last ? first : first + (last - first) * (mean - least) / (greatest - least);
}

static pgb_status by_mean(const struct estimate *job)
{
    const float mean = (float)mean_label(job);
    job->scores[0] = job->objective->link == PGB_LOG_LINK ? pgb_at_least(mean, FLT_MIN) : mean;
    return PGB_OK;
}

/* The base score is the weighted share of positive labels, after scale_pos_weight is applied to
 * labels of exactly 1. Finding their weight needs a pass only if some labels are fractions. */
static pgb_status by_positive_rate(const struct estimate *job)
{
    const double mean = mean_label(job);
    const double extra = (double)job->objective->scale_pos_weight - 1;
    double ones = mean;
    if (extra != 0 && job->labels->fraction.label != 0) {
        uint64_t weights[PGB_STATISTIC_COUNTERS];
        init_statistics(job, PGB_CLASS_HISTOGRAM);
        PGB_TRY(scan_labels(job));
        PGB_TRY(read_counts(job, 0, weights));
        ones = (double)weights[1] / pgb_weight_scale(job->labels) / job->labels->weight_sum;
    }
    const float share = pgb_clamp_probability((float)((mean + extra * ones) / (1 + extra * ones)));
    job->scores[0] =
        job->objective->link == PGB_IDENTITY_LINK ? pgb_base_margin(PGB_LOGISTIC, share) : share;
    return PGB_OK;
}

/* The base score is 1 if the positive class has more weight, -1 if it has less, or 0 on a tie. */
static pgb_status by_majority(const struct estimate *job)
{
    const double mean = mean_label(job);
    job->scores[0] = (float)((mean > 0.5) - (mean < 0.5));
    return PGB_OK;
}

static pgb_status by_mean_logarithm(const struct estimate *job)
{
    double sum = 0;
    PGB_TRY(sum_of(job, PGB_LOG_LABEL_SUM, 0, &sum));
    job->scores[0] = pgb_expm1((float)(sum / job->labels->weight_sum));
    return PGB_OK;
}

/* Each base score is one Newton step from the prediction `origin`. */
static pgb_status step_from(const struct estimate *job, float origin)
{
    double gradients[PGB_MAX_QUANTILES] = {0};
    double hessians[PGB_MAX_QUANTILES] = {0};
    PGB_TRY(sum_of(job, PGB_GRADIENT_SUM, origin, gradients));
    PGB_TRY(sum_of(job, PGB_HESSIAN_SUM, origin, hessians));
    for (uint32_t output = 0; output < job->objective->outputs; output++) {
        const float score = origin + (float)(-gradients[output] / hessians[output]);
        job->scores[output] = isfinite(score) ? score : origin;
    }
    return PGB_OK;
}

static pgb_status by_newton_step(const struct estimate *job)
{
    return step_from(job, 0);
}

static pgb_status by_expectiles(const struct estimate *job)
{
    PGB_TRY(step_from(job, (float)mean_label(job)));
    pgb_import_base_scores(job->objective, job->scores);
    return PGB_OK;
}

/* The base scores are the labels' mean, and the log of their variance. */
static pgb_status by_moments(const struct estimate *job)
{
    double squares[2] = {0};
    job->scores[0] = (float)mean_label(job);
    PGB_TRY(sum_of(job, PGB_SQUARED_RESIDUAL_SUM, job->scores[0], squares));
    const double variance = squares[0] / job->labels->weight_sum + PGB_SMALLEST_VARIANCE;
    job->scores[1] = pgb_log(pgb_at_most((float)variance, FLT_MAX));
    return PGB_OK;
}

/* Each class's base score is the log of its share of the weight, centred so that the scores sum to
 * 0. Adding 1e-6 to each share keeps an empty class finite. */
static pgb_status by_class_shares(const struct estimate *job)
{
    const uint32_t classes = job->objective->outputs;
    const double total = pgb_weight_scale(job->labels) * job->labels->weight_sum;
    uint64_t weights[PGB_STATISTIC_COUNTERS];
    double sum = 0;
    init_statistics(job, PGB_CLASS_HISTOGRAM);
    PGB_TRY(scan_labels(job));
    for (uint32_t output = 0; output < classes; output++) {
        if (output % PGB_STATISTIC_COUNTERS == 0)
            PGB_TRY(read_counts(job, output / PGB_STATISTIC_COUNTERS, weights));
        job->scores[output] =
            pgb_log((float)((double)weights[output % PGB_STATISTIC_COUNTERS] / total + 1e-6));
        sum += job->scores[output];
    }
    for (uint32_t output = 0; output < classes; output++)
        job->scores[output] -= (float)(sum / classes);
    return PGB_OK;
}

/* Returns the cumulative weight at which `quantile` is reached. Rounding to a float may have raised
 * the quantile, so this lowers it by half a float step. A quantile that falls exactly on a label
 * then selects that label, and not the next. */
static uint64_t weight_to_reach(const uint64_t weights[PGB_STATISTIC_COUNTERS], float quantile)
{
    uint64_t total = 0;
    for (uint32_t digit = 0; digit < PGB_STATISTIC_COUNTERS; digit++)
        total += weights[digit];
    const double lowest = ((double)quantile + nextafterf(quantile, 0)) / 2;
    return pgb_max((uint64_t)(lowest * (double)total), 1);
}

/* Each base score is a weighted quantile of the labels, found exactly by radix selection: every
 * pass over the rows fixes the next digit of the label's bits, from the top down. */
static pgb_status by_quantiles(const struct estimate *job)
{
    struct pgb_label_statistics *statistics = job->statistics;
    uint64_t weights[PGB_STATISTIC_COUNTERS];
    uint64_t to_reach[PGB_MAX_STATISTICS] = {0};
    const int top = 31 / PGB_STATISTIC_BITS * PGB_STATISTIC_BITS;
    init_statistics(job, PGB_LABEL_HISTOGRAM);
    for (int shift = top; shift >= 0; shift -= PGB_STATISTIC_BITS) {
        for (uint32_t i = 0; i < statistics->count; i++)
            statistics->items[i].shift = (uint32_t)shift;
        PGB_TRY(scan_labels(job));
        for (uint32_t i = 0; i < statistics->count; i++) {
            PGB_TRY(read_counts(job, i, weights));
            if (shift == top)
                to_reach[i] = weight_to_reach(weights, statistics->items[i].quantile);
            uint32_t digit = 0;
            for (; digit < PGB_STATISTIC_COUNTERS - 1 && weights[digit] < to_reach[i]; digit++)
                to_reach[i] -= weights[digit];
            statistics->items[i].prefix |= digit << shift;
        }
    }
    for (uint32_t i = 0; i < statistics->count; i++)
        job->scores[i] = pgb_ordered_float(statistics->items[i].prefix);
    return PGB_OK;
}

static pgb_status by_constant(const struct estimate *job)
{
    job->scores[0] = pgb_objectives[job->objective->id].constant_intercept;
    return PGB_OK;
}

static const struct {
    pgb_status (*estimate)(const struct estimate *job);
    bool takes_passes; /* it reads the rows, and not only the file's label summary */
} METHODS[] = {
    [PGB_INTERCEPT_CONSTANT] = {by_constant, false},
    [PGB_INTERCEPT_MEAN] = {by_mean, false},
    [PGB_INTERCEPT_MEAN_LOG] = {by_mean_logarithm, true},
    [PGB_INTERCEPT_NEWTON_STEP] = {by_newton_step, true},
    [PGB_INTERCEPT_QUANTILES] = {by_quantiles, true},
    [PGB_INTERCEPT_EXPECTILES] = {by_expectiles, true},
    [PGB_INTERCEPT_MOMENTS] = {by_moments, true},
    [PGB_INTERCEPT_POSITIVE_RATE] = {by_positive_rate, false},
    [PGB_INTERCEPT_MAJORITY] = {by_majority, false},
    [PGB_INTERCEPT_CLASS_SHARES] = {by_class_shares, true},
};

bool pgb_intercept_takes_passes(const struct pgb_objective *objective)
{
    return METHODS[pgb_objectives[objective->id].intercept].takes_passes ||
           objective->scale_pos_weight != 1 || pgb_target_count(objective) > 1;
}

/* Estimates each target's base score as if it were the only one. The file's summary has no mean for
 * a single target, so a pass finds it. */
static pgb_status estimate_each_target(const struct estimate *all)
{
    struct pgb_objective objective = *all->objective;
    struct pgb_label_summary labels = *all->labels;
    struct estimate job = *all;
    objective.outputs = 1;
    job.objective = &objective;
    job.labels = &labels;
    for (; job.target < all->objective->outputs; job.target++, job.scores++) {
        PGB_TRY(sum_of(&job, PGB_LABEL_SUM, 0, &labels.weighted_sum));
        PGB_TRY(METHODS[pgb_objectives[objective.id].intercept].estimate(&job));
    }
    return PGB_OK;
}

pgb_status pgb_objective_find_intercept(struct pgb_objective_state *state, struct pgb_stream *data,
                                        pgb_error *error)
{
    if (!state->estimates_intercept)
        return PGB_OK;
    const struct estimate job = {
        .objective = state->model.objective,
        .classes = &state->classes,
        .statistics = &state->statistics,
        .data = data,
        .labels = &data->prefetcher.file->labels,
        .scores = *state->model.base_scores,
        .error = error,
    };
    if (pgb_target_count(job.objective) > 1)
        return estimate_each_target(&job);
    return METHODS[pgb_objectives[job.objective->id].intercept].estimate(&job);
}
