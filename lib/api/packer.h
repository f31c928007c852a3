/* A packer, which packer.c makes and push.c fills. */
#ifndef PGB_API_PACKER_H
#define PGB_API_PACKER_H

#include "binning/pack.h"
#include "input/groups.h"
#include "input/totals.h"

enum {
    PGB_GROUPED_ROWS = 1 << 15
};

struct pgb_packer {
    struct pgb_params params;
    struct pgb_output output;   /* closed if the pages go to scratch */
    pgb_data *loaded_like;      /* what the parameters name */
    struct pgb_columns columns; /* until the first rows complete them */
    pgb_data *data;             /* until it is handed over */
    struct pgb_packing packing;
    bool ended;    /* by finishing, or by a failure */
    bool finished; /* and the data is still here */

    struct pgb_totals totals;
    struct pgb_group_ids group_ids;
    bool starts_group[PGB_GROUPED_ROWS];
};

/* Also gives the system back what malloc would keep of it, which would lie outside the budget of
 * the training that follows. */
void pgb_end_packing(struct pgb_packing *packing);

/* Refuses a name that cannot go into a model. `kind` and `number` say whose it is: "class", 2. */
pgb_status pgb_check_name(const char *name, const char *kind, size_t number, pgb_error *error);

/* There is at least one row. */
pgb_status pgb_packer_add(struct pgb_packer *packer, const pgb_row_batch *rows, pgb_error *error);

/* Refuses what only the whole table shows: a query that came back, or a last row that is a total.
 */
pgb_status pgb_packer_check_rows(struct pgb_packer *packer, pgb_error *error);

#endif
