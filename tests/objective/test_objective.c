/* Tests the objectives: derivatives against finite differences, intercepts, and custom objectives.
 */
#include <float.h>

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

static pgb_trainer *start_on(int device, const char *settings, const pgb_data *data)
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(pgb_trainer_start(trainer, data, &error));
    return trainer;
}

static double weight_up_to(const struct table *table, float label)
{
    double sum = 0;
    for (size_t row = 0; row < table->rows; row++)
        sum += table->labels[row] <= label ? table->weights[row] : 0;
    return sum;
}

/* The labels have both signs and many magnitudes, and many differ only in their last bits. */
START_TEST(quantile_intercepts_are_exact)
{
    uint64_t seed = 5;
    struct table table = make_table(1, 5000, 3, 2, true);
    for (size_t row = 0; row < table.rows; row++)
        table.labels[row] = row % 2 ? 1 + (float)random_below(&seed, 3000) * FLT_EPSILON
                                    : (float)(exp(uniform(&seed, -40, 40)) * (row % 4 ? 1 : -1));
    pgb_data *data = open_table(&table, "page_size=8K", NULL);
    pgb_trainer *trainer = start_on(
        _i, "objective=reg:quantileerror quantile_alpha=0.0001,0.125,0.3,0.5,0.75,0.999", data);
    for (uint32_t output = 0; output < 6; output++) {
        const float score = trainer->model.base_scores[output];
        const double wanted =
            trainer->params.quantile_alpha.items[output] * weight_up_to(&table, INFINITY);
        ck_assert_double_ge(weight_up_to(&table, score), wanted);
        ck_assert_double_lt(weight_up_to(&table, nextafterf(score, -INFINITY)), wanted);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

START_TEST(thousands_of_classes_start_at_their_shares)
{
    enum {
        CLASSES = 2 * PGB_STATISTIC_COUNTERS + 4
    };
    struct table table = make_table(1, 300, 3, CLASSES, true);
    table.labels[0] = CLASSES - 1;
    table.weights[0] = 1;
    pgb_data *data = open_table(&table, "", NULL);
    pgb_trainer *trainer =
        start_on(_i, "objective=multi:softprob num_class=4100 max_depth=1 rounds=1", data);
    const float *scores = trainer->model.base_scores;
    const double total = weight_up_to(&table, INFINITY);
    double offset = 0;
    for (int label = 0; label < CLASSES; label++) {
        const double weight =
            weight_up_to(&table, (float)label) - weight_up_to(&table, (float)label - 1);
        const double rest = scores[label] - log(weight / total + 1e-6);
        offset = label ? offset : rest;
        ck_assert_double_eq_tol(rest, offset, 1e-5);
    }
    pgb_trainer_free(trainer);
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

enum {
    CUSTOM_ROWS = 40000
};

struct observer {
    const struct table *table;
    uint64_t rows_seen;
    size_t largest_batch;
    size_t bad_row;
    float bad_hessian;
    int result;
};

/* A custom objective: logistic loss for one output, and softmax loss for several. */
static int likelihood(void *context, const pgb_objective_batch *batch)
{
    struct observer *observer = context;
    const size_t outputs = batch->outputs;
    ck_assert_uint_eq(batch->round * observer->table->rows + batch->first_row, observer->rows_seen);
    ck_assert_mem_eq(batch->labels, observer->table->labels + batch->first_row,
                     batch->rows * sizeof(float));
    observer->rows_seen += batch->rows;
    observer->largest_batch = pgb_max(observer->largest_batch, batch->rows);
    for (size_t row = 0; row < batch->rows; row++) {
        const float *margins = batch->margins + row * outputs;
        double sum = outputs == 1;
        for (size_t output = 0; output < outputs; output++)
            sum += exp((double)margins[output]);
        for (size_t output = 0; output < outputs; output++) {
            const double p = exp((double)margins[output]) / sum;
            const double gradient = p - (batch->labels[row] == (float)(outputs == 1 ? 1 : output));
            batch->gradients[row * outputs + output] = (float)gradient;
            batch->hessians[row * outputs + output] =
                (float)(outputs == 1 ? p * (1 - p) : fabs(gradient));
        }
        if (observer->bad_row && batch->round == 1 && batch->first_row + row == observer->bad_row)
            batch->hessians[row * outputs] = observer->bad_hessian;
    }
    return batch->round == 1 ? observer->result : 0;
}

/* Starts training with the custom objective, or with the built-in one if `observer` is NULL. */
static pgb_status start(pgb_trainer *trainer, const pgb_data *data, struct observer *observer)
{
    MUST(pgb_trainer_set_objective(trainer, observer ? likelihood : NULL, observer, &error));
    return pgb_trainer_start(trainer, data, &error);
}

static pgb_trainer *start_custom(int device, const char *settings, const pgb_data *data,
                                 struct observer *observer)
{
    pgb_trainer *trainer = create_trainer(device, settings);
    MUST(start(trainer, data, observer));
    return trainer;
}

/* Starts training with about the smallest device memory budget that works, so that the rows are
 * streamed. */
static pgb_trainer *start_in_least_memory(int device, const char *settings, const pgb_data *data,
                                          struct observer *observer)
{
    char more[512];
    snprintf(more, sizeof more, "%s threads=3 gpu_memory=1", settings);
    pgb_trainer *trainer = create_trainer(device == CPU ? STAGED_CPU : device, more);
    REFUSED(start(trainer, data, observer), PGB_ERROR_MEMORY, "smallest");
    snprintf(more, sizeof more, "%s threads=3 gpu_memory=%zu", settings,
             (size_t)(trainer->least.gpu_bytes + (device == CPU ? 0 : 60 * PGB_KIB)));
    pgb_trainer_free(trainer);
    trainer = create_trainer(device == CPU ? STAGED_CPU : device, more);
    MUST(start(trainer, data, observer));
    ck_assert_msg(!pgb_stream_is_resident(&trainer->data), "%s", more);
    return trainer;
}

static pgb_model *model_of(pgb_trainer *trainer)
{
    pgb_model *model = finish_training(trainer);
    pgb_trainer_free(trainer);
    return model;
}

START_TEST(a_custom_likelihood_gives_the_built_in_model)
{
    static const char *const jobs[] = {
        "objective=binary:logistic rounds=3 max_depth=3",
        "objective=binary:logistic rounds=3 max_depth=3 subsample=0.2 refit=none trees_per_pass=1",
        ("objective=multi:softprob rounds=3 max_depth=3 subsample=0.2 sampler=uniform "
         "trees_per_pass=1"),
    };
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++) {
        struct table table = make_table(job, CUSTOM_ROWS, 5, job == 2 ? 3 : 2, job == 1);
        struct observer observer = {.table = &table};
        pgb_data *data = open_table(&table, job ? "page_size=30K" : "", NULL);
        pgb_model *wanted = model_of(start_on(CPU, jobs[job], data));
        pgb_model *got =
            model_of((job ? start_in_least_memory : start_custom)(_i, jobs[job], data, &observer));
        ck_assert_uint_eq(observer.rows_seen, 3 * table.rows);
        ck_assert_uint_lt(observer.largest_batch, table.rows);
        ck_assert_uint_eq(got->node_count, wanted->node_count);
        for (size_t node = 0; node < got->node_count; node++) {
            ck_assert_uint_eq(got->nodes[node].feature, wanted->nodes[node].feature);
            ck_assert_float_eq_tol(got->nodes[node].value, wanted->nodes[node].value, 1e-5);
        }
        pgb_model_free(got);
        pgb_model_free(wanted);
        pgb_data_free(data);
        free_table(&table);
    }
}
END_TEST

START_TEST(a_custom_objective_that_fails_stops_the_run)
{
    static const struct {
        struct observer observer;
        const char *words;
    } faults[] = {
        {{.bad_row = 1234, .bad_hessian = -1}, "the hessian -1 in round 1"},
        {{.bad_row = 1999, .bad_hessian = NAN}, "row 1999"},
        {{.bad_row = 7, .bad_hessian = INFINITY}, "row 7"},
        {{.result = 42}, "returned 42 in round 1"},
    };
    struct table table = make_table(1, 2000, 5, 2, false);
    pgb_data *data = open_table(&table, "page_size=4K", NULL);
    for (size_t i = 0; i < PGB_COUNT_OF(faults); i++) {
        struct observer observer = faults[i].observer;
        observer.table = &table;
        pgb_trainer *trainer = start_custom(_i, i % 2 ? "subsample=0.3" : "", data, &observer);
        MUST(pgb_trainer_step(trainer, &error));
        REFUSED(pgb_trainer_step(trainer, &error), PGB_ERROR_DATA, faults[i].words);
        pgb_trainer_free(trainer);
    }
    pgb_data_free(data);
    free_table(&table);
}
END_TEST

static void check_one_model(int device, const char *settings, const pgb_data *whole,
                            const pgb_data *paged)
{
    pgb_model *model = model_of(start_on(CPU, settings, whole));
    MUST(pgb_model_save(model, "wanted.json", &error));
    pgb_model_free(model);
    model = model_of(start_in_least_memory(device, settings, paged, NULL));
    MUST(pgb_model_save(model, "got.json", &error));
    pgb_model_free(model);
    ck_assert_msg(same_files("got.json", "wanted.json"), "%s", settings);
}

/* The labels are 1 and 2, which every objective here accepts and the classifiers must renumber. */
START_TEST(every_objective_has_one_model_whatever_the_device_or_budget)
{
    struct table table = make_table(1, 30000, 11, 2, false);
    for (size_t row = 0; row < table.rows; row++)
        table.labels[row]++;
    pgb_data *whole = open_table(&table, "", NULL);
    pgb_data *paged = open_table(&table, "page_size=20K", NULL);
    static const char *const samples[] = {"", "subsample=0.1", "subsample=0.1 sampler=uniform"};
    for (int job = 0; job < 3 * PGB_OBJECTIVE_COUNT; job++) {
        const enum pgb_objective_id objective = job / 3;
        if (pgb_objectives[objective].gradients == PGB_GRADIENTS_OF_PAIRS ||
            objective == PGB_LOGISTIC_REGRESSION)
            continue;
        char settings[256];
        snprintf(settings, sizeof settings, "objective=%s rounds=4 max_depth=2 %s %s",
                 pgb_objective_name(objective),
                 "quantile_alpha=0.3,0.6 expectile_alpha=0.2,0.5,0.9", samples[job % 3]);
        check_one_model(_i, settings, whole, paged);
    }
    pgb_data_free(whole);
    pgb_data_free(paged);
    free_table(&table);
}
END_TEST

START_TEST(dart_has_one_model_whatever_the_device_or_budget)
{
    static const char *const jobs[] = {
        "rate_drop=0.3 skip_drop=0.3 rounds=9 max_depth=3",
        "objective=multi:softprob one_drop=true sample_type=weighted subsample=0.2 rounds=4",
        "objective=reg:absoluteerror rate_drop=0.5 rounds=4 max_depth=2",
    };
    struct table table = make_table(1, 30000, 11, 3, true);
    pgb_data *whole = open_table(&table, "", NULL);
    pgb_data *paged = open_table(&table, "page_size=20K", NULL);
    for (size_t job = 0; job < PGB_COUNT_OF(jobs); job++)
        check_one_model(_i, jobs[job], whole, paged);
    pgb_data_free(whole);
    pgb_data_free(paged);
    free_table(&table);
}
END_TEST

static double cox_score(pgb_trainer *trainer, const pgb_data *data, const char *path)
{
    MUST(pgb_trainer_add_validation(trainer, NULL, data, &error));
    MUST(pgb_trainer_start(trainer, data, &error));
    pgb_model *model = finish_training(trainer);
    MUST(pgb_model_save(model, path, &error));
    pgb_model_free(model);
    const double score = *pgb_trainer_metrics(trainer, trainer->history.rounds - 1);
    pgb_trainer_free(trainer);
    return score;
}

/* The first table's times are each a risk set of their own, and the second has too many for that.
 */
START_TEST(cox_has_one_model_and_score_whatever_the_device_or_budget)
{
    uint64_t seed = 7;
    for (int job = 0; job < 2; job++) {
        struct table table = make_table(1, job ? 100000 : 10000, 3, 2, true);
        for (size_t row = 0; row < table.rows; row++)
            table.labels[row] =
                (float)(exp(uniform(&seed, 0, 3) + table.labels[row]) * (row % 3 ? 1 : -1));
        pgb_data *whole = open_table(&table, "", NULL);
        pgb_data *paged = open_table(&table, "page_size=40K", NULL);
        ck_assert_int_eq(paged->pagefile.labels.distinct_count == 0, job);
        char settings[256];
        const int used =
            snprintf(settings, sizeof settings,
                     "objective=survival:cox rounds=3 max_depth=2 subsample=%s", job ? "0.3" : "1");
        const double wanted = cox_score(create_trainer(CPU, settings), whole, "wanted.json");
        const int device = _i == CPU ? STAGED_CPU : _i;
        snprintf(settings + used, sizeof settings - used, " threads=3 gpu_memory=1");
        pgb_trainer *probe = create_trainer(device, settings);
        MUST(pgb_trainer_add_validation(probe, NULL, paged, &error));
        REFUSED(pgb_trainer_start(probe, paged, &error), PGB_ERROR_MEMORY, "smallest");
        snprintf(settings + used, sizeof settings - used, " threads=3 gpu_memory=%zu",
                 (size_t)probe->least.gpu_bytes);
        pgb_trainer_free(probe);
        ck_assert(cox_score(create_trainer(device, settings), paged, "got.json") == wanted);
        ck_assert(same_files("got.json", "wanted.json"));
        pgb_data_free(whole);
        pgb_data_free(paged);
        free_table(&table);
    }
}
END_TEST

void add_objective_tests(void)
{
    once(derivatives_match_finite_differences);
    repeatedly(survival_matches_finite_differences_far_into_the_tails, 3);
    repeatedly(survival_pulls_the_right_way_from_any_distance, 3);
    on_each_device(quantile_intercepts_are_exact);
    on_each_device(thousands_of_classes_start_at_their_shares);
    on_each_device(a_custom_likelihood_gives_the_built_in_model);
    on_each_device(a_custom_objective_that_fails_stops_the_run);
    on_each_device(every_objective_has_one_model_whatever_the_device_or_budget);
    on_each_device(dart_has_one_model_whatever_the_device_or_budget);
    on_each_device(cox_has_one_model_and_score_whatever_the_device_or_budget);
}
