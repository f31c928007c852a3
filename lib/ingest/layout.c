/* Chooses which features an ELLPACK row stores as 32-bit sparse entries, and which as bit-packed
 * fields.
 *
 * Every row has room for as many entries as the fullest row, so the saving from making one feature
 * sparse depends on which others are. The features are therefore ranked in tiers: tier 0 has those
 * that must be sparse, and later tiers those that would shrink an average row, the greatest saving
 * first. One pass finds the fullest row for each number of tiers, and the number that gives the
 * smallest row is chosen. */
#include <math.h>

#include "ingest/steps.h"

enum {
    TIERS = 16,
    ENTRY_BITS = 32,
    UNTIERED = TIERS, /* the tier of a feature that is never sparse */
};

struct worker {
    /* For each tier, the most non-missing values that a row has in that tier and those before. */
    uint32_t fullest[TIERS];
    float *column;
    uint32_t *counts; /* for each row of a block, its non-missing values so far */
    struct pgb_failure failure;
};

struct job {
    const struct pgb_spool *spool;
    const uint8_t *tiers;
    struct worker *workers;
};

uint64_t pgb_row_layout_thread_bytes(const struct pgb_columns *columns, bool sparse)
{
    return sparse ? 0 : pgb_spool_block_rows(columns, false) * (sizeof(float) + sizeof(uint32_t));
}

/* Returns a feature's tier, given that `present` of its `rows` values are not missing. The tier
 * falls by one each time the ratio of its packed size to its sparse size doubles, down to 1. Tier 0
 * is for features with too many bins to pack. */
static uint8_t tier_of(struct pgb_field field, uint64_t present, uint64_t rows)
{
    if (field.bits == 0)
        return field.bins > 0 ? 0 : UNTIERED;
    uint8_t tier = UNTIERED;
    for (uint64_t sparse_bits = present * ENTRY_BITS; tier > 1 && sparse_bits < rows * field.bits;
         sparse_bits *= 2)
        tier--;
    return tier;
}

static void raise_to(uint32_t *most, uint32_t count)
{
    *most = count > *most ? count : *most;
}

static pgb_status count_sparse_rows(struct pgb_spool *spool, const uint8_t *tiers,
                                    uint32_t fullest[TIERS], pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    pgb_spool_rewind_entries(spool);
    for (uint64_t done = 0; done < spool->rows; done += entries->row_count) {
        PGB_TRY(pgb_spool_read_entries(spool, spool->rows - done, error));
        for (uint32_t row = 0; row < entries->row_count; row++) {
            uint32_t counts[TIERS + 1] = {0};
            for (const struct pgb_entry *entry = entries->rows[row]; !pgb_ends_row(entry); entry++)
                counts[tiers[entry->feature]]++;
            for (uint32_t tier = 0, count = 0; tier < TIERS; tier++) {
                count += counts[tier];
                raise_to(&fullest[tier], count);
            }
        }
    }
    return PGB_OK;
}

/* Updates the worker's `fullest` counts from one block of a dense spool. A feature with no missing
 * values is counted without being read. */
static pgb_status count_block(const struct job *job, struct worker *worker, uint64_t block,
                              pgb_error *error)
{
    const struct pgb_spool *spool = job->spool;
    const uint32_t rows = pgb_spool_rows_in(spool, block);
    uint32_t complete_features = 0;
    if (!worker->counts) {
        PGB_TRY(PGB_NEW(worker->column, spool->block_rows, error));
        PGB_TRY(PGB_NEW(worker->counts, spool->block_rows, error));
    }
    memset(worker->counts, 0, rows * sizeof *worker->counts);
    for (uint32_t tier = 0; tier < TIERS; tier++) {
        for (uint32_t feature = 0; feature < spool->features; feature++) {
            const bool complete = spool->present[feature] == spool->rows;
            complete_features += job->tiers[feature] == tier && complete;
            if (job->tiers[feature] != tier || complete)
                continue;
            const float *values = NULL;
            PGB_TRY(pgb_spool_read(spool, block, feature, worker->column, &values, error));
            for (uint32_t row = 0; row < rows; row++)
                worker->counts[row] += !isnan(values[row]);
        }
        uint32_t most = 0;
        for (uint32_t row = 0; row < rows; row++)
            raise_to(&most, worker->counts[row]);
        raise_to(&worker->fullest[tier], complete_features + most);
    }
    return PGB_OK;
}

static void run_task(void *context, size_t block, unsigned number)
{
    const struct job *job = context;
    struct worker *worker = &job->workers[number];
    if (worker->failure.status == PGB_OK)
        worker->failure.status = count_block(job, worker, block, &worker->failure.error);
}

static pgb_status count_dense_rows(const struct pgb_spool *spool, const uint8_t *tiers,
                                   struct pgb_pool *pool, uint32_t fullest[TIERS], pgb_error *error)
{
    struct job job = {.spool = spool, .tiers = tiers};
    PGB_TRY(PGB_NEW(job.workers, pgb_pool_size(pool), error));
    pgb_status status =
        pgb_spool_run(spool, pool, pgb_divide_up(spool->rows, spool->block_rows),
                      (uint64_t)spool->block_rows * spool->features, run_task, &job, error);
    for (unsigned number = 0; number < pgb_pool_size(pool); number++) {
        const struct worker *worker = &job.workers[number];
        if (worker->failure.status != PGB_OK)
            status = pgb_report_failure(&worker->failure, error);
        for (int tier = 0; tier < TIERS; tier++)
            raise_to(&fullest[tier], worker->fullest[tier]);
        free(worker->column);
        free(worker->counts);
    }
    free(job.workers);
    return status;
}

/* Returns the last tier to store as sparse entries, for the smallest row. A tie goes to fewer
 * sparse features, because packed fields train faster. */
static uint32_t best_tier(const struct pgb_schema *schema, const uint8_t *tiers,
                          const uint32_t fullest[TIERS])
{
    uint64_t tier_bits[TIERS + 1] = {0};
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        tier_bits[tiers[feature]] += schema->fields[feature].bits;
    uint64_t packed_bits = 0;
    uint64_t least_bytes = UINT64_MAX;
    uint32_t best = 0;
    for (uint32_t tier = TIERS; tier-- > 0;) {
        packed_bits += tier_bits[tier + 1];
        const uint64_t bytes = pgb_packed_bytes(packed_bits) + fullest[tier] * sizeof(uint32_t);
        if (bytes <= least_bytes) {
            least_bytes = bytes;
            best = tier;
        }
    }
    return best;
}

static pgb_status choose_tiers(struct pgb_schema *schema, struct pgb_spool *spool,
                               struct pgb_pool *pool, uint8_t *tiers, pgb_error *error)
{
    bool any = false;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        field->bits = pgb_packed_bits(*field);
        tiers[feature] = tier_of(*field, spool->present[feature], spool->rows);
        any |= tiers[feature] != UNTIERED;
    }
    uint32_t fullest[TIERS] = {0};
    if (any)
        PGB_TRY(spool->sparse ? count_sparse_rows(spool, tiers, fullest, error)
                              : count_dense_rows(spool, tiers, pool, fullest, error));
    const uint32_t last = best_tier(schema, tiers, fullest);
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        struct pgb_field *field = &schema->fields[feature];
        field->stored_bits = pgb_code_bits(*field);
        if (tiers[feature] > last)
            continue;
        field->bits = 0;
        /* A feature with too many bins for a field is still stored as a column, if that is smaller.
         */
        if (tiers[feature] > 0 ||
            spool->present[feature] * ENTRY_BITS < spool->rows * field->stored_bits)
            field->stored_bits = 0;
    }
    schema->layout.row_entries = fullest[last];
    return PGB_OK;
}

pgb_status pgb_choose_sparse_features(struct pgb_schema *schema, struct pgb_spool *spool,
                                      struct pgb_pool *pool, pgb_error *error)
{
    uint8_t *tiers = NULL;
    PGB_TRY(PGB_NEW(tiers, spool->features, error));
    const pgb_status status = choose_tiers(schema, spool, pool, tiers, error);
    free(tiers);
    return status;
}
