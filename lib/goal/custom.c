/* See custom.h. */
#include "goal/custom.h"

#include <inttypes.h>

#include "base/number.h"
#include "goal/goal.h"

enum {
    /* Enough that a call's own cost, and its round trip to the device, hardly count. */
    BATCH_OUTPUTS = 1 << 15,
    MOST_LABEL_BYTES = 2 * sizeof(float),
};

void pgb_custom_list(struct pgb_custom_room *room, const struct pgb_task *task,
                     struct pgb_plan *plan)
{
    static const char name[] = "custom objective";
    const uint64_t rows = room->rows = (uint32_t)pgb_divide_up(BATCH_OUTPUTS, task->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->label_plane, rows * MOST_LABEL_BYTES);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->margin_plane, rows * pgb_margin_bytes(*task));
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->labels, rows);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->margins, rows * task->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->gradients, rows * task->outputs);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, room->hessians, rows * task->outputs);
}

static uint64_t plane_bytes(const struct pgb_rows *rows, int plane)
{
    return (uint64_t)rows->count * rows->stride[plane];
}

/* The results start as NaN, so that one that is never written is refused. */
static pgb_status call(const struct pgb_goal *goal, const struct pgb_rows *rows, pgb_error *error)
{
    const struct pgb_custom_room *room = &goal->room;
    const size_t outputs = goal->model->task.outputs;
    for (uint32_t row = 0; row < rows->count; row++) {
        room->labels[row] = pgb_row_label(rows, row);
        for (size_t output = 0, at = row * outputs; output < outputs; output++, at++) {
            room->margins[at] = pgb_row_margins(rows, row)[output];
            room->gradients[at] = room->hessians[at] = NAN;
        }
    }
    const pgb_objective_batch batch = {
        .size = sizeof batch,
        .round = goal->round,
        .first_row = rows->first_row,
        .rows = rows->count,
        .outputs = outputs,
        .labels = room->labels,
        .margins = room->margins,
        .gradients = room->gradients,
        .hessians = room->hessians,
    };
    const int result = goal->custom(goal->custom_context, &batch);
    if (result != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the custom objective returned %d in round %" PRIu64
                        ", counted from 0; it must return 0 for training to go on",
                        result, goal->round);
    return PGB_OK;
}

static pgb_status store(const struct pgb_goal *goal, const struct pgb_rows *rows, pgb_error *error)
{
    const struct pgb_task *task = &goal->model->task;
    for (uint32_t row = 0; row < rows->count; row++) {
        float *stored = pgb_row_stored(rows, row, *task);
        for (size_t output = 0; output < task->outputs; output++) {
            const float gradient = *stored++ =
                goal->room.gradients[(size_t)row * task->outputs + output];
            const float hessian = *stored++ =
                goal->room.hessians[(size_t)row * task->outputs + output];
            if (!isfinite(gradient) || !isfinite(hessian) || hessian < 0)
                return PGB_FAIL(
                    error, PGB_ERROR_DATA,
                    "the custom objective gave row %" PRIu64
                    " the gradient %s and the hessian %s in round %" PRIu64
                    ", both counted from 0; make them finite, and the hessian 0 or more",
                    rows->first_row + row, pgb_float_text(gradient).text,
                    pgb_float_text(hessian).text, goal->round);
        }
    }
    return PGB_OK;
}

static pgb_status derive_batch(const struct pgb_goal *goal, const struct pgb_rows *batch,
                               pgb_error *error)
{
    struct pgb_backend *backend = goal->data->backend;
    struct pgb_rows copy = *batch;
    copy.plane[PGB_LABELS] = goal->room.label_plane;
    copy.plane[PGB_MARGINS] = goal->room.margin_plane;
    PGB_TRY(pgb_device_fetch(backend, copy.plane[PGB_LABELS], batch->plane[PGB_LABELS],
                             plane_bytes(batch, PGB_LABELS), error));
    PGB_TRY(pgb_device_fetch(backend, copy.plane[PGB_MARGINS], batch->plane[PGB_MARGINS],
                             plane_bytes(batch, PGB_MARGINS), error));
    PGB_TRY(call(goal, &copy, error));
    PGB_TRY(store(goal, &copy, error));
    pgb_device_send(backend, batch->plane[PGB_MARGINS], copy.plane[PGB_MARGINS],
                    plane_bytes(batch, PGB_MARGINS));
    return PGB_OK;
}

pgb_status pgb_custom_derive(const struct pgb_goal *goal, const struct pgb_rows *run,
                             pgb_error *error)
{
    for (uint32_t done = 0; done < run->count; done += goal->room.rows) {
        const struct pgb_rows batch = pgb_rows_slice(run, done, goal->room.rows);
        PGB_TRY(derive_batch(goal, &batch, error));
    }
    return PGB_OK;
}
