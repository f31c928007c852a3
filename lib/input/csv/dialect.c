/* Guessing from a file's first lines. */
#include "input/csv/dialect.h"

enum {
    SURVEYED_LINES = 40
};

/* In the order of their claims. Files with tabs or semicolons hold commas too, and files with
 * commas hold pipes. Spaces must be asked for. */
static const struct {
    char byte;
    const char *noun;
} delimiters[] = {{'\t', "tabs"}, {';', "semicolons"}, {',', "commas"}, {'|', "pipes"}};

void pgb_dialect_set(struct pgb_dialect *dialect, char delimiter, const char *comment)
{
    *dialect = (struct pgb_dialect){
        .delimiter = delimiter,
        .comment = pgb_text_of(comment ? comment : ""),
        .classes = {[' '] = PGB_BYTE_PADS,
                    ['\t'] = PGB_BYTE_PADS,
                    ['\n'] = PGB_BYTE_BREAKS,
                    ['\r'] = PGB_BYTE_BREAKS},
    };
    if (delimiter == ' ')
        dialect->classes[' '] = dialect->classes['\t'] = PGB_BYTE_PADS | PGB_BYTE_DELIMITS;
    else if (delimiter)
        dialect->classes[(unsigned char)delimiter] = PGB_BYTE_DELIMITS;
}

const char *pgb_delimiter_noun(char delimiter)
{
    for (size_t i = 0; i < PGB_COUNT_OF(delimiters); i++)
        if (delimiters[i].byte == delimiter)
            return delimiters[i].noun;
    return "spaces";
}

/* A line that is not blank, with the lines that its quotes span. */
struct line {
    struct pgb_text text;
    uint64_t number;
};

/* Takes one off the top of `rest`. At the end it is empty. */
static struct line take_line(struct line *rest)
{
    const char *at = rest->text.bytes;
    const char *end = at + rest->text.length;
    struct line line = {0};
    for (bool quoted = false; at < end; at++) {
        const bool breaks = *at == '\n' || *at == '\r';
        if (breaks && line.text.bytes && !quoted)
            break;
        if (!breaks && !line.text.bytes && *at != ' ')
            line = (struct line){{at, 0}, rest->number};
        line.text.length += line.text.bytes != NULL;
        quoted ^= *at == '"';
        rest->number += breaks && !(*at == '\r' && at + 1 < end && at[1] == '\n');
    }
    rest->text = (struct pgb_text){at, (size_t)(end - at)};
    return line;
}

struct cell_counts {
    size_t all;
    size_t filled;
};

static struct cell_counts count_cells(struct pgb_text line, char delimiter)
{
    struct cell_counts counts = {.all = 1};
    bool quoted = false;
    bool filled = false;
    for (size_t i = 0; i < line.length; i++) {
        const char byte = line.bytes[i];
        quoted ^= byte == '"';
        if (byte == delimiter && !quoted) {
            counts.all++;
            filled = false;
        } else if (!filled && byte != ' ' && byte != '"') {
            counts.filled++;
            filled = true;
        }
    }
    return counts;
}

/* The first that both lines have, or 0. */
static char shared_delimiter(struct pgb_text one, struct pgb_text other)
{
    for (size_t i = 0; i < PGB_COUNT_OF(delimiters); i++) {
        const char byte = delimiters[i].byte;
        if (count_cells(one, byte).all > 1 && count_cells(other, byte).all > 1)
            return byte;
    }
    return '\0';
}

char pgb_detect_delimiter(struct pgb_text table)
{
    struct line rest = {.text = table};
    const struct pgb_text first = take_line(&rest).text;
    const struct pgb_text second = take_line(&rest).text;
    const char shared = shared_delimiter(first, second.length > 0 ? second : first);
    const char own = shared_delimiter(first, first);
    if (shared)
        return shared;
    return (char)(own && own != '|' ? own : ',');
}

static bool is_punctuation(char byte)
{
    return byte && strchr("#%/|!;*@$&<>=~", byte);
}

/* The first of the lines that has the cells of the last, and not mostly empty ones. */
static size_t find_table(const struct line *lines, size_t count)
{
    const struct pgb_text last = lines[count - 1].text;
    const char delimiter = shared_delimiter(last, last);
    const struct cell_counts usual = count_cells(last, delimiter);
    for (size_t i = 0; delimiter && i < count; i++) {
        const struct cell_counts counts = count_cells(lines[i].text, delimiter);
        if (counts.all == usual.all && 2 * counts.filled > usual.filled)
            return i;
    }
    return 0;
}

void pgb_advise_on_title(struct pgb_text text, uint64_t first_line, uint64_t faulty_line,
                         pgb_error *error)
{
    struct line rest = {text, first_line};
    struct line lines[SURVEYED_LINES];
    size_t count = 0;
    while (count < SURVEYED_LINES && (lines[count] = take_line(&rest)).text.length > 0)
        count++;
    const size_t start = count > 0 ? find_table(lines, count) : 0;
    if (!error || start == 0 || faulty_line > lines[start].number)
        return;
    char comment[] = " (for every file), or --comment '?'";
    const char mark = lines[0].text.bytes[0];
    *strchr(comment, '?') = mark;
    for (size_t i = 0; i < start; i++)
        if (lines[i].text.bytes[0] != mark || !is_punctuation(mark))
            comment[0] = '\0';
    const pgb_error fault = *error;
    pgb_error_format(error,
                     "%s. If the table starts at line %" PRIu64 ", pass --skip-lines %" PRIu64 "%s",
                     fault.message, lines[start].number, lines[start].number - 1, comment);
}
