/* Copies batches of rows into the spool's columns, or into its sparse entries. */
#include <math.h>
#include <stdatomic.h>

#include "ingest/spool.h"
#include "math/array.h"

enum {
    TASK_CELLS = 1 << 15
};

/* A range of a batch's rows that fits in the block being filled. */
struct slice {
    struct pgb_spool *spool;
    const struct pgb_batch *batch;
    size_t first; /* the first row's index in the batch */
    size_t place; /* the first row's index in the block */
    size_t rows;
    size_t task_rows;
    atomic_bool infinite;
};

static pgb_status refuse_any_infinity(const struct slice *slice, pgb_error *error)
{
    for (size_t row = 0; row < slice->rows; row++) {
        const struct pgb_cells cells =
            pgb_batch_cells(slice->batch, slice->spool->features, slice->first + row);
        for (size_t cell = 0; cell < cells.count; cell++)
            if (isinf(cells.values[cell]) &&
                !pgb_is_sentinel(&slice->spool->sentinels, pgb_cell_feature(cells, cell),
                                 cells.values[cell]))
                return PGB_FAIL(error, PGB_ERROR_DATA,
                                "row %" PRIu64 ", feature %u: the value is infinite; give a finite "
                                "one, or NaN if it is missing",
                                slice->spool->rows + row, pgb_cell_feature(cells, cell));
    }
    return PGB_OK;
}

/* Copies one task's dense rows into the block's columns. Adding 0 turns -0 into 0. */
static void transpose(void *context, size_t task, unsigned worker)
{
    struct slice *slice = context;
    const size_t features = slice->spool->features;
    const pgb_array *arrays = slice->batch->features;
    const size_t end = pgb_min((task + 1) * slice->task_rows, slice->rows);
    unsigned infinite = 0;
    for (size_t first = task * slice->task_rows; first < end; first += PGB_CACHE_LINE_FLOATS) {
        const size_t last = pgb_min(first + PGB_CACHE_LINE_FLOATS, end);
        for (uint32_t feature = 0; feature < features; feature++) {
            float *column = pgb_spool_column(slice->spool, feature) + slice->place;
            for (size_t row = first; row < last; row++) {
                column[row] =
                    arrays ? pgb_array_value(&arrays[feature], slice->first + row)
                           : slice->batch->values[(slice->first + row) * features + feature] + 0.0F;
                infinite |= fabsf(column[row]) == INFINITY;
            }
        }
    }
    if (infinite)
        slice->infinite = true;
}

/* Copies sparse rows into the columns of a dense block, with NaN for absent entries. */
static void scatter(const struct slice *slice)
{
    const struct pgb_spool *spool = slice->spool;
    for (uint32_t feature = 0; feature < spool->features; feature++)
        for (size_t row = 0; row < slice->rows; row++)
            pgb_spool_column(spool, feature)[slice->place + row] = NAN;
    for (size_t row = 0; row < slice->rows; row++) {
        const struct pgb_cells cells =
            pgb_batch_cells(slice->batch, spool->features, slice->first + row);
        for (size_t cell = 0; cell < cells.count; cell++)
            pgb_spool_column(spool, pgb_cell_feature(cells, cell))[slice->place + row] =
                cells.values[cell] + 0.0F;
    }
}

/* Appends one sparse row without its missing values, and counts each stored value in
 * present[feature]. */
static pgb_status append_entries(struct pgb_entries *entries, struct pgb_cells row,
                                 const struct pgb_sentinels *sentinels, uint64_t *present,
                                 pgb_error *error)
{
    if (entries->filled + row.count >= entries->capacity)
        PGB_TRY(pgb_entries_flush(entries, error));
    struct pgb_entry *next = entries->buffer + entries->filled;
    for (size_t cell = 0; cell < row.count; cell++) {
        const uint32_t feature = pgb_cell_feature(row, cell);
        if (isnan(row.values[cell]) || pgb_is_sentinel(sentinels, feature, row.values[cell]))
            continue;
        *next = (struct pgb_entry){feature, row.values[cell] + 0.0F};
        present[next++->feature]++;
    }
    *next++ = (struct pgb_entry){.feature = PGB_NO_COLUMN};
    entries->filled = (size_t)(next - entries->buffer);
    return PGB_OK;
}

static pgb_status put_features(struct slice *slice, pgb_error *error)
{
    struct pgb_spool *spool = slice->spool;
    if (!spool->sparse && !slice->batch->row_starts) {
        pgb_pool_run(spool->pool, pgb_divide_up(slice->rows, slice->task_rows), transpose, slice);
        return slice->infinite ? refuse_any_infinity(slice, error) : PGB_OK;
    }
    PGB_TRY(refuse_any_infinity(slice, error));
    if (!spool->sparse)
        scatter(slice);
    for (size_t row = 0; row < slice->rows && spool->sparse; row++)
        PGB_TRY(append_entries(&spool->entries,
                               pgb_batch_cells(slice->batch, spool->features, slice->first + row),
                               &spool->sentinels, spool->present, error));
    return PGB_OK;
}

/* Copies a row-major array of the batch, with `width` values in a row, into `width` consecutive
 * columns of the block. */
static void put_columns(const struct slice *slice, uint32_t first_column, uint32_t width,
                        const float *values)
{
    for (uint32_t part = 0; part < width; part++) {
        float *column = pgb_spool_column(slice->spool, first_column + part) + slice->place;
        if (width == 1)
            memcpy(column, values + slice->first, slice->rows * sizeof *column);
        for (size_t row = 0; width > 1 && row < slice->rows; row++)
            column[row] = values[(slice->first + row) * width + part];
    }
}

static void put_group_places(const struct slice *slice)
{
    struct pgb_spool *spool = slice->spool;
    float *places = pgb_spool_column(spool, spool->first_column[PGB_SECTION_GROUPS]) + slice->place;
    for (size_t row = 0; row < slice->rows; row++) {
        if (slice->batch->starts_group[slice->first + row])
            spool->group_place = 0;
        places[row] = (float)spool->group_place++;
    }
}

static void put_labels_and_metadata(const struct slice *slice)
{
    const struct pgb_spool *spool = slice->spool;
    const struct pgb_batch *batch = slice->batch;
    const uint32_t *first = spool->first_column;
    put_columns(slice, first[PGB_SECTION_LABELS], 1, batch->labels);
    put_columns(slice, first[PGB_SECTION_LABELS] + 1,
                pgb_spool_width(spool, PGB_SECTION_LABELS) - 1, batch->upper_labels);
    put_columns(slice, first[PGB_SECTION_WEIGHTS], pgb_spool_width(spool, PGB_SECTION_WEIGHTS),
                batch->weights);
    put_columns(slice, first[PGB_SECTION_OFFSETS], pgb_spool_width(spool, PGB_SECTION_OFFSETS),
                batch->base_margins);
    if (pgb_spool_width(spool, PGB_SECTION_GROUPS))
        put_group_places(slice);
}

pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error)
{
    struct slice slice = {
        .spool = spool,
        .batch = batch,
        .task_rows =
            pgb_round_up(pgb_divide_up(TASK_CELLS, spool->features), PGB_CACHE_LINE_FLOATS),
    };
    for (; slice.first < batch->rows; slice.first += slice.rows) {
        slice.place = spool->rows % spool->block_rows;
        slice.rows = pgb_min(batch->rows - slice.first, spool->block_rows - slice.place);
        if (slice.place == 0) {
            PGB_TRY(pgb_check_cancel(spool->cancel, error));
            pgb_spool_begin_block(spool);
        }
        PGB_TRY(put_features(&slice, error));
        put_labels_and_metadata(&slice);
        spool->rows += slice.rows;
        if (spool->rows % spool->block_rows == 0)
            PGB_TRY(pgb_spool_end_block(spool, error));
    }
    return PGB_OK;
}
