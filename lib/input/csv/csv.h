/* The parts of the CSV reader: the dialect, a cursor over cells, the sequential parser, and the
 * parallel parser for the body of a file. */
#ifndef PGB_INPUT_CSV_CSV_H
#define PGB_INPUT_CSV_CSV_H
#include "input/cell.h"
#include "input/chunks.h"
#include "input/table.h"

/* Bit flags. When the delimiter is a space, spaces and tabs are both padding and delimiters. */
enum pgb_byte_class {
    PGB_BYTE_PADDING = 1,
    PGB_BYTE_DELIMITER = 2,
    PGB_BYTE_LINE_BREAK = 4,
};

/* How a file separates its cells, and which of its lines hold no record. */
struct pgb_dialect {
    char delimiter; /* 0 until it is known */
    struct pgb_text comment;
    bool keeps_blank_lines;
    uint8_t classes[256]; /* pgb_byte_class flags for each byte value */
};

static inline bool pgb_byte_is(const struct pgb_dialect *dialect, char byte, unsigned classes)
{
    return dialect->classes[(unsigned char)byte] & classes;
}

/* Initializes a dialect. `comment` is the prefix of comment lines, or NULL for none. */
void pgb_dialect_set(struct pgb_dialect *dialect, char delimiter, const char *comment);

/* Returns the delimiter's name for messages, such as "commas". */
const char *pgb_delimiter_noun(char delimiter);

/* Guesses the delimiter from the first two lines of `table`. */
char pgb_detect_delimiter(struct pgb_text table);

/* Appends a hint about skip_lines or comment to `error`, if `text` seems to have title lines above
 * its table and `faulty_line` is no later than the table's first line. `text` starts at line number
 * `first_line`. */
void pgb_suggest_skip_lines(struct pgb_text text, uint64_t first_line, uint64_t faulty_line,
                            pgb_error *error);

enum {
    PGB_MOST_CELL_BYTES = 1 << 20,
    PGB_MOST_RECORD_BYTES = 1 << 25,
};

/* A position in a chunk. A chunk ends with a line break and a NUL, so most loops need not check
 * `end`. */
struct pgb_cursor {
    const struct pgb_dialect *dialect;
    const char *at;
    const char *end;
    uint64_t line;
};

static inline struct pgb_cursor pgb_chunk_cursor(const struct pgb_chunk *chunk,
                                                 const struct pgb_dialect *dialect, uint64_t line)
{
    return (struct pgb_cursor){dialect, chunk->text, chunk->text + chunk->length, line};
}

/* How a cell ended. */
enum pgb_cell_end {
    PGB_ENDS_CELL,      /* at a delimiter */
    PGB_ENDS_RECORD,    /* at a line break */
    PGB_ENDS_MALFORMED, /* unexpected text follows; the cursor has not moved */
    PGB_ENDS_TOO_LONG,  /* the cell is longer than PGB_MOST_CELL_BYTES */
};

struct pgb_token {
    struct pgb_text text; /* without the enclosing quotes */
    bool quoted;
    bool escaped; /* `text` has doubled quotes, each standing for one */
};

static inline const char *pgb_skip_padding(const struct pgb_dialect *dialect, const char *at)
{
    while (pgb_byte_is(dialect, *at, PGB_BYTE_PADDING))
        at++;
    return at;
}

static inline void pgb_skip_line_break(struct pgb_cursor *cursor, const char *at)
{
    cursor->at = at + 1 + (at[0] == '\r' && at[1] == '\n');
    cursor->line++;
}

/* Moves the cursor past the delimiter or line break after a cell whose text ends at `after`. */
static inline enum pgb_cell_end pgb_end_cell(struct pgb_cursor *cursor, const char *after)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    const char *at = pgb_skip_padding(dialect, after);
    if (*at == dialect->delimiter) {
        cursor->at = at + 1;
        return PGB_ENDS_CELL;
    }
    if (pgb_byte_is(dialect, *at, PGB_BYTE_LINE_BREAK)) {
        pgb_skip_line_break(cursor, at);
        return PGB_ENDS_RECORD;
    }
    if (!pgb_byte_is(dialect, *after, PGB_BYTE_DELIMITER))
        return PGB_ENDS_MALFORMED;
    cursor->at = at;
    return PGB_ENDS_CELL;
}

/* Reads the cell at the cursor, and moves past it. A quote is special only at a cell's start. */
enum pgb_cell_end pgb_next_token(struct pgb_cursor *cursor, struct pgb_token *token);

/* Skips blank lines and comment lines. Returns whether a record follows. */
bool pgb_find_record(struct pgb_cursor *cursor);

void pgb_skip_line(struct pgb_cursor *cursor);
bool pgb_is_comment(const struct pgb_dialect *dialect, const char *line);

/* Returns the quote before `end` that closes the cell opened at `opening`, or NULL. */
const char *pgb_closing_quote(const char *opening, const char *end);

/* The sequential parser, which reads records in file order. Only this parser learns categories,
 * logs notes and refuses rows. The worker threads leave such rows to it. */
struct pgb_csv_parser {
    struct pgb_table *table;
    struct pgb_dialect dialect;
    struct pgb_record record; /* the last record read */
    size_t text_capacity;
    size_t start_capacity;
    size_t quoted_capacity;
    uint64_t line; /* the line number at which the next chunk starts */
};

/* Adds the record at the cursor to the table, as its header or as a row. */
pgb_status pgb_parse_record(struct pgb_csv_parser *parser, struct pgb_cursor *cursor,
                            pgb_error *error);

/* Adds every record from the cursor to the end of its chunk, and updates `parser->line`. */
pgb_status pgb_parse_records(struct pgb_csv_parser *parser, struct pgb_cursor cursor,
                             pgb_error *error);

/* Counts a row that was just added to the table's batch, and flushes the batch if it is full. */
static inline pgb_status pgb_count_row(struct pgb_table *table, pgb_error *error)
{
    table->file_rows++;
    return table->batch.rows == table->batch_capacity ? pgb_table_flush(table, error) : PGB_OK;
}

/* Parses the rest of a file on as many threads as the host budget allows. The file's first row must
 * have been read and flushed, so that the columns and the free memory are known. */
pgb_status pgb_read_csv_body(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                             pgb_error *error);

#endif
