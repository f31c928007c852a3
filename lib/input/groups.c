/* Comparing each query id with the last, and with a fixed number of those before it. */
#include "input/groups.h"

#include <string.h>
#include <xxhash.h>

enum {
    RECENT_IDS = 1 << 15
};

pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_spot *spot,
                             bool *starts_group, pgb_error *error)
{
    const struct pgb_text id = spot->text;
    if (id.length == 0)
        return pgb_refuse_cell(spot, error, "is a missing query id; fill it in, or remove the row");
    *starts_group = !pgb_same_text(id, (struct pgb_text){ids->last, ids->last_length});
    if (!*starts_group)
        return PGB_OK;

    if (!ids->recent)
        PGB_TRY(PGB_NEW(ids->recent, RECENT_IDS, error));
    const uint64_t hash = XXH3_64bits(id.bytes, id.length);
    if (ids->recent[hash % RECENT_IDS] == hash)
        return pgb_refuse_cell(spot, error,
                               "is the id of an earlier query too; sort the rows by this column, "
                               "or give each query its own id");
    ids->recent[hash % RECENT_IDS] = hash;

    PGB_TRY(pgb_grow(&ids->last, &ids->capacity, id.length, 1, error));
    memcpy(ids->last, id.bytes, id.length);
    ids->last_length = id.length;
    return PGB_OK;
}

void pgb_group_ids_close(struct pgb_group_ids *ids)
{
    free(ids->last);
    free(ids->recent);
    *ids = (struct pgb_group_ids){0};
}
