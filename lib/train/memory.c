/* Sizes a trainer's buffers. Each starts at its minimum, and the rest of the budgets goes first to
 * the buffers that save the most time for each byte. */
#include "pagefile/view.h"
#include "train/trainer.h"

_Static_assert((2 + PGB_MAX_VALIDATION_SETS) * (3 * PGB_PLANE_COUNT + 28) + 119 <= PGB_MAX_BUFFERS,
               "the plan has room for every stream's buffers, and for the other parts'");

void pgb_trainer_declare_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_trainer *trainer = job;
    const struct pgb_model *model = &trainer->model;
    const uint64_t rounds = trainer->params.rounds;
    pgb_stream_declare_buffers(&trainer->data, plan);
    if (pgb_trainer_is_sampled(trainer))
        pgb_sampler_declare_buffers(&trainer->sampler, plan);
    pgb_objective_declare_buffers(&trainer->objective, plan);
    pgb_tree_buffer_declare_buffers(&trainer->tree_buffer, plan);
    if (pgb_trainer_refits(trainer))
        pgb_refit_declare_buffers(&trainer->refit, plan);
    pgb_grower_declare_buffers(&trainer->grower, plan);

    /* The model and the history are allocated as they grow, so only their sizes are declared. The
     * model counts twice, for the copy that pgb_trainer_model makes. */
    const uint64_t frame_bytes =
        trainer->file->schema.level_bytes +
        pgb_model_metadata_bytes(model->columns.feature_count, pgb_trees_after(trainer, rounds));
    pgb_plan_add(plan, PGB_ON_HOST, "model, at most", 2 * (frame_bytes + trainer->model_bytes),
                 NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "packed table", trainer->in_memory_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "initial model", trainer->initial.held_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, "training history", rounds * pgb_round_bytes(&trainer->history),
                 NULL);
    if (pgb_drops_trees(&trainer->params))
        pgb_plan_add(plan, PGB_ON_HOST, "tree weights",
                     3 * pgb_trees_after(trainer, rounds) * sizeof(struct pgb_tree_weight), NULL);

    uint64_t map_bytes = trainer->categories.held_bytes;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        pgb_scorer_declare_buffers(&trainer->scorers[set], plan);
        map_bytes += trainer->validation_categories[set].held_bytes;
    }
    pgb_plan_add(plan, PGB_ON_HOST, "category maps", map_bytes, NULL);
}

/* Stream number `index`. The validation sets come first, as they are usually small, and the
 * training data is last. */
static struct pgb_stream *stream_at(struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? &trainer->scorers[index].stream : &trainer->data;
}

/* Stream `index` may take 1 / this of the free memory: a quarter for a validation set, and all of
 * it for the training data. */
static unsigned share_divisor(const struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? 4 : 1;
}

/* An upper bound on the bytes of the finished model's nodes and category lists. */
static uint64_t max_model_bytes(const struct pgb_trainer *trainer)
{
    const struct pgb_model *initial = trainer->initial.model;
    const uint64_t node_bytes = pgb_max_node_bytes(&trainer->grower);
    const double nodes = (double)trainer->params.rounds * (double)trainer->tree_buffer.round_nodes;
    const uint64_t bytes = (uint64_t)fmin(nodes * (double)node_bytes, 0x1p58);
    if (!initial)
        return bytes;
    return bytes + initial->node_count * PGB_NODE_BYTES +
           initial->category_count * sizeof *initial->categories;
}

/* Grows the tree buffer, the histograms, the model's memory and the transfer buffers, each by its
 * usual share of the free memory over `divisor`. Too small a tree buffer or too few histograms cost
 * extra passes, and small transfers waste the bandwidth of the link and the disk. */
static void grow_workspace(struct pgb_trainer *trainer, unsigned divisor)
{
    struct pgb_plan *plan = &trainer->plan;
    pgb_tree_buffer_grow(&trainer->tree_buffer, plan, 8 * divisor);
    pgb_grower_grow_buffers(&trainer->grower, plan, 2 * divisor);
    /* With a reduced share, the refit makes do with little more than the histograms it borrows. */
    if (pgb_trainer_refits(trainer))
        pgb_refit_grow_buffers(&trainer->refit, plan, 2 * divisor * divisor);
    /* If scratch is itself in memory, moving the model there saves nothing, so it gets a larger
     * share. */
    pgb_plan_grow(plan, &trainer->model_bytes, max_model_bytes(trainer),
                  plan->scratch_in_memory ? 2 : 8 * divisor);
    /* A custom metric is given one round's predictions at a time. */
    for (size_t i = 0; i < trainer->scorer_count; i++)
        if (pgb_trainer_refits(trainer) && !pgb_has_custom_metrics(&trainer->scorers[i]))
            pgb_plan_grow(plan, &trainer->scorers[i].pass_rounds,
                          pgb_min(trainer->max_sample_rounds, PGB_MAX_SCORED_ROUNDS), 16 * divisor);
    for (size_t i = 0; i <= trainer->scorer_count; i++) {
        pgb_stream_grow_slots(stream_at(trainer, i), plan);
        pgb_prefetcher_grow_reads(&stream_at(trainer, i)->prefetcher, plan, 4 * divisor);
    }
}

/* Gives device memory to the sample. It comes before the caches, because a sample is read for every
 * level of a tree, and the data once a round. */
static void grow_sample(struct pgb_trainer *trainer)
{
    struct pgb_plan *plan = &trainer->plan;
    struct pgb_stream *sample = &trainer->sampler.reservoir.sample;
    pgb_plan_try_grow(plan, &sample->state_rows, sample->expected_rows, 1);
    if (sample->state_rows < sample->capacity)
        pgb_stream_grow_slots(sample, plan);
    pgb_stream_grow_state(sample, plan, 1);
}

/* Lets the compact page hold all of a tree's rows, if they fit. It then serves every level. */
static void grow_compact_page(struct pgb_trainer *trainer)
{
    struct pgb_compact_page *page = &trainer->grower.compact_page;
    if (pgb_compact_page_can_hold(page, 0))
        pgb_plan_try_grow(&trainer->plan, &page->capacity, trainer->grower.own_rows, 1);
}

/* A page of held-out rows is made from a whole page of the file, so caching it saves several times
 * its size in reads. That outweighs a training page, unless every level of a tree reads those. */
static void cache_held_out_rows(struct pgb_trainer *trainer)
{
    for (size_t i = 0; pgb_trainer_is_sampled(trainer) && i < trainer->scorer_count; i++) {
        struct pgb_prefetcher *set = &trainer->scorers[i].stream.prefetcher;
        if (!set->scan && set->file->rows < pgb_base_file(set->file)->rows / 2)
            pgb_plan_grow(&trainer->plan, &set->host_pages, set->file->page_count, 1);
    }
}

/* Gives the free memory to each stream's per-row state (margins, gradients), and then to its page
 * caches. State comes first, because it is copied both ways in every pass. The compact page comes
 * before a cache of part of the data, but not before one of all of it. */
static void grow_caches(struct pgb_trainer *trainer)
{
    struct pgb_plan *plan = &trainer->plan;
    for (size_t i = 0; i <= trainer->scorer_count; i++)
        pgb_stream_grow_state(stream_at(trainer, i), plan, share_divisor(trainer, i));
    for (size_t i = 0; i < trainer->scorer_count; i++)
        pgb_stream_grow_caches(stream_at(trainer, i), plan, share_divisor(trainer, i));
    if (!pgb_trainer_is_sampled(trainer))
        pgb_plan_try_grow(plan, &trainer->data.prefetcher.unpacked_pages, trainer->file->page_count,
                          1);
    grow_compact_page(trainer);
    cache_held_out_rows(trainer);
    pgb_stream_grow_caches(&trainer->data, plan, 1);
}

bool pgb_trainer_size_buffers(struct pgb_trainer *trainer, unsigned workspace_divisor)
{
    const bool sampled = pgb_trainer_is_sampled(trainer);
    grow_workspace(trainer, workspace_divisor);
    (sampled ? grow_sample : grow_caches)(trainer);
    const bool resident = pgb_stream_is_resident(pgb_trainer_tree_rows(trainer));
    if (resident && workspace_divisor > 1)
        grow_workspace(trainer, 1);
    if (sampled) {
        struct pgb_stream *sample = &trainer->sampler.reservoir.sample;
        grow_caches(trainer);
        /* Memory that is still free lets this process hold more than its even share of a sample. */
        if (resident)
            pgb_plan_grow(&trainer->plan, &sample->state_rows,
                          pgb_min(sample->capacity, 4 * sample->expected_rows), 1);
    }
    pgb_plan_memory(&trainer->plan);
    return resident;
}

pgb_status pgb_trainer_match_buffers(struct pgb_trainer *trainer, pgb_error *error)
{
    PGB_TRY(pgb_allreduce_min(trainer->params.comm, &trainer->grower.slots, error));
    PGB_TRY(pgb_allreduce_min(trainer->params.comm, &trainer->grower.reducer.capacity, error));
    PGB_TRY(pgb_allreduce_min(trainer->params.comm, &trainer->tree_buffer.capacity, error));
    PGB_TRY(pgb_allreduce_min(trainer->params.comm, &trainer->refit.slots, error));
    for (size_t set = 0; set < trainer->scorer_count; set++)
        PGB_TRY(pgb_allreduce_min(trainer->params.comm, &trainer->scorers[set].pass_rounds, error));
    pgb_plan_memory(&trainer->plan);
    return PGB_OK;
}
