/* Draws a sample: offers every row to the reservoir, then weights the rows that were kept. The
 * per-row arithmetic is in math/priority.h. */
#include "sample/sampler.h"

#include "backend/device.h"
#include "objective/objective.h"
#include "stream/stream.h"

/* A rough spread of the labels that needs no pass: the distance from their mean to the nearer
 * extreme. */
static double label_spread(const struct pgb_label_summary *labels)
{
    const double mean = labels->weighted_sum / labels->weight_sum;
    const double spread = fmin(mean - labels->least.label, labels->greatest.label - mean);
    return spread > 0 ? fmin(fmax(spread, FLT_MIN), 0x1p126) : 1;
}

void pgb_sampler_init(struct pgb_sampler *sampler, const struct pgb_stream *data,
                      struct pgb_objective objective, struct pgb_tree_extent trees,
                      const struct pgb_params *params, uint64_t size)
{
    *sampler = (struct pgb_sampler){.seed = params->seed, .hessian_weight = params->hessian_weight};
    struct pgb_reservoir *reservoir = &sampler->reservoir;
    pgb_reservoir_init(reservoir, data, objective, trees, size);
    reservoir->draw.kind = params->sampler;
    reservoir->draw.gradient_scale = 1;
    if (pgb_leaves_have_label_unit(objective.id)) {
        sampler->label_spread = label_spread(&data->prefetcher.file->labels);
        reservoir->draw.gradient_scale = pgb_power_of_two(-ilogb(sampler->label_spread));
    }
    reservoir->draw.hessian_weight = (float)params->hessian_weight;
    if (pgb_sampling_methods[params->sampler].init)
        pgb_sampling_methods[params->sampler].init(reservoir, params, data);
}

void pgb_sampler_declare_buffers(struct pgb_sampler *sampler, struct pgb_plan *plan)
{
    pgb_reservoir_declare_buffers(&sampler->reservoir, plan);
    pgb_training_loss_declare_buffers(&sampler->training_loss, plan);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "sampler", sampler->factor_counters, PGB_FACTOR_COUNTERS);
}

/* The mean absolute leaf value in the last round of the model's first `trees` trees, weighted by
 * the leaves' hessians. */
static double mean_leaf_size(const struct pgb_model *model, uint64_t trees)
{
    double sum = 0;
    double hessian = 0;
    for (uint64_t number = trees - pgb_model_round_trees(model); number < trees; number++) {
        const struct pgb_tree *tree = &model->trees[number];
        for (uint32_t node = 0; node < tree->node_count; node++) {
            pgb_model_trim_memory(model, tree->root + node);
            if (model->nodes[tree->root + node].left)
                continue;
            const double cover = pgb_node_cover(model, tree, node);
            sum += cover * fabsf(model->nodes[tree->root + node].value);
            hessian += cover;
        }
    }
    return hessian > 0 ? sum / hessian : 0;
}

/* A gradient has the labels' unit and a hessian has none, so the hessian is multiplied by a leaf's
 * size before eta, as in Ibragimov and Gusev's minimal variance sampling. */
void pgb_sampler_set_hessian_weight(struct pgb_sampler *sampler, const struct pgb_model *model,
                                    uint64_t trees)
{
    struct pgb_draw *draw = &sampler->reservoir.draw;
    if (sampler->label_spread == 0)
        return;
    const double leaf = trees && sampler->eta > 0
                            ? mean_leaf_size(model, trees) * model->parallel_trees / sampler->eta
                            : sampler->label_spread;
    const double scaled = leaf * draw->gradient_scale;
    draw->hessian_weight = (float)fmin(sampler->hessian_weight * scaled * scaled, 1e30);
}

/* Makes one pass over the data that applies `update`, unless it is NULL, offers every row to the
 * reservoir, and measures the data's loss. */
static pgb_status offer_all_rows(struct pgb_sampler *sampler, struct pgb_stream *data,
                                 const struct pgb_margin_update *update,
                                 const struct pgb_pass_work *work, pgb_error *error)
{
    const struct pgb_training_loss *training_loss = &sampler->training_loss;
    struct pgb_rows page;
    pgb_training_loss_begin(training_loss);
    pgb_stream_begin_updating(data, update, 0, error);
    while (pgb_stream_acquire_updated(data, update, &page)) {
        if (work)
            work->add_rows(work->context, &page);
        pgb_training_loss_add(training_loss, &page);
        const pgb_status status = pgb_reservoir_offer(&sampler->reservoir, &page, error);
        pgb_stream_release(data, &page);
        PGB_TRY(status);
    }
    PGB_TRY(pgb_stream_end(data));
    return pgb_training_loss_read(training_loss, &sampler->stats.data_loss, error);
}

/* Guesses the limit on priorities that a pass starts with, from the last two draws' thresholds. The
 * guess does not change the sample: one that is too low costs a second pass, and one too high a few
 * evictions. Thresholds rise as gradients shrink, so it allows for twice the last rise, and for a
 * small sample's noise. GOSS has two limits that depend on each other, and starts with none. */
static uint64_t initial_limit(const struct pgb_sampler *sampler)
{
    const float *thresholds = sampler->thresholds;
    if (thresholds[1] == 0 || sampler->reservoir.keeps_top_rows)
        return PGB_NO_LIMIT;
    const float rise = pgb_at_least(thresholds[0] / thresholds[1], 1);
    const float margin = 1.03F + 8 / sqrtf((float)sampler->reservoir.size);
    return pgb_priority(thresholds[0] * rise * rise * margin, 0);
}

/* Divides each sampled row's weight by its sampling probability, and sums the sample's statistics.
 */
static pgb_status reweigh(struct pgb_sampler *sampler, pgb_error *error)
{
    struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_backend *backend = sample->backend;
    struct pgb_rows page;
    backend->ops.zero(backend, sampler->factor_counters, PGB_FACTOR_COUNTERS * sizeof(uint64_t));
    pgb_training_loss_begin(&sampler->training_loss);
    pgb_stream_begin(sample, PGB_SAMPLED_PLANES & ~PGB_PLANE(BINS), PGB_PLANE(WEIGHTS), error);
    while (pgb_stream_acquire(sample, &page)) {
        backend->ops.reweight_sample(backend, &page, &sampler->reservoir.draw,
                                     sampler->factor_counters);
        pgb_training_loss_add(&sampler->training_loss, &page);
        pgb_stream_release(sample, &page);
    }
    return pgb_stream_end(sample);
}

static pgb_status measure_sample(struct pgb_sampler *sampler, pgb_error *error)
{
    const struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_sample_stats *stats = &sampler->stats;
    uint64_t totals[PGB_FACTOR_COUNTERS];
    PGB_TRY(pgb_allreduce_counters(sample->backend, totals, sampler->factor_counters,
                                   PGB_FACTOR_COUNTERS, error));
    double sums[PGB_SAMPLE_SUMS];
    for (size_t term = 0; term < PGB_SAMPLE_SUMS; term++)
        sums[term] = pgb_exact_sum(totals + term * PGB_EXPONENTS);
    sampler->row_weight = sums[PGB_GRADIENT_NOISE] / sums[PGB_GRADIENT_MASS];
    const struct pgb_draw *draw = &sampler->reservoir.draw;
    stats->threshold = 1 / (double)sampler->thresholds[0];
    if (pgb_sampling_methods[draw->kind].score_has_gradient_unit)
        stats->threshold /= draw->gradient_scale;
    stats->certain_share = (double)totals[PGB_CERTAIN_COUNTER] / (double)sampler->reservoir.size;
    stats->effective_rows = sums[PGB_FACTOR] * sums[PGB_FACTOR] / sums[PGB_FACTOR_SQUARED];
    return pgb_training_loss_read(&sampler->training_loss, &stats->sample_loss, error);
}

pgb_status pgb_sampler_draw(struct pgb_sampler *sampler, struct pgb_stream *data,
                            const struct pgb_margin_update *update, uint64_t draw,
                            const struct pgb_pass_work *work, pgb_error *error)
{
    struct pgb_reservoir *reservoir = &sampler->reservoir;
    reservoir->draw.sequence = pgb_random_sequence(sampler->seed, PGB_FOR_SAMPLING, draw);
    pgb_reservoir_clear(reservoir, initial_limit(sampler));
    PGB_TRY(offer_all_rows(sampler, data, update, work, error));
    bool complete = false;
    PGB_TRY(pgb_reservoir_finish(reservoir, &complete, error));
    while (!complete) {
        pgb_reservoir_clear(reservoir, PGB_NO_LIMIT);
        PGB_TRY(offer_all_rows(sampler, data, NULL, NULL, error));
        PGB_TRY(pgb_reservoir_finish(reservoir, &complete, error));
    }
    reservoir->sample.has_margins = true;
    reservoir->sample.nodes_match_last_tree = false;
    reservoir->sample.trees_applied = data->trees_applied;
    sampler->thresholds[1] = sampler->thresholds[0];
    sampler->thresholds[0] = pgb_priority_key(reservoir->draw.limit);
    PGB_TRY(reweigh(sampler, error));
    return measure_sample(sampler, error);
}

pgb_status pgb_sampler_update_margins(struct pgb_sampler *sampler,
                                      const struct pgb_margin_update *update, double *loss,
                                      pgb_error *error)
{
    struct pgb_stream *sample = &sampler->reservoir.sample;
    struct pgb_rows page;
    pgb_training_loss_begin(&sampler->training_loss);
    pgb_stream_begin_updating(sample, update, 0, error);
    while (pgb_stream_acquire_updated(sample, update, &page)) {
        pgb_training_loss_add(&sampler->training_loss, &page);
        pgb_stream_release(sample, &page);
    }
    PGB_TRY(pgb_stream_end(sample));
    return pgb_training_loss_read(&sampler->training_loss, loss, error);
}
