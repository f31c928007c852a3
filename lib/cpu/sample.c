/* Row sampling on the CPU: selecting rows into the sample, evicting them and reweighting them. */
#include "cpu/cpu.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_draw *draw;
    const struct pgb_rows *destination;
    uint32_t *found;
    uint64_t prefix;
    uint32_t shift;
    uint64_t *counts;
};

static void copy_row(const struct pgb_rows *to, uint32_t place, const struct pgb_rows *from,
                     uint32_t row, uint64_t priority)
{
    static const int copied[] = {PGB_BINS, PGB_LABELS, PGB_MARGINS};
    for (size_t i = 0; i < PGB_COUNT_OF(copied); i++)
        memcpy(pgb_row_at(to, copied[i], place), pgb_row_at(from, copied[i], row),
               to->stride[copied[i]]);
    pgb_weights(to)[place] = pgb_row_weight(from, row);
    pgb_priorities(to)[place] = priority;
}

static void select_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t chosen[PGB_CPU_GRAIN_ROWS];
    uint32_t sources[PGB_CPU_GRAIN_ROWS];
    uint32_t count = 0;
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        sources[count] = row;
        chosen[count] = pgb_row_priority(job->rows, row, job->draw);
        count += chosen[count] < job->draw->limit;
    }
    const uint32_t place = __atomic_fetch_add(job->found, count, __ATOMIC_RELAXED);
    for (uint32_t i = 0; i < count && place + count <= job->destination->count; i++)
        copy_row(job->destination, place + i, job->rows, sources[i], chosen[i]);
}

static void select_sample_rows(struct pgb_backend *self, const struct pgb_rows *rows,
                               const struct pgb_draw *draw, const struct pgb_rows *destination,
                               uint32_t *found)
{
    struct job job = {.rows = rows, .draw = draw, .destination = destination, .found = found};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, select_range, &job);
}

static void copy_long_rows(struct pgb_backend *self, const struct pgb_rows *rows,
                           struct pgb_layout layout, struct pgb_entry_pool pool)
{
    for (uint32_t row = 0; row < rows->count; row++) {
        uint8_t *bins = pgb_row_at(rows, PGB_BINS, row);
        if (!pgb_is_long_row(bins, layout))
            continue;
        const uint32_t place = *pool.used;
        *pool.used += pgb_row_entries(bins, layout).count;
        pgb_move_entries(bins, layout, pool, place);
    }
}

static void count_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    const uint64_t *priorities = pgb_priorities(job->rows);
    uint64_t counts[PGB_DIGIT_VALUES] = {0};
    for (size_t row = first; row < end; row++) {
        const uint64_t digit = pgb_priority_digit(priorities[row], job->prefix, job->shift);
        if (digit < PGB_DIGIT_VALUES)
            counts[digit]++;
    }
    pgb_cpu_merge_counts(job->backend, job->counts, counts, PGB_DIGIT_VALUES);
}

static void count_digits(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t prefix,
                         uint32_t shift, uint64_t counts[PGB_DIGIT_VALUES])
{
    struct job job = {
        .backend = self, .rows = sample, .prefix = prefix, .shift = shift, .counts = counts};
    pgb_cpu_each_range(self, sample->count, 1 << 16, count_range, &job);
}

/* Overwrites each evicted row among the first `kept` with a surviving row from further back. */
static void evict(struct pgb_backend *self, const struct pgb_rows *sample, uint64_t limit,
                  uint32_t kept, uint32_t *scratch)
{
    const uint64_t *priorities = pgb_priorities(sample);
    for (uint32_t hole = 0, survivor = kept; survivor < sample->count; survivor++) {
        if (priorities[survivor] >= limit)
            continue;
        while (priorities[hole] < limit)
            hole++;
        copy_row(sample, hole, sample, survivor, priorities[survivor]);
    }
}

static void priority_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_priorities(job->rows)[row] = pgb_row_priority(job->rows, row, job->draw);
}

static void compute_priorities(struct pgb_backend *self, const struct pgb_rows *sample,
                               const struct pgb_draw *draw)
{
    struct job job = {.rows = sample, .draw = draw};
    pgb_cpu_each_range(self, sample->count, PGB_CPU_GRAIN_ROWS, priority_range, &job);
}

static void reweight_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_FACTOR_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        float terms[PGB_SAMPLE_SUMS];
        pgb_row_reweigh(job->rows, row, job->draw, terms);
        for (uint32_t term = 0; term < PGB_SAMPLE_SUMS; term++)
            counters[term * PGB_EXPONENTS + pgb_exponent_of(terms[term])] +=
                pgb_significand_of(terms[term]);
        counters[PGB_CERTAIN_COUNTER] += terms[PGB_FACTOR] == 1;
    }
    pgb_cpu_merge_counts(job->backend, job->counts, counters, PGB_FACTOR_COUNTERS);
}

static void reweight_sample(struct pgb_backend *self, const struct pgb_rows *sample,
                            const struct pgb_draw *draw, uint64_t counters[PGB_FACTOR_COUNTERS])
{
    struct job job = {.backend = self, .rows = sample, .draw = draw, .counts = counters};
    pgb_cpu_each_range(self, sample->count, PGB_CPU_GRAIN_ROWS, reweight_range, &job);
}

void pgb_cpu_sample_ops(struct pgb_backend_ops *ops)
{
    ops->select_sample_rows = select_sample_rows;
    ops->copy_long_rows = copy_long_rows;
    ops->count_digits = count_digits;
    ops->evict = evict;
    ops->compute_priorities = compute_priorities;
    ops->reweight_sample = reweight_sample;
}
