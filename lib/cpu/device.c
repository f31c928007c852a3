/* Opens the CPU back end, and provides its memory operations and parallel loops. */
#include <stdio.h>

#include "base/system.h"
#include "cpu/cpu.h"

struct ranges {
    size_t count;
    size_t grain;
    pgb_range_fn *run;
    void *context;
};

static void run_range(void *context, size_t task, unsigned worker)
{
    const struct ranges *ranges = context;
    const size_t first = task * ranges->grain;
    ranges->run(ranges->context, first, pgb_min(first + ranges->grain, ranges->count), worker);
}

void pgb_cpu_each_range(struct pgb_backend *backend, size_t count, size_t grain, pgb_range_fn *run,
                        void *context)
{
    struct ranges ranges = {.count = count, .grain = grain, .run = run, .context = context};
    pgb_pool_run(pgb_cpu_of(backend)->pool, pgb_divide_up(count, grain), run_range, &ranges);
}

struct pgb_pool *pgb_cpu_pool(const struct pgb_backend *backend)
{
    return ((const struct pgb_cpu *)backend)->pool;
}

unsigned pgb_cpu_threads(const struct pgb_backend *backend)
{
    return pgb_pool_size(pgb_cpu_pool(backend));
}

void pgb_cpu_merge_counts(struct pgb_backend *backend, uint64_t *totals, const uint64_t *counts,
                          size_t count)
{
    pthread_mutex_lock(&pgb_cpu_of(backend)->lock);
    for (size_t i = 0; i < count; i++)
        totals[i] += counts[i];
    pthread_mutex_unlock(&pgb_cpu_of(backend)->lock);
}

static void close_cpu(struct pgb_backend *self)
{
    pgb_pool_free(pgb_cpu_of(self)->pool);
    pthread_mutex_destroy(&pgb_cpu_of(self)->lock);
    free(self);
}

static pgb_status allocate(struct pgb_backend *self, uint64_t bytes, void **memory,
                           pgb_error *error)
{
    return pgb_system_allocate(bytes, memory, error);
}

static void release(struct pgb_backend *self, void *memory)
{
    free(memory);
}

static pgb_status pin(struct pgb_backend *self, void *host, uint64_t bytes, pgb_error *error)
{
    return PGB_OK;
}

static void unpin(struct pgb_backend *self, void *host)
{
}

static void copy(struct pgb_backend *self, enum pgb_queue queue, void *to, const void *from,
                 uint64_t bytes)
{
    pgb_pool_copy(pgb_cpu_of(self)->pool, to, from, bytes);
}

static void fence(struct pgb_backend *self, enum pgb_queue queue, unsigned number)
{
}

static pgb_status finish(struct pgb_backend *self, enum pgb_queue queue, pgb_error *error)
{
    return PGB_OK;
}

static void zero(struct pgb_backend *self, void *memory, uint64_t bytes)
{
    memset(memory, 0, bytes);
}

pgb_status pgb_cpu_open(unsigned threads, struct pgb_backend **backend, pgb_error *error)
{
    *backend = NULL;
    struct pgb_cpu *cpu = NULL;
    PGB_TRY(PGB_NEW(cpu, 1, error));
    struct pgb_backend *self = &cpu->backend;
    *self = (struct pgb_backend){
        .ops = {.close = close_cpu,
                .allocate = allocate,
                .release = release,
                .pin = pin,
                .unpin = unpin,
                .copy = copy,
                .signal = fence,
                .await = fence,
                .finish = finish,
                .zero = zero},
        .name = "cpu",
        .lease_slots = 1,
        .host_can_address = true,
    };
    pgb_cpu_convert_ops(&self->ops);
    pgb_cpu_sketch_ops(&self->ops);
    pgb_cpu_binning_ops(&self->ops);
    pgb_cpu_unpack_ops(&self->ops);
    pgb_cpu_compact_ops(&self->ops);
    pgb_cpu_row_ops(&self->ops);
    pgb_cpu_sample_ops(&self->ops);
    pgb_cpu_histogram_ops(&self->ops);
    pgb_cpu_slice_ops(&self->ops);
    pgb_cpu_split_ops(&self->ops);
    pgb_cpu_vector_split_ops(&self->ops);
    pgb_cpu_refit_ops(&self->ops);
    pgb_cpu_objective_ops(&self->ops);
    pgb_cpu_predict_ops(&self->ops);
    snprintf(self->description, sizeof self->description, "%u thread%s", threads,
             threads == 1 ? "" : "s");
    pthread_mutex_init(&cpu->lock, NULL);
    const pgb_status status = pgb_pool_create(threads, &cpu->pool, error);
    if (status == PGB_OK)
        *backend = self;
    else
        close_cpu(self);
    return status;
}
