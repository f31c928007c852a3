/* Chooses the quantile cuts of a table whose rows are in several processes, on the host.
 *
 * A sketch samples a feature's values by their numbers in row order. A process that knows how many
 * values the ranks before it have can therefore draw exactly its part of one process's sample. The
 * parts are disjoint, so an allreduce joins them, and every process finds the same cuts. */
#include <math.h>

#include "comm/message.h"
#include "ingest/csc.h"
#include "ingest/steps.h"
#include "math/sort.h"

#define MOST_GROUP_BYTES (512 * PGB_MIB) /* unless each group has to read the files again */

struct job {
    struct pgb_schema *schema;
    struct pgb_spool *spool;
    struct pgb_dense *dense;
    struct pgb_csc_file csc;
    struct pgb_entry *entries; /* a buffer for reading `csc` */
    float *weights;            /* of a dense block; NULL unless some row has weight 0 */

    /* For each feature, its values in rows that have weight: in the table, and in earlier ranks. */
    uint64_t *totals;
    uint64_t *before;

    /* The group of features that is being sampled. */
    uint32_t first;
    uint32_t count;
    struct pgb_sketch *sketches;
    uint64_t *samples; /* all the sketches' samples, as the words that are allreduced */
    uint64_t sample_words;
    uint32_t *slots;
    float *spare; /* for each thread, room to sort a sample */
    unsigned threads;
};

static uint32_t largest_capacity(uint32_t max_bin)
{
    const struct pgb_sketch largest = pgb_empty_sketch(max_bin, UINT64_MAX);
    return pgb_sketch_capacity(&largest);
}

static uint64_t count_slots(const struct pgb_sketch *sketch)
{
    return pgb_samples_every_value(sketch) ? 0 : 1ULL << sketch->distinct.slot_bits;
}

/* Passes this process's entries of some features, in row order within each, to `visit`. */
typedef void entry_fn(struct job *job, struct pgb_entry entry);

static pgb_status visit_entries(struct job *job, uint32_t first_feature, uint32_t end_feature,
                                entry_fn *visit, pgb_error *error)
{
    for (const struct pgb_csc_part *part = job->csc.parts; part < job->csc.parts + job->csc.count;
         part++) {
        if (part->end_feature <= first_feature || part->first_feature >= end_feature)
            continue;
        for (uint64_t first = 0; first < part->entry_count; first += PGB_PART_ENTRIES) {
            const size_t count = pgb_min(PGB_PART_ENTRIES, part->entry_count - first);
            PGB_TRY(pgb_check_cancel(&job->spool->params->cancel, error));
            PGB_TRY(pgb_csc_read(&job->csc, part, first, count, job->entries, error));
            for (const struct pgb_entry *at = job->entries; at < job->entries + count; at++)
                if (at->feature >= first_feature && at->feature < end_feature &&
                    !isnan(at->value) && !job->schema->fields[at->feature].categorical)
                    visit(job, *at);
        }
    }
    return PGB_OK;
}

static void count_entry(struct job *job, struct pgb_entry entry)
{
    job->totals[entry.feature]++;
}

static void sample_entry(struct job *job, struct pgb_entry entry)
{
    pgb_sketch_add(&job->sketches[entry.feature - job->first], &entry.value, 1);
}

static pgb_status count_values(struct job *job, pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    PGB_TRY(PGB_NEW(job->totals, spool->features, error));
    PGB_TRY(PGB_NEW(job->before, spool->features, error));
    const bool recounts = spool->sparse && spool->has_zero_weights;
    if (recounts)
        PGB_TRY(visit_entries(job, 0, spool->features, count_entry, error));
    for (uint32_t feature = 0; !recounts && feature < spool->features; feature++)
        if (!job->schema->fields[feature].categorical)
            job->totals[feature] = spool->sparse ? spool->present[feature]
                                                 : job->dense->converter.counts[feature].weighted;
    return pgb_scan_sums(spool->comm, job->totals, job->before, spool->features, error);
}

static pgb_status sample_block(void *context, struct pgb_value_block block, uint64_t first_row,
                               pgb_error *error)
{
    const struct job *job = context;
    struct pgb_backend *cpu = job->dense->setup.cpu;
    PGB_TRY(pgb_dense_fetch(job->dense, &block, error));
    if (job->weights)
        PGB_TRY(pgb_spool_copy(job->spool, PGB_SPOOLED_WEIGHTS, first_row, block.rows, job->weights,
                               error));
    cpu->ops.sample_values(cpu, &block, job->weights, job->sketches);
    return PGB_OK;
}

/* Moves a new sketch past the `count` values of the ranks before this one. */
static void skip_values(struct pgb_sketch *sketch, uint64_t count)
{
    uint32_t end = 1U << sketch->strata_bits;
    while (sketch->sampled < end) {
        const uint32_t middle = (sketch->sampled + end) / 2;
        if (pgb_sampled_index(sketch, middle) < count)
            sketch->sampled = middle + 1;
        else
            end = middle;
    }
    sketch->seen = count;
}

/* Takes as many features as fit in `memory_bytes`, and at least one, and allocates their sketches.
 */
static pgb_status open_group(struct job *job, uint64_t memory_bytes, pgb_error *error)
{
    const uint32_t max_bin = job->schema->max_bin;
    uint64_t floats = 0;
    uint64_t slots = 0;
    for (uint64_t bytes = 0; job->first + job->count < job->spool->features; job->count++) {
        const struct pgb_sketch sketch =
            pgb_empty_sketch(max_bin, job->totals[job->first + job->count]);
        /* The distinct values are also sent in a message, which is smaller than their slots. */
        bytes += sizeof sketch + pgb_sketch_capacity(&sketch) * sizeof(float) +
                 2 * count_slots(&sketch) * sizeof *job->slots;
        if (bytes > memory_bytes && job->count > 0)
            break;
        floats += pgb_sketch_capacity(&sketch);
        slots += count_slots(&sketch);
    }
    job->sample_words = pgb_divide_up(floats, 2);
    PGB_TRY(PGB_NEW(job->sketches, job->count, error));
    PGB_TRY(PGB_NEW(job->samples, job->sample_words, error));
    PGB_TRY(PGB_NEW(job->slots, slots, error));
    floats = slots = 0;
    for (uint32_t i = 0; i < job->count; i++) {
        const uint32_t feature = job->first + i;
        struct pgb_sketch *sketch = &job->sketches[i];
        *sketch = pgb_empty_sketch(max_bin, job->totals[feature]);
        sketch->sample = (float *)job->samples + floats;
        sketch->distinct.slots = job->slots + slots;
        /* Until the sketch is closed, the room for the distinct values lists this process's. */
        if (!pgb_samples_every_value(sketch))
            sketch->distinct.in_order = sketch->sample + (1U << sketch->strata_bits);
        sketch->is_complete = !job->spool->sparse && sketch->present > 0 &&
                              job->dense->converter.counts[feature].weighted == job->spool->rows;
        skip_values(sketch, job->before[feature]);
        floats += pgb_sketch_capacity(sketch);
        slots += count_slots(sketch);
    }
    return PGB_OK;
}

static void close_group(struct job *job)
{
    free(job->sketches);
    free(job->samples);
    free(job->slots);
    job->sketches = NULL;
    job->samples = NULL;
    job->slots = NULL;
    job->first += job->count;
    job->count = 0;
}

/* Writes this process's first distinct values to `message`, and takes them out of the sketches. */
static void put_distinct(struct job *job, struct pgb_message *message)
{
    for (struct pgb_sketch *sketch = job->sketches; sketch < job->sketches + job->count; sketch++) {
        struct pgb_distinct *set = &sketch->distinct;
        if (!set->in_order)
            continue;
        PGB_PUT(message, set->count);
        pgb_message_put(message, set->in_order, set->count * sizeof(float));
        memset(set->in_order, 0, set->count * sizeof(float));
        memset(set->slots, 0, count_slots(sketch) * sizeof *set->slots);
        set->in_order = NULL;
        set->count = 0;
    }
}

/* Adds a rank's distinct values. Returns whether any sketch has room for more. */
static bool take_distinct(struct job *job, struct pgb_message *message)
{
    bool has_room = false;
    for (struct pgb_sketch *sketch = job->sketches; sketch < job->sketches + job->count; sketch++) {
        if (pgb_samples_every_value(sketch))
            continue;
        uint32_t count = 0;
        PGB_TAKE(message, count);
        count = (uint32_t)pgb_min(count, sketch->distinct.limit);
        pgb_message_take(message, job->spare, count * sizeof(float));
        pgb_distinct_add(&sketch->distinct, job->spare, count);
        has_room |= sketch->distinct.count < sketch->distinct.limit;
    }
    return has_room;
}

/* The table's first distinct values are among each rank's first, so those are added in turn. */
static pgb_status merge_distinct(struct job *job, pgb_error *error)
{
    struct pgb_team *comm = job->spool->comm;
    struct pgb_message own = {0};
    struct pgb_message other = {0};
    put_distinct(job, &own);
    pgb_status status = PGB_OK;
    bool has_room = true;
    for (uint32_t rank = 0; status == PGB_OK && has_room && rank < pgb_comm_size(comm); rank++) {
        struct pgb_message *message = rank == pgb_comm_rank(comm) ? &own : &other;
        status = pgb_message_broadcast(message, comm, rank, error);
        has_room = status == PGB_OK && take_distinct(job, message);
    }
    pgb_message_close(&own);
    pgb_message_close(&other);
    return status;
}

static void cut_features(void *context, size_t task, unsigned worker)
{
    const struct job *job = context;
    const uint32_t max_bin = job->schema->max_bin;
    for (uint32_t i = (uint32_t)task; i < job->count; i += job->threads) {
        const uint32_t feature = job->first + i;
        struct pgb_sketch *sketch = &job->sketches[i];
        if (job->schema->fields[feature].categorical)
            continue;
        sketch->sampled = (uint32_t)pgb_min(sketch->present, 1U << sketch->strata_bits);
        pgb_sketch_close(sketch);
        pgb_sort_values(sketch->sample, job->spare + task * largest_capacity(max_bin),
                        sketch->sampled);
        pgb_sketch_cut(sketch, max_bin, pgb_schema_cuts(job->schema, feature));
        pgb_set_bins(job->schema, job->spool, feature, sketch->bins);
    }
}

static pgb_status cut_group(struct job *job, uint64_t memory_bytes, pgb_error *error)
{
    PGB_TRY(open_group(job, memory_bytes, error));
    const struct pgb_scan scan = {"finding cuts", job->first, job->count, sample_block, job};
    PGB_TRY(job->spool->sparse
                ? visit_entries(job, job->first, job->first + job->count, sample_entry, error)
                : pgb_dense_scan(job->dense, &scan, error));
    PGB_TRY(merge_distinct(job, error));
    PGB_TRY(pgb_allreduce_sum(job->spool->comm, job->samples, job->sample_words, error));
    pgb_pool_run(job->spool->pool, job->threads, cut_features, job);
    close_group(job);
    return PGB_OK;
}

static pgb_status cut_all(struct job *job, uint64_t memory_bytes, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    if (spool->sparse) {
        PGB_TRY(pgb_csc_open(&job->csc, spool, 0, error));
        PGB_TRY(PGB_NEW(job->entries, PGB_PART_ENTRIES, error));
    } else if (spool->has_zero_weights) {
        PGB_TRY(PGB_NEW(job->weights, job->dense->setup.block_rows, error));
        memory_bytes -= pgb_min(memory_bytes, job->dense->setup.block_rows * sizeof(float));
    }
    PGB_TRY(count_values(job, error));

    /* The first thread's room for sorting is part of the least that packing needs. */
    const uint64_t capacity = largest_capacity(job->schema->max_bin);
    job->threads = (unsigned)pgb_min(pgb_pool_size(spool->pool),
                                     1 + memory_bytes / 4 / (capacity * sizeof(float)));
    PGB_TRY(PGB_NEW(job->spare, job->threads * capacity, error));
    memory_bytes -= (job->threads - 1) * capacity * sizeof(float);
    uint64_t rereads = !spool->sparse && pgb_dense_rereads_files(job->dense);
    PGB_TRY(pgb_allreduce_max(spool->comm, &rereads, 1, error));
    PGB_TRY(pgb_allreduce_min(spool->comm, &memory_bytes, error));
    while (job->first < spool->features)
        PGB_TRY(cut_group(job, rereads ? memory_bytes : pgb_min(memory_bytes, MOST_GROUP_BYTES),
                          error));
    return PGB_OK;
}

pgb_status pgb_choose_team_cuts(struct pgb_schema *schema, struct pgb_spool *spool,
                                struct pgb_dense *dense, uint64_t memory_bytes, pgb_error *error)
{
    struct job job = {.schema = schema, .spool = spool, .dense = dense};
    const pgb_status status = cut_all(&job, memory_bytes, error);
    close_group(&job);
    pgb_csc_close(&job.csc);
    free(job.entries);
    free(job.weights);
    free(job.totals);
    free(job.before);
    free(job.spare);
    return status;
}
