/* The memory plan: every buffer of a job is declared, by name, before any is allocated.
 *
 * A job supplies a function that declares its buffers for the current values of its tunable sizes.
 * The planner calls it repeatedly while it grows those sizes to fill the GPU and host budgets, and
 * then allocates exactly the last declared buffers, from one arena per memory tier. */
#ifndef PGB_STREAM_PLAN_H
#define PGB_STREAM_PLAN_H

#include "backend/device.h"

enum pgb_tier {
    PGB_ON_DEVICE,
    PGB_PINNED, /* page-locked host memory, for transfers to and from the device */
    PGB_ON_HOST,
    PGB_ON_SCRATCH, /* a scratch file: never allocated here, and budgeted only if it is in RAM */
    PGB_TIER_COUNT,
};

enum {
    PGB_MAX_BUFFERS = 704
};

struct pgb_buffer {
    const char *name;
    const char *subject; /* name of the validation set that the buffer belongs to, or NULL */
    enum pgb_tier tier;
    uint64_t bytes;
    void *owner; /* address of the pointer to set on allocation; NULL to only count the bytes */
    void *allocation; /* the arena to free, if this buffer is the first in one */
    void *pinned;     /* the address to unpin, if this buffer starts a pinned range */
};

struct pgb_memory {
    uint64_t gpu_bytes;
    uint64_t host_bytes;
};

struct pgb_plan;
typedef void pgb_declare_buffers_fn(void *job, struct pgb_plan *plan);

struct pgb_plan {
    struct pgb_backend *backend;
    pgb_declare_buffers_fn *declare_buffers;
    void *job;
    uint64_t gpu_budget;
    uint64_t host_budget;
    uint32_t gpu_sharers; /* each budget is one of so many equal shares of the user's */
    uint32_t host_sharers;
    bool gpu_budget_given;
    bool scratch_in_memory;
    bool pinning_failed; /* some host memory could not be pinned */
    struct pgb_log log;
    const char *subject; /* copied to each buffer that is declared while it is set */
    struct pgb_buffer buffers[PGB_MAX_BUFFERS];
    size_t buffer_count;
};

void pgb_plan_start(struct pgb_plan *plan, struct pgb_backend *backend,
                    const struct pgb_params *params, pgb_declare_buffers_fn *declare_buffers,
                    void *job);

/* Declares a buffer. pgb_plan_allocate will store its address in the pointer at `owner`. */
void pgb_plan_add(struct pgb_plan *plan, enum pgb_tier tier, const char *name, uint64_t bytes,
                  void *owner);
#define PGB_PLAN_ARRAY(plan, tier, name, pointer, count)                                           \
    pgb_plan_add(plan, tier, name, (uint64_t)(count) * sizeof *(pointer), &(pointer))

/* Declares the job's buffers at their current sizes, and returns the GPU and host memory needed. */
struct pgb_memory pgb_plan_memory(struct pgb_plan *plan);

/* Returns the tier whose budget pays for `tier`. On the CPU, device memory is host memory. */
enum pgb_tier pgb_plan_budget_tier(const struct pgb_plan *plan, enum pgb_tier tier);

/* Returns the declared bytes that share `tier`'s budget; for PGB_ON_SCRATCH, the bytes on disk. */
uint64_t pgb_plan_bytes(const struct pgb_plan *plan, enum pgb_tier tier);

/* Returns the user's budgets that give each of the job's devices `share`. */
static inline struct pgb_memory pgb_whole_budgets(const struct pgb_plan *plan,
                                                  struct pgb_memory share)
{
    return (struct pgb_memory){share.gpu_bytes * plan->gpu_sharers,
                               share.host_bytes * plan->host_sharers};
}

/* Fails if either budget is below `least`, with a message that gives the smallest that work. */
pgb_status pgb_plan_check_budgets(const struct pgb_plan *plan, struct pgb_memory least,
                                  pgb_error *error);

/* Increases the tunable `*size` towards `wanted`, using at most 1/`parts` of the memory that is
 * left in each budget. */
void pgb_plan_grow(struct pgb_plan *plan, uint64_t *size, uint64_t wanted, unsigned parts);

/* Sets `*size` to `wanted` and returns true, if that takes at most 1/`parts` of the memory left. */
bool pgb_plan_try_grow(struct pgb_plan *plan, uint64_t *size, uint64_t wanted, unsigned parts);

/* Pins host memory and returns whether that worked. Unpinned memory can still be copied, but more
 * slowly, because the driver stages it through its own pinned buffers. */
bool pgb_plan_pin(struct pgb_plan *plan, void *host, uint64_t bytes);

pgb_status pgb_plan_allocate(struct pgb_plan *plan, pgb_error *error);
void pgb_plan_close(struct pgb_plan *plan);

#endif
