/* Gathers the label statistics and query group counts that a page file stores. Sums are added row
 * by row, so they do not depend on how the rows were divided into batches. */
#include <math.h>

#include "base/number.h"
#include "ingest/steps.h"

enum {
    /* One more distinct label than a page file stores, so that a full set means too many. */
    LABEL_LIMIT = PGB_MAX_OUTPUTS + 1,
    SUMMING_ROWS = 1 << 11,
};

uint64_t pgb_summary_bytes(void)
{
    return pgb_distinct_bytes(LABEL_LIMIT) + LABEL_LIMIT * sizeof(float);
}

pgb_status pgb_summary_open(struct pgb_summary *summary, struct pgb_pagefile *pagefile,
                            pgb_error *error)
{
    summary->pagefile = pagefile;
    pagefile->labels.least.label = INFINITY;
    pagefile->labels.greatest.label = -INFINITY;
    return pgb_distinct_open(&summary->labels, LABEL_LIMIT, error);
}

/* Records a row's label and location, so that a later error about the label can name the row. */
static void record_example(struct pgb_label_example *example, const struct pgb_batch *batch,
                           uint64_t first_row, size_t row)
{
    const struct pgb_origin origin = pgb_row_origin(batch, first_row, row);
    example->label = batch->labels[row];
    if (batch->lines)
        snprintf(example->origin, sizeof example->origin, "%s, column %u", origin.text,
                 batch->label_position + 1);
    else
        snprintf(example->origin, sizeof example->origin, "%s", origin.text);
}

static void add_labels(struct pgb_label_summary *labels, const struct pgb_batch *batch,
                       const float *weights, uint64_t first_row)
{
    size_t least = 0; /* 1 + the row with a new minimum label, or 0 if the batch has none */
    size_t greatest = 0;
    double weighted_sum = labels->weighted_sum;
    double weight_sum = labels->weight_sum;
    for (size_t row = 0; row < batch->rows; row++) {
        const float label = batch->labels[row];
        const double weight = weights ? (double)weights[row] : 1;
        if (label < labels->least.label) {
            labels->least.label = label;
            least = row + 1;
        }
        if (label > labels->greatest.label) {
            labels->greatest.label = label;
            greatest = row + 1;
        }
        if (labels->fraction.label == 0 && label != truncf(label))
            record_example(&labels->fraction, batch, first_row, row);
        weighted_sum += weight * (double)label;
        weight_sum += weight;
    }
    labels->weighted_sum = weighted_sum;
    labels->weight_sum = weight_sum;
    if (least > 0)
        record_example(&labels->least, batch, first_row, least - 1);
    if (greatest > 0)
        record_example(&labels->greatest, batch, first_row, greatest - 1);
}

static pgb_status add_groups(struct pgb_summary *summary, const struct pgb_batch *batch,
                             const float *weights, uint64_t first_row, pgb_error *error)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float weight = weights ? weights[row] : 1;
        if (batch->starts_group[row] || first_row + row == 0) {
            summary->pagefile->groups++;
            summary->pagefile->labels.group_weight_sum += (double)weight;
            summary->group_rows = 0;
            summary->group_weight = weight;
        }
        if (++summary->group_rows > UINT16_MAX)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s: the query group has more than %d rows; divide it, or check that "
                            "the ids are those of queries",
                            pgb_row_origin(batch, first_row, row).text, UINT16_MAX);
        if (weight != summary->group_weight)
            return PGB_FAIL(
                error, PGB_ERROR_DATA,
                "%s: the weight is %s, and the query group's first row has %s; a weight "
                "belongs to the whole group, so give its rows the same",
                pgb_row_origin(batch, first_row, row).text, pgb_float_text(weight).text,
                pgb_float_text(summary->group_weight).text);
        summary->most_group_rows = (uint32_t)pgb_max(summary->most_group_rows, summary->group_rows);
    }
    return PGB_OK;
}

pgb_status pgb_summary_add(struct pgb_summary *summary, const struct pgb_batch *batch,
                           uint64_t first_row, pgb_error *error)
{
    const struct pgb_columns *columns = &summary->pagefile->schema.columns;
    const float *weights = pgb_columns_have_weight(columns) ? batch->weights : NULL;
    add_labels(&summary->pagefile->labels, batch, weights, first_row);
    pgb_distinct_add(&summary->labels, batch->labels, batch->rows);
    if (!pgb_columns_have_group(columns))
        return PGB_OK;
    summary->pagefile->first_group_id = batch->first_group_id;
    summary->pagefile->last_group_id = batch->last_group_id;
    return add_groups(summary, batch, weights, first_row, error);
}

/* Computes the weighted sum of the spooled labels, each mapped through `ranks`. */
static pgb_status sum_ranks(const struct pgb_spool *spool, const uint32_t *ranks, double *sum,
                            pgb_error *error)
{
    const uint32_t *column = spool->first_column;
    const bool weighted = pgb_spool_width(spool, PGB_SECTION_WEIGHTS) > 0;
    float labels[SUMMING_ROWS];
    float weights[SUMMING_ROWS];
    *sum = 0;
    for (uint64_t first = 0, rows = 0; first < spool->rows; first += rows) {
        rows = pgb_min(pgb_min(SUMMING_ROWS, spool->rows - first),
                       spool->block_rows - first % spool->block_rows);
        if (first % spool->block_rows == 0)
            PGB_TRY(pgb_check_cancel(spool->cancel, error));
        PGB_TRY(pgb_spool_copy(spool, column[PGB_SECTION_LABELS], first, rows, labels, error));
        if (weighted)
            PGB_TRY(
                pgb_spool_copy(spool, column[PGB_SECTION_WEIGHTS], first, rows, weights, error));
        for (size_t row = 0; row < rows; row++)
            *sum += (weighted ? (double)weights[row] : 1) * ranks[(uint32_t)labels[row]];
    }
    return PGB_OK;
}

/* Records class number `rank` as an example label. Messages identify it by the class's name,
 * because the line of its first row is not known. */
static void record_class(struct pgb_label_example *example, const struct pgb_levels *levels,
                         uint32_t rank)
{
    example->label = (float)rank;
    snprintf(example->origin, sizeof example->origin, "the class '%.200s'", levels->texts[rank]);
}

/* Sets the statistics of labels that are named classes. Every class occurs in some row, so the
 * distinct labels are 0, 1, 2 and so on. */
static pgb_status summarize_ranks(struct pgb_pagefile *pagefile, const struct pgb_spool *spool,
                                  const uint32_t *ranks, pgb_error *error)
{
    struct pgb_label_summary *labels = &pagefile->labels;
    const struct pgb_levels *levels = &pagefile->schema.columns.label.levels;
    record_class(&labels->least, levels, 0);
    record_class(&labels->greatest, levels, levels->count - 1);
    if (levels->count < LABEL_LIMIT)
        PGB_TRY(PGB_NEW(labels->distinct, levels->count, error));
    for (; labels->distinct && labels->distinct_count < levels->count; labels->distinct_count++)
        labels->distinct[labels->distinct_count] = (float)labels->distinct_count;
    return sum_ranks(spool, ranks, &labels->weighted_sum, error);
}

static pgb_status list_distinct(struct pgb_label_summary *labels, struct pgb_distinct *set,
                                pgb_error *error)
{
    if (set->count == LABEL_LIMIT)
        return PGB_OK;
    PGB_TRY(PGB_NEW(labels->distinct, set->count, error));
    labels->distinct_count = pgb_distinct_take(set, labels->distinct);
    pgb_distinct_close(set);
    float *spare = NULL;
    PGB_TRY(PGB_NEW(spare, labels->distinct_count, error));
    pgb_sort_values(labels->distinct, spare, labels->distinct_count);
    free(spare);
    return PGB_OK;
}

pgb_status pgb_summary_finish(struct pgb_summary *summary, const struct pgb_spool *spool,
                              const uint32_t *ranks, pgb_error *error)
{
    struct pgb_pagefile *pagefile = summary->pagefile;
    if (pagefile->labels.weight_sum == 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "every weight is 0, so no row counts; check the column that @{weight} names");
    return ranks ? summarize_ranks(pagefile, spool, ranks, error)
                 : list_distinct(&pagefile->labels, &summary->labels, error);
}

void pgb_summary_close(struct pgb_summary *summary)
{
    pgb_distinct_close(&summary->labels);
}
