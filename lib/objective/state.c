/* Sets up the objective for a training run, and recomputes stored derivatives in each round. */
#include "objective/private.h"

static enum pgb_gradient_method gradient_method(const struct pgb_objective_state *state)
{
    const struct pgb_objective *objective = state->model.objective;
    const enum pgb_gradient_method method = pgb_objectives[objective->id].gradients;
    if (state->custom)
        return PGB_GRADIENTS_FROM_USER;
    /* The inline formulas read one label, and take several outputs for classes. */
    return method == PGB_GRADIENTS_INLINE && pgb_target_count(objective) > 1 ? PGB_GRADIENTS_STORED
                                                                             : method;
}

static void report_unused_params(const struct pgb_objective_state *state,
                                 const struct pgb_model_parts *initial)
{
    static const char *const factors[] = {"scale_pos_weight", "lambdarank_normalization",
                                          "lambdarank_score_normalization"};
    const struct pgb_params *params = state->params;
    const bool has_base_score = pgb_params_given(params, "base_score");
    if (has_base_score && initial && (float)params->base_score != (*initial->base_scores)[0])
        pgb_warn(&params->log,
                 "@{base_score} has no effect: a model that is continued keeps its own");
    else if (has_base_score && state->model.columns->base_margin_count > 0)
        pgb_note(&params->log, "@{base_score} has no effect on rows that have base margins");
    for (size_t i = 0; state->custom && i < PGB_COUNT_OF(factors); i++)
        if (pgb_params_given(params, factors[i]))
            pgb_warn(&params->log,
                     "@{%s} is not applied to a custom objective; scale the derivatives in the "
                     "objective",
                     factors[i]);
}

/* Returns an output's base score in continued training. A class that the initial model lacks gets
 * the lowest of that model's base scores. */
static float inherited_score(const struct pgb_objective_state *state,
                             const struct pgb_model_parts *initial, uint32_t output)
{
    const uint32_t old = state->classes.old_outputs ? state->classes.old_outputs[output] : output;
    if (old != PGB_NO_CATEGORY)
        return (*initial->base_scores)[old];
    float least = (*initial->base_scores)[0];
    for (uint32_t other = 1; other < initial->objective->outputs; other++)
        least = fminf(least, (*initial->base_scores)[other]);
    return least;
}

/* Allocates the base scores, and fills them from the initial model or from base_score. Otherwise
 * they hold the prediction for a margin of 0, until they are estimated from the labels. */
static pgb_status init_base_scores(struct pgb_objective_state *state,
                                   const struct pgb_model_parts *initial, pgb_error *error)
{
    const struct pgb_model_parts *model = &state->model;
    const bool given = pgb_params_given(state->params, "base_score");
    const float score =
        given ? (float)state->params->base_score : pgb_prediction_of(model->objective->link, 0);
    state->estimates_intercept = !given && !initial && model->columns->base_margin_count == 0;
    PGB_TRY(PGB_NEW(*model->base_scores, model->objective->outputs, error));
    for (uint32_t output = 0; output < model->objective->outputs; output++)
        (*model->base_scores)[output] = initial ? inherited_score(state, initial, output) : score;
    if (given && !initial)
        pgb_import_base_scores(model->objective, *model->base_scores);
    return PGB_OK;
}

pgb_status pgb_objective_prepare(struct pgb_objective_state *state, const struct pgb_pagefile *data,
                                 const struct pgb_model_parts *initial, pgb_error *error)
{
    struct pgb_objective *objective = state->model.objective;
    *objective = pgb_objective_from_params(state->params);
    if (initial)
        PGB_TRY(pgb_check_same_objective(state->params, initial->objective, error));
    report_unused_params(state, initial);
    PGB_TRY(pgb_targets_choose(state, data, initial, error));
    if (pgb_objectives[objective->id].classifies && pgb_target_count(objective) == 1)
        PGB_TRY(pgb_classes_choose(&state->classes, &state->model, data, initial, error));
    if (initial && state->params->num_class &&
        state->params->num_class != pgb_class_count(objective))
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "the model to continue and the data have %u classes, not %u; leave @{num_class} out",
            objective->outputs, (uint32_t)state->params->num_class);
    if (state->classes.old_outputs)
        pgb_note(&state->params->log, "the data takes the model from %u classes to %u",
                 initial ? initial->objective->outputs : 0, objective->outputs);
    PGB_TRY(pgb_objective_check_labels(state, data, error));
    if (pgb_objectives[objective->id].gradients == PGB_GRADIENTS_OF_PAIRS)
        PGB_TRY(pgb_check_ranking_data(objective, data, error));
    const enum pgb_gradient_method method = gradient_method(state);
    if (method != PGB_GRADIENTS_INLINE)
        objective->stored_floats =
            method == PGB_GRADIENTS_OF_PAIRS ? PGB_RANK_STORED_FLOATS : 2 * objective->outputs;
    if (method == PGB_GRADIENTS_OF_PAIRS && objective->unbiased)
        PGB_TRY(pgb_bias_estimator_open(&state->bias, objective,
                                        initial ? initial->position_bias : NULL, error));
    if (method == PGB_GRADIENTS_OF_RISK_SETS)
        PGB_TRY(pgb_risk_sets_init(&state->risk_sets, data, true, error));
    return init_base_scores(state, initial, error);
}

void pgb_objective_declare_buffers(struct pgb_objective_state *state, struct pgb_plan *plan)
{
    const struct pgb_objective *objective = state->model.objective;
    const enum pgb_gradient_method method = gradient_method(state);
    pgb_classes_declare_buffers(&state->classes, plan);
    pgb_bias_estimator_declare_buffers(&state->bias, plan);
    pgb_risk_sets_declare_buffers(&state->risk_sets, plan);
    if (method == PGB_GRADIENTS_SMOOTHED || method == PGB_GRADIENTS_STORED ||
        (state->estimates_intercept && pgb_intercept_takes_passes(objective)))
        pgb_statistics_declare_buffers(&state->statistics, objective, plan);
    if (method == PGB_GRADIENTS_FROM_USER)
        pgb_custom_declare_buffers(&state->buffers, objective, plan);
}

void pgb_objective_attach(struct pgb_objective_state *state, struct pgb_stream *stream, bool trains)
{
    if (state->classes.descriptor)
        pgb_classes_attach(&state->classes, &stream->prefetcher);
    if (trains) {
        state->data = stream;
        stream->refresh_context = state;
    }
}

struct pgb_ranking pgb_ranking_for(struct pgb_objective objective, uint64_t seed, uint64_t round)
{
    const bool at_random = objective.pair_method == PGB_PAIRS_MEAN;
    return (struct pgb_ranking){
        .objective = objective,
        .top = at_random ? 0 : pgb_pairs_per_sample(&objective),
        .draws = at_random ? pgb_pairs_per_sample(&objective) : 0,
        .sequence = pgb_random_sequence(seed, PGB_FOR_PAIRS, round),
        .mean_weight = 1,
    };
}

/* The training stream calls this on rows whose margins it has just updated, to recompute their
 * stored derivatives. */
static pgb_status refresh(void *context, const struct pgb_rows *run, pgb_error *error)
{
    const struct pgb_objective_state *state = context;
    struct pgb_backend *backend = state->data->backend;
    if (gradient_method(state) == PGB_GRADIENTS_FROM_USER)
        return pgb_custom_derivatives(state, run, error);
    if (gradient_method(state) == PGB_GRADIENTS_OF_PAIRS) {
        const struct pgb_pagefile *file = state->data->prefetcher.file;
        struct pgb_ranking ranking =
            pgb_ranking_for(*state->model.objective, state->params->seed, state->round);
        ranking.mean_weight = (float)(file->labels.group_weight_sum / (double)file->groups);
        ranking.positions = state->bias.current.positions;
        ranking.bias = state->bias.device_ratios;
        ranking.bias_counters = state->bias.counters;
        backend->ops.rank(backend, run, &ranking);
    } else {
        pgb_statistics_add(&state->statistics, backend, run);
    }
    return PGB_OK;
}

/* Reads an exact sum of non-negative terms, leaving out rare terms that are far larger than the
 * rest. Each counter sums the significands of the terms with one exponent, so it is proportional to
 * the number of those terms to within a factor of 2. */
static pgb_status trimmed_sum(const struct pgb_label_statistics *statistics,
                              struct pgb_backend *backend, uint32_t index, double *sum,
                              pgb_error *error)
{
    enum {
        TAIL_PARTS = 32,      /* at most about one term in this many is dropped */
        OUTLIER_DOUBLINGS = 7 /* a dropped term's exponent is at least this far above the rest */
    };
    uint64_t counts[PGB_EXPONENTS];
    PGB_TRY(pgb_statistics_read(statistics, backend, index, counts, PGB_EXPONENTS, error));
    uint64_t total = 0;
    for (int exponent = 0; exponent < PGB_EXPONENTS; exponent++)
        total += counts[exponent];
    int bulk = PGB_EXPONENTS - 1;
    for (uint64_t tail = counts[bulk]; bulk > 0 && tail <= total / TAIL_PARTS;)
        tail += counts[--bulk];
    for (int exponent = bulk + OUTLIER_DOUBLINGS; exponent < PGB_EXPONENTS; exponent++)
        counts[exponent] = 0;
    *sum = pgb_exact_sum(counts);
    return PGB_OK;
}

/* Sets each output's spread, the typical size of its residuals, to mean(sqrt(|residual|))^2 with
 * outliers left out. Then clears the sums for the next round. */
static pgb_status update_spreads(struct pgb_objective_state *state, pgb_error *error)
{
    struct pgb_label_statistics *statistics = &state->statistics;
    struct pgb_backend *backend = state->data->backend;
    const uint32_t outputs = state->model.objective->outputs;
    double weight = state->data->prefetcher.file->labels.weight_sum;
    if (state->data->stride[PGB_WEIGHTS])
        PGB_TRY(trimmed_sum(statistics, backend, outputs, &weight, error));
    for (uint32_t output = 0; output < outputs; output++) {
        double roots = 0;
        PGB_TRY(trimmed_sum(statistics, backend, output, &roots, error));
        const double mean = roots / weight;
        statistics->items[output].spread = pgb_at_least((float)(mean * mean), 1e-30F);
    }
    pgb_statistics_clear(statistics, backend);
    return PGB_OK;
}

/* Makes a pass over `rows` that applies `update`, if it is not NULL, stores each row's derivatives,
 * and adds to the residual sums. */
static pgb_status derivatives_pass(struct pgb_objective_state *state, struct pgb_stream *rows,
                                   const struct pgb_margin_update *update, pgb_error *error)
{
    struct pgb_rows page;
    pgb_stream_begin_updating(rows, update, PGB_PLANE(MARGINS), error);
    while (pgb_stream_acquire_updated(rows, update, &page)) {
        pgb_statistics_add(&state->statistics, rows->backend, &page);
        pgb_stream_release(rows, &page);
    }
    return pgb_stream_end(rows);
}

/* The absolute and quantile losses scale their derivatives by the typical size of the residuals,
 * their spread. Later rounds measure it in the pass of the round before. The first needs two extra
 * passes: one to measure it, and one to store the derivatives. */
static pgb_status find_first_spreads(struct pgb_objective_state *state,
                                     const struct pgb_margin_update **pending, pgb_error *error)
{
    PGB_TRY(derivatives_pass(state, state->data, *pending, error));
    *pending = NULL;
    PGB_TRY(update_spreads(state, error));
    return derivatives_pass(state, state->data, NULL, error);
}

/* A row's derivatives under survival:cox depend on every row's margin. So the margins are brought
 * up to date in a pass of their own, and the derivatives are stored in another. */
static pgb_status store_cox_derivatives(struct pgb_objective_state *state,
                                        const struct pgb_margin_update **pending, pgb_error *error)
{
    struct pgb_rows page;
    PGB_TRY(pgb_risk_sets_begin(&state->risk_sets, state->data, error));
    pgb_stream_begin_updating(state->data, *pending, 0, error);
    while (pgb_stream_acquire_updated(state->data, *pending, &page)) {
        pgb_risk_sets_add(&state->risk_sets, &page);
        pgb_stream_release(state->data, &page);
    }
    *pending = NULL;
    PGB_TRY(pgb_stream_end(state->data));
    PGB_TRY(pgb_risk_sets_end(&state->risk_sets, error));
    return pgb_risk_sets_store_derivatives(&state->risk_sets, error);
}

static void init_round_statistics(struct pgb_objective_state *state)
{
    const enum pgb_gradient_method method = gradient_method(state);
    if (method == PGB_GRADIENTS_SMOOTHED || method == PGB_GRADIENTS_STORED) {
        const bool has_targets = pgb_target_count(state->model.objective) > 1;
        pgb_statistics_init(&state->statistics, state->model.objective,
                            method == PGB_GRADIENTS_SMOOTHED ? PGB_RESIDUAL_SUM
                            : has_targets                    ? PGB_TARGET_DERIVATIVES
                                                             : PGB_DERIVATIVES_ONLY);
        if (method == PGB_GRADIENTS_SMOOTHED && state->data->stride[PGB_WEIGHTS])
            state->statistics.items[state->statistics.count++] =
                (struct pgb_statistic){.kind = PGB_WEIGHT_SUM};
        pgb_statistics_clear(&state->statistics, state->data->backend);
    }
}

pgb_status pgb_objective_begin_round(struct pgb_objective_state *state, uint64_t round,
                                     const struct pgb_margin_update **pending, pgb_error *error)
{
    state->round = round;
    pgb_bias_estimator_begin_round(&state->bias, state->data->backend);
    if (gradient_method(state) == PGB_GRADIENTS_OF_RISK_SETS)
        return store_cox_derivatives(state, pending, error);
    if (gradient_method(state) == PGB_GRADIENTS_INLINE || state->data->refresh)
        return PGB_OK;
    init_round_statistics(state);
    if (gradient_method(state) == PGB_GRADIENTS_SMOOTHED)
        PGB_TRY(find_first_spreads(state, pending, error));
    state->data->refresh = refresh;
    return PGB_OK;
}

size_t pgb_objective_spread_count(const struct pgb_objective_state *state)
{
    return gradient_method(state) == PGB_GRADIENTS_SMOOTHED
               ? state->model.objective->outputs
               : 2 * (size_t)state->bias.current.positions;
}

void pgb_objective_get_spreads(const struct pgb_objective_state *state, double *spreads)
{
    const float *ratios = state->bias.current.ratios;
    for (size_t i = 0; i < pgb_objective_spread_count(state); i++)
        spreads[i] = ratios ? ratios[i] : state->statistics.items[i].spread;
}

static void set_ratios(const struct pgb_position_bias *bias, const double *spreads)
{
    for (size_t i = 0; i < 2 * (size_t)bias->positions; i++)
        bias->ratios[i] = pgb_at_most(pgb_at_least((float)spreads[i], 0), FLT_MAX);
}

pgb_status pgb_objective_get_position_bias(const struct pgb_objective_state *state,
                                           const double *spreads, struct pgb_position_bias *bias,
                                           pgb_error *error)
{
    if (state->bias.current.positions == 0)
        return PGB_OK;
    PGB_TRY(PGB_NEW(bias->ratios, pgb_objective_spread_count(state), error));
    bias->positions = state->bias.current.positions;
    set_ratios(bias, spreads);
    return PGB_OK;
}

void pgb_objective_store_derivatives(const struct pgb_objective_state *state,
                                     const struct pgb_rows *rows, const double *spreads)
{
    struct pgb_label_statistics statistics = state->statistics;
    for (size_t output = 0; output < pgb_objective_spread_count(state); output++)
        statistics.items[output].spread = (float)spreads[output];
    pgb_statistics_add(&statistics, state->data->backend, rows);
}

pgb_status pgb_objective_end_round(struct pgb_objective_state *state, double *spreads,
                                   pgb_error *error)
{
    if (gradient_method(state) == PGB_GRADIENTS_SMOOTHED)
        PGB_TRY(update_spreads(state, error));
    PGB_TRY(pgb_bias_estimator_end_round(&state->bias, state->data->backend, error));
    pgb_objective_get_spreads(state, spreads);
    return PGB_OK;
}

void pgb_objective_restore(struct pgb_objective_state *state, const double *spreads)
{
    if (spreads)
        set_ratios(&state->bias.current, spreads);
    if (gradient_method(state) != PGB_GRADIENTS_SMOOTHED)
        return;
    init_round_statistics(state);
    state->data->refresh = spreads ? refresh : NULL;
    for (uint32_t output = 0; spreads && output < state->model.objective->outputs; output++)
        state->statistics.items[output].spread = (float)spreads[output];
}

bool pgb_objective_is_row_by_row(const struct pgb_objective_state *state)
{
    return gradient_method(state) != PGB_GRADIENTS_FROM_USER &&
           gradient_method(state) != PGB_GRADIENTS_OF_PAIRS &&
           gradient_method(state) != PGB_GRADIENTS_OF_RISK_SETS;
}

pgb_status pgb_objective_begin_round_on_sample(struct pgb_objective_state *state,
                                               struct pgb_stream *sample, pgb_error *error)
{
    return gradient_method(state) == PGB_GRADIENTS_INLINE
               ? PGB_OK
               : derivatives_pass(state, sample, NULL, error);
}

void pgb_objective_close(struct pgb_objective_state *state)
{
    free(state->bias.current.ratios);
    free(state->classes.numbers);
    free(state->classes.old_outputs);
}
