/* The lists that --missing gives. */
#include "input/missing.h"

#include <math.h>

static pgb_status add_list(struct pgb_missing *missing, const char *list, pgb_error *error)
{
    while (list) {
        PGB_TRY(pgb_grow(&missing->items, &missing->capacity, missing->count + 1,
                         sizeof *missing->items, error));
        struct pgb_spelling *item = &missing->items[missing->count++];
        const size_t length = strcspn(list, ",");
        item->text = pgb_trim(list, length);
        pgb_read_cell(item->text, &item->value);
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
        return PGB_FAIL(error, PGB_ERROR_USAGE, "--missing is not UTF-8; write it in UTF-8");
    PGB_TRY(add_list(missing, like ? like->missing : NULL, error));
    return add_list(missing, given, error);
}

void pgb_missing_close(struct pgb_missing *missing)
{
    free(missing->items);
    *missing = (struct pgb_missing){0};
}

static bool matches(const struct pgb_spelling *item, struct pgb_text text)
{
    struct pgb_time time;
    return pgb_same_text(item->text, text) ||
           (item->is_time && pgb_parse_time(text, &time) && pgb_same_time(time, item->time));
}

/* Its neighbours have the same float. */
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
        if (matches(&missing->items[i], text))
            return true;
    float value = 0;
    if (!pgb_read_truth(text, &value))
        pgb_read_cell(text, &value);
    return pgb_missing_has_value(missing, value) && !is_long_id(text, value);
}
