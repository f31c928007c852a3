/* The only code that knows MPI is a module, which the program loads for --mpi and not otherwise. So
 * it starts where MPI is not installed. */
#ifndef PGB_CLI_MPI_MODULE_H
#define PGB_CLI_MPI_MODULE_H

#include <pageboost/pageboost.h>

/* MPI ends the whole job, with its own message, if any of its calls fails. */
struct mpi_module {
    pgb_collectives (*start)(void);
    void (*finish)(void);
};

#endif
