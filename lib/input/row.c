/* Sends each cell to the reader for its role, and its value to the batch. */
#include "input/row.h"

#include <math.h>

#include "input/content.h"
#include "input/numbers.h"

pgb_status pgb_row_reader_open(struct pgb_row_reader *reader, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error)
{
    reader->input = input;
    reader->columns = columns;
    columns->loose_spelling = input->like && !pgb_params_given(input->params, "spelling")
                                  ? input->like->loose_spelling
                                  : input->params->spelling == PGB_SPELLING_LOOSE;
    PGB_TRY(pgb_missing_open(&reader->missing, input->params, input->like, error));
    PGB_TRY(pgb_date_format_open(&reader->dates, input->params, input->like, error));
    return pgb_categories_open(&reader->categories, input, columns, &reader->dates, error);
}

void pgb_row_reader_close(struct pgb_row_reader *reader)
{
    pgb_categories_close(&reader->categories);
    pgb_group_ids_close(&reader->group_ids);
    pgb_missing_close(&reader->missing);
    pgb_date_format_close(&reader->dates);
}

/* A feature or the label. */
static inline pgb_status read_value(struct pgb_row_reader *reader, struct pgb_use use,
                                    const struct pgb_spot *spot, float *value, pgb_error *error)
{
    const uint32_t index = pgb_coder_index(reader->columns, use);
    const enum pgb_content before = reader->categories.coders[index].content;
    *value = before == PGB_HOLDS_UNUSABLE ? 0 : NAN;
    if (before == PGB_HOLDS_UNUSABLE ||
        (use.role == PGB_ROLE_FEATURE && pgb_missing_has_text(&reader->missing, spot->text)))
        return PGB_OK;
    if (pgb_is_category(&reader->categories, index, spot))
        return pgb_read_category(&reader->categories, index, spot, value, error);
    return before == PGB_HOLDS_NOTHING_YET ? pgb_read_first_number(reader, use, spot, value, error)
                                           : pgb_read_number(reader, use, spot, value, error);
}

static pgb_status read_required(struct pgb_row_reader *reader, struct pgb_use use,
                                const struct pgb_spot *spot, float *value, pgb_error *error)
{
    PGB_TRY(use.role == PGB_ROLE_LABEL ? read_value(reader, use, spot, value, error)
                                       : pgb_read_number(reader, use, spot, value, error));
    if (isnan(*value))
        return pgb_refuse_cell(
            spot, error, "is a missing %s; fill it in, or remove the row%s",
            pgb_role_noun(use.role),
            pgb_could_be_class(reader, use) && spot->text.length > 0 &&
                    reader->categories.coders[reader->columns->feature_count].content !=
                        PGB_HOLDS_NUMBERS
                ? ". If it is a class, name the column in --categorical"
                : "");
    if (use.role == PGB_ROLE_WEIGHT && *value < 0)
        return pgb_refuse_cell(spot, error, "is a negative weight; weights must be 0 or more");
    return PGB_OK;
}

pgb_status pgb_read_spot(struct pgb_row_reader *reader, struct pgb_use use,
                         const struct pgb_spot *spot, struct pgb_batch *batch, pgb_error *error)
{
    const size_t row = batch->rows;
    const struct pgb_columns *columns = reader->columns;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return read_value(reader, use, spot,
                          &batch->values[row * columns->feature_count + use.index], error);
    case PGB_ROLE_LABEL:
        return read_required(reader, use, spot, &batch->labels[row], error);
    case PGB_ROLE_WEIGHT:
        return read_required(reader, use, spot, &batch->weights[row], error);
    case PGB_ROLE_BASE_MARGIN:
        return read_required(reader, use, spot,
                             &batch->base_margins[row * columns->base_margin_count + use.index],
                             error);
    case PGB_ROLE_UPPER_LABEL:
        return pgb_read_upper_label(reader, spot, batch->labels[row], &batch->upper_labels[row],
                                    error);
    case PGB_ROLE_GROUP:
        return pgb_read_group_id(&reader->group_ids, spot, reader->input->params,
                                 &batch->starts_group[row], error);
    case PGB_ROLE_ID:
        return pgb_ids_add(&batch->ids, spot->text.bytes, spot->text.length, error);
    case PGB_ROLE_BLANK:
        return spot->text.length == 0
                   ? PGB_OK
                   : pgb_refuse_cell(spot, error,
                                     "is in a column with no name; name it in the header, or if it "
                                     "only numbers the rows, leave it out with --drop %u",
                                     spot->cell);
    default:
        return PGB_OK;
    }
}

static bool read_known_value(const struct pgb_row_reader *reader, struct pgb_use use,
                             const struct pgb_spot *spot, float *value)
{
    const uint32_t coder = pgb_coder_index(reader->columns, use);
    return pgb_holds_categories(reader->categories.coders[coder].content)
               ? pgb_find_category(&reader->categories, coder, spot, value)
               : pgb_read_known_number(reader, use, spot, value);
}

/* Programs that keep an empty string apart from a null write it as "". */
static bool is_empty_string(const struct pgb_row_reader *reader, struct pgb_text text, bool quoted)
{
    return quoted && text.length == 0 && !reader->quotes_nulls;
}

bool pgb_read_known(const struct pgb_row_reader *reader, struct pgb_use use, struct pgb_text text,
                    bool quoted, float *value)
{
    const struct pgb_spot spot = {.text = text, .is_string = is_empty_string(reader, text, quoted)};
    *value = NAN;
    if (use.role == PGB_ROLE_FEATURE)
        return pgb_missing_has_text(&reader->missing, text) ||
               read_known_value(reader, use, &spot, value);
    const bool known = use.role == PGB_ROLE_LABEL
                           ? read_known_value(reader, use, &spot, value)
                           : pgb_read_known_number(reader, use, &spot, value);
    return known && !isnan(*value) && !(use.role == PGB_ROLE_WEIGHT && *value < 0);
}

pgb_status pgb_read_row(struct pgb_row_reader *reader, const struct pgb_binding *binding,
                        const struct pgb_record *record, bool may_be_header,
                        struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_spot spot = {.record = record, .may_be_header = may_be_header};
    struct pgb_spot upper_label = {0}; /* waits for the label, which may lie to its right */
    for (; spot.cell < binding->width; spot.cell++) {
        spot.text = pgb_cell_text(record, spot.cell);
        spot.is_string = is_empty_string(reader, spot.text, record->quoted[spot.cell]);
        spot.name = binding->names ? binding->names[spot.cell] : NULL;
        if (binding->uses[spot.cell].role == PGB_ROLE_UPPER_LABEL)
            upper_label = spot;
        else
            PGB_TRY(pgb_read_spot(reader, binding->uses[spot.cell], &spot, batch, error));
    }
    if (upper_label.record)
        PGB_TRY(pgb_read_spot(reader, binding->uses[upper_label.cell], &upper_label, batch, error));
    pgb_categories_end_row(&reader->categories);
    batch->lines[batch->rows++] = record->line;
    return PGB_OK;
}
