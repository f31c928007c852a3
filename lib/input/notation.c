/* Decimal marks and thousands separators. */
#include "input/notation.h"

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

/* The length of the thousands separator at `from`, or 0. */
static size_t separator_length(const char *from, const char *end, char mark)
{
    const char *const separators[] = {
        mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    return pgb_prefix_length((struct pgb_text){from, (size_t)(end - from)}, separators,
                             PGB_COUNT_OF(separators));
}

/* Reads a number whose whole part is in groups of three digits. */
static bool read_grouped(struct pgb_text text, char mark, float *value)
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
    return pgb_read_marked((struct pgb_text){plain, (size_t)(put - plain)}, mark, value) ==
           PGB_CELL_NUMBER;
}

/* Whether it is a number if --decimal names this mark. */
static bool reads_with(struct pgb_text text, char mark)
{
    float value = 0;
    return pgb_read_marked(text, mark, &value) == PGB_CELL_NUMBER ||
           read_grouped(text, mark, &value);
}

enum pgb_cell_kind pgb_notation_read(const struct pgb_notation *notation, struct pgb_text text,
                                     float *value)
{
    const char mark = pgb_decimal_mark(notation);
    const enum pgb_cell_kind kind = pgb_read_marked(text, mark, value);
    return kind == PGB_CELL_TEXT && notation->grouped && read_grouped(text, mark, value)
               ? PGB_CELL_NUMBER
               : kind;
}

enum pgb_cell_kind pgb_kind_in_any_notation(struct pgb_text text)
{
    return reads_with(text, '.') || reads_with(text, ',') ? PGB_CELL_NUMBER : pgb_cell_kind(text);
}

void pgb_notation_begin_file(struct pgb_notation *notation, enum pgb_decimal asked, char delimiter)
{
    *notation = (struct pgb_notation){
        .comma = asked == PGB_DECIMAL_COMMA,
        .grouped = asked != PGB_DECIMAL_AUTO,
        .unsettled = asked == PGB_DECIMAL_AUTO && delimiter != ',',
        /* Semicolons are what the countries that write 1.234 for 1234 use. */
        .doubts_points = delimiter == ';',
        .earlier_mark = notation->earlier_mark,
    };
}

bool pgb_notation_awaits(const struct pgb_notation *notation, struct pgb_text text)
{
    return notation->unsettled &&
           (memchr(text.bytes, '.', text.length) || memchr(text.bytes, ',', text.length));
}

void pgb_notation_learn(struct pgb_notation *notation, const struct pgb_spot *spot)
{
    const bool comma = memchr(spot->text.bytes, ',', spot->text.length);
    float value = 0;
    if (pgb_read_marked(spot->text, comma ? ',' : '.', &value) == PGB_CELL_TEXT ||
        (notation->in_doubt && comma != notation->comma))
        return;
    notation->comma = comma;
    notation->unsettled =
        (comma || notation->doubts_points) && read_grouped(spot->text, comma ? '.' : ',', &value);
    if (notation->unsettled && !notation->in_doubt)
        pgb_refuse_cell(spot, &notation->doubt,
                        "could have decimals or be a whole number, and no other number shows "
                        "which; pass --decimal %s for decimals, or --decimal %s for thousands",
                        comma ? "comma" : "point", comma ? "point" : "comma");
    notation->in_doubt = notation->unsettled;
}

pgb_status pgb_notation_end_file(struct pgb_notation *notation, pgb_error *error)
{
    if (notation->in_doubt && notation->earlier_mark != pgb_decimal_mark(notation))
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", notation->doubt.message);
    const char mark =
        (char)(notation->unsettled ? notation->earlier_mark : pgb_decimal_mark(notation));
    *notation = (struct pgb_notation){.earlier_mark = mark};
    return PGB_OK;
}

const char *pgb_notation_remedy(const struct pgb_notation *notation, struct pgb_text text)
{
    const bool with_point = reads_with(text, '.');
    const bool with_comma = reads_with(text, ',');
    if (!with_point && !with_comma)
        return "write it with a minus sign, digits and a decimal point or comma, and no symbol";
    if (with_point && with_comma)
        return "name the decimal mark with --decimal point or --decimal comma, which lets the "
               "other or a space separate thousands";
    if (with_point)
        return notation->comma ? "write it with a decimal comma, or pass --decimal point if the "
                                 "file's commas separate thousands"
                               : "pass --decimal point to allow its thousands separators";
    return notation->comma ? "pass --decimal comma to allow its thousands separators"
                           : "write it with a decimal point, or pass --decimal comma if the file "
                             "has decimal commas throughout";
}
