/* Trees on the device, compiled for one page file's row layout. One buffer serves in turn the tree
 * being grown and the last round's trees for each data set.
 *
 * Trees that outgrow the buffer go through it in pieces, a pass each. A piece has the paths from
 * the root to some of the nodes, and a stub wherever a branch leaves them:
 *
 *           0            A row that reaches a stub joins no histogram, and gains -0.0, which
 *         /   \          changes no float. So the pieces together do just what the tree does.
 *      stub    2
 *            /   \
 *           5    stub
 */
#ifndef PGB_TRAIN_ROUTES_H
#define PGB_TRAIN_ROUTES_H

#include "math/walk.h"
#include "model/model.h"
#include "pagefile/schema.h"
#include "stream/stream.h"

struct pgb_routes {
    struct pgb_backend *backend;
    uint64_t most_nodes; /* that a round's trees can have */
    uint64_t most_depth;
    uint32_t outputs;
    uint64_t capacity; /* the planner's knob */
    uint32_t used;     /* by the piece in the making */
    struct pgb_route *host;
    struct pgb_route *device;
    uint32_t *path; /* from a node up to its root */
};

/* The most nodes that a tree on `rows` rows can have at one depth. */
uint64_t pgb_most_on_level(uint64_t depth, uint64_t rows);

/* With its knob at the least, which is room for one path. */
void pgb_routes_init(struct pgb_routes *routes, struct pgb_backend *backend, uint32_t outputs,
                     uint64_t max_depth, uint64_t rows);
void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan);
void pgb_routes_widen(struct pgb_routes *routes, struct pgb_plan *plan, unsigned parts);

/* Compiles the model's last tree from node `first` on, into the same places in `host`. */
void pgb_routes_compile_growing(struct pgb_routes *routes, const struct pgb_model *model,
                                const struct pgb_schema *schema, uint32_t first);

/* About how many leaves of a full tree a piece holds. */
uint64_t pgb_routes_piece_leaves(const struct pgb_routes *routes);

/* Starts a piece whose first `roots` routes are stubs. */
void pgb_routes_begin_piece(struct pgb_routes *routes, uint32_t roots);

/* Adds the path to a leaf of `tree`, whose root is route `root`. Returns the leaf's route, or NULL
 * if the piece is full. */
struct pgb_route *pgb_routes_graft(struct pgb_routes *routes, const struct pgb_model *model,
                                   const struct pgb_schema *schema, const struct pgb_tree *tree,
                                   uint32_t root, uint32_t leaf);
void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end);

/* Sends the last round's trees, and gives the update that applies them to `data`. If they come in
 * pieces, it applies all but the last itself. */
pgb_status pgb_routes_last_round(struct pgb_routes *routes, const struct pgb_model *model,
                                 struct pgb_stream *data, struct pgb_update *update,
                                 pgb_error *error);

/* A pass whose pages come with their data and current margins, and may have the planes in `writes`
 * written. With no `update`, the margins are current already. It is released and ended as any
 * other. */
void pgb_begin_updating(struct pgb_stream *stream, const struct pgb_update *update, unsigned writes,
                        pgb_error *error);
bool pgb_acquire_updated(struct pgb_stream *stream, const struct pgb_update *update,
                         struct pgb_rows *page);

#endif
