/* Copies batches into the spool. */
#include <math.h>
#include <stdatomic.h>

#include "binning/spool.h"

enum {
    TASK_CELLS = 1 << 15
};

/* Rows of a batch that fit in the block being filled. */
struct piece {
    struct pgb_spool *spool;
    const struct pgb_batch *batch;
    size_t first; /* in the batch */
    size_t place; /* in the block */
    size_t rows;
    size_t task_rows;
    atomic_bool infinite;
};

static pgb_status refuse_any_infinity(const struct piece *piece, pgb_error *error)
{
    for (size_t row = 0; row < piece->rows; row++) {
        const struct pgb_cells cells =
            pgb_batch_cells(piece->batch, piece->spool->features, piece->first + row);
        for (size_t cell = 0; cell < cells.count; cell++)
            if (isinf(cells.values[cell]) &&
                !pgb_is_sentinel(&piece->spool->sentinels, pgb_cell_feature(cells, cell),
                                 cells.values[cell]))
                return PGB_FAIL(error, PGB_ERROR_DATA,
                                "row %" PRIu64 ", feature %u: the value is infinite; give a finite "
                                "one, or NaN if it is missing",
                                piece->spool->rows + row, pgb_cell_feature(cells, cell));
    }
    return PGB_OK;
}

static void transpose(void *context, size_t task, unsigned worker)
{
    struct piece *piece = context;
    const size_t features = piece->spool->features;
    const float *values = piece->batch->values + piece->first * features;
    const size_t end = pgb_min((task + 1) * piece->task_rows, piece->rows);
    unsigned infinite = 0;
    for (size_t first = task * piece->task_rows; first < end; first += PGB_LINE_CELLS) {
        const size_t last = pgb_min(first + PGB_LINE_CELLS, end);
        for (uint32_t feature = 0; feature < features; feature++) {
            float *column = pgb_spool_column(piece->spool, feature) + piece->place;
            for (size_t row = first; row < last; row++) {
                column[row] = values[row * features + feature] + 0.0F;
                infinite |= fabsf(column[row]) == INFINITY;
            }
        }
    }
    if (infinite)
        piece->infinite = true;
}

static void scatter(const struct piece *piece)
{
    const struct pgb_spool *spool = piece->spool;
    for (uint32_t feature = 0; feature < spool->features; feature++)
        for (size_t row = 0; row < piece->rows; row++)
            pgb_spool_column(spool, feature)[piece->place + row] = NAN;
    for (size_t row = 0; row < piece->rows; row++) {
        const struct pgb_cells cells =
            pgb_batch_cells(piece->batch, spool->features, piece->first + row);
        for (size_t cell = 0; cell < cells.count; cell++)
            pgb_spool_column(spool, pgb_cell_feature(cells, cell))[piece->place + row] =
                cells.values[cell] + 0.0F;
    }
}

static pgb_status put_features(struct piece *piece, pgb_error *error)
{
    struct pgb_spool *spool = piece->spool;
    if (!spool->sparse && !piece->batch->row_starts) {
        pgb_pool_run(spool->pool, pgb_divide_up(piece->rows, piece->task_rows), transpose, piece);
        return piece->infinite ? refuse_any_infinity(piece, error) : PGB_OK;
    }
    PGB_TRY(refuse_any_infinity(piece, error));
    if (!spool->sparse)
        scatter(piece);
    for (size_t row = 0; row < piece->rows && spool->sparse; row++)
        PGB_TRY(pgb_entries_append(
            &spool->entries, pgb_batch_cells(piece->batch, spool->features, piece->first + row),
            &spool->sentinels, spool->present, error));
    return PGB_OK;
}

/* `values` has `width` for each row of the batch, which go to as many columns. */
static void put_columns(const struct piece *piece, uint32_t first_column, uint32_t width,
                        const float *values)
{
    for (uint32_t part = 0; part < width; part++) {
        float *column = pgb_spool_column(piece->spool, first_column + part) + piece->place;
        if (width == 1)
            memcpy(column, values + piece->first, piece->rows * sizeof *column);
        for (size_t row = 0; width > 1 && row < piece->rows; row++)
            column[row] = values[(piece->first + row) * width + part];
    }
}

static void put_group_places(const struct piece *piece)
{
    struct pgb_spool *spool = piece->spool;
    float *places = pgb_spool_column(spool, spool->first_column[PGB_SECTION_GROUPS]) + piece->place;
    for (size_t row = 0; row < piece->rows; row++) {
        if (piece->batch->starts_group[piece->first + row])
            spool->group_place = 0;
        places[row] = (float)spool->group_place++;
    }
}

static void put_others(const struct piece *piece)
{
    const struct pgb_spool *spool = piece->spool;
    const struct pgb_batch *batch = piece->batch;
    const uint32_t *first = spool->first_column;
    put_columns(piece, first[PGB_SECTION_LABELS], 1, batch->labels);
    put_columns(piece, first[PGB_SECTION_LABELS] + 1,
                pgb_spool_width(spool, PGB_SECTION_LABELS) - 1, batch->upper_labels);
    put_columns(piece, first[PGB_SECTION_WEIGHTS], pgb_spool_width(spool, PGB_SECTION_WEIGHTS),
                batch->weights);
    put_columns(piece, first[PGB_SECTION_OFFSETS], pgb_spool_width(spool, PGB_SECTION_OFFSETS),
                batch->base_margins);
    if (pgb_spool_width(spool, PGB_SECTION_GROUPS))
        put_group_places(piece);
}

pgb_status pgb_spool_append(struct pgb_spool *spool, const struct pgb_batch *batch,
                            pgb_error *error)
{
    struct piece piece = {
        .spool = spool,
        .batch = batch,
        .task_rows = pgb_round_up(pgb_divide_up(TASK_CELLS, spool->features), PGB_LINE_CELLS),
    };
    for (; piece.first < batch->rows; piece.first += piece.rows) {
        piece.place = spool->rows % spool->block_rows;
        piece.rows = pgb_min(batch->rows - piece.first, spool->block_rows - piece.place);
        if (piece.place == 0) {
            PGB_TRY(pgb_check_cancel(spool->cancel, error));
            pgb_spool_begin_block(spool);
        }
        PGB_TRY(put_features(&piece, error));
        put_others(&piece);
        spool->rows += piece.rows;
        if (spool->rows % spool->block_rows == 0)
            PGB_TRY(pgb_spool_end_block(spool, error));
    }
    return PGB_OK;
}
