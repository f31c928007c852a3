/* The refit's buffers, and its passes over the data. refit.c uses the sums that these build. */
#include <float.h>

#include "tree/builder.h"
#include "tree/refit.h"

enum {
    /* A tree's scale puts the sample's estimate of its gradient sum this far below overflow. */
    HEADROOM_BITS = 4,
    /* Enough rows that the two kernel launches for each tree cost little. */
    MAX_BATCH_ROWS = 1 << 21,
    /* Up to this many rows in a leaf of the sample, every feature is a candidate. */
    ALL_FEATURES_LEAF_ROWS = 2048,
    /* The candidates of all the refit nodes of one tree. Their histograms take 256 MiB. */
    MAX_TREE_CELLS = 1 << 16,
};

/* How many candidate features each refit node gets. A sample with few rows in a leaf cannot tell
 * the best features from lucky ones, so the count is a share of all features that shrinks as the
 * rows in a leaf grow. That also spares the largest tables most of the cost. */
static uint32_t candidate_count(const struct pgb_grower *grower)
{
    /* The outputs of vector leaves are refitted apart, so they could not agree on a new split. */
    if (grower->params->refit == PGB_REFIT_LEAVES || grower->tree_outputs > 1)
        return 0;
    const double leaf_rows = (double)grower->shape.rows / (double)grower->shape.leaves;
    const double share = fmin(1, ALL_FEATURES_LEAF_ROWS / leaf_rows);
    const uint64_t room = MAX_TREE_CELLS / pgb_divide_up(grower->shape.leaves, 2);
    const uint64_t wanted = pgb_min((uint64_t)(share * grower->job.feature_count), room);
    return (uint32_t)pgb_clamp(wanted, 1, PGB_MAX_REFIT_FEATURES);
}

/* Returns how many bins a node's refit histogram reserves for candidate features that have over 255
 * bins. Any two such features fit. */
static uint32_t wide_bins(const struct pgb_schema *schema)
{
    uint64_t all = 0;
    uint64_t widest = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++) {
        const uint32_t bins = schema->fields[feature].bins;
        all += bins >= PGB_BYTE_VALUES ? bins : 0;
        widest = pgb_max(widest, bins);
    }
    return (uint32_t)pgb_min(all, 2 * widest);
}

double pgb_refit_tree_bytes(const struct pgb_schema *schema, struct pgb_tree_shape shape)
{
    const uint64_t compiled =
        pgb_node_span(pgb_category_set_bytes(schema)) * sizeof(struct pgb_device_node);
    const uint64_t features =
        pgb_min(schema->columns.feature_count, PGB_MAX_REFIT_FEATURES) * sizeof(uint32_t);
    /* A node is compiled on the host and the device, and is proposed once and final up to twice. */
    return 2 * (double)shape.leaves *
           (double)(2 * compiled + features + sizeof(struct pgb_refit_node) + 3 * PGB_NODE_BYTES);
}

void pgb_refit_init(struct pgb_refit *refit, struct pgb_grower *grower, struct pgb_stream *data,
                    const struct pgb_model *model, uint64_t max_rounds)
{
    const struct pgb_model empty = {.objective = model->objective,
                                    .parallel_trees = model->parallel_trees,
                                    .vector_leaves = model->vector_leaves};
    const uint64_t max_trees = max_rounds * pgb_model_round_trees(model);
    *refit = (struct pgb_refit){
        .grower = grower,
        .data = data,
        .max_rounds = max_rounds,
        .max_trees = max_trees,
        .max_nodes = (uint64_t)fmin((double)max_trees * 2 * (double)grower->shape.leaves, 0x1p44),
        .slots = 1,
        .batch_rows = pgb_clamp(data->rows, 1, 4096),
        .proposed = empty,
        .final = empty,
        .tree_buffer = {.backend = grower->backend, .span = pgb_node_span(grower->job.set_bytes)},
        .batch.stride = {[PGB_MARGINS] = data->stride[PGB_MARGINS],
                         [PGB_GRADIENTS] = sizeof(struct pgb_pair),
                         [PGB_NODES] = sizeof(uint32_t)},
    };
    grower->refit_feature_count = candidate_count(grower);
    grower->refit_bins = wide_bins(grower->schema);
}

/* The most nodes in the final trees. Each proposed leaf may be split. */
static uint64_t max_final_nodes(const struct pgb_refit *refit)
{
    return 2 * refit->max_nodes;
}

/* The most refit nodes in `trees` proposed trees. At most one lies under each node of the last
 * level that can split. */
static uint64_t max_summed_nodes(const struct pgb_refit *refit, uint64_t trees)
{
    const struct pgb_tree_shape shape = refit->grower->shape;
    const uint64_t depth = shape.depth - (refit->grower->refit_feature_count > 0);
    return trees * pgb_min(shape.leaves, pgb_max_level_nodes(shape, depth));
}

/* The most trees that are refitted at once within the run's rounds. */
static uint64_t usual_trees(const struct pgb_refit *refit)
{
    const uint64_t rounds = pgb_min(refit->max_rounds, refit->grower->params->rounds);
    return rounds * pgb_model_round_trees(&refit->proposed);
}

static uint64_t model_bytes(const struct pgb_refit *refit, uint64_t nodes)
{
    return nodes * pgb_max_node_bytes(refit->grower) + refit->max_trees * sizeof(struct pgb_tree);
}

/* The proposed nodes that get memory; more go to scratch. Before it is pruned, a lossguide tree
 * could have thousands of nodes for each leaf, but it usually has few. */
static uint64_t held_nodes(const struct pgb_refit *refit)
{
    const struct pgb_tree_shape shape = refit->grower->shape;
    return refit->max_nodes + pgb_min(shape.tried_nodes, 32 * shape.leaves);
}

static uint64_t proposed_bytes(const struct pgb_refit *refit)
{
    return model_bytes(refit, held_nodes(refit));
}

/* Describes the refit's histogram of one node, which covers only the node's best `features`
 * features. Each gets 256 sums, as a byte of a row does. Features with more bins go in the sparse
 * part, and cannot give the node's total, so with those or with none, 256 more sums hold it. */
static struct pgb_layout slot_layout(const struct pgb_grower *grower, uint32_t features)
{
    const uint32_t wide = features > 0 ? grower->refit_bins : 0;
    return (struct pgb_layout){.packed_bytes = features + (features == 0 || wide > 0),
                               .sparse_bins = wide};
}

void pgb_refit_declare_buffers(struct pgb_refit *refit, struct pgb_plan *plan)
{
    const char *label = "refit workspace";
    struct pgb_grower *grower = refit->grower;
    const bool uncertain = grower->params->uncertainty;
    const uint64_t nodes = uncertain ? max_final_nodes(refit) : refit->max_nodes;
    refit->histograms.layout = slot_layout(grower, grower->refit_feature_count);
    const uint64_t cells = refit->slots * refit->histograms.layout.packed_bytes;
    const uint64_t signs = grower->constraints->monotone_signs ? cells : 0;
    grower->refit_sums = refit->slots * pgb_histogram_sums(&refit->histograms);
    for (int plane = 0; plane < PGB_PLANE_COUNT; plane++)
        pgb_plan_add(plan, PGB_ON_DEVICE, label, refit->batch_rows * refit->batch.stride[plane],
                     &refit->batch.plane[plane]);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->histograms.order, refit->batch_rows);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->magnitudes, refit->max_trees);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->slot_ends, refit->slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->features, cells);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->fields, cells);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, label, refit->signs, signs);
    refit->tree_buffer.capacity = nodes;
    pgb_tree_buffer_declare_buffers(&refit->tree_buffer, plan);

    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->trees, refit->max_trees);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->nodes, nodes);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->spreads,
                   refit->objective ? refit->max_rounds * PGB_MAX_QUANTILES : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->slot_node, refit->slots);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->origins, 4 * grower->shape.leaves);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->moments, uncertain ? nodes : 0);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->host_features, cells);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->host_fields, cells);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, label, refit->host_signs, signs);
    grower->refit_allowance_bytes =
        held_nodes(refit) * grower->refit_feature_count * sizeof(uint32_t);
    pgb_plan_add(plan, PGB_ON_HOST, label, grower->refit_allowance_bytes, NULL);
    pgb_plan_add(plan, PGB_ON_HOST, label,
                 proposed_bytes(refit) + model_bytes(refit, max_final_nodes(refit)), NULL);
}

void pgb_refit_grow_buffers(struct pgb_refit *refit, struct pgb_plan *plan, unsigned parts)
{
    const uint64_t wanted =
        max_summed_nodes(refit, usual_trees(refit)) * (refit->grower->params->uncertainty ? 2 : 1);
    pgb_plan_grow(plan, &refit->slots, pgb_min(wanted, PGB_NO_TASK), parts);
    pgb_plan_grow(plan, &refit->batch_rows, pgb_min(refit->data->rows, MAX_BATCH_ROWS), 4 * parts);
}

uint64_t pgb_refit_passes(const struct pgb_refit *refit)
{
    const struct pgb_grower *grower = refit->grower;
    const uint64_t sweep = pgb_divide_up(max_summed_nodes(refit, usual_trees(refit)), refit->slots);
    const bool needs_totals =
        sweep > 1 && grower->constraints->monotone_signs && grower->refit_feature_count > 0;
    const uint64_t variance_sweep =
        pgb_divide_up(usual_trees(refit) * grower->shape.leaves, refit->slots);
    return (needs_totals ? 2 * sweep : sweep) +
           (grower->params->uncertainty ? PGB_MOMENTS_COUNT * variance_sweep : 0);
}

pgb_status pgb_refit_start(struct pgb_refit *refit, pgb_error *error)
{
    const char *scratch = refit->grower->params->text.scratch;
    refit->histograms.sums = refit->grower->histograms.sums;
    refit->histograms.scratch = refit->grower->histograms.scratch;
    PGB_TRY(pgb_model_set_allowance(&refit->proposed, proposed_bytes(refit), scratch, error));
    return pgb_model_set_allowance(&refit->final, model_bytes(refit, max_final_nodes(refit)),
                                   scratch, error);
}

void pgb_refit_close(struct pgb_refit *refit)
{
    if (refit->grower)
        pgb_store_close(&refit->grower->refit_store);
    pgb_model_close(&refit->proposed);
    pgb_model_close(&refit->final);
}

/* The width of a code, including the missing one, in a slot's byte; or 0 if it needs more. */
static uint8_t slot_bits(uint32_t bins)
{
    return bins < 2 ? 1 : bins < 4 ? 2 : bins < 16 ? 4 : bins < PGB_BYTE_VALUES ? 8 : 0;
}

/* Fills the cells of `slot` with the candidate features of `node`: where each is in a row, and
 * where it goes in the slot. */
static void place_features(const struct pgb_refit *refit, uint32_t slot, uint64_t node)
{
    const struct pgb_grower *grower = refit->grower;
    const uint32_t cells = refit->histograms.layout.packed_bytes;
    const uint32_t count = refit->sweep.feature_count;
    const bool may_split = count > 0 && pgb_refit_may_split(refit, node);
    uint32_t used_bytes = 0;
    uint32_t used_bins = 0;
    for (uint32_t i = 0; i < cells; i++) {
        const uint32_t feature =
            may_split && i < count ? grower->refit_features[node * count + i] : PGB_NO_COLUMN;
        const bool is_set = feature != PGB_NO_COLUMN;
        const struct pgb_field in_row =
            is_set ? grower->schema->fields[feature] : (struct pgb_field){0};
        struct pgb_field in_slot = {.bins = in_row.bins,
                                    .bits = slot_bits(in_row.bins),
                                    .has_missing = true,
                                    .categorical = in_row.categorical};
        uint32_t first_sum = PGB_NO_ENTRY;
        if (in_slot.bits == 0) {
            in_slot.first_entry = used_bins;
            first_sum = cells * PGB_BYTE_VALUES + used_bins;
            used_bins += in_row.bins;
        } else if (is_set || used_bytes == 0) {
            in_slot.first_bit = 8 * used_bytes;
            first_sum = PGB_BYTE_VALUES * used_bytes++;
        }
        const size_t cell = (size_t)slot * cells + i;
        refit->host_features[cell] = (struct pgb_refit_feature){
            in_row.first_bit, first_sum, in_row.bins, in_row.bits, in_slot.bits};
        refit->host_fields[cell] = in_slot;
        if (refit->host_signs)
            refit->host_signs[cell] =
                (int8_t)(is_set ? grower->constraints->monotone_signs[feature] : 0);
    }
}

/* Makes the rows that reach refit node `node` of `tree` go to `slot`, which may be PGB_NO_TASK. */
static void set_slot(const struct pgb_refit *refit, const struct pgb_tree *tree, uint64_t node,
                     uint32_t slot)
{
    const uint32_t left = refit->sweep.model->nodes[node].left;
    const uint64_t first_leaf = left ? tree->root + left : node;
    for (uint64_t leaf = first_leaf; leaf < first_leaf + (left ? 2 : 1); leaf++)
        pgb_tree_buffer_at(&refit->tree_buffer, leaf)->task = (uint16_t)slot;
}

static void clear_sums(const struct pgb_refit *refit)
{
    struct pgb_backend *backend = refit->grower->backend;
    const struct pgb_histograms *histograms = &refit->histograms;
    backend->ops.zero(backend, histograms->sums,
                      histograms->task_count * pgb_histogram_sums(histograms) *
                          sizeof(struct pgb_sum));
    backend->ops.zero(backend, refit->magnitudes,
                      refit->sweep.end_tree * sizeof *refit->magnitudes);
}

/* Gives slots to the sweep's next refit nodes, uploads the trees, and clears the histograms. */
static void prepare_pass(struct pgb_refit *refit)
{
    struct pgb_refit_sweep *sweep = &refit->sweep;
    const struct pgb_model *model = sweep->model;
    for (uint64_t node = 0; node < model->node_count; node++)
        pgb_tree_buffer_at(&refit->tree_buffer, node)->task = PGB_NO_TASK;
    uint32_t slots = 0;
    uint64_t node = sweep->end_node;
    for (uint64_t index = 0; index < model->tree_count; index++) {
        const struct pgb_tree *tree = &model->trees[index];
        struct pgb_refit_tree *state = &refit->trees[index];
        state->first_slot = slots;
        for (; node < tree->root + tree->node_count; node++) {
            if (!refit->nodes[node].is_summed)
                continue;
            if (slots == refit->slots)
                break;
            set_slot(refit, tree, node, slots);
            place_features(refit, slots, node);
            refit->slot_node[slots++] = (uint32_t)node;
            sweep->end_tree = index + 1;
        }
        state->slot_count = slots - state->first_slot;
    }
    sweep->end_node = node;
    refit->histograms.task_count = slots;

    struct pgb_backend *backend = refit->grower->backend;
    const uint64_t cells = (uint64_t)slots * refit->histograms.layout.packed_bytes;
    pgb_tree_buffer_upload(&refit->tree_buffer, 0, model->node_count);
    pgb_device_send(backend, refit->features, refit->host_features,
                    cells * sizeof *refit->features);
    pgb_device_send(backend, refit->fields, refit->host_fields, cells * sizeof *refit->fields);
    if (refit->signs)
        pgb_device_send(backend, refit->signs, refit->host_signs, cells);
    clear_sums(refit);
}

/* The largest power of two that keeps `sum` HEADROOM_BITS below overflow, within a float's range.
 */
static float scale_for(double sum)
{
    const int exponent = PGB_SUM_BITS - HEADROOM_BITS - 1 - ilogb(fmax(sum, DBL_MIN));
    return pgb_power_of_two((int)fmax(fmin(exponent, FLT_MAX_EXP - 1), FLT_MIN_EXP - 1));
}

/* Guesses a tree's scales from the sample's sums. Second moments are taken to be those of equal
 * rows, times a margin for unequal ones. */
static struct pgb_scales guess_scales(const struct pgb_refit *refit,
                                      const struct pgb_refit_tree *tree, enum pgb_moments moments)
{
    const double weight = refit->data->prefetcher.file->labels.weight_sum;
    const double gradient = tree->gradient_sum;
    const double hessian = tree->hessian_sum;
    const double margin = 16;
    const double sums[PGB_MOMENTS_COUNT][2] = {
        [PGB_DERIVATIVES] = {gradient, hessian},
        [PGB_SQUARES] = {margin * gradient * gradient / weight,
                         margin * hessian * hessian / weight},
        [PGB_PRODUCT_AND_ONE] = {margin * gradient * hessian / weight, weight},
    };
    return (struct pgb_scales){.gradient = scale_for(sums[moments][0]),
                               .hessian = scale_for(sums[moments][1])};
}

void pgb_refit_start_sweep(struct pgb_refit *refit, const struct pgb_model *model,
                           enum pgb_moments moments, uint32_t feature_count)
{
    refit->sweep = (struct pgb_refit_sweep){
        .model = model, .moments = moments, .feature_count = feature_count};
    refit->histograms.layout = slot_layout(refit->grower, feature_count);
    for (uint64_t tree = 0; tree < model->tree_count; tree++) {
        refit->trees[tree].scales = guess_scales(refit, &refit->trees[tree], moments);
        refit->tree_buffer.root = (uint32_t)model->trees[tree].root;
        pgb_tree_buffer_compile(&refit->tree_buffer, model, pgb_whole_rows(refit->data),
                                &model->trees[tree], 0);
    }
    prepare_pass(refit);
}

/* Walks a batch of rows through one tree. Sums their gradients there if the tree has slots in this
 * pass, and adds its leaves to their margins if a later round has. */
static void add_tree(const struct pgb_refit *refit, const struct pgb_rows *rows, uint64_t index)
{
    const struct pgb_refit_sweep *sweep = &refit->sweep;
    const struct pgb_model *model = sweep->model;
    const struct pgb_refit_tree *tree = &refit->trees[index];
    struct pgb_backend *backend = refit->grower->backend;
    const uint64_t round_trees = pgb_model_round_trees(model);
    const struct pgb_device_tree trees =
        pgb_tree_buffer_on_device(&refit->tree_buffer, refit->data->layout);
    const struct pgb_refit_job job = {
        .objective = model->objective,
        .tree = pgb_device_tree_at(trees, model->trees[index].root),
        .output = model->trees[index].output,
        .adds_leaves = index / round_trees < (sweep->end_tree - 1) / round_trees,
        .ends_round = (index + 1) % round_trees == 0,
        .first_slot = tree->first_slot,
        .slot_count = tree->slot_count,
        .cells = refit->histograms.layout.packed_bytes,
        .features = refit->features,
        .slot_ends = refit->slot_ends,
    };
    if (job.slot_count > 0) {
        const struct pgb_quantizer quantizer =
            pgb_tree_quantizer(refit->grower, model, model->trees_before + index,
                               model->trees[index].output, sweep->moments, tree->scales);
        backend->ops.quantize_gradients(backend, rows, NULL, &quantizer, &refit->magnitudes[index]);
    }
    if (job.slot_count > 0 || job.adds_leaves)
        backend->ops.build_refit_histograms(backend, &refit->histograms, rows, &job);
}

void pgb_refit_add_rows(void *context, const struct pgb_rows *rows)
{
    const struct pgb_refit *refit = context;
    struct pgb_backend *backend = refit->grower->backend;
    const uint64_t round_trees = pgb_model_round_trees(refit->sweep.model);
    for (uint32_t done = 0; done < rows->count; done += (uint32_t)refit->batch_rows) {
        struct pgb_rows batch = pgb_rows_slice(rows, done, refit->batch_rows);
        backend->ops.copy(backend, PGB_COMPUTE, refit->batch.plane[PGB_MARGINS],
                          batch.plane[PGB_MARGINS],
                          (uint64_t)batch.count * batch.stride[PGB_MARGINS]);
        for (int plane = PGB_MARGINS; plane <= PGB_NODES; plane++) {
            batch.plane[plane] = refit->batch.plane[plane];
            batch.stride[plane] = refit->batch.stride[plane];
        }
        for (uint64_t tree = 0; tree < refit->sweep.end_tree; tree++) {
            if (refit->objective && tree % round_trees == 0)
                pgb_objective_store_derivatives(refit->objective, &batch,
                                                refit->spreads +
                                                    tree / round_trees * PGB_MAX_QUANTILES);
            add_tree(refit, &batch, tree);
        }
    }
}

pgb_status pgb_refit_pass(struct pgb_refit *refit, const struct pgb_margin_update *update,
                          pgb_error *error)
{
    struct pgb_rows page;
    pgb_stream_begin_updating(refit->data, update, 0, error);
    while (pgb_stream_acquire_updated(refit->data, update, &page)) {
        pgb_refit_add_rows(refit, &page);
        pgb_stream_release(refit->data, &page);
    }
    return pgb_stream_end(refit->data);
}

/* The scales come from the sample, which may have missed a huge gradient. Sets `overflowed` if a
 * sum of the last pass may have, and then lowers that tree's scales to suit all the rows. */
static pgb_status check_scales(struct pgb_refit *refit, bool *overflowed, pgb_error *error)
{
    const struct pgb_model *model = refit->sweep.model;
    *overflowed = false;
    for (uint64_t index = 0; index < refit->sweep.end_tree; index++) {
        struct pgb_scales *scales = &refit->trees[index].scales;
        struct pgb_scales exact;
        if (refit->trees[index].slot_count == 0)
            continue;
        PGB_TRY(
            pgb_read_scales(refit->grower, &refit->magnitudes[index], model, index, &exact, error));
        if (fmax(exact.gradient_sum * scales->gradient, exact.hessian_sum * scales->hessian) >
            ldexp(1, PGB_SUM_BITS)) {
            *scales = (struct pgb_scales){.gradient = scale_for(exact.gradient_sum),
                                          .hessian = scale_for(exact.hessian_sum)};
            *overflowed = true;
        }
    }
    return PGB_OK;
}

void pgb_refit_set_rule(const struct pgb_refit *refit, uint64_t tree)
{
    struct pgb_grower *grower = refit->grower;
    grower->job.rule.lambda = grower->params->lambda;
    /* With vector leaves, it limits only the mean of the outputs' hessians. */
    grower->job.rule.min_child_weight =
        grower->tree_outputs > 1 ? 0 : grower->params->min_child_weight;
    grower->job.rule.gradient_unit = 1 / (double)refit->trees[tree].scales.gradient;
    grower->job.rule.hessian_unit = 1 / (double)refit->trees[tree].scales.hessian;
}

pgb_status pgb_refit_end_sweep(struct pgb_refit *refit, pgb_refit_use_fn *use, pgb_error *error)
{
    for (;;) {
        bool overflowed = false;
        PGB_TRY(check_scales(refit, &overflowed, error));
        if (overflowed) {
            clear_sums(refit);
            PGB_TRY(pgb_refit_pass(refit, NULL, error));
        }
        PGB_TRY(pgb_reduce_histograms(&refit->grower->reducer, &refit->histograms, error));
        for (uint64_t tree = 0; tree < refit->sweep.end_tree; tree++) {
            pgb_refit_set_rule(refit, tree);
            if (refit->trees[tree].slot_count > 0)
                PGB_TRY(use(refit, tree, error));
        }
        if (refit->sweep.end_node == refit->sweep.model->node_count)
            return PGB_OK;
        prepare_pass(refit);
        PGB_TRY(pgb_refit_pass(refit, NULL, error));
    }
}
