/* Trees on the device, compiled for one page file's row layout. One buffer serves in turn the tree
 * being grown and the trees that each data set has yet to have.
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
#include "train/earlier.h"
#include "train/shape.h"

struct pgb_routes {
    struct pgb_backend *backend;
    uint64_t round_routes; /* the most that a round's trees take, with their headings */
    uint64_t pass_routes;  /* likewise, of the rounds between two passes over the data */
    uint64_t wanted;
    uint64_t most_depth;
    uint32_t span;
    uint64_t capacity; /* the planner's knob */
    struct pgb_route *host;
    struct pgb_route *device;
    uint32_t *path; /* from a node up to its root */

    /* Of what is being compiled. */
    uint32_t used;
    uint32_t root; /* of the last tree or piece */
};

/* With its knob at the least, which is room for one path. */
void pgb_routes_init(struct pgb_routes *routes, struct pgb_backend *backend, uint32_t set_bytes,
                     struct pgb_shape shape, uint64_t pass_rounds, const struct pgb_model *model,
                     const struct pgb_earlier *earlier);
void pgb_routes_list(struct pgb_routes *routes, struct pgb_plan *plan);
void pgb_routes_widen(struct pgb_routes *routes, struct pgb_plan *plan, unsigned parts);

static inline struct pgb_route pgb_leaf_route(float value)
{
    return (struct pgb_route){.operand = pgb_float_bits(value), .build = PGB_NO_BUILD};
}

static inline struct pgb_route *pgb_routes_at(const struct pgb_routes *routes, size_t index)
{
    return routes->host + index * routes->span;
}

static inline struct pgb_routing pgb_routes_on_device(const struct pgb_routes *routes,
                                                      const struct pgb_schema *schema)
{
    return (struct pgb_routing){routes->device, routes->span, schema->layout};
}

/* Compiles a tree's nodes from `first` on, each at its number after `routes->root`. */
void pgb_routes_compile(struct pgb_routes *routes, const struct pgb_model *model,
                        const struct pgb_stream *data, const struct pgb_tree *tree, uint32_t first);

/* About how many leaves of a full tree a piece holds. */
uint64_t pgb_routes_piece_leaves(const struct pgb_routes *routes);

/* Starts a piece at route `root`, with a stub. */
void pgb_routes_begin_piece(struct pgb_routes *routes, uint32_t root);

/* Adds the path to a leaf of `tree`. Returns the leaf's route, or NULL if the piece is full. */
struct pgb_route *pgb_routes_graft(struct pgb_routes *routes, const struct pgb_model *model,
                                   const struct pgb_stream *data, const struct pgb_tree *tree,
                                   uint32_t leaf);
void pgb_routes_send(const struct pgb_routes *routes, uint64_t first, uint64_t end);

#endif
