/* Grows one tree on any stream, a level at a time. A level is one pass, which moves each row to its
 * node and sums the smaller child of each split; the larger is its parent less that. A level with
 * more nodes than there are histogram slots goes in batches, a pass each, to the same result. */
#ifndef PGB_TRAIN_GROWER_H
#define PGB_TRAIN_GROWER_H

#include "stream/stream.h"
#include "train/routes.h"

#define PGB_GROWER_PLANES (PGB_PLANE(GRADIENTS) | PGB_PLANE(NODES))

struct pgb_grower {
    struct pgb_backend *backend;
    const struct pgb_params *params;
    const struct pgb_schema *schema;
    struct pgb_routes *routes;
    uint64_t rows;

    /* The planner's knobs. */
    uint64_t slots;
    uint64_t order_rows;

    struct pgb_histograms histograms;
    struct pgb_split_job job;
    uint32_t outputs;
    struct pgb_bounds *bounds;      /* on the device */
    struct pgb_bounds *last_bounds; /* of each output's last tree */

    /* On the host, `slots` long. */
    struct pgb_build *builds;
    uint32_t *node_slots;
    struct pgb_verdict *verdicts;
    uint32_t *parent_slots; /* of the last level's nodes that split, in order */
    bool *slot_taken;
};

/* With every knob at its least. */
void pgb_grower_init(struct pgb_grower *grower, const struct pgb_params *params,
                     const struct pgb_schema *schema, struct pgb_routes *routes, uint64_t rows,
                     uint32_t outputs);
void pgb_grower_list(struct pgb_grower *grower, struct pgb_plan *plan);
void pgb_grower_widen(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts);

/* Once its memory is there. */
void pgb_grower_start(struct pgb_grower *grower);

/* Adds a tree for one output to the model. Its first pass applies `update`, if there is one. */
pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_update *update, uint32_t output, struct pgb_model *model,
                         pgb_error *error);

#endif
