/* Records and cells of text, and the parsing of a cell as a number, Boolean or missing value. */
#ifndef PGB_INPUT_CELL_H
#define PGB_INPUT_CELL_H

#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "input/bytes.h"
#include "input/dates.h"

struct pgb_column_range {
    uint32_t first;
    uint32_t count;
};

/* One row of a file, split into cells. For a message, only the first three fields need be set. */
struct pgb_record {
    const char *source;
    uint64_t line; /* the line on which the record starts, from 1 */
    bool typed;    /* from a binary format: `line` is a row number, or 0 for the column names */
    uint32_t cell_count;
    char *text;     /* the cells, each ended by a NUL */
    size_t *starts; /* offset of each cell in `text`, and then the offset of the end */
    bool *quoted;   /* whether each cell was in quotes; CSV only */
    /* The Arrow format string of each column's values; only with a typed file's column names. */
    const char *const *formats;
    /* Likewise, or NULL: for each column of lists, the later columns that hold its elements. */
    const struct pgb_column_range *elements;
};

/* Returns the text that follows the file name in a message: ", line 7", ", row 7" or "". */
static inline struct pgb_short_text pgb_line_text(const struct pgb_record *record)
{
    struct pgb_short_text place = {0};
    if (record->line > 0)
        snprintf(place.text, sizeof place.text, ", %s %" PRIu64, record->typed ? "row" : "line",
                 record->line);
    return place;
}

/* PGB_FAIL, with "FILE, line N" before the format. */
#define PGB_FAIL_AT(error, status, record, format, ...)                                            \
    PGB_FAIL(error, status, "%s%s" format, (record)->source, pgb_line_text(record).text,           \
             __VA_ARGS__)

static inline const char *pgb_cell(const struct pgb_record *record, uint32_t cell)
{
    return record->text + record->starts[cell];
}

static inline size_t pgb_cell_length(const struct pgb_record *record, uint32_t cell)
{
    return record->starts[cell + 1] - record->starts[cell] - 1;
}

enum pgb_cell_kind {
    PGB_CELL_NUMBER,
    PGB_CELL_MISSING,
    PGB_CELL_INFINITE, /* also a number too large for a float */
    PGB_CELL_TEXT,
};

/* A cell's text, and its location for messages. */
struct pgb_cell_ref {
    struct pgb_text text;
    const struct pgb_record *record;
    uint32_t cell;      /* the column's index in the file */
    const char *name;   /* the column's name, or NULL */
    bool may_be_header; /* the record is a first line that was guessed to be data, not a header */
    bool is_string;     /* known to be a string, so empty text is the empty string and not a null */
    bool is_time;       /* has a date or duration type, so `date_format` does not apply */
};

/* A short text for a message. It is returned by value, so that `pgb_excerpt(text).text` can be an
 * argument to printf. */
struct pgb_excerpt {
    char text[61];
};

/* Returns a cell's text without surrounding spaces and tabs, even if they were inside quotes. */
static inline struct pgb_text pgb_cell_text(const struct pgb_record *record, uint32_t cell)
{
    return pgb_trim(pgb_cell(record, cell), pgb_cell_length(record, cell));
}

bool pgb_same_text(struct pgb_text a, struct pgb_text b);

/* Rounds a parsed number to a float. Text is parsed to a double first, as data frames do, so that a
 * table gives the same bits from text as from an array. Adding zero turns -0 into 0. */
static inline float pgb_cell_value(double number)
{
    return (float)number + 0.0F;
}

/* Classifies a cell whose decimal mark is a point. */
enum pgb_cell_kind pgb_cell_kind(struct pgb_text text);

enum {
    PGB_BOOLEAN_SPELLINGS = 6
};

/* Returns one of the spellings of a Boolean that pandas, R and JSON write. Even indices give false,
 * and odd indices true. */
struct pgb_text pgb_boolean_spelling(unsigned index);

/* Whether `word` spells true or false. If so, sets `value` to 1 or 0. */
bool pgb_parse_boolean(struct pgb_text word, float *value);

static inline bool pgb_is_boolean(struct pgb_text word)
{
    return pgb_parse_boolean(word, &(float){0});
}

/* Whether `word` is a number with spreadsheet formatting, such as 1,5 or 1 200 or $3 or 12%. */
bool pgb_is_formatted_number(struct pgb_text word);

/* Whether `text` is valid UTF-8 with no zero byte, as a name in model JSON must be. */
bool pgb_is_utf8(struct pgb_text text);

/* Returns up to 60 bytes of `text` for a message, cut before any invalid or partial UTF-8. */
struct pgb_excerpt pgb_excerpt(struct pgb_text text);

/* Always returns PGB_ERROR_DATA. The message is "FILE, line N, column M (NAME): 'TEXT' " followed
 * by the formatted text. */
__attribute__((format(printf, 3, 4))) pgb_status
pgb_refuse_cell(const struct pgb_cell_ref *ref, pgb_error *error, const char *format, ...);

/* Whether two texts are equal when ASCII case, spaces and a final full stop are ignored. */
bool pgb_look_alike(struct pgb_text one, struct pgb_text other);

/* Returns a hash that is equal for texts that pgb_look_alike matches. */
uint64_t pgb_lookalike_hash(struct pgb_text text);

/* Sets `pair` to two levels that differ only in case, spaces or a final full stop. Leaves `pair`
 * unchanged if there are none. */
pgb_status pgb_find_lookalikes(const struct pgb_levels *levels, const char *pair[2],
                               pgb_error *error);

/* How a file writes its numbers: with a decimal point or comma, and with or without thousands
 * separators. A zeroed struct means a decimal point and no separators.
 *
 * If neither the options nor the delimiter decide the decimal mark, the first number that contains
 * one does. If that number is ambiguous, such as 1,234, a later number must confirm the mark. */
struct pgb_notation {
    bool comma;
    bool grouped;            /* thousands separators are allowed */
    bool mark_unknown;       /* no number has shown the decimal mark for certain yet */
    bool point_is_ambiguous; /* 1.234 is ambiguous too, not only 1,234 */
    char previous_mark;      /* the decimal mark of the previous file, or 0 */
    bool is_ambiguous;       /* an ambiguous number was read; `ambiguity` is the error for it */
    pgb_error ambiguity;
};

static inline char pgb_decimal_mark(const struct pgb_notation *notation)
{
    return notation->comma ? ',' : '.';
}

void pgb_notation_begin_file(struct pgb_notation *notation, enum pgb_decimal asked, char delimiter);

/* Whether the decimal mark is still unknown and `text` contains a point or a comma. */
bool pgb_notation_needs_inference(const struct pgb_notation *notation, struct pgb_text text);

/* Infers the decimal mark from a cell for which pgb_notation_needs_inference is true. */
void pgb_notation_infer(struct pgb_notation *notation, const struct pgb_cell_ref *ref);

/* Fails if the file had only ambiguous numbers such as 1,234, unless the previous file used the
 * same decimal mark. */
pgb_status pgb_notation_end_file(struct pgb_notation *notation, pgb_error *error);

/* Parses a cell in the file's notation. `value` is NaN for text or a missing value. */
enum pgb_cell_kind pgb_notation_read(const struct pgb_notation *notation, struct pgb_text text,
                                     float *value);

/* Returns advice for the user on a formatted number that could not be parsed. */
const char *pgb_notation_remedy(const struct pgb_notation *notation, struct pgb_text text);

/* Like pgb_cell_kind, but accepts either decimal mark, and thousands separators. */
enum pgb_cell_kind pgb_kind_in_any_notation(struct pgb_text text);

/* One entry of the `missing` parameter. */
struct pgb_missing_entry {
    struct pgb_text text;
    float value; /* NaN unless the entry is a number */
    bool is_time;
    struct pgb_time time;
};

/* The extra values that count as missing in a feature column. */
struct pgb_missing {
    struct pgb_missing_entry *items;
    size_t count;
    size_t capacity;
};

/* Collects the entries of the `missing` parameter and those remembered from training in `like`.
 * Keeps pointers into both. Either may be NULL. */
pgb_status pgb_missing_open(struct pgb_missing *missing, const struct pgb_params *params,
                            const struct pgb_columns *like, pgb_error *error);
void pgb_missing_close(struct pgb_missing *missing);

/* Whether a cell is one of the user's missing values. Numbers and dates match by value, so -999.0
 * matches -999 and False matches 0. An integer of 2^24 or more may be an id that a float would
 * round, so it matches only by its exact text. */
bool pgb_missing_has_text(const struct pgb_missing *missing, struct pgb_text text);

static inline bool pgb_missing_has_value(const struct pgb_missing *missing, float value)
{
    for (size_t i = 0; i < missing->count; i++)
        if (missing->items[i].value == value)
            return true;
    return false;
}

#endif
