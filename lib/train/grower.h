/* Grows one tree on any stream, a level at a time. A level is one pass, which moves each row to its
 * node and sums the smaller child of each split; the larger is its parent less that. A level with
 * more nodes than there are histogram slots goes in batches, a pass each, to the same result. */
#ifndef PGB_TRAIN_GROWER_H
#define PGB_TRAIN_GROWER_H

#include "team/reduce.h"
#include "train/limits.h"
#include "train/scales.h"
#include "train/update.h"

#define PGB_GROWER_PLANES (PGB_PLANE(GRADIENTS) | PGB_PLANE(NODES))

struct pgb_grower {
    struct pgb_backend *backend;
    const struct pgb_params *params;
    const struct pgb_schema *schema;
    struct pgb_routes *routes;
    struct pgb_limits *limits;
    struct pgb_shape shape;
    uint64_t own_rows;   /* the most of a tree's that this process can have */
    double inverse_rate; /* the data's rows for each of a tree's */
    double mean_weight;  /* of the data's rows */

    /* The planner's knobs. */
    uint64_t slots;
    uint64_t order_rows;

    struct pgb_histograms histograms;
    struct pgb_split_job job;
    struct pgb_ferry ferry;
    uint32_t outputs;
    struct pgb_magnitudes *magnitudes; /* on the device */
    struct pgb_scales *last_scales;    /* of each output's last tree, for each of pgb_moments */

    /* On the host, `slots` long. */
    struct pgb_build *builds;
    struct pgb_searched_node *nodes;
    uint8_t *allowed;
    struct pgb_verdict *verdicts;
    uint8_t *sets;
    double (*moments)[PGB_MOMENTS_COUNT][2];
    uint32_t *parent_slots; /* of the last level's nodes that split, in order */
    bool *slot_taken;

    uint16_t *categories; /* of one set */
    uint32_t *frontier;   /* under max_leaves, a heap of splits that could be kept */
};

/* With every knob at its least. */
void pgb_grower_init(struct pgb_grower *grower, struct pgb_limits *limits,
                     const struct pgb_pagefile *file, struct pgb_routes *routes,
                     struct pgb_shape shape, uint32_t outputs);
void pgb_grower_list(struct pgb_grower *grower, struct pgb_plan *plan);
void pgb_grower_widen(struct pgb_grower *grower, struct pgb_plan *plan, unsigned parts);

/* Once its memory is there. */
void pgb_grower_start(struct pgb_grower *grower);

/* For trees on a sample whose rows stand for `row_weight` each. Unless the penalties grow likewise,
 * one such row can make a leaf of its own, and a small sample diverges. */
void pgb_grower_scale_penalties(struct pgb_grower *grower, double row_weight);

/* Adds a tree for one output to the model. Its first pass applies `update`, if there is one. */
pgb_status pgb_grow_tree(struct pgb_grower *grower, struct pgb_stream *stream,
                         const struct pgb_update *update, uint32_t output, struct pgb_model *model,
                         pgb_error *error);

#endif
