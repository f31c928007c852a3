/* Spends a trainer's budgets, in the order that saves the most time for each byte. */
#include <inttypes.h>

#include "base/number.h"
#include "train/trainer.h"

_Static_assert((1 + PGB_MAX_VALIDATION_SETS) * (3 * PGB_PLANE_COUNT + 5) + 32 <= PGB_MAX_BUFFERS,
               "the plan has room for every stream's buffers, and for the other parts'");

static void list_buffers(void *job, struct pgb_plan *plan)
{
    struct pgb_trainer *trainer = job;
    pgb_stream_list(&trainer->data, plan);
    if (trainer->sampler.size > 0)
        pgb_sampler_list(&trainer->sampler, plan);
    pgb_routes_list(&trainer->routes, plan);
    pgb_grower_list(&trainer->grower, plan);

    for (size_t set = 0; set < trainer->scorer_count; set++)
        pgb_scorer_list(&trainer->scorers[set], plan);
}

/* The validation sets, which are usually small, and then the training data. */
static struct pgb_stream *stream_at(struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? &trainer->scorers[index].stream : &trainer->data;
}

/* Of what is spare, a validation set may take this part, and the training data all. */
static unsigned parts_for(const struct pgb_trainer *trainer, size_t index)
{
    return index < trainer->scorer_count ? 4 : 1;
}

static pgb_status fit_to_budgets(struct pgb_trainer *trainer, pgb_error *error)
{
    struct pgb_plan *plan = &trainer->plan;
    const size_t streams = trainer->scorer_count + 1;
    const char *hint = trainer->sampler.size > 0 ? ", or less with a lower --subsample" : "";
    PGB_TRY(pgb_plan_require(plan, PGB_ON_DEVICE, hint, error));

    /* Too few histograms multiply the passes, and short runs starve the link. */
    pgb_grower_widen(&trainer->grower, plan);
    for (size_t i = 0; i < streams; i++)
        pgb_stream_widen_slots(stream_at(trainer, i), plan);
    const bool may_sieve = trainer->backend->is_gpu && trainer->sampler.size > 0 &&
                           trainer->sampler.draw.most_score < PGB_UNBOUNDED_SCORE;
    if (may_sieve)
        pgb_plan_widen(plan, PGB_ON_DEVICE, &trainer->sampler.backlog.capacity,
                       PGB_MAX_BACKLOG_ROUNDS, 8);
    /* Spilled state crosses the link twice a pass, and a page once. */
    for (size_t i = 0; i < streams; i++) {
        struct pgb_stream *stream = stream_at(trainer, i);
        pgb_plan_widen(plan, PGB_ON_DEVICE, &stream->state_rows, stream->rows,
                       parts_for(trainer, i));
    }

    PGB_TRY(pgb_plan_require(plan, PGB_ON_HOST, ", or less with a larger --gpu-memory", error));
    for (size_t i = 0; i < streams; i++)
        pgb_feed_widen_reads(&stream_at(trainer, i)->feed, plan);
    for (size_t i = 0; i < streams; i++) {
        struct pgb_feed *feed = &stream_at(trainer, i)->feed;
        const uint64_t pages = feed->file->page_count;
        pgb_plan_widen(plan, PGB_ON_DEVICE, &feed->device_pages, pages, parts_for(trainer, i));
        if (trainer->backend->is_gpu)
            pgb_plan_widen(plan, PGB_ON_HOST, &feed->host_pages, pages - feed->device_pages,
                           parts_for(trainer, i));
    }
    /* Sieving saves nothing but traffic on the link. */
    if (trainer->data.feed.device_pages == trainer->data.feed.file->page_count)
        trainer->sampler.backlog.capacity = 0;
    return PGB_OK;
}

static void note_plan(const struct pgb_trainer *trainer)
{
    const struct pgb_log *log = &trainer->params.log;
    const struct pgb_plan *plan = &trainer->plan;
    const struct pgb_feed *feed = &trainer->data.feed;
    const struct pgb_short_text host = pgb_size_text(pgb_plan_bytes(plan, PGB_ON_HOST));
    const uint64_t from_disk = feed->file->page_count - feed->device_pages - feed->host_pages;
    pgb_note(log, "data: %" PRIu64 " rows x %u features; a tree sees %" PRIu64 " rows",
             trainer->data.rows, trainer->model.columns.feature_count, trainer->grower.rows);
    if (trainer->backend->is_gpu) {
        pgb_note(log, "memory: %s on the GPU, %s on the host",
                 pgb_size_text(pgb_plan_bytes(plan, PGB_ON_DEVICE)).text, host.text);
        pgb_note(log, "pages: %" PRIu64 " on the GPU, %" PRIu64 " on the host, %" PRIu64 " on disk",
                 feed->device_pages, feed->host_pages, from_disk);
    } else {
        pgb_note(log, "memory: %s", host.text);
        pgb_note(log, "pages: %" PRIu64 " in memory, %" PRIu64 " on disk", feed->device_pages,
                 from_disk);
    }
}

pgb_status pgb_trainer_take_memory(struct pgb_trainer *trainer, pgb_error *error)
{
    pgb_plan_start(&trainer->plan, trainer->backend, &trainer->params, list_buffers, trainer);
    PGB_TRY(fit_to_budgets(trainer, error));
    PGB_TRY(pgb_plan_allocate(&trainer->plan, error));
    note_plan(trainer);
    return PGB_OK;
}
