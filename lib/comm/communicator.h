/* The communicator: collective operations among a job's processes. NULL means a single process.
 *
 * Every collective starts with a fixed-size status allreduce. A failed process joins the next one,
 * whichever collective it belongs to, so the others get its error and do not hang. */
#ifndef PGB_COMM_COMMUNICATOR_H
#define PGB_COMM_COMMUNICATOR_H

#include "base/output.h"

enum {
    PGB_MAX_PROCESSES = 1 << 16,
    PGB_MAX_MESSAGE_BYTES = 4 << 20,
};

struct pgb_team {
    pgb_collectives collectives;
    uint32_t local_rank; /* rank among the processes on this host */
    uint32_t local_processes;
    bool allows_empty_hosts;
    bool is_in_process;         /* the ranks are threads of this process, each with a device */
    uint64_t reduced_bytes;     /* that this rank has given to others to sum, including statuses */
    struct pgb_failure failure; /* the first failure that all ranks have been told of */
};

static inline uint32_t pgb_comm_rank(const struct pgb_team *comm)
{
    return comm ? comm->collectives.rank : 0;
}

static inline uint32_t pgb_comm_size(const struct pgb_team *comm)
{
    return comm ? comm->collectives.processes : 1;
}

static inline bool pgb_is_single_rank(const struct pgb_team *comm)
{
    return pgb_comm_size(comm) == 1;
}

/* Each replaces `values`, element by element, with the sum, maximum or minimum over all ranks. */
pgb_status pgb_allreduce_sum(struct pgb_team *comm, uint64_t *values, size_t count,
                             pgb_error *error);
pgb_status pgb_allreduce_max(struct pgb_team *comm, uint64_t *values, size_t count,
                             pgb_error *error);
pgb_status pgb_allreduce_min(struct pgb_team *comm, uint64_t *value, pgb_error *error);

/* `values` has a block of `count` values for each rank, and at most PGB_MAX_MESSAGE_BYTES in all.
 * Leaves the sum of the blocks for this rank in the first. The transport must have the operation.
 */
pgb_status pgb_reduce_scatter(struct pgb_team *comm, uint64_t *values, size_t count,
                              pgb_error *error);

/* Sets `*same` to whether all ranks passed the same `value`. */
pgb_status pgb_comm_all_equal(struct pgb_team *comm, uint64_t value, bool *same, pgb_error *error);

/* `all` has `count` values for each rank, of which this rank has set its own. Fills in the rest. */
pgb_status pgb_allgather_in_place(struct pgb_team *comm, uint64_t *all, size_t count,
                                  pgb_error *error);

/* Fills `all` with every rank's `value`, indexed by rank. */
pgb_status pgb_allgather(struct pgb_team *comm, uint64_t value, uint64_t *all, pgb_error *error);

/* Copies `bytes` from rank `root` to all other ranks. Every rank must pass the same `count`. */
pgb_status pgb_broadcast(struct pgb_team *comm, uint32_t root, void *bytes, size_t count,
                         pgb_error *error);

/* Broadcasts a buffer whose size only `root` knows. The other ranks get the size in `*count` and a
 * new heap buffer in `*bytes`, which they must free even after a failure. */
pgb_status pgb_broadcast_alloc(struct pgb_team *comm, uint32_t root, void **bytes, uint64_t *count,
                               pgb_error *error);

/* Broadcasts `count` bytes of `root`'s `file`, from `offset`. Each rank that passes an `output`
 * appends the bytes to it. */
pgb_status pgb_broadcast_file(struct pgb_team *comm, uint32_t root, const struct pgb_file *file,
                              uint64_t offset, uint64_t count, struct pgb_output *output,
                              pgb_error *error);

#endif
