/* Private to lib/tree: the state of the tree being grown, and the steps that grower.c calls. */
#ifndef PGB_TREE_BUILDER_H
#define PGB_TREE_BUILDER_H

#include "tree/grower.h"

struct pgb_tree_builder {
    struct pgb_grower *grower;
    struct pgb_stream *stream;
    struct pgb_model *model;
    uint64_t number; /* of the tree in the whole run, which seeds its random draws */
    uint32_t output;
    uint64_t root; /* the index in model->nodes from which this tree's nodes are numbered */
    const uint8_t *features;      /* a mask of those that the tree may split on, or NULL for all */
    struct pgb_row_format format; /* of the rows that the tree is grown on */
    double eta;
    double gain_unit; /* gains are stored divided by this until the tree is done, to fit a float */
    bool chunked;     /* the tree is too large for the device, which has only some paths of it */
    bool renumbered;  /* chunking or pruning has changed the node numbers that the rows hold */
    pgb_error *error;
};

/* Converts to float, clamping to the finite range, because JSON cannot hold infinity. */
static inline float pgb_saturated(double value)
{
    return value > FLT_MAX ? FLT_MAX : value > -FLT_MAX ? (float)value : -FLT_MAX;
}

static inline struct pgb_tree *pgb_current_tree(const struct pgb_tree_builder *builder)
{
    return &builder->model->trees[builder->model->tree_count - 1];
}

/* Returns the factor on the leaves of tree number `tree`. A forest's trees share their round's. */
static inline double pgb_tree_eta(const struct pgb_grower *grower, const struct pgb_model *model,
                                  uint64_t tree)
{
    return pgb_scheduled_eta(grower->eta_schedule, model, tree) / model->parallel_trees;
}

/* Asks the next pass to sum the rows that reach `leaf` into the histogram in `slot`. */
void pgb_add_histogram_task(struct pgb_grower *grower, struct pgb_device_node *leaf, uint32_t slot,
                            uint32_t parent_slot);

void pgb_upload_tasks(const struct pgb_grower *grower);

/* Applies colsample_bytree, and switches to a compact page of the tree's features if there is one.
 */
void pgb_choose_tree_features(struct pgb_tree_builder *builder);

/* The right scales depend on all rows, so they are known only after a pass. They are powers of two
 * and seldom change, so a pass uses those of its output's last tree, and is repeated if they prove
 * wrong. This sets the units of the grower's sums from those scales, and returns them. */
struct pgb_scales pgb_use_last_scales(const struct pgb_tree_builder *builder,
                                      enum pgb_moments moments);

/* One pass that applies `update` (unless NULL), quantizes each row's `moments`, and builds their
 * histograms: one for each uploaded task if `partition` is set, and otherwise one of all rows. It
 * also counts the rows' magnitudes in grower->magnitudes. */
pgb_status pgb_build_with_last_scales(const struct pgb_tree_builder *builder,
                                      const struct pgb_margin_update *update,
                                      enum pgb_moments moments, bool partition);

/* Replaces the last scales with those that suit grower->counted, and says if they were the same. */
pgb_status pgb_update_last_scales(const struct pgb_tree_builder *builder, enum pgb_moments moments,
                                  bool *were_right);

/* Uploads the tasks, and makes that pass once or twice, until its scales are right. */
pgb_status pgb_quantize_and_build_histograms(const struct pgb_tree_builder *builder,
                                             const struct pgb_margin_update *update,
                                             enum pgb_moments moments, bool partition);

/* One pass that moves each row to its leaf, and builds each uploaded task's histogram. */
pgb_status pgb_partition_and_build_histograms(const struct pgb_tree_builder *builder);

/* Returns how the gradients of the run's tree `number`, for `output`, are quantized. */
struct pgb_quantizer pgb_tree_quantizer(const struct pgb_grower *grower,
                                        const struct pgb_model *model, uint64_t number,
                                        uint32_t output, enum pgb_moments moments,
                                        struct pgb_scales scales);

/* Allreduces the `magnitudes` that a pass counted on the device for tree number `tree`, and chooses
 * the scales that suit them. Fails if any gradient was not finite. */
pgb_status pgb_read_scales(const struct pgb_grower *grower, const struct pgb_magnitudes *magnitudes,
                           const struct pgb_model *model, uint64_t tree, struct pgb_scales *scales,
                           pgb_error *error);

/* Enqueues the downloads of the job's results for its first `nodes` nodes, to grower->candidates,
 * grower->sets and grower->feature_gains. */
void pgb_download_splits(const struct pgb_grower *grower, const struct pgb_split_job *job,
                         uint64_t nodes);

/* Finds the best split of each of the job's nodes, over all ranks' features, and downloads
 * them to grower->candidates. */
pgb_status pgb_evaluate_splits(const struct pgb_grower *grower,
                               const struct pgb_histograms *histograms,
                               const struct pgb_split_job *job, pgb_error *error);

/* Returns a power of two near the largest gain that quantization noise alone could give a split.
 * It scales with the labels, so a tree does not depend on the labels' unit. */
double pgb_noise_gain(const struct pgb_split_rule *rule, int gradient_bits);

/* Whether grower->candidates[place] gains at least gamma, and more than rounding could explain. */
bool pgb_gains_enough(const struct pgb_tree_builder *builder, uint32_t place);

/* Splits those of the `count` nodes from `first` on that gain enough, with the candidates from
 * `first_place` on. */
pgb_status pgb_apply_splits(const struct pgb_tree_builder *builder, uint32_t first, uint32_t count,
                            uint32_t first_place);

/* Grows the whole tree with one wait for the device. The builder's rows must be resident. */
pgb_status pgb_grow_on_device(struct pgb_tree_builder *builder,
                              const struct pgb_margin_update *update);

/* Appends a tree of one leaf to `model`, and sets up `builder` for it. */
pgb_status pgb_begin_tree(struct pgb_tree_builder *builder, struct pgb_grower *grower,
                          struct pgb_stream *stream, struct pgb_model *model, uint32_t output,
                          pgb_error *error);

/* Writes the leaf value and statistics of `node`, given the sum of its rows' gradients. */
void pgb_set_leaf(const struct pgb_tree_builder *builder, uint32_t node, uint32_t parent,
                  struct pgb_sum sum, struct pgb_range range);

/* Writes the split in grower->candidates[place] to `node`, with `left` as its left child. Any list
 * of categories is appended to the builder's model. */
pgb_status pgb_make_split_node(const struct pgb_tree_builder *builder, uint32_t place,
                               uint32_t left, struct pgb_node *node);

/* Marks the splits that exceed max_leaves by negating their gains. Nodes `level` to `end` are the
 * newest level of splits. Deeper levels only add competitors, so a mark is never removed. */
void pgb_mark_excess_splits(const struct pgb_tree_builder *builder, uint32_t level, uint32_t end);

/* Turns each split with a negative gain into a leaf, in the level from `first` to `end` and all
 * levels below. The remaining nodes are renumbered without gaps. */
void pgb_prune(const struct pgb_tree_builder *builder, uint32_t first, uint32_t end);

/* Multiplies the finished tree's stored gains by `gain_unit`, which gives their true values. */
void pgb_finish_gains(const struct pgb_tree_builder *builder);

/* With vector leaves, these stand in for pgb_noise_gain, pgb_gains_enough and pgb_set_leaf. The
 * leaf is the root, or a child of `parent` under its split in grower->candidates[place]. */
double pgb_vector_noise_gain(const struct pgb_grower *grower);
bool pgb_vector_gains_enough(const struct pgb_tree_builder *builder, uint32_t place);
pgb_status pgb_set_vector_leaf(const struct pgb_tree_builder *builder, uint32_t node,
                               uint32_t parent, uint32_t place);

/* Renumbers a node's outputs when the tree is pruned. */
void pgb_move_vector_node(const struct pgb_grower *grower, uint32_t to, uint32_t from);

/* Turns the finished tree into the first output's, and appends a copy for each other output. */
pgb_status pgb_finish_vector_tree(const struct pgb_tree_builder *builder);

/* Returns the variance of a leaf's value, from its tree's `eta` and the sums of its rows' moments.
 */
float pgb_leaf_variance(const struct pgb_grower *grower, double eta,
                        double sums[PGB_MOMENTS_COUNT][2]);

/* Sets the variance of each leaf of the finished tree, from the rows that it was grown on. */
pgb_status pgb_compute_leaf_variances(struct pgb_tree_builder *builder);

#endif
