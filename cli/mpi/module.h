/* The interface of the MPI module. The program loads the module with dlopen only under --mpi, so it
 * still starts on a machine without MPI. */
#ifndef PGB_CLI_MPI_MODULE_H
#define PGB_CLI_MPI_MODULE_H

#include <pageboost/pageboost.h>

/* The module's entry points. They return no status, because a failed MPI call aborts the job. */
struct mpi_module {
    pgb_collectives (*start)(void);
    void (*finish)(void);
};

#endif
