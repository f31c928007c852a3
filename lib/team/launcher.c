/* Reads from the environment whether a launcher started this process as one of several. */
#include "base/error.h"

static const struct clue {
    const char *name;
    long least; /* that means several */
} MPI_CLUES[] = {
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

static bool means_several(struct clue clue)
{
    const char *value = getenv(clue.name);
    return value && strtol(value, NULL, 10) >= clue.least;
}

/* The name of a variable that tells of several processes, or NULL. */
static const char *find_clue(void)
{
    for (size_t i = 0; i < PGB_COUNT_OF(MPI_CLUES); i++)
        if (means_several(MPI_CLUES[i]))
            return MPI_CLUES[i].name;
    /* Each task of a Slurm step may run an mpirun of its own. A batch script is not a step. */
    const struct clue step = {"SLURM_STEP_NUM_TASKS", 2};
    const bool has_own_launcher = getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMI_SIZE");
    return !has_own_launcher && means_several(step) ? step.name : NULL;
}

pgb_status pgb_check_launcher(uint32_t world_size, pgb_error *error)
{
    const char *clue = world_size == 1 ? find_clue() : NULL;
    if (!clue)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "MPI has only this process, but %s=%.20s shows that a launcher started "
                    "several, and each would do the whole job; use the mpirun of the MPI that is "
                    "loaded here, or give srun an --mpi type that suits it",
                    clue, getenv(clue));
}
