/* The passes over the rows that quantize gradients and build histograms. */
#include <inttypes.h>

#include "objective/objective.h"
#include "tree/builder.h"

enum {
    /* The "bulk" is the nonzero values, apart from the largest 1 / TAIL_DIVISOR of them. */
    TAIL_DIVISOR = 16,
    MIN_BULK_BITS = 13,
    EXPONENT_BIAS = 127,
};

/* Returns the largest magnitude that remains after skipping the `skipped` largest values. */
static int magnitude_after(const uint64_t counts[PGB_MAGNITUDES], uint64_t skipped)
{
    int magnitude = PGB_EXPONENTS - 1;
    for (uint64_t seen = counts[magnitude]; magnitude > 1 && seen <= skipped;)
        seen += counts[--magnitude];
    return magnitude;
}

/* Chooses one scale from the counts of each magnitude. If the largest value alone set the scale,
 * one huge label or weight would round all other rows to noise. So the scale is raised until the
 * bulk has MIN_BULK_BITS bits, as long as the sum of all rows cannot overflow. */
static float choose_scale(const uint64_t counts[PGB_MAGNITUDES], int bits, bool allow_outliers,
                          bool *has_outliers, double *sum)
{
    uint64_t values = 0;
    double max_sum = 0;
    for (int magnitude = 1; magnitude < PGB_EXPONENTS; magnitude++) {
        values += counts[magnitude];
        if (counts[magnitude])
            max_sum += ldexp((double)counts[magnitude], magnitude - EXPONENT_BIAS);
    }
    const int largest = magnitude_after(counts, 0) - EXPONENT_BIAS;
    const int bulk = magnitude_after(counts, values / TAIL_DIVISOR) - EXPONENT_BIAS;
    int exponent = bits - largest;
    while (allow_outliers && bulk + exponent < MIN_BULK_BITS &&
           ldexp(max_sum, exponent + 1) <= ldexp(1, PGB_SUM_BITS))
        exponent++;
    *sum = max_sum;
    *has_outliers |= largest + exponent > PGB_OUTLIER_BITS;
    return pgb_power_of_two(exponent < EXPONENT_BIAS ? exponent : EXPONENT_BIAS);
}

struct pgb_scales pgb_choose_scales(const struct pgb_magnitudes *magnitudes, int bits,
                                    bool allow_outliers)
{
    struct pgb_scales scales = {0};
    scales.gradient = choose_scale(magnitudes->gradient, bits, allow_outliers, &scales.has_outliers,
                                   &scales.gradient_sum);
    scales.hessian = choose_scale(magnitudes->hessian, bits, allow_outliers, &scales.has_outliers,
                                  &scales.hessian_sum);
    return scales;
}

void pgb_add_histogram_task(struct pgb_grower *grower, struct pgb_device_node *leaf, uint32_t slot,
                            uint32_t parent_slot)
{
    leaf->task = (uint16_t)grower->histograms.task_count;
    grower->tasks[grower->histograms.task_count++] = (struct pgb_histogram_task){slot, parent_slot};
}

void pgb_upload_tasks(const struct pgb_grower *grower)
{
    pgb_device_send(grower->backend, (void *)grower->histograms.tasks, grower->tasks,
                    grower->histograms.task_count * sizeof *grower->tasks);
}

/* Adds a leased page to the histograms. With `partition`, it first moves the rows to their leaves.
 * `position` counts the rows of the pass so far. */
static void build_page(const struct pgb_tree_builder *builder, const struct pgb_rows *page,
                       bool partition, uint64_t *position)
{
    struct pgb_grower *grower = builder->grower;
    const bool compacts = pgb_compact_page_is_used(&grower->compact_page);
    const uint64_t step = pgb_min(partition ? grower->partition_rows : page->count,
                                  compacts ? grower->compact_page.capacity : page->count);
    const struct pgb_device_tree tree =
        partition ? pgb_tree_buffer_on_device(grower->tree_buffer, builder->format.layout)
                  : (struct pgb_device_tree){0};
    for (uint32_t done = 0; done < page->count; done += (uint32_t)step) {
        struct pgb_rows rows = pgb_rows_slice(page, done, step);
        if (compacts)
            pgb_compact_page_substitute(&grower->compact_page, *position, &rows);
        grower->backend->ops.build_histograms(grower->backend, &grower->histograms, &rows, tree);
        *position += rows.count;
    }
}

struct pgb_quantizer pgb_tree_quantizer(const struct pgb_grower *grower,
                                        const struct pgb_model *model, uint64_t number,
                                        uint32_t output, enum pgb_moments moments,
                                        struct pgb_scales scales)
{
    return (struct pgb_quantizer){
        .objective = model->objective,
        .output = output,
        .moments = moments,
        .gradient_scale = scales.gradient,
        .hessian_scale = scales.hessian,
        .sequence = pgb_random_sequence(grower->params->seed, PGB_FOR_ROUNDING, number),
    };
}

/* Returns the mask of the features that a pass needs: the growing tree's, and those that the trees
 * of `update` split on. The histograms of the others are wrong, but are never searched. */
static const uint8_t *pass_features(const struct pgb_tree_builder *builder,
                                    const struct pgb_margin_update *update)
{
    const struct pgb_tree_buffer *buffer = builder->grower->tree_buffer;
    if (!builder->features || !update)
        return builder->features;
    for (size_t byte = 0; byte < buffer->mask_bytes; byte++)
        buffer->features[byte] |= builder->features[byte];
    return buffer->features;
}

/* Returns the last scales of the tree's output number `place`. */
static struct pgb_scales *last_scales(const struct pgb_tree_builder *builder,
                                      enum pgb_moments moments, uint32_t place)
{
    return &builder->grower->last_scales[(builder->output + place) * PGB_MOMENTS_COUNT + moments];
}

static void upload_vector_scales(const struct pgb_tree_builder *builder)
{
    struct pgb_grower *grower = builder->grower;
    for (uint32_t output = 0; output < grower->tree_outputs; output++) {
        const struct pgb_scales scales = *last_scales(builder, PGB_DERIVATIVES, output);
        grower->vector.scales[output] =
            (struct pgb_output_scales){scales.gradient, scales.hessian, 1 / (double)scales.gradient,
                                       1 / (double)scales.hessian};
        grower->histograms.has_outliers |= scales.has_outliers;
    }
    pgb_device_send(grower->backend, (void *)grower->job.output_scales, grower->vector.scales,
                    grower->tree_outputs * sizeof *grower->vector.scales);
}

struct pgb_scales pgb_use_last_scales(const struct pgb_tree_builder *builder,
                                      enum pgb_moments moments)
{
    struct pgb_grower *grower = builder->grower;
    const struct pgb_scales scales = *last_scales(builder, moments, 0);
    grower->job.rule.gradient_unit = 1 / (double)scales.gradient;
    grower->job.rule.hessian_unit = 1 / (double)scales.hessian;
    grower->histograms.has_outliers = scales.has_outliers;
    if (grower->tree_outputs > 1)
        upload_vector_scales(builder);
    return scales;
}

pgb_status pgb_build_with_last_scales(const struct pgb_tree_builder *builder,
                                      const struct pgb_margin_update *update,
                                      enum pgb_moments moments, bool partition)
{
    struct pgb_grower *grower = builder->grower;
    struct pgb_backend *backend = grower->backend;
    struct pgb_quantizer quantizer =
        pgb_tree_quantizer(grower, builder->model, builder->number, builder->output, moments,
                           pgb_use_last_scales(builder, moments));
    quantizer.vector_scales = grower->job.output_scales;
    backend->ops.clear_histograms(backend, &grower->histograms);

    struct pgb_rows page;
    uint64_t position = 0;
    builder->stream->next_features = pass_features(builder, update);
    pgb_stream_begin_updating(builder->stream, update, PGB_GROWER_PLANES, builder->error);
    /* One operation can update and quantize one output, unless the stream has work to do between
     * them. */
    const struct pgb_margin_update *fused =
        builder->stream->refresh || grower->tree_outputs > 1 ? NULL : update;
    while (pgb_stream_acquire_updated(builder->stream, fused ? NULL : update, &page)) {
        backend->ops.quantize_gradients(backend, &page, fused, &quantizer, grower->magnitudes);
        build_page(builder, &page, partition, &position);
        pgb_stream_release(builder->stream, &page);
    }
    return pgb_stream_end(builder->stream);
}

/* Only an unweighted classifier has no outliers: its gradients are bounded, and the small ones
 * belong to rows that are already fitted, so they need no extra precision. */
static bool may_have_outliers(const struct pgb_grower *grower,
                              const struct pgb_objective *objective)
{
    return !pgb_objectives[objective->id].classifies || objective->stored_floats > 0 ||
           pgb_columns_have_weight(&grower->schema->columns);
}

/* Chooses the scales that suit `counts`, for the run's tree `number`. */
static pgb_status counted_scales(const struct pgb_grower *grower, const struct pgb_model *model,
                                 uint64_t number, const struct pgb_magnitudes *counts,
                                 struct pgb_scales *scales, pgb_error *error)
{
    if (counts->gradient[PGB_NOT_FINITE] || counts->hessian[PGB_NOT_FINITE])
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "gradients overflow in round %" PRIu64
                        "; scale the labels or weights down, or lower @{eta}",
                        number / pgb_model_round_trees(model) + 1);
    *scales = pgb_choose_scales(counts, grower->gradient_bits,
                                may_have_outliers(grower, &model->objective));
    return PGB_OK;
}

static pgb_status allreduce_magnitudes(const struct pgb_grower *grower,
                                       const struct pgb_magnitudes *magnitudes, uint32_t count,
                                       pgb_error *error)
{
    return pgb_allreduce_counters(grower->backend, (uint64_t *)grower->counted,
                                  (const uint64_t *)magnitudes,
                                  count * sizeof *magnitudes / sizeof(uint64_t), error);
}

pgb_status pgb_read_scales(const struct pgb_grower *grower, const struct pgb_magnitudes *magnitudes,
                           const struct pgb_model *model, uint64_t tree, struct pgb_scales *scales,
                           pgb_error *error)
{
    PGB_TRY(allreduce_magnitudes(grower, magnitudes, 1, error));
    return counted_scales(grower, model, model->trees_before + tree, grower->counted, scales,
                          error);
}

pgb_status pgb_update_last_scales(const struct pgb_tree_builder *builder, enum pgb_moments moments,
                                  bool *were_right)
{
    const struct pgb_grower *grower = builder->grower;
    *were_right = true;
    for (uint32_t place = 0; place < grower->tree_outputs; place++) {
        struct pgb_scales *scales = last_scales(builder, moments, place);
        const struct pgb_scales guess = *scales;
        PGB_TRY(counted_scales(grower, builder->model, builder->number, grower->counted + place,
                               scales, builder->error));
        *were_right &= guess.gradient == scales->gradient && guess.hessian == scales->hessian &&
                       guess.has_outliers >= scales->has_outliers;
    }
    return PGB_OK;
}

pgb_status pgb_quantize_and_build_histograms(const struct pgb_tree_builder *builder,
                                             const struct pgb_margin_update *update,
                                             enum pgb_moments moments, bool partition)
{
    const struct pgb_grower *grower = builder->grower;
    grower->backend->ops.zero(grower->backend, grower->magnitudes,
                              grower->tree_outputs * sizeof *grower->magnitudes);
    pgb_upload_tasks(grower);
    PGB_TRY(pgb_build_with_last_scales(builder, update, moments, partition));
    PGB_TRY(allreduce_magnitudes(grower, grower->magnitudes, grower->tree_outputs, builder->error));
    bool were_right = false;
    PGB_TRY(pgb_update_last_scales(builder, moments, &were_right));
    return were_right ? PGB_OK : pgb_build_with_last_scales(builder, NULL, moments, partition);
}

pgb_status pgb_partition_and_build_histograms(const struct pgb_tree_builder *builder)
{
    const struct pgb_grower *grower = builder->grower;
    grower->backend->ops.clear_histograms(grower->backend, &grower->histograms);

    struct pgb_rows page;
    uint64_t position = 0;
    const unsigned bins = grower->compact_page.holds_all_rows ? 0 : PGB_PLANE(BINS);
    const unsigned nodes = builder->chunked ? 0 : PGB_PLANE(NODES);
    builder->stream->next_features = builder->features;
    pgb_stream_begin(builder->stream, bins | PGB_PLANE(GRADIENTS) | nodes, PGB_PLANE(NODES),
                     builder->error);
    while (pgb_stream_acquire(builder->stream, &page)) {
        /* Each subtree chunk has its own node numbers, so the rows restart from the root. */
        if (builder->chunked)
            grower->backend->ops.zero(grower->backend, page.plane[PGB_NODES],
                                      (size_t)page.count * page.stride[PGB_NODES]);
        build_page(builder, &page, true, &position);
        pgb_stream_release(builder->stream, &page);
    }
    return pgb_stream_end(builder->stream);
}
