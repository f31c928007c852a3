/* Several processes that train one model, or write one file of predictions.
 *
 * The library does no networking: it is given two collective operations, as MPI and NCCL have them.
 * With a team in their parameters, these calls are collective, so every process must make the same
 * ones in the same order:
 *
 *     pgb_data_open, pgb_data_share, pgb_train, pgb_trainer_create, pgb_trainer_start,
 *     pgb_trainer_step, pgb_trainer_run, pgb_predictor_write_csv
 *
 * If one fails or is cancelled in any process, it fails in all, with one status and message. The
 * team is then spent, and each later collective call gives that failure at once. Every process ends
 * with the model and the metrics. Only process 0 touches the checkpoint and writes predictions. */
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

/* Both work in place on host memory, at most 4 MiB at a time, and are called on the thread that
 * called the library. They return 0, or else fail the call in this process alone: ending the others
 * is then the transport's job, as it is when a process dies. */
typedef struct pgb_collectives {
    size_t size;
    uint32_t rank; /* from 0 */
    uint32_t processes;
    void *context;
    /* Leaves every process with the sum or the greatest of all processes' values, one by one. */
    int (*reduce)(void *context, uint64_t *values, size_t count, pgb_reduction how);
    /* Leaves every process with the bytes of process `root`. */
    int (*broadcast)(void *context, void *bytes, size_t count, uint32_t root);
} pgb_collectives;

/* Collective. The table is copied. One thread at a time may use a team. */
PGB_API pgb_status pgb_team_create(const pgb_collectives *collectives, pgb_team **team,
                                   pgb_error *error);
PGB_API void pgb_team_free(pgb_team *team);

/* Where all processes are given the same paths, one that finds no file at any of them fails the
 * call, because a disk that is not mounted would lose rows in silence. This lets it take part with
 * no rows. */
PGB_API void pgb_team_allow_empty_hosts(pgb_team *team);

/* Give it the size of MPI_COMM_WORLD. It fails if that is 1 though the environment tells of a
 * launcher that started several, as when the launcher is another MPI's. Each process would then do
 * the whole job, and write the same files. */
PGB_API pgb_status pgb_check_launcher(uint32_t world_size, pgb_error *error);

/* The team must outlive every call on handles made from these parameters. NULL is none. Processes
 * on one host take its GPUs in turn, and divide the default budgets and threads. */
PGB_API void pgb_params_set_team(pgb_params *params, pgb_team *team);

/* Ends some work of the caller's own, whose outcome is `status` and `error`, and gives the team's.
 * A process that gives up must call it, or the others wait for ever; its failure then ends whatever
 * collective call they make next. With PGB_OK it is collective. `team` may be NULL. */
PGB_API pgb_status pgb_team_settle(pgb_team *team, pgb_status status, pgb_error *error);

/* Collective. Makes one data set of the rows that the processes have opened or packed without a
 * team, each like the same training data. Rows that several have count once, and are divided among
 * them. `own` is NULL in a process with none, and otherwise must outlive `data`. */
PGB_API pgb_status pgb_data_share(pgb_team *team, const pgb_data *own, pgb_data **data,
                                  pgb_error *error);

#ifdef __cplusplus
}
#endif

#endif
