/* Parses and compares the text of single cells: numbers in any notation, Booleans, missing values
 * and near-identical spellings. */
#include "input/cell.h"

#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

bool pgb_same_text(struct pgb_text a, struct pgb_text b)
{
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* Returns the length of the first of the `prefixes` that `text` starts with, or 0. */
static size_t prefix_length(struct pgb_text text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t length = strlen(prefixes[i]);
        if (length <= text.length && memcmp(text.bytes, prefixes[i], length) == 0)
            return length;
    }
    return 0;
}

static bool spells_missing(struct pgb_text text)
{
    static const char *const spellings[] = {"NA",   "na",   "N/A",  "n/a",  "#N/A", "<NA>",
                                            "NULL", "null", "Null", "None", "?",    "\\N"};
    for (size_t i = 0; i < PGB_COUNT_OF(spellings); i++)
        if (pgb_same_text(text, (struct pgb_text){spellings[i], strlen(spellings[i])}))
            return true;
    return false;
}

/* Classifies and parses a cell. `value` is NaN for text or a missing value. */
static enum pgb_cell_kind parse_with_mark(struct pgb_text text, char decimal_mark, float *value)
{
    *value = NAN;
    double number = 0;
    if (text.length == 0)
        return PGB_CELL_MISSING;
    const char *end = text.bytes + text.length;
    if (pgb_scan_double(text.bytes, end, decimal_mark, &number) != end)
        return spells_missing(text) ? PGB_CELL_MISSING : PGB_CELL_TEXT;
    if (isnan(number))
        return PGB_CELL_MISSING;
    *value = pgb_cell_value(number);
    return isinf(*value) ? PGB_CELL_INFINITE : PGB_CELL_NUMBER;
}

enum pgb_cell_kind pgb_cell_kind(struct pgb_text text)
{
    float value = 0;
    return parse_with_mark(text, '.', &value);
}

struct pgb_text pgb_boolean_spelling(unsigned index)
{
    static const char *const spellings[PGB_BOOLEAN_SPELLINGS] = {"False", "True",  "FALSE",
                                                                 "TRUE",  "false", "true"};
    return (struct pgb_text){spellings[index], index % 2 ? strlen("True") : strlen("False")};
}

bool pgb_parse_boolean(struct pgb_text word, float *value)
{
    for (unsigned i = 0; i < PGB_BOOLEAN_SPELLINGS; i++) {
        if (pgb_same_text(word, pgb_boolean_spelling(i))) {
            *value = (float)(i % 2);
            return true;
        }
    }
    return false;
}

/* Returns the length of the separator, minus sign, bracket, percent sign or currency symbol that
 * `bytes` starts with, or 0. */
static size_t symbol_length(const char *bytes, size_t length)
{
    static const char *const symbols[] = {
        ",", ".", "'", " ", "\u00a0", "\u202f", "\u2019", "\u2212",
        "(", ")", "%", "$", "\u00a3", "\u00a5", "\u20ac", "\u20b9",
    };
    return prefix_length((struct pgb_text){bytes, length}, symbols, PGB_COUNT_OF(symbols));
}

bool pgb_is_formatted_number(struct pgb_text word)
{
    char plain[64];
    size_t length = 0;
    if (word.length > sizeof plain)
        return false;
    /* Accounting systems write the minus sign after the number. */
    word.length -= word.length > 0 && word.bytes[word.length - 1] == '-';
    for (size_t i = 0; i < word.length;) {
        const size_t skipped = symbol_length(word.bytes + i, word.length - i);
        if (skipped == 0)
            plain[length++] = word.bytes[i++];
        i += skipped;
    }
    return pgb_cell_kind((struct pgb_text){plain, length}) == PGB_CELL_NUMBER;
}

/* Returns the length in bytes of the longest prefix of `text` that iconv accepts as UTF-8. */
static size_t utf8_length(struct pgb_text text)
{
    size_t ascii = 0;
    while (ascii < text.length && (unsigned char)text.bytes[ascii] <= 0x7f)
        ascii++;
    if (ascii == text.length)
        return ascii;
    char *rest = (char *)text.bytes;
    char copy[256];
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    do
        iconv(converter, &rest, &text.length, &(char *){copy}, &(size_t){sizeof copy});
    while (text.length > 0 && errno == E2BIG);
    iconv_close(converter);
    return (size_t)(rest - text.bytes);
}

bool pgb_is_utf8(struct pgb_text text)
{
    return !memchr(text.bytes, '\0', text.length) && utf8_length(text) == text.length;
}

struct pgb_excerpt pgb_excerpt(struct pgb_text text)
{
    struct pgb_excerpt excerpt = {0};
    text.length = pgb_min(text.length, sizeof excerpt.text - 1);
    memcpy(excerpt.text, text.bytes, utf8_length(text));
    return excerpt;
}

pgb_status pgb_refuse_cell(const struct pgb_cell_ref *ref, pgb_error *error, const char *format,
                           ...)
{
    char fault[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    char name[sizeof(struct pgb_excerpt) + sizeof " ()"] = "";
    if (ref->name && *ref->name)
        snprintf(name, sizeof name, " (%s)", pgb_excerpt(pgb_text_of(ref->name)).text);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, ref->record, ", column %u%s: '%s' %s%s",
                       ref->cell + 1, name, pgb_excerpt(ref->text).text, fault,
                       ref->may_be_header ? ". If this line names the columns, pass @{header=yes}"
                                          : "");
}

/* Removes and returns the next byte of `text` in lower case, skipping spaces and a final full stop.
 * Returns 0 at the end. Avoids tolower, which depends on the locale. */
static int next_folded(struct pgb_text *text)
{
    while (text->length > 0) {
        const int byte = (unsigned char)text->bytes[0];
        const bool no_break_space = text->length > 1 && memcmp(text->bytes, "\u00a0", 2) == 0;
        text->bytes += 1 + no_break_space;
        text->length -= 1 + no_break_space;
        if (!no_break_space && byte != ' ' && byte != '\t' && (byte != '.' || text->length > 0))
            return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    }
    return 0;
}

static int compare_folded(struct pgb_text one, struct pgb_text other)
{
    for (;;) {
        const int byte = next_folded(&one);
        const int difference = byte - next_folded(&other);
        if (difference != 0 || byte == 0)
            return difference;
    }
}

bool pgb_look_alike(struct pgb_text one, struct pgb_text other)
{
    return compare_folded(one, other) == 0;
}

/* Uses FNV-1a because it hashes one byte at a time. The last step folds the better-mixed high bits
 * into the low bits. */
uint64_t pgb_lookalike_hash(struct pgb_text text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (int byte = next_folded(&text); byte != 0; byte = next_folded(&text))
        hash = (hash ^ (uint64_t)byte) * 0x100000001b3;
    return hash ^ hash >> 32;
}

static int compare_levels(const void *a, const void *b)
{
    return compare_folded(pgb_text_of(*(const char *const *)a),
                          pgb_text_of(*(const char *const *)b));
}

pgb_status pgb_find_lookalikes(const struct pgb_levels *levels, const char *pair[2],
                               pgb_error *error)
{
    const char **sorted = NULL;
    PGB_TRY(PGB_NEW(sorted, levels->count, error));
    for (uint32_t level = 0; level < levels->count; level++)
        sorted[level] = levels->texts[level];
    qsort((void *)sorted, levels->count, sizeof *sorted, compare_levels);
    for (uint32_t level = 1; level < levels->count; level++) {
        if (compare_levels(&sorted[level - 1], &sorted[level]) == 0 &&
            strcmp(sorted[level - 1], sorted[level]) != 0) {
            pair[0] = sorted[level - 1];
            pair[1] = sorted[level];
            break;
        }
    }
    free((void *)sorted);
    return PGB_OK;
}

enum {
    LONGEST_GROUPED = 64
};

static size_t count_digits(const char *from, const char *end)
{
    const char *digit = from;
    while (digit < end && *digit >= '0' && *digit <= '9')
        digit++;
    return (size_t)(digit - from);
}

/* Returns the length of the thousands separator at `from`, or 0. `mark` is the decimal mark. */
static size_t separator_length(const char *from, const char *end, char mark)
{
    const char *const separators[] = {
        mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    return prefix_length((struct pgb_text){from, (size_t)(end - from)}, separators,
                         PGB_COUNT_OF(separators));
}

/* Parses a number with thousands separators, such as 1,234,567.8. `mark` is the decimal mark. */
static bool parse_with_separators(struct pgb_text text, char mark, float *value)
{
    const char *end = text.bytes + text.length;
    const char *next = text.bytes + (text.length > 0 && (*text.bytes == '-' || *text.bytes == '+'));
    const size_t leading = count_digits(next, end);
    if (text.length > LONGEST_GROUPED || leading < 1 || leading > 3 || *next == '0')
        return false;
    next += leading;
    char plain[LONGEST_GROUPED];
    char *put = mempcpy(plain, text.bytes, (size_t)(next - text.bytes));
    while (next < end && *next != mark) {
        const size_t skipped = separator_length(next, end, mark);
        if (skipped == 0 || count_digits(next + skipped, end) != 3)
            return false;
        put = mempcpy(put, next + skipped, 3);
        next += skipped + 3;
    }
    put = mempcpy(put, next, (size_t)(end - next));
    return parse_with_mark((struct pgb_text){plain, (size_t)(put - plain)}, mark, value) ==
           PGB_CELL_NUMBER;
}

/* Whether `text` is a number with the decimal mark `mark`, allowing thousands separators. */
static bool is_number_with_mark(struct pgb_text text, char mark)
{
    float value = 0;
    return parse_with_mark(text, mark, &value) == PGB_CELL_NUMBER ||
           parse_with_separators(text, mark, &value);
}

enum pgb_cell_kind pgb_notation_read(const struct pgb_notation *notation, struct pgb_text text,
                                     float *value)
{
    const char mark = pgb_decimal_mark(notation);
    const enum pgb_cell_kind kind = parse_with_mark(text, mark, value);
    return kind == PGB_CELL_TEXT && notation->grouped && parse_with_separators(text, mark, value)
               ? PGB_CELL_NUMBER
               : kind;
}

enum pgb_cell_kind pgb_kind_in_any_notation(struct pgb_text text)
{
    return is_number_with_mark(text, '.') || is_number_with_mark(text, ',') ? PGB_CELL_NUMBER
                                                                            : pgb_cell_kind(text);
}

void pgb_notation_begin_file(struct pgb_notation *notation, enum pgb_decimal asked, char delimiter)
{
    *notation = (struct pgb_notation){
        .comma = asked == PGB_DECIMAL_COMMA,
        .grouped = asked != PGB_DECIMAL_AUTO,
        .mark_unknown = asked == PGB_DECIMAL_AUTO && delimiter != ',',
        /* Countries that separate cells with semicolons also write 1.234 for 1234. */
        .point_is_ambiguous = delimiter == ';',
        .previous_mark = notation->previous_mark,
    };
}

bool pgb_notation_needs_inference(const struct pgb_notation *notation, struct pgb_text text)
{
    return notation->mark_unknown &&
           (memchr(text.bytes, '.', text.length) || memchr(text.bytes, ',', text.length));
}

void pgb_notation_infer(struct pgb_notation *notation, const struct pgb_cell_ref *ref)
{
    const bool comma = memchr(ref->text.bytes, ',', ref->text.length);
    float value = 0;
    if (parse_with_mark(ref->text, comma ? ',' : '.', &value) == PGB_CELL_TEXT ||
        (notation->is_ambiguous && comma != notation->comma))
        return;
    notation->comma = comma;
    notation->mark_unknown = (comma || notation->point_is_ambiguous) &&
                             parse_with_separators(ref->text, comma ? '.' : ',', &value);
    if (notation->mark_unknown && !notation->is_ambiguous)
        pgb_refuse_cell(ref, &notation->ambiguity,
                        "could have decimals or be a whole number, and no other number shows "
                        "which; pass @{decimal=%s} for decimals, or @{decimal=%s} for thousands",
                        comma ? "comma" : "point", comma ? "point" : "comma");
    notation->is_ambiguous = notation->mark_unknown;
}

pgb_status pgb_notation_end_file(struct pgb_notation *notation, pgb_error *error)
{
    if (notation->is_ambiguous && notation->previous_mark != pgb_decimal_mark(notation))
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", notation->ambiguity.message);
    const char mark =
        (char)(notation->mark_unknown ? notation->previous_mark : pgb_decimal_mark(notation));
    *notation = (struct pgb_notation){.previous_mark = mark};
    return PGB_OK;
}

const char *pgb_notation_remedy(const struct pgb_notation *notation, struct pgb_text text)
{
    const bool with_point = is_number_with_mark(text, '.');
    const bool with_comma = is_number_with_mark(text, ',');
    if (!with_point && !with_comma)
        return "write it with a minus sign, digits and a decimal point or comma, and no symbol";
    if (with_point && with_comma)
        return "name the decimal mark with @{decimal=point} or @{decimal=comma}, which lets the "
               "other or a space separate thousands";
    if (with_point)
        return notation->comma ? "write it with a decimal comma, or pass @{decimal=point} if the "
                                 "file's commas separate thousands"
                               : "pass @{decimal=point} to allow its thousands separators";
    return notation->comma ? "pass @{decimal=comma} to allow its thousands separators"
                           : "write it with a decimal point, or pass @{decimal=comma} if the file "
                             "has decimal commas throughout";
}

static pgb_status add_missing_list(struct pgb_missing *missing, const char *list, pgb_error *error)
{
    while (list) {
        PGB_TRY(pgb_grow(&missing->items, &missing->capacity, missing->count + 1,
                         sizeof *missing->items, error));
        struct pgb_missing_entry *item = &missing->items[missing->count++];
        const size_t length = strcspn(list, ",");
        item->text = pgb_trim(list, length);
        parse_with_mark(item->text, '.', &item->value);
        item->is_time = pgb_parse_time(item->text, &item->time);
        list = list[length] ? list + length + 1 : NULL;
    }
    return PGB_OK;
}

pgb_status pgb_missing_open(struct pgb_missing *missing, const struct pgb_params *params,
                            const struct pgb_columns *like, pgb_error *error)
{
    const char *given = params ? params->text.missing : NULL;
    if (given && !pgb_is_utf8(pgb_text_of(given)))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "@{missing} is not UTF-8; write it in UTF-8");
    PGB_TRY(add_missing_list(missing, like ? like->missing : NULL, error));
    return add_missing_list(missing, given, error);
}

void pgb_missing_close(struct pgb_missing *missing)
{
    free(missing->items);
    *missing = (struct pgb_missing){0};
}

static bool matches_missing_entry(const struct pgb_missing_entry *item, struct pgb_text text)
{
    struct pgb_time time;
    return pgb_same_text(item->text, text) ||
           (item->is_time && pgb_parse_time(text, &time) && pgb_same_time(time, item->time));
}

/* Whether `text` is an integer so large that neighbouring integers may round to the same float. */
static bool is_long_id(struct pgb_text text, float value)
{
    const size_t sign = value < 0;
    return fabsf(value) >= 0x1p24F &&
           pgb_parse_count(text.bytes + sign, text.length - sign, &(uint64_t){0});
}

bool pgb_missing_has_text(const struct pgb_missing *missing, struct pgb_text text)
{
    if (missing->count == 0)
        return false;
    for (size_t i = 0; i < missing->count; i++)
        if (matches_missing_entry(&missing->items[i], text))
            return true;
    float value = 0;
    if (!pgb_parse_boolean(text, &value))
        parse_with_mark(text, '.', &value);
    return pgb_missing_has_value(missing, value) && !is_long_id(text, value);
}
