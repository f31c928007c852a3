/* A stream, and perhaps a sampler, outside a trainer, with its rows placed by hand. */
#ifndef PGB_TESTS_RIG_H
#define PGB_TESTS_RIG_H

#include "support.h"

struct rig {
    struct pgb_backend *backend;
    struct pgb_plan plan;
    struct pgb_stream stream;
    struct pgb_sampler sampler;
};

enum {
    PLACEMENTS = 6
};

/* Placement 0 keeps nothing in memory, 1 everything on the device, and the others some of each. */
void place_rig(struct rig *rig, struct pgb_backend *backend, const pgb_data *data,
               struct pgb_task task, int placement);
void place_sample(struct rig *rig, struct pgb_task task, int kind, uint64_t size, int placement);
void start_rig(struct rig *rig);
void close_rig(struct rig *rig);

#endif
