/* The features' counts are known, so each bucket's place in the file is too. Each run of rows is
 * sorted by bucket, and each of its pieces is written where it belongs. */
#include "binning/buckets.h"

#include <math.h>

struct dealer {
    struct pgb_buckets *buckets;
    uint32_t *bucket_of; /* each feature */
    uint32_t *ends;      /* of the buckets' pieces, while they are filled */
    struct pgb_entry *sorted;
    float *weights; /* of the rows being dealt, if any row's is 0 */
};

enum {
    MOST_WEIGHTS = 4096
};

uint64_t pgb_buckets_bytes(const struct pgb_columns *columns)
{
    const uint32_t features = columns->feature_count;
    return features * sizeof(uint32_t) + pgb_entries_capacity(features) * sizeof(struct pgb_entry) +
           (pgb_columns_have_weight(columns) ? MOST_WEIGHTS * sizeof(float) : 0);
}

/* Leaves every bucket empty. */
static pgb_status divide_features(struct dealer *dealer, const struct pgb_spool *spool,
                                  pgb_error *error)
{
    struct pgb_buckets *buckets = dealer->buckets;
    struct pgb_bucket *last = NULL;
    uint64_t entries = 0;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        const uint64_t present = spool->present[feature];
        if (!last || entries + present - last->first_entry > PGB_BUCKET_ENTRIES) {
            PGB_TRY(pgb_grow(&buckets->items, &buckets->capacity, buckets->count + 1, sizeof *last,
                             error));
            last = &buckets->items[buckets->count++];
            *last = (struct pgb_bucket){.first_feature = feature, .first_entry = entries};
        }
        last->end_feature = feature + 1;
        dealer->bucket_of[feature] = (uint32_t)buckets->count - 1;
        entries += present;
    }
    return PGB_OK;
}

static void sort_rows(const struct dealer *dealer, const struct pgb_entries *entries)
{
    const struct pgb_entry *end = entries->buffer + entries->taken;
    uint32_t *ends = dealer->ends;
    memset(ends, 0, (dealer->buckets->count + 1) * sizeof *ends);
    for (const struct pgb_entry *entry = entries->rows[0]; entry < end; entry++)
        if (!pgb_ends_row(entry))
            ends[dealer->bucket_of[entry->feature] + 1]++;
    for (size_t bucket = 1; bucket < dealer->buckets->count; bucket++)
        ends[bucket] += ends[bucket - 1];
    for (uint32_t row = 0; row < entries->row_count; row++) {
        const bool counts = !dealer->weights || dealer->weights[row] > 0;
        for (const struct pgb_entry *entry = entries->rows[row]; !pgb_ends_row(entry); entry++)
            dealer->sorted[ends[dealer->bucket_of[entry->feature]]++] =
                (struct pgb_entry){.feature = entry->feature, .value = counts ? entry->value : NAN};
    }
}

/* Weights are copied from one of the spool's blocks at a time. */
static pgb_status read_rows(const struct dealer *dealer, struct pgb_spool *spool,
                            uint64_t first_row, pgb_error *error)
{
    const uint64_t left = spool->rows - first_row;
    if (!dealer->weights)
        return pgb_spool_read_entries(spool, left, error);
    const uint64_t in_block = spool->block_rows - first_row % spool->block_rows;
    PGB_TRY(pgb_spool_read_entries(spool, pgb_min(pgb_min(left, in_block), MOST_WEIGHTS), error));
    return pgb_spool_copy(spool, spool->first_column[PGB_SECTION_WEIGHTS], first_row,
                          spool->entries.row_count, dealer->weights, error);
}

static pgb_status write_pieces(const struct dealer *dealer, pgb_error *error)
{
    struct pgb_buckets *buckets = dealer->buckets;
    for (size_t number = 0, first = 0; number < buckets->count; first = dealer->ends[number++]) {
        struct pgb_bucket *bucket = &buckets->items[number];
        const size_t count = dealer->ends[number] - first;
        const uint64_t place = bucket->first_entry + bucket->entry_count;
        PGB_TRY(pgb_file_write(&buckets->file, dealer->sorted + first,
                               count * sizeof(struct pgb_entry), place * sizeof(struct pgb_entry),
                               error));
        bucket->entry_count += count;
    }
    return PGB_OK;
}

static pgb_status deal(struct dealer *dealer, struct pgb_spool *spool, pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    PGB_TRY(PGB_NEW(dealer->bucket_of, spool->features, error));
    PGB_TRY(divide_features(dealer, spool, error));
    PGB_TRY(PGB_NEW(dealer->ends, dealer->buckets->count + 1, error));
    PGB_TRY(PGB_NEW(dealer->sorted, entries->capacity, error));
    if (spool->has_zero_weights)
        PGB_TRY(PGB_NEW(dealer->weights, MOST_WEIGHTS, error));
    pgb_entries_rewind(entries);
    for (uint64_t row = 0; row < spool->rows; row += entries->row_count) {
        PGB_TRY(read_rows(dealer, spool, row, error));
        sort_rows(dealer, entries);
        PGB_TRY(write_pieces(dealer, error));
    }
    return PGB_OK;
}

pgb_status pgb_buckets_deal(struct pgb_buckets *buckets, struct pgb_spool *spool,
                            const char *folder, pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(&buckets->file, folder, error));
    struct dealer dealer = {.buckets = buckets};
    const pgb_status status = deal(&dealer, spool, error);
    free(dealer.bucket_of);
    free(dealer.ends);
    free(dealer.sorted);
    free(dealer.weights);
    return status;
}

pgb_status pgb_buckets_read(const struct pgb_buckets *buckets, const struct pgb_bucket *bucket,
                            uint64_t first, size_t count, struct pgb_entry *entries,
                            pgb_error *error)
{
    return pgb_file_read(&buckets->file, entries, count * sizeof *entries,
                         (bucket->first_entry + first) * sizeof *entries, error);
}

void pgb_buckets_close(struct pgb_buckets *buckets)
{
    pgb_file_close(&buckets->file);
    free(buckets->items);
    *buckets = (struct pgb_buckets){0};
}
