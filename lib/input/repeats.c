/* An external merge sort of query ids. Each pass reads one half of the file and writes the other.
 */
#include "input/repeats.h"

enum {
    SLOT_BITS = 14,
    SLOTS = 1 << SLOT_BITS,
    RUN_COUNT = SLOTS / 2, /* of ids, in every first run but the last */
    /* In a merge, the table becomes a buffer for each run and one for the output. */
    MERGED_RUNS = 15,
    BUFFER_COUNT = SLOTS / (MERGED_RUNS + 1),
};

/* Part of the file, counted in occurrences, and those of it that are in memory. */
struct run {
    uint64_t next;
    uint64_t end;
    struct pgb_occurrence *buffer;
    size_t taken;
    size_t count;
};

static int compare_ids(const void *a, const void *b)
{
    const uint64_t one = ((const struct pgb_occurrence *)a)->id;
    const uint64_t other = ((const struct pgb_occurrence *)b)->id;
    return (one > other) - (one < other);
}

static pgb_status write_at(const struct pgb_repeats *repeats, const struct pgb_occurrence *items,
                           size_t count, uint64_t first, pgb_error *error)
{
    return pgb_file_write(&repeats->runs, items, count * sizeof *items, first * sizeof *items,
                          error);
}

static pgb_status store_table(struct pgb_repeats *repeats, const char *folder, pgb_error *error)
{
    struct pgb_occurrence *table = repeats->table;
    size_t count = 0;
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (table[slot].place)
            table[count++] = table[slot];
    qsort(table, count, sizeof *table, compare_ids);
    if (!repeats->runs.name)
        PGB_TRY(pgb_file_open_scratch(&repeats->runs, folder, error));
    PGB_TRY(write_at(repeats, table, count, repeats->stored_count, error));
    repeats->stored_count += count;
    repeats->table_count = 0;
    memset(table, 0, SLOTS * sizeof *table);
    return PGB_OK;
}

static void report(struct pgb_repeats *repeats, struct pgb_occurrence earlier,
                   struct pgb_occurrence later)
{
    repeats->pair[0] = earlier;
    repeats->pair[1] = later;
}

pgb_status pgb_repeats_add(struct pgb_repeats *repeats, struct pgb_occurrence occurrence,
                           const struct pgb_params *params, pgb_error *error)
{
    if (repeats->table)
        repeats->has_descended |= occurrence.id <= repeats->last_id;
    else
        PGB_TRY(PGB_NEW(repeats->table, SLOTS, error));
    repeats->last_id = occurrence.id;
    if (repeats->table_count == RUN_COUNT)
        PGB_TRY(store_table(repeats, params->text.scratch, error));
    size_t slot = occurrence.id * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (repeats->table[slot].place && repeats->table[slot].id != occurrence.id)
        slot = (slot + 1) % SLOTS;
    if (repeats->table[slot].place) {
        report(repeats, repeats->table[slot], occurrence);
    } else {
        repeats->table[slot] = occurrence;
        repeats->table_count++;
    }
    return PGB_OK;
}

static pgb_status refill(const struct pgb_repeats *repeats, struct run *run, pgb_error *error)
{
    const uint64_t first = run->next;
    run->taken = 0;
    run->count = pgb_min(BUFFER_COUNT, run->end - first);
    run->next += run->count;
    return pgb_file_read(&repeats->runs, run->buffer, run->count * sizeof *run->buffer,
                         first * sizeof *run->buffer, error);
}

/* Among equal ids the earliest run wins. NULL once all are used up. */
static struct run *least_run(struct run *runs)
{
    struct run *least = NULL;
    for (struct run *run = runs; run < runs + MERGED_RUNS; run++)
        if (run->taken < run->count &&
            (!least || run->buffer[run->taken].id < least->buffer[least->taken].id))
            least = run;
    return least;
}

/* Merges the runs of `run_count` ids between `from` and `end` into one at `to`. */
static pgb_status merge(struct pgb_repeats *repeats, uint64_t from, uint64_t end,
                        uint64_t run_count, uint64_t to, const struct pgb_cancel *cancel,
                        pgb_error *error)
{
    struct run runs[MERGED_RUNS];
    for (size_t i = 0; i < MERGED_RUNS; i++) {
        runs[i] = (struct run){.next = pgb_min(from + i * run_count, end),
                               .end = pgb_min(from + (i + 1) * run_count, end),
                               .buffer = repeats->table + i * BUFFER_COUNT};
        PGB_TRY(refill(repeats, &runs[i], error));
    }
    struct pgb_occurrence *output = repeats->table + (size_t)MERGED_RUNS * BUFFER_COUNT;
    struct pgb_occurrence last = {0};
    size_t count = 0;
    for (struct run *run = least_run(runs); run; run = least_run(runs)) {
        const struct pgb_occurrence next = run->buffer[run->taken++];
        if (last.place && last.id == next.id) {
            report(repeats, last, next);
            return PGB_OK;
        }
        output[count++] = last = next;
        if (run->taken == run->count)
            PGB_TRY(refill(repeats, run, error));
        if (count == BUFFER_COUNT) {
            PGB_TRY(pgb_check_cancel(cancel, error));
            PGB_TRY(write_at(repeats, output, count, to, error));
            to += count;
            count = 0;
        }
    }
    return write_at(repeats, output, count, to, error);
}

pgb_status pgb_repeats_finish(struct pgb_repeats *repeats, const struct pgb_params *params,
                              pgb_error *error)
{
    if (repeats->stored_count == 0 || !repeats->has_descended)
        return PGB_OK;
    PGB_TRY(store_table(repeats, params->text.scratch, error));
    const uint64_t total = repeats->stored_count;
    uint64_t half = 0; /* where this pass's runs start */
    for (uint64_t run_count = RUN_COUNT; run_count < total; run_count *= MERGED_RUNS) {
        for (uint64_t first = 0; first < total && !pgb_repeats_found(repeats);
             first += run_count * MERGED_RUNS)
            PGB_TRY(merge(repeats, half + first, half + total, run_count, total - half + first,
                          &params->cancel, error));
        half = total - half;
    }
    return PGB_OK;
}

void pgb_repeats_close(struct pgb_repeats *repeats)
{
    free(repeats->table);
    pgb_file_close(&repeats->runs);
    *repeats = (struct pgb_repeats){0};
}
