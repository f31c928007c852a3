/* Row partitioning and histogram building on the CPU.
 *
 * A counting sort orders the rows by histogram task. The sorted list is cut into equal shares, and
 * the row's bytes into feature groups; a thread sums one group over one share at a time. Sparse
 * bins are divided among the threads, so that no two threads write the same sum. */
#include "cpu/cpu.h"

enum {
    GROUP_BYTES = 64,
    GROUP_SUMS = GROUP_BYTES * PGB_BYTE_VALUES,
    MIN_SHARE_ROWS = 4096,
    GATHERED_ROWS = 1008, /* a power of two would map every word's array to one cache set */
    PREFETCH_ROWS = 24,
    TILE_ROWS = 256,
};

/* One thread's scratch memory. */
struct workspace {
    struct pgb_sum partial[GROUP_SUMS];
    pgb_sum_vector pairs[GATHERED_ROWS];
    uint8_t words[GROUP_BYTES / 4][GATHERED_ROWS][4];
};

struct job {
    struct pgb_cpu *cpu;
    const struct pgb_histograms *histograms;
    const struct pgb_rows *rows;
    struct pgb_device_tree tree;
    uint32_t output;      /* whose histograms are being built */
    size_t output_offset; /* of that output's histogram in a slot */
    size_t part_rows;
    uint32_t shares;
    uint32_t groups;

    /* These point into histograms->scratch. */
    struct workspace *workspaces;
    uint32_t *cursors; /* cursor_stride counters for each thread's part of the rows */
    uint32_t *starts;  /* where each task's rows start in histograms->order */
};

/* Returns the counters for one part of the rows: one for each task, one for rows with no task, and
 * padding so that threads share no cache line. */
static size_t cursor_stride(uint32_t tasks)
{
    return pgb_round_up(tasks + 1, 16);
}

static uint64_t scratch_bytes(const struct pgb_backend *self, uint32_t histograms)
{
    const uint64_t threads = pgb_cpu_threads(self);
    return threads * sizeof(struct workspace) +
           (threads + 1) * cursor_stride(histograms) * sizeof(uint32_t);
}

static uint32_t *cursors_of(const struct job *job, size_t part)
{
    return job->cursors + part * cursor_stride(job->histograms->task_count);
}

static inline void move_rows(const struct pgb_rows *rows, uint32_t first, uint32_t count,
                             struct pgb_device_tree tree, uint32_t *task_of)
{
    for (uint32_t i = 0; i < count; i++)
        task_of[i] = pgb_row_partition(rows, first + i, tree);
}

static void move_and_count(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const uint32_t tasks = job->histograms->task_count;
    uint32_t *counts = cursors_of(job, first / job->part_rows);
    memset(counts, 0, (tasks + 1) * sizeof *counts);
    /* Move a tile of rows before counting them, so that counting does not stall the loads. */
    const struct pgb_device_tree tree = job->tree;
    for (uint32_t row = (uint32_t)first; row < end; row += TILE_ROWS) {
        const uint32_t count = (uint32_t)pgb_min(TILE_ROWS, end - row);
        uint32_t task_of[TILE_ROWS];
        if (pgb_device_tree_is_plain(tree))
            move_rows(&rows, row, count, pgb_plain_device_tree(tree), task_of);
        else
            move_rows(&rows, row, count, tree, task_of);
        for (uint32_t i = 0; i < count; i++)
            counts[pgb_min(task_of[i], tasks)]++;
    }
}

/* Writes each row's number at its task's cursor. Rows with no task go last, to avoid a branch. */
static void scatter(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_rows rows = *job->rows;
    const uint32_t tasks = job->histograms->task_count;
    const struct pgb_device_tree tree = job->tree;
    uint32_t *cursors = cursors_of(job, first / job->part_rows);
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const uint32_t task = pgb_device_node_at(tree, pgb_row_node(&rows, row))->task;
        job->histograms->order[cursors[pgb_min(task, tasks)]++] = row;
    }
}

static void partition_rows(struct job *job)
{
    struct pgb_backend *self = &job->cpu->backend;
    const uint32_t rows = job->rows->count;
    job->part_rows = pgb_max(pgb_divide_up(rows, pgb_cpu_threads(self)), PGB_CPU_GRAIN_ROWS);
    pgb_cpu_each_range(self, rows, job->part_rows, move_and_count, job);
    const size_t parts = pgb_divide_up(rows, job->part_rows);
    uint32_t position = 0;
    for (uint32_t task = 0; task <= job->histograms->task_count; task++) {
        job->starts[task] = position;
        for (size_t part = 0; part < parts; part++) {
            const uint32_t count = cursors_of(job, part)[task];
            cursors_of(job, part)[task] = position;
            position += count;
        }
    }
    pgb_cpu_each_range(self, rows, job->part_rows, scatter, job);
}

/* Copies some rows' gradient pairs, and their bytes of one feature group, into the workspace. The
 * bytes are transposed into one contiguous array for each 4-byte word. */
static void gather(const struct job *job, uint32_t first, uint32_t count, uint32_t first_byte,
                   uint32_t width, struct workspace *workspace)
{
    const uint32_t *order = job->tree.nodes ? job->histograms->order + first : NULL;
    const uint8_t *bins = job->rows->plane[PGB_BINS] + first_byte;
    const size_t stride = job->rows->stride[PGB_BINS];
    const struct pgb_pair *pairs = pgb_pairs(job->rows) + job->output;
    const size_t outputs = 1 + job->histograms->more_outputs;
    for (uint32_t i = 0; i < count; i++) {
        const size_t row = order ? order[i] : first + i;
        if (i + PREFETCH_ROWS < count) {
            const size_t ahead = order ? order[i + PREFETCH_ROWS] : row + PREFETCH_ROWS;
            __builtin_prefetch(bins + ahead * stride);
            __builtin_prefetch(bins + ahead * stride + width - 1);
            __builtin_prefetch(pairs + ahead * outputs);
        }
        workspace->pairs[i] =
            (pgb_sum_vector){pairs[row * outputs].gradient, pairs[row * outputs].hessian};
        for (size_t word = 0; word < width / 4; word++)
            memcpy(workspace->words[word][i], bins + row * stride + 4 * word, 4);
    }
}

/* Adds a range of the sorted rows to a feature group's sums, four bytes of the row at a time. The
 * sums for four bytes take 16 KiB, so they stay in the L1 cache. */
static void add_rows(const struct job *job, uint32_t first, uint32_t end, uint32_t first_byte,
                     uint32_t width, struct workspace *workspace, struct pgb_sum *group)
{
    for (; first < end; first += GATHERED_ROWS) {
        const uint32_t count = (uint32_t)pgb_min(GATHERED_ROWS, end - first);
        gather(job, first, count, first_byte, width, workspace);
        for (size_t word = 0; word < width / 4; word++) {
            pgb_sum_vector(*sums)[PGB_BYTE_VALUES] = (void *)(group + 4 * word * PGB_BYTE_VALUES);
            for (uint32_t i = 0; i < count; i++) {
                const pgb_sum_vector pair = workspace->pairs[i];
                const uint8_t *bytes = workspace->words[word][i];
                sums[0][bytes[0]] += pair;
                sums[1][bytes[1]] += pair;
                sums[2][bytes[2]] += pair;
                sums[3][bytes[3]] += pair;
            }
        }
    }
}

/* Sums one feature group over one share of the sorted rows. A task wholly inside the share is
 * summed in place. A task that spans shares is summed privately, then merged under the lock. */
static void build_group(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_histograms *histograms = job->histograms;
    const uint32_t *starts = job->starts;
    const uint64_t total = starts[histograms->task_count];
    const uint64_t share = number / job->groups;
    const uint32_t share_end = (uint32_t)(total * (share + 1) / job->shares);
    const uint32_t first_byte = (uint32_t)(number % job->groups) * GROUP_BYTES;
    const uint32_t width =
        (uint32_t)pgb_min(GROUP_BYTES, histograms->layout.packed_bytes - first_byte);
    const size_t count = (size_t)width * PGB_BYTE_VALUES;
    struct workspace *workspace = &job->workspaces[worker];

    for (uint32_t first = (uint32_t)(total * share / job->shares), end = 0; first < share_end;
         first = end) {
        const uint32_t task = pgb_task_at(starts, histograms->task_count, first);
        end = (uint32_t)pgb_min(starts[task + 1], share_end);
        struct pgb_sum *group = pgb_histogram(histograms, histograms->tasks[task].slot) +
                                job->output_offset + (size_t)first_byte * PGB_BYTE_VALUES;
        if (first == starts[task] && end == starts[task + 1]) {
            add_rows(job, first, end, first_byte, width, workspace, group);
            continue;
        }
        struct pgb_sum *partial = workspace->partial;
        memset(partial, 0, count * sizeof *partial);
        add_rows(job, first, end, first_byte, width, workspace, partial);
        pthread_mutex_lock(&job->cpu->lock);
        for (size_t i = 0; i < count; i++)
            group[i] = pgb_sum_add(group[i], partial[i]);
        pthread_mutex_unlock(&job->cpu->lock);
    }
}

/* Adds all rows to the sparse features' bins from `first_bin` up to `end`. */
static void build_sparse(void *context, size_t first_bin, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_histograms *histograms = job->histograms;
    const struct pgb_layout layout = histograms->layout;
    for (uint32_t task = 0; task < histograms->task_count; task++) {
        pgb_sum_vector *sums = (void *)(pgb_sparse_sums(histograms, histograms->tasks[task].slot) +
                                        job->output_offset);
        for (uint32_t position = job->starts[task]; position < job->starts[task + 1]; position++) {
            const uint32_t row = job->tree.nodes ? histograms->order[position] : position;
            const struct pgb_pair pair = pgb_row_pair(job->rows, row)[job->output];
            const struct pgb_entry_list list =
                pgb_row_entries(pgb_row_at(job->rows, PGB_BINS, row), layout);
            for (uint32_t i = 0; i < list.count && list.at[i] < end; i++)
                if (list.at[i] >= first_bin)
                    sums[list.at[i]] += (pgb_sum_vector){pair.gradient, pair.hessian};
        }
    }
}

/* Adds the part of each outlier gradient that did not fit in 32 bits. */
static void add_outliers(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_layout layout = job->histograms->layout;
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        const struct pgb_sum excess = pgb_row_excess(job->rows, row, job->output);
        if (pgb_sum_is_zero(excess))
            continue;
        struct pgb_sum *histogram = pgb_row_histogram(job->histograms, job->rows, row, job->tree);
        if (!histogram)
            continue;
        const uint8_t *bins = pgb_row_at(job->rows, PGB_BINS, row);
        struct pgb_sum *sum = NULL;
        pthread_mutex_lock(&job->cpu->lock);
        for (uint32_t cell = 0;
             (sum = pgb_histogram_cell(histogram + job->output_offset, layout, bins, cell)); cell++)
            *sum = pgb_sum_add(*sum, excess);
        pthread_mutex_unlock(&job->cpu->lock);
    }
}

static void build_histograms(struct pgb_backend *self, const struct pgb_histograms *histograms,
                             const struct pgb_rows *rows, struct pgb_device_tree tree)
{
    const size_t threads = pgb_cpu_threads(self);
    struct job job = {
        .cpu = pgb_cpu_of(self),
        .histograms = histograms,
        .rows = rows,
        .tree = tree,
        .groups = (uint32_t)pgb_divide_up(histograms->layout.packed_bytes, GROUP_BYTES),
        .workspaces = histograms->scratch,
    };
    job.cursors = (uint32_t *)(job.workspaces + threads);
    job.starts = cursors_of(&job, threads);
    if (tree.nodes) {
        partition_rows(&job);
    } else {
        job.starts[0] = 0;
        job.starts[1] = rows->count;
    }
    job.shares = (uint32_t)pgb_clamp(job.starts[histograms->task_count] / MIN_SHARE_ROWS, 1,
                                     pgb_divide_up(2 * threads, job.groups));
    for (; job.output <= histograms->more_outputs; job.output++) {
        job.output_offset = job.output * pgb_output_length(histograms);
        pgb_pool_run(job.cpu->pool, (size_t)job.shares * job.groups, build_group, &job);
        const uint32_t sparse_bins = histograms->layout.sparse_bins;
        if (sparse_bins > 0)
            pgb_cpu_each_range(self, sparse_bins, pgb_divide_up(sparse_bins, threads), build_sparse,
                               &job);
        if (histograms->has_outliers)
            pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, add_outliers, &job);
    }
}

void pgb_cpu_histogram_ops(struct pgb_backend_ops *ops)
{
    ops->scratch_bytes = scratch_bytes;
    ops->build_histograms = build_histograms;
}
