/* Packing: spool the rows, choose the cuts, then bin the spool into pages. */
#include "binning/pack.h"

#include <inttypes.h>

#include "base/number.h"
#include "binning/cuts.h"
#include "pagefile/writer.h"

enum {
    TILE_ROWS = 256
};

uint32_t pgb_pack_max_bin(const struct pgb_params *params)
{
    return params->max_bin ? (uint32_t)params->max_bin : PGB_BYTE_VALUES;
}

uint64_t pgb_pack_page_bytes(const struct pgb_params *params, uint64_t budget_bytes)
{
    return params->page_size ? params->page_size : pgb_min(64 * PGB_MIB, budget_bytes / 8);
}

/* The peak with one thread, supposing rows as wide as they can be. */
static uint64_t bytes_needed(const struct pgb_params *params, const struct pgb_columns *columns,
                             uint64_t budget_bytes)
{
    const uint64_t features = columns->feature_count;
    const uint64_t schema_bytes = features * (pgb_pack_max_bin(params) * sizeof(float) + 256);
    const uint64_t page_bytes = pgb_max(pgb_pack_page_bytes(params, budget_bytes), features + 16);
    const uint64_t writer_bytes = 3 * (page_bytes + (uint64_t)PGB_SECTION_COUNT * PGB_SECTOR_BYTES);
    return PGB_INPUT_BYTES + 2 * schema_bytes + pgb_spool_bytes(columns) + pgb_cuts_bytes(columns) +
           writer_bytes;
}

static pgb_status refuse_budget(const struct pgb_packer *packer, const struct pgb_columns *columns,
                                pgb_error *error)
{
    /* The default page grows with the budget, so the need does too, but more slowly. */
    uint64_t least = packer->budget_bytes;
    while (bytes_needed(packer->params, columns, least) > least)
        least = pgb_round_up(bytes_needed(packer->params, columns, least), 64 * PGB_KIB);
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to pack %u features; the smallest that works "
                    "is --host-memory %s%s",
                    pgb_size_text(packer->budget_bytes).text, columns->feature_count,
                    pgb_size_text(least).text,
                    packer->params->page_size ? ", or less with a smaller --page-size" : "");
}

static pgb_status begin(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    struct pgb_packer *packer = context;
    const struct pgb_params *params = packer->params;
    packer->budget_bytes = pgb_params_host_budget(params);
    const uint64_t needed = bytes_needed(params, columns, packer->budget_bytes);
    if (needed > packer->budget_bytes)
        return refuse_budget(packer, columns, error);
    const uint64_t affordable = 1 + (packer->budget_bytes - needed) / pgb_cuts_bytes(columns);
    const unsigned threads = (unsigned)pgb_min(pgb_params_threads(params), affordable);
    PGB_TRY(pgb_pool_create(threads, &packer->pool, error));

    struct pgb_schema *schema = &packer->pagefile->schema;
    PGB_TRY(pgb_columns_copy(&schema->columns, columns, error));
    const uint32_t max_bin = packer->like ? packer->like->max_bin : pgb_pack_max_bin(params);
    PGB_TRY(pgb_schema_allocate(schema, max_bin, error));
    packer->pagefile->labels.least.label = INFINITY;
    packer->pagefile->labels.greatest.label = -INFINITY;
    return pgb_spool_open(&packer->spool, columns, params->text.scratch, error);
}

/* Only the file's own name is kept: a page file travels, and its maker's folders should not. */
static void testify(struct pgb_witness *witness, const struct pgb_batch *batch, size_t row)
{
    const char *slash = strrchr(batch->source, '/');
    witness->label = batch->labels[row];
    snprintf(witness->origin, sizeof witness->origin, "%.255s, line %" PRIu64 ", column %u",
             slash ? slash + 1 : batch->source, batch->lines[row], batch->label_position + 1);
}

static void summarize_labels(struct pgb_label_summary *summary, const struct pgb_batch *batch,
                             bool weighted)
{
    size_t least = 0;
    size_t greatest = 0;
    for (size_t row = 0; row < batch->rows; row++) {
        const float label = batch->labels[row];
        const double weight = weighted ? (double)batch->weights[row] : 1;
        least = label < batch->labels[least] ? row : least;
        greatest = label > batch->labels[greatest] ? row : greatest;
        if (summary->fraction.label == 0 && label != truncf(label))
            testify(&summary->fraction, batch, row);
        summary->weighted_sum += weight * (double)label;
        summary->weight_sum += weight;
    }
    if (batch->labels[least] < summary->least.label)
        testify(&summary->least, batch, least);
    if (batch->labels[greatest] > summary->greatest.label)
        testify(&summary->greatest, batch, greatest);
}

static pgb_status take(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_packer *packer = context;
    struct pgb_pagefile *pagefile = packer->pagefile;
    if (batch->rows > PGB_MAX_ROWS - packer->spool.rows)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s passes the limit of %" PRIu64 " rows",
                        batch->source, PGB_MAX_ROWS);
    if (batch->rows > 0)
        summarize_labels(&pagefile->labels, batch,
                         pgb_columns_have_weight(&pagefile->schema.columns));
    return pgb_spool_append(&packer->spool, batch, error);
}

struct pgb_sink pgb_packer_sink(struct pgb_packer *packer)
{
    return (struct pgb_sink){.begin = begin, .take = take, .context = packer};
}

static void list_constant_features(const struct pgb_packer *packer)
{
    const struct pgb_schema *schema = &packer->pagefile->schema;
    char list[256];
    size_t used = 0;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint64_t present = packer->spool.present[feature];
        if (schema->fields[feature].bins > 1 || (present > 0 && present < packer->spool.rows))
            continue;
        const struct pgb_column *column = &schema->columns.features[feature];
        if (++count <= 6)
            used += (size_t)snprintf(list + used, sizeof list - used, ", %.36s",
                                     column->name ? column->name
                                                  : pgb_double_text(column->position).text);
    }
    if (count > 0)
        pgb_note(&packer->params->log, "columns that never vary, and cannot be split on: %s%s",
                 list + 2, count > 6 ? " and more" : "");
}

static pgb_status complete_schema(struct pgb_packer *packer, pgb_error *error)
{
    struct pgb_schema *schema = &packer->pagefile->schema;
    const size_t features = schema->columns.feature_count;
    if (packer->like) {
        memcpy(schema->fields, packer->like->fields, features * sizeof *schema->fields);
        memcpy(schema->cuts, packer->like->cuts, features * schema->max_bin * sizeof(float));
    } else {
        PGB_TRY(pgb_choose_cuts(schema, &packer->spool, packer->pool, error));
        list_constant_features(packer);
    }
    for (size_t feature = 0; feature < features; feature++)
        schema->fields[feature].has_missing |= packer->spool.present[feature] < packer->spool.rows;
    const struct pgb_label_summary *labels = &packer->pagefile->labels;
    pgb_schema_lay_out(schema, labels->least.label >= 0 && labels->greatest.label <= UINT8_MAX &&
                                   labels->fraction.label == 0);
    return PGB_OK;
}

/* Rows that lie in both the spool's loaded block and the page being filled. */
struct overlap {
    const struct pgb_schema *schema;
    const struct pgb_spool *spool;
    const struct pgb_blank_page *page;
    size_t block_row;
    size_t page_row;
    size_t rows;
};

static void encode_tile(void *context, size_t tile, unsigned worker)
{
    const struct overlap *job = context;
    const struct pgb_schema *schema = job->schema;
    const size_t from = job->block_row + tile * TILE_ROWS;
    const size_t to = job->page_row + tile * TILE_ROWS;
    const size_t rows = pgb_min(TILE_ROWS, job->rows - tile * TILE_ROWS);
    const size_t stride = schema->stride[PGB_SECTION_BINS];
    const uint32_t features = schema->columns.feature_count;

    uint8_t *bins = job->page->section[PGB_SECTION_BINS] + to * stride;
    memset(bins, 0, rows * stride);
    for (uint32_t feature = 0; feature < features; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const float *cuts = pgb_schema_cuts(schema, feature);
        const float *values = pgb_spool_column(job->spool, feature) + from;
        for (size_t row = 0; row < rows; row++) {
            const uint32_t code =
                isnan(values[row]) ? field.bins : pgb_find_bin(cuts, field.bins, values[row]);
            bins[row * stride + field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
        }
    }

    for (uint32_t section = PGB_SECTION_LABELS; section < PGB_SECTION_COUNT; section++) {
        const size_t bytes = schema->stride[section];
        if (bytes == 0)
            continue;
        const float *values = pgb_spool_column(job->spool, features + section - 1) + from;
        uint8_t *stored = job->page->section[section] + to * bytes;
        if (bytes == sizeof(float))
            memcpy(stored, values, rows * bytes);
        for (size_t row = 0; bytes == 1 && row < rows; row++)
            stored[row] = (uint8_t)values[row];
    }
}

static pgb_status write_pages(struct pgb_packer *packer, struct pgb_writer *writer,
                              pgb_error *error)
{
    struct pgb_spool *spool = &packer->spool;
    struct pgb_blank_page page = pgb_writer_blank_page(writer);
    struct overlap job = {.schema = &packer->pagefile->schema, .spool = spool, .page = &page};
    for (uint64_t row = 0; row < spool->rows; row += job.rows) {
        job.block_row = row % spool->block_rows;
        job.page_row = row - page.first_row;
        job.rows = pgb_min(spool->block_rows - job.block_row, page.rows - job.page_row);
        if (job.block_row == 0)
            PGB_TRY(pgb_spool_load(spool, row / spool->block_rows, error));
        pgb_pool_run(packer->pool, pgb_divide_up(job.rows, TILE_ROWS), encode_tile, &job);
        if (job.page_row + job.rows == page.rows) {
            PGB_TRY(pgb_writer_put_page(writer, error));
            page = pgb_writer_blank_page(writer);
        }
    }
    return pgb_writer_finish(writer, error);
}

pgb_status pgb_packer_finish(struct pgb_packer *packer, const struct pgb_file *file,
                             pgb_error *error)
{
    if (packer->pagefile->labels.weight_sum == 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "every weight is 0, so no row counts; check the column that --weight names");
    PGB_TRY(pgb_spool_seal(&packer->spool, error));
    PGB_TRY(complete_schema(packer, error));
    struct pgb_writer writer = {0};
    pgb_status status =
        pgb_writer_open(&writer, packer->pagefile, file, packer->pool, packer->spool.rows,
                        pgb_pack_page_bytes(packer->params, packer->budget_bytes), error);
    if (status == PGB_OK)
        status = write_pages(packer, &writer, error);
    pgb_writer_close(&writer);
    return status;
}

void pgb_packer_close(struct pgb_packer *packer)
{
    pgb_spool_close(&packer->spool);
    pgb_pool_free(packer->pool);
    packer->pool = NULL;
}
