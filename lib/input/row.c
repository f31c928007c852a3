/* Turns cells into a batch's numbers, and says what is wrong with those that are not. */
#include "input/row.h"

#include <math.h>

pgb_status pgb_row_reader_open(struct pgb_row_reader *reader, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error)
{
    reader->input = input;
    reader->columns = columns;
    columns->loose_spelling = input->like && !pgb_params_given(input->params, "spelling")
                                  ? input->like->loose_spelling
                                  : input->params->spelling == PGB_SPELLING_LOOSE;
    PGB_TRY(pgb_missing_open(&reader->missing, input->params, input->like, error));
    return pgb_categories_open(&reader->categories, input, columns, error);
}

void pgb_row_reader_close(struct pgb_row_reader *reader)
{
    pgb_categories_close(&reader->categories);
    pgb_group_ids_close(&reader->group_ids);
    pgb_missing_close(&reader->missing);
}

static bool could_be_class(const struct pgb_row_reader *reader, struct pgb_use use)
{
    return !reader->input->like && use.role == PGB_ROLE_LABEL &&
           !pgb_columns_have_upper_label(reader->columns);
}

static pgb_status refuse_word(const struct pgb_row_reader *reader, struct pgb_use use,
                              const struct pgb_spot *spot, pgb_error *error)
{
    const struct pgb_columns *like = reader->input->like;
    const bool is_feature = use.role == PGB_ROLE_FEATURE;
    const bool could_be_category = (!like && is_feature) || could_be_class(reader, use);
    if (pgb_is_formatted_number(spot->text))
        return pgb_refuse_cell(spot, error, "is not a plain number; %s%s",
                               pgb_notation_remedy(&reader->notation, spot->text),
                               could_be_category ? "; or name the column in --categorical" : "");
    const char *remedy = "write it as a plain number";
    if (could_be_category)
        remedy = is_feature ? "correct it or leave it empty; or name the word in --missing, or the "
                              "column in --categorical or --drop"
                            : "correct it, or if the classes mix words with numbers, name the "
                              "column in --categorical";
    else if (is_feature)
        remedy = like->features[use.index].categorical
                     ? "the model has no names for this column's categories, so give their numbers"
                     : "the training data had no words here, so correct it or leave it empty, or "
                       "name it in --missing";
    return pgb_refuse_cell(spot, error, "is not a number; %s", remedy);
}

/* The training data does not remember which of its numbers were truths. */
static bool takes_truths(const struct pgb_row_reader *reader, struct pgb_use use)
{
    const struct pgb_columns *like = reader->input->like;
    return like && (use.role == PGB_ROLE_LABEL ||
                    (use.role == PGB_ROLE_FEATURE && !like->features[use.index].categorical));
}

static enum pgb_cell_kind read_noted(struct pgb_row_reader *reader, const struct pgb_spot *spot,
                                     float *value)
{
    if (pgb_notation_awaits(&reader->notation, spot->text))
        pgb_notation_learn(&reader->notation, spot);
    return pgb_notation_read(&reader->notation, spot->text, value);
}

/* `value` is finite, or NaN if the cell is missing. */
static pgb_status read_number(struct pgb_row_reader *reader, struct pgb_use use,
                              const struct pgb_spot *spot, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = read_noted(reader, spot, value);
    if (kind == PGB_CELL_TEXT)
        return takes_truths(reader, use) && pgb_read_truth(spot->text, value)
                   ? PGB_OK
                   : refuse_word(reader, use, spot, error);
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    if (kind == PGB_CELL_INFINITE)
        return pgb_refuse_cell(
            spot, error,
            "is beyond the range of a 32-bit float; give a finite value within "
            "3.4e38%s",
            use.role == PGB_ROLE_FEATURE ? ", or leave it empty, or pass --missing inf,-inf" : "");
    return PGB_OK;
}

float pgb_plain_bound(const struct pgb_row_reader *reader)
{
    return reader->input->like || reader->noted_rounding ? INFINITY : 0x1p24F;
}

/* Dates and times written as whole numbers lose their last digits in a float. */
static bool deserves_note(const struct pgb_row_reader *reader, struct pgb_use use,
                          struct pgb_text text, float value)
{
    const size_t sign = value < 0;
    uint64_t whole = 0;
    return use.role == PGB_ROLE_FEATURE && fabsf(value) >= pgb_plain_bound(reader) &&
           pgb_parse_count(text.bytes + sign, text.length - sign, &whole) &&
           (double)whole != (double)fabsf(value);
}

static void note_rounding(struct pgb_row_reader *reader, const struct pgb_spot *spot)
{
    const struct pgb_text text = spot->text;
    reader->noted_rounding = true;
    pgb_note(&reader->input->params->log,
             "%s%s, column %u: %.*s is rounded to a 32-bit float, so close values "
             "merge; to keep them apart, subtract an offset from the column, or if they are "
             "ids, name it in --categorical",
             spot->record->source, pgb_line_text(spot->record).text, spot->cell + 1,
             (int)text.length, text.bytes);
}

/* A feature or the label. */
static inline pgb_status read_value(struct pgb_row_reader *reader, struct pgb_use use,
                                    const struct pgb_spot *spot, float *value, pgb_error *error)
{
    const uint32_t index = pgb_coder_index(reader->columns, use);
    *value = NAN;
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_text(&reader->missing, spot->text))
        return PGB_OK;
    if (pgb_is_category(&reader->categories, index, spot))
        return pgb_read_category(&reader->categories, index, spot, value, error);
    PGB_TRY(read_number(reader, use, spot, value, error));
    if (deserves_note(reader, use, spot->text, *value))
        note_rounding(reader, spot);
    return PGB_OK;
}

static pgb_status read_required(struct pgb_row_reader *reader, struct pgb_use use,
                                const struct pgb_spot *spot, float *value, pgb_error *error)
{
    PGB_TRY(use.role == PGB_ROLE_LABEL ? read_value(reader, use, spot, value, error)
                                       : read_number(reader, use, spot, value, error));
    if (isnan(*value))
        return pgb_refuse_cell(spot, error, "is a missing %s; fill it in, or remove the row%s",
                               pgb_role_noun(use.role),
                               could_be_class(reader, use) &&
                                       pgb_same_text(spot->text, pgb_text_of("None"))
                                   ? ". If it is a class, name the column in --categorical"
                                   : "");
    if (use.role == PGB_ROLE_WEIGHT && *value < 0)
        return pgb_refuse_cell(spot, error, "is a negative weight; weights must be 0 or more");
    return PGB_OK;
}

static pgb_status read_upper_label(struct pgb_row_reader *reader, const struct pgb_spot *spot,
                                   float label, float *value, pgb_error *error)
{
    const enum pgb_cell_kind kind = read_noted(reader, spot, value);
    if (kind == PGB_CELL_TEXT)
        return pgb_refuse_cell(spot, error,
                               "is not a number; write it as one, or leave it empty for no bound");
    if (kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (*value < label)
        return pgb_refuse_cell(spot, error,
                               "is below the label, %s, which is the lower bound; correct one, or "
                               "leave it empty for no bound",
                               pgb_float_text(label).text);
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
        return read_upper_label(reader, spot, batch->labels[row], &batch->upper_labels[row], error);
    case PGB_ROLE_GROUP:
        return pgb_read_group_id(&reader->group_ids, spot, &batch->starts_group[row], error);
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

static bool read_known_number(const struct pgb_row_reader *reader, struct pgb_use use,
                              struct pgb_text text, float *value)
{
    if (pgb_notation_awaits(&reader->notation, text))
        return false;
    const enum pgb_cell_kind kind = pgb_notation_read(&reader->notation, text, value);
    if (kind == PGB_CELL_TEXT)
        return takes_truths(reader, use) && pgb_read_truth(text, value);
    if (use.role == PGB_ROLE_UPPER_LABEL && kind == PGB_CELL_MISSING)
        *value = INFINITY;
    if (use.role == PGB_ROLE_FEATURE && pgb_missing_has_value(&reader->missing, *value))
        *value = NAN;
    return (kind != PGB_CELL_INFINITE || use.role == PGB_ROLE_UPPER_LABEL) &&
           !deserves_note(reader, use, text, *value);
}

static bool read_known_value(const struct pgb_row_reader *reader, struct pgb_use use,
                             struct pgb_text text, float *value)
{
    const uint32_t coder = pgb_coder_index(reader->columns, use);
    switch (reader->categories.coders[coder].content) {
    case PGB_HOLDS_NOTHING_YET:
        return pgb_read_cell(text, value) == PGB_CELL_MISSING;
    case PGB_HOLDS_NUMBERS:
        return read_known_number(reader, use, text, value);
    default:
        return pgb_find_category(&reader->categories, coder, text, value);
    }
}

bool pgb_read_known(const struct pgb_row_reader *reader, struct pgb_use use, struct pgb_text text,
                    float *value)
{
    *value = NAN;
    if (use.role == PGB_ROLE_FEATURE)
        return pgb_missing_has_text(&reader->missing, text) ||
               read_known_value(reader, use, text, value);
    const bool known = use.role == PGB_ROLE_LABEL ? read_known_value(reader, use, text, value)
                                                  : read_known_number(reader, use, text, value);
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
