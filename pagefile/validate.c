/* Validates and hashes the rows of decoded pages. The loops never exit early, so they vectorize. */
#include "pagefile/pagefile.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <xxhash.h>

bool pgb_entries_are_valid(const uint8_t *row, struct pgb_layout layout)
{
    const uint32_t *entries = pgb_row_entries(row, layout);
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < layout.row_entries; i++)
        wrong |= (entries[i] != PGB_NO_ENTRY) & (entries[i] >= layout.sparse_bins);
    for (uint32_t i = 1; i < layout.row_entries; i++)
        wrong |= (entries[i] != PGB_NO_ENTRY) & (entries[i] <= entries[i - 1]);
    return !wrong;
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
    switch (pagefile->schema.stride[PGB_SECTION_LABELS]) {
    case 1:
        return byte_labels_are_valid(summary, labels, rows);
    case sizeof(float):
        return all_within(labels, rows, summary->least.label, summary->greatest.label);
    default:
        return bounds_are_valid(summary, labels, rows);
    }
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
                              const uint8_t *image)
{
    const struct pgb_schema *schema = &pagefile->schema;
    const uint32_t rows = pagefile->pages[page].rows;
    const void *section[PGB_SECTION_COUNT];
    size_t floats[PGB_SECTION_COUNT];
    for (int i = 0; i < PGB_SECTION_COUNT; i++) {
        section[i] = image + pgb_image_offset(schema, rows, i);
        floats[i] = (size_t)rows * schema->stride[i] / sizeof(float);
    }
    for (size_t row = 0; schema->layout.row_entries > 0 && row < rows; row++)
        if (!pgb_entries_are_valid(image + row * schema->stride[PGB_SECTION_BINS], schema->layout))
            return PGB_INVALID_ENTRIES;
    if (!labels_are_valid(pagefile, section[PGB_SECTION_LABELS], rows))
        return "a label is out of range";
    if (!all_within(section[PGB_SECTION_WEIGHTS], floats[PGB_SECTION_WEIGHTS], 0,
                    (float)fmin(pagefile->labels.weight_sum, FLT_MAX)))
        return "a weight is out of range";
    if (!all_within(section[PGB_SECTION_OFFSETS], floats[PGB_SECTION_OFFSETS], -FLT_MAX, FLT_MAX))
        return "a base margin is not finite";
    if (schema->stride[PGB_SECTION_GROUPS] && !groups_are_valid(section[PGB_SECTION_GROUPS], rows))
        return "a query group is incomplete";
    return NULL;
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

enum {
    DIGEST_TILE_BYTES = 1 << 18
};

struct digest_job {
    const struct pgb_schema *schema;
    const struct pgb_page *page;
    const uint8_t *image;
    uint64_t tile_rows;
    _Atomic uint64_t sums[PGB_SECTION_COUNT];
};

/* Hashes one tile of a page's rows. Row hashes are summed, so page boundaries do not matter. */
static void digest_tile(void *context, size_t tile, unsigned worker)
{
    struct digest_job *job = context;
    const uint64_t end = pgb_min((tile + 1) * job->tile_rows, job->page->rows);
    for (int section = 0; section < PGB_SECTION_COUNT; section++) {
        const uint8_t *start = job->image + pgb_image_offset(job->schema, job->page->rows, section);
        const size_t stride = job->schema->stride[section];
        uint64_t sum = 0;
        for (uint64_t row = tile * job->tile_rows; stride > 0 && row < end; row++)
            sum += XXH3_64bits_withSeed(start + row * stride, stride,
                                        (job->page->first_row + row) * 0x9e3779b97f4a7c15);
        job->sums[section] += sum;
    }
}

void pgb_add_digests(const struct pgb_pagefile *pagefile, uint64_t page, const uint8_t *image,
                     struct pgb_pool *pool, uint64_t digests[PGB_SECTION_COUNT])
{
    struct digest_job job = {
        .schema = &pagefile->schema,
        .page = &pagefile->pages[page],
        .image = image,
        .tile_rows = pgb_divide_up(DIGEST_TILE_BYTES, pgb_schema_row_bytes(&pagefile->schema)),
    };
    pgb_pool_run(pool, pgb_divide_up(job.page->rows, job.tile_rows), digest_tile, &job);
    for (int section = 0; section < PGB_SECTION_COUNT; section++)
        digests[section] += job.sums[section];
}
