/* The features' counts are known, so each bucket's place in the file is too. Each run of rows is
 * sorted by bucket, and each of its pieces is written where it belongs. */
#include "binning/buckets.h"

struct dealer {
    struct pgb_buckets *buckets;
    uint32_t *bucket_of; /* each feature */
    uint32_t *ends;      /* of the buckets' pieces, while they are filled */
    struct pgb_entry *sorted;
};

uint64_t pgb_buckets_bytes(uint32_t features)
{
    return features * sizeof(uint32_t) + pgb_entries_capacity(features) * sizeof(struct pgb_entry);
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
    for (const struct pgb_entry *entry = entries->rows[0]; entry < end; entry++)
        if (!pgb_ends_row(entry))
            dealer->sorted[ends[dealer->bucket_of[entry->feature]]++] = *entry;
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
    pgb_entries_rewind(entries);
    for (uint64_t row = 0; row < spool->rows; row += entries->row_count) {
        PGB_TRY(pgb_spool_read_entries(spool, spool->rows - row, error));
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
