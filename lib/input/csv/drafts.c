/* Making drafts, and taking them into the table. A drafted row's floats are
 *
 *     | features | base margins | label | weight | upper bound |
 */
#include "input/csv/drafts.h"

#include <math.h>

#include "input/csv/decimal.h"

enum {
    LABEL_FROM_END = 3,
    WEIGHT_FROM_END = 2,
    UPPER_FROM_END = 1,
};

/* Places are in bytes from the start of the chunk. */
struct span {
    uint32_t start;
    uint32_t length;
};

struct pgb_drafted_row {
    uint32_t start;
    uint32_t line : 31;
    bool needs_parser : 1;
    struct span key; /* its query id or, when it is not labelled, its id */
};

static uint32_t find_witness(const struct pgb_binding *binding)
{
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (pgb_kind_in_any_notation(pgb_text_of(binding->names[cell])) == PGB_CELL_TEXT)
            return cell;
    return PGB_NO_COLUMN;
}

void pgb_drafting_set_up(struct pgb_drafting *drafting, const struct pgb_table *table,
                         const struct pgb_dialect *dialect, size_t room_bytes)
{
    const struct pgb_binding *binding = &table->binding;
    const size_t floats =
        (size_t)table->columns.feature_count + table->columns.base_margin_count + LABEL_FROM_END;
    const size_t row_bytes = floats * sizeof(float) + sizeof(struct pgb_drafted_row);
    /* A row's text has at least a byte for each cell. */
    const size_t rows = room_bytes / 2 / (row_bytes + binding->width);
    *drafting = (struct pgb_drafting){
        .table = table,
        .dialect = dialect,
        .room_bytes = room_bytes,
        .chunk_bytes = rows * binding->width,
        .most_rows = rows,
        .row_floats = floats,
        .witness = find_witness(binding),
        .key_cell =
            pgb_binding_find(binding, table->input->labelled ? PGB_ROLE_GROUP : PGB_ROLE_ID),
    };
}

void pgb_draft_place(struct pgb_draft *draft, const struct pgb_drafting *drafting, void *room)
{
    draft->rows = room;
    draft->floats = (float *)(draft->rows + drafting->most_rows);
    char *text = (char *)(draft->floats + drafting->most_rows * drafting->row_floats);
    draft->chunk =
        (struct pgb_chunk){.text = text,
                           .capacity = drafting->room_bytes - (size_t)(text - (char *)room),
                           .lent = true};
}

/* One row in the making. */
struct sketch {
    const struct pgb_drafting *drafting;
    const struct pgb_row_reader *reader;
    const char *chunk;
    float plain_below;
    char decimal_mark;
    bool marks_are_plain;

    struct pgb_drafted_row *row;
    float *floats;
    bool filled; /* some cell is not empty */
};

static float *place_of(const struct sketch *sketch, struct pgb_use use)
{
    float *end = sketch->floats + sketch->drafting->row_floats;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return sketch->floats + use.index;
    case PGB_ROLE_BASE_MARGIN:
        return sketch->floats + sketch->reader->columns->feature_count + use.index;
    case PGB_ROLE_LABEL:
        return end - LABEL_FROM_END;
    case PGB_ROLE_WEIGHT:
        return end - WEIGHT_FROM_END;
    case PGB_ROLE_UPPER_LABEL:
        return end - UPPER_FROM_END;
    default:
        return NULL;
    }
}

static bool draft_token(struct sketch *sketch, uint32_t cell, struct pgb_token token)
{
    const struct pgb_drafting *drafting = sketch->drafting;
    const struct pgb_binding *binding = &drafting->table->binding;
    const struct pgb_text text = pgb_trim(token.text.bytes, token.text.length);
    float *place = place_of(sketch, binding->uses[cell]);
    if (cell == drafting->witness &&
        (token.escaped || pgb_same_text(text, pgb_text_of(binding->names[cell]))))
        return false;
    if (place)
        return !token.escaped &&
               pgb_read_known(sketch->reader, binding->uses[cell], text, token.quoted, place);
    if (cell != drafting->key_cell)
        return binding->uses[cell].role != PGB_ROLE_BLANK || text.length == 0;
    sketch->row->key = (struct span){(uint32_t)(text.bytes - sketch->chunk), (uint32_t)text.length};
    return !token.escaped;
}

static enum pgb_ending draft_any_cell(struct sketch *sketch, struct pgb_cursor *cursor,
                                      uint32_t cell)
{
    struct pgb_token token;
    const enum pgb_ending ending = pgb_next_cell(cursor, &token);
    if (ending > PGB_ENDS_RECORD)
        return ending;
    sketch->filled |= token.text.length > 0;
    if (!sketch->row->needs_parser && !draft_token(sketch, cell, token))
        sketch->row->needs_parser = true;
    return ending;
}

/* The usual cell: a bare number for a feature, whose end is found by reading it. Any other ends in
 * junk. */
static inline enum pgb_ending draft_plain_cell(struct sketch *sketch, struct pgb_cursor *cursor,
                                               uint32_t feature)
{
    const char *start = pgb_skip_padding(cursor->dialect, cursor->at);
    double number = 0;
    const char *after = pgb_scan_decimal(start, cursor->end, sketch->decimal_mark, &number);
    const float value = pgb_cell_value(number);
    if (!after || !(fabsf(value) < sketch->plain_below) || after - start > PGB_MOST_CELL_BYTES ||
        (!sketch->marks_are_plain && memchr(start, sketch->decimal_mark, (size_t)(after - start))))
        return PGB_ENDS_IN_JUNK;
    sketch->floats[feature] = pgb_missing_has_value(&sketch->reader->missing, value) ? NAN : value;
    sketch->filled = true;
    return pgb_end_cell(cursor, after);
}

/* False if the record is not well formed, or not as wide as the others. */
static bool draft_row(struct sketch *sketch, struct pgb_cursor *cursor)
{
    const struct pgb_binding *binding = &sketch->drafting->table->binding;
    const struct pgb_coder *coders = sketch->reader->categories.coders;
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const struct pgb_use use = binding->uses[cell];
        enum pgb_ending ending = PGB_ENDS_IN_JUNK;
        if (use.role == PGB_ROLE_FEATURE && coders[use.index].content == PGB_HOLDS_NUMBERS)
            ending = draft_plain_cell(sketch, cursor, use.index);
        if (ending == PGB_ENDS_IN_JUNK)
            ending = draft_any_cell(sketch, cursor, cell);
        if (ending != PGB_ENDS_CELL)
            return ending == PGB_ENDS_RECORD && cell + 1 == binding->width;
    }
    return false;
}

static bool is_below_label(const struct sketch *sketch)
{
    const float *end = sketch->floats + sketch->drafting->row_floats;
    return pgb_columns_have_upper_label(sketch->reader->columns) &&
           end[-UPPER_FROM_END] < end[-LABEL_FROM_END];
}

void pgb_make_draft(struct pgb_draft *draft, const struct pgb_drafting *drafting)
{
    const struct pgb_row_reader *reader = &drafting->table->reader;
    const char mark = pgb_decimal_mark(&reader->notation);
    struct sketch sketch = {
        .drafting = drafting,
        .reader = reader,
        .chunk = draft->chunk.text,
        .plain_below = pgb_plain_bound(reader),
        .decimal_mark = mark,
        .marks_are_plain = !reader->notation.unsettled && mark != drafting->dialect->delimiter,
    };
    struct pgb_cursor cursor = pgb_chunk_cursor(&draft->chunk, drafting->dialect, 0);
    bool needs_parser = false;
    size_t count = 0;
    for (; count < drafting->most_rows && pgb_find_record(&cursor); count++) {
        const struct pgb_cursor start = cursor;
        sketch.row = &draft->rows[count];
        sketch.floats = draft->floats + count * drafting->row_floats;
        sketch.filled = false;
        *sketch.row = (struct pgb_drafted_row){.start = (uint32_t)(start.at - sketch.chunk),
                                               .line = (uint32_t)start.line};
        if (!draft_row(&sketch, &cursor) || cursor.at - start.at > PGB_MOST_RECORD_BYTES) {
            cursor = start;
            break;
        }
        if (!sketch.row->needs_parser)
            sketch.row->needs_parser = !sketch.filled || is_below_label(&sketch);
        needs_parser |= sketch.row->needs_parser;
    }
    draft->row_count = count;
    draft->rest = cursor;
    draft->needs_parser = needs_parser || cursor.at < cursor.end;
}

static pgb_status take_key(struct pgb_table *table, uint32_t cell, struct pgb_text text,
                           uint64_t line, pgb_error *error)
{
    const struct pgb_spot spot = {
        .text = text,
        .record = &(struct pgb_record){.source = table->batch.source, .line = line},
        .cell = cell,
        .name = table->binding.names ? table->binding.names[cell] : NULL,
    };
    return pgb_read_spot(&table->reader, table->binding.uses[cell], &spot, &table->batch, error);
}

static void take_floats(struct pgb_table *table, const float *floats, size_t count)
{
    const struct pgb_batch *batch = &table->batch;
    const size_t features = table->columns.feature_count;
    const size_t margins = table->columns.base_margin_count;
    memcpy(batch->values + batch->rows * features, floats, features * sizeof(float));
    for (size_t output = 0; output < margins; output++)
        batch->base_margins[batch->rows * margins + output] = floats[features + output];
    batch->labels[batch->rows] = floats[count - LABEL_FROM_END];
    batch->weights[batch->rows] = floats[count - WEIGHT_FROM_END];
    batch->upper_labels[batch->rows] = floats[count - UPPER_FROM_END];
}

pgb_status pgb_take_draft(const struct pgb_draft *draft, const struct pgb_drafting *drafting,
                          struct pgb_csv_parser *parser, pgb_error *error)
{
    struct pgb_table *table = parser->table;
    const char *text = draft->chunk.text;
    for (size_t i = 0; i < draft->row_count; i++) {
        const struct pgb_drafted_row *row = &draft->rows[i];
        const uint64_t line = parser->line + row->line;
        if (row->needs_parser) {
            struct pgb_cursor cursor = {drafting->dialect, text + row->start, draft->rest.end,
                                        line};
            PGB_TRY(pgb_parse_record(parser, &cursor, error));
            continue;
        }
        if (drafting->key_cell != PGB_NO_COLUMN)
            PGB_TRY(take_key(table, drafting->key_cell,
                             (struct pgb_text){text + row->key.start, row->key.length}, line,
                             error));
        take_floats(table, draft->floats + i * drafting->row_floats, drafting->row_floats);
        table->batch.lines[table->batch.rows++] = line;
        PGB_TRY(pgb_count_row(table, error));
    }
    struct pgb_cursor rest = draft->rest;
    rest.line += parser->line;
    return pgb_parse_records(parser, rest, error);
}
