/* Rewrites the category codes of a feature that had too many categories. */
#include "ingest/renumbering.h"

#include "input/input.h"
#include "pagefile/writer.h"

enum {
    CHUNK_ROWS = 4096
};

static pgb_status renumber_chunk(struct pgb_renumbering *renumbering, float *values, size_t rows,
                                 pgb_error *error)
{
    uint16_t overflow[CHUNK_ROWS] = {0};
    const size_t count = pgb_min(rows, renumbering->overflow_count - renumbering->overflow_taken);
    if (count > 0)
        PGB_TRY(pgb_file_read(&renumbering->overflow, overflow, count * sizeof *overflow,
                              renumbering->overflow_taken * sizeof *overflow, error));
    size_t taken = 0;
    for (size_t row = 0; row < rows; row++) {
        const float value = values[row];
        uint16_t code = 0;
        if (isnan(value))
            code = renumbering->codes[renumbering->read_count + pgb_nan_payload(value)];
        else if (value == PGB_OVERFLOW_CODE && taken < count)
            code = overflow[taken++];
        else if (value >= 0 && value < (float)renumbering->read_count)
            code = renumbering->codes[(uint32_t)value];
        else
            return PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
        values[row] = code == PGB_MISSING_CODE ? NAN : (float)code;
    }
    renumbering->overflow_taken += taken;
    return PGB_OK;
}

pgb_status pgb_renumber(struct pgb_renumbering *renumbering, float *values, size_t rows,
                        pgb_error *error)
{
    for (size_t first = 0; first < rows; first += CHUNK_ROWS)
        PGB_TRY(
            renumber_chunk(renumbering, values + first, pgb_min(rows - first, CHUNK_ROWS), error));
    return PGB_OK;
}

void pgb_renumbering_close(struct pgb_renumbering *renumbering)
{
    free(renumbering->codes);
    pgb_file_close(&renumbering->overflow);
}
