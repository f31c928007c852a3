/* One message for all the columns that cannot be read. */
#include "input/unusable.h"

#include <stdio.h>

enum {
    /* Later ones are only named, so that many fit. */
    DESCRIBED_COLUMNS = 4
};

void pgb_unusable_add(struct pgb_unusable *unusable, uint32_t cell, const char *name,
                      const char *content, const pgb_error *refusal)
{
    if (unusable->count++ == 0) {
        unusable->first = *refusal;
        return;
    }
    struct pgb_excerpt title = pgb_excerpt(pgb_text_of(name ? name : ""));
    if (!*title.text)
        snprintf(title.text, sizeof title.text, "column %u", cell + 1);
    const size_t used = strlen(unusable->others);
    const size_t room = sizeof unusable->others - used;
    const int length =
        unusable->count <= DESCRIBED_COLUMNS
            ? snprintf(unusable->others + used, room, ", %s (%s)", title.text, content)
            : snprintf(unusable->others + used, room, ", %s", title.text);
    if ((size_t)length >= room) {
        unusable->others[used] = '\0';
        unusable->unnamed++;
    }
}

pgb_status pgb_unusable_check(const struct pgb_unusable *unusable, pgb_status status,
                              pgb_error *error)
{
    if (unusable->count == 0 || (status != PGB_OK && status != PGB_ERROR_DATA))
        return status;
    if (unusable->count == 1)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s", unusable->first.message);
    struct pgb_short_text more = {0};
    if (unusable->unnamed > 0)
        snprintf(more.text, sizeof more.text, " and %u more", unusable->unnamed);
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s. These columns cannot be read either: %s%s",
                    unusable->first.message, unusable->others + 2, more.text);
}
