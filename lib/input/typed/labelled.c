/* Finds the typed rows that have a label, for the `skip_unlabelled` parameter. The other rows'
 * cells are never converted, so they add no categories and cause no errors. */
#include <math.h>

#include "input/typed/piece.h"

/* Sets `labels` to NaN for each missing label, and to some number for each other. */
static void load_labels(const struct pgb_typed *typed, const struct pgb_vector *vector,
                        uint64_t first_row, size_t rows, double *labels)
{
    if (!vector->dictionary &&
        (pgb_type_is_number(vector->type) || pgb_type_is_time(vector->type))) {
        pgb_vector_numbers(vector, first_row, rows, labels);
        return;
    }
    for (size_t row = 0; row < rows; row++) {
        struct pgb_text_buffer buffer;
        struct pgb_cell_ref ref = {0};
        const bool is_missing = pgb_vector_text(vector, first_row + row, &buffer, &ref) &&
                                pgb_is_missing_label(&typed->table->reader, &ref);
        labels[row] = is_missing ? NAN : 0;
    }
}

static void find_unlabelled(const struct pgb_typed *typed, uint64_t first_row, size_t rows,
                            bool *is_unlabelled)
{
    const struct pgb_binding *binding = &typed->table->binding;
    for (uint32_t column = 0; column < binding->width; column++) {
        if (!pgb_is_label_role(binding->uses[column].role))
            continue;
        double labels[PGB_SLICE_ROWS];
        load_labels(typed, &typed->vectors[column], first_row, rows, labels);
        for (size_t row = 0; row < rows; row++)
            is_unlabelled[row] |= isnan(labels[row]) != 0;
    }
}

uint64_t pgb_select_labelled(struct pgb_piece *piece, uint64_t end)
{
    uint64_t *selection = piece->typed->selection;
    uint64_t row = piece->first_row;
    size_t count = 0;
    while (row < end && count < piece->rows) {
        bool is_unlabelled[PGB_SLICE_ROWS] = {0};
        const size_t rows = pgb_min(end - row, PGB_SLICE_ROWS);
        find_unlabelled(piece->typed, row, rows, is_unlabelled);
        for (size_t i = 0; i < rows && count < piece->rows; i++) {
            selection[count] = row++;
            count += !is_unlabelled[i];
        }
    }
    piece->rows = count;
    return row;
}
