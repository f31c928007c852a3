/* The passes that fill a growing tree's histograms. */
#include <float.h>
#include <inttypes.h>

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

/* One pass, under scales that suit `bounds`. It leaves in `bounds` what they really were. */
static pgb_status try_scales(const struct pgb_growth *growth, const struct pgb_update *update,
                             enum pgb_moments moments, bool followed, struct pgb_bounds *bounds)
{
    struct pgb_grower *grower = growth->grower;
    struct pgb_backend *backend = grower->backend;
    const struct pgb_quantizer quantizer = {
        .task = growth->model->task,
        .output = pgb_growing_tree(growth)->output,
        .moments = moments,
        .gradient_scale = pgb_scale_for(bounds->gradient),
        .hessian_scale = pgb_scale_for(bounds->hessian),
        .sequence = pgb_random_sequence(grower->params->seed, PGB_FOR_ROUNDING,
                                        growth->model->tree_count - 1),
    };
    grower->job.rule.gradient_unit = 1 / (double)quantizer.gradient_scale;
    grower->job.rule.hessian_unit = 1 / (double)quantizer.hessian_scale;
    backend->ops.zero(backend, grower->bounds, sizeof *bounds);
    send_builds(grower);

    struct pgb_rows page;
    pgb_begin_updating(growth->stream, update, PGB_GROWER_PLANES, growth->error);
    while (pgb_acquire_updated(growth->stream, update, &page)) {
        backend->ops.quantize(backend, &page, &quantizer, grower->bounds);
        if (followed)
            follow_routes(grower, &page);
        else
            backend->ops.accumulate(backend, &grower->histograms, &page, (struct pgb_routing){0});
        pgb_stream_release(growth->stream, &page);
    }
    PGB_TRY(pgb_stream_end(growth->stream));
    return pgb_reduce_bounds(backend, bounds, grower->bounds, growth->error);
}

/* The scales follow from the largest terms, which only a whole pass can tell. They are powers of
 * two and seldom move, so the last tree's are tried, and the pass is redone if they have. */
pgb_status pgb_sum_new_pairs(const struct pgb_growth *growth, const struct pgb_update *update,
                             enum pgb_moments moments, bool followed)
{
    const struct pgb_model *model = growth->model;
    struct pgb_bounds *bounds =
        &growth->grower
             ->last_bounds[pgb_growing_tree(growth)->output * PGB_MOMENTS_COUNT + moments];
    const struct pgb_bounds guess = *bounds;
    PGB_TRY(try_scales(growth, update, moments, followed, bounds));
    if (pgb_max(bounds->gradient, bounds->hessian) > pgb_float_bits(FLT_MAX))
        return PGB_FAIL(growth->error, PGB_ERROR_DATA,
                        "gradients overflow in round %" PRIu64
                        "; scale the labels or weights down, or lower --eta",
                        pgb_divide_up(model->tree_count, pgb_model_round_trees(model)));
    const bool suited = pgb_scale_for(guess.gradient) == pgb_scale_for(bounds->gradient) &&
                        pgb_scale_for(guess.hessian) == pgb_scale_for(bounds->hessian);
    return suited ? PGB_OK : try_scales(growth, NULL, moments, followed, bounds);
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
