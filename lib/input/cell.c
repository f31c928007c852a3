/* Numbers, words and the spellings of missing. */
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

size_t pgb_prefix_length(struct pgb_text text, const char *const *prefixes, size_t count)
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

enum pgb_cell_kind pgb_read_marked(struct pgb_text text, char decimal_mark, float *value)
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

enum pgb_cell_kind pgb_read_cell(struct pgb_text text, float *value)
{
    return pgb_read_marked(text, '.', value);
}

enum pgb_cell_kind pgb_cell_kind(struct pgb_text text)
{
    float value = 0;
    return pgb_read_cell(text, &value);
}

struct pgb_text pgb_truth_spelling(unsigned index)
{
    static const char *const spellings[PGB_TRUTH_SPELLINGS] = {"False", "True",  "FALSE",
                                                               "TRUE",  "false", "true"};
    return (struct pgb_text){spellings[index], index % 2 ? strlen("True") : strlen("False")};
}

bool pgb_read_truth(struct pgb_text word, float *value)
{
    for (unsigned i = 0; i < PGB_TRUTH_SPELLINGS; i++) {
        if (pgb_same_text(word, pgb_truth_spelling(i))) {
            *value = (float)(i % 2);
            return true;
        }
    }
    return false;
}

/* The length of the separator, sign or symbol that the text starts with, or 0. */
static size_t ornament_length(const char *bytes, size_t length)
{
    static const char *const ornaments[] = {
        ",", ".", "'", " ", "\u00a0", "\u202f", "\u2019", "\u2212",
        "(", ")", "%", "$", "\u00a3", "\u00a5", "\u20ac", "\u20b9",
    };
    return pgb_prefix_length((struct pgb_text){bytes, length}, ornaments, PGB_COUNT_OF(ornaments));
}

bool pgb_is_formatted_number(struct pgb_text word)
{
    char plain[64];
    size_t length = 0;
    if (word.length > sizeof plain)
        return false;
    /* Accounting systems put the sign last. */
    word.length -= word.length > 0 && word.bytes[word.length - 1] == '-';
    for (size_t i = 0; i < word.length;) {
        const size_t skipped = ornament_length(word.bytes + i, word.length - i);
        if (skipped == 0)
            plain[length++] = word.bytes[i++];
        i += skipped;
    }
    return pgb_cell_kind((struct pgb_text){plain, length}) == PGB_CELL_NUMBER;
}

/* How many of the first bytes are whole characters. */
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

pgb_status pgb_refuse_cell(const struct pgb_spot *spot, pgb_error *error, const char *format, ...)
{
    char fault[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    char name[sizeof(struct pgb_excerpt) + sizeof " ()"] = "";
    if (spot->name && *spot->name)
        snprintf(name, sizeof name, " (%s)", pgb_excerpt(pgb_text_of(spot->name)).text);
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, spot->record, ", column %u%s: '%s' %s%s",
                       spot->cell + 1, name, pgb_excerpt(spot->text).text, fault,
                       spot->may_be_header ? ". If this line names the columns, pass --header yes"
                                           : "");
}
