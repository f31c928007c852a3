/* Summing histograms. Rows are sorted by build with a counting sort. The sorted list is then cut
 * into equal shares, and the row into strips of bytes; a task sums one strip of one share.
 * Listed features are divided among the threads by their entries, so that no sum has two. */
#include "cpu/cpu.h"

enum {
    STRIP_BYTES = 64,
    STRIP_SUMS = STRIP_BYTES * PGB_BYTE_VALUES,
    LEAST_SHARE_ROWS = 4096,
    GATHERED_ROWS = 1008, /* not a power of two, which would put every word in one cache set */
    PREFETCH_ROWS = 24,
    TILE_ROWS = 256,
};

/* A pgb_sum that the compiler adds in one instruction. */
typedef uint64_t sum_vector __attribute__((vector_size(16), may_alias));

/* One worker's scratch. */
struct workspace {
    struct pgb_sum partial[STRIP_SUMS];
    sum_vector pairs[GATHERED_ROWS];
    uint8_t words[STRIP_BYTES / 4][GATHERED_ROWS][4];
};

struct job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_rows *rows;
    struct pgb_routing tree;
    size_t part_rows;
    uint32_t shares;
    uint32_t strips;

    /* In the scratch. */
    struct workspace *workspaces;
    uint32_t *cursors; /* for each part of the rows, a line of cursor_stride */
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
    return threads * sizeof(struct workspace) +
           (threads + 1) * cursor_stride(histograms) * sizeof(uint32_t);
}

static uint32_t *cursors_of(const struct job *job, size_t part)
{
    return job->cursors + part * cursor_stride(job->histograms->build_count);
}

static inline void descend(const struct pgb_rows *rows, uint32_t first, uint32_t count,
                           struct pgb_routing tree, uint32_t *build_of)
{
    for (uint32_t i = 0; i < count; i++)
        build_of[i] = pgb_row_descend(rows, first + i, tree);
}

static void descend_and_count(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const uint32_t builds = job->histograms->build_count;
    uint32_t *counts = cursors_of(job, first / job->part_rows);
    memset(counts, 0, (builds + 1) * sizeof *counts);
    /* Counting waits for a tile of descents, so that it does not hold up their loads. */
    const struct pgb_routing tree = job->tree;
    for (uint32_t row = (uint32_t)first; row < end; row += TILE_ROWS) {
        const uint32_t count = (uint32_t)pgb_min(TILE_ROWS, end - row);
        uint32_t build_of[TILE_ROWS];
        if (pgb_routing_is_plain(tree))
            descend(&rows, row, count, pgb_plain_routing(tree), build_of);
        else
            descend(&rows, row, count, tree, build_of);
        for (uint32_t i = 0; i < count; i++)
            counts[pgb_min(build_of[i], builds)]++;
    }
}

/* Rows in no build go to the end of the list, which spares the loop a branch. */
static void scatter(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const uint32_t builds = job->histograms->build_count;
    const struct pgb_routing tree = job->tree;
    uint32_t *cursors = cursors_of(job, first / job->part_rows);
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const uint32_t build = pgb_route_at(tree, pgb_row_node(&rows, row))->build;
        job->histograms->order[cursors[pgb_min(build, builds)]++] = row;
    }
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

/* Copies the strip's part of some rows together, a word of the row at a time. */
static void gather(const struct job *job, uint32_t first, uint32_t count, uint32_t first_byte,
                   uint32_t width, struct workspace *workspace)
{
    const uint32_t *order = job->tree.routes ? job->histograms->order + first : NULL;
    const uint8_t *bins = job->rows->plane[PGB_BINS] + first_byte;
    const size_t stride = job->rows->stride[PGB_BINS];
    const struct pgb_pair *pairs = pgb_pairs(job->rows);
    for (uint32_t i = 0; i < count; i++) {
        const size_t row = order ? order[i] : first + i;
        if (i + PREFETCH_ROWS < count) {
            const size_t ahead = order ? order[i + PREFETCH_ROWS] : row + PREFETCH_ROWS;
            __builtin_prefetch(bins + ahead * stride);
            __builtin_prefetch(bins + ahead * stride + width - 1);
            __builtin_prefetch(pairs + ahead);
        }
        workspace->pairs[i] = (sum_vector){pairs[row].gradient, pairs[row].hessian};
        for (size_t word = 0; word < width / 4; word++)
            memcpy(workspace->words[word][i], bins + row * stride + 4 * word, 4);
    }
}

/* The sums of four bytes take 16 KiB, and stay in the first cache while the rows stream by. */
static void add_rows(const struct job *job, uint32_t first, uint32_t end, uint32_t first_byte,
                     uint32_t width, struct workspace *workspace, struct pgb_sum *strip)
{
    for (; first < end; first += GATHERED_ROWS) {
        const uint32_t count = (uint32_t)pgb_min(GATHERED_ROWS, end - first);
        gather(job, first, count, first_byte, width, workspace);
        for (size_t word = 0; word < width / 4; word++) {
            sum_vector(*sums)[PGB_BYTE_VALUES] = (void *)(strip + 4 * word * PGB_BYTE_VALUES);
            for (uint32_t i = 0; i < count; i++) {
                const sum_vector pair = workspace->pairs[i];
                const uint8_t *bytes = workspace->words[word][i];
                sums[0][bytes[0]] += pair;
                sums[1][bytes[1]] += pair;
                sums[2][bytes[2]] += pair;
                sums[3][bytes[3]] += pair;
            }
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
    const uint32_t width =
        (uint32_t)pgb_min(STRIP_BYTES, histograms->layout.packed_bytes - first_byte);
    const size_t count = (size_t)width * PGB_BYTE_VALUES;
    struct workspace *workspace = &job->workspaces[worker];

    for (uint32_t first = (uint32_t)(total * share / job->shares), end = 0; first < share_end;
         first = end) {
        const uint32_t build = pgb_build_at(starts, histograms->build_count, first);
        end = (uint32_t)pgb_min(starts[build + 1], share_end);
        struct pgb_sum *strip = pgb_histogram(histograms, histograms->builds[build].slot) +
                                (size_t)first_byte * PGB_BYTE_VALUES;
        if (first == starts[build] && end == starts[build + 1]) {
            add_rows(job, first, end, first_byte, width, workspace, strip);
            continue;
        }
        struct pgb_sum *partial = workspace->partial;
        memset(partial, 0, count * sizeof *partial);
        add_rows(job, first, end, first_byte, width, workspace, partial);
        pthread_mutex_lock(&job->cpu->lock);
        for (size_t i = 0; i < count; i++)
            strip[i] = pgb_sum_add(strip[i], partial[i]);
        pthread_mutex_unlock(&job->cpu->lock);
    }
}

static void sum_entries(void *context, size_t least, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_histograms *histograms = job->histograms;
    const struct pgb_layout layout = histograms->layout;
    for (uint32_t build = 0; build < histograms->build_count; build++) {
        sum_vector *sums = (void *)pgb_listed_sums(histograms, histograms->builds[build].slot);
        for (uint32_t position = job->starts[build]; position < job->starts[build + 1];
             position++) {
            const uint32_t row = job->tree.routes ? histograms->order[position] : position;
            const struct pgb_pair pair = pgb_pairs(job->rows)[row];
            const uint32_t *entries = pgb_row_entries(pgb_row_at(job->rows, PGB_BINS, row), layout);
            for (uint32_t i = 0; i < layout.row_entries && entries[i] < end; i++)
                if (entries[i] >= least)
                    sums[entries[i]] += (sum_vector){pair.gradient, pair.hessian};
        }
    }
}

static void add_outliers(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_layout layout = job->histograms->layout;
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_sum excess = pgb_row_excess(job->rows, row);
        if (pgb_sum_is_zero(excess))
            continue;
        struct pgb_sum *histogram = pgb_row_histogram(job->histograms, job->rows, row, job->tree);
        if (!histogram)
            continue;
        const uint8_t *bins = pgb_row_at(job->rows, PGB_BINS, row);
        struct pgb_sum *sum = NULL;
        pthread_mutex_lock(&job->cpu->lock);
        for (uint32_t cell = 0; (sum = pgb_cell_sum(histogram, layout, bins, cell)); cell++)
            *sum = pgb_sum_add(*sum, excess);
        pthread_mutex_unlock(&job->cpu->lock);
    }
}

static void accumulate(struct pgb_backend *self, const struct pgb_histograms *histograms,
                       const struct pgb_rows *rows, struct pgb_routing tree)
{
    const size_t threads = pgb_cpu_threads(self);
    struct job job = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .rows = rows,
        .tree = tree,
        .strips = (uint32_t)pgb_divide_up(histograms->layout.packed_bytes, STRIP_BYTES),
        .workspaces = histograms->scratch,
    };
    job.cursors = (uint32_t *)(job.workspaces + threads);
    job.starts = cursors_of(&job, threads);
    if (tree.routes) {
        sort_rows(&job);
    } else {
        job.starts[0] = 0;
        job.starts[1] = rows->count;
    }
    job.shares = (uint32_t)pgb_clamp(job.starts[histograms->build_count] / LEAST_SHARE_ROWS, 1,
                                     pgb_divide_up(2 * threads, job.strips));
    pgb_pool_run(job.cpu->pool, (size_t)job.shares * job.strips, sum_strip, &job);
    const uint32_t listed_bins = histograms->layout.listed_bins;
    if (listed_bins > 0)
        pgb_cpu_each_range(self, listed_bins, pgb_divide_up(listed_bins, threads), sum_entries,
                           &job);
    if (histograms->has_outliers)
        pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, add_outliers, &job);
}

void pgb_cpu_histogram_ops(struct pgb_backend_ops *ops)
{
    ops->scratch_bytes = scratch_bytes;
    ops->accumulate = accumulate;
}
