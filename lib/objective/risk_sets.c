/* Finds a data set's event times, and accumulates the device's sums over them. */
#include "objective/risk_sets.h"

#include "backend/device.h"
#include "objective/private.h"

enum {
    /* If the labels have too many distinct values for the file to list, the events are divided into
     * at most this many intervals of about equal weight, and each interval counts as one time. */
    TIME_INTERVALS = 1 << 14,
    CELL_BITS = 31 - PGB_STATISTIC_BITS, /* a cell of their histogram has 2^this positive floats */
};

_Static_assert(PGB_ROW_BITS + PGB_RISK_DIGIT_BITS <= 64, "no digit's counter can overflow");

static uint32_t count_event_labels(const struct pgb_label_summary *labels)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < labels->distinct_count; i++)
        count += labels->distinct[i] > 0;
    return count;
}

static pgb_status refuse_eventless(const struct pgb_pagefile *file, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has no event, which survival:cox needs; make an event's label its time, "
                    "and a censored row's minus its time",
                    file->file.name);
}

pgb_status pgb_risk_sets_init(struct pgb_risk_sets *sets, const struct pgb_pagefile *file,
                              bool trains, pgb_error *error)
{
    const uint32_t listed = count_event_labels(&file->labels);
    *sets =
        (struct pgb_risk_sets){.capacity = listed > 0 ? listed : TIME_INTERVALS, .trains = trains};
    return file->labels.greatest.label > 0 || pgb_pagefile_is_estimate(file)
               ? PGB_OK
               : refuse_eventless(file, error);
}

void pgb_risk_sets_declare_buffers(struct pgb_risk_sets *sets, struct pgb_plan *plan)
{
    static const char name[] = "risk sets";
    const uint64_t count = sets->capacity;
    if (count == 0)
        return;
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, name, sets->job.times, count);
    PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, name, sets->counters, count * PGB_RISK_DIGITS);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, sets->times, count);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, sets->sums, count * PGB_RISK_DIGITS);
    PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, sets->totals, count);
    if (sets->trains) {
        PGB_PLAN_ARRAY(plan, PGB_ON_DEVICE, name, sets->job.hazards, count);
        PGB_PLAN_ARRAY(plan, PGB_ON_HOST, name, sets->hazards, count);
    }
}

static void clear_counters(const struct pgb_risk_sets *sets)
{
    struct pgb_backend *backend = sets->stream->backend;
    backend->ops.zero(backend, sets->counters,
                      (size_t)sets->capacity * PGB_RISK_DIGITS * sizeof(uint64_t));
}

static pgb_status read_counters(const struct pgb_risk_sets *sets, size_t count, pgb_error *error)
{
    return pgb_allreduce_counters(sets->stream->backend, sets->sums, sets->counters, count, error);
}

/* Sets `sums` to the weight of the positive labels in each cell. */
static pgb_status count_cells(const struct pgb_risk_sets *sets, pgb_error *error)
{
    struct pgb_stream *stream = sets->stream;
    const struct pgb_statistic how = {
        .kind = PGB_LABEL_HISTOGRAM,
        .prefix = pgb_ordered_bits(0),
        .shift = CELL_BITS,
        .weight_scale = pgb_weight_scale(&stream->prefetcher.file->labels),
    };
    struct pgb_rows page;
    clear_counters(sets);
    pgb_stream_begin(stream, PGB_PLANE(LABELS) | PGB_PLANE(WEIGHTS), 0, error);
    while (pgb_stream_acquire(stream, &page)) {
        stream->backend->ops.sum_statistic(stream->backend, &page, &how, sets->counters);
        pgb_stream_release(stream, &page);
    }
    PGB_TRY(pgb_stream_end(stream));
    return read_counters(sets, PGB_STATISTIC_COUNTERS, error);
}

/* Divides each cell evenly. One that has any event gets an interval, and the rest go by weight. */
static pgb_status choose_intervals(struct pgb_risk_sets *sets, pgb_error *error)
{
    PGB_TRY(count_cells(sets, error));
    double total = 0;
    for (uint32_t cell = 0; cell < PGB_STATISTIC_COUNTERS; cell++)
        total += (double)sets->sums[cell];
    for (uint32_t cell = 0; cell < PGB_STATISTIC_COUNTERS; cell++) {
        if (sets->sums[cell] == 0)
            continue;
        const uint64_t parts = 1 + (uint64_t)((double)sets->sums[cell] / total *
                                              (TIME_INTERVALS - PGB_STATISTIC_COUNTERS));
        for (uint64_t part = 0; part < parts; part++)
            sets->times[sets->job.time_count++] =
                pgb_bits_float((cell << CELL_BITS) + (uint32_t)((part << CELL_BITS) / parts));
    }
    return PGB_OK;
}

static void run_step(const struct pgb_risk_sets *sets, enum pgb_risk_step step,
                     const struct pgb_rows *rows)
{
    struct pgb_statistic how = {.kind = PGB_RISK_SETS, .risks = sets->job};
    how.risks.step = step;
    sets->stream->backend->ops.sum_statistic(sets->stream->backend, rows, &how, sets->counters);
}

/* Runs one step on all the rows, in a pass that reads no features. */
static pgb_status run_pass(const struct pgb_risk_sets *sets, enum pgb_risk_step step,
                           pgb_error *error)
{
    struct pgb_stream *stream = sets->stream;
    const unsigned margins = step == PGB_SUM_EVENTS ? 0 : PGB_PLANE(MARGINS);
    struct pgb_rows page;
    pgb_stream_begin(stream, PGB_PLANE(LABELS) | PGB_PLANE(WEIGHTS) | margins, margins, error);
    while (pgb_stream_acquire(stream, &page)) {
        run_step(sets, step, &page);
        pgb_stream_release(stream, &page);
    }
    return pgb_stream_end(stream);
}

static pgb_status find_events(struct pgb_risk_sets *sets, pgb_error *error)
{
    const struct pgb_pagefile *file = sets->stream->prefetcher.file;
    struct pgb_risk_job *job = &sets->job;
    job->time_count = count_event_labels(&file->labels);
    if (job->time_count > 0)
        memcpy(sets->times, file->labels.distinct + file->labels.distinct_count - job->time_count,
               job->time_count * sizeof(float));
    else
        PGB_TRY(choose_intervals(sets, error));
    if (job->time_count == 0)
        return refuse_eventless(file, error);
    pgb_device_send(sets->stream->backend, (void *)job->times, sets->times,
                    job->time_count * sizeof(float));
    clear_counters(sets);
    PGB_TRY(run_pass(sets, PGB_SUM_EVENTS, error));
    PGB_TRY(read_counters(sets, (size_t)job->time_count * PGB_RISK_DIGITS, error));
    for (size_t time = 0; time < job->time_count; time++) {
        sets->totals[time].events = pgb_sum_of_digits(sets->sums + time * PGB_RISK_DIGITS);
        sets->event_weight += sets->totals[time].events;
    }
    return sets->event_weight > 0 ? PGB_OK : refuse_eventless(file, error);
}

pgb_status pgb_risk_sets_begin(struct pgb_risk_sets *sets, struct pgb_stream *stream,
                               pgb_error *error)
{
    if (!sets->stream) {
        sets->stream = stream;
        PGB_TRY(find_events(sets, error));
    }
    clear_counters(sets);
    return PGB_OK;
}

void pgb_risk_sets_add(const struct pgb_risk_sets *sets, const struct pgb_rows *rows)
{
    run_step(sets, PGB_SUM_RISKS, rows);
}

pgb_status pgb_risk_sets_end(struct pgb_risk_sets *sets, pgb_error *error)
{
    PGB_TRY(read_counters(sets, (size_t)sets->job.time_count * PGB_RISK_DIGITS, error));
    double risk = 0;
    for (size_t time = sets->job.time_count; time-- > 0;) {
        risk += pgb_sum_of_digits(sets->sums + time * PGB_RISK_DIGITS);
        sets->totals[time].risk = risk;
    }
    return PGB_OK;
}

double pgb_risk_sets_log_sum(const struct pgb_risk_sets *sets)
{
    double sum = 0;
    for (size_t time = 0; time < sets->job.time_count; time++) {
        int exponent = 0;
        const float fraction = (float)frexp(sets->totals[time].risk, &exponent);
        if (sets->totals[time].events > 0)
            sum += sets->totals[time].events * (pgb_log(fraction) + exponent * M_LN2);
    }
    return sum;
}

pgb_status pgb_risk_sets_store_derivatives(struct pgb_risk_sets *sets, pgb_error *error)
{
    struct pgb_cumulative_hazard hazard = {0, 0};
    for (size_t time = 0; time < sets->job.time_count; time++) {
        const struct pgb_event_time total = sets->totals[time];
        if (total.events > 0) {
            hazard.first += total.events / total.risk;
            hazard.second += total.events / total.risk / total.risk;
        }
        sets->hazards[time] = hazard;
    }
    pgb_device_send(sets->stream->backend, (void *)sets->job.hazards, sets->hazards,
                    sets->job.time_count * sizeof hazard);
    return run_pass(sets, PGB_STORE_COX_DERIVATIVES, error);
}
