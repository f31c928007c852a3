/* Queues for the CPU that run late and in a random legal order, as a GPU's may, so that a missing
 * fence fails without a GPU. An operation keeps its arguments by value, as a launch does.
 * FAULT_DEVICE strikes them as it does a GPU: the failure sticks, and no work starts after it. */
#include "faults.h"
#include "support.h"

enum {
    QUEUE_LENGTH = 512,
    MOST_ALLOCATIONS = PGB_MAX_BUFFERS,
};

/* The first `count` operations of a queue. */
struct prefix {
    enum pgb_queue queue;
    uint64_t count;
};

struct operation {
    void (*perform)(const struct operation *it); /* or NULL, to wait */
    struct prefix awaited;

    void *to;
    const void *from;
    void *own_copy; /* of a source that its owner may reuse at once */
    uint64_t number;
    uint32_t small_number;
    struct pgb_rows rows, room;
    struct pgb_sieve sieve;
    struct pgb_routing tree;
    struct pgb_update update;
    struct pgb_quantizer quantizer;
    struct pgb_scoring scoring;
    struct pgb_tally tally;
    struct pgb_ranking ranking;
    struct pgb_draw draw;
    struct pgb_histograms histograms;
    struct pgb_split_job job;
    struct pgb_forest forest;
};

static struct {
    struct operation operations[QUEUE_LENGTH];
    uint64_t enqueued;
    uint64_t done;
} queues[PGB_QUEUE_COUNT];
static struct prefix fences[PGB_FENCE_COUNT];
static uint64_t seed;
static bool has_failed;

/* The host's fresh pages are zero, and a GPU's need not be. */
static const uint8_t JUNK[] = {0xa5, 0xa5, 0xa5, 0xa5};

static struct pgb_backend *cpu;
static struct pgb_backend_ops real;
static struct {
    uintptr_t start, end;
} allocations[MOST_ALLOCATIONS];
static size_t allocation_count;

/* NOLINTNEXTLINE(misc-no-recursion): a wait runs the queue that it waits for. */
static void run(struct prefix prefix)
{
    while (queues[prefix.queue].done < prefix.count) {
        const struct operation *next =
            &queues[prefix.queue].operations[queues[prefix.queue].done++ % QUEUE_LENGTH];
        if (next->perform)
            next->perform(next);
        else
            run(next->awaited);
        free(next->own_copy);
    }
}

static struct prefix all_of(enum pgb_queue queue)
{
    return (struct prefix){queue, queues[queue].enqueued};
}

/* Counts a call of the device, and says whether it is the one that fails. */
static bool is_struck(void)
{
    const bool struck = strikes(FAULT_DEVICE);
    has_failed |= struck;
    return struck;
}

static pgb_status refuse(pgb_error *why)
{
    return PGB_FAIL(why, PGB_ERROR_DEVICE, "the device failed: unknown error");
}

static void enqueue(enum pgb_queue queue, struct operation operation)
{
    if (queues[queue].enqueued - queues[queue].done == QUEUE_LENGTH)
        run(all_of(queue));
    queues[queue].operations[queues[queue].enqueued++ % QUEUE_LENGTH] = operation;
    if (random_below(&seed, 24) == 0)
        run(all_of(random_below(&seed, PGB_QUEUE_COUNT)));
}

static pgb_status allocate(struct pgb_backend *self, uint64_t bytes, void **memory, pgb_error *why)
{
    if (strikes(FAULT_DEVICE))
        return refuse(why);
    PGB_TRY(real.allocate(self, bytes, memory, why));
    memset(*memory, JUNK[0], bytes);
    ck_assert_uint_lt(allocation_count, MOST_ALLOCATIONS);
    allocations[allocation_count].start = (uintptr_t)*memory;
    allocations[allocation_count++].end = (uintptr_t)*memory + bytes;
    return PGB_OK;
}

static void release(struct pgb_backend *self, void *memory)
{
    for (enum pgb_queue queue = 0; queue < PGB_QUEUE_COUNT; queue++)
        run(all_of(queue));
    for (size_t i = 0; i < allocation_count; i++)
        if (allocations[i].start == (uintptr_t)memory)
            allocations[i] = allocations[--allocation_count];
    real.release(self, memory);
}

static pgb_status pin(struct pgb_backend *self, void *host, uint64_t bytes, pgb_error *why)
{
    return strikes(FAULT_DEVICE) ? refuse(why) : PGB_OK;
}

static bool is_on_device(const void *memory)
{
    for (size_t i = 0; i < allocation_count; i++)
        if ((uintptr_t)memory >= allocations[i].start && (uintptr_t)memory < allocations[i].end)
            return true;
    return false;
}

/* As compute-sanitizer's initcheck does, it refuses to copy what nothing has written. */
static void perform_copy(const struct operation *it)
{
    if (!has_failed && is_on_device(it->from) && memmem(it->from, it->number, JUNK, sizeof JUNK))
        ck_abort_msg("a copy of %zu bytes from the device has junk in it", (size_t)it->number);
    memcpy(it->to, it->own_copy ? it->own_copy : it->from, it->number);
}

/* Uploads come from pinned memory, and what is sent in order with computing does not. */
static void copy(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes)
{
    if (is_struck() || has_failed)
        return;
    struct operation operation = {perform_copy, .to = to, .from = from, .number = bytes};
    if (queue == PGB_COMPUTE && !is_on_device(from))
        operation.own_copy = memcpy(malloc(bytes), from, bytes);
    enqueue(queue, operation);
}

static void signal_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    if (!is_struck())
        fences[fence] = all_of(queue);
}

static void await_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    if (!is_struck())
        enqueue(queue, (struct operation){.awaited = fences[fence]});
}

static pgb_status finish(struct pgb_backend *self, enum pgb_queue queue, pgb_error *why)
{
    run(all_of(queue));
    return is_struck() || has_failed ? refuse(why) : PGB_OK;
}

/* Each kernel: its name, its queue, its parameters, the fields that keep them, and its call. */
// clang-format off
#define KERNELS(X) \
    X(upload_sieved, PGB_UPLOAD, (const struct pgb_rows *a, const uint8_t *b, struct pgb_sieve c), \
      (.rows = *a, .from = b, .sieve = c), (&it->rows, it->from, it->sieve)) \
    X(zero, PGB_COMPUTE, (void *a, uint64_t b), (.to = a, .number = b), (it->to, it->number)) \
    X(update, PGB_COMPUTE, (const struct pgb_rows *a, const struct pgb_update *b), \
      (.rows = *a, .update = *b), (&it->rows, &it->update)) \
    X(quantize, PGB_COMPUTE, \
      (const struct pgb_rows *a, const struct pgb_quantizer *b, struct pgb_magnitudes *c), \
      (.rows = *a, .quantizer = *b, .to = c), (&it->rows, &it->quantizer, it->to)) \
    X(score, PGB_COMPUTE, (const struct pgb_rows *a, const struct pgb_scoring *b, uint64_t *c), \
      (.rows = *a, .scoring = *b, .to = c), (&it->rows, &it->scoring, it->to)) \
    X(tally, PGB_COMPUTE, (const struct pgb_rows *a, const struct pgb_tally *b, uint64_t *c), \
      (.rows = *a, .tally = *b, .to = c), (&it->rows, &it->tally, it->to)) \
    X(rank, PGB_COMPUTE, (const struct pgb_rows *a, const struct pgb_ranking *b), \
      (.rows = *a, .ranking = *b), (&it->rows, &it->ranking)) \
    X(prioritize, PGB_COMPUTE, (const struct pgb_rows *a, const struct pgb_draw *b), \
      (.rows = *a, .draw = *b), (&it->rows, &it->draw)) \
    X(reweigh, PGB_COMPUTE, \
      (const struct pgb_rows *a, const struct pgb_draw *b, uint64_t c[PGB_FACTOR_COUNTERS]), \
      (.rows = *a, .draw = *b, .to = c), (&it->rows, &it->draw, it->to)) \
    X(offer, PGB_COMPUTE, \
      (const struct pgb_rows *a, const struct pgb_draw *b, const struct pgb_rows *c, uint32_t *d), \
      (.rows = *a, .draw = *b, .room = *c, .to = d), (&it->rows, &it->draw, &it->room, it->to)) \
    X(count_digits, PGB_COMPUTE, \
      (const struct pgb_rows *a, uint64_t b, uint32_t c, uint64_t d[PGB_DIGIT_VALUES]), \
      (.rows = *a, .number = b, .small_number = c, .to = d), \
      (&it->rows, it->number, it->small_number, it->to)) \
    X(evict, PGB_COMPUTE, (const struct pgb_rows *a, uint64_t b, uint32_t c, uint32_t *d), \
      (.rows = *a, .number = b, .small_number = c, .to = d), \
      (&it->rows, it->number, it->small_number, it->to)) \
    X(clear_builds, PGB_COMPUTE, (const struct pgb_histograms *a), (.histograms = *a), \
      (&it->histograms)) \
    X(accumulate, PGB_COMPUTE, \
      (const struct pgb_histograms *a, const struct pgb_rows *b, struct pgb_routing c), \
      (.histograms = *a, .rows = *b, .tree = c), (&it->histograms, &it->rows, it->tree)) \
    X(derive_siblings, PGB_COMPUTE, (const struct pgb_histograms *a), (.histograms = *a), \
      (&it->histograms)) \
    X(find_splits, PGB_COMPUTE, (const struct pgb_histograms *a, const struct pgb_split_job *b), \
      (.histograms = *a, .job = *b), (&it->histograms, &it->job)) \
    X(explain, PGB_COMPUTE, (const struct pgb_forest *a, const float *b, uint32_t c, float *d), \
      (.forest = *a, .from = b, .small_number = c, .to = d), \
      (&it->forest, it->from, it->small_number, it->to)) \
    X(predict, PGB_COMPUTE, (const struct pgb_forest *a, const float *b, uint32_t c, float *d), \
      (.forest = *a, .from = b, .small_number = c, .to = d), \
      (&it->forest, it->from, it->small_number, it->to))
// clang-format on

#define SPREAD(...) __VA_ARGS__
#define DEFINE(name, queue, parameters, fields, arguments)                                         \
    static void perform_##name(const struct operation *it)                                         \
    {                                                                                              \
        if (!has_failed)                                                                           \
            real.name(cpu, SPREAD arguments);                                                      \
    }                                                                                              \
    static void defer_##name(struct pgb_backend *self, SPREAD parameters)                          \
    {                                                                                              \
        if (!is_struck())                                                                          \
            enqueue(queue, (struct operation){perform_##name, SPREAD fields});                     \
    }
#define INSTALL(name, ...) backend->ops.name = defer_##name;

KERNELS(DEFINE)

void defer_queues(struct pgb_backend *backend)
{
    cpu = backend;
    real = backend->ops;
    allocation_count = 0;
    has_failed = false;
    backend->host_can_address = false; /* work comes after the release that would poison its rows */
    backend->ops.allocate = allocate;
    backend->ops.release = release;
    backend->ops.pin = pin;
    backend->ops.copy = copy;
    backend->ops.signal = signal_fence;
    backend->ops.await = await_fence;
    backend->ops.finish = finish;
    KERNELS(INSTALL)
}
