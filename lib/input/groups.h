/* Where one query's rows end and the next one's start. */
#ifndef PGB_INPUT_GROUPS_H
#define PGB_INPUT_GROUPS_H

#include "input/cell.h"

struct pgb_group_ids {
    char *last; /* not terminated */
    size_t last_length;
    size_t capacity;
    uint64_t *recent; /* hashes of earlier ids, each evicting the one in its slot */
};

/* Ids are compared as text. One that comes back while it is still remembered is refused. */
pgb_status pgb_read_group_id(struct pgb_group_ids *ids, const struct pgb_spot *spot,
                             bool *starts_group, pgb_error *error);
void pgb_group_ids_close(struct pgb_group_ids *ids);

#endif
