/* The passes that fill a growing tree's histograms. */
#include <inttypes.h>

#include "model/objective.h"
#include "train/growth.h"

void pgb_add_build(struct pgb_grower *grower, struct pgb_route *leaf, struct pgb_build build)
{
    leaf->build = (uint16_t)grower->histograms.build_count;
    grower->builds[grower->histograms.build_count++] = build;
}

static void send_builds(const struct pgb_grower *grower)
{
    pgb_device_send(grower->backend, (void *)grower->histograms.builds, grower->builds,
                    grower->histograms.build_count * sizeof *grower->builds);
    grower->backend->ops.clear_builds(grower->backend, &grower->histograms);
}

static void follow_routes(const struct pgb_grower *grower, const struct pgb_rows *page)
{
    for (uint32_t done = 0; done < page->count; done += (uint32_t)grower->order_rows) {
        const struct pgb_rows rows = pgb_rows_slice(page, done, grower->order_rows);
        grower->backend->ops.accumulate(grower->backend, &grower->histograms, &rows,
                                        pgb_routes_on_device(grower->routes, grower->schema));
    }
}

/* One pass under `scales`, which counts the rows' magnitudes on the device. */
static pgb_status try_scales(const struct pgb_growth *growth, const struct pgb_update *update,
                             enum pgb_moments moments, bool followed, struct pgb_scales scales)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    const struct pgb_quantizer quantizer = {
        .task = growth->model->task,
        .output = pgb_growing_tree(growth)->output,
        .moments = moments,
        .gradient_scale = scales.gradient,
        .hessian_scale = scales.hessian,
        .sequence = pgb_random_sequence(grower->params->seed, PGB_FOR_ROUNDING,
                                        growth->model->tree_count - 1),
    };
    grower->job.rule.gradient_unit = 1 / (double)quantizer.gradient_scale;
    grower->job.rule.hessian_unit = 1 / (double)quantizer.hessian_scale;
    grower->histograms.has_outliers = scales.has_outliers;
    backend->ops.zero(backend, grower->magnitudes, sizeof *grower->magnitudes);
    send_builds(grower);

    struct pgb_rows page;
    pgb_begin_updating(growth->stream, update, PGB_GROWER_PLANES, growth->error);
    while (pgb_acquire_updated(growth->stream, update, &page)) {
        backend->ops.quantize(backend, &page, &quantizer, grower->magnitudes);
        if (followed)
            follow_routes(grower, &page);
        else
            backend->ops.accumulate(backend, &grower->histograms, &page, (struct pgb_routing){0});
        pgb_stream_release(growth->stream, &page);
    }
    return pgb_stream_end(growth->stream);
}

/* An unweighted classifier's derivatives are bounded, and small ones are of rows that are learned.
 */
static bool may_have_outliers(const struct pgb_growth *growth)
{
    const struct pgb_task *task = &growth->model->task;
    return !pgb_objectives[task->objective].classifies || task->stored_floats > 0 ||
           pgb_columns_have_weight(&growth->grower->schema->columns);
}

/* The scales follow from all the rows' terms, which only a whole pass can tell. They are powers of
 * two and seldom move, so the last tree's are tried, and the pass is redone if they have. */
pgb_status pgb_sum_new_pairs(const struct pgb_growth *growth, const struct pgb_update *update,
                             enum pgb_moments moments, bool followed)
{
    const struct pgb_model *model = growth->model;
    struct pgb_grower *grower = growth->grower;
    struct pgb_scales *scales =
        &grower->last_scales[pgb_growing_tree(growth)->output * PGB_MOMENTS_COUNT + moments];
    const struct pgb_scales guess = *scales;
    struct pgb_magnitudes magnitudes;
    PGB_TRY(try_scales(growth, update, moments, followed, guess));
    PGB_TRY(pgb_reduce_counts(grower->backend, (uint64_t *)&magnitudes,
                              (uint64_t *)grower->magnitudes, sizeof magnitudes / sizeof(uint64_t),
                              growth->error));
    if (magnitudes.gradient[PGB_NOT_FINITE] || magnitudes.hessian[PGB_NOT_FINITE])
        return PGB_FAIL(growth->error, PGB_ERROR_DATA,
                        "gradients overflow in round %" PRIu64
                        "; scale the labels or weights down, or lower --eta",
                        pgb_divide_up(model->tree_count, pgb_model_round_trees(model)));
    *scales = pgb_choose_scales(&magnitudes, may_have_outliers(growth));
    const bool suited = guess.gradient == scales->gradient && guess.hessian == scales->hessian &&
                        guess.has_outliers >= scales->has_outliers;
    return suited ? PGB_OK : try_scales(growth, NULL, moments, followed, *scales);
}

pgb_status pgb_sum_level(const struct pgb_growth *growth)
{
    const struct pgb_grower *grower = growth->grower;
    send_builds(grower);

    struct pgb_rows page;
    const unsigned positions = growth->in_pieces ? 0 : PGB_PLANE(NODES);
    pgb_stream_begin(growth->stream, PGB_PLANE(BINS) | PGB_PLANE(GRADIENTS) | positions,
                     PGB_PLANE(NODES), growth->error);
    while (pgb_stream_acquire(growth->stream, &page)) {
        /* Each piece numbers its nodes afresh, so rows start from its root. */
        if (growth->in_pieces)
            grower->backend->ops.zero(grower->backend, page.plane[PGB_NODES],
                                      (size_t)page.count * page.stride[PGB_NODES]);
        follow_routes(grower, &page);
        pgb_stream_release(growth->stream, &page);
    }
    return pgb_stream_end(growth->stream);
}

pgb_status pgb_judge_nodes(const struct pgb_growth *growth, const struct pgb_split_job *job)
{
    const struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    PGB_TRY(pgb_reduce_histograms(backend, &grower->histograms, grower->builds, grower->ferry,
                                  growth->error));
    backend->ops.derive_siblings(backend, &grower->histograms);
    backend->ops.find_splits(backend, &grower->histograms, job);
    return pgb_device_fetch(backend, grower->verdicts, job->verdicts,
                            job->node_count * sizeof *job->verdicts, growth->error);
}
