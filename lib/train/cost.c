/* What a plan costs in passes and bytes, and what the user could do about it. */
#include <inttypes.h>

#include "base/number.h"
#include "train/trainer.h"

/* A plan can be absurd enough to pass 64 bits. */
static void add_product(uint64_t *total, uint64_t count, uint64_t bytes)
{
    *total = (uint64_t)fmin((double)*total + (double)count * (double)bytes, 0x1p62);
}

/* `reads` and `writes` are masks of planes. */
static void add_state(struct pgb_traffic *traffic, const struct pgb_stream *stream, uint64_t rows,
                      uint64_t passes, unsigned reads, unsigned writes)
{
    const uint64_t row_bytes =
        pgb_stream_row_bytes(stream, reads) + pgb_stream_row_bytes(stream, writes);
    const uint64_t away = rows - pgb_min(rows, stream->state_rows);
    if (stream->backend->is_gpu)
        add_product(&traffic->link_bytes, passes, away * row_bytes);
    add_product(&traffic->disk_bytes, passes,
                (away - pgb_min(away, stream->spill.host_rows)) * row_bytes);
}

static void add_passes(struct pgb_traffic *traffic, const struct pgb_stream *stream, uint64_t rows,
                       uint64_t passes, unsigned reads, unsigned writes)
{
    const struct pgb_feed *feed = &stream->feed;
    const unsigned fed = feed->file ? PGB_DATA_PLANES : 0;
    add_state(traffic, stream, rows, passes, reads & ~fed, writes);
    if (!feed->file || rows == 0)
        return;
    const uint64_t away = rows - pgb_stream_resident_rows(stream, PGB_BINS);
    const uint64_t uncached =
        rows - pgb_pagefile_first_row(feed->file, feed->device_pages + feed->host_pages);
    if (stream->backend->is_gpu)
        add_product(&traffic->link_bytes, passes, away * pgb_stream_row_bytes(stream, reads & fed));
    add_product(&traffic->disk_bytes, passes,
                (uint64_t)((double)feed->file->pages_bytes * (double)uncached / (double)rows));
}

/* Below the root, in a tree that splits every node until its depth or its rows run out. */
static uint64_t level_passes(const struct pgb_grower *grower)
{
    const uint64_t piece_slots = pgb_min(grower->slots, pgb_routes_piece_leaves(grower->routes));
    uint64_t passes = 0;
    for (uint64_t depth = 1, nodes = 2;
         depth < grower->shape.depth && nodes < 2 * grower->shape.widest; depth++, nodes *= 2) {
        const bool whole = 2 * nodes - 1 <= grower->routes->capacity;
        passes += pgb_divide_up(pgb_most_on_level(grower->shape, depth),
                                whole ? grower->slots : piece_slots);
    }
    return passes;
}

/* That apply trees of so many routes to a data set. */
static uint64_t update_passes(const struct pgb_routes *routes, uint64_t count)
{
    return count <= routes->capacity ? 1
                                     : pgb_divide_up(count / 2, pgb_routes_piece_leaves(routes));
}

/* A sample that is streamed is stored, searched a digit at a time, sifted and reweighed. */
static void add_sampling(struct pgb_traffic *traffic, const struct pgb_stream *sample,
                         uint64_t rows, uint64_t draws)
{
    add_passes(traffic, sample, rows, 2 * draws, PGB_SAMPLED_PLANES, PGB_SAMPLED_PLANES);
    add_passes(traffic, sample, rows, draws * pgb_divide_up(64, PGB_DIGIT_BITS),
               PGB_PLANE(PRIORITIES), 0);
}

struct pgb_cost pgb_trainer_cost(const struct pgb_trainer *trainer)
{
    const bool sampling = pgb_trainer_samples(trainer);
    const struct pgb_stream *tree_rows = pgb_trainer_tree_rows(trainer);
    const uint64_t rows = pgb_min(trainer->grower.shape.rows, tree_rows->usual_rows);
    const uint64_t trees = pgb_model_round_trees(&trainer->model);
    const uint64_t draws = !sampling ? 0 : trainer->model.parallel_trees > 1 ? trees : 1;
    const uint64_t levels = level_passes(&trainer->grower);
    const uint64_t roots =
        1 + (trainer->model.uncertain
                 ? PGB_MOMENTS_COUNT *
                       pgb_divide_up(trainer->grower.shape.leaves, trainer->grower.slots)
                 : 0);
    const uint64_t updates = update_passes(&trainer->routes, trainer->routes.round_routes);
    /* The first draw's pass, or else the first root's, is also the last that applies trees. */
    const uint64_t own_updates =
        update_passes(&trainer->routes, trainer->routes.pass_routes) - 1 + draws;
    struct pgb_cost cost = {.data_passes = own_updates};
    *(sampling ? &cost.sample_passes : &cost.data_passes) += trees * (roots + levels);

    add_passes(&cost.traffic, &trainer->data, trainer->data.rows, own_updates, PGB_SAMPLED_PLANES,
               PGB_PLANE(MARGINS));
    add_passes(&cost.traffic, tree_rows, rows, trees * roots, PGB_SAMPLED_PLANES,
               PGB_GROWER_PLANES);
    add_passes(&cost.traffic, tree_rows, rows, trees * levels, PGB_PLANE(BINS) | PGB_GROWER_PLANES,
               PGB_PLANE(NODES));
    if (pgb_gauge_is_on(&trainer->sampler.gauge))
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

/* They are not refused, since it may be the budget or the rounding that leaves no sample. */
static void note_idle_options(const struct pgb_params *params, const struct pgb_log *log)
{
    static const char idle[] = "has no effect, because --subsample keeps every row";
    if (params->sampler != PGB_SAMPLE_BY_GRADIENT)
        pgb_note(log, "--sampler %s", idle);
    if (params->trees_per_pass != 1)
        pgb_note(log, "--trees-per-pass %s", idle);
    if (pgb_params_given(params, "hessian_weight"))
        pgb_note(log, "--hessian-weight %s", idle);
}

static void explain_rate(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const char *place = trainer->backend->is_gpu ? "on the GPU" : "in memory";
    const bool sampling = pgb_trainer_samples(trainer);
    const bool fits = pgb_stream_is_resident(pgb_trainer_tree_rows(trainer));
    const struct pgb_short_text rate = pgb_double_text(trainer->fitting_rate);
    if (isnan(trainer->params.subsample))
        pgb_note(log, "--subsample auto is --subsample %s, %s %s",
                 pgb_double_text(trainer->rate).text,
                 sampling ? "the largest whose sample fits"
                 : fits   ? "because every row fits"
                          : "because no sample fits",
                 place);
    else if (!fits && sampling && trainer->fitting_rate > 0)
        pgb_note(log,
                 "the sample does not fit %s, and is streamed to the same model; the largest that "
                 "fits is --subsample %s",
                 place, rate.text);
    else if (!fits && sampling)
        pgb_note(log, "no sample fits %s, so this one is streamed to the same model", place);
    else if (!fits && trainer->fitting_rate > 0)
        pgb_note(log, "the data does not fit %s; with --subsample %s a round would be %s", place,
                 rate.text, cost_text(trainer, trainer->fitting_cost).text);
    if (!sampling)
        note_idle_options(&trainer->params, log);
}

void pgb_trainer_explain(const struct pgb_trainer *trainer, const struct pgb_log *log)
{
    const struct pgb_plan *plan = &trainer->plan;
    const struct pgb_feed *feed = &trainer->data.feed;
    const struct pgb_short_text host = pgb_size_text(pgb_plan_bytes(plan, PGB_ON_HOST));
    const uint64_t from_disk = feed->file->page_count - feed->device_pages - feed->host_pages;
    char files[48] = "";
    if (feed->file->join.files > 1)
        snprintf(files, sizeof files, " in %" PRIu64 " files", feed->file->join.files);
    pgb_note(log, "data: %" PRIu64 " rows x %u features%s; a tree sees %" PRIu64 " rows",
             feed->file->rows, trainer->model.columns.feature_count, files,
             trainer->grower.shape.rows);
    pgb_explain_team(trainer, log);
    if (trainer->backend->is_gpu) {
        pgb_note(log, "memory: %s on the GPU, up to %s on the host",
                 pgb_size_text(pgb_plan_bytes(plan, PGB_ON_DEVICE)).text, host.text);
        pgb_note(log, "pages: %" PRIu64 " on the GPU, %" PRIu64 " on the host, %" PRIu64 " on disk",
                 feed->device_pages, feed->host_pages, from_disk);
    } else {
        pgb_note(log, "memory: up to %s", host.text);
        pgb_note(log, "pages: %" PRIu64 " in memory, %" PRIu64 " on disk", feed->device_pages,
                 from_disk);
    }
    if (pgb_plan_bytes(plan, PGB_ON_SCRATCH) > 0)
        pgb_note(log, "scratch: %s", pgb_size_text(pgb_plan_bytes(plan, PGB_ON_SCRATCH)).text);
    const bool all_alike = !pgb_trainer_samples(trainer) || trainer->params.trees_per_pass == 1;
    pgb_note(log, "a round%s: %s", all_alike ? "" : " that draws a sample",
             cost_text(trainer, pgb_trainer_cost(trainer)).text);
    if (pgb_plan_require(plan, trainer->least, NULL) == PGB_OK)
        explain_rate(trainer, log);
}
