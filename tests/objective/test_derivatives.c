/* Tests the objectives' derivatives against finite differences. */
#include "objective/objective.h"
#include "support.h"

static double uniform(uint64_t *seed, double low, double high)
{
    return low + (high - low) * (random_below(seed, 1000000) + 0.5) / 1e6;
}

/* One test row. `how.output` selects the margin that is varied. */
struct example {
    struct pgb_statistic how;
    float margins[3 + 1 + 6];
    float labels[2];
    float weight;
};

static double log_cosh(double x)
{
    return fabs(x) + log1p(exp(-2 * fabs(x)));
}

static double expectile_at(const struct example *example, uint32_t last, double shift)
{
    double prediction = 0;
    for (uint32_t output = 0; output <= last; output++) {
        const double margin =
            example->margins[output] + (output == example->how.output ? shift : 0);
        prediction += output == 0 ? margin : 1e-6 + log1p(exp(margin));
    }
    return prediction;
}

static double expectile_weight(const struct example *example, uint32_t output)
{
    const double alpha = example->how.objective.quantiles[output];
    return example->labels[0] > expectile_at(example, output, 0) ? alpha : 1 - alpha;
}

static double reference_loss(const struct example *example, double shift)
{
    const struct pgb_statistic *how = &example->how;
    const double margin = example->margins[how->output] + shift;
    const double label = example->labels[0];
    const double residual = margin - label;
    const double power = how->objective.tweedie_power;
    const double slope =
        how->objective.id == PGB_ABSOLUTE_ERROR ? how->spread : how->objective.huber_slope;
    const double corner = 0.04 * how->spread;
    double sum = 0;
    switch (how->objective.id) {
    case PGB_SQUARED_ERROR:
        return residual * residual / 2;
    case PGB_SQUARED_LOG1P_ERROR:
        return pow(margin - log1p(label), 2) / 2;
    case PGB_SQUARED_LOG_ERROR:
        return pow(log1p(margin) - log1p(label), 2) / 2;
    case PGB_PSEUDO_HUBER:
    case PGB_ABSOLUTE_ERROR:
        return slope * hypot(slope, residual);
    case PGB_QUANTILE_ERROR:
        return how->spread *
               (corner * log_cosh(residual / corner) / 2 + (0.5 - how->quantile) * residual);
    case PGB_EXPECTILE_ERROR:
        for (uint32_t output = 0; output < 3; output++)
            sum += expectile_weight(example, output) *
                   pow(expectile_at(example, output, shift) - label, 2);
        return sum / 2;
    case PGB_NORMAL:
        return how->output == 0 ? residual * residual / exp((double)example->margins[1]) / 2
                                : (margin + pow(example->margins[0] - label, 2) / exp(margin)) / 2;
    case PGB_GAMMA:
        return label / exp(margin) + margin;
    case PGB_TWEEDIE:
        return pow(exp(margin), 2 - power) / (2 - power) -
               label * pow(exp(margin), 1 - power) / (1 - power);
    case PGB_POISSON:
        return exp(margin) - label * margin;
    case PGB_HINGE:
        return fmax(0, label ? 1 - margin : 1 + margin);
    case PGB_SOFTPROB:
    case PGB_SOFTMAX:
        for (uint32_t output = 0; output < 3; output++)
            sum += exp(output == how->output ? margin : example->margins[output]);
        return log(sum) - (label == how->output ? margin : example->margins[(int)label]);
    default:
        return (log1p(exp(margin)) - label * margin) *
               (label == 1 ? how->objective.scale_pos_weight : 1);
    }
}

static struct pgb_derivatives derivatives_of(struct example *example)
{
    const struct pgb_objective objective = example->how.objective;
    const struct pgb_rows row = {
        .count = 1,
        .stride = {0, sizeof example->labels,
                   sizeof example->weight, [PGB_MARGINS] = sizeof example->margins},
        .plane = {NULL, (uint8_t *)example->labels,
                  (uint8_t *)&example->weight, [PGB_MARGINS] = (uint8_t *)example->margins},
    };
    if (objective.outputs > 1)
        example->margins[objective.outputs] = pgb_log_sum_exp(example->margins, objective.outputs);
    if (objective.stored_floats > 0)
        pgb_row_statistic(&row, 0, &example->how);
    return pgb_row_derivatives(&row, 0, objective, example->how.output);
}

static float draw_label(enum pgb_objective_id objective, uint64_t *seed)
{
    switch (pgb_objectives[objective].labels) {
    case PGB_CLASS:
        return (float)random_below(seed, 3);
    case PGB_ZERO_OR_ONE:
        return (float)random_below(seed, 2);
    case PGB_PROBABILITY:
        return (float)random_below(seed, 3) / 2;
    default:
        return (float)uniform(seed, 0.01, 4);
    }
}

static struct example draw_example(enum pgb_objective_id objective, uint64_t *seed)
{
    const bool several =
        pgb_objectives[objective].labels == PGB_CLASS || pgb_objectives[objective].alpha_param;
    const bool heavy = pgb_objectives[objective].gradients == PGB_GRADIENTS_STORED;
    const bool stored = heavy || objective == PGB_ABSOLUTE_ERROR || objective == PGB_QUANTILE_ERROR;
    const uint32_t outputs = several ? 3 : objective == PGB_NORMAL ? 2 : 1;
    struct example example = {
        .how = {.objective = {.id = objective,
                              .outputs = outputs,
                              .stored_floats = stored ? 2 * outputs : 0,
                              .scale_pos_weight = 3,
                              .huber_slope = 0.7F,
                              .tweedie_power = 1.3F,
                              .quantiles = {0.1F, 0.4F, 0.8F}},
                .kind = heavy ? PGB_DERIVATIVES_ONLY : PGB_RESIDUAL_SUM,
                .output = random_below(seed, outputs),
                .quantile = 0.8F,
                .spread = 9},
        .labels = {draw_label(objective, seed)},
        .weight = 2.5F,
    };
    for (uint32_t output = 0; output < outputs; output++)
        example.margins[output] =
            (float)uniform(seed, objective == PGB_SQUARED_LOG_ERROR ? -0.5 : -4, 4);
    return example;
}

static bool is_pointwise(enum pgb_objective_id objective)
{
    return pgb_objectives[objective].gradients != PGB_GRADIENTS_OF_PAIRS && objective != PGB_AFT &&
           objective != PGB_COX;
}

static const double STEP = 1e-4;

static double slope_at(const struct example *example, double shift)
{
    return example->weight *
           (reference_loss(example, shift + STEP) - reference_loss(example, shift - STEP)) /
           (2 * STEP);
}

static double bend_at(const struct example *example, double shift)
{
    return (slope_at(example, shift + STEP) - slope_at(example, shift - STEP)) / (2 * STEP);
}

static double gauss_newton_curvature(const struct example *example)
{
    double sum = 0;
    for (uint32_t output = 0; output < 3; output++) {
        const double rise =
            expectile_at(example, output, STEP) - expectile_at(example, output, -STEP);
        sum += expectile_weight(example, output) * pow(rise / (2 * STEP), 2);
    }
    return example->weight * sum;
}

/* Returns the expected hessian from finite differences: the second derivative, or the substitute
 * that the objective uses for it. */
static double reference_curvature(const struct example *example)
{
    const struct pgb_objective *objective = &example->how.objective;
    const double residual = (double)example->margins[example->how.output] - example->labels[0];
    const double power = objective->id == PGB_GAMMA     ? 2
                         : objective->id == PGB_POISSON ? 1
                                                        : objective->tweedie_power;
    switch (objective->id) {
    case PGB_PSEUDO_HUBER:
    case PGB_ABSOLUTE_ERROR:
    case PGB_QUANTILE_ERROR:
        return (slope_at(example, 0) - slope_at(example, -residual)) / residual;
    case PGB_EXPECTILE_ERROR:
        return gauss_newton_curvature(example);
    case PGB_NORMAL:
        return bend_at(example, 0) + (example->how.output == 1 ? slope_at(example, 0) / 3 : 0);
    case PGB_GAMMA:
    case PGB_TWEEDIE:
    case PGB_POISSON:
        return bend_at(example, 0) + (2 * power / 3 - 1) * slope_at(example, 0);
    case PGB_HINGE:
    case PGB_SOFTPROB:
    case PGB_SOFTMAX:
        return fabs(slope_at(example, 0));
    default:
        return fmax(bend_at(example, 0), 0);
    }
}

START_TEST(derivatives_match_finite_differences)
{
    uint64_t seed = 1;
    for (enum pgb_objective_id objective = 0; objective < PGB_OBJECTIVE_COUNT; objective++)
        for (int trial = 0; is_pointwise(objective) && trial < 200; trial++) {
            struct example example = draw_example(objective, &seed);
            const struct pgb_derivatives d = derivatives_of(&example);
            const double slope = slope_at(&example, 0);
            const double curvature = reference_curvature(&example);
            ck_assert_msg(fabs(d.gradient - slope) < 1e-5 * (1 + fabs(slope)) &&
                              fabs(d.hessian - curvature) < 1e-5 * (1 + curvature),
                          "%s: %g and %g, not %g and %g", pgb_objective_name(objective), d.gradient,
                          d.hessian, slope, curvature);
        }
}
END_TEST

/* Returns P(Z < z), or P(Z > z) if `upper` is true. */
static long double reference_tail(enum pgb_noise noise, long double z, bool upper)
{
    if (noise == PGB_EXTREME_NOISE)
        return upper ? expl(-expl(z)) : -expm1l(-expl(z));
    z = upper ? z : -z;
    return noise == PGB_NORMAL_NOISE ? erfcl(z / sqrtl(2)) / 2 : 1 / (1 + expl(z));
}

/* The reference AFT loss. The density at an exact time is approximated as the probability of a very
 * short interval, divided by its length. */
static long double reference_aft_loss(const struct example *example, long double shift)
{
    const struct pgb_objective *objective = &example->how.objective;
    const long double lower = example->labels[0];
    const bool exact = example->labels[0] == example->labels[1];
    const long double upper = exact ? lower * (1 + 1e-7L) : example->labels[1];
    const long double low = (logl(lower) - example->margins[0] - shift) / objective->noise_scale;
    const long double high = (logl(upper) - example->margins[0] - shift) / objective->noise_scale;
    const long double mass = fabsl(reference_tail(objective->noise, high, low > 0) -
                                   reference_tail(objective->noise, low, low > 0));
    return -logl(exact ? mass / (upper - lower) : mass);
}

static struct example draw_time(enum pgb_noise noise, int trial, uint64_t *seed)
{
    const float time = (float)exp(uniform(seed, -5, 9));
    const float later = time * (float)(1 + exp(uniform(seed, -12, 4)));
    const float bounds[][2] = {{time, time}, {time, later}, {0, time}, {time, INFINITY}};
    const float scale = (float)uniform(seed, 0.5, 2);
    return (struct example){
        .how = {.objective = {.id = PGB_AFT,
                              .outputs = 1,
                              .stored_floats = 2,
                              .noise = noise,
                              .noise_scale = scale},
                .kind = PGB_DERIVATIVES_ONLY},
        .margins = {logf(time) -
                    scale * (float)uniform(seed, -12, noise == PGB_EXTREME_NOISE ? 4 : 12)},
        .labels = {bounds[trial % 4][0], bounds[trial % 4][1]},
        .weight = 1,
    };
}

START_TEST(survival_matches_finite_differences_far_into_the_tails)
{
    uint64_t seed = 2;
    for (int trial = 0; trial < 4000; trial++) {
        struct example example = draw_time(_i, trial, &seed);
        const long double step = 2e-3L;
        const long double before = reference_aft_loss(&example, -step);
        const long double at = reference_aft_loss(&example, 0);
        const long double after = reference_aft_loss(&example, step);
        const double loss = fmin((double)at, -log(1e-12));
        const double slope = fmax(fmin((double)((after - before) / (2 * step)), 15), -15);
        const double bend = fmin((double)((after - 2 * at + before) / (step * step)), 15);
        const struct pgb_derivatives d = derivatives_of(&example);
        const float our_loss = pgb_aft_loss(&example.how.objective, example.labels[0],
                                            example.labels[1], example.margins[0]);
        /* An interval's hessian is a difference of much larger terms, so its tolerance is wider. */
        ck_assert_msg(fabs(our_loss - loss) < 1e-4 * (1 + fabs(loss)) &&
                          fabs(d.gradient - slope) < 1e-4 * (1 + fabs(slope)) &&
                          fabs(d.hessian - bend) < (trial % 4 == 1 ? 1e-2 : 1e-4) * (1 + bend),
                      "%g to %g at %g: %g, %g and %g, not %g, %g and %g", example.labels[0],
                      example.labels[1], example.margins[0], our_loss, d.gradient, d.hessian, loss,
                      slope, bend);
    }
}
END_TEST

START_TEST(survival_pulls_the_right_way_from_any_distance)
{
    uint64_t seed = 3;
    for (int trial = 0; trial < 4000; trial++) {
        struct example example = draw_time(_i, trial, &seed);
        const bool late = trial % 4 == 2 || (trial % 4 < 2 && trial % 8 < 4);
        example.margins[0] = (float)(exp(uniform(&seed, 3, 12)) * (late ? 1 : -1));
        const struct pgb_derivatives d = derivatives_of(&example);
        ck_assert_msg(d.gradient * (late ? 1.0F : -1.0F) > 0.4F && d.hessian > 0,
                      "%g to %g at %g: %g", example.labels[0], example.labels[1],
                      example.margins[0], d.gradient);
    }
}
END_TEST

void add_derivative_tests(void)
{
    once(derivatives_match_finite_differences);
    repeatedly(survival_matches_finite_differences_far_into_the_tails, 3);
    repeatedly(survival_pulls_the_right_way_from_any_distance, 3);
}
