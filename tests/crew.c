/* See crew.h. Processes that disagree on a call would deadlock a real transport; here they abort.
 */
#include "crew.h"

#include <pthread.h>

struct crew {
    uint32_t processes;
    hand_fn *work;
    const void *context;
    pthread_barrier_t barrier;
    struct seat {
        struct hand hand;
        struct crew *crew;
        pthread_t thread;
        void *buffer;
        uint64_t call;
    } seats[MOST_HANDS];
};

static void meet(struct seat *seat, void *buffer, uint64_t call)
{
    struct crew *crew = seat->crew;
    seat->buffer = buffer;
    seat->call = call;
    pthread_barrier_wait(&crew->barrier);
    if (call != crew->seats[0].call)
        abort();
}

static int reduce(void *context, uint64_t *values, size_t count, pgb_reduction how)
{
    struct seat *seat = context;
    struct crew *crew = seat->crew;
    meet(seat, values, count << 8 | how);
    for (uint32_t rank = 1; seat == crew->seats && rank < crew->processes; rank++) {
        const uint64_t *other = crew->seats[rank].buffer;
        for (size_t i = 0; i < count; i++)
            values[i] = how == PGB_REDUCE_SUM ? values[i] + other[i] : pgb_max(values[i], other[i]);
    }
    for (uint32_t rank = 1; seat == crew->seats && rank < crew->processes; rank++)
        memcpy(crew->seats[rank].buffer, values, count * sizeof *values);
    pthread_barrier_wait(&crew->barrier);
    return count * sizeof *values > PGB_MAX_MESSAGE_BYTES;
}

static int broadcast(void *context, void *bytes, size_t count, uint32_t root)
{
    struct seat *seat = context;
    meet(seat, bytes, count << 8 | (2 + root));
    if (seat->hand.rank != root)
        memcpy(bytes, seat->crew->seats[root].buffer, count);
    pthread_barrier_wait(&seat->crew->barrier);
    return count > PGB_MAX_MESSAGE_BYTES;
}

static void *take_part(void *argument)
{
    struct seat *seat = argument;
    struct hand *hand = &seat->hand;
    const pgb_collectives collectives = {
        sizeof collectives, hand->rank, seat->crew->processes, seat, reduce, broadcast};
    hand->status = pgb_team_create(&collectives, &hand->team, &hand->error);
    if (hand->status == PGB_OK)
        hand->status =
            pgb_team_settle(hand->team, seat->crew->work(hand, seat->crew->context), &hand->error);
    pgb_team_free(hand->team);
    return NULL;
}

pgb_status run_crew(uint32_t processes, hand_fn *work, const void *context)
{
    struct crew crew = {.processes = processes, .work = work, .context = context};
    pthread_barrier_init(&crew.barrier, NULL, processes);
    for (uint32_t rank = 0; rank < processes; rank++) {
        crew.seats[rank] = (struct seat){.hand.rank = rank, .crew = &crew};
        if (pthread_create(&crew.seats[rank].thread, NULL, take_part, &crew.seats[rank]) != 0)
            abort();
    }
    for (uint32_t rank = 0; rank < processes; rank++)
        pthread_join(crew.seats[rank].thread, NULL);
    pthread_barrier_destroy(&crew.barrier);

    const struct hand *first = &crew.seats[0].hand;
    error = first->error;
    for (uint32_t rank = 1; rank < processes; rank++) {
        const struct hand *hand = &crew.seats[rank].hand;
        if (hand->status != first->status ||
            (hand->status != PGB_OK && strcmp(hand->error.message, first->error.message) != 0))
            return PGB_FAIL(&error, (pgb_status)-1, "process %u: '%s', but process 0: '%s'", rank,
                            hand->error.message, first->error.message);
    }
    return first->status;
}
