/* The device's buffer of trees, compiled for one page file's row layout. It holds either the tree
 * being grown, or the trees to be added to a data set's margins.
 *
 * A tree too large for the buffer is sent in subtree chunks, with one pass over the rows for each.
 * A chunk has the paths from the root to some nodes, and a stub leaf for every other branch:
 *
 *           0            A row that reaches a stub is added to no histogram, and its margin
 *         /   \          gains -0.0, which changes no float. So the chunks together have
 *      stub    2         exactly the effect of the whole tree.
 *            /   \
 *           5    stub */
#ifndef PGB_TREE_TREE_BUFFER_H
#define PGB_TREE_TREE_BUFFER_H

#include "math/walk.h"
#include "model/model.h"
#include "params/params.h"
#include "stream/stream.h"

/* Upper bounds on the size of one tree, from which buffers are sized. */
struct pgb_tree_shape {
    uint64_t rows;
    uint64_t depth;
    uint64_t leaves;
    uint64_t widest;      /* nodes on one level */
    uint64_t tried_nodes; /* nodes before pruning to max_leaves */
};

static inline uint64_t pgb_max_level_nodes(struct pgb_tree_shape shape, uint64_t depth)
{
    return pgb_min((uint64_t)1 << pgb_min(depth, PGB_ROW_BITS), shape.widest);
}

static inline struct pgb_tree_shape pgb_max_tree_shape(const struct pgb_params *params,
                                                       uint64_t rows)
{
    const uint64_t leaves = params->max_leaves ? pgb_min(params->max_leaves, rows) : rows;
    struct pgb_tree_shape shape = {
        .rows = rows,
        .depth = pgb_clamp(leaves - 1, 1, params->max_depth ? params->max_depth : PGB_MAX_DEPTH),
        .widest = pgb_min(rows, 2 * leaves),
    };
    const uint64_t bottom = pgb_max_level_nodes(shape, shape.depth);
    shape.leaves = pgb_min(bottom, leaves);
    shape.tried_nodes = 2 * bottom - 1;
    if (params->max_leaves && params->grow_policy == PGB_GROW_LOSSGUIDE)
        shape.tried_nodes =
            pgb_min(shape.depth * bottom + 1, (uint64_t)2 << pgb_min(shape.depth, PGB_ROW_BITS));
    return shape;
}

/* Returns the bytes of a bit set that can hold the categories of any one feature, in whole 64-bit
 * words. */
static inline uint32_t pgb_category_set_bytes(const struct pgb_schema *schema)
{
    uint64_t most = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        most =
            pgb_max(most, schema->fields[feature].categorical ? schema->fields[feature].bins : 0);
    return (uint32_t)pgb_round_up(most, 64) / 8;
}

/* Returns the array elements that a device node takes, with room for a category set. */
static inline uint32_t pgb_node_span(uint32_t set_bytes)
{
    return 1 + (uint32_t)pgb_divide_up(set_bytes, sizeof(struct pgb_device_node));
}

/* The rows that a tree is compiled for. They come from `data`, but may be a compact copy. */
struct pgb_row_format {
    const struct pgb_stream *data;
    const struct pgb_field *fields; /* where each feature is in a row */
    struct pgb_layout layout;
};

static inline struct pgb_row_format pgb_whole_rows(const struct pgb_stream *data)
{
    return (struct pgb_row_format){data, data->schema->fields, data->layout};
}

struct pgb_tree_buffer {
    struct pgb_backend *backend;
    uint64_t round_nodes; /* the most nodes in one round's trees, with their headers */
    uint64_t pass_nodes;  /* the same for all the rounds between two passes over the data */
    uint64_t wanted;      /* the capacity that would avoid chunks and extra passes */
    uint64_t max_depth;
    uint32_t span;     /* array elements for each node: the node, then its category set */
    uint64_t capacity; /* in nodes; the memory planner raises this */
    struct pgb_device_node *host;
    struct pgb_device_node *device;
    /* With colsample_bytree, a mask of the features that the last margin update's trees split on,
     * so that its pass can leave out the others. Otherwise NULL, and `mask_bytes` is 0. */
    uint8_t *features;
    size_t mask_bytes;
    uint32_t *path; /* scratch for the nodes from a leaf up to the root */
    uint32_t used;  /* nodes compiled so far */
    uint32_t root;  /* where the latest tree or chunk starts */
};

/* Sets up the buffer with the minimum capacity, which holds one path from root to leaf. */
void pgb_tree_buffer_init(struct pgb_tree_buffer *buffer, struct pgb_backend *backend,
                          uint32_t set_bytes, struct pgb_tree_shape shape, uint64_t pass_rounds,
                          const struct pgb_model *model, const struct pgb_model *initial,
                          uint64_t initial_depth);
void pgb_tree_buffer_declare_buffers(struct pgb_tree_buffer *buffer, struct pgb_plan *plan);
void pgb_tree_buffer_grow(struct pgb_tree_buffer *buffer, struct pgb_plan *plan, unsigned parts);

static inline struct pgb_device_node *pgb_tree_buffer_at(const struct pgb_tree_buffer *buffer,
                                                         size_t index)
{
    return buffer->host + index * buffer->span;
}

static inline struct pgb_device_tree pgb_tree_buffer_on_device(const struct pgb_tree_buffer *buffer,
                                                               struct pgb_layout layout)
{
    return (struct pgb_device_tree){buffer->device, buffer->span, layout};
}

/* Compiles a tree's nodes from `first` on. Node n is stored at index buffer->root + n. */
void pgb_tree_buffer_compile(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                             struct pgb_row_format format, const struct pgb_tree *tree,
                             uint32_t first);

/* Estimates how many leaves of a full tree fit in one subtree chunk. */
uint64_t pgb_tree_buffer_chunk_leaves(const struct pgb_tree_buffer *buffer);

/* Starts an empty subtree chunk, which is a single stub leaf, at index `root`. */
void pgb_tree_buffer_begin_chunk(struct pgb_tree_buffer *buffer, uint32_t root);

/* Adds the path to `leaf` to the current chunk. Returns the compiled leaf, or NULL if full. */
struct pgb_device_node *pgb_tree_buffer_add_path(struct pgb_tree_buffer *buffer,
                                                 const struct pgb_model *model,
                                                 struct pgb_row_format format,
                                                 const struct pgb_tree *tree, uint32_t leaf);
void pgb_tree_buffer_upload(const struct pgb_tree_buffer *buffer, uint64_t first, uint64_t end);

/* Uploads those of the first `tree_count` trees that are not yet in the margins of `data`, after
 * the base scores if it has no margins, and fills in the `update` that adds them. If they do not
 * all fit in the buffer, this applies the earlier ones itself, in extra passes. */
pgb_status pgb_prepare_margin_update(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                                     uint64_t tree_count, struct pgb_stream *data,
                                     struct pgb_margin_update *update, pgb_error *error);

/* Uploads the rounds of `model` from its tree number `first` on, as many as fit and at most `most`,
 * and fills in an update for each. `data` has margins, with all the trees before those. Returns how
 * many rounds were taken, which may be none. */
size_t pgb_prepare_round_updates(struct pgb_tree_buffer *buffer, const struct pgb_model *model,
                                 uint64_t first, size_t most, struct pgb_stream *data,
                                 struct pgb_margin_update *updates);

#endif
