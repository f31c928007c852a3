/* The backlog of trees. */
#include "train/backlog.h"

/* Scattered rows cross the link more slowly, so a sieve must stop a quarter of them to pay. */
static const uint64_t LEAST_STOPPED = UINT64_MAX / 4;

void pgb_backlog_list(struct pgb_backlog *backlog, struct pgb_plan *plan)
{
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "backlog", backlog->routes,
                   backlog->capacity * backlog->routes_a_round * backlog->span);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, "backlog", backlog->sieves, backlog->capacity);
}

struct pgb_update pgb_backlog_defer(struct pgb_backlog *backlog, struct pgb_backend *backend,
                                    const struct pgb_update *round, struct pgb_sieve sieve)
{
    if (backlog->capacity == 0 || round->rounds == 0)
        return *round;
    const size_t place = backlog->rounds++;
    if (backlog->rounds == backlog->capacity || sieve.stopped < LEAST_STOPPED)
        sieve.stopped = 0;
    backend->ops.copy(backend, PGB_COMPUTE,
                      backlog->routes + place * backlog->routes_a_round * backlog->span,
                      round->routing.routes,
                      (uint64_t)round->routes_a_round * backlog->span * sizeof *backlog->routes);
    pgb_device_send(backend, backlog->sieves + place, &sieve, sizeof sieve);

    struct pgb_update update = *round;
    update.rounds = backlog->rounds;
    update.routes_a_round = backlog->routes_a_round;
    update.routing.routes = backlog->routes;
    update.sieve = sieve;
    update.earlier_count = (uint32_t)place;
    update.earlier = backlog->sieves;
    if (sieve.stopped == 0)
        backlog->rounds = 0;
    return update;
}

struct pgb_update pgb_backlog_settle(struct pgb_backlog *backlog, const struct pgb_update *deferred)
{
    struct pgb_update update = *deferred;
    update.sieve.stopped = 0;
    update.earlier_count = update.rounds;
    backlog->rounds = 0;
    return update;
}
