/* Reads a kept column of a data set in row order, through all its files, and parses the cells. */
#ifndef PGB_VIEW_KEPT_CELLS_H
#define PGB_VIEW_KEPT_CELLS_H

#include "input/cell.h"
#include "pagefile/pagefile.h"

/* Returns the kept column that `name` names in the data set's first file, or NULL. */
const struct pgb_column *pgb_find_kept(const struct pgb_pagefile *data, const char *name);

struct pgb_kept_cells {
    const struct pgb_pagefile *data;
    const struct pgb_params *params;
    const char *name;
    const char *option; /* the parameter that names the column, for messages */
    size_t next_file;
    struct pgb_kept_reader reader;
    struct pgb_notation notation;
    struct pgb_date_format dates;
    struct pgb_record record; /* the file and row of the latest cell */
    struct pgb_cell_ref cell; /* the latest; a null is empty */
};

/* Call pgb_kept_cells_close even if this fails. The strings must outlive `cells`. */
pgb_status pgb_kept_cells_open(struct pgb_kept_cells *cells, const struct pgb_pagefile *data,
                               const struct pgb_params *params, const char *option,
                               const char *name, pgb_error *error);
void pgb_kept_cells_close(struct pgb_kept_cells *cells);

/* Moves `cells->cell` to the next row. The data must have one. */
pgb_status pgb_next_kept_cell(struct pgb_kept_cells *cells, pgb_error *error);

/* Parses the latest cell as a reader of its table would. A Boolean is a number, and so is a date or
 * duration, which sets `*is_time`. The value is NaN unless the cell is a number. */
enum pgb_cell_kind pgb_parse_kept_cell(struct pgb_kept_cells *cells, double *value, bool *is_time);

/* Call this after the last row. Fails if the numbers leave the decimal mark in doubt. */
pgb_status pgb_kept_cells_finish(struct pgb_kept_cells *cells, pgb_error *error);

#endif
