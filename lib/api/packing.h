/* Packs the tables of a source, for the calls that write a page file or open a data set. */
#ifndef PGB_API_PACKING_H
#define PGB_API_PACKING_H

#include "input/division.h"
#include "pagefile/shards.h"

struct pgb_table_job {
    const pgb_params *params;
    const pgb_source *source;
    const pgb_data *like; /* may be NULL */
    /* The processes that pack the table together, each its own files or stream; or NULL. */
    struct pgb_team *comm;
    const struct pgb_files *files; /* those of `source` that this process reads */
    bool may_be_empty;             /* without a team: having no rows is no error */
};

/* Packs the rows into a scratch file, which becomes `data->pagefile`. */
pgb_status pgb_pack_to_scratch(const struct pgb_table_job *given, pgb_data *data, pgb_error *error);

#endif
