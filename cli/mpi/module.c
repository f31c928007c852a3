/* The library's collective operations, implemented with MPI. No other file calls MPI. */
#include "module.h"

#include <mpi.h>

static int reduce(void *context, uint64_t *values, size_t count, pgb_reduction how)
{
    return MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_UINT64_T,
                         how == PGB_REDUCE_SUM ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
}

static int broadcast(void *context, void *bytes, size_t count, uint32_t root)
{
    return MPI_Bcast(bytes, (int)count, MPI_BYTE, (int)root, MPI_COMM_WORLD);
}

static int reduce_scatter(void *context, uint64_t *values, size_t count)
{
    return MPI_Reduce_scatter_block(MPI_IN_PLACE, values, (int)count, MPI_UINT64_T, MPI_SUM,
                                    MPI_COMM_WORLD);
}

/* Initialises MPI. MPI_THREAD_FUNNELED is enough, as worker threads never call MPI. */
static pgb_collectives start(void)
{
    int threading = 0;
    int rank = 0;
    int processes = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &processes);
    return (pgb_collectives){.size = sizeof(pgb_collectives),
                             .rank = (uint32_t)rank,
                             .processes = (uint32_t)processes,
                             .reduce = reduce,
                             .broadcast = broadcast,
                             .reduce_scatter = reduce_scatter};
}

/* Waits for all ranks, then finalises MPI. mpirun kills every rank once one exits with an error, so
 * without the barrier rank 0 could die before it prints the message. */
static void finish(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

PGB_API const struct mpi_module pageboost_mpi_module = {start, finish};
