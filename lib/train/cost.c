/* Estimates the passes and bytes that a round costs under a memory plan, and logs the plan. */
#include <inttypes.h>

#include "base/number.h"
#include "train/trainer.h"

/* Adds count * bytes to `total`, saturating at 2^62, because a dry run may be given absurd sizes.
 */
static void add_product(uint64_t *total, uint64_t count, uint64_t bytes)
{
    *total = (uint64_t)fmin((double)*total + (double)count * (double)bytes, 0x1p62);
}

/* Adds the traffic of per-row state that is not on the device, for `passes` passes over `rows`
 * rows. `reads` and `writes` are masks of the per-row arrays (planes) that each pass uses. */
static void add_state(struct pgb_traffic *traffic, const struct pgb_stream *stream, uint64_t rows,
                      uint64_t passes, unsigned reads, unsigned writes)
{
    const uint64_t row_bytes =
        pgb_stream_row_bytes(stream, reads) + pgb_stream_row_bytes(stream, writes);
    const uint64_t off_device = rows - pgb_min(rows, stream->state_rows);
    if (stream->backend->is_gpu)
        add_product(&traffic->link_bytes, passes, off_device * row_bytes);
    add_product(&traffic->disk_bytes, passes,
                (off_device - pgb_min(off_device, stream->spill.host_rows)) * row_bytes);
}

/* Adds the traffic of `passes` passes over a stream: its per-row state, and its uncached pages. */
static void add_passes(struct pgb_traffic *traffic, const struct pgb_stream *stream, uint64_t rows,
                       uint64_t passes, unsigned reads, unsigned writes)
{
    const struct pgb_prefetcher *prefetcher = &stream->prefetcher;
    const unsigned fed = prefetcher->file ? PGB_FED_PLANES : 0;
    add_state(traffic, stream, rows, passes, reads & ~fed, writes);
    if (!prefetcher->file || rows == 0)
        return;
    const struct pgb_pagefile *file = prefetcher->file;
    const uint64_t uncached = rows - pgb_pagefile_first_row(file, pgb_cached_pages(prefetcher));
    if (stream->backend->is_gpu)
        add_product(&traffic->link_bytes, passes,
                    pgb_unpacker_pass_bytes(&stream->unpacker, reads & fed));
    if (pgb_pagefile_in_memory_bytes(file) == 0)
        add_product(&traffic->disk_bytes, passes,
                    (uint64_t)((double)file->pages_bytes * (double)uncached / (double)rows));
}

/* The passes that build one tree's histograms below the root, if every node splits until the depth
 * or the rows run out. */
static uint64_t level_passes(const struct pgb_grower *grower)
{
    const uint64_t chunk_slots =
        pgb_min(grower->slots, pgb_tree_buffer_chunk_leaves(grower->tree_buffer));
    uint64_t passes = 0;
    for (uint64_t depth = 1, nodes = 2;
         depth < grower->shape.depth && nodes < 2 * grower->shape.widest; depth++, nodes *= 2) {
        const bool whole = 2 * nodes - 1 <= grower->tree_buffer->capacity;
        passes += pgb_divide_up(pgb_max_level_nodes(grower->shape, depth),
                                whole ? grower->slots : chunk_slots);
    }
    return passes;
}

/* The passes needed to add trees of `count` nodes in all to a data set's margins. */
static uint64_t update_passes(const struct pgb_tree_buffer *tree_buffer, uint64_t count)
{
    return count <= tree_buffer->capacity
               ? 1
               : pgb_divide_up(count / 2, pgb_tree_buffer_chunk_leaves(tree_buffer));
}

/* Adds the traffic of drawing a sample that does not fit on the device. It is stored and compacted,
 * its priorities are read once for each digit of the radix selection, and it is reweighted. */
static void add_sampling(struct pgb_traffic *traffic, const struct pgb_stream *sample,
                         uint64_t rows, uint64_t draws)
{
    add_passes(traffic, sample, rows, 2 * draws, PGB_SAMPLED_PLANES, PGB_SAMPLED_PLANES);
    add_passes(traffic, sample, rows, draws * pgb_divide_up(64, PGB_DIGIT_BITS),
               PGB_PLANE(PRIORITIES), 0);
}

struct pgb_cost pgb_trainer_cost(const struct pgb_trainer *trainer)
{
    const bool sampling = pgb_trainer_is_sampled(trainer);
    const struct pgb_stream *tree_rows = pgb_trainer_tree_rows(trainer);
    const uint64_t rows = pgb_min(trainer->grower.shape.rows, tree_rows->expected_rows);
    const uint64_t trees =
        pgb_model_round_trees(&trainer->model) / pgb_model_leaf_size(&trainer->model);
    const uint64_t draws = !sampling ? 0 : trainer->model.parallel_trees > 1 ? trees : 1;
    const uint64_t levels = level_passes(&trainer->grower);
    const uint64_t roots =
        1 + (trainer->model.uncertain && !pgb_trainer_refits(trainer)
                 ? PGB_MOMENTS_COUNT *
                       pgb_divide_up(trainer->grower.shape.leaves, trainer->grower.slots)
                 : 0);
    const uint64_t updates = update_passes(&trainer->tree_buffer, trainer->tree_buffer.round_nodes);
    /* The last pass that updates margins is shared with the first draw, or else with the first
     * root. */
    const uint64_t update_and_draw_passes =
        update_passes(&trainer->tree_buffer, trainer->tree_buffer.pass_nodes) - 1 + draws;
    /* The refit's first pass is the one that draws, unless the sample cannot be kept. */
    const uint64_t refit_passes = pgb_trainer_refits(trainer) ? pgb_refit_passes(&trainer->refit) -
                                                                    pgb_can_keep_sample(trainer)
                                                              : 0;
    /* survival:cox updates the margins in one pass of its own, and stores derivatives in another.
     */
    const uint64_t risk_passes = trainer->objective.risk_sets.capacity > 0;
    struct pgb_cost cost = {.data_passes = update_and_draw_passes + refit_passes + 2 * risk_passes};
    add_passes(&cost.traffic, &trainer->data, trainer->data.rows, risk_passes, PGB_SAMPLED_PLANES,
               PGB_PLANE(MARGINS));
    add_state(&cost.traffic, &trainer->data, trainer->data.rows, risk_passes, PGB_PLANE(MARGINS),
              PGB_PLANE(MARGINS));
    add_passes(&cost.traffic, &trainer->data, trainer->data.rows, refit_passes, PGB_SAMPLED_PLANES,
               0);
    *(sampling ? &cost.sample_passes : &cost.data_passes) += trees * (roots + levels);

    add_passes(&cost.traffic, &trainer->data, trainer->data.rows, update_and_draw_passes,
               PGB_SAMPLED_PLANES, PGB_PLANE(MARGINS));
    add_passes(&cost.traffic, tree_rows, rows, trees * roots, PGB_SAMPLED_PLANES,
               PGB_GROWER_PLANES);
    if (pgb_compact_page_can_hold(&trainer->grower.compact_page, rows))
        add_state(&cost.traffic, tree_rows, rows, trees * levels, PGB_GROWER_PLANES,
                  PGB_PLANE(NODES));
    else
        add_passes(&cost.traffic, tree_rows, rows, trees * levels,
                   PGB_PLANE(BINS) | PGB_GROWER_PLANES, PGB_PLANE(NODES));
    if (pgb_training_loss_is_on(&trainer->sampler.training_loss))
        add_passes(&cost.traffic, tree_rows, rows, updates, PGB_SAMPLED_PLANES, PGB_PLANE(MARGINS));
    if (sampling)
        add_sampling(&cost.traffic, tree_rows, rows, draws);
    else
        add_state(&cost.traffic, tree_rows, rows, 1,
                  trees == 1 && updates == 1 ? PGB_PLANE(NODES) : 0, PGB_PLANE(MARGINS));
    for (const struct pgb_scorer *set = trainer->scorers;
         set < trainer->scorers + trainer->scorer_count; set++)
        add_passes(&cost.traffic, &set->stream, set->stream.rows, updates, PGB_SAMPLED_PLANES,
                   PGB_PLANE(MARGINS));
    return cost;
}

uint64_t pgb_trainer_run_passes(const struct pgb_trainer *trainer)
{
    const uint64_t rounds = trainer->params.rounds - trainer->resumed.history.rounds;
    const bool draws_ahead = pgb_trainer_refits(trainer) && pgb_can_keep_sample(trainer);
    uint64_t passes = draws_ahead;
    add_product(&passes, pgb_divide_up(rounds, trainer->max_sample_rounds),
                pgb_trainer_cost(trainer).data_passes);
    return passes;
}

struct phrase {
    char text[200];
};

static struct phrase cost_text(const struct pgb_trainer *trainer, struct pgb_cost cost)
{
    char link[64] = "";
    if (trainer->backend->is_gpu)
        snprintf(link, sizeof link, " and %s over the link",
                 pgb_size_text(cost.traffic.link_bytes).text);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text,
             "%" PRIu64 " pass%s over the data, %s of disk traffic%s", cost.data_passes,
             cost.data_passes == 1 ? "" : "es", pgb_size_text(cost.traffic.disk_bytes).text, link);
    return phrase;
}

/* Notes sampling parameters that have no effect because all rows are used. They are not refused,
 * since subsample=auto or rounding may be what left no sample. */
static void note_unused_params(const struct pgb_params *params, const struct pgb_log *log)
{
    static const char unused[] = "has no effect, because @{subsample} keeps every row";
    if (params->sampler != PGB_SAMPLE_BY_GRADIENT)
        pgb_note(log, "@{sampler} %s", unused);
    if (params->refit != PGB_REFIT_SPLITS)
        pgb_note(log, "@{refit} %s", unused);
    if (!pgb_params_is_auto(params, "trees_per_pass") && params->trees_per_pass > 1)
        pgb_note(log, "@{trees_per_pass} %s", unused);
    const char *own = pgb_sampling_methods[params->sampler].param;
    if (own && pgb_params_given(params, own))
        pgb_note(log, "@{%s} %s", own, unused);
}

static void explain_rate(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const char *place = trainer->backend->is_gpu ? "on the GPU" : "in memory";
    const bool sampling = pgb_trainer_is_sampled(trainer);
    const bool fits = pgb_stream_is_resident(pgb_trainer_tree_rows(trainer));
    const struct pgb_short_text largest = pgb_double_text(trainer->resident_rate);
    const bool automatic = pgb_params_is_auto(&trainer->params, "subsample");
    if (automatic && sampling && trainer->rate != trainer->auto_rate)
        pgb_note(log, "@{subsample=auto} is @{subsample=%s}, to suit another process or device",
                 pgb_double_text(trainer->rate).text);
    else if (automatic && trainer->rate == trainer->auto_rate &&
             trainer->rate < trainer->resident_rate)
        pgb_note(
            log,
            "@{subsample=auto} is @{subsample=%s}; up to %s would fit %s, but take more passes",
            pgb_double_text(trainer->rate).text, largest.text, place);
    else if (automatic)
        pgb_note(log, "@{subsample=auto} is @{subsample=%s}, %s %s",
                 pgb_double_text(trainer->rate).text,
                 sampling ? "the largest whose sample fits"
                 : fits   ? "because every row fits"
                          : "because no sample fits",
                 place);
    else if (!fits && sampling && trainer->resident_rate > 0)
        pgb_note(log,
                 "the sample does not fit %s, and is streamed to the same model; the largest that "
                 "fits is @{subsample=%s}",
                 place, largest.text);
    else if (!fits && sampling)
        pgb_note(log, "no sample fits %s, so this one is streamed to the same model", place);
    else if (!fits && trainer->resident_rate > 0 &&
             trainer->auto_passes < pgb_trainer_run_passes(trainer))
        (pgb_params_given(&trainer->params, "subsample") ? pgb_note : pgb_warn)(
            log,
            "the data does not fit %s, so this run streams it about %" PRIu64
            " times; @{subsample=auto} would "
            "stream it about %" PRIu64 " times, as @{subsample=%s}",
            place, pgb_trainer_run_passes(trainer), trainer->auto_passes,
            pgb_double_text(trainer->auto_rate).text);
    if (trainer->refit_obstacle && !pgb_params_given(&trainer->params, "refit"))
        pgb_note(log, "the trees are not refitted, because %s", trainer->refit_obstacle);
    else if (trainer->refit_obstacle && pgb_trainer_refits(trainer))
        pgb_warn(log, "%s; consider @{refit=none}", trainer->refit_obstacle);
    if (!sampling)
        note_unused_params(&trainer->params, log);
}

void pgb_trainer_explain(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const struct pgb_plan *plan = &trainer->plan;
    const struct pgb_prefetcher *prefetcher = &trainer->data.prefetcher;
    const struct pgb_short_text host = pgb_size_text(pgb_plan_bytes(plan, PGB_ON_HOST));
    const uint64_t on_device = pgb_device_pages(prefetcher);
    const uint64_t cached = pgb_cached_pages(prefetcher);
    const uint64_t from_disk = prefetcher->file->page_count - cached;
    char files[48] = "";
    if (prefetcher->file->join.files > 1)
        snprintf(files, sizeof files, " in %" PRIu64 " files", prefetcher->file->join.files);
    pgb_note(log, "data: %" PRIu64 " rows x %u features%s; a tree sees %" PRIu64 " rows",
             prefetcher->file->rows, trainer->model.columns.feature_count, files,
             trainer->grower.shape.rows);
    pgb_explain_ranks(trainer, log);
    if (trainer->backend->is_gpu) {
        pgb_note(log, "memory: %s on the GPU, up to %s on the host",
                 pgb_size_text(pgb_plan_bytes(plan, PGB_ON_DEVICE)).text, host.text);
        pgb_note(log, "pages: %" PRIu64 " on the GPU, %" PRIu64 " on the host, %" PRIu64 " on disk",
                 on_device, cached - on_device, from_disk);
    } else {
        pgb_note(log, "memory: up to %s", host.text);
        pgb_note(log, "pages: %" PRIu64 " in memory, %" PRIu64 " on disk", cached, from_disk);
    }
    if (pgb_plan_bytes(plan, PGB_ON_SCRATCH) > 0)
        pgb_note(log, "scratch: %s", pgb_size_text(pgb_plan_bytes(plan, PGB_ON_SCRATCH)).text);
    const bool every_round_draws = trainer->max_sample_rounds == 1;
    pgb_note(log, "a round%s: %s", every_round_draws ? "" : " that draws a sample",
             cost_text(trainer, pgb_trainer_cost(trainer)).text);
    if (pgb_plan_check_budgets(plan, trainer->least, NULL) == PGB_OK)
        explain_rate(trainer, log);
}
