/* The memory plan: every buffer of a job, by name, before any is taken.
 *
 * A job describes itself with one function that lists its buffers for the present value of its
 * knobs. The planner calls that function as often as it likes, turns the knobs up as far as the
 * budgets allow, and then allocates exactly the last list, one arena a tier. */
#ifndef PGB_STREAM_PLAN_H
#define PGB_STREAM_PLAN_H

#include "backend/device.h"

enum pgb_tier {
    PGB_ON_DEVICE,
    PGB_PINNED, /* host memory that the device copies from and to */
    PGB_ON_HOST,
    PGB_ON_SCRATCH, /* is not allocated here, and has no budget unless scratch is in memory */
    PGB_TIER_COUNT,
};

enum {
    PGB_MAX_BUFFERS = 500
};

struct pgb_buffer {
    const char *name;
    const char *subject; /* the validation set that it serves, or NULL */
    enum pgb_tier tier;
    uint64_t bytes;
    void *owner; /* the address of the pointer that will point at it, or NULL if held elsewhere */
    void *allocation; /* an arena that starts with this buffer */
    void *pinned;     /* the start of what was pinned for it, or for its whole arena */
};

struct pgb_memory {
    uint64_t gpu_bytes;
    uint64_t host_bytes;
};

struct pgb_plan;
typedef void pgb_list_fn(void *job, struct pgb_plan *plan);

struct pgb_plan {
    struct pgb_backend *backend;
    pgb_list_fn *list;
    void *job;
    uint64_t gpu_budget;
    uint64_t host_budget;
    bool gpu_budget_given;
    bool scratch_in_memory;
    bool pinning_failed; /* so no kernel may read host memory */
    struct pgb_log log;
    const char *subject; /* of the buffers that are being listed */
    struct pgb_buffer buffers[PGB_MAX_BUFFERS];
    size_t buffer_count;
};

void pgb_plan_start(struct pgb_plan *plan, struct pgb_backend *backend,
                    const struct pgb_params *params, pgb_list_fn *list, void *job);

/* For the listing function. */
void pgb_plan_add(struct pgb_plan *plan, enum pgb_tier tier, const char *name, uint64_t bytes,
                  void *owner);
#define PGB_PLAN_ARRAY(plan, tier, name, pointer, count)                                           \
    pgb_plan_add(plan, tier, name, (uint64_t)(count) * sizeof *(pointer), &(pointer))

/* Lists the job as it stands, and gives what that takes of each budget. */
struct pgb_memory pgb_plan_memory(struct pgb_plan *plan);

/* The tier whose budget `tier` counts against. On a CPU, all memory is the host's. */
enum pgb_tier pgb_plan_home(const struct pgb_plan *plan, enum pgb_tier tier);

/* The bytes of the last list that share `tier`'s home. For PGB_ON_SCRATCH, those on a disk. */
uint64_t pgb_plan_bytes(const struct pgb_plan *plan, enum pgb_tier tier);

/* Refuses, naming the smallest budgets that work, if either is below `least`. */
pgb_status pgb_plan_require(const struct pgb_plan *plan, struct pgb_memory least, pgb_error *error);

/* Turns a knob up towards `wanted`, spending at most one part in `parts` of what either budget has
 * to spare. */
void pgb_plan_widen(struct pgb_plan *plan, uint64_t *knob, uint64_t wanted, unsigned parts);

/* The same, but all the way or not at all. */
bool pgb_plan_try(struct pgb_plan *plan, uint64_t *knob, uint64_t wanted, unsigned parts);

/* Gives whether the memory could be pinned. If not it can still be copied, but more slowly: the
 * driver stages it through pinned buffers of its own. */
bool pgb_plan_pin(struct pgb_plan *plan, void *host, uint64_t bytes);

pgb_status pgb_plan_allocate(struct pgb_plan *plan, pgb_error *error);
void pgb_plan_close(struct pgb_plan *plan);

#endif
