/* The risk sets of one data set, for survival:cox and its metric. The formulas are in math/cox.h.
 */
#ifndef PGB_OBJECTIVE_RISK_SETS_H
#define PGB_OBJECTIVE_RISK_SETS_H

#include "stream/stream.h"

struct pgb_event_time {
    double events; /* the weight of the events at this time */
    double risk;   /* the sum of weight times e^margin over the rows that reach it */
};

struct pgb_risk_sets {
    struct pgb_risk_job job; /* its arrays are on the device */
    uint64_t *counters;      /* on the device too */
    uint32_t capacity;       /* the most event times; 0 if the risk sets are not in use */
    bool trains;
    struct pgb_stream *stream; /* NULL until the event times are known */
    double event_weight;       /* of all the events */

    /* Host arrays. */
    float *times;
    uint64_t *sums;
    struct pgb_event_time *totals;
    struct pgb_cumulative_hazard *hazards;
};

/* Refuses a file that has no event. `trains` says whether derivatives will be needed. */
pgb_status pgb_risk_sets_init(struct pgb_risk_sets *sets, const struct pgb_pagefile *file,
                              bool trains, pgb_error *error);
void pgb_risk_sets_declare_buffers(struct pgb_risk_sets *sets, struct pgb_plan *plan);

/* A pass sums the risks with these three, of which the first and the last are collective. The first
 * call to begin makes passes of its own over the labels, to find the event times. */
pgb_status pgb_risk_sets_begin(struct pgb_risk_sets *sets, struct pgb_stream *stream,
                               pgb_error *error);
void pgb_risk_sets_add(const struct pgb_risk_sets *sets, const struct pgb_rows *rows);
pgb_status pgb_risk_sets_end(struct pgb_risk_sets *sets, pgb_error *error);

/* After that pass: returns the weighted sum over the events of the log of their time's risk. */
double pgb_risk_sets_log_sum(const struct pgb_risk_sets *sets);

/* After that pass: makes another, which needs no features, to store each row's derivatives. */
pgb_status pgb_risk_sets_store_derivatives(struct pgb_risk_sets *sets, pgb_error *error);

#endif
