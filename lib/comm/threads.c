/* Runs ranks on a pool of threads. In a collective they read and write each other's buffers,
 * between two barriers. */
#include "comm/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/pool.h"

enum {
    /* A level of a tree has several barriers, and waking a thread takes longer than a small kernel.
     * So a rank polls this often, for about a millisecond, before it sleeps. */
    BARRIER_POLLS = 2000,
};

struct rank {
    struct pgb_team comm;
    struct pgb_thread_team *team;
    void *buffer; /* of the current collective */
    struct pgb_failure failure;
};

struct pgb_thread_team {
    uint32_t size;
    struct rank *ranks;
    struct pgb_pool *pool;
    pgb_rank_fn *work;
    void *context;
    atomic_bool has_failed;

    pthread_mutex_t lock;
    pthread_cond_t opened;
    atomic_uint arrived;
    atomic_uint barriers_passed;
};

static void barrier(struct pgb_thread_team *team)
{
    const unsigned passed = team->barriers_passed;
    if (++team->arrived == team->size) {
        team->arrived = 0;
        pthread_mutex_lock(&team->lock);
        team->barriers_passed++;
        pthread_cond_broadcast(&team->opened);
        pthread_mutex_unlock(&team->lock);
        return;
    }
    for (int poll = 0; poll < BARRIER_POLLS; poll++) {
        if (team->barriers_passed != passed)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&team->lock);
    while (team->barriers_passed == passed)
        pthread_cond_wait(&team->opened, &team->lock);
    pthread_mutex_unlock(&team->lock);
}

/* Each rank reduces an equal part of the values, and writes the result to all. */
static int reduce(void *context, uint64_t *values, size_t count, pgb_reduction how)
{
    struct rank *self = context;
    struct pgb_thread_team *team = self->team;
    const size_t own = pgb_comm_rank(&self->comm);
    const size_t first = count * own / team->size;
    const size_t end = count * (own + 1) / team->size;
    self->buffer = values;
    barrier(team);
    for (size_t step = 1; step < team->size; step++) {
        const uint64_t *other = team->ranks[(own + step) % team->size].buffer;
        for (size_t i = first; i < end; i++)
            values[i] = how == PGB_REDUCE_SUM ? values[i] + other[i] : pgb_max(values[i], other[i]);
    }
    for (size_t step = 1; step < team->size && first < end; step++)
        memcpy((uint64_t *)team->ranks[(own + step) % team->size].buffer + first, values + first,
               (end - first) * sizeof *values);
    barrier(team);
    return 0;
}

static int broadcast(void *context, void *bytes, size_t count, uint32_t root)
{
    struct rank *self = context;
    self->buffer = bytes;
    barrier(self->team);
    if (pgb_comm_rank(&self->comm) != root)
        memcpy(bytes, self->team->ranks[root].buffer, count);
    barrier(self->team);
    return 0;
}

pgb_status pgb_thread_team_create(uint32_t ranks, struct pgb_thread_team **team, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*team, 1, error));
    struct pgb_thread_team *made = *team;
    made->size = ranks;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->opened, NULL);
    PGB_TRY(PGB_NEW(made->ranks, ranks, error));
    for (uint32_t rank = 0; rank < ranks; rank++) {
        const pgb_collectives collectives = {.rank = rank,
                                             .processes = ranks,
                                             .context = &made->ranks[rank],
                                             .reduce = reduce,
                                             .broadcast = broadcast};
        made->ranks[rank] = (struct rank){
            .comm = {.collectives = collectives, .is_in_process = true}, .team = made};
    }
    return pgb_pool_create(ranks, &made->pool, error);
}

void pgb_thread_team_free(struct pgb_thread_team *team)
{
    if (!team)
        return;
    pgb_pool_free(team->pool);
    pthread_cond_destroy(&team->opened);
    pthread_mutex_destroy(&team->lock);
    free(team->ranks);
    free(team);
}

struct pgb_team *pgb_thread_comm(struct pgb_thread_team *team, uint32_t rank)
{
    return &team->ranks[rank].comm;
}

/* The status is shared, so a rank that fails does not leave the others waiting in a collective. */
static void run_rank(struct pgb_thread_team *team, uint32_t rank)
{
    struct pgb_failure *failure = &team->ranks[rank].failure;
    failure->status = team->work(team->context, rank, &failure->error);
    if (rank == 0 && failure->status != PGB_OK)
        team->has_failed = true;
    failure->status = pgb_team_settle(&team->ranks[rank].comm, failure->status, &failure->error);
}

/* The pool has a thread for each task, so all ranks run at once. Task 0 does nothing, because any
 * thread may take it, and rank 0 must run on the caller's. */
static void run_task(void *context, size_t task, unsigned worker)
{
    if (task > 0)
        run_rank(context, (uint32_t)task);
}

pgb_status pgb_thread_team_run(struct pgb_thread_team *team, pgb_rank_fn *work, void *context,
                               pgb_error *error)
{
    team->work = work;
    team->context = context;
    team->has_failed = false;
    for (uint32_t rank = 0; rank < team->size; rank++)
        team->ranks[rank].comm.failure.status = PGB_OK;
    pgb_pool_start(team->pool, team->size, run_task, team);
    run_rank(team, 0);
    pgb_pool_finish(team->pool);
    return pgb_report_failure(&team->ranks[0].failure, error);
}

int pgb_thread_team_has_failed(void *context)
{
    const struct pgb_thread_team *team = context;
    return team->has_failed;
}
