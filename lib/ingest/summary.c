/* Gathers the label statistics and query group counts that a page file stores. */
#include <math.h>
#include <pthread.h>

#include "base/number.h"
#include "ingest/steps.h"
#include "math/sort.h"

enum {
    /* One more distinct label than a page file stores, so that a full set means too many. */
    LABEL_LIMIT = PGB_MAX_OUTPUTS + 1,
    SUMMING_ROWS = 1 << 11,
    ROWS_BETWEEN_CANCELS = 1 << 20,
    LEAST_PART_ROWS = 1 << 15,
    MOST_PARTS = 64,
};

uint64_t pgb_summary_bytes(void)
{
    return (sizeof(uint32_t) << pgb_empty_distinct(LABEL_LIMIT).slot_bits) +
           LABEL_LIMIT * sizeof(float);
}

pgb_status pgb_summary_open(struct pgb_summary *summary, struct pgb_pagefile *pagefile,
                            pgb_error *error)
{
    summary->pagefile = pagefile;
    pagefile->labels.least.label = INFINITY;
    pagefile->labels.greatest.label = -INFINITY;
    summary->labels = pgb_empty_distinct(LABEL_LIMIT);
    return PGB_NEW(summary->labels.slots, (size_t)1 << summary->labels.slot_bits, error);
}

/* Records one of a batch's labels and its location, so that a later error can name the row. */
static void record_example(struct pgb_label_example *example, const struct pgb_batch *batch,
                           uint64_t first_row, size_t index)
{
    const struct pgb_origin origin =
        pgb_row_origin(batch, first_row, index / (batch->extra_labels + 1));
    example->label = batch->labels[index];
    if (batch->lines && batch->extra_labels == 0)
        snprintf(example->origin, sizeof example->origin, "%s, column %u", origin.text,
                 batch->label_position + 1);
    else
        snprintf(example->origin, sizeof example->origin, "%s", origin.text);
}

/* What one thread finds in a range of a batch's labels. With several targets, its "rows" are
 * indices into all the labels. */
struct part {
    size_t first;
    size_t end;
    size_t least; /* the first rows that have the least and the greatest label */
    size_t greatest;
    size_t fraction; /* the first row whose label is not an integer, or `end` */
    size_t unknown;  /* the first row whose label is not yet among the distinct ones, or `end` */
    double sum;
};

struct labels_job {
    const struct pgb_summary *summary;
    const float *labels;
    struct part parts[MOST_PARTS];
};

static void survey_part(void *context, size_t number, unsigned worker)
{
    struct labels_job *job = context;
    const float *labels = job->labels;
    const struct pgb_distinct known = job->summary->labels;
    struct part part = job->parts[number];
    part.least = part.greatest = part.fraction = part.unknown = part.first;
    float least = labels[part.first];
    float greatest = least;
    for (size_t row = part.first; row < part.end; row++) {
        if (labels[row] < least)
            least = labels[part.least = row];
        if (labels[row] > greatest)
            greatest = labels[part.greatest = row];
        part.sum += (double)labels[row];
    }
    while (part.fraction < part.end && !pgb_is_non_code(fabsf(labels[part.fraction])))
        part.fraction++;
    while (known.count < known.limit && part.unknown < part.end &&
           *pgb_distinct_slot(known, labels[part.unknown]) != 0)
        part.unknown++;
    job->parts[number] = part;
}

static void add_part(struct pgb_summary *summary, const struct pgb_batch *batch, uint64_t first_row,
                     struct part part)
{
    struct pgb_label_summary *labels = &summary->pagefile->labels;
    if (batch->labels[part.least] < labels->least.label) {
        record_example(&labels->least, batch, first_row, part.least);
        summary->last_extreme_row = first_row + part.least;
    }
    if (batch->labels[part.greatest] > labels->greatest.label) {
        record_example(&labels->greatest, batch, first_row, part.greatest);
        summary->last_extreme_row = pgb_max(summary->last_extreme_row, first_row + part.greatest);
    }
    if (labels->fraction.label == 0 && part.fraction < part.end)
        record_example(&labels->fraction, batch, first_row, part.fraction);
    pgb_distinct_add(&summary->labels, batch->labels + part.unknown, part.end - part.unknown);
}

struct summing {
    const struct pgb_batch *batch;
    const float *weights;
    size_t parts;
    struct pgb_label_sums *sums;
    pthread_mutex_t lock; /* guards `sums` */
};

static void sum_part(void *context, size_t number, unsigned worker)
{
    struct summing *job = context;
    const struct pgb_batch *batch = job->batch;
    const uint32_t targets = batch->extra_labels + 1;
    const size_t end = batch->rows * (number + 1) / job->parts;
    struct pgb_label_sums sums = {0};
    for (size_t row = batch->rows * number / job->parts; row < end; row++)
        pgb_label_sums_add_row(&sums, pgb_mean_label(batch->labels + row * targets, targets),
                               job->weights ? job->weights[row] : 1);
    pthread_mutex_lock(&job->lock);
    pgb_exact_merge(&job->sums->weighted_sum, &sums.weighted_sum);
    pgb_exact_merge(&job->sums->weight_sum, &sums.weight_sum);
    pthread_mutex_unlock(&job->lock);
}

static void add_labels(struct pgb_summary *summary, const struct pgb_batch *batch,
                       const float *weights, uint64_t first_row, struct pgb_pool *pool)
{
    struct pgb_label_summary *labels = &summary->pagefile->labels;
    struct labels_job job = {.summary = summary, .labels = batch->labels};
    const size_t total = batch->rows * (batch->extra_labels + 1);
    const size_t count = pgb_clamp(total / LEAST_PART_ROWS, 1, MOST_PARTS);
    for (size_t i = 0; i < count; i++)
        job.parts[i] = (struct part){.first = total * i / count, .end = total * (i + 1) / count};
    pgb_distinct_add(&summary->labels, batch->labels, pgb_min(batch->rows, SUMMING_ROWS));
    pgb_pool_run(pool, count, survey_part, &job);
    for (size_t i = 0; i < count; i++)
        add_part(summary, batch, first_row, job.parts[i]);

    /* Integers add up exactly as doubles too, while their sums are below 2^53. */
    const double largest = fmaxf(-labels->least.label, labels->greatest.label);
    if (weights || labels->fraction.label != 0 || batch->extra_labels > 0 ||
        largest * (double)batch->rows >= 0x1p53) {
        pgb_pool_run(
            pool, count, sum_part,
            &(struct summing){batch, weights, count, &summary->sums, PTHREAD_MUTEX_INITIALIZER});
        return;
    }
    for (size_t i = 0; i < count; i++)
        pgb_exact_add(&summary->sums.weighted_sum, job.parts[i].sum);
    pgb_exact_add(&summary->sums.weight_sum, (double)batch->rows);
}

static pgb_status add_groups(struct pgb_summary *summary, const struct pgb_batch *batch,
                             const float *weights, uint64_t first_row, pgb_error *error)
{
    for (size_t row = 0; row < batch->rows; row++) {
        const float weight = weights ? weights[row] : 1;
        if (batch->starts_group[row] || first_row + row == 0) {
            summary->pagefile->groups++;
            pgb_exact_add(&summary->sums.group_weight_sum, (double)weight);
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
                           uint64_t first_row, struct pgb_pool *pool, pgb_error *error)
{
    const struct pgb_columns *columns = &summary->pagefile->schema.columns;
    const float *weights = pgb_columns_have_weight(columns) ? batch->weights : NULL;
    add_labels(summary, batch, weights, first_row, pool);
    if (!pgb_columns_have_group(columns))
        return PGB_OK;
    summary->pagefile->first_group_id = batch->first_group_id;
    summary->pagefile->last_group_id = batch->last_group_id;
    return add_groups(summary, batch, weights, first_row, error);
}

/* Computes the weighted sum of the spooled labels, each mapped through `ranks`. */
static pgb_status sum_ranks(const struct pgb_spool *spool, const uint32_t *ranks,
                            struct pgb_exact_sum *sum, pgb_error *error)
{
    const bool weighted = spool->widths[PGB_SPOOLED_WEIGHTS] > 0;
    float labels[SUMMING_ROWS];
    float weights[SUMMING_ROWS];
    *sum = (struct pgb_exact_sum){0};
    for (uint64_t first = 0; first < spool->rows; first += SUMMING_ROWS) {
        const size_t rows = pgb_min(SUMMING_ROWS, spool->rows - first);
        if (first % ROWS_BETWEEN_CANCELS == 0)
            PGB_TRY(pgb_check_cancel(&spool->params->cancel, error));
        PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_LABELS, first, rows, labels, error));
        PGB_TRY(pgb_spool_copy(spool, PGB_SPOOLED_WEIGHTS, first, rows, weights, error));
        for (size_t row = 0; row < rows; row++)
            pgb_exact_add(sum,
                          (weighted ? (double)weights[row] : 1) * ranks[(uint32_t)labels[row]]);
    }
    return PGB_OK;
}

/* Records the class with index `rank` in sorted order, as a label for error messages to quote. They
 * give the class's name, because the line of its first row is not known. */
static void record_class(struct pgb_label_example *example, const struct pgb_levels *levels,
                         uint32_t rank)
{
    example->label = (float)rank;
    snprintf(example->origin, sizeof example->origin, "the class '%.200s'", levels->texts[rank]);
}

/* Sets the statistics of labels that are named classes. Every class occurs in some row of the
 * table, so the distinct labels are 0, 1, 2 and so on. */
static pgb_status summarize_ranks(struct pgb_summary *summary, const struct pgb_spool *spool,
                                  const uint32_t *ranks, pgb_error *error)
{
    struct pgb_pagefile *pagefile = summary->pagefile;
    struct pgb_label_summary *labels = &pagefile->labels;
    const struct pgb_levels *levels = &pagefile->schema.columns.label.levels;
    record_class(&labels->least, levels, 0);
    record_class(&labels->greatest, levels, levels->count - 1);
    if (levels->count < LABEL_LIMIT)
        PGB_TRY(PGB_NEW(labels->distinct, levels->count, error));
    for (; labels->distinct && labels->distinct_count < levels->count; labels->distinct_count++)
        labels->distinct[labels->distinct_count] = (float)labels->distinct_count;
    return sum_ranks(spool, ranks, &summary->sums.weighted_sum, error);
}

static pgb_status list_distinct(struct pgb_label_summary *labels, struct pgb_distinct *set,
                                pgb_error *error)
{
    if (set->count == LABEL_LIMIT)
        return PGB_OK;
    PGB_TRY(PGB_NEW(labels->distinct, set->count, error));
    labels->distinct_count = pgb_distinct_take(set, labels->distinct);
    /* The emptied hash table is the sort's working space. */
    pgb_sort_values(labels->distinct, (float *)set->slots, labels->distinct_count);
    return PGB_OK;
}

pgb_status pgb_summary_finish(struct pgb_summary *summary, const struct pgb_spool *spool,
                              const uint32_t *ranks, pgb_error *error)
{
    struct pgb_label_summary *labels = &summary->pagefile->labels;
    if (summary->labels.count == 0)
        labels->least.label = labels->greatest.label = 0;
    else
        PGB_TRY(ranks ? summarize_ranks(summary, spool, ranks, error)
                      : list_distinct(labels, &summary->labels, error));
    pgb_label_sums_store(&summary->sums, labels);
    return PGB_OK;
}

void pgb_summary_close(struct pgb_summary *summary)
{
    free(summary->labels.slots);
    summary->labels.slots = NULL;
}
