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

pgb_status pgb_respell_if_numeric(struct pgb_levels *levels, uint32_t first, pgb_error *error)
{
    levels->numeric = false;
    for (uint32_t level = first; level < levels->count; level++)
        if (pgb_cell_kind(pgb_text_of(levels->texts[level])) != PGB_CELL_NUMBER)
            return PGB_OK;
    levels->numeric = true;
    for (uint32_t level = first; level < levels->count; level++) {
        struct pgb_short_text room;
        const struct pgb_text text = pgb_respell_number(pgb_text_of(levels->texts[level]), &room);
        PGB_TRY(pgb_set_text(&levels->texts[level], text.bytes, text.length, error));
    }
    return PGB_OK;
}

/* Takes the next byte that matters, in lower case, or 0. tolower would follow the host's locale. */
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

/* FNV-1a, which takes a byte at a time. Its high bits are the better mixed. */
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
