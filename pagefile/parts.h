/* The header and the index are each described once, as a walk over their fields. The same walk
 * measures, writes and reads, so the three cannot disagree. Private to pagefile/. */
#ifndef PGB_PAGEFILE_PARTS_H
#define PGB_PAGEFILE_PARTS_H

#include "pagefile/pagefile.h"

struct pgb_walk {
    bool reading;
    bool is_version_1; /* which lacks some fields */
    uint8_t *bytes;    /* NULL while measuring */
    uint64_t size;
    uint64_t at;
    pgb_status status; /* the first failure; later reads give zeros */
};

/* Whether the walk may go on. */
static inline bool pgb_require(struct pgb_walk *walk, bool holds)
{
    if (!holds && walk->status == PGB_OK)
        walk->status = PGB_ERROR_DATA;
    return walk->status == PGB_OK;
}

void pgb_visit_header(struct pgb_walk *walk, struct pgb_pagefile *pagefile);
void pgb_visit_index(struct pgb_walk *walk, struct pgb_pagefile *pagefile);

/* The file's name, and then both. */
void pgb_visit_all(struct pgb_walk *walk, struct pgb_pagefile *pagefile);

#endif
