/* Writes the synthetic workload as a page file. The cuts are the exact quantiles of the normal
 * distribution, so rows are binned as they are generated, and a file made with any seed can be a
 * validation set for any other. */
#include <stdatomic.h>

#include "ingest/pack.h"
#include "ingest/synth/workload.h"
#include "math/sketch.h"
#include "pagefile/writer.h"

enum {
    TILE_BYTES = 1 << 17
};

struct job {
    const struct pgb_workload *workload;
    struct pgb_pagefile pagefile;
    struct pgb_writer writer;
    struct pgb_blank_page page;
    size_t tile_rows;
    float cuts[PGB_MAX_BINS];
    uint16_t bin_of_level[PGB_SYNTH_LEVELS];
    atomic_uint_least64_t ones;
};

static pgb_status make_schema(struct job *job, uint32_t max_bin, pgb_error *error)
{
    const struct pgb_workload *workload = job->workload;
    struct pgb_schema *schema = &job->pagefile.schema;
    PGB_TRY(pgb_columns_create(&schema->columns, workload->features, error));
    PGB_TRY(pgb_columns_name_by_position(&schema->columns, error));
    PGB_TRY(pgb_column_set(&schema->columns.label, "y", schema->columns.table_width++, error));
    PGB_TRY(pgb_schema_allocate(schema, max_bin, error));

    const uint16_t bins = pgb_cut_sorted(workload->value, PGB_SYNTH_LEVELS, max_bin - 1, job->cuts);
    for (uint32_t level = 0; level < PGB_SYNTH_LEVELS; level++)
        job->bin_of_level[level] = (uint16_t)pgb_find_bin(job->cuts, bins, workload->value[level]);
    for (uint32_t feature = 0; feature < workload->features; feature++)
        schema->fields[feature].bins = bins;
    pgb_schema_lay_out(schema, true);
    return PGB_OK;
}

/* Writes one zeroed ELLPACK row's bins from its features' levels. All features have the same bins
 * and width, so the first field describes them all. */
static void fill_row(const struct job *job, const uint16_t *levels, uint8_t *row)
{
    const struct pgb_schema *schema = &job->pagefile.schema;
    const struct pgb_field field = schema->fields[0];
    const uint32_t features = job->workload->features;
    if (field.bits) {
        for (uint32_t feature = 0, bit = 0; feature < features; feature++, bit += field.bits)
            row[bit / 8] |= (uint8_t)(job->bin_of_level[levels[feature]] << bit % 8);
        return;
    }
    uint32_t *entries = (uint32_t *)(row + schema->layout.packed_bytes);
    for (uint32_t feature = 0; feature < features; feature++)
        entries[feature] = feature * field.bins + job->bin_of_level[levels[feature]];
}

static void fill_tile(void *context, size_t tile, unsigned worker)
{
    struct job *job = context;
    const size_t stride = job->pagefile.schema.stride[PGB_SECTION_BINS];
    const size_t first = tile * job->tile_rows;
    const size_t rows = pgb_min(job->tile_rows, job->page.rows - first);
    uint8_t *bins = job->page.section[PGB_SECTION_BINS] + first * stride;
    uint8_t *labels = job->page.section[PGB_SECTION_LABELS] + first;
    uint64_t ones = 0;
    memset(bins, 0, rows * stride);
    for (size_t row = 0; row < rows; row++, bins += stride) {
        const uint16_t *levels = pgb_workload_row(job->workload, job->page.first_row + first + row,
                                                  worker, &labels[row]);
        fill_row(job, levels, bins);
        ones += labels[row];
    }
    job->ones += ones;
}

static pgb_status summarize_labels(struct job *job, pgb_error *error)
{
    struct pgb_label_summary *labels = &job->pagefile.labels;
    *labels = (struct pgb_label_summary){
        .least = {job->ones == job->workload->rows ? 1 : 0, "a generated row"},
        .greatest = {job->ones > 0 ? 1 : 0, "a generated row"},
        .weighted_sum = (double)job->ones,
        .weight_sum = (double)job->workload->rows,
    };
    PGB_TRY(PGB_NEW(labels->distinct, 2, error));
    labels->distinct[0] = labels->least.label;
    labels->distinct[1] = labels->greatest.label;
    labels->distinct_count = labels->least.label == labels->greatest.label ? 1 : 2;
    return PGB_OK;
}

static pgb_status write_pages(struct job *job, const struct pgb_params *params,
                              const struct pgb_file *file, pgb_error *error)
{
    const struct pgb_workload *workload = job->workload;
    struct pgb_pagefile *pagefile = &job->pagefile;
    struct pgb_schema *schema = &pagefile->schema;
    PGB_TRY(make_schema(job, pgb_pack_max_bin(params), error));
    const uint64_t page_bytes = pgb_pack_page_bytes(params, workload->budget_bytes);
    const uint32_t page_rows = pgb_page_rows(pagefile, workload->rows, page_bytes);
    const uint64_t writer_bytes =
        pgb_writer_bytes(pgb_max_page_bytes(pagefile, page_rows), schema->column_count);
    PGB_TRY(pgb_workload_check_budget(workload, sizeof *job + writer_bytes + 2 * schema->held_bytes,
                                      error));
    PGB_TRY(pgb_schema_allocate_cuts(schema, error));
    for (uint32_t feature = 0; feature < workload->features; feature++)
        memcpy(pgb_schema_cuts(schema, feature), job->cuts, schema->fields[0].bins * sizeof(float));
    PGB_TRY(pgb_writer_open(&job->writer, pagefile, file, workload->pool, page_rows, 1, error));

    job->tile_rows = pgb_divide_up(TILE_BYTES, schema->stride[PGB_SECTION_BINS]);
    while (pagefile->rows < workload->rows) {
        const uint32_t rows = (uint32_t)pgb_min(page_rows, workload->rows - pagefile->rows);
        PGB_TRY(pgb_writer_blank_page(&job->writer, rows, &job->page, error));
        pgb_pool_run(workload->pool, pgb_divide_up(job->page.rows, job->tile_rows), fill_tile, job);
        PGB_TRY(pgb_writer_put_page(&job->writer, false, error));
    }
    PGB_TRY(summarize_labels(job, error));
    return pgb_writer_finish(&job->writer, NULL, error);
}

pgb_status pgb_synth_pages(const struct pgb_workload *workload, const struct pgb_params *params,
                           const struct pgb_file *file, pgb_error *error)
{
    struct job *job = NULL;
    PGB_TRY(PGB_NEW(job, 1, error));
    job->workload = workload;
    const pgb_status status = write_pages(job, params, file, error);
    pgb_writer_close(&job->writer);
    pgb_pagefile_close(&job->pagefile);
    free(job);
    return status;
}
