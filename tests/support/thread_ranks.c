/* Implements the collectives for ranks that are threads. Ranks that make different calls would
 * deadlock a real transport; here they abort. */
#include "thread_ranks.h"

#include <pthread.h>

struct world {
    uint32_t processes;
    rank_fn *work;
    const void *context;
    pthread_barrier_t barrier;
    struct slot {
        struct rank_context self;
        struct world *world;
        pthread_t thread;
        void *buffer;
        uint64_t call;
    } slots[MAX_RANKS];
};

static void rendezvous(struct slot *slot, void *buffer, uint64_t call)
{
    struct world *world = slot->world;
    slot->buffer = buffer;
    slot->call = call;
    pthread_barrier_wait(&world->barrier);
    if (call != world->slots[0].call)
        abort();
}

static int reduce(void *context, uint64_t *values, size_t count, pgb_reduction how)
{
    struct slot *slot = context;
    struct world *world = slot->world;
    rendezvous(slot, values, count << 8 | how);
    for (uint32_t rank = 1; slot == world->slots && rank < world->processes; rank++) {
        const uint64_t *other = world->slots[rank].buffer;
        for (size_t i = 0; i < count; i++)
            values[i] = how == PGB_REDUCE_SUM ? values[i] + other[i] : pgb_max(values[i], other[i]);
    }
    for (uint32_t rank = 1; slot == world->slots && rank < world->processes; rank++)
        memcpy(world->slots[rank].buffer, values, count * sizeof *values);
    pthread_barrier_wait(&world->barrier);
    return count * sizeof *values > PGB_MAX_MESSAGE_BYTES;
}

static int broadcast(void *context, void *bytes, size_t count, uint32_t root)
{
    struct slot *slot = context;
    rendezvous(slot, bytes, count << 8 | (2 + root));
    if (slot->self.rank != root)
        memcpy(bytes, slot->world->slots[root].buffer, count);
    pthread_barrier_wait(&slot->world->barrier);
    return count > PGB_MAX_MESSAGE_BYTES;
}

static int reduce_scatter(void *context, uint64_t *values, size_t count)
{
    struct slot *slot = context;
    const int result = reduce(context, values, count * slot->world->processes, PGB_REDUCE_SUM);
    memmove(values, values + slot->self.rank * count, count * sizeof *values);
    memset(values + count, 0xa5, (slot->world->processes - 1) * count * sizeof *values);
    return result;
}

static void *run_rank(void *argument)
{
    struct slot *slot = argument;
    struct rank_context *self = &slot->self;
    const pgb_collectives collectives = {
        sizeof collectives, self->rank,    slot->world->processes, slot, reduce,
        broadcast,          reduce_scatter};
    self->status = pgb_team_create(&collectives, &self->comm, &self->error);
    if (self->status == PGB_OK)
        self->status = pgb_team_settle(self->comm, slot->world->work(self, slot->world->context),
                                       &self->error);
    pgb_team_free(self->comm);
    return NULL;
}

pgb_status run_ranks(uint32_t processes, rank_fn *work, const void *context)
{
    struct world world = {.processes = processes, .work = work, .context = context};
    pthread_barrier_init(&world.barrier, NULL, processes);
    for (uint32_t rank = 0; rank < processes; rank++) {
        world.slots[rank] = (struct slot){.self.rank = rank, .world = &world};
        if (pthread_create(&world.slots[rank].thread, NULL, run_rank, &world.slots[rank]) != 0)
            abort();
    }
    for (uint32_t rank = 0; rank < processes; rank++)
        pthread_join(world.slots[rank].thread, NULL);
    pthread_barrier_destroy(&world.barrier);

    const struct rank_context *first = &world.slots[0].self;
    error = first->error;
    for (uint32_t rank = 1; rank < processes; rank++) {
        const struct rank_context *self = &world.slots[rank].self;
        if (self->status != first->status ||
            (self->status != PGB_OK && strcmp(self->error.message, first->error.message) != 0))
            return PGB_FAIL(&error, (pgb_status)-1, "process %u: '%s', but process 0: '%s'", rank,
                            self->error.message, first->error.message);
    }
    return first->status;
}
