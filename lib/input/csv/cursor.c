/* Cells, quoted or bare, and the lines between records. */
#include "input/csv/cursor.h"

const char *pgb_closing_quote(const char *opening, const char *end)
{
    const char *quote = memchr(opening + 1, '"', (size_t)(end - opening - 1));
    while (quote && quote[1] == '"')
        quote = memchr(quote + 2, '"', (size_t)(end - quote - 2));
    return quote;
}

static enum pgb_ending next_quoted(struct pgb_cursor *cursor, const char *opening,
                                   struct pgb_token *token)
{
    const char *closing = pgb_closing_quote(opening, cursor->end);
    if ((closing ? closing : cursor->end) - opening - 1 > PGB_MOST_CELL_BYTES)
        return PGB_ENDS_TOO_LATE;
    if (!closing)
        return PGB_ENDS_IN_JUNK;
    *token =
        (struct pgb_token){.text = {opening + 1, (size_t)(closing - opening - 1)}, .quoted = true};
    for (const char *at = opening + 1; at < closing; at++) {
        token->escaped |= *at == '"';
        cursor->line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    }
    return pgb_end_cell(cursor, closing + 1);
}

enum pgb_ending pgb_next_cell(struct pgb_cursor *cursor, struct pgb_token *token)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    const char *start = pgb_skip_padding(dialect, cursor->at);
    if (*start == '"')
        return next_quoted(cursor, start, token);
    const char *after = start;
    while (!pgb_byte_is(dialect, *after, PGB_BYTE_DELIMITS | PGB_BYTE_BREAKS))
        after++;
    while (after > start && pgb_byte_is(dialect, after[-1], PGB_BYTE_PADS))
        after--;
    *token = (struct pgb_token){.text = {start, (size_t)(after - start)}};
    return after - start > PGB_MOST_CELL_BYTES ? PGB_ENDS_TOO_LATE : pgb_end_cell(cursor, after);
}

bool pgb_is_comment(const struct pgb_dialect *dialect, const char *line)
{
    const struct pgb_text mark = dialect->comment;
    return mark.length > 0 &&
           strncmp(pgb_skip_padding(dialect, line), mark.bytes, mark.length) == 0;
}

void pgb_skip_line(struct pgb_cursor *cursor)
{
    const char *at = cursor->at;
    while (!pgb_byte_is(cursor->dialect, *at, PGB_BYTE_BREAKS))
        at++;
    pgb_pass_break(cursor, at);
}

bool pgb_find_record(struct pgb_cursor *cursor)
{
    const struct pgb_dialect *dialect = cursor->dialect;
    for (; cursor->at < cursor->end; pgb_skip_line(cursor))
        if ((dialect->keeps_blank_lines ||
             !pgb_byte_is(dialect, *pgb_skip_padding(dialect, cursor->at), PGB_BYTE_BREAKS)) &&
            !pgb_is_comment(dialect, cursor->at))
            return true;
    return false;
}
