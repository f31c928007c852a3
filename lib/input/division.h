/* Divides a table's files among the processes that find them. */
#ifndef PGB_INPUT_DIVISION_H
#define PGB_INPUT_DIVISION_H

#include "comm/communicator.h"
#include "input/input.h"

struct pgb_division {
    struct pgb_files found; /* every file that this process finds */
    struct pgb_files own;   /* those that it reads, in the same order; borrows their paths */
    uint64_t own_bytes;
};

/* Collective. Lists the source's files, if it has any, and chooses those that this process reads.
 * Files that several processes find, with the same path and content, are read once: each of those
 * processes gets a consecutive run of them, of about equal size. If all processes have the same
 * paths, each path need exist on only one host. `division` must be zeroed. */
pgb_status pgb_divide_files(struct pgb_division *division, struct pgb_team *comm,
                            const pgb_source *source, const struct pgb_log *log, pgb_error *error);
void pgb_division_close(struct pgb_division *division);

#endif
