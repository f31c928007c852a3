/* A few tallies that are kept side by side, each with a block of counters on the device. */
#ifndef PGB_GOAL_TALLIES_H
#define PGB_GOAL_TALLIES_H

#include "stream/stream.h"

enum {
    PGB_MAX_TALLIES = PGB_MAX_QUANTILES + 1
};

_Static_assert(PGB_MAX_OUTPUTS <= PGB_MAX_TALLIES * PGB_TALLY_COUNTERS, "each class has a counter");

struct pgb_tallies {
    uint32_t count;
    struct pgb_tally items[PGB_MAX_TALLIES];
    uint64_t *counters;
};

/* As many as the task can need, all of this kind, and each for the output of its number. */
void pgb_tallies_set(struct pgb_tallies *tallies, const struct pgb_task *task,
                     enum pgb_tally_kind kind);

/* After those of PGB_TALLY_RESIDUALS, adds one of the rows' weights. */
void pgb_tallies_append_weights(struct pgb_tallies *tallies);
void pgb_tallies_list(struct pgb_tallies *tallies, const struct pgb_task *task,
                      struct pgb_plan *plan);
void pgb_tallies_clear(const struct pgb_tallies *tallies, struct pgb_backend *backend);
void pgb_tallies_add(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                     const struct pgb_rows *run);

/* Clears them, and adds every row's label and weight in one pass. */
pgb_status pgb_tally_labels(const struct pgb_tallies *tallies, struct pgb_stream *data,
                            pgb_error *error);

pgb_status pgb_tally_counts(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                            uint32_t index, uint64_t counts[PGB_TALLY_COUNTERS], pgb_error *error);

/* For the kinds that are exact sums. */
pgb_status pgb_tally_sum(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                         uint32_t index, double *sum, pgb_error *error);

/* The same for terms that are not negative, without the rare ones that dwarf the rest. */
pgb_status pgb_tally_trimmed_sum(const struct pgb_tallies *tallies, struct pgb_backend *backend,
                                 uint32_t index, double *sum, pgb_error *error);

#endif
