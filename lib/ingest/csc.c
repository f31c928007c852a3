/* Regroups a sparse spool's entries by feature, with a counting sort of each block of rows. */
#include "ingest/csc.h"

#include <math.h>

enum {
    MOST_WEIGHTS = 4096 /* the rows transposed at once, if their weights are needed */
};

uint64_t pgb_csc_bytes(const struct pgb_columns *columns)
{
    const uint32_t features = columns->feature_count;
    return features * sizeof(uint32_t) + pgb_entries_capacity(features) * sizeof(struct pgb_entry) +
           (pgb_columns_have_weight(columns) ? MOST_WEIGHTS * sizeof(float) : 0);
}

struct transposer {
    struct pgb_csc_file *csc;
    uint32_t *part_of; /* for each feature, the index of its part */
    uint32_t *ends;    /* for each part, the end of its entries in `sorted` */
    struct pgb_entry *sorted;
    float *weights; /* the current rows' weights; NULL unless some row has weight 0 */
};

/* Divides the features into parts, and gives each part its place in the file from the features'
 * known entry counts. The parts start empty. */
static pgb_status divide_features(struct transposer *transposer, const struct pgb_spool *spool,
                                  pgb_error *error)
{
    struct pgb_csc_file *csc = transposer->csc;
    struct pgb_csc_part *last = NULL;
    uint64_t entries = 0;
    for (uint32_t feature = 0; feature < spool->features; feature++) {
        const uint64_t present = spool->present[feature];
        if (!last || entries + present - last->first_entry > PGB_PART_ENTRIES) {
            PGB_TRY(pgb_grow(&csc->parts, &csc->capacity, csc->count + 1, sizeof *last, error));
            last = &csc->parts[csc->count++];
            *last = (struct pgb_csc_part){.first_feature = feature, .first_entry = entries};
        }
        last->end_feature = feature + 1;
        transposer->part_of[feature] = (uint32_t)csc->count - 1;
        entries += present;
    }
    return PGB_OK;
}

/* Copies the entries of the rows last read into `sorted`, grouped by part, with a counting sort. */
static void sort_rows(const struct transposer *transposer, const struct pgb_entries *entries)
{
    const struct pgb_entry *end = entries->buffer + entries->taken;
    uint32_t *ends = transposer->ends;
    memset(ends, 0, (transposer->csc->count + 1) * sizeof *ends);
    for (const struct pgb_entry *entry = entries->rows[0]; entry < end; entry++)
        if (!pgb_ends_row(entry))
            ends[transposer->part_of[entry->feature] + 1]++;
    for (size_t part = 1; part < transposer->csc->count; part++)
        ends[part] += ends[part - 1];
    for (uint32_t row = 0; row < entries->row_count; row++) {
        const bool has_weight = !transposer->weights || transposer->weights[row] > 0;
        for (const struct pgb_entry *entry = entries->rows[row]; !pgb_ends_row(entry); entry++)
            transposer->sorted[ends[transposer->part_of[entry->feature]]++] = (struct pgb_entry){
                .feature = entry->feature, .value = has_weight ? entry->value : NAN};
    }
}

/* Reads the next sparse rows, and their weights if needed. */
static pgb_status read_rows(const struct transposer *transposer, struct pgb_spool *spool,
                            uint64_t first_row, pgb_error *error)
{
    const uint64_t left = spool->rows - first_row;
    if (!transposer->weights)
        return pgb_spool_read_entries(spool, left, error);
    PGB_TRY(pgb_spool_read_entries(spool, pgb_min(left, MOST_WEIGHTS), error));
    return pgb_spool_copy(spool, PGB_SPOOLED_WEIGHTS, first_row, spool->entries.row_count,
                          transposer->weights, error);
}

static pgb_status write_sorted(const struct transposer *transposer, pgb_error *error)
{
    struct pgb_csc_file *csc = transposer->csc;
    for (size_t number = 0, first = 0; number < csc->count; first = transposer->ends[number++]) {
        struct pgb_csc_part *part = &csc->parts[number];
        const size_t count = transposer->ends[number] - first;
        const uint64_t place = part->first_entry + part->entry_count;
        PGB_TRY(pgb_file_write(&csc->file, transposer->sorted + first,
                               count * sizeof(struct pgb_entry), place * sizeof(struct pgb_entry),
                               error));
        part->entry_count += count;
    }
    return PGB_OK;
}

/* Regroups the spool's sparse entries by part, in one pass and fixed memory. */
static pgb_status transpose_rows(struct transposer *transposer, struct pgb_spool *spool,
                                 pgb_error *error)
{
    struct pgb_entries *entries = &spool->entries;
    PGB_TRY(PGB_NEW(transposer->part_of, spool->features, error));
    PGB_TRY(divide_features(transposer, spool, error));
    PGB_TRY(PGB_NEW(transposer->ends, transposer->csc->count + 1, error));
    PGB_TRY(PGB_NEW(transposer->sorted, entries->capacity, error));
    if (spool->has_zero_weights)
        PGB_TRY(PGB_NEW(transposer->weights, MOST_WEIGHTS, error));
    pgb_spool_rewind_entries(spool);
    for (uint64_t row = 0; row < spool->rows; row += entries->row_count) {
        PGB_TRY(read_rows(transposer, spool, row, error));
        sort_rows(transposer, entries);
        PGB_TRY(write_sorted(transposer, error));
    }
    return PGB_OK;
}

pgb_status pgb_csc_open(struct pgb_csc_file *csc, struct pgb_spool *spool, uint64_t memory_bytes,
                        pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(&csc->file, spool->params->text.scratch, error));
    PGB_TRY(pgb_file_keep_in_memory(&csc->file, memory_bytes, error));
    struct transposer transposer = {.csc = csc};
    const pgb_status status = transpose_rows(&transposer, spool, error);
    free(transposer.part_of);
    free(transposer.ends);
    free(transposer.sorted);
    free(transposer.weights);
    return status;
}

pgb_status pgb_csc_read(const struct pgb_csc_file *csc, const struct pgb_csc_part *part,
                        uint64_t first, size_t count, struct pgb_entry *entries, pgb_error *error)
{
    return pgb_file_read(&csc->file, entries, count * sizeof *entries,
                         (part->first_entry + first) * sizeof *entries, error);
}

void pgb_csc_close(struct pgb_csc_file *csc)
{
    pgb_file_close(&csc->file);
    free(csc->parts);
    *csc = (struct pgb_csc_file){0};
}
