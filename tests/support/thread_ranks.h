/* Runs a multi-process job inside one test process, with a thread for each rank. */
#ifndef PGB_TESTS_SUPPORT_THREAD_RANKS_H
#define PGB_TESTS_SUPPORT_THREAD_RANKS_H

#include "support.h"

enum {
    MAX_RANKS = 5
};

struct rank_context {
    uint32_t rank;
    pgb_team *comm;
    pgb_error error;
    pgb_status status;
};

typedef pgb_status rank_fn(struct rank_context *self, const void *context);

/* Runs `work` on every rank, each with its own communicator, and allreduces the statuses. Returns
 * rank 0's status with its message in `error`, or -1 if another rank's result differs. */
pgb_status run_ranks(uint32_t processes, rank_fn *work, const void *context);

#endif
