/* Tells which cells of a CSV file a spreadsheet would use to reach beyond the cell. */
#include "base/number.h"
#include "predict/predictor.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum {
    MOST_COLUMN_LETTERS = 3,
    MOST_ROW_DIGITS = 7,
};

/* Functions have local names, so any byte that is not ASCII counts. */
static bool is_letter(char byte)
{
    return (unsigned char)byte > INT8_MAX || (byte && strchr(LETTERS "_", byte));
}

static bool is_in_word(char byte)
{
    return is_letter(byte) || (byte && strchr(DIGITS "$", byte));
}

/* Whether the word at `text` is like A1 or $AB$12. */
static bool is_cell_reference(const char *text)
{
    text += *text == '$';
    const size_t letters = strspn(text, LETTERS);
    text += letters + (text[letters] == '$');
    const size_t digits = strspn(text, DIGITS);
    return letters >= 1 && letters <= MOST_COLUMN_LETTERS && digits >= 1 &&
           digits - strspn(text, "0") <= MOST_ROW_DIGITS && !is_in_word(text[digits]);
}

/* Only a formula can, and only with a function, a DDE link (|), another sheet or file (!, [ and
 * '#), a range (:) or a cell. So "+1 (555) 0100" and "@name" cannot. */
bool pgb_is_active_formula(const char *text)
{
    const char *sign = text;
    while (*sign && (unsigned char)*sign <= ' ')
        sign++;
    double number = 0;
    if (!*sign || !strchr("=+-@", *sign) || pgb_parse_double(text, strlen(text), &number))
        return false;
    bool has_name = false;
    for (const char *byte = sign + 1; *byte; byte++) {
        if (strchr("|![:", *byte) || (*byte == '#' && byte[-1] == '\'') ||
            (*byte == '(' && has_name) || (!is_in_word(byte[-1]) && is_cell_reference(byte)))
            return true;
        has_name |= is_letter(*byte);
    }
    return false;
}
