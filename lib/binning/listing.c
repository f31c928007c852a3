/* Every row is as long as the fullest, so what listing a feature saves depends on which others are
 * listed. Features are therefore put in tiers: 0 for those that must be listed, and then the rest
 * that would gain in an average row, the greatest gain first. One pass finds the fullest row for
 * each number of tiers, and the number that gives the smallest row is taken. */
#include "binning/listing.h"

#include <math.h>

enum {
    TIERS = 16,
    ENTRY_BITS = 32,
    UNTIERED = TIERS, /* always packed, or without bins */
};

/* The most values that a row has in each tier and those before it. */
struct fullest {
    uint32_t entries[TIERS];
};

struct worker {
    struct fullest fullest;
    float *column;
    uint32_t *counts; /* for each row of a block */
    pgb_status status;
    pgb_error error;
};

struct job {
    const struct pgb_spool *spool;
    const uint8_t *tiers;
    struct worker *workers;
};

uint64_t pgb_listing_thread_bytes(const struct pgb_columns *columns, bool sparse)
{
    return sparse ? 0 : pgb_spool_block_rows(columns, false) * (sizeof(float) + sizeof(uint32_t));
}

/* Each tier before the last gains twice as much as the next. */
static uint8_t tier_of(struct pgb_field field, uint64_t present, uint64_t rows)
{
    if (field.bits == 0)
        return field.bins > 0 ? 0 : UNTIERED;
    uint8_t tier = UNTIERED;
    for (uint64_t listed_bits = present * ENTRY_BITS; tier > 1 && listed_bits < rows * field.bits;
         listed_bits *= 2)
        tier--;
    return tier;
}

static void raise_to(uint32_t *most, uint32_t count)
{
    *most = count > *most ? count : *most;
}

static pgb_status survey_entries(struct pgb_spool *spool, const uint8_t *tiers,
                                 struct fullest *fullest, pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    pgb_entries_rewind(entries);
    for (uint64_t done = 0; done < spool->rows; done += entries->row_count) {
        PGB_TRY(pgb_spool_read_entries(spool, spool->rows - done, error));
        for (uint32_t row = 0; row < entries->row_count; row++) {
            uint32_t counts[TIERS + 1] = {0};
            for (const struct pgb_entry *entry = entries->rows[row]; !pgb_ends_row(entry); entry++)
                counts[tiers[entry->feature]]++;
            for (uint32_t tier = 0, count = 0; tier < TIERS; tier++) {
                count += counts[tier];
                raise_to(&fullest->entries[tier], count);
            }
        }
    }
    return PGB_OK;
}

/* A feature that every row has need not be read. */
static pgb_status count_block(const struct job *job, struct worker *worker, uint64_t block)
{
    const struct pgb_spool *spool = job->spool;
    const uint32_t rows = pgb_spool_rows_in(spool, block);
    uint32_t everywhere = 0;
    memset(worker->counts, 0, rows * sizeof *worker->counts);
    for (uint32_t tier = 0; tier < TIERS; tier++) {
        for (uint32_t feature = 0; feature < spool->features; feature++) {
            const bool whole = spool->present[feature] == spool->rows;
            everywhere += job->tiers[feature] == tier && whole;
            if (job->tiers[feature] != tier || whole)
                continue;
            const float *values = NULL;
            PGB_TRY(pgb_spool_read(spool, block, feature, worker->column, &values, &worker->error));
            for (uint32_t row = 0; row < rows; row++)
                worker->counts[row] += !isnan(values[row]);
        }
        uint32_t most = 0;
        for (uint32_t row = 0; row < rows; row++)
            raise_to(&most, worker->counts[row]);
        raise_to(&worker->fullest.entries[tier], everywhere + most);
    }
    return PGB_OK;
}

static pgb_status equip(struct worker *worker, uint32_t block_rows)
{
    PGB_TRY(PGB_NEW(worker->column, block_rows, &worker->error));
    return PGB_NEW(worker->counts, block_rows, &worker->error);
}

static void survey_block(void *context, size_t block, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    if (worker->status == PGB_OK && !worker->counts)
        worker->status = equip(worker, job->spool->block_rows);
    if (worker->status == PGB_OK)
        worker->status = count_block(job, worker, block);
}

static pgb_status survey_blocks(const struct pgb_spool *spool, const uint8_t *tiers,
                                struct pgb_pool *pool, struct fullest *fullest, pgb_error *error)
{
    struct job job = {.spool = spool, .tiers = tiers};
    PGB_TRY(PGB_NEW(job.workers, pgb_pool_size(pool), error));
    pgb_status status =
        pgb_spool_run(spool, pool, pgb_divide_up(spool->rows, spool->block_rows),
                      (uint64_t)spool->block_rows * spool->features, survey_block, &job, error);
    for (unsigned number = 0; number < pgb_pool_size(pool); number++) {
        const struct worker *worker = &job.workers[number];
        if (worker->status != PGB_OK)
            status = PGB_FAIL(error, worker->status, "%s", worker->error.message);
        for (int tier = 0; tier < TIERS; tier++)
            raise_to(&fullest->entries[tier], worker->fullest.entries[tier]);
        free(worker->column);
        free(worker->counts);
    }
    free(job.workers);
    return status;
}

/* The last tier to list. Packed fields are the faster to train on, so they win a tie. */
static uint32_t best_tier(const struct pgb_schema *schema, const uint8_t *tiers,
                          const struct fullest *fullest)
{
    uint64_t tier_bits[TIERS + 1] = {0};
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        tier_bits[tiers[feature]] += schema->fields[feature].bits;
    uint64_t packed_bits = 0;
    uint64_t least_bytes = UINT64_MAX;
    uint32_t best = 0;
    for (uint32_t tier = TIERS; tier-- > 0;) {
        packed_bits += tier_bits[tier + 1];
        const uint64_t bytes =
            pgb_packed_bytes(packed_bits) + fullest->entries[tier] * sizeof(uint32_t);
        if (bytes <= least_bytes) {
            least_bytes = bytes;
            best = tier;
        }
    }
    return best;
}

static pgb_status choose(struct pgb_schema *schema, struct pgb_spool *spool, struct pgb_pool *pool,
                         uint8_t *tiers, pgb_error *error)
{
    bool any = false;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        field->bits = pgb_packed_bits(*field);
        tiers[feature] = tier_of(*field, spool->present[feature], spool->rows);
        any |= tiers[feature] != UNTIERED;
    }
    struct fullest fullest = {0};
    if (any)
        PGB_TRY(spool->sparse ? survey_entries(spool, tiers, &fullest, error)
                              : survey_blocks(spool, tiers, pool, &fullest, error));
    const uint32_t last = best_tier(schema, tiers, &fullest);
    for (uint32_t feature = 0; feature < spool->features; feature++)
        if (tiers[feature] <= last)
            schema->fields[feature].bits = 0;
    schema->layout.row_entries = fullest.entries[last];
    return PGB_OK;
}

pgb_status pgb_choose_listing(struct pgb_schema *schema, struct pgb_spool *spool,
                              struct pgb_pool *pool, pgb_error *error)
{
    uint8_t *tiers = NULL;
    PGB_TRY(PGB_NEW(tiers, spool->features, error));
    const pgb_status status = choose(schema, spool, pool, tiers, error);
    free(tiers);
    return status;
}
