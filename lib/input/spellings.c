/* Numbers by their value, and words without their likeliest slips. */
#include "input/spellings.h"

#include <math.h>
#include <stdio.h>

struct pgb_text pgb_respell_number(struct pgb_text number, struct pgb_short_text *room)
{
    double value = 0;
    pgb_parse_double(number.bytes, number.length, &value);
    /* A double would merge long ids. */
    if (fabs(value) >= 0x1p53)
        return number;
    if (value == trunc(value))
        snprintf(room->text, sizeof room->text, "%" PRId64, (int64_t)value);
    else
        *room = pgb_double_text(value);
    return (struct pgb_text){room->text, strlen(room->text)};
}

pgb_status pgb_respell_if_numeric(struct pgb_levels *levels, pgb_error *error)
{
    for (uint32_t level = 0; level < levels->count; level++)
        if (pgb_cell_kind(pgb_text_of(levels->texts[level])) != PGB_CELL_NUMBER)
            return PGB_OK;
    levels->numeric = true;
    for (uint32_t level = 0; level < levels->count; level++) {
        struct pgb_short_text room;
        const struct pgb_text text = pgb_respell_number(pgb_text_of(levels->texts[level]), &room);
        PGB_TRY(pgb_set_text(&levels->texts[level], text.bytes, text.length, error));
    }
    return PGB_OK;
}

/* The next byte that matters, in lower case. tolower would follow the host's locale. */
static int next_folded(const char **text)
{
    static const char NO_BREAK_SPACE[] = "\u00a0";
    for (;;) {
        if (strncmp(*text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
            *text += strlen(NO_BREAK_SPACE);
        else if (**text == ' ' || **text == '\t' || strcmp(*text, ".") == 0)
            ++*text;
        else
            break;
    }
    const int byte = (unsigned char)*(*text)++;
    return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

static int compare_folded(const void *a, const void *b)
{
    const char *one = *(const char *const *)a;
    const char *other = *(const char *const *)b;
    for (;;) {
        const int byte = next_folded(&one);
        const int difference = byte - next_folded(&other);
        if (difference != 0 || byte == 0)
            return difference;
    }
}

pgb_status pgb_find_lookalikes(const struct pgb_levels *levels, const char *pair[2],
                               pgb_error *error)
{
    const char **sorted = NULL;
    PGB_TRY(PGB_NEW(sorted, levels->count, error));
    for (uint32_t level = 0; level < levels->count; level++)
        sorted[level] = levels->texts[level];
    qsort((void *)sorted, levels->count, sizeof *sorted, compare_folded);
    for (uint32_t level = 1; level < levels->count; level++) {
        if (compare_folded(&sorted[level - 1], &sorted[level]) == 0) {
            pair[0] = sorted[level - 1];
            pair[1] = sorted[level];
            break;
        }
    }
    free((void *)sorted);
    return PGB_OK;
}
