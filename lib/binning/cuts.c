/* A feature's cuts come from a stratified sample of its present values: these are divided, in row
 * order, into SAMPLE_VALUES equal runs, and one is drawn from each. The first distinct values are
 * added to the sample, so a feature that has few keeps them all, however rare. */
#include "binning/cuts.h"

#include <float.h>

#include "math/random.h"

enum {
    SAMPLE_VALUES = 1 << 17,
    SAMPLE_ROOM = SAMPLE_VALUES + PGB_BYTE_VALUES,
    FAMILIAR_BITS = 12,
};

struct cutter {
    float sample[SAMPLE_ROOM];
    float spare[SAMPLE_ROOM];
    float distinct[PGB_BYTE_VALUES]; /* sorted */
    uint32_t familiar[1 << FAMILIAR_BITS];
    size_t sample_count;
    uint32_t distinct_count;
    float *column;
    pgb_status status;
    pgb_error error;
};

struct job {
    struct pgb_schema *schema;
    const struct pgb_spool *spool;
    struct cutter *cutters;
};

uint64_t pgb_cuts_bytes(const struct pgb_columns *columns)
{
    return sizeof(struct cutter) + pgb_spool_block_rows(columns) * sizeof(float);
}

/* A byte of an integer that orders as the float does. */
static uint32_t sort_digit(float value, int shift)
{
    const uint32_t bits = pgb_float_bits(value);
    return (bits >> 31 ? ~bits : bits | 1U << 31) >> shift & 0xff;
}

/* A radix sort: with thousands of features, qsort would cost more than parsing them. */
static void sort_values(float *values, float *spare, size_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        size_t next[PGB_BYTE_VALUES + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[sort_digit(values[i], shift) + 1]++;
        for (int digit = 1; digit < PGB_BYTE_VALUES; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[sort_digit(values[i], shift)]++] = values[i];
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

/* The first of the sorted values that is not below `value`. */
static size_t first_reaching(const float *values, size_t count, float value)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        if (values[middle] < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Fills bins from the left, each with up to its share of `room` values, or with one value's run if
 * that is longer. Returns the bins used, or 0 if they run out. */
static uint16_t fill_bins(const float *values, size_t count, uint32_t most_bins, size_t room,
                          float *cuts)
{
    cuts[0] = -FLT_MAX;
    for (size_t bin = 0, first = 0;; cuts[bin] = values[first]) {
        const size_t end = first + (room + bin++) / most_bins;
        if (end >= count || values[first] == values[count - 1])
            return (uint16_t)bin;
        if (bin == most_bins)
            return 0;
        first =
            first_reaching(values, count, fmaxf(values[end], nextafterf(values[first], INFINITY)));
    }
}

/* More room never needs more bins, so bisection finds the least that is enough. */
uint16_t pgb_cut_sorted(const float *values, size_t count, uint32_t most_bins, float *cuts)
{
    size_t too_little = 0;
    size_t enough = (count + 1) * most_bins;
    while (too_little + 1 < enough) {
        const size_t room = (too_little + enough) / 2;
        *(fill_bins(values, count, most_bins, room, cuts) ? &enough : &too_little) = room;
    }
    return fill_bins(values, count, most_bins, enough, cuts);
}

/* A cheap memory of values met before, which spares nearly every row the search below. */
static bool is_familiar(struct cutter *cutter, float value)
{
    const uint32_t bits = pgb_float_bits(value);
    uint32_t *entry = &cutter->familiar[bits * 0x9e3779b1U >> (32 - FAMILIAR_BITS)];
    if (*entry == bits)
        return true;
    *entry = bits;
    return false;
}

static void note_distinct(struct cutter *cutter, float value)
{
    float *distinct = cutter->distinct;
    const uint32_t count = cutter->distinct_count;
    uint32_t place = count ? pgb_find_bin(distinct, count, value) : 0;
    if (count && distinct[place] == value)
        return;
    place += count && distinct[place] < value;
    memmove(distinct + place + 1, distinct + place, (count - place) * sizeof *distinct);
    distinct[place] = value;
    cutter->distinct_count++;
}

/* Which of `present` values stands for this stratum. */
static uint64_t draw_from(uint64_t stratum, uint64_t present)
{
    if (present <= SAMPLE_VALUES)
        return stratum;
    const uint64_t first = stratum * present / SAMPLE_VALUES;
    const uint64_t end = (stratum + 1) * present / SAMPLE_VALUES;
    return first + pgb_random(pgb_random_sequence(0, PGB_FOR_CUTS, 0), stratum) % (end - first);
}

/* Returns how many there are. `to` may be `from`. */
static uint32_t copy_present(float *to, const float *from, uint32_t rows)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows; row++) {
        to[count] = from[row];
        count += !isnan(from[row]);
    }
    return count;
}

static pgb_status gather(struct cutter *cutter, const struct pgb_spool *spool, uint32_t feature)
{
    const uint64_t present = spool->present[feature];
    const uint32_t most_distinct = present > SAMPLE_VALUES ? PGB_BYTE_VALUES : 0;
    uint64_t seen = 0;
    uint64_t wanted = draw_from(0, present);
    cutter->sample_count = 0;
    cutter->distinct_count = 0;
    memset(cutter->familiar, 0xff, sizeof cutter->familiar); /* NaN */
    for (uint64_t block = 0; seen < present; block++) {
        const float *values = NULL;
        PGB_TRY(pgb_spool_read(spool, block, feature, cutter->column, &values, &cutter->error));
        uint32_t count = pgb_spool_rows_in(spool, block);
        if (present < spool->rows) {
            count = copy_present(cutter->column, values, count);
            values = cutter->column;
        }
        for (uint32_t i = 0; i < count && cutter->distinct_count < most_distinct; i++)
            if (!is_familiar(cutter, values[i]))
                note_distinct(cutter, values[i]);
        for (; wanted < seen + count; wanted = draw_from(cutter->sample_count, present))
            cutter->sample[cutter->sample_count++] = values[wanted - seen];
        seen += count;
    }
    for (uint32_t i = 0; i < cutter->distinct_count; i++)
        cutter->sample[cutter->sample_count++] = cutter->distinct[i];
    return PGB_OK;
}

static void cut_feature(void *context, size_t feature, unsigned worker)
{
    const struct job *job = context;
    struct cutter *cutter = &job->cutters[worker];
    if (cutter->status == PGB_OK && !cutter->column)
        cutter->status = PGB_NEW(cutter->column, job->spool->block_rows, &cutter->error);
    if (cutter->status == PGB_OK)
        cutter->status = gather(cutter, job->spool, (uint32_t)feature);
    if (cutter->status != PGB_OK)
        return;
    sort_values(cutter->sample, cutter->spare, cutter->sample_count);
    job->schema->fields[feature].bins =
        pgb_cut_sorted(cutter->sample, cutter->sample_count, job->schema->max_bin - 1,
                       pgb_schema_cuts(job->schema, (uint32_t)feature));
}

pgb_status pgb_choose_cuts(struct pgb_schema *schema, const struct pgb_spool *spool,
                           struct pgb_pool *pool, pgb_error *error)
{
    struct job job = {.schema = schema, .spool = spool};
    PGB_TRY(PGB_NEW(job.cutters, pgb_pool_size(pool), error));
    pgb_pool_run(pool, spool->features, cut_feature, &job);
    pgb_status status = PGB_OK;
    for (unsigned worker = 0; worker < pgb_pool_size(pool); worker++) {
        const struct cutter *cutter = &job.cutters[worker];
        if (cutter->status != PGB_OK)
            status = PGB_FAIL(error, cutter->status, "%s", cutter->error.message);
        free(cutter->column);
    }
    free(job.cutters);
    return status;
}
