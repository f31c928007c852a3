/* Trees on the device, compiled for one page file's row layout. One buffer serves in turn the tree
 * being grown and the last round's trees for each data set. */
#ifndef PGB_TRAIN_ROUTES_H
#define PGB_TRAIN_ROUTES_H

#include "model/model.h"
#include "pagefile/schema.h"
#include "stream/stream.h"

struct pgb_routes {
    struct pgb_backend *backend;
    uint64_t capacity;
    struct pgb_route *host;
    struct pgb_route *device;
};

void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan);

/* Compiles the model's last tree from node `first` on, into the same places in `host`. */
void pgb_routes_compile_growing(struct pgb_routes *routes, const struct pgb_model *model,
                                const struct pgb_schema *schema, uint32_t first);
void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end);

/* Sends the last round's trees, and returns the update that applies them. */
struct pgb_update pgb_routes_last_round(struct pgb_routes *routes, const struct pgb_model *model,
                                        const struct pgb_schema *schema);

/* A pass whose pages come with their data and current margins, and may have the planes in `writes`
 * written. With no `update`, the margins are current already. It is released and ended as any
 * other. */
void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error);
bool pgb_acquire_updated(struct pgb_stream *stream, const struct pgb_update *update,
                         struct pgb_rows *page);

#endif
