/* Guesses a CSV file's delimiter, and detects title lines above its table, from its first lines. */
#include "input/csv/csv.h"

enum {
    SAMPLED_LINES = 40
};

/* The delimiters that can be detected, in order of priority: files with tabs or semicolons often
 * hold commas too, and files with commas may hold pipes. A space is a delimiter only if the user
 * says so. */
static const struct {
    char byte;
    const char *noun;
} delimiters[] = {{'\t', "tabs"}, {';', "semicolons"}, {',', "commas"}, {'|', "pipes"}};

void pgb_dialect_set(struct pgb_dialect *dialect, char delimiter, const char *comment)
{
    *dialect = (struct pgb_dialect){
        .delimiter = delimiter,
        .comment = pgb_text_of(comment ? comment : ""),
        .classes = {[' '] = PGB_BYTE_PADDING,
                    ['\t'] = PGB_BYTE_PADDING,
                    ['\n'] = PGB_BYTE_LINE_BREAK,
                    ['\r'] = PGB_BYTE_LINE_BREAK},
    };
    if (delimiter == ' ')
        dialect->classes[' '] = dialect->classes['\t'] = PGB_BYTE_PADDING | PGB_BYTE_DELIMITER;
    else if (delimiter)
        dialect->classes[(unsigned char)delimiter] = PGB_BYTE_DELIMITER;
}

const char *pgb_delimiter_noun(char delimiter)
{
    for (size_t i = 0; i < PGB_COUNT_OF(delimiters); i++)
        if (delimiters[i].byte == delimiter)
            return delimiters[i].noun;
    return "spaces";
}

/* A non-blank line and its line number. Line breaks inside quotes do not end it. */
struct line {
    struct pgb_text text;
    uint64_t number;
};

/* Removes the first non-blank line from `rest`, and returns it. Returns an empty line at the end of
 * the text. */
static struct line next_line(struct line *rest)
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

/* Returns the highest-priority delimiter that occurs outside quotes in both lines, or 0. */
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
    const struct pgb_text first = next_line(&rest).text;
    const struct pgb_text second = next_line(&rest).text;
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

/* Returns the index of the line where the table seems to start: the first that has as many cells as
 * the last line, and more than half as many non-empty cells. Returns 0 if there is none. */
static size_t find_table_start(const struct line *lines, size_t count)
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

void pgb_suggest_skip_lines(struct pgb_text text, uint64_t first_line, uint64_t faulty_line,
                            pgb_error *error)
{
    struct line rest = {text, first_line};
    struct line lines[SAMPLED_LINES];
    size_t count = 0;
    while (count < SAMPLED_LINES && (lines[count] = next_line(&rest)).text.length > 0)
        count++;
    const size_t start = count > 0 ? find_table_start(lines, count) : 0;
    if (!error || start == 0 || faulty_line > lines[start].number)
        return;
    char comment[] = " (for every file), or @{comment} '?'";
    const char mark = lines[0].text.bytes[0];
    *strchr(comment, '?') = mark;
    for (size_t i = 0; i < start; i++)
        if (lines[i].text.bytes[0] != mark || !is_punctuation(mark))
            comment[0] = '\0';
    const pgb_error fault = *error;
    pgb_error_format(
        error, "%s. If the table starts at line %" PRIu64 ", pass @{skip_lines=%" PRIu64 "}%s",
        fault.message, lines[start].number, lines[start].number - 1, comment);
}
