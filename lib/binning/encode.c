/* From values to ELLPACK rows. */
#include "binning/encode.h"

enum {
    TILE_ROWS = 128,
    FAN = 16,
};

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_counts __attribute__((vector_size(16)));

/* A feature's cuts as a tree of two levels, each searched with one round of comparisons: less than
 * half the time of a binary search. Unused places hold infinity. */
struct ruler {
    four_floats coarse[FAN / 4]; /* the first cut of each line of `fine` */
    four_floats fine[FAN][FAN / 4];
};

uint64_t pgb_encode_bytes(const struct pgb_columns *columns)
{
    return columns->feature_count * sizeof(struct ruler);
}

static void make_ruler(struct ruler *ruler, const float *cuts, uint32_t bins)
{
    for (uint32_t bin = 0; bin < FAN * FAN; bin++)
        ruler->fine[bin / FAN][bin % FAN / 4][bin % 4] = bin < bins ? cuts[bin] : INFINITY;
    for (uint32_t line = 0; line < FAN; line++)
        ruler->coarse[line / 4][line % 4] = ruler->fine[line][0][0];
}

/* The last of 16 cuts that is not above the value. A true comparison is -1. */
static uint32_t place_among(const four_floats cuts[FAN / 4], float value)
{
    four_counts above =
        (cuts[0] > value) + (cuts[1] > value) + (cuts[2] > value) + (cuts[3] > value);
    above += (four_counts){above[2], above[3], above[0], above[1]};
    above += (four_counts){above[1], above[0], above[3], above[2]};
    return (uint32_t)(FAN - 1 + above[0]);
}

/* No cut is above NaN, so it lands in the last place of all, and from there on the missing code. */
static void encode_feature(struct pgb_field field, const struct ruler *ruler, const float *values,
                           size_t rows, size_t stride, uint8_t *bins)
{
    for (size_t row = 0; row < rows; row++) {
        const uint32_t line = field.bins >= FAN ? place_among(ruler->coarse, values[row]) : 0;
        const uint32_t bin = line * FAN + place_among(ruler->fine[line], values[row]);
        const uint32_t code = (uint32_t)pgb_min(bin, field.bins);
        bins[row * stride + field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
    }
}

/* Rows that lie in both the spool's loaded block and the page being filled. */
struct overlap {
    const struct pgb_schema *schema;
    const struct ruler *rulers;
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
        encode_feature(schema->fields[feature], &job->rulers[feature],
                       pgb_spool_column(job->spool, feature) + from, rows, stride, bins);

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

static pgb_status write_pages(struct pgb_spool *spool, const struct ruler *rulers,
                              struct pgb_writer *writer, pgb_error *error)
{
    struct pgb_blank_page page = pgb_writer_blank_page(writer);
    struct overlap job = {
        .schema = &writer->pagefile->schema, .rulers = rulers, .spool = spool, .page = &page};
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

pgb_status pgb_encode_spool(struct pgb_spool *spool, struct pgb_writer *writer, pgb_error *error)
{
    const struct pgb_schema *schema = &writer->pagefile->schema;
    struct ruler *rulers = NULL;
    PGB_TRY(PGB_NEW(rulers, spool->features, error));
    for (uint32_t feature = 0; feature < spool->features; feature++)
        make_ruler(&rulers[feature], pgb_schema_cuts(schema, feature),
                   schema->fields[feature].bins);
    const pgb_status status = write_pages(spool, rulers, writer, error);
    free(rulers);
    return status;
}
