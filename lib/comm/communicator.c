/* Collective operations over the caller's transport, and a check of the MPI launcher. */
#include "comm/communicator.h"

#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

/* The kinds of collective. Ranks compare the kind and size of each call to detect divergence. */
enum collective {
    SUM = PGB_REDUCE_SUM,
    MAX = PGB_REDUCE_MAX,
    REDUCE_SCATTER,
    BROADCAST,
    STATUS_ONLY,
    COLLECTIVE_KINDS,
};

enum {
    FILE_CHUNK_BYTES = 1 << 18
};

/* The payload of the status allreduce. Each member is reduced to its maximum over all ranks. */
struct status_votes {
    uint64_t failed_from_end; /* number of ranks minus the lowest failed rank; 0 if none failed */
    uint64_t any_succeeded;
    uint64_t greatest_tag;
    uint64_t least_tag_inverted;
};

static pgb_status check_transport(struct pgb_team *comm, int result, pgb_error *error)
{
    if (result == 0)
        return PGB_OK;
    comm->failure.status =
        PGB_FAIL(&comm->failure.error, PGB_ERROR_SYSTEM,
                 "process %u cannot reach the others: a collective operation returned "
                 "%d; check the network, and the other processes' messages",
                 pgb_comm_rank(comm), result);
    return pgb_report_failure(&comm->failure, error);
}

static pgb_status transport_values(struct pgb_team *comm, void *values, size_t count,
                                   pgb_reduction how, pgb_error *error)
{
    const pgb_collectives *transport = &comm->collectives;
    comm->reduced_bytes += count * sizeof(uint64_t);
    return check_transport(comm, transport->reduce(transport->context, values, count, how), error);
}

static pgb_status transport_bytes(struct pgb_team *comm, uint32_t root, void *bytes, size_t count,
                                  pgb_error *error)
{
    const pgb_collectives *transport = &comm->collectives;
    return check_transport(comm, transport->broadcast(transport->context, bytes, count, root),
                           error);
}

/* Broadcasts the error of the lowest failed rank, and returns it on every rank. The message is
 * prefixed with that rank if it is one of several processes, and not all of them failed. */
static pgb_status broadcast_failure(struct pgb_team *comm, struct status_votes votes,
                                    pgb_status own, pgb_error *error)
{
    const uint32_t failed_rank = pgb_comm_size(comm) - (uint32_t)votes.failed_from_end;
    struct pgb_failure report = {.status = own};
    if (failed_rank == pgb_comm_rank(comm))
        pgb_error_format(&report.error, "%s", error ? error->message : "failed");
    PGB_TRY(transport_bytes(comm, failed_rank, &report, sizeof report, error));
    comm->failure = report;
    if (votes.any_succeeded && !comm->is_in_process)
        pgb_error_format(&comm->failure.error, "process %u: %s", failed_rank, report.error.message);
    return pgb_report_failure(&comm->failure, error);
}

/* Allreduces each rank's status with the kind and size of its next collective. Fails on every rank
 * if any rank has failed, or if the ranks are making different calls. */
static pgb_status allreduce_status(struct pgb_team *comm, pgb_status own, enum collective kind,
                                   uint64_t count, pgb_error *error)
{
    if (comm->failure.status != PGB_OK)
        return pgb_report_failure(&comm->failure, error);
    const uint64_t tag = count * COLLECTIVE_KINDS + kind;
    struct status_votes votes = {own == PGB_OK ? 0 : pgb_comm_size(comm) - pgb_comm_rank(comm),
                                 own == PGB_OK, tag, ~tag};
    PGB_TRY(transport_values(comm, &votes, sizeof votes / sizeof(uint64_t), PGB_REDUCE_MAX, error));
    if (votes.failed_from_end > 0)
        return broadcast_failure(comm, votes, own, error);
    if (votes.greatest_tag == ~votes.least_tag_inverted)
        return PGB_OK;
    comm->failure.status =
        PGB_FAIL(&comm->failure.error, PGB_ERROR_USAGE,
                 "the processes are out of step; give them all the same command, "
                 "options and version of pageboost");
    return pgb_report_failure(&comm->failure, error);
}

pgb_status pgb_team_settle(pgb_team *comm, pgb_status status, pgb_error *error)
{
    if (pgb_is_single_rank(comm) || (comm->failure.status != PGB_OK && status != PGB_OK))
        return status;
    return allreduce_status(comm, status, STATUS_ONLY, 0, error);
}

static pgb_status reduce(struct pgb_team *comm, uint64_t *values, size_t count, pgb_reduction how,
                         pgb_error *error)
{
    const size_t chunk_values = PGB_MAX_MESSAGE_BYTES / sizeof *values;
    if (pgb_is_single_rank(comm))
        return PGB_OK;
    PGB_TRY(allreduce_status(comm, PGB_OK, (enum collective)how, count, error));
    for (size_t done = 0; done < count; done += chunk_values)
        PGB_TRY(
            transport_values(comm, values + done, pgb_min(chunk_values, count - done), how, error));
    return PGB_OK;
}

pgb_status pgb_allreduce_sum(struct pgb_team *comm, uint64_t *values, size_t count,
                             pgb_error *error)
{
    return reduce(comm, values, count, PGB_REDUCE_SUM, error);
}

pgb_status pgb_allreduce_max(struct pgb_team *comm, uint64_t *values, size_t count,
                             pgb_error *error)
{
    return reduce(comm, values, count, PGB_REDUCE_MAX, error);
}

pgb_status pgb_allreduce_min(struct pgb_team *comm, uint64_t *value, pgb_error *error)
{
    uint64_t inverted = ~*value;
    PGB_TRY(pgb_allreduce_max(comm, &inverted, 1, error));
    *value = ~inverted;
    return PGB_OK;
}

pgb_status pgb_reduce_scatter(struct pgb_team *comm, uint64_t *values, size_t count,
                              pgb_error *error)
{
    const pgb_collectives *transport = &comm->collectives;
    PGB_TRY(allreduce_status(comm, PGB_OK, REDUCE_SCATTER, count, error));
    comm->reduced_bytes += (transport->processes - 1) * count * sizeof *values;
    return check_transport(comm, transport->reduce_scatter(transport->context, values, count),
                           error);
}

pgb_status pgb_comm_all_equal(struct pgb_team *comm, uint64_t value, bool *same, pgb_error *error)
{
    uint64_t both[] = {value, ~value};
    PGB_TRY(pgb_allreduce_max(comm, both, PGB_COUNT_OF(both), error));
    *same = both[0] == ~both[1];
    return PGB_OK;
}

pgb_status pgb_allgather_in_place(struct pgb_team *comm, uint64_t *all, size_t count,
                                  pgb_error *error)
{
    for (uint32_t rank = 0; rank < pgb_comm_size(comm); rank++)
        if (rank != pgb_comm_rank(comm))
            memset(all + rank * count, 0, count * sizeof *all);
    return pgb_allreduce_sum(comm, all, pgb_comm_size(comm) * count, error);
}

pgb_status pgb_allgather(struct pgb_team *comm, uint64_t value, uint64_t *all, pgb_error *error)
{
    all[pgb_comm_rank(comm)] = value;
    return pgb_allgather_in_place(comm, all, 1, error);
}

pgb_status pgb_broadcast(struct pgb_team *comm, uint32_t root, void *bytes, size_t count,
                         pgb_error *error)
{
    if (pgb_is_single_rank(comm))
        return PGB_OK;
    PGB_TRY(allreduce_status(comm, PGB_OK, BROADCAST, count * PGB_MAX_PROCESSES + root, error));
    for (size_t done = 0; done < count; done += PGB_MAX_MESSAGE_BYTES)
        PGB_TRY(transport_bytes(comm, root, (char *)bytes + done,
                                pgb_min(PGB_MAX_MESSAGE_BYTES, count - done), error));
    return PGB_OK;
}

pgb_status pgb_broadcast_alloc(struct pgb_team *comm, uint32_t root, void **bytes, uint64_t *count,
                               pgb_error *error)
{
    PGB_TRY(pgb_broadcast(comm, root, count, sizeof *count, error));
    if (root != pgb_comm_rank(comm) && !(*bytes = calloc(pgb_max(*count, 1), 1)))
        return PGB_OUT_OF_MEMORY(error);
    return pgb_broadcast(comm, root, *bytes, *count, error);
}

pgb_status pgb_broadcast_file(struct pgb_team *comm, uint32_t root, const struct pgb_file *file,
                              uint64_t offset, uint64_t count, struct pgb_output *output,
                              pgb_error *error)
{
    char *chunk = NULL;
    pgb_status status = PGB_NEW(chunk, pgb_min(count, FILE_CHUNK_BYTES), error);
    for (uint64_t done = 0; status == PGB_OK && done < count; done += FILE_CHUNK_BYTES) {
        const size_t bytes = pgb_min(FILE_CHUNK_BYTES, count - done);
        if (root == pgb_comm_rank(comm))
            status = pgb_file_read(file, chunk, bytes, offset + done, error);
        if (status == PGB_OK)
            status = pgb_broadcast(comm, root, chunk, bytes, error);
        if (status == PGB_OK && output)
            status = pgb_output_put(output, chunk, bytes, error);
    }
    free(chunk);
    return status;
}

static pgb_status count_local_ranks(struct pgb_team *comm, pgb_error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    const uint64_t own = XXH3_64bits(host, strlen(host));
    uint64_t *hosts = NULL;
    PGB_TRY(PGB_NEW(hosts, pgb_comm_size(comm), error));
    const pgb_status status = pgb_allgather(comm, own, hosts, error);
    for (uint32_t rank = 0; rank < pgb_comm_size(comm); rank++) {
        comm->local_rank += hosts[rank] == own && rank < pgb_comm_rank(comm);
        comm->local_processes += hosts[rank] == own;
    }
    free(hosts);
    return status;
}

pgb_status pgb_team_create(const pgb_collectives *collectives, pgb_team **comm, pgb_error *error)
{
    *comm = NULL;
    struct pgb_team made = {0};
    const pgb_collectives *transport = &made.collectives;
    memcpy(&made.collectives, collectives, pgb_min(collectives->size, sizeof *collectives));
    if (!transport->reduce || !transport->broadcast || transport->rank >= transport->processes ||
        transport->processes > PGB_MAX_PROCESSES)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "give pgb_collectives its size, both operations, at most %d processes and "
                        "a rank below their number",
                        PGB_MAX_PROCESSES);
    pgb_status status = count_local_ranks(&made, error);
    if (status == PGB_OK)
        status = PGB_NEW(*comm, 1, error);
    status = pgb_team_settle(&made, status, error);
    if (status == PGB_OK && *comm) {
        **comm = made;
    } else {
        free(*comm);
        *comm = NULL;
    }
    return status;
}

void pgb_team_allow_empty_hosts(pgb_team *comm)
{
    comm->allows_empty_hosts = true;
}

void pgb_team_free(pgb_team *comm)
{
    free(comm);
}

/* Environment variables by which MPI launchers reveal that they started several processes. */
static const struct launcher_variable {
    const char *name;
    long min_value; /* the smallest value that implies several processes */
} LAUNCHER_VARIABLES[] = {
    {"OMPI_COMM_WORLD_SIZE", 2}, /* Open MPI */
    {"PMI_SIZE", 2},             /* MPICH, Intel MPI, and Slurm's PMI-2 */
    {"MV2_COMM_WORLD_SIZE", 2},  /* MVAPICH */
    {"PALS_LOCAL_SIZE", 2},      /* HPE Cray */
    {"JSM_NAMESPACE_SIZE", 2},   /* IBM's jsrun */
    /* Some launchers give only the rank. */
    {"PMIX_RANK", 1},
    {"PMI_RANK", 1},
    {"PALS_RANKID", 1},
};

static bool implies_several(struct launcher_variable variable)
{
    const char *value = getenv(variable.name);
    return value && strtol(value, NULL, 10) >= variable.min_value;
}

/* Returns the name of an environment variable that implies several processes, or NULL. */
static const char *find_launcher_variable(void)
{
    for (size_t i = 0; i < PGB_COUNT_OF(LAUNCHER_VARIABLES); i++)
        if (implies_several(LAUNCHER_VARIABLES[i]))
            return LAUNCHER_VARIABLES[i].name;
    /* A Slurm task may run its own mpirun, whose variables then take priority over Slurm's. */
    const struct launcher_variable step = {"SLURM_STEP_NUM_TASKS", 2};
    const bool has_own_launcher = getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMI_SIZE");
    return !has_own_launcher && implies_several(step) ? step.name : NULL;
}

pgb_status pgb_check_launcher(uint32_t world_size, pgb_error *error)
{
    const char *variable = world_size == 1 ? find_launcher_variable() : NULL;
    if (!variable)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "MPI has only this process, but %s=%.20s shows that a launcher started "
                    "several, and each would do the whole job; use the mpirun of the MPI that is "
                    "loaded here, or give srun an --mpi type that suits it",
                    variable, getenv(variable));
}
