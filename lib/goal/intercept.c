/* See intercept.h. A mean comes from the file's summary, and all else from exact tallies. */
#include "goal/intercept.h"

#include "model/objective.h"

struct estimate {
    const struct pgb_task *task;
    const struct pgb_classes *classes;
    struct pgb_tallies *tallies;
    struct pgb_stream *data;
    const struct pgb_label_summary *labels;
    float *scores;
    pgb_error *error;
};

/* The power of two that brings the sum of the weights just below 2^62. */
static double weight_scale(const struct estimate *job)
{
    int exponent = 0;
    frexp(job->labels->weight_sum, &exponent);
    return ldexp(1, 62 - exponent);
}

static void set_tallies(const struct estimate *job, enum pgb_tally_kind kind)
{
    pgb_tallies_set(job->tallies, job->task, kind);
    for (uint32_t i = 0; i < job->tallies->count; i++) {
        job->tallies->items[i].weight_scale = weight_scale(job);
        job->tallies->items[i].prefix = kind == PGB_TALLY_CLASSES ? i * PGB_TALLY_COUNTERS : 0;
    }
}

static pgb_status read_counts(const struct estimate *job, uint32_t index,
                              uint64_t counts[PGB_TALLY_COUNTERS])
{
    return pgb_tally_counts(job->tallies, job->data->backend, index, counts, job->error);
}

static pgb_status sum_of(const struct estimate *job, enum pgb_tally_kind kind, double *sum)
{
    set_tallies(job, kind);
    PGB_TRY(pgb_tally_labels(job->tallies, job->data, job->error));
    return pgb_tally_sum(job->tallies, job->data->backend, 0, sum, job->error);
}

/* Of the labels as the trees see them. Two classes are numbered by a linear map. */
static double mean_label(const struct estimate *job)
{
    const struct pgb_label_summary *labels = job->labels;
    const double mean = labels->weighted_sum / labels->weight_sum;
    if (!job->data->feed.relabel)
        return mean;
    const double least = labels->least.label;
    const double greatest = labels->greatest.label;
    const double first = pgb_class_of(job->classes, job->data->feed.file, labels->least.label);
    const double last = pgb_class_of(job->classes, job->data->feed.file, labels->greatest.label);
    return first == last ? first : first + (last - first) * (mean - least) / (greatest - least);
}

static pgb_status by_mean(const struct estimate *job)
{
    const float mean = (float)mean_label(job);
    job->scores[0] =
        pgb_link_of(job->task->objective) == PGB_LOG_LINK ? pgb_at_least(mean, FLT_MIN) : mean;
    return PGB_OK;
}

/* scale_pos_weight counts. Only among fractions does it take a pass to weigh the labels of 1. */
static pgb_status by_odds(const struct estimate *job)
{
    const double mean = mean_label(job);
    const double extra = (double)job->task->scale_pos_weight - 1;
    double ones = mean;
    if (extra != 0 && job->labels->fraction.label != 0) {
        uint64_t weights[PGB_TALLY_COUNTERS];
        set_tallies(job, PGB_TALLY_CLASSES);
        PGB_TRY(pgb_tally_labels(job->tallies, job->data, job->error));
        PGB_TRY(read_counts(job, 0, weights));
        ones = (double)weights[1] / weight_scale(job) / job->labels->weight_sum;
    }
    const float share =
        pgb_nearest_probability((float)((mean + extra * ones) / (1 + extra * ones)));
    job->scores[0] =
        job->task->objective == PGB_LOGIT_RAW ? pgb_base_margin(PGB_LOGISTIC, share) : share;
    return PGB_OK;
}

static pgb_status by_majority(const struct estimate *job)
{
    const double mean = mean_label(job);
    job->scores[0] = (float)((mean > 0.5) - (mean < 0.5));
    return PGB_OK;
}

static pgb_status by_mean_logarithm(const struct estimate *job)
{
    double sum = 0;
    PGB_TRY(sum_of(job, PGB_TALLY_LOG_LABELS, &sum));
    job->scores[0] = pgb_expm1((float)(sum / job->labels->weight_sum));
    return PGB_OK;
}

static pgb_status by_one_step(const struct estimate *job)
{
    double gradient = 0;
    double hessian = 0;
    PGB_TRY(sum_of(job, PGB_TALLY_GRADIENTS, &gradient));
    PGB_TRY(sum_of(job, PGB_TALLY_HESSIANS, &hessian));
    const float step = (float)(-gradient / hessian);
    job->scores[0] = isfinite(step) ? step : 0;
    return PGB_OK;
}

/* The logarithms of the classes' shares, less their mean. An empty class has a small share. */
static pgb_status by_shares(const struct estimate *job)
{
    const uint32_t classes = job->task->outputs;
    const double total = weight_scale(job) * job->labels->weight_sum;
    uint64_t weights[PGB_TALLY_COUNTERS];
    double sum = 0;
    set_tallies(job, PGB_TALLY_CLASSES);
    PGB_TRY(pgb_tally_labels(job->tallies, job->data, job->error));
    for (uint32_t output = 0; output < classes; output++) {
        if (output % PGB_TALLY_COUNTERS == 0)
            PGB_TRY(read_counts(job, output / PGB_TALLY_COUNTERS, weights));
        job->scores[output] =
            pgb_log((float)((double)weights[output % PGB_TALLY_COUNTERS] / total + 1e-6));
        sum += job->scores[output];
    }
    for (uint32_t output = 0; output < classes; output++)
        job->scores[output] -= (float)(sum / classes);
    return PGB_OK;
}

/* The weight up to the quantile. Its float may be half a unit above the fraction that was meant,
 * which must not pass a label where the two meet. */
static uint64_t weight_to_reach(const uint64_t weights[PGB_TALLY_COUNTERS], float quantile)
{
    uint64_t total = 0;
    for (uint32_t digit = 0; digit < PGB_TALLY_COUNTERS; digit++)
        total += weights[digit];
    const double lowest = ((double)quantile + nextafterf(quantile, 0)) / 2;
    return pgb_max((uint64_t)(lowest * (double)total), 1);
}

/* The least label with at least the quantile's share of the weight at or below it, found a digit a
 * pass from the top. */
static pgb_status by_quantiles(const struct estimate *job)
{
    struct pgb_tallies *tallies = job->tallies;
    uint64_t weights[PGB_TALLY_COUNTERS];
    uint64_t to_reach[PGB_MAX_TALLIES] = {0};
    const int top = 31 / PGB_TALLY_BITS * PGB_TALLY_BITS;
    set_tallies(job, PGB_TALLY_LABELS);
    for (int shift = top; shift >= 0; shift -= PGB_TALLY_BITS) {
        for (uint32_t i = 0; i < tallies->count; i++)
            tallies->items[i].shift = (uint32_t)shift;
        PGB_TRY(pgb_tally_labels(tallies, job->data, job->error));
        for (uint32_t i = 0; i < tallies->count; i++) {
            PGB_TRY(read_counts(job, i, weights));
            if (shift == top)
                to_reach[i] = weight_to_reach(weights, tallies->items[i].quantile);
            uint32_t digit = 0;
            for (; digit < PGB_TALLY_COUNTERS - 1 && weights[digit] < to_reach[i]; digit++)
                to_reach[i] -= weights[digit];
            tallies->items[i].prefix |= digit << shift;
        }
    }
    for (uint32_t i = 0; i < tallies->count; i++)
        job->scores[i] = pgb_ordered_float(tallies->items[i].prefix);
    return PGB_OK;
}

/* With no rule, the score is the constant. */
static const struct {
    pgb_status (*rule)(const struct estimate *job);
    bool takes_passes;
    float constant;
} estimators[PGB_OBJECTIVE_COUNT] = {
    [PGB_SQUARED_ERROR] = {.rule = by_mean},
    [PGB_SQUARED_LOG_ERROR] = {.rule = by_mean_logarithm, .takes_passes = true},
    [PGB_LOGISTIC_REGRESSION] = {.rule = by_odds},
    [PGB_PSEUDO_HUBER] = {.rule = by_one_step, .takes_passes = true},
    [PGB_ABSOLUTE_ERROR] = {.rule = by_quantiles, .takes_passes = true},
    [PGB_QUANTILE_ERROR] = {.rule = by_quantiles, .takes_passes = true},
    [PGB_GAMMA] = {.rule = by_mean},
    [PGB_TWEEDIE] = {.rule = by_mean},
    [PGB_POISSON] = {.rule = by_mean},
    [PGB_LOGISTIC] = {.rule = by_odds},
    [PGB_LOGIT_RAW] = {.rule = by_odds},
    [PGB_HINGE] = {.rule = by_majority},
    [PGB_SOFTPROB] = {.rule = by_shares, .takes_passes = true},
    [PGB_SOFTMAX] = {.rule = by_shares, .takes_passes = true},
    [PGB_RANK_NDCG] = {.constant = 0},
    [PGB_RANK_PAIRWISE] = {.constant = 0},
    [PGB_RANK_MAP] = {.constant = 0},
    [PGB_AFT] = {.constant = 0.5F},
};

bool pgb_intercept_takes_passes(const struct pgb_task *task)
{
    return estimators[task->objective].takes_passes || task->scale_pos_weight != 1;
}

pgb_status pgb_estimate_intercept(struct pgb_goal *goal, struct pgb_stream *data, pgb_error *error)
{
    const struct estimate job = {
        .task = &goal->model->task,
        .classes = &goal->classes,
        .tallies = &goal->tallies,
        .data = data,
        .labels = &data->feed.file->labels,
        .scores = goal->model->base_scores,
        .error = error,
    };
    if (estimators[job.task->objective].rule)
        return estimators[job.task->objective].rule(&job);
    job.scores[0] = estimators[job.task->objective].constant;
    return PGB_OK;
}
