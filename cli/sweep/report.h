/* What a sweep tells: a table and a verdict, CSV files, and a page. */
#ifndef PGB_CLI_SWEEP_REPORT_H
#define PGB_CLI_SWEEP_REPORT_H

#include "sweep.h"

/* sweep.c. Brings the folder's tables and page up to date. */
pgb_status publish(struct sweep *sweep, pgb_error *error);

/* table.c: the settings that have runs, under a row of headings. */
struct table {
    const struct setting **settings; /* a row each; NULL for the headings */
    const char **cells;              /* column after column */
    size_t rows;
    size_t columns;
    size_t axis_columns; /* which come first */
};

extern const char TABLE_NOTE[];

struct table make_table(const struct sweep *sweep, struct arena *arena);
void print_table(const struct sweep *sweep);

/* verdict.c: the choice in a sentence, and its command for a shell. */
const char *verdict_text(const struct sweep *sweep, struct arena *arena);
const char *train_command(const struct sweep *sweep, struct arena *arena);

/* csv.c and page.c */
write_fn write_runs_csv, write_curves_csv, write_page;

#endif
