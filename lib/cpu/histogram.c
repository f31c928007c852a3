/* Summing histograms. Rows are sorted by build with a counting sort. The sorted list is then cut
 * into equal shares, and the row into strips of bytes; a task sums one strip of one share. */
#include "cpu/cpu.h"

enum {
    STRIP_BYTES = 32,
    STRIP_SUMS = STRIP_BYTES * PGB_BYTE_VALUES,
    LEAST_SHARE_ROWS = 4096,
    PREFETCH_ROWS = 12,
};

/* A pgb_sum that the compiler adds in one instruction. */
typedef int64_t sum_vector __attribute__((vector_size(16), may_alias));

struct job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_rows *rows;
    const struct pgb_route *routes;
    size_t part_rows;
    uint32_t shares;
    uint32_t strips;

    /* In the scratch. */
    struct pgb_sum *partials; /* a strip for each worker */
    uint32_t *cursors;        /* for each part of the rows, a line of cursor_stride */
    uint32_t *starts;
};

/* One more than the builds, for rows in none, and padded so that parts share no cache line. */
static size_t cursor_stride(uint32_t builds)
{
    return pgb_round_up(builds + 1, 16);
}

static uint64_t scratch_bytes(const struct pgb_backend *self, uint32_t histograms)
{
    const uint64_t threads = pgb_cpu_threads(self);
    return threads * STRIP_SUMS * sizeof(struct pgb_sum) +
           (threads + 1) * cursor_stride(histograms) * sizeof(uint32_t);
}

static uint32_t *cursors_of(const struct job *job, size_t part)
{
    return job->cursors + part * cursor_stride(job->histograms->build_count);
}

static void descend_and_count(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const uint32_t builds = job->histograms->build_count;
    uint32_t *counts = cursors_of(job, first / job->part_rows);
    memset(counts, 0, (builds + 1) * sizeof *counts);
    for (uint32_t row = (uint32_t)first; row < end; row++)
        counts[pgb_min(pgb_row_descend(&rows, row, job->routes), builds)]++;
}

/* Rows in no build go to the end of the list, which spares the loop a branch. */
static void scatter(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const uint32_t *nodes = pgb_nodes(job->rows);
    const uint32_t builds = job->histograms->build_count;
    uint32_t *cursors = cursors_of(job, first / job->part_rows);
    for (uint32_t row = (uint32_t)first; row < end; row++)
        job->histograms->order[cursors[pgb_min(job->routes[nodes[row]].build, builds)]++] = row;
}

static void sort_rows(struct job *job)
{
    struct pgb_backend *self = &job->cpu->backend;
    const uint32_t rows = job->rows->count;
    job->part_rows = pgb_max(pgb_divide_up(rows, pgb_cpu_threads(self)), PGB_CPU_GRAIN_ROWS);
    pgb_cpu_each_range(self, rows, job->part_rows, descend_and_count, job);
    const size_t parts = pgb_divide_up(rows, job->part_rows);
    uint32_t position = 0;
    for (uint32_t build = 0; build <= job->histograms->build_count; build++) {
        job->starts[build] = position;
        for (size_t part = 0; part < parts; part++) {
            const uint32_t count = cursors_of(job, part)[build];
            cursors_of(job, part)[build] = position;
            position += count;
        }
    }
    pgb_cpu_each_range(self, rows, job->part_rows, scatter, job);
}

static void add_rows(const struct job *job, uint32_t first, uint32_t end, uint32_t first_byte,
                     uint32_t width, struct pgb_sum *strip)
{
    const uint32_t *order = job->routes ? job->histograms->order : NULL;
    const uint8_t *bins = job->rows->plane[PGB_BINS] + first_byte;
    const size_t stride = job->rows->stride[PGB_BINS];
    const struct pgb_pair *pairs = pgb_pairs(job->rows);
    for (uint32_t position = first; position < end; position++) {
        const size_t row = order ? order[position] : position;
        if (position + PREFETCH_ROWS < end) {
            const size_t ahead = order ? order[position + PREFETCH_ROWS] : row + PREFETCH_ROWS;
            __builtin_prefetch(bins + ahead * stride);
            __builtin_prefetch(bins + ahead * stride + width - 1);
            __builtin_prefetch(pairs + ahead);
        }
        const sum_vector pair = {pairs[row].gradient, pairs[row].hessian};
        const uint8_t *bytes = bins + row * stride;
        sum_vector *sums = (sum_vector *)strip;
        for (uint32_t byte = 0; byte < width; byte += 4, sums += (size_t)4 * PGB_BYTE_VALUES) {
            sums[0 * PGB_BYTE_VALUES + bytes[byte + 0]] += pair;
            sums[1 * PGB_BYTE_VALUES + bytes[byte + 1]] += pair;
            sums[2 * PGB_BYTE_VALUES + bytes[byte + 2]] += pair;
            sums[3 * PGB_BYTE_VALUES + bytes[byte + 3]] += pair;
        }
    }
}

/* A build that lies wholly in this share is ours alone. One that is cut is summed aside. */
static void sum_strip(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_histograms *histograms = job->histograms;
    const uint32_t *starts = job->starts;
    const uint64_t total = starts[histograms->build_count];
    const uint64_t share = task / job->strips;
    const uint32_t share_end = (uint32_t)(total * (share + 1) / job->shares);
    const uint32_t first_byte = (uint32_t)(task % job->strips) * STRIP_BYTES;
    const uint32_t width = (uint32_t)pgb_min(STRIP_BYTES, histograms->row_bytes - first_byte);
    const size_t count = (size_t)width * PGB_BYTE_VALUES;

    for (uint32_t first = (uint32_t)(total * share / job->shares), end = 0; first < share_end;
         first = end) {
        const uint32_t build = pgb_build_at(starts, histograms->build_count, first);
        end = (uint32_t)pgb_min(starts[build + 1], share_end);
        struct pgb_sum *strip = pgb_histogram(histograms, histograms->builds[build].slot) +
                                (size_t)first_byte * PGB_BYTE_VALUES;
        if (first == starts[build] && end == starts[build + 1]) {
            add_rows(job, first, end, first_byte, width, strip);
            continue;
        }
        struct pgb_sum *partial = job->partials + (size_t)worker * STRIP_SUMS;
        memset(partial, 0, count * sizeof *partial);
        add_rows(job, first, end, first_byte, width, partial);
        pthread_mutex_lock(&job->cpu->lock);
        for (size_t i = 0; i < count; i++)
            strip[i] = pgb_sum_add(strip[i], partial[i]);
        pthread_mutex_unlock(&job->cpu->lock);
    }
}

static void accumulate(struct pgb_backend *self, const struct pgb_histograms *histograms,
                       const struct pgb_rows *rows, const struct pgb_route *routes)
{
    const size_t threads = pgb_cpu_threads(self);
    struct job job = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .rows = rows,
        .routes = routes,
        .strips = (uint32_t)pgb_divide_up(histograms->row_bytes, STRIP_BYTES),
        .partials = histograms->scratch,
    };
    job.cursors = (uint32_t *)(job.partials + threads * STRIP_SUMS);
    job.starts = cursors_of(&job, threads);
    if (routes) {
        sort_rows(&job);
    } else {
        job.starts[0] = 0;
        job.starts[1] = rows->count;
    }
    job.shares = (uint32_t)pgb_clamp(job.starts[histograms->build_count] / LEAST_SHARE_ROWS, 1,
                                     pgb_divide_up(2 * threads, job.strips));
    pgb_pool_run(job.cpu->pool, (size_t)job.shares * job.strips, sum_strip, &job);
}

void pgb_cpu_histogram_ops(struct pgb_backend_ops *ops)
{
    ops->scratch_bytes = scratch_bytes;
    ops->accumulate = accumulate;
}
