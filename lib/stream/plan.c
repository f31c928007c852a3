/* Fits a job's buffer sizes to the memory budgets, and allocates the buffers from arenas. */
#include "stream/plan.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/number.h"
#include "base/system.h"

void pgb_plan_start(struct pgb_plan *plan, struct pgb_backend *backend,
                    const struct pgb_params *params, pgb_declare_buffers_fn *declare_buffers,
                    void *job)
{
    plan->backend = backend;
    plan->declare_buffers = declare_buffers;
    plan->job = job;
    plan->log = params->log;
    plan->gpu_budget = pgb_device_budget(backend, params);
    plan->gpu_sharers = params->gpu_sharers;
    plan->host_sharers = params->host_sharers;
    plan->gpu_budget_given = params->gpu_memory > 0;
    plan->host_budget = pgb_params_host_budget(params);
    plan->scratch_in_memory = pgb_scratch_is_in_memory(params->text.scratch);
}

void pgb_plan_add(struct pgb_plan *plan, enum pgb_tier tier, const char *name, uint64_t bytes,
                  void *owner)
{
    enum {
        DEVICE_ALIGNMENT = 256
    };
    if (bytes == 0)
        return;
    plan->buffers[plan->buffer_count++] = (struct pgb_buffer){
        .name = name,
        .subject = plan->subject,
        .tier = tier,
        .bytes = pgb_round_up(bytes, tier == PGB_ON_DEVICE ? DEVICE_ALIGNMENT : PGB_SECTOR_BYTES),
        .owner = owner,
    };
}

static void redeclare(struct pgb_plan *plan)
{
    plan->buffer_count = 0;
    plan->declare_buffers(plan->job, plan);
}

enum pgb_tier pgb_plan_budget_tier(const struct pgb_plan *plan, enum pgb_tier tier)
{
    const bool apart = (tier == PGB_ON_SCRATCH && !plan->scratch_in_memory) ||
                       (tier == PGB_ON_DEVICE && plan->backend->is_gpu);
    return apart ? tier : PGB_ON_HOST;
}

uint64_t pgb_plan_bytes(const struct pgb_plan *plan, enum pgb_tier tier)
{
    const enum pgb_tier budget_tier =
        tier == PGB_ON_SCRATCH ? tier : pgb_plan_budget_tier(plan, tier);
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (pgb_plan_budget_tier(plan, plan->buffers[i].tier) == budget_tier)
            bytes += plan->buffers[i].bytes;
    return bytes;
}

struct pgb_memory pgb_plan_memory(struct pgb_plan *plan)
{
    redeclare(plan);
    return (struct pgb_memory){
        .gpu_bytes = plan->backend->is_gpu ? pgb_plan_bytes(plan, PGB_ON_DEVICE) : 0,
        .host_bytes = pgb_plan_bytes(plan, PGB_ON_HOST),
    };
}

static bool counts_scratch(const struct pgb_plan *plan)
{
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].tier == PGB_ON_SCRATCH)
            return plan->scratch_in_memory;
    return false;
}

pgb_status pgb_plan_check_budgets(const struct pgb_plan *plan, struct pgb_memory least,
                                  pgb_error *error)
{
    const bool gpu = least.gpu_bytes > plan->gpu_budget;
    const bool host = least.host_bytes > plan->host_budget;
    const char *scratch =
        host && counts_scratch(plan)
            ? ", or less if @{scratch} names a folder on a disk, and not in memory"
            : "";
    if (gpu && !plan->gpu_budget_given)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "this job needs %" PRIu64 " bytes on %s, which has %" PRIu64
                        " free; stop other programs that use it, or pass @{device=cpu}",
                        least.gpu_bytes, plan->backend->name, plan->backend->free_bytes);
    const struct pgb_memory given =
        pgb_whole_budgets(plan, (struct pgb_memory){plan->gpu_budget, plan->host_budget});
    least = pgb_whole_budgets(plan, least);
    if (gpu && host)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "both budgets are too small for this job; the smallest that work are "
                        "@{gpu_memory=%s} @{host_memory=%s}%s",
                        pgb_size_text(least.gpu_bytes).text, pgb_size_text(least.host_bytes).text,
                        scratch);
    if (gpu || host)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a %s budget of %s is too small for this job; the smallest that works is "
                        "@{%s_memory=%s}%s",
                        gpu ? "GPU" : "host",
                        pgb_size_text(gpu ? given.gpu_bytes : given.host_bytes).text,
                        gpu ? "gpu" : "host",
                        pgb_size_text(gpu ? least.gpu_bytes : least.host_bytes).text, scratch);
    return PGB_OK;
}

/* Returns the job's current memory use plus 1/`parts` of what each budget has left. */
static struct pgb_memory ceiling_for(struct pgb_plan *plan, unsigned parts)
{
    struct pgb_memory ceiling = pgb_plan_memory(plan);
    ceiling.gpu_bytes += (plan->gpu_budget - ceiling.gpu_bytes) / parts;
    ceiling.host_bytes += (plan->host_budget - ceiling.host_bytes) / parts;
    return ceiling;
}

/* Sets `*size` to `value` if the job then fits under `ceiling`. Returns whether it did. */
static bool try_size(struct pgb_plan *plan, uint64_t *size, uint64_t value,
                     struct pgb_memory ceiling)
{
    const uint64_t before = *size;
    *size = value;
    const struct pgb_memory used = pgb_plan_memory(plan);
    const bool fits = used.gpu_bytes <= ceiling.gpu_bytes && used.host_bytes <= ceiling.host_bytes;
    if (!fits)
        *size = before;
    return fits;
}

void pgb_plan_grow(struct pgb_plan *plan, uint64_t *size, uint64_t wanted, unsigned parts)
{
    const struct pgb_memory ceiling = ceiling_for(plan, parts);
    /* Bisect, but try `wanted` first: caching everything removes the need for transfer buffers, so
     * the full size may fit where a smaller one does not. */
    for (uint64_t trial = wanted, too_much = wanted + 1; trial > *size;
         trial = *size + (too_much - *size) / 2)
        if (!try_size(plan, size, trial, ceiling))
            too_much = trial;
    redeclare(plan);
}

bool pgb_plan_try_grow(struct pgb_plan *plan, uint64_t *size, uint64_t wanted, unsigned parts)
{
    const bool fits = try_size(plan, size, wanted, ceiling_for(plan, parts));
    redeclare(plan);
    return fits;
}

bool pgb_plan_pin(struct pgb_plan *plan, void *host, uint64_t bytes)
{
    pgb_error why;
    if (plan->backend->ops.pin(plan->backend, host, bytes, &why) == PGB_OK)
        return true;
    if (!plan->pinning_failed)
        pgb_note(&plan->log, "%s, so some copies to the GPU will be slower", why.message);
    plan->pinning_failed = true;
    return false;
}

/* Pins buffers one by one, after pinning the whole arena failed. The smallest go first, so that the
 * prefetch buffers, which every page from disk passes through, come before spilled rows. */
static void pin_what_fits(struct pgb_plan *plan)
{
    for (;;) {
        struct pgb_buffer *smallest = NULL;
        for (struct pgb_buffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
             buffer++)
            if (buffer->tier == PGB_PINNED && buffer->owner && !buffer->pinned &&
                (!smallest || buffer->bytes < smallest->bytes))
                smallest = buffer;
        if (!smallest)
            return;
        void *start = NULL;
        memcpy(&start, smallest->owner, sizeof start);
        if (!pgb_plan_pin(plan, start, smallest->bytes))
            return;
        smallest->pinned = start;
    }
}

static pgb_status allocate_arena(struct pgb_plan *plan, struct pgb_buffer *first, uint64_t bytes,
                                 pgb_error *error)
{
    struct pgb_backend *backend = plan->backend;
    if (first->tier == PGB_ON_DEVICE)
        return backend->ops.allocate(backend, bytes, &first->allocation, error);
    void *memory = NULL;
    PGB_TRY(pgb_system_allocate(bytes, &memory, error));
    first->allocation = memory;
    if (first->tier == PGB_PINNED && pgb_plan_pin(plan, memory, bytes))
        first->pinned = memory;
    return PGB_OK;
}

static pgb_status allocate_tier(struct pgb_plan *plan, enum pgb_tier tier, pgb_error *error)
{
    struct pgb_buffer *const end = plan->buffers + plan->buffer_count;
    uint64_t arena_bytes = 0;
    for (const struct pgb_buffer *buffer = plan->buffers; buffer < end; buffer++)
        arena_bytes += buffer->tier == tier && buffer->owner ? buffer->bytes : 0;

    const bool apart = plan->backend->guards_buffers;
    uint8_t *next = NULL;
    for (struct pgb_buffer *buffer = plan->buffers; buffer < end; buffer++) {
        if (buffer->tier != tier || !buffer->owner)
            continue;
        if (!next || apart) {
            PGB_TRY(allocate_arena(plan, buffer, apart ? buffer->bytes : arena_bytes, error));
            next = buffer->allocation;
        }
        memcpy(buffer->owner, &next, sizeof next);
        next += buffer->bytes;
    }
    return PGB_OK;
}

pgb_status pgb_plan_allocate(struct pgb_plan *plan, pgb_error *error)
{
    redeclare(plan);
    for (enum pgb_tier tier = 0; tier < PGB_ON_SCRATCH; tier++)
        PGB_TRY(allocate_tier(plan, tier, error));
    if (plan->pinning_failed)
        pin_what_fits(plan);
    return PGB_OK;
}

void pgb_plan_close(struct pgb_plan *plan)
{
    struct pgb_backend *backend = plan->backend;
    if (backend)
        pgb_device_drain(backend, NULL);
    for (size_t i = 0; backend && i < plan->buffer_count; i++)
        if (plan->buffers[i].pinned)
            backend->ops.unpin(backend, plan->buffers[i].pinned);
    for (size_t i = 0; backend && i < plan->buffer_count; i++) {
        const struct pgb_buffer *buffer = &plan->buffers[i];
        if (buffer->allocation && buffer->tier == PGB_ON_DEVICE)
            backend->ops.release(backend, buffer->allocation);
        else
            free(buffer->allocation);
    }
    plan->buffer_count = 0;
}
