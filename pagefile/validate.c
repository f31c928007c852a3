/* Validates packed pages, and hashes their rows. Most loops never exit early, so they vectorize. */
#include "pagefile/pagefile.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

static bool sparse_rows_are_valid(const struct pgb_schema *schema, const uint32_t *offsets,
                                  uint32_t rows, uint32_t count)
{
    uint32_t wrong = (offsets[0] != 0) | (offsets[rows] != count);
    for (uint32_t row = 0; row < rows; row++)
        wrong |= (offsets[row + 1] < offsets[row]) |
                 (offsets[row + 1] - offsets[row] > schema->stored_entries);
    const uint32_t *entries = offsets + rows + 1;
    for (uint32_t row = 0; !wrong && row < rows; row++)
        for (uint32_t i = offsets[row]; i < offsets[row + 1]; i++)
            wrong |= (entries[i] >= schema->layout.sparse_bins) |
                     (i > offsets[row] && entries[i] <= entries[i - 1]);
    return !wrong;
}

/* Whether every row is in one of the column's `runs` runs. */
static bool runs_are_valid(const struct pgb_run_group *groups, uint32_t rows, uint32_t runs)
{
    uint32_t wrong = !(groups->starts[0] & 1);
    uint32_t count = 0;
    for (size_t i = 0; i < pgb_divide_up(rows, PGB_RUN_GROUP_ROWS); i++) {
        wrong |= groups[i].runs_before != count;
        for (size_t word = 0; word < PGB_COUNT_OF(groups->starts); word++)
            count += pgb_count_ones(groups[i].starts[word]);
    }
    return !wrong && count == runs;
}

static const char *validate_bins(const struct pgb_schema *schema, uint32_t rows,
                                 const uint8_t *packed)
{
    const struct pgb_page_chunk *chunk = pgb_page_chunks(packed) + PGB_SPARSE_CHUNK;
    if (chunk->is_loaded &&
        !sparse_rows_are_valid(schema, (const uint32_t *)(packed + chunk->offset), rows,
                               chunk->count))
        return "a row's entries are out of range or order";
    for (chunk++; chunk < pgb_page_chunks(packed) + pgb_chunk_count(schema); chunk++)
        if (chunk->is_loaded && chunk->count > 0 &&
            !runs_are_valid((const struct pgb_run_group *)(packed + chunk->offset), rows,
                            chunk->count))
            return "a column's runs do not add up";
    return NULL;
}

static bool all_within(const float *values, size_t count, float least, float greatest)
{
    uint32_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong |= !(values[i] >= least) | !(values[i] <= greatest);
    return !wrong;
}

static bool byte_labels_are_valid(const struct pgb_label_summary *summary, const uint8_t *labels,
                                  uint32_t rows)
{
    uint8_t least = UINT8_MAX;
    uint8_t greatest = 0;
    for (uint32_t row = 0; row < rows; row++) {
        least = labels[row] < least ? labels[row] : least;
        greatest = labels[row] > greatest ? labels[row] : greatest;
    }
    return (float)least >= summary->least.label && (float)greatest <= summary->greatest.label;
}

static bool bounds_are_valid(const struct pgb_label_summary *summary, const float *bounds,
                             uint32_t rows)
{
    bool valid = true;
    for (const float *pair = bounds; pair < bounds + 2 * (size_t)rows; pair += 2)
        valid &= pair[0] >= summary->least.label && pair[0] <= summary->greatest.label &&
                 pair[1] >= pair[0];
    return valid;
}

/* Whether all labels lie in the range of the file's label summary, which training relies on. */
static bool labels_are_valid(const struct pgb_pagefile *pagefile, const void *labels, uint32_t rows)
{
    const struct pgb_label_summary *summary = &pagefile->labels;
    const struct pgb_columns *columns = &pagefile->schema.columns;
    if (pagefile->schema.stride[PGB_SECTION_LABELS] == 1)
        return byte_labels_are_valid(summary, labels, rows);
    if (pgb_columns_have_upper_label(columns))
        return bounds_are_valid(summary, labels, rows);
    return all_within(labels, (size_t)rows * pgb_label_count(columns), summary->least.label,
                      summary->greatest.label);
}

static bool groups_are_valid(const struct pgb_group_member *members, uint32_t rows)
{
    struct pgb_group_member next = {0};
    bool valid = true;
    for (uint32_t row = 0; row < rows; row++) {
        const struct pgb_group_member member = members[row];
        valid &= member.place == next.place && member.place < member.group_rows &&
                 (member.place == 0 || member.group_rows == next.group_rows);
        next.place = member.place + 1 < member.group_rows ? member.place + 1 : 0;
        next.group_rows = member.group_rows;
    }
    return valid && next.place == 0;
}

const char *pgb_validate_page(const struct pgb_pagefile *pagefile, uint64_t page,
                              const uint8_t *packed)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint32_t rows = pagefile->pages[page].rows;
    const void *section[PGB_SECTION_COUNT];
    size_t floats[PGB_SECTION_COUNT];
    for (int i = PGB_SECTION_LABELS; i < PGB_SECTION_COUNT; i++) {
        section[i] = packed + pgb_section_offset(schema, rows, i);
        floats[i] = (size_t)rows * schema->stride[i] / sizeof(float);
    }
    if (!labels_are_valid(pagefile, section[PGB_SECTION_LABELS], rows))
        return "a label is out of range";
    if (!all_within(section[PGB_SECTION_WEIGHTS], floats[PGB_SECTION_WEIGHTS], 0,
                    (float)fmin(pagefile->labels.weight_sum, FLT_MAX)))
        return "a weight is out of range";
    if (!all_within(section[PGB_SECTION_OFFSETS], floats[PGB_SECTION_OFFSETS], -FLT_MAX, FLT_MAX))
        return "a base margin is not finite";
    if (schema->stride[PGB_SECTION_GROUPS] && !groups_are_valid(section[PGB_SECTION_GROUPS], rows))
        return "a query group is incomplete";
    return validate_bins(schema, rows, packed);
}

pgb_status pgb_fail_damaged_page(const struct pgb_pagefile *pagefile, uint64_t page,
                                 const char *flaw, pgb_error *error)
{
    const struct pgb_file *file = &pagefile->file;
    if (pagefile->stamp.bytes > 0)
        PGB_TRY(pgb_check_unchanged(file->descriptor, pagefile->stamp, file->name, error));
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s: page %" PRIu64 " is damaged (%s); copy or pack the file again", file->name,
                    page, flaw);
}

uint64_t pgb_digest_rows(const uint8_t *rows, size_t stride, uint64_t first_row, size_t count)
{
    uint64_t sum = 0;
    for (size_t row = 0; stride > 0 && row < count; row++)
        sum += XXH3_64bits_withSeed(rows + row * stride, stride,
                                    (first_row + row) * 0x9e3779b97f4a7c15);
    return sum;
}

uint64_t pgb_digest_sparse_rows(const struct pgb_unpacking *job, uint64_t first_row, uint32_t count)
{
    uint64_t sum = 0;
    for (uint32_t row = 0; job->list.has_sparse_rows && row < count; row++) {
        const uint32_t start = pgb_sparse_offset(job, job->first_row + row);
        const uint32_t end = pgb_sparse_offset(job, job->first_row + row + 1);
        sum += pgb_digest_rows((const uint8_t *)(pgb_sparse_entries(job) + start),
                               (end - start) * sizeof(uint32_t), first_row + row, 1);
    }
    return sum;
}
