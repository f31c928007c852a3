/* The lists that --missing gives. */
#include "input/missing.h"

static pgb_status add_list(struct pgb_missing *missing, const char *list, pgb_error *error)
{
    while (list) {
        PGB_TRY(pgb_grow(&missing->items, &missing->capacity, missing->count + 1,
                         sizeof *missing->items, error));
        struct pgb_spelling *item = &missing->items[missing->count++];
        const size_t length = strcspn(list, ",");
        item->text = pgb_trim(list, length);
        pgb_read_cell(item->text, &item->value);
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

bool pgb_missing_has_text(const struct pgb_missing *missing, struct pgb_text text)
{
    if (missing->count == 0)
        return false;
    for (size_t i = 0; i < missing->count; i++)
        if (pgb_same_text(missing->items[i].text, text))
            return true;
    float value = 0;
    if (!pgb_read_truth(text, &value))
        pgb_read_cell(text, &value);
    return pgb_missing_has_value(missing, value);
}
