/* Lets a sampling pass leave most rows where they are.
 *
 * A row is kept only if u / s is below the limit. If no score s can pass some bound, then a row
 * with a large u is ruled out by its number alone, and its bins need not cross the link. It misses
 * that round's trees, so these wait here, and it catches up in the next pass that takes it. Trees
 * are still added in order, so the margins, the sample and the model are the same.
 *
 * Nothing is stored for each row: the passes that took it follow from their sieves. When the
 * backlog is full, a pass takes every row and empties it. A round here is all the trees that were
 * grown between two passes. */
#ifndef PGB_TRAIN_BACKLOG_H
#define PGB_TRAIN_BACKLOG_H

#include "stream/plan.h"

enum {
    PGB_MAX_BACKLOG_ROUNDS = 128
};

struct pgb_backlog {
    uint32_t routes_a_round;
    uint32_t span;
    uint64_t capacity; /* in rounds; the planner's knob. With none, every pass takes every row */
    uint32_t rounds;   /* that some rows have not had */

    /* On the device, for each of those rounds. */
    struct pgb_route *routes;
    struct pgb_sieve *sieves;
};

void pgb_backlog_list(struct pgb_backlog *backlog, struct pgb_plan *plan);

/* Takes the update for one round, and returns one that gives it, and all that they have missed, to
 * the rows that pass `sieve`, or to more. */
struct pgb_update pgb_backlog_defer(struct pgb_backlog *backlog, struct pgb_backend *backend,
                                    const struct pgb_update *round, struct pgb_sieve sieve);

/* Empties the backlog, with an update that gives the other rows what `deferred` left out. */
struct pgb_update pgb_backlog_settle(struct pgb_backlog *backlog,
                                     const struct pgb_update *deferred);

#endif
