/* Reads several kept columns as labels. The columns are parsed one at a time, so that memory does
 * not grow with their number, and are then interleaved into rows. */
#include "view/kept_targets.h"

#include "ingest/steps.h"
#include "view/index.h"
#include "view/kept_cells.h"

enum {
    BATCH_ROWS = 2048,
    BATCH_LABELS = 1 << 16,
};

_Static_assert(BATCH_LABELS >= (int)PGB_MAX_OUTPUTS, "a batch holds at least one row");

struct job {
    struct pgb_relabeling *relabeling;
    const struct pgb_params *params;
    const struct pgb_pagefile *base;
    uint32_t targets;
    struct pgb_row_array by_column; /* each target's labels in turn, with NaN for a missing one */

    struct pgb_pagefile summarized; /* receives the summary of the rows that are not skipped */
    struct pgb_summary summary;
    float column[BATCH_ROWS];
    uint8_t parts[BATCH_ROWS];
    uint64_t lines[BATCH_ROWS];
    float labels[BATCH_LABELS];
};

static pgb_status read_label(struct pgb_kept_cells *cells, float *label, pgb_error *error)
{
    double value = NAN;
    PGB_TRY(pgb_next_kept_cell(cells, error));
    const enum pgb_cell_kind kind = pgb_parse_kept_cell(cells, &value, &(bool){0});
    *label = pgb_cell_value(value);
    if (kind == PGB_CELL_TEXT || kind == PGB_CELL_INFINITE)
        return pgb_refuse_cell(&cells->cell, error,
                               "is not a finite number, as each of several labels must be");
    if (isnan(*label) && !cells->params->skip_unlabelled)
        return pgb_refuse_cell(
            &cells->cell, error,
            "is a missing label; pass @{skip_unlabelled} to leave such rows out");
    return PGB_OK;
}

static pgb_status read_column(struct job *job, struct pgb_kept_cells *cells, pgb_error *error)
{
    for (uint64_t first = 0; first < job->base->rows; first += BATCH_ROWS) {
        const size_t rows = pgb_min(BATCH_ROWS, job->base->rows - first);
        for (size_t row = 0; row < rows; row++)
            PGB_TRY(read_label(cells, &job->column[row], error));
        PGB_TRY(pgb_row_array_append(&job->by_column, job->column, rows, error));
    }
    return pgb_kept_cells_finish(cells, error);
}

/* Appends `rows` rows to the labels and the parts, and adds the labelled ones to the summary. */
static pgb_status interleave(struct job *job, uint64_t first, size_t rows, pgb_error *error)
{
    const size_t targets = job->targets;
    memset(job->parts, 0, rows);
    for (size_t target = 0; target < targets; target++) {
        PGB_TRY(pgb_row_array_read(&job->by_column, target * job->base->rows + first, rows,
                                   job->column, error));
        for (size_t row = 0; row < rows; row++) {
            job->labels[row * targets + target] = isnan(job->column[row]) ? 0 : job->column[row];
            job->parts[row] = isnan(job->column[row]) ? PGB_HIDDEN_PART : job->parts[row];
        }
    }
    PGB_TRY(pgb_row_array_append(&job->relabeling->parts, job->parts, rows, error));
    PGB_TRY(pgb_row_array_append(&job->relabeling->labels, job->labels, rows, error));

    struct pgb_batch batch = {.labels = job->labels,
                              .extra_labels = job->targets - 1,
                              .lines = job->lines,
                              .counts_rows = true,
                              .source = job->base->file.name};
    for (size_t row = 0; row < rows; row++) {
        if (job->parts[row] == PGB_HIDDEN_PART)
            continue;
        memmove(job->labels + batch.rows * targets, job->labels + row * targets,
                targets * sizeof(float));
        job->lines[batch.rows++] = first + row + 1;
    }
    if (batch.rows > 0)
        PGB_TRY(pgb_summary_add(&job->summary, &batch, job->summarized.rows, NULL, error));
    job->summarized.rows += batch.rows;
    return PGB_OK;
}

static pgb_status read_targets(struct job *job, const struct pgb_levels *names, pgb_error *error)
{
    struct pgb_relabeling *relabeling = job->relabeling;
    const struct pgb_params *params = job->params;
    PGB_TRY(pgb_open_view_array(&job->by_column, sizeof(float), params, error));
    for (uint32_t target = 0; target < job->targets; target++) {
        struct pgb_kept_cells cells;
        pgb_status status =
            pgb_kept_cells_open(&cells, job->base, params, "@{label}", names->texts[target], error);
        if (status == PGB_OK)
            status = read_column(job, &cells, error);
        pgb_kept_cells_close(&cells);
        PGB_TRY(status);
    }
    PGB_TRY(pgb_open_view_array(&relabeling->parts, 1, params, error));
    PGB_TRY(pgb_open_view_array(&relabeling->labels, job->targets * sizeof(float), params, error));
    PGB_TRY(pgb_summary_open(&job->summary, &job->summarized, error));
    const size_t step = pgb_min(BATCH_ROWS, BATCH_LABELS / job->targets);
    for (uint64_t first = 0; first < job->base->rows; first += step)
        PGB_TRY(interleave(job, first, pgb_min(step, job->base->rows - first), error));
    return pgb_finish_new_labels(relabeling, &job->summary, params, job->base, error);
}

pgb_status pgb_read_kept_targets(struct pgb_relabeling *relabeling, const struct pgb_levels *names,
                                 const struct pgb_params *params, const struct pgb_pagefile *base,
                                 pgb_error *error)
{
    struct job *job = NULL;
    PGB_TRY(PGB_NEW(job, 1, error));
    job->relabeling = relabeling;
    job->params = params;
    job->base = base;
    job->targets = names->count;
    job->summarized.schema.columns =
        (struct pgb_columns){.weight.position = PGB_NO_COLUMN, .group.position = PGB_NO_COLUMN};
    const pgb_status status = read_targets(job, names, error);
    pgb_row_array_close(&job->by_column);
    pgb_summary_close(&job->summary);
    free(job);
    return status;
}
