/* Reads a table's files again, in place of spooling values that do not fit in memory. */
#ifndef PGB_INGEST_REREAD_H
#define PGB_INGEST_REREAD_H

#include "ingest/pack.h"

struct pgb_rereader {
    struct pgb_packing *packing;
    const struct pgb_input *input; /* of the first reading */
    const pgb_source *source;
    const struct pgb_files *files;
    uint64_t stamps; /* a hash of the files' names, sizes and times, from before that reading */
};

/* Reads the source for the first time, and lets the packing read it again if its format allows
 * that. The first four members must be set, and the rereader must outlive the packing's steps. */
pgb_status pgb_rereader_start(struct pgb_rereader *rereader, pgb_error *error);

#endif
