/* Ranks that are threads of one process, and their collectives, which go through shared memory. */
#ifndef PGB_COMM_THREADS_H
#define PGB_COMM_THREADS_H

#include "comm/communicator.h"

struct pgb_thread_team;

/* Starts a thread for each rank but the first. Free the team even if this fails. */
pgb_status pgb_thread_team_create(uint32_t ranks, struct pgb_thread_team **team, pgb_error *error);
void pgb_thread_team_free(struct pgb_thread_team *team);

/* Returns a rank's communicator, which belongs to the team. */
struct pgb_team *pgb_thread_comm(struct pgb_thread_team *team, uint32_t rank);

/* Runs `work` for all ranks at once, and returns the failure of the lowest that has one. Rank 0
 * runs on the calling thread, so it alone may use the caller's callbacks. */
typedef pgb_status pgb_rank_fn(void *context, uint32_t rank, pgb_error *error);
pgb_status pgb_thread_team_run(struct pgb_thread_team *team, pgb_rank_fn *work, void *context,
                               pgb_error *error);

/* A cancel callback for the other ranks, whose context is the team. It stops them once rank 0 has
 * failed or been cancelled in the current run. */
pgb_cancel_fn pgb_thread_team_has_failed;

#endif
