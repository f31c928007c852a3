/* Parses the body of a CSV file on worker threads.
 *
 * A worker converts only the rows that need no new knowledge. It marks any row with a new category,
 * an error or anything else that depends on row order, and the sequential parser reads that row
 * when its chunk is committed. Nothing that earlier rows teach can change a converted row, so the
 * result does not depend on the number of threads. */
#include <endian.h>
#include <math.h>

#include "input/csv/csv.h"
#include "input/input.h"

/* A slot is the memory for one chunk's text and parsed rows. Only half of it is touched, unless the
 * file has records longer than a chunk. */
enum {
    ONE_THREAD_SLOT_BYTES = 384 << 10, /* PGB_INPUT_BYTES includes two slots of this size */
    PARALLEL_SLOT_BYTES = 1 << 20,
    SLOT_BYTES_A_COLUMN = 128, /* at least, so that a chunk of a wide table holds a row */
    CHUNKS_A_THREAD = 4,       /* in each of the two rounds that are in flight */
};

enum {
    MOST_DIGITS = 19 /* any number with this many decimal digits fits in 64 bits */
};

static inline bool is_digit(char byte)
{
    return (unsigned char)(byte - '0') < 10;
}

/* Appends the digits that start at `at`, up to eight, to the decimal number `digits`, using
 * arithmetic on one 64-bit word. Returns the position after them. Eight bytes must be readable. */
static inline const char *scan_eight_digits(const char *at, uint64_t *digits)
{
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    const uint64_t each_byte = UINT64_MAX / 0xff;
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ '0' * each_byte;
    const uint64_t above_nine = ((word + (0x80 - 10) * each_byte) | word) & 0x80 * each_byte;
    const unsigned count = (unsigned)(__builtin_ctzll(above_nine >> 1 | (uint64_t)1 << 63) + 1) / 8;
    /* Shift out the bytes after the digits, then combine the digits into groups of 2, 4 and 8. */
    word = word << (32 - 4 * count) << (32 - 4 * count);
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    word = (word * 10000 + (word >> 32)) & 0xffffffff;
    *digits = *digits * tens[count] + word;
    return at + count;
}

/* Whether `number` is so near the midpoint of two floats that an error of a few units in its last
 * place could change which float it rounds to. */
static inline bool is_near_tie(double number)
{
    const uint64_t lost = (uint64_t)1 << 29;
    const uint64_t slack = 8;
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return (bits + lost / 2 + slack) % lost <= 2 * slack;
}

/* A fast pgb_scan_double for plain decimals such as -12.345, on which most of the reading time is
 * spent. `number` may be off in its last bits, but rounds to the same float. Returns the end of the
 * number. */
static inline const char *scan_decimal(const char *text, const char *end, char mark, double *number)
{
    static const double tenths[MOST_DIGITS + 1] = {1,     1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,
                                                   1e-7,  1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13,
                                                   1e-14, 1e-15, 1e-16, 1e-17, 1e-18, 1e-19};
    static const double signs[] = {1, -1};
    const bool negative = *text == '-';
    uint64_t digits = 0;
    const char *at = text + negative;
    for (; is_digit(*at); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    size_t count = (size_t)(at - text) - negative;
    size_t decimals = 0;
    if (*at == mark) {
        const char *fraction = at + 1;
        for (at = fraction; is_digit(*at);)
            at = scan_eight_digits(at, &digits);
        decimals = (size_t)(at - fraction);
        count += decimals;
    }
    if (count > 0 && count <= MOST_DIGITS && *at != 'e' && *at != 'E') {
        *number = (double)digits * tenths[decimals] * signs[negative];
        if (!is_near_tie(*number))
            return at;
    }
    return pgb_scan_double(text, end, mark, number);
}

/* A parsed row's floats are
 *
 *     | features | base margins | labels | weight | upper bound |
 */
enum {
    LABEL_FROM_END = 3, /* the last label */
    WEIGHT_FROM_END = 2,
    UPPER_FROM_END = 1,
};

/* A range of bytes, counted from the start of the chunk. */
struct span {
    uint32_t start;
    uint32_t length;
};

struct parsed_row {
    uint32_t start;
    uint32_t line : 30; /* counted from the start of the chunk */
    bool needs_parser : 1;
    bool is_unlabelled : 1; /* and so left out */
    struct span query_id;
};

/* A worker's output for one chunk. The last element of `rows` is followed by each row's floats,
 * and then by the spans of each row's kept cells. */
struct parsed_chunk {
    size_t row_count;
    struct pgb_cursor rest; /* the text that the worker left unparsed; its lines count from 0 */
    struct parsed_row rows[];
};

/* What all the chunks of one file share. */
struct body {
    struct pgb_csv_parser *parser; /* only for the thread that commits */
    const struct pgb_table *table;
    const struct pgb_dialect *dialect;
    size_t most_rows; /* in a parsed chunk */
    size_t row_floats;
    uint32_t header_cell; /* the column that is checked for a repeated header, or PGB_NO_COLUMN */
    uint32_t group_cell;  /* the column of query ids, or PGB_NO_COLUMN */
    bool skips_unlabelled;
};

static float *floats_of(const struct body *body, struct parsed_chunk *parsed, size_t row)
{
    return (float *)(parsed->rows + body->most_rows) + row * body->row_floats;
}

static struct span *kept_spans_of(const struct body *body, struct parsed_chunk *parsed, size_t row)
{
    return (struct span *)floats_of(body, parsed, body->most_rows) + row * body->table->kept.count;
}

/* Returns the first column whose name is a word, or PGB_NO_COLUMN. A row with that word in that
 * column may be a repeated header. */
static uint32_t find_header_cell(const struct pgb_binding *binding)
{
    for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
        if (pgb_kind_in_any_notation(pgb_text_of(binding->names[cell])) == PGB_CELL_TEXT)
            return cell;
    return PGB_NO_COLUMN;
}

/* A worker's state while it parses one row. */
struct row_state {
    const struct body *body;
    const struct pgb_row_reader *reader;
    const char *chunk;
    float plain_below; /* a larger magnitude may need a note or an error */
    char decimal_mark;
    bool marks_are_plain; /* the decimal mark is settled, and is not the delimiter */

    struct parsed_row *row;
    float *floats;
    struct span *kept_spans;
    bool filled; /* some cell is not empty */
};

/* Returns where the current row stores a column's value, or NULL if its role has no float. */
static float *value_slot(const struct row_state *state, struct pgb_column_use use)
{
    float *end = state->floats + state->body->row_floats;
    switch (use.role) {
    case PGB_ROLE_FEATURE:
        return state->floats + use.index;
    case PGB_ROLE_BASE_MARGIN:
        return state->floats + state->reader->columns->feature_count + use.index;
    case PGB_ROLE_LABEL:
    case PGB_ROLE_TARGET:
        return end - LABEL_FROM_END - state->reader->columns->extra_label_count + use.index;
    case PGB_ROLE_WEIGHT:
        return end - WEIGHT_FROM_END;
    case PGB_ROLE_UPPER_LABEL:
        return end - UPPER_FROM_END;
    default:
        return NULL;
    }
}

/* Stores one cell in the current row. Returns false if the row needs the sequential parser. */
static bool store_token(struct row_state *state, uint32_t cell, struct pgb_token token)
{
    const struct body *body = state->body;
    const struct pgb_binding *binding = &body->table->binding;
    const struct pgb_text text = pgb_trim(token.text.bytes, token.text.length);
    float *place = value_slot(state, binding->uses[cell]);
    if (cell == body->header_cell &&
        (token.escaped || pgb_same_text(text, pgb_text_of(binding->names[cell]))))
        return false;
    const struct span span = {(uint32_t)(text.bytes - state->chunk), (uint32_t)text.length};
    if (pgb_is_kept(&body->table->kept, cell)) {
        if (token.escaped)
            return false;
        state->kept_spans[body->table->kept.numbers[cell]] = span;
    }
    if (place)
        return !token.escaped &&
               pgb_try_read_cell(state->reader, binding->uses[cell], text, token.quoted, place);
    if (cell != body->group_cell)
        return binding->uses[cell].role != PGB_ROLE_BLANK || text.length == 0;
    state->row->query_id = span;
    return !token.escaped;
}

static enum pgb_cell_end parse_any_cell(struct row_state *state, struct pgb_cursor *cursor,
                                        uint32_t cell)
{
    struct pgb_token token;
    const enum pgb_cell_end ending = pgb_next_token(cursor, &token);
    if (ending > PGB_ENDS_RECORD)
        return ending;
    state->filled |= token.text.length > 0;
    if (state->body->skips_unlabelled &&
        pgb_is_label_role(state->body->table->binding.uses[cell].role))
        state->row->is_unlabelled |= pgb_is_missing_label(
            state->reader,
            &(struct pgb_cell_ref){.text = pgb_trim(token.text.bytes, token.text.length)});
    if (!state->row->needs_parser && !store_token(state, cell, token))
        state->row->needs_parser = true;
    return ending;
}

/* The fast path for an unquoted number in a feature column, whose end is found by converting it.
 * For any other cell it returns PGB_ENDS_MALFORMED and leaves the cursor unmoved. */
static inline enum pgb_cell_end parse_number_cell(struct row_state *state,
                                                  struct pgb_cursor *cursor, uint32_t feature)
{
    const char *start = pgb_skip_padding(cursor->dialect, cursor->at);
    double number = 0;
    const char *after = scan_decimal(start, cursor->end, state->decimal_mark, &number);
    const float value = pgb_cell_value(number);
    if (!after || !(fabsf(value) < state->plain_below) || after - start > PGB_MOST_CELL_BYTES ||
        (!state->marks_are_plain && memchr(start, state->decimal_mark, (size_t)(after - start))))
        return PGB_ENDS_MALFORMED;
    state->floats[feature] = pgb_missing_has_value(&state->reader->missing, value) ? NAN : value;
    state->filled = true;
    return pgb_end_cell(cursor, after);
}

/* Parses one record. Returns false if it is malformed or has the wrong number of cells. */
static bool parse_row(struct row_state *state, struct pgb_cursor *cursor)
{
    const struct pgb_binding *binding = &state->body->table->binding;
    const struct pgb_column_state *column_states = state->reader->categories.column_states;
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const struct pgb_column_use use = binding->uses[cell];
        enum pgb_cell_end ending = PGB_ENDS_MALFORMED;
        if (use.role == PGB_ROLE_FEATURE && column_states[use.index].content == PGB_HOLDS_NUMBERS &&
            !pgb_is_kept(&state->body->table->kept, cell))
            ending = parse_number_cell(state, cursor, use.index);
        if (ending == PGB_ENDS_MALFORMED)
            ending = parse_any_cell(state, cursor, cell);
        if (ending != PGB_ENDS_CELL)
            return ending == PGB_ENDS_RECORD && cell + 1 == binding->width;
    }
    return false;
}

static bool upper_is_below_label(const struct row_state *state)
{
    const float *end = state->floats + state->body->row_floats;
    return pgb_columns_have_upper_label(state->reader->columns) &&
           end[-UPPER_FROM_END] < end[-LABEL_FROM_END];
}

/* Parses a chunk on a worker thread. Returns whether any of it is left to the sequential parser. */
static bool parse_chunk(const void *context, const struct pgb_chunk *chunk, void *output)
{
    const struct body *body = context;
    struct parsed_chunk *parsed = output;
    const struct pgb_row_reader *reader = &body->table->reader;
    const char mark = pgb_decimal_mark(&reader->notation);
    struct row_state state = {
        .body = body,
        .reader = reader,
        .chunk = chunk->text,
        .plain_below = pgb_rounding_threshold(reader),
        .decimal_mark = mark,
        .marks_are_plain = !reader->notation.mark_unknown && mark != body->dialect->delimiter,
    };
    struct pgb_cursor cursor = pgb_chunk_cursor(chunk, body->dialect, 0);
    bool needs_parser = false;
    size_t count = 0;
    for (; count < body->most_rows && pgb_find_record(&cursor); count++) {
        const struct pgb_cursor start = cursor;
        state.row = &parsed->rows[count];
        state.floats = floats_of(body, parsed, count);
        state.kept_spans = kept_spans_of(body, parsed, count);
        state.filled = false;
        *state.row = (struct parsed_row){.start = (uint32_t)(start.at - state.chunk),
                                         .line = (uint32_t)start.line};
        if (!parse_row(&state, &cursor) || cursor.at - start.at > PGB_MOST_RECORD_BYTES) {
            cursor = start;
            break;
        }
        if (state.row->is_unlabelled)
            state.row->needs_parser = !state.filled;
        else if (!state.row->needs_parser)
            state.row->needs_parser = !state.filled || upper_is_below_label(&state);
        needs_parser |= state.row->needs_parser;
    }
    parsed->row_count = count;
    parsed->rest = cursor;
    return needs_parser || cursor.at < cursor.end;
}

static pgb_status add_query_id(struct pgb_table *table, uint32_t cell, struct pgb_text text,
                               uint64_t line, pgb_error *error)
{
    const struct pgb_cell_ref ref = {
        .text = text,
        .record = &(struct pgb_record){.source = table->batch.source, .line = line},
        .cell = cell,
        .name = table->binding.names ? table->binding.names[cell] : NULL,
    };
    return pgb_read_cell(&table->reader, table->binding.uses[cell], &ref, &table->batch, error);
}

static pgb_status keep_cells(const struct pgb_table *table, const char *chunk,
                             const struct span *spans, uint64_t line, pgb_error *error)
{
    for (uint32_t number = 0; number < table->kept.count; number++) {
        const struct pgb_cell_ref ref = {
            .text = {chunk + spans[number].start, spans[number].length},
            .record = &(struct pgb_record){.source = table->batch.source, .line = line},
            .cell = table->kept.cells[number],
        };
        PGB_TRY(pgb_keep_cell(&table->kept, table->input, &ref, error));
    }
    return PGB_OK;
}

static void add_floats(struct pgb_table *table, const float *floats, size_t count)
{
    const struct pgb_batch *batch = &table->batch;
    const size_t features = table->columns.feature_count;
    const size_t margins = table->columns.base_margin_count;
    memcpy(batch->values + batch->rows * features, floats, features * sizeof(float));
    for (size_t output = 0; output < margins; output++)
        batch->base_margins[batch->rows * margins + output] = floats[features + output];
    const size_t labels = pgb_label_count(&table->columns);
    for (size_t target = 0; target < labels; target++)
        batch->labels[batch->rows * labels + target] = floats[features + margins + target];
    batch->weights[batch->rows] = floats[count - WEIGHT_FROM_END];
    batch->upper_labels[batch->rows] = floats[count - UPPER_FROM_END];
}

/* Adds a parsed chunk's rows to the table, and runs the sequential parser on those that the worker
 * left. */
static pgb_status commit_chunk(void *context, const struct pgb_chunk *chunk, void *output,
                               pgb_error *error)
{
    const struct body *body = context;
    struct parsed_chunk *parsed = output;
    struct pgb_csv_parser *parser = body->parser;
    struct pgb_table *table = parser->table;
    const char *text = chunk->text;
    for (size_t i = 0; i < parsed->row_count; i++) {
        const struct parsed_row *row = &parsed->rows[i];
        const uint64_t line = parser->line + row->line;
        if (row->needs_parser) {
            struct pgb_cursor cursor = {body->dialect, text + row->start, parsed->rest.end, line};
            PGB_TRY(pgb_parse_record(parser, &cursor, error));
            continue;
        }
        if (row->is_unlabelled) {
            table->unlabelled_rows++;
            continue;
        }
        if (body->group_cell != PGB_NO_COLUMN)
            PGB_TRY(add_query_id(
                table, body->group_cell,
                (struct pgb_text){text + row->query_id.start, row->query_id.length}, line, error));
        PGB_TRY(keep_cells(table, text, kept_spans_of(body, parsed, i), line, error));
        add_floats(table, floats_of(body, parsed, i), body->row_floats);
        table->batch.lines[table->batch.rows++] = line;
        PGB_TRY(pgb_count_row(table, error));
    }
    struct pgb_cursor rest = parsed->rest;
    rest.line += parser->line;
    return pgb_parse_records(parser, rest, error);
}

static unsigned affordable_threads(const struct pgb_bytes *bytes, uint64_t slot_bytes)
{
    const uint64_t spare_bytes = pgb_input_spare_bytes(bytes->input);
    const uint64_t window_bytes = pgb_min(spare_bytes, bytes->buffers.window_bytes);
    const uint64_t thread_bytes = slot_bytes * CHUNKS_A_THREAD * 2;
    return (unsigned)pgb_clamp((spare_bytes - window_bytes) / thread_bytes, 1,
                               pgb_params_threads(bytes->input->params));
}

pgb_status pgb_read_csv_body(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                             pgb_error *error)
{
    const struct pgb_table *table = parser->table;
    const struct pgb_binding *binding = &table->binding;
    const uint64_t least_slot_bytes = (uint64_t)binding->width * SLOT_BYTES_A_COLUMN;
    const unsigned threads =
        affordable_threads(chunker->bytes, pgb_max(PARALLEL_SLOT_BYTES, least_slot_bytes));
    const size_t slot_bytes =
        pgb_max(threads > 1 ? PARALLEL_SLOT_BYTES : ONE_THREAD_SLOT_BYTES, least_slot_bytes);
    const size_t floats = (size_t)table->columns.feature_count + table->columns.base_margin_count +
                          table->columns.extra_label_count + LABEL_FROM_END;
    const size_t row_bytes = floats * sizeof(float) + sizeof(struct parsed_row) +
                             table->kept.count * sizeof(struct span);
    /* A row's text has at least one byte for each cell, which bounds the rows in a chunk. */
    const size_t rows = slot_bytes / 2 / (row_bytes + binding->width);
    struct body body = {
        .parser = parser,
        .table = table,
        .dialect = &parser->dialect,
        .most_rows = rows,
        .row_floats = floats,
        .header_cell = find_header_cell(binding),
        .group_cell = pgb_binding_find(binding, PGB_ROLE_GROUP),
        .skips_unlabelled = pgb_input_skips_unlabelled(table->input),
    };
    const struct pgb_chunk_parser workers = {
        .threads = threads,
        .round_chunks = threads > 1 ? (size_t)threads * CHUNKS_A_THREAD : 1,
        .chunk_bytes = rows * binding->width,
        .slot_bytes = slot_bytes,
        .parsed_bytes = sizeof(struct parsed_chunk) + rows * row_bytes,
        .parse = parse_chunk,
        .commit = commit_chunk,
        .context = &body,
    };
    return pgb_parse_chunks(chunker, &workers, error);
}
