/* Runs the user's custom objective: copies rows to the host in batches, calls the objective, and
 * sends its derivatives back to the device. */
#include <inttypes.h>

#include "objective/private.h"

enum {
    /* Margins in a batch: enough to make the cost of a callback and of the copies negligible. */
    BATCH_OUTPUTS = 1 << 15,
};

void pgb_custom_declare_buffers(struct pgb_custom_buffers *buffers,
                                const struct pgb_objective *objective, struct pgb_plan *plan)
{
    static const char name[] = "custom objective";
    const uint64_t rows = buffers->rows =
        (uint32_t)pgb_divide_up(BATCH_OUTPUTS, objective->outputs);
    const uint64_t targets = pgb_target_count(objective);
    /* A single label may have an upper bound beside it. */
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->label_plane,
                   rows * pgb_max(targets, 2) * sizeof(float));
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->margin_plane,
                   rows * pgb_margin_bytes(*objective));
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->labels, rows * targets);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->margins, rows * objective->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->gradients, rows * objective->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, buffers->hessians, rows * objective->outputs);
}

static uint64_t plane_bytes(const struct pgb_rows *rows, int plane)
{
    return (uint64_t)rows->count * rows->stride[plane];
}

void pgb_unpack_labels(const struct pgb_rows *rows, uint32_t targets, float *labels)
{
    if (targets > 1)
        memcpy(labels, rows->plane[PGB_LABELS], plane_bytes(rows, PGB_LABELS));
    for (uint32_t row = 0; targets == 1 && row < rows->count; row++)
        labels[row] = pgb_row_label(rows, row);
}

/* Unpacks a batch's labels and margins, and calls the user's objective. The results are first set
 * to NaN, so that any that the objective does not write are refused later. */
static pgb_status call_objective(const struct pgb_objective_state *state,
                                 const struct pgb_rows *rows, pgb_error *error)
{
    const struct pgb_custom_buffers *buffers = &state->buffers;
    const size_t outputs = state->model.objective->outputs;
    const uint32_t targets = pgb_target_count(state->model.objective);
    pgb_unpack_labels(rows, targets, buffers->labels);
    for (uint32_t row = 0; row < rows->count; row++) {
        for (size_t output = 0, at = row * outputs; output < outputs; output++, at++) {
            buffers->margins[at] = pgb_row_margins(rows, row)[output];
            buffers->gradients[at] = buffers->hessians[at] = NAN;
        }
    }
    const pgb_objective_batch batch = {
        .size = sizeof batch,
        .round = state->round,
        .first_row = rows->first_row,
        .rows = rows->count,
        .outputs = outputs,
        .labels = buffers->labels,
        .margins = buffers->margins,
        .gradients = buffers->gradients,
        .hessians = buffers->hessians,
        .targets = targets,
    };
    const int result = state->custom(state->custom_context, &batch);
    if (result != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the custom objective returned %d in round %" PRIu64
                        ", counted from 0; it must return 0 for training to go on",
                        result, state->round);
    return PGB_OK;
}

/* Checks the derivatives from the user's objective, and stores them with the rows' margins. */
static pgb_status store_derivatives(const struct pgb_objective_state *state,
                                    const struct pgb_rows *rows, pgb_error *error)
{
    const struct pgb_objective *objective = state->model.objective;
    for (uint32_t row = 0; row < rows->count; row++) {
        float *stored = pgb_row_stored(rows, row, *objective);
        for (size_t output = 0; output < objective->outputs; output++) {
            const float gradient = *stored++ =
                state->buffers.gradients[(size_t)row * objective->outputs + output];
            const float hessian = *stored++ =
                state->buffers.hessians[(size_t)row * objective->outputs + output];
            if (!isfinite(gradient) || !isfinite(hessian) || hessian < 0)
                return PGB_FAIL(
                    error, PGB_ERROR_DATA,
                    "the custom objective gave row %" PRIu64
                    " the gradient %s and the hessian %s in round %" PRIu64
                    ", both counted from 0; make them finite, and the hessian 0 or more",
                    rows->first_row + row, pgb_float_text(gradient).text,
                    pgb_float_text(hessian).text, state->round);
        }
    }
    return PGB_OK;
}

static pgb_status compute_batch(const struct pgb_objective_state *state,
                                const struct pgb_rows *batch, pgb_error *error)
{
    struct pgb_backend *backend = state->data->backend;
    struct pgb_rows copy = *batch;
    copy.plane[PGB_LABELS] = state->buffers.label_plane;
    copy.plane[PGB_MARGINS] = state->buffers.margin_plane;
    PGB_TRY(pgb_device_fetch(backend, copy.plane[PGB_LABELS], batch->plane[PGB_LABELS],
                             plane_bytes(batch, PGB_LABELS), error));
    PGB_TRY(pgb_device_fetch(backend, copy.plane[PGB_MARGINS], batch->plane[PGB_MARGINS],
                             plane_bytes(batch, PGB_MARGINS), error));
    PGB_TRY(call_objective(state, &copy, error));
    PGB_TRY(store_derivatives(state, &copy, error));
    pgb_device_send(backend, batch->plane[PGB_MARGINS], copy.plane[PGB_MARGINS],
                    plane_bytes(batch, PGB_MARGINS));
    return PGB_OK;
}

pgb_status pgb_custom_derivatives(const struct pgb_objective_state *state,
                                  const struct pgb_rows *run, pgb_error *error)
{
    for (uint32_t done = 0; done < run->count; done += state->buffers.rows) {
        const struct pgb_rows batch = pgb_rows_slice(run, done, state->buffers.rows);
        PGB_TRY(compute_batch(state, &batch, error));
    }
    return PGB_OK;
}
