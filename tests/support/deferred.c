/* Makes the CPU back end run its queues late, in a random legal order, as a GPU may, so that a
 * missing fence fails without a GPU. An operation keeps its arguments by value, as a kernel launch
 * does. FAULT_DEVICE acts as on a GPU: the error persists, and no work starts after it. */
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
    void (*perform)(const struct operation *op); /* NULL for a wait on `awaited` */
    struct prefix awaited;
    struct pgb_backend *backend;

    void *to;
    const void *from;
    void *own_copy; /* a copy of an unpinned source, which the caller may reuse at once */
    uint64_t number;
    uint32_t small_number;
    struct pgb_rows rows, destination;
    struct pgb_conversion conversion;
    struct pgb_value_block block;
    struct pgb_sketches sketches;
    struct pgb_binning binning;
    struct pgb_unpacking unpacking;
    struct pgb_compaction compaction;
    struct pgb_layout layout;
    struct pgb_entry_pool pool;
    struct pgb_device_tree tree;
    struct pgb_margin_update update;
    struct pgb_quantizer quantizer;
    struct pgb_scoring scoring;
    struct pgb_statistic sum_statistic;
    struct pgb_ranking ranking;
    struct pgb_draw draw;
    struct pgb_histograms histograms;
    struct pgb_slice_chunk chunk;
    struct pgb_split_job job;
    struct pgb_next_level next_level;
    struct pgb_range range;
    struct pgb_refit_job refit;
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

/* New device memory is filled with this, because a GPU's memory does not start zeroed. */
static const uint8_t JUNK[] = {0xa5, 0xa5, 0xa5, 0xa5};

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

/* Counts one device call, and returns whether the injected fault hits it. */
static bool fails_now(void)
{
    const bool struck = strikes(FAULT_DEVICE);
    has_failed |= struck;
    return struck;
}

static pgb_status report_failure(pgb_error *why)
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
        return report_failure(why);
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
    return strikes(FAULT_DEVICE) ? report_failure(why) : PGB_OK;
}

static bool is_on_device(const void *memory)
{
    for (size_t i = 0; i < allocation_count; i++)
        if ((uintptr_t)memory >= allocations[i].start && (uintptr_t)memory < allocations[i].end)
            return true;
    return false;
}

/* Copies, but fails the test if the device source is uninitialized, as initcheck would on a GPU. */
static void perform_copy(const struct operation *op)
{
    if (!has_failed && is_on_device(op->from) && memmem(op->from, op->number, JUNK, sizeof JUNK))
        ck_abort_msg("a copy of %zu bytes from the device has junk in it", (size_t)op->number);
    memcpy(op->to, op->own_copy ? op->own_copy : op->from, op->number);
}

/* The compute queue uploads from unpinned memory, so its source is saved at once. The upload
 * queue's source is pinned, and is read late. */
static void copy(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes)
{
    if (fails_now() || has_failed)
        return;
    struct operation operation = {perform_copy, .to = to, .from = from, .number = bytes};
    if (queue == PGB_COMPUTE && !is_on_device(from))
        operation.own_copy = memcpy(malloc(bytes), from, bytes);
    enqueue(queue, operation);
}

static void signal_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    if (!fails_now())
        fences[fence] = all_of(queue);
}

static void await_fence(struct pgb_backend *self, enum pgb_queue queue, unsigned fence)
{
    if (!fails_now())
        enqueue(queue, (struct operation){.awaited = fences[fence]});
}

static pgb_status finish(struct pgb_backend *self, enum pgb_queue queue, pgb_error *why)
{
    run(all_of(queue));
    return fails_now() || has_failed ? report_failure(why) : PGB_OK;
}

static const struct pgb_margin_update NO_UPDATE;

/* Each kernel: its name, its parameters, the fields that keep them, and its call. */
// clang-format off
#define KERNELS(X) \
    X(zero, (void *a, uint64_t b), (.to = a, .number = b), (op->to, op->number)) \
    X(convert_values, (const struct pgb_conversion *a), (.conversion = *a), (&op->conversion)) \
    X(sample_values, (const struct pgb_value_block *a, const float *b, struct pgb_sketch *c), \
      (.block = *a, .from = b, .to = c), (&op->block, op->from, op->to)) \
    X(find_cuts, (const struct pgb_sketches *a), (.sketches = *a), (&op->sketches)) \
    X(bin_values, (const struct pgb_binning *a), (.binning = *a), (&op->binning)) \
    X(unpack_rows, (const struct pgb_unpacking *a, uint32_t b, uint8_t *c), \
      (.unpacking = *a, .small_number = b, .to = c), (&op->unpacking, op->small_number, op->to)) \
    X(compact_rows, (const struct pgb_compaction *a, const uint8_t *b, uint32_t c, uint8_t *d), \
      (.compaction = *a, .from = b, .small_number = c, .to = d), \
      (&op->compaction, op->from, op->small_number, op->to)) \
    X(update_margins, (const struct pgb_rows *a, const struct pgb_margin_update *b), \
      (.rows = *a, .update = *b), (&op->rows, &op->update)) \
    X(quantize_gradients, \
      (const struct pgb_rows *a, const struct pgb_margin_update *b, const struct pgb_quantizer *c, \
       struct pgb_magnitudes *d), \
      (.rows = *a, .number = b != NULL, .update = b ? *b : NO_UPDATE, \
       .quantizer = *c, .to = d), \
      (&op->rows, op->number ? &op->update : NULL, &op->quantizer, op->to)) \
    X(score, (const struct pgb_rows *a, const struct pgb_scoring *b, uint64_t *c), \
      (.rows = *a, .scoring = *b, .to = c), (&op->rows, &op->scoring, op->to)) \
    X(sum_statistic, (const struct pgb_rows *a, const struct pgb_statistic *b, uint64_t *c), \
      (.rows = *a, .sum_statistic = *b, .to = c), (&op->rows, &op->sum_statistic, op->to)) \
    X(rank, (const struct pgb_rows *a, const struct pgb_ranking *b), \
      (.rows = *a, .ranking = *b), (&op->rows, &op->ranking)) \
    X(compute_priorities, (const struct pgb_rows *a, const struct pgb_draw *b), \
      (.rows = *a, .draw = *b), (&op->rows, &op->draw)) \
    X(reweight_sample, \
      (const struct pgb_rows *a, const struct pgb_draw *b, uint64_t c[PGB_FACTOR_COUNTERS]), \
      (.rows = *a, .draw = *b, .to = c), (&op->rows, &op->draw, op->to)) \
    X(select_sample_rows, \
      (const struct pgb_rows *a, const struct pgb_draw *b, const struct pgb_rows *c, uint32_t *d), \
      (.rows = *a, .draw = *b, .destination = *c, .to = d), (&op->rows, &op->draw, &op->destination, op->to)) \
    X(copy_long_rows, (const struct pgb_rows *a, struct pgb_layout b, struct pgb_entry_pool c), \
      (.rows = *a, .layout = b, .pool = c), (&op->rows, op->layout, op->pool)) \
    X(count_digits, \
      (const struct pgb_rows *a, uint64_t b, uint32_t c, uint64_t d[PGB_DIGIT_VALUES]), \
      (.rows = *a, .number = b, .small_number = c, .to = d), \
      (&op->rows, op->number, op->small_number, op->to)) \
    X(evict, (const struct pgb_rows *a, uint64_t b, uint32_t c, uint32_t *d), \
      (.rows = *a, .number = b, .small_number = c, .to = d), \
      (&op->rows, op->number, op->small_number, op->to)) \
    X(clear_histograms, (const struct pgb_histograms *a), (.histograms = *a), \
      (&op->histograms)) \
    X(build_histograms, \
      (const struct pgb_histograms *a, const struct pgb_rows *b, struct pgb_device_tree c), \
      (.histograms = *a, .rows = *b, .tree = c), (&op->histograms, &op->rows, op->tree)) \
    X(copy_slices, (const struct pgb_histograms *a, const struct pgb_slice_chunk *b), \
      (.histograms = *a, .chunk = *b), (&op->histograms, &op->chunk)) \
    X(sum_slices, (const struct pgb_histograms *a, const struct pgb_slice_chunk *b), \
      (.histograms = *a, .chunk = *b), (&op->histograms, &op->chunk)) \
    X(subtract_histograms, (const struct pgb_histograms *a), (.histograms = *a), \
      (&op->histograms)) \
    X(evaluate_splits, (const struct pgb_histograms *a, const struct pgb_split_job *b), \
      (.histograms = *a, .job = *b), (&op->histograms, &op->job)) \
    X(evaluate_vector_splits, (const struct pgb_histograms *a, const struct pgb_split_job *b), \
      (.histograms = *a, .job = *b), (&op->histograms, &op->job)) \
    X(make_root, (const struct pgb_next_level *a, struct pgb_range b, struct pgb_magnitudes *c), \
      (.next_level = *a, .range = b, .to = c), (&op->next_level, op->range, op->to)) \
    X(apply_splits, (const struct pgb_split_job *a, const struct pgb_next_level *b), \
      (.job = *a, .next_level = *b), (&op->job, &op->next_level)) \
    X(build_refit_histograms, \
      (const struct pgb_histograms *a, const struct pgb_rows *b, const struct pgb_refit_job *c), \
      (.histograms = *a, .rows = *b, .refit = *c), (&op->histograms, &op->rows, &op->refit)) \
    X(explain, (const struct pgb_forest *a, const float *b, uint32_t c, float *d), \
      (.forest = *a, .from = b, .small_number = c, .to = d), \
      (&op->forest, op->from, op->small_number, op->to)) \
    X(predict, (const struct pgb_forest *a, const float *b, uint32_t c, float *d), \
      (.forest = *a, .from = b, .small_number = c, .to = d), \
      (&op->forest, op->from, op->small_number, op->to))
// clang-format on

#define SPREAD(...) __VA_ARGS__
#define DEFINE(name, parameters, fields, arguments)                                                \
    static void perform_##name(const struct operation *op)                                         \
    {                                                                                              \
        if (!has_failed)                                                                           \
            real.name(op->backend, SPREAD arguments);                                              \
    }                                                                                              \
    static void defer_##name(struct pgb_backend *self, SPREAD parameters)                          \
    {                                                                                              \
        if (!fails_now())                                                                          \
            enqueue(PGB_COMPUTE,                                                                   \
                    (struct operation){perform_##name, .backend = self, SPREAD fields});           \
    }
#define INSTALL(name, ...) backend->ops.name = defer_##name;

KERNELS(DEFINE)

void defer_queues(struct pgb_backend *backend)
{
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
