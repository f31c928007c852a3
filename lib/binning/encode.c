/* From values to ELLPACK rows. */
#include "binning/encode.h"

enum {
    TILE_ROWS = 128,
    ABREAST = 8,
};

/* pgb_find_bin for several values at once, so that each step's loads overlap. NaN ends in bin 0. */
static void find_bins(const float *cuts, uint32_t bins, const float values[ABREAST],
                      uint32_t found[ABREAST])
{
    memset(found, 0, ABREAST * sizeof *found);
    for (; bins > 1; bins -= bins / 2)
        for (int i = 0; i < ABREAST; i++)
            found[i] += -(uint32_t)(cuts[found[i] + bins / 2] <= values[i]) & bins / 2;
}

static void encode_feature(const struct pgb_schema *schema, uint32_t feature, const float *column,
                           size_t rows, uint8_t *bins)
{
    const struct pgb_field field = schema->fields[feature];
    const size_t stride = schema->stride[PGB_SECTION_BINS];
    const float *cuts = pgb_schema_cuts(schema, feature);
    float values[TILE_ROWS] = {0};
    uint32_t found[TILE_ROWS];
    memcpy(values, column, rows * sizeof *values);
    for (size_t row = 0; row < rows; row += ABREAST)
        find_bins(cuts, field.bins, values + row, found + row);
    for (size_t row = 0; row < rows; row++) {
        const uint32_t code = found[row] + (uint32_t)(isnan(values[row]) != 0) * field.bins;
        bins[row * stride + field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
    }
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
    for (uint32_t feature = 0; feature < features; feature++)
        encode_feature(schema, feature, pgb_spool_column(job->spool, feature) + from, rows, bins);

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

pgb_status pgb_encode_spool(struct pgb_spool *spool, struct pgb_writer *writer, pgb_error *error)
{

    struct pgb_blank_page page = pgb_writer_blank_page(writer);
    struct overlap job = {.schema = &writer->pagefile->schema, .spool = spool, .page = &page};
    for (uint64_t row = 0; row < spool->rows; row += job.rows) {
        job.block_row = row % spool->block_rows;
        job.page_row = row - page.first_row;
        job.rows = pgb_min(spool->block_rows - job.block_row, page.rows - job.page_row);
        if (job.block_row == 0)
            PGB_TRY(pgb_spool_load(spool, row / spool->block_rows, error));
        pgb_pool_run(spool->pool, pgb_divide_up(job.rows, TILE_ROWS), encode_tile, &job);
        if (job.page_row + job.rows == page.rows) {
            PGB_TRY(pgb_writer_put_page(writer, error));
            page = pgb_writer_blank_page(writer);
        }
    }
    return pgb_writer_finish(writer, error);
}
