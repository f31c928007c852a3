/* Predictions as CSV: csv.c prints them, and team.c brings several processes' together. */
#ifndef PGB_PREDICT_PRINTER_H
#define PGB_PREDICT_PRINTER_H

#include "base/number.h"
#include "predict/predictor.h"

enum {
    PGB_PRINTED_NUMBERS = 1 << 14
};

enum pgb_cell_role {
    PGB_ID_CELL,
    PGB_LABEL_CELL,
    PGB_HEADING_CELL,
    PGB_CELL_ROLES,
};

struct pgb_printer {
    const struct pgb_predictor *predictor;
    struct pgb_output *output; /* NULL in a process that writes nothing */
    char *id_name;             /* NULL if there is no such column */
    bool needs_heading;
    uint64_t escaped[PGB_CELL_ROLES]; /* cells that were given an apostrophe */
    char text[PGB_PRINTED_NUMBERS * (PGB_FLOAT_CHARS + 1)];
};

/* If it is still needed. It waits for the first rows, so that a file that is refused prints
 * nothing. */
pgb_status pgb_print_heading(struct pgb_printer *printer, pgb_error *error);
pgb_status pgb_print_rows(struct pgb_printer *printer, const struct pgb_params *params,
                          const pgb_source *source, struct pgb_page_range pages, pgb_error *error);

/* Collective. Prints the heading, and the rows of all processes. */
pgb_status pgb_print_together(struct pgb_printer *printer, const struct pgb_params *params,
                              const pgb_source *source, pgb_error *error);

#endif
