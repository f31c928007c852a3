/* Support for --mpi: loads the MPI module, and connects the processes that mpirun started. */
#include <dlfcn.h>
#include <stdlib.h>

#include "cli.h"
#include "mpi/module.h"

static const struct mpi_module *mpi;
static pgb_team *team;
static uint32_t own_rank;

static pgb_status load_module(pgb_error *error)
{
    if (!*MPI_MODULE)
        return FAIL(error, PGB_ERROR_USAGE,
                    "this build has no MPI; build pageboost with ./dev build -Dmpi=enabled, or "
                    "give the Python package an mpi4py communicator");
    /* RTLD_GLOBAL is needed because Open MPI's plug-ins resolve libmpi's symbols globally. */
    void *handle = dlopen(MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
    mpi = handle ? dlsym(handle, "pageboost_mpi_module") : NULL;
    if (!mpi)
        return FAIL(error, PGB_ERROR_SYSTEM,
                    "--mpi cannot load %s; install the MPI that pageboost was built with, or leave "
                    "--mpi out",
                    dlerror());
    return PGB_OK;
}

pgb_status start_mpi(pgb_params *params, bool allows_empty_hosts, pgb_error *error)
{
    pgb_status status = load_module(error);
    if (status != PGB_OK)
        return status;
    const pgb_collectives collectives = mpi->start();
    own_rank = collectives.rank;
    status = pgb_check_launcher(collectives.processes, error);
    if (status == PGB_OK)
        status = pgb_team_create(&collectives, &team, error);
    if (status == PGB_OK && allows_empty_hosts)
        pgb_team_allow_empty_hosts(team);
    pgb_params_set_team(params, team);
    return status;
}

uint32_t mpi_rank(void)
{
    return own_rank;
}

pgb_status share_data(const pgb_data *own, pgb_data **all, pgb_error *error)
{
    return pgb_data_share(team, own, all, error);
}

bool is_root_rank(void)
{
    return own_rank == 0;
}

static void print_rank_note(void *context, const char *line)
{
    fprintf(stderr, "process %u: %s\n", own_rank, line);
}

void log_on_all_ranks(pgb_params *params)
{
    if (!is_root_rank())
        pgb_params_set_log(params, print_rank_note, NULL);
}

void note_missing_mpi_option(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!team && rank && strcmp(rank, "1") == 0)
        print_note(
            NULL,
            "each process that mpirun started is doing the whole job; pass --mpi to divide it");
}

pgb_status allreduce_status(pgb_status status, pgb_error *error)
{
    return pgb_team_settle(team, status, error);
}

void finish_mpi(void)
{
    pgb_team_free(team);
    if (mpi)
        mpi->finish();
}
