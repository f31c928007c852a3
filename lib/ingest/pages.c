/* Bins the spooled values into ELLPACK rows and sparse rows, and writes them as pages. */
#include <math.h>

#include "ingest/steps.h"
#include "pagefile/cells.h"
#include "pagefile/writer.h"

enum {
    TILE_ROWS = 128, /* the rows that a thread bins in one task */
    FAN = 16,
};

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_counts __attribute__((vector_size(16)));

/* A feature's cuts as a two-level search tree with 16 keys in a node. Each level takes one round of
 * vector comparisons, so a lookup takes less than half the time of a binary search. Unused keys are
 * infinity. */
struct cut_tree {
    four_floats coarse[FAN / 4]; /* the first cut of each node of `fine` */
    four_floats fine[FAN][FAN / 4];
};

/* Read-only tables for turning values into bins, shared by all threads. */
struct binner {
    const struct pgb_schema *schema;
    const struct pgb_level_order *level_order;
    struct cut_tree *trees; /* for dense input: one for each feature */
    uint8_t *blank_row;     /* for sparse input: an ELLPACK row with every value missing */
};

uint64_t pgb_binning_bytes(const struct pgb_columns *columns, bool sparse)
{
    /* The all-missing row has at most one entry for each feature, and a word of padding. */
    return sparse ? (columns->feature_count + 1) * sizeof(uint32_t)
                  : columns->feature_count * sizeof(struct cut_tree);
}

static void make_cut_tree(struct cut_tree *tree, const float *cuts, uint32_t bins)
{
    for (uint32_t bin = 0; bin < FAN * FAN; bin++)
        tree->fine[bin / FAN][bin % FAN / 4][bin % 4] = bin < bins ? cuts[bin] : INFINITY;
    for (uint32_t node = 0; node < FAN; node++)
        tree->coarse[node / 4][node % 4] = tree->fine[node][0][0];
}

/* Returns the index of the last of 16 ascending cuts that is not above `value`. A true vector
 * comparison gives -1. */
static uint32_t search_node(const four_floats cuts[FAN / 4], float value)
{
    four_counts above =
        (cuts[0] > value) + (cuts[1] > value) + (cuts[2] > value) + (cuts[3] > value);
    above += (four_counts){above[2], above[3], above[0], above[1]};
    above += (four_counts){above[1], above[0], above[3], above[2]};
    return (uint32_t)(FAN - 1 + above[0]);
}

/* Bins `rows` values of a bit-packed numeric feature, and ORs the codes into rows that are `stride`
 * bytes apart. No cut compares above NaN, so NaN gets the last index, which is clamped to the
 * missing code `field.bins`. */
static void bin_feature(struct pgb_field field, const struct cut_tree *tree, const float *values,
                        size_t rows, size_t stride, uint8_t *bins)
{
    for (size_t row = 0; row < rows; row++) {
        const uint32_t node = field.bins >= FAN ? search_node(tree->coarse, values[row]) : 0;
        const uint32_t bin = node * FAN + search_node(tree->fine[node], values[row]);
        const uint32_t code = (uint32_t)pgb_min(bin, field.bins);
        bins[row * stride + field.first_bit / 8] |= (uint8_t)(code << field.first_bit % 8);
    }
}

/* Returns a value's bin, or the feature's bin count if the value is missing. */
static uint32_t code_of(const struct binner *binner, uint32_t feature, float value)
{
    const struct pgb_field field = binner->schema->fields[feature];
    if (isnan(value))
        return field.bins;
    if (!field.categorical)
        return pgb_find_bin(pgb_schema_cuts(binner->schema, feature), field.bins, value);
    const uint32_t *ranks = pgb_feature_ranks(binner->level_order, feature);
    return ranks ? ranks[(uint32_t)value] : (uint32_t)value;
}

/* Where a row's next entries go: those of wide columns into the row, and the rest to the sparse
 * rows. */
struct entry_cursor {
    uint32_t *wide;
    uint32_t *stored;
};

static void put_value(const struct binner *binner, uint32_t feature, float value, uint8_t *row,
                      struct entry_cursor *cursor)
{
    const struct pgb_field field = binner->schema->fields[feature];
    uint32_t **next = pgb_is_stored_sparse(field) ? &cursor->stored : &cursor->wide;
    if (pgb_put_code(field, code_of(binner, feature, value), row, *next))
        ++*next;
}

/* Bins up to TILE_ROWS rows of the spool's loaded block into ELLPACK rows at `bins`. */
static void bin_dense_rows(const struct binner *binner, const struct pgb_spool *spool,
                           size_t block_row, size_t rows, uint8_t *bins,
                           struct entry_cursor *cursors)
{
    const struct pgb_schema *schema = binner->schema;
    const size_t stride = pgb_row_stride(pgb_column_layout(schema));
    pgb_clear_rows(schema, rows, bins);
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const struct pgb_field field = schema->fields[feature];
        const float *values = pgb_spool_column(spool, feature) + block_row;
        if (field.bits && !field.categorical) {
            bin_feature(field, &binner->trees[feature], values, rows, stride, bins);
            continue;
        }
        for (size_t row = 0; row < rows; row++)
            put_value(binner, feature, values[row], bins + row * stride, &cursors[row]);
    }
}

/* Prefetches the first cuts that the binary searches for a sparse row will read. With many
 * features, each search would otherwise be a chain of cache misses. */
static void prefetch_cuts(const struct pgb_schema *schema, const struct pgb_entry *entry)
{
    for (; !pgb_ends_row(entry); entry++) {
        const float *cuts = pgb_schema_cuts(schema, entry->feature);
        const size_t bins = schema->fields[entry->feature].bins;
        for (size_t quarter = 1; quarter < 4; quarter++)
            __builtin_prefetch(cuts + bins * quarter / 4);
    }
}

/* Bins the sparse row that starts at `entry` into the ELLPACK row `row`. */
static void bin_sparse_row(const struct binner *binner, const struct pgb_entry *entry, uint8_t *row,
                           struct entry_cursor cursor)
{
    const struct pgb_schema *schema = binner->schema;
    prefetch_cuts(schema, entry);
    memcpy(row, binner->blank_row, pgb_row_stride(pgb_column_layout(schema)));
    for (; !pgb_ends_row(entry); entry++)
        put_value(binner, entry->feature, entry->value, row, &cursor);
}

static pgb_status open_binner(struct binner *binner, const struct pgb_schema *schema,
                              const struct pgb_level_order *level_order, bool sparse,
                              pgb_error *error)
{
    *binner = (struct binner){.schema = schema, .level_order = level_order};
    if (sparse)
        return pgb_make_blank_row(schema, &binner->blank_row, error);
    PGB_TRY(PGB_NEW(binner->trees, schema->columns.feature_count, error));
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        make_cut_tree(&binner->trees[feature], pgb_schema_cuts(schema, feature),
                      schema->fields[feature].bins);
    return PGB_OK;
}

struct job {
    struct pgb_spool *spool;
    struct binner binner;
    struct pgb_writer writer;
    struct pgb_blank_page page;

    /* The rows being copied: `rows` of them, from `block_row` of the spool's loaded block to
     * `page_row` of the page. */
    size_t block_row;
    size_t page_row;
    size_t rows;
};

/* The rows that one task copies, counted from the first of the job's current rows. */
struct tile {
    const struct job *job;
    size_t first;
    size_t rows;
};

static const float *tile_source(struct tile tile, int section, uint32_t part)
{
    const struct pgb_spool *spool = tile.job->spool;
    return pgb_spool_column(spool, spool->first_column[section] + part) + tile.job->block_row +
           tile.first;
}

static size_t stride_of(struct tile tile, int section)
{
    const struct pgb_schema *schema = tile.job->binner.schema;
    return section == PGB_SECTION_BINS ? pgb_row_stride(pgb_column_layout(schema))
                                       : schema->stride[section];
}

static void *tile_destination(struct tile tile, int section)
{
    return tile.job->page.section[section] +
           (tile.job->page_row + tile.first) * stride_of(tile, section);
}

static void fill_bins(struct tile tile)
{
    const struct job *job = tile.job;
    uint8_t *bins = tile_destination(tile, PGB_SECTION_BINS);
    const size_t stride = stride_of(tile, PGB_SECTION_BINS);
    struct entry_cursor cursors[TILE_ROWS] = {0};
    for (size_t row = 0; row < tile.rows; row++) {
        uint32_t *in_row = pgb_entries_to_fill(job->binner.schema, bins + row * stride);
        cursors[row] = (struct entry_cursor){in_row, in_row};
        if (job->page.offsets)
            cursors[row].stored =
                job->page.entries + job->page.offsets[job->page_row + tile.first + row];
    }
    if (!job->spool->sparse)
        bin_dense_rows(&job->binner, job->spool, job->block_row + tile.first, tile.rows, bins,
                       cursors);
    for (size_t row = 0; job->spool->sparse && row < tile.rows; row++)
        bin_sparse_row(&job->binner, job->spool->entries.rows[tile.first + row],
                       bins + row * stride, cursors[row]);
}

static void fill_floats(struct tile tile, int section)
{
    const uint32_t width = pgb_spool_width(tile.job->spool, section);
    float *stored = tile_destination(tile, section);
    for (uint32_t part = 0; part < width; part++) {
        const float *values = tile_source(tile, section, part);
        for (size_t row = 0; row < tile.rows; row++)
            stored[row * width + part] = values[row];
    }
}

static void fill_labels(struct tile tile)
{
    const uint32_t *ranks = pgb_label_ranks(tile.job->binner.level_order);
    const float *labels = tile_source(tile, PGB_SECTION_LABELS, 0);
    const size_t stride = stride_of(tile, PGB_SECTION_LABELS);
    if (stride == 1) {
        uint8_t *bytes = tile_destination(tile, PGB_SECTION_LABELS);
        for (size_t row = 0; row < tile.rows; row++)
            bytes[row] = ranks ? (uint8_t)ranks[(uint32_t)labels[row]] : (uint8_t)labels[row];
        return;
    }
    fill_floats(tile, PGB_SECTION_LABELS);
    float *floats = tile_destination(tile, PGB_SECTION_LABELS);
    for (size_t row = 0; ranks && row < tile.rows; row++)
        floats[row * stride / sizeof(float)] = (float)ranks[(uint32_t)labels[row]];
}

static void fill_group_positions(struct tile tile)
{
    struct pgb_group_member *members = tile_destination(tile, PGB_SECTION_GROUPS);
    const float *places = tile_source(tile, PGB_SECTION_GROUPS, 0);
    for (size_t row = 0; row < tile.rows; row++)
        members[row].place = (uint16_t)places[row];
}

static struct tile tile_at(const struct job *job, size_t number)
{
    const size_t first = number * TILE_ROWS;
    return (struct tile){job, first, pgb_min(TILE_ROWS, job->rows - first)};
}

/* Stores each row's count of sparse entries where its end offset will be. */
static void count_entries(void *context, size_t number, unsigned worker)
{
    const struct job *job = context;
    const struct pgb_spool *spool = job->spool;
    const struct pgb_field *fields = job->binner.schema->fields;
    const struct tile tile = tile_at(job, number);
    uint32_t *counts = job->page.offsets + job->page_row + tile.first + 1;
    for (size_t row = 0; row < tile.rows; row++)
        counts[row] = spool->sparse
                          ? pgb_count_stored_entries(fields, spool->entries.rows[tile.first + row])
                          : 0;
    for (uint32_t feature = 0; !spool->sparse && feature < spool->features; feature++) {
        const float *values = pgb_spool_column(spool, feature) + job->block_row + tile.first;
        for (size_t row = 0; pgb_is_stored_sparse(fields[feature]) && row < tile.rows; row++)
            counts[row] += !isnan(values[row]);
    }
}

static void set_offsets(struct job *job)
{
    pgb_pool_run(job->spool->pool, pgb_divide_up(job->rows, TILE_ROWS), count_entries, job);
    for (size_t row = job->page_row; row < job->page_row + job->rows; row++)
        job->page.offsets[row + 1] += job->page.offsets[row];
}

static void fill_tile(void *context, size_t number, unsigned worker)
{
    const struct tile tile = tile_at(context, number);
    fill_bins(tile);
    fill_labels(tile);
    fill_floats(tile, PGB_SECTION_WEIGHTS);
    fill_floats(tile, PGB_SECTION_OFFSETS);
    if (stride_of(tile, PGB_SECTION_GROUPS))
        fill_group_positions(tile);
}

/* Sets each row's `group_rows`. It walks backwards, because the position of a query group's last
 * row gives the group's size. */
static void count_group_rows(struct pgb_group_member *members, uint32_t rows)
{
    for (uint32_t end = rows; end > 0;) {
        const uint16_t group_rows = members[end - 1].place + 1;
        for (uint32_t left = group_rows; left > 0; left--)
            members[--end].group_rows = group_rows;
    }
}

static pgb_status fill_page(struct job *job, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    for (job->page_row = 0; job->page_row < job->page.rows; job->page_row += job->rows) {
        const uint64_t row = job->page.first_row + job->page_row;
        job->block_row = row % spool->block_rows;
        job->rows = pgb_min(spool->block_rows - job->block_row, job->page.rows - job->page_row);
        if (job->block_row == 0)
            PGB_TRY(pgb_spool_load(spool, row / spool->block_rows, error));
        if (spool->sparse) {
            PGB_TRY(pgb_spool_read_entries(spool, job->rows, error));
            job->rows = spool->entries.row_count;
        }
        if (job->page.offsets)
            set_offsets(job);
        pgb_pool_run(spool->pool, pgb_divide_up(job->rows, TILE_ROWS), fill_tile, job);
    }
    if (pgb_spool_width(spool, PGB_SECTION_GROUPS))
        count_group_rows((struct pgb_group_member *)job->page.section[PGB_SECTION_GROUPS],
                         job->page.rows);
    return PGB_OK;
}

static pgb_status write_all_pages(struct job *job, uint32_t page_rows, pgb_error *error)
{
    struct pgb_spool *spool = job->spool;
    pgb_spool_rewind_entries(spool);
    for (uint64_t first = 0; first < spool->rows; first += job->page.rows) {
        const uint64_t end = pgb_min(first + page_rows, spool->rows);
        float split_rows =
            0; /* rows of a query group that `end` would split, which go to the next page */
        if (end < spool->rows && pgb_spool_width(spool, PGB_SECTION_GROUPS))
            PGB_TRY(pgb_spool_copy(spool, spool->first_column[PGB_SECTION_GROUPS], end, 1,
                                   &split_rows, error));
        job->page =
            pgb_writer_blank_page(&job->writer, (uint32_t)(end - first) - (uint32_t)split_rows);
        PGB_TRY(fill_page(job, error));
        PGB_TRY(pgb_writer_put_page(&job->writer, error));
    }
    return PGB_OK;
}

pgb_status pgb_write_pages(struct pgb_pagefile *pagefile, struct pgb_spool *spool,
                           const struct pgb_level_order *level_order, struct pgb_kept_writer *kept,
                           uint32_t page_rows, const struct pgb_file *file, pgb_error *error)
{
    struct job job = {.spool = spool};
    pgb_status status = pgb_writer_open(&job.writer, pagefile, file, spool->pool, page_rows, error);
    if (status == PGB_OK)
        status = open_binner(&job.binner, &pagefile->schema, level_order, spool->sparse, error);
    if (status == PGB_OK)
        status = write_all_pages(&job, page_rows, error);
    free(job.binner.trees);
    free(job.binner.blank_row);
    if (status == PGB_OK)
        status = pgb_writer_finish(&job.writer, kept, error);
    pgb_writer_close(&job.writer);
    return status;
}
