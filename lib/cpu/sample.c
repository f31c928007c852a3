/* Filling and thinning the sample page. */
#include "cpu/cpu.h"

struct job {
    struct pgb_backend *backend;
    const struct pgb_rows *rows;
    const struct pgb_draw *draw;
    const struct pgb_rows *room;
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

static void offer_range(void *context, size_t first, size_t end, unsigned worker)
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
    for (uint32_t i = 0; i < count && place + count <= job->room->count; i++)
        copy_row(job->room, place + i, job->rows, sources[i], chosen[i]);
}

static void offer(struct pgb_backend *self, const struct pgb_rows *rows,
                  const struct pgb_draw *draw, const struct pgb_rows *room, uint32_t *found)
{
    struct job job = {.rows = rows, .draw = draw, .room = room, .found = found};
    pgb_cpu_each_range(self, rows->count, PGB_CPU_GRAIN_ROWS, offer_range, &job);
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

/* Each evicted row in front is replaced by a surviving one from behind. */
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

static void prioritize_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    for (uint32_t row = (uint32_t)first; row < end; row++)
        pgb_priorities(job->rows)[row] = pgb_row_priority(job->rows, row, job->draw);
}

static void prioritize(struct pgb_backend *self, const struct pgb_rows *sample,
                       const struct pgb_draw *draw)
{
    struct job job = {.rows = sample, .draw = draw};
    pgb_cpu_each_range(self, sample->count, PGB_CPU_GRAIN_ROWS, prioritize_range, &job);
}

static void reweigh_range(void *context, size_t first, size_t end, unsigned worker)
{
    const struct job *job = context;
    uint64_t counters[PGB_FACTOR_COUNTERS] = {0};
    for (uint32_t row = (uint32_t)first; row < end; row++) {
        float terms[PGB_KEPT_TERMS];
        pgb_row_reweigh(job->rows, row, job->draw, terms);
        for (uint32_t term = 0; term < PGB_KEPT_TERMS; term++)
            counters[term * PGB_EXPONENTS + pgb_exponent_of(terms[term])] +=
                pgb_significand_of(terms[term]);
        counters[PGB_CERTAIN_COUNTER] += terms[PGB_FACTOR] == 1;
    }
    pgb_cpu_merge_counts(job->backend, job->counts, counters, PGB_FACTOR_COUNTERS);
}

static void reweigh(struct pgb_backend *self, const struct pgb_rows *sample,
                    const struct pgb_draw *draw, uint64_t counters[PGB_FACTOR_COUNTERS])
{
    struct job job = {.backend = self, .rows = sample, .draw = draw, .counts = counters};
    pgb_cpu_each_range(self, sample->count, PGB_CPU_GRAIN_ROWS, reweigh_range, &job);
}

static void upload_sieved(struct pgb_backend *self, const struct pgb_rows *rows,
                          const uint8_t *bins, struct pgb_sieve sieve)
{
    const size_t stride = rows->stride[PGB_BINS];
    for (uint32_t row = 0; row < rows->count; row++)
        if (pgb_sieve_passes(sieve, rows->first_row + row))
            memcpy(pgb_row_at(rows, PGB_BINS, row), bins + row * stride, stride);
}

void pgb_cpu_sample_ops(struct pgb_backend_ops *ops)
{
    ops->upload_sieved = upload_sieved;
    ops->offer = offer;
    ops->count_digits = count_digits;
    ops->evict = evict;
    ops->prioritize = prioritize;
    ops->reweigh = reweigh;
}
