/* The resampling schedule: how many rounds are grown on one sample when trees_per_pass is auto. No
 * rule reads a clock or a budget, so the schedule is the same on any machine.
 *
 * With a refit, all rows take their gradients under the sample's leaf values, whose errors add up
 * over the sample's rounds. An error is proportional to eta, and falls with the root of a leaf's
 * rows, so the rounds are set by those two.
 *
 * Without one, trees fit their sample better than they fit the data, and with each round the
 * sample's loss drifts further below the data's. Only a pass can measure the drift, but its rate
 * changes slowly. So a new sample gets as many rounds as would drift by MAX_DRIFT at the last rate.
 */
#include "sample/sampler.h"

static const double MAX_DRIFT = 0.004;

/* Below this effective size, the measured drift is noisy and understates the loss of accuracy, so
 * the allowed drift shrinks in proportion. */
static const double FULL_DRIFT_ROWS = 100000;

enum {
    MAX_AUTO_ROUNDS = 32
};

/* The rounds of a refit, as a multiple of sqrt(rows in a leaf) / eta. */
static const double REFIT_ROUNDS_FACTOR = 0.035;

/* Each final tree corrects the error that the sample's leaves have left, not knowing that the trees
 * before it have corrected that too. Up to this sum of eta over a sample's rounds, the result is
 * better than without a refit even on a small sample. At twice the sum it is worse. */
static const double SAFE_REFIT_ETA_SUM = 5;

static double accurate_rounds(const struct pgb_params *params, double leaf_rows)
{
    return REFIT_ROUNDS_FACTOR * sqrt(leaf_rows) / params->eta;
}

uint64_t pgb_max_sample_rounds(const struct pgb_params *params, bool refits, double leaf_rows)
{
    if (!pgb_params_is_auto(params, "trees_per_pass"))
        return params->trees_per_pass;
    return refits ? (uint64_t)fmax(1, fmin(accurate_rounds(params, leaf_rows), MAX_AUTO_ROUNDS))
                  : MAX_AUTO_ROUNDS;
}

bool pgb_refit_is_stable(const struct pgb_params *params, uint64_t rounds, double leaf_rows)
{
    return rounds == 1 || (double)rounds * params->eta <= SAFE_REFIT_ETA_SUM ||
           (double)rounds <= 2 * accurate_rounds(params, leaf_rows);
}

/* Sets the rounds of `next` from the drift of `previous`. A measured rate may be low by chance, so
 * the estimate rises at once but falls slowly, and the rounds at most double. */
static void plan_auto_rounds(struct pgb_sample_record *next,
                             const struct pgb_sample_record *previous)
{
    const double rate = fabs(previous->drift) / (double)previous->planned_rounds;
    next->drift_per_round = previous->drift_per_round;
    if (!isfinite(rate))
        return;
    next->drift_per_round = fmax(rate, (rate + previous->drift_per_round) / 2);
    const double allowed = MAX_DRIFT * fmin(1, next->stats.effective_rows / FULL_DRIFT_ROWS);
    const double most = (double)pgb_min(2 * previous->planned_rounds, MAX_AUTO_ROUNDS);
    next->planned_rounds = (uint64_t)fmax(1, fmin(allowed / next->drift_per_round, most));
}

struct pgb_sample_record pgb_schedule_sample(const struct pgb_params *params, bool refits,
                                             uint64_t max_rounds, struct pgb_sample_stats stats,
                                             struct pgb_sample_record *previous,
                                             double previous_final_loss)
{
    const bool is_auto = pgb_params_is_auto(params, "trees_per_pass");
    struct pgb_sample_record next = {.planned_rounds = max_rounds, .stats = stats, .drift = NAN};
    if (is_auto && !refits)
        next.planned_rounds = 1;
    if (!previous)
        return next;
    const double sample_fall = previous->stats.sample_loss - previous_final_loss;
    const double data_fall = previous->stats.data_loss - stats.data_loss;
    previous->drift = (sample_fall - data_fall) / fabs(stats.data_loss);
    if (is_auto)
        plan_auto_rounds(&next, previous);
    return next;
}
