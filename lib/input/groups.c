/* Converts query ids to numbers, and finds duplicates by hashing and an external merge sort. */
#include "input/groups.h"

#include "base/digest.h"

enum {
    SLOT_BITS = 14,
    SLOTS = 1 << SLOT_BITS,
    RUN_COUNT = SLOTS / 2, /* ids in each spilled run, except the last */
    /* During a merge, the hash table's memory is split into one buffer for each input run and one
     * for the output. */
    MERGED_RUNS = 15,
    BUFFER_COUNT = SLOTS / (MERGED_RUNS + 1),
};

/* A sorted run being merged. `next` and `end` delimit its unread part of the scratch file, in
 * occurrences. `buffer` holds `count` occurrences, of which `taken` have been consumed. */
struct run {
    uint64_t next;
    uint64_t end;
    struct pgb_occurrence *buffer;
    size_t taken;
    size_t count;
};

static bool found_repeat(const struct pgb_repeats *repeats)
{
    return repeats->pair[1].place != 0;
}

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

static pgb_status spill_table(struct pgb_repeats *repeats, const char *folder, pgb_error *error)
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

/* Adds an id to the hash table, first spilling the table to scratch if it is half full. If the
 * table already holds the id, records both occurrences in `pair`. */
static pgb_status add_occurrence(struct pgb_repeats *repeats, struct pgb_occurrence occurrence,
                                 const struct pgb_params *params, pgb_error *error)
{
    if (repeats->table)
        repeats->has_descended |= occurrence.id <= repeats->last_id;
    else
        PGB_TRY(PGB_NEW(repeats->table, SLOTS, error));
    repeats->last_id = occurrence.id;
    if (repeats->table_count == RUN_COUNT)
        PGB_TRY(spill_table(repeats, params->text.scratch, error));
    size_t slot = occurrence.id * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (repeats->table[slot].place && repeats->table[slot].id != occurrence.id)
        slot = (slot + 1) % SLOTS;
    if (repeats->table[slot].place) {
        repeats->pair[0] = repeats->table[slot];
        repeats->pair[1] = occurrence;
    } else {
        repeats->table[slot] = occurrence;
        repeats->table_count++;
    }
    return PGB_OK;
}

static pgb_status refill_run(const struct pgb_repeats *repeats, struct run *run, pgb_error *error)
{
    const uint64_t first = run->next;
    run->taken = 0;
    run->count = pgb_min(BUFFER_COUNT, run->end - first);
    run->next += run->count;
    return pgb_file_read(&repeats->runs, run->buffer, run->count * sizeof *run->buffer,
                         first * sizeof *run->buffer, error);
}

/* Returns the run whose next id is smallest, preferring the earliest run on a tie. Returns NULL
 * when all runs are exhausted. */
static struct run *least_run(struct run *runs)
{
    struct run *least = NULL;
    for (struct run *run = runs; run < runs + MERGED_RUNS; run++)
        if (run->taken < run->count &&
            (!least || run->buffer[run->taken].id < least->buffer[least->taken].id))
            least = run;
    return least;
}

/* Merges up to MERGED_RUNS runs of `run_count` ids each, which start at `from` and stop at `end` at
 * the latest, into one run at `to`. Stops at the first duplicate id. */
static pgb_status merge_runs(struct pgb_repeats *repeats, uint64_t from, uint64_t end,
                             uint64_t run_count, uint64_t to, const struct pgb_cancel *cancel,
                             pgb_error *error)
{
    struct run runs[MERGED_RUNS];
    for (size_t i = 0; i < MERGED_RUNS; i++) {
        runs[i] = (struct run){.next = pgb_min(from + i * run_count, end),
                               .end = pgb_min(from + (i + 1) * run_count, end),
                               .buffer = repeats->table + i * BUFFER_COUNT};
        PGB_TRY(refill_run(repeats, &runs[i], error));
    }
    struct pgb_occurrence *output = repeats->table + (size_t)MERGED_RUNS * BUFFER_COUNT;
    struct pgb_occurrence last = {0};
    size_t count = 0;
    for (struct run *run = least_run(runs); run; run = least_run(runs)) {
        const struct pgb_occurrence next = run->buffer[run->taken++];
        if (last.place && last.id == next.id) {
            repeats->pair[0] = last;
            repeats->pair[1] = next;
            return PGB_OK;
        }
        output[count++] = last = next;
        if (run->taken == run->count)
            PGB_TRY(refill_run(repeats, run, error));
        if (count == BUFFER_COUNT) {
            PGB_TRY(pgb_check_cancel(cancel, error));
            PGB_TRY(write_at(repeats, output, count, to, error));
            to += count;
            count = 0;
        }
    }
    return write_at(repeats, output, count, to, error);
}

/* Merge-sorts the spilled runs to find duplicate ids that the hash table missed, and records one in
 * `pair`. Each pass reads one half of the scratch file and writes the other half. */
static pgb_status find_spilled_repeat(struct pgb_repeats *repeats, const struct pgb_params *params,
                                      pgb_error *error)
{
    if (repeats->stored_count == 0 || !repeats->has_descended)
        return PGB_OK;
    PGB_TRY(spill_table(repeats, params->text.scratch, error));
    const uint64_t total = repeats->stored_count;
    uint64_t half = 0; /* offset of the half of the file that this pass reads */
    for (uint64_t run_count = RUN_COUNT; run_count < total; run_count *= MERGED_RUNS) {
        for (uint64_t first = 0; first < total && !found_repeat(repeats);
             first += run_count * MERGED_RUNS)
            PGB_TRY(merge_runs(repeats, half + first, half + total, run_count, total - half + first,
                               &params->cancel, error));
        half = total - half;
    }
    return PGB_OK;
}

static void close_repeats(struct pgb_repeats *repeats)
{
    free(repeats->table);
    pgb_file_close(&repeats->runs);
    *repeats = (struct pgb_repeats){0};
}

static const char REMEDY[] = "sort the rows by their query id, or give each query its own";

/* Converts a query id's text to 64 bits: an integer in canonical form is itself, and other text is
 * hashed, so 7, 07 and 7.0 are three different ids. Python's _packer.py must do the same. */
static uint64_t parse_group_id(struct pgb_text text)
{
    const size_t sign = text.bytes[0] == '-';
    const struct pgb_text digits = {text.bytes + sign, text.length - sign};
    uint64_t id = 0;
    if (digits.length > 0 && *digits.bytes != '+' && (*digits.bytes != '0' || text.length == 1) &&
        pgb_parse_count(digits.bytes, digits.length, &id) && (!sign || id <= UINT64_C(1) << 63))
        return sign ? 0 - id : id;
    id = 0xcbf29ce484222325;
    for (size_t i = 0; i < text.length; i++)
        id = (id ^ (unsigned char)text.bytes[i]) * 0x100000001b3;
    return id;
}

/* Sets `last_place` to the record's place: its line counted through all files, from 1. Adds an
 * entry to `sources` when the record is in a new file. */
static pgb_status record_place(struct pgb_group_ids *ids, const struct pgb_record *record,
                               pgb_error *error)
{
    const struct pgb_group_source *source =
        ids->source_count > 0 ? &ids->sources[ids->source_count - 1] : NULL;
    if (!source || source->name != record->source ||
        source->lines_before + record->line + 1 <= ids->last_place) {
        PGB_TRY(pgb_grow(&ids->sources, &ids->source_capacity, ids->source_count + 1,
                         sizeof *ids->sources, error));
        ids->sources[ids->source_count++] =
            (struct pgb_group_source){record->source, record->typed, ids->last_place};
    }
    ids->last_place = ids->sources[ids->source_count - 1].lines_before + record->line + 1;
    return PGB_OK;
}

static struct pgb_record record_at(const struct pgb_group_ids *ids, uint64_t place)
{
    const struct pgb_group_source *source = &ids->sources[ids->source_count - 1];
    while (source->lines_before >= place)
        source--;
    return (struct pgb_record){.source = source->name,
                               .line = place - source->lines_before - 1,
                               .typed = source->counts_rows};
}

static pgb_status refuse_repeat(const struct pgb_group_ids *ids, pgb_error *error)
{
    const struct pgb_record earlier = record_at(ids, ids->repeats.pair[0].place);
    const struct pgb_record later = record_at(ids, ids->repeats.pair[1].place);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, &later,
                       ": the row has the id of an earlier query, which starts at %s, %s %" PRIu64
                       "; %s",
                       earlier.source, earlier.typed ? "row" : "line", earlier.line, REMEDY);
}

pgb_status pgb_add_group_id(struct pgb_group_ids *ids, uint64_t id, const struct pgb_cell_ref *ref,
                            const struct pgb_params *params, bool *starts_group, pgb_error *error)
{
    *starts_group = ids->last_place == 0 || id != ids->last;
    if (!*starts_group)
        return PGB_OK;
    if (ids->last_place == 0)
        ids->first = id;
    ids->last = id;
    PGB_TRY(record_place(ids, ref->record, error));
    PGB_TRY(
        add_occurrence(&ids->repeats, (struct pgb_occurrence){id, ids->last_place}, params, error));
    if (!found_repeat(&ids->repeats))
        return PGB_OK;
    return ref->text.bytes
               ? pgb_refuse_cell(ref, error, "is the id of an earlier query too; %s", REMEDY)
               : refuse_repeat(ids, error);
}

pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_cell_ref *ref,
                             const struct pgb_params *params, bool *starts_group, pgb_error *error)
{
    if (ref->text.length == 0)
        return pgb_refuse_cell(ref, error, "is a missing query id; fill it in, or remove the row");
    return pgb_add_group_id(ids, parse_group_id(ref->text), ref, params, starts_group, error);
}

/* The ids are XORed with a constant, because 0 is a common id but means "unknown" in a page file.
 */
void pgb_group_ids_copy_to_batch(const struct pgb_group_ids *ids, struct pgb_batch *batch)
{
    const uint64_t mask = 0x9e3779b97f4a7c15;
    batch->first_group_id = ids->last_place ? ids->first ^ mask : 0;
    batch->last_group_id = ids->last_place ? ids->last ^ mask : 0;
}

/* The search for an id that two processes have. An id's hash chooses the process that looks for it.
 */
struct exchange {
    struct pgb_team *comm;
    const struct pgb_params *params;
    const struct pgb_repeats *own;
    struct pgb_repeats share; /* in which a place is 1 plus a rank */
    struct pgb_occurrence *buffer;
};

/* Copies this process's ids from number `first` on into the buffer: those of the scratch file, and
 * then those of the hash table, which are fewer than the buffer holds. */
static pgb_status fetch_ids(const struct exchange *exchange, uint64_t first, uint64_t *count,
                            pgb_error *error)
{
    const struct pgb_repeats *own = exchange->own;
    *count = 0;
    if (first < own->stored_count) {
        *count = pgb_min(RUN_COUNT, own->stored_count - first);
        return pgb_file_read(&own->runs, exchange->buffer, *count * sizeof *exchange->buffer,
                             first * sizeof *exchange->buffer, error);
    }
    for (size_t slot = 0; first == own->stored_count && *count < own->table_count; slot++)
        if (own->table[slot].place)
            exchange->buffer[(*count)++] = own->table[slot];
    return PGB_OK;
}

static pgb_status receive_ids(struct exchange *exchange, uint32_t sender, pgb_error *error)
{
    struct pgb_team *comm = exchange->comm;
    for (uint64_t first = 0, count = 1; count > 0; first += count) {
        if (sender == pgb_comm_rank(comm))
            PGB_TRY(fetch_ids(exchange, first, &count, error));
        PGB_TRY(pgb_broadcast(comm, sender, &count, sizeof count, error));
        PGB_TRY(
            pgb_broadcast(comm, sender, exchange->buffer, count * sizeof *exchange->buffer, error));
        for (size_t i = 0; i < count && !found_repeat(&exchange->share); i++) {
            const struct pgb_occurrence query = {exchange->buffer[i].id, sender + 1};
            if (pgb_hash_number(0, query.id) % pgb_comm_size(comm) == pgb_comm_rank(comm))
                PGB_TRY(add_occurrence(&exchange->share, query, exchange->params, error));
        }
    }
    return PGB_OK;
}

static pgb_status refuse_shared_ids(struct exchange *exchange, pgb_error *error)
{
    const struct pgb_occurrence *pair = exchange->share.pair;
    PGB_TRY(PGB_NEW(exchange->buffer, RUN_COUNT, error));
    for (uint32_t sender = 0; sender < pgb_comm_size(exchange->comm); sender++)
        PGB_TRY(receive_ids(exchange, sender, error));
    if (!found_repeat(&exchange->share))
        PGB_TRY(find_spilled_repeat(&exchange->share, exchange->params, error));
    /* Every process fails, so that the message names no process but these two. */
    uint64_t ranks = found_repeat(&exchange->share)
                         ? (pair[0].place - 1) << 32 | (pair[1].place - 1)
                         : UINT64_MAX;
    PGB_TRY(pgb_allreduce_min(exchange->comm, &ranks, error));
    if (ranks == UINT64_MAX)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "processes %u and %u have rows with the same query id; keep each query's rows "
                    "together in one file or process, or give different queries different ids",
                    (uint32_t)(ranks >> 32), (uint32_t)ranks);
}

pgb_status pgb_group_ids_finish(struct pgb_group_ids *ids, struct pgb_team *comm,
                                const struct pgb_params *params, pgb_error *error)
{
    PGB_TRY(find_spilled_repeat(&ids->repeats, params, error));
    if (found_repeat(&ids->repeats))
        return refuse_repeat(ids, error);
    struct exchange exchange = {.comm = comm, .params = params, .own = &ids->repeats};
    const pgb_status status =
        pgb_is_single_rank(comm) ? PGB_OK : refuse_shared_ids(&exchange, error);
    close_repeats(&exchange.share);
    free(exchange.buffer);
    close_repeats(&ids->repeats);
    return status;
}

void pgb_group_ids_close(struct pgb_group_ids *ids)
{
    close_repeats(&ids->repeats);
    free(ids->sources);
    *ids = (struct pgb_group_ids){0};
}
