/* Queues for the CPU that run late and in a random legal order, as a GPU's may, so that a missing
 * fence fails without a GPU. Only copies are deferred, so a test must do all its work with them. */
#include "rig.h"

enum {
    QUEUE_LENGTH = 4096
};

/* The first `count` operations of a queue. */
struct prefix {
    enum pgb_queue queue;
    uint64_t count;
};

/* A copy, or with no bytes a wait. */
struct operation {
    void *to;
    const void *from;
    uint64_t bytes;
    struct prefix awaited;
};

static struct {
    struct operation operations[QUEUE_LENGTH];
    uint64_t enqueued;
    uint64_t done;
} queues[PGB_QUEUE_COUNT];
static struct prefix fences[PGB_FENCE_COUNT];
static uint64_t seed;

/* NOLINTNEXTLINE(misc-no-recursion): a wait runs the queue that it waits for. */
static void run(struct prefix prefix)
{
    while (queues[prefix.queue].done < prefix.count) {
        const struct operation next =
            queues[prefix.queue].operations[queues[prefix.queue].done++ % QUEUE_LENGTH];
        if (next.bytes > 0)
            memcpy(next.to, next.from, next.bytes);
        else
            run(next.awaited);
    }
}

static struct prefix all_of(enum pgb_queue queue)
{
    return (struct prefix){queue, queues[queue].enqueued};
}

static void enqueue(enum pgb_queue queue, struct operation operation)
{
    ck_assert_uint_lt(queues[queue].enqueued - queues[queue].done, QUEUE_LENGTH);
    queues[queue].operations[queues[queue].enqueued++ % QUEUE_LENGTH] = operation;
    if (random_below(&seed, 24) == 0)
        run(all_of(random_below(&seed, PGB_QUEUE_COUNT)));
}

static void copy(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes)
{
    enqueue(queue, (struct operation){.to = to, .from = from, .bytes = bytes});
}

static void signal_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    fences[fence] = all_of(queue);
}

static void await_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    enqueue(queue, (struct operation){.awaited = fences[fence]});
}

static pgb_status finish(struct pgb_backend *self, enum pgb_queue queue, pgb_error *unused)
{
    run(all_of(queue));
    return PGB_OK;
}

void defer_queues(struct pgb_backend *backend)
{
    backend->host_can_address = false; /* copies come after the release that would poison them */
    backend->ops.copy = copy;
    backend->ops.signal = signal_fence;
    backend->ops.await = await_fence;
    backend->ops.finish = finish;
}
