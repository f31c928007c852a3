/* The sampler's control flow. The per-row arithmetic is in math/priority.h. */
#include "train/sampler.h"

#include "model/objective.h"
#include "team/reduce.h"
#include "train/update.h"

/* A rough size of the labels' deviations, which takes no pass. */
static double label_spread(const struct pgb_label_summary *labels)
{
    const double mean = labels->weighted_sum / labels->weight_sum;
    const double spread = fmin(mean - labels->least.label, labels->greatest.label - mean);
    return spread > 0 ? fmin(fmax(spread, FLT_MIN), 0x1p126) : 1;
}

static float most_score(const struct pgb_draw *draw, const struct pgb_stream *data)
{
    if (draw->kind == PGB_SAMPLE_UNIFORMLY)
        return 1;
    const float bound = pgb_most_score(&draw->task, draw->hessian_weight);
    const bool holds = draw->kind == PGB_SAMPLE_BY_GRADIENT && !data->stride[PGB_WEIGHTS];
    return holds && bound > 0 ? bound : PGB_UNBOUNDED_SCORE;
}

void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_task task, uint64_t tree_depth, const struct pgb_params *params,
                      uint64_t size)
{
    *sampler = (struct pgb_sampler){
        .seed = params->seed, .eta = params->eta, .hessian_weight = params->hessian_weight};
    struct pgb_reservoir *reservoir = &sampler->reservoir;
    pgb_reservoir_init(reservoir, data, task, tree_depth, size);
    reservoir->draw.kind = params->sampler;
    reservoir->draw.gradient_scale = 1;
    if (pgb_leaves_have_label_unit(task.objective)) {
        sampler->label_spread = label_spread(&data->feed.file->labels);
        reservoir->draw.gradient_scale = pgb_power_of_two(-ilogb(sampler->label_spread));
    }
    reservoir->draw.hessian_weight = (float)params->hessian_weight;
    reservoir->draw.most_score = most_score(&reservoir->draw, data);
    if (params->sampler == PGB_SAMPLE_ONE_SIDE)
        reservoir->top_rows =
            isnan(params->top_rate)
                ? size / 2
                : pgb_min((uint64_t)(params->top_rate * (double)data->feed.file->rows + 0.5),
                          size - 1);
}

void pgb_sampler_list(struct pgb_sampler *sampler, struct pgb_plan *plan)
{
    pgb_reservoir_list(&sampler->reservoir, plan);
    pgb_backlog_list(&sampler->backlog, plan);
    pgb_gauge_list(&sampler->gauge, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->factor_counters, PGB_FACTOR_COUNTERS);
}

/* The mean size of the last round's leaves, over the rows that reached them. */
static double mean_leaf(const struct pgb_model *model)
{
    const size_t first = model->trees[model->tree_count - pgb_model_round_trees(model)].root;
    const struct pgb_tree *last = &model->trees[model->tree_count - 1];
    double sum = 0;
    double hessian = 0;
    for (size_t node = first; node < last->root + last->node_count; node++) {
        pgb_model_pace(model, node);
        if (model->nodes[node].left)
            continue;
        const struct pgb_node_stats *stats = &model->stats[node];
        sum += (double)stats->hessian * fabsf(model->nodes[node].value);
        hessian += stats->hessian;
    }
    return hessian > 0 ? sum / hessian : 0;
}

/* A gradient has the labels' unit and a hessian has none, so the hessian is multiplied by a leaf's
 * size before eta, as in Ibragimov and Gusev's minimal variance sampling. */
void pgb_sampler_weigh_hessians(struct pgb_sampler *sampler, const struct pgb_model *model)
{
    struct pgb_draw *draw = &sampler->reservoir.draw;
    if (sampler->label_spread == 0)
        return;
    const double leaf = model->tree_count && sampler->eta > 0
                            ? mean_leaf(model) * model->parallel_trees / sampler->eta
                            : sampler->label_spread;
    const double scaled = leaf * draw->gradient_scale;
    draw->hessian_weight = (float)fmin(sampler->hessian_weight * scaled * scaled, 1e30);
}

/* One pass. With no `update`, the margins are already current. A row that a sieve stops is behind,
 * so then the data's loss cannot be had. */
static pgb_status collect(struct pgb_sampler *sampler, struct pgb_stream *data,
                          const struct pgb_update *update, pgb_error *error)
{
    const struct pgb_gauge idle = {0};
    uint64_t sieved = update && update->sieve.stopped;
    PGB_TRY(pgb_team_max(data->backend->team, &sieved, 1, error));
    const struct pgb_gauge *gauge = sieved ? &idle : &sampler->gauge;
    struct pgb_rows page;
    pgb_gauge_begin(gauge);
    pgb_begin_updating(data, update, 0, error);
    while (pgb_acquire_updated(data, update, &page)) {
        pgb_gauge_add(gauge, &page);
        const pgb_status status = pgb_reservoir_offer(&sampler->reservoir, &page, error);
        pgb_stream_release(data, &page);
        PGB_TRY(status);
    }
    PGB_TRY(pgb_stream_end(data));
    return pgb_gauge_read(gauge, &sampler->facts.data_loss, error);
}

/* As gradients shrink, the threshold rises. A limit that is too low costs a whole pass, and one too
 * high a few evictions and a wider sieve, so allow for twice the last rise and for a small sample's
 * noise. GOSS has two limits that depend on each other, and guesses neither. */
static uint64_t opening_limit(const struct pgb_sampler *sampler)
{
    const float *thresholds = sampler->thresholds;
    if (thresholds[1] == 0 || sampler->reservoir.draw.kind == PGB_SAMPLE_ONE_SIDE)
        return PGB_NO_LIMIT;
    const float rise = pgb_at_least(thresholds[0] / thresholds[1], 1);
    const float margin = 1.03F + 8 / sqrtf((float)sampler->reservoir.size);
    return pgb_priority(thresholds[0] * rise * rise * margin, 0);
}

static pgb_status reweigh(struct pgb_sampler *sampler, pgb_error *error)
{
    struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_backend *backend = sample->backend;
    struct pgb_rows page;
    backend->ops.zero(backend, sampler->factor_counters, PGB_FACTOR_COUNTERS * sizeof(uint64_t));
    pgb_gauge_begin(&sampler->gauge);
    pgb_stream_begin(sample, PGB_SAMPLED_PLANES & ~PGB_PLANE(BINS), PGB_PLANE(WEIGHTS), error);
    while (pgb_stream_acquire(sample, &page)) {
        backend->ops.reweigh(backend, &page, &sampler->reservoir.draw, sampler->factor_counters);
        pgb_gauge_add(&sampler->gauge, &page);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

static pgb_status gather_facts(struct pgb_sampler *sampler, pgb_error *error)
{
    const struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_sample_facts *facts = &sampler->facts;
    uint64_t totals[PGB_FACTOR_COUNTERS];
    PGB_TRY(pgb_reduce_counts(sample->backend, totals, sampler->factor_counters,
                              PGB_FACTOR_COUNTERS, error));
    double sums[PGB_KEPT_TERMS];
    for (size_t term = 0; term < PGB_KEPT_TERMS; term++)
        sums[term] = pgb_exact_sum(totals + term * PGB_EXPONENTS);
    sampler->row_weight = sums[PGB_GRADIENT_NOISE] / sums[PGB_GRADIENT_MASS];
    const struct pgb_draw *draw = &sampler->reservoir.draw;
    facts->threshold = 1 / (double)sampler->thresholds[0];
    if (draw->kind == PGB_SAMPLE_BY_GRADIENT)
        facts->threshold /= draw->gradient_scale;
    facts->certain_share = (double)totals[PGB_CERTAIN_COUNTER] / (double)sampler->reservoir.size;
    facts->effective_rows = sums[PGB_FACTOR] * sums[PGB_FACTOR] / sums[PGB_FACTOR_SQUARED];
    return pgb_gauge_read(&sampler->gauge, &facts->sample_loss, error);
}

pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_update *update, uint64_t draw, pgb_error *error)
{
    struct pgb_reservoir *reservoir = &sampler->reservoir;
    reservoir->draw.sequence = pgb_random_sequence(sampler->seed, PGB_FOR_SAMPLING, draw);
    pgb_reservoir_empty(reservoir, opening_limit(sampler));
    struct pgb_update deferred = {0};
    if (update)
        deferred = pgb_backlog_defer(&sampler->backlog, data->backend, update,
                                     pgb_draw_sieve(&reservoir->draw));
    PGB_TRY(collect(sampler, data, update ? &deferred : NULL, error));
    bool complete = false;
    PGB_TRY(pgb_reservoir_finish(reservoir, &complete, error));
    for (bool behind = deferred.sieve.stopped; !complete; behind = false) {
        const struct pgb_update rest = pgb_backlog_settle(&sampler->backlog, &deferred);
        pgb_reservoir_empty(reservoir, PGB_NO_LIMIT);
        PGB_TRY(collect(sampler, data, behind ? &rest : NULL, error));
        PGB_TRY(pgb_reservoir_finish(reservoir, &complete, error));
    }
    reservoir->sample.has_margins = true;
    reservoir->sample.trees_applied = data->trees_applied;
    sampler->thresholds[1] = sampler->thresholds[0];
    sampler->thresholds[0] = pgb_priority_key(reservoir->draw.limit);
    PGB_TRY(reweigh(sampler, error));
    return gather_facts(sampler, error);
}

pgb_status pgb_sampler_update(struct pgb_sampler *sampler, const struct pgb_update *update,
                              double *loss, pgb_error *error)
{
    struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_rows page;
    pgb_gauge_begin(&sampler->gauge);
    pgb_begin_updating(sample, update, 0, error);
    while (pgb_acquire_updated(sample, update, &page)) {
        pgb_gauge_add(&sampler->gauge, &page);
        pgb_stream_release(sample, &page);
    }
    PGB_TRY(pgb_stream_end(sample));
    return pgb_gauge_read(&sampler->gauge, loss, error);
}
