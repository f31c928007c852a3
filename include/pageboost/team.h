/* A team is a group of processes that pack one table, train one model, or write one file of
 * predictions.
 *
 * The library does no networking: the caller supplies allreduce and broadcast, as in MPI or NCCL.
 * With a team in their parameters, the following calls are collective, so every process must make
 * the same calls in the same order:
 *
 *     pgb_pack, pgb_pack_data, pgb_packer_finish, pgb_data_open, pgb_data_share, pgb_train,
 *     pgb_trainer_create, pgb_trainer_start, pgb_trainer_step, pgb_trainer_run,
 *     pgb_predictor_write, pgb_predictor_write_csv
 *
 * If such a call fails or is cancelled in any process, it fails in all with the same status and
 * message, and every later collective call returns that failure at once. Every process gets the
 * model and the metrics. Only rank 0 reads and writes checkpoints, and writes predictions. */
#ifndef PAGEBOOST_TEAM_H
#define PAGEBOOST_TEAM_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pgb_reduction {
    PGB_REDUCE_SUM = 0, /* modulo 2^64 */
    PGB_REDUCE_MAX = 1,
} pgb_reduction;

/* The caller's collective operations. All work in place on at most 4 MiB of host memory, and
 * return 0 on success. A nonzero result fails the library call in this process only; the transport
 * must then stop the other processes, as it does when a process dies. */
typedef struct pgb_collectives {
    size_t size;
    uint32_t rank; /* this process's index, from 0 */
    uint32_t processes;
    void *context;
    /* Allreduce: replaces each value with its sum or maximum over all processes. */
    int (*reduce)(void *context, uint64_t *values, size_t count, pgb_reduction how);
    /* Copies the bytes of rank `root` to every other process. */
    int (*broadcast)(void *context, void *bytes, size_t count, uint32_t root);
    /* Optional, in all processes or none. `values` has a block of `count` values for each process,
     * in rank order. This leaves the sum of all processes' blocks for this one in the first `count`
     * values, as MPI_Reduce_scatter_block does. With it, histograms take half the traffic, and the
     * processes divide the search for splits. */
    int (*reduce_scatter)(void *context, uint64_t *values, size_t count);
} pgb_collectives;

/* Creates a team; all processes must call it. `*collectives` is copied. A team is not
 * thread-safe. */
PGB_API pgb_status pgb_team_create(const pgb_collectives *collectives, pgb_team **team,
                                   pgb_error *error);
PGB_API void pgb_team_free(pgb_team *team);

/* Lets a process that finds none of the input files take part with no rows. By default, if all
 * processes are given the same paths, that is an error, because an unmounted disk would silently
 * lose rows. */
PGB_API void pgb_team_allow_empty_hosts(pgb_team *team);

/* Fails if `world_size`, the size of MPI_COMM_WORLD, is 1 although environment variables show that
 * a launcher started several processes. That happens with the launcher of a different MPI, and each
 * process would then run the whole job and write the same files. */
PGB_API pgb_status pgb_check_launcher(uint32_t world_size, pgb_error *error);

/* Sets the team, or with NULL clears it. The team must outlive every call on handles made from
 * `params`. Processes on one host each take their own GPU, and split the default budgets and
 * threads. */
PGB_API void pgb_params_set_team(pgb_params *params, pgb_team *team);

/* Shares the outcome (`status` and `error`) of the caller's own work with the team, and returns the
 * team's outcome. With PGB_OK the call is collective. A process that gives up must call it with its
 * failure, which then fails the others' next collective call; otherwise they wait for ever. With a
 * NULL `team` it returns `status`. */
PGB_API pgb_status pgb_team_settle(pgb_team *team, pgb_status status, pgb_error *error);

/* Collective. Combines the data that each process packed, or opened without a team, into one data
 * set. All parts need the same columns and cuts. Rows that several processes hold count once, and
 * are divided among them. `own` must outlive `*data`, and is NULL in a process without rows. */
PGB_API pgb_status pgb_data_share(pgb_team *team, const pgb_data *own, pgb_data **data,
                                  pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
