/* The host's part of Unbiased LambdaMART (Hu, Wang, Peng and Li 2019). The sums over pairs are in
 * math/rank.h. */
#include "objective/position_bias.h"

#include <float.h>

#include "backend/device.h"
#include "objective/private.h"

enum {
    RANDOM_PAIR_POSITIONS = 32 /* XGBoost's limit when pairs are drawn at random */
};

static size_t ratio_count(const struct pgb_bias_estimator *estimator)
{
    return 2 * (size_t)estimator->current.positions;
}

pgb_status pgb_bias_estimator_open(struct pgb_bias_estimator *estimator,
                                   const struct pgb_objective *objective,
                                   const struct pgb_position_bias *initial, pgb_error *error)
{
    const uint32_t positions = objective->pair_method == PGB_PAIRS_MEAN
                                   ? RANDOM_PAIR_POSITIONS
                                   : pgb_pairs_per_sample(objective);
    estimator->power = 1 / (1 + objective->bias_norm);
    estimator->current.positions = positions;
    PGB_TRY(PGB_NEW(estimator->current.ratios, ratio_count(estimator), error));
    for (size_t side = 0; side < 2; side++)
        for (uint32_t place = 0; place < positions; place++)
            estimator->current.ratios[side * positions + place] =
                initial && place < initial->positions
                    ? initial->ratios[side * initial->positions + place]
                    : 1;
    return PGB_OK;
}

void pgb_bias_estimator_declare_buffers(struct pgb_bias_estimator *estimator, struct pgb_plan *plan)
{
    static const char name[] = "position bias";
    const size_t count = ratio_count(estimator);
    if (count == 0)
        return;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, name, estimator->device_ratios, count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, name, estimator->counters, count * PGB_EXPONENTS);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, estimator->sums, count * PGB_EXPONENTS);
}

void pgb_bias_estimator_begin_round(const struct pgb_bias_estimator *estimator,
                                    struct pgb_backend *backend)
{
    const size_t count = ratio_count(estimator);
    if (count == 0)
        return;
    pgb_device_send(backend, estimator->device_ratios, estimator->current.ratios,
                    count * sizeof(float));
    backend->ops.zero(backend, estimator->counters, count * PGB_EXPONENTS * sizeof(uint64_t));
}

/* A position's ratio is its loss over the first position's, to a power that regularizes it. If the
 * first position has no loss, the old ratios stay. */
static void update_ratios(const struct pgb_bias_estimator *estimator, const uint64_t *sums,
                          float *ratios)
{
    const double first = pgb_exact_sum(sums);
    for (size_t place = 0; first >= PGB_SMALLEST_BIAS && place < estimator->current.positions;
         place++) {
        const float share =
            pgb_at_most((float)(pgb_exact_sum(sums + place * PGB_EXPONENTS) / first), FLT_MAX);
        ratios[place] = share >= FLT_MIN ? pgb_exp(estimator->power * pgb_log(share)) : 0;
    }
}

pgb_status pgb_bias_estimator_end_round(struct pgb_bias_estimator *estimator,
                                        struct pgb_backend *backend, pgb_error *error)
{
    const size_t count = ratio_count(estimator);
    if (count == 0)
        return PGB_OK;
    PGB_TRY(pgb_allreduce_counters(backend, estimator->sums, estimator->counters,
                                   count * PGB_EXPONENTS, error));
    for (size_t first = 0; first < count; first += estimator->current.positions)
        update_ratios(estimator, estimator->sums + first * PGB_EXPONENTS,
                      estimator->current.ratios + first);
    return PGB_OK;
}
