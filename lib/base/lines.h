/* Writing a text file a line at a time. The first failure sticks, and pgb_lines_finish reports it.
 */
#ifndef PGB_BASE_LINES_H
#define PGB_BASE_LINES_H

#include <string.h>

#include "base/output.h"

struct pgb_lines {
    struct pgb_output output;
    pgb_status status;
    pgb_error *error;
};

/* pgb_lines_finish must follow, whatever happens. A NULL `path` is standard output. */
static inline void pgb_lines_start(struct pgb_lines *lines, const char *path, pgb_error *error)
{
    *lines = (struct pgb_lines){.error = error};
    lines->status = pgb_output_open(&lines->output, path, error);
}

/* A pgb_log_fn, whose context is the pgb_lines. */
static inline void pgb_lines_put(void *context, const char *line)
{
    struct pgb_lines *lines = context;
    if (lines->status == PGB_OK)
        lines->status = pgb_output_put(&lines->output, line, strlen(line), lines->error);
    if (lines->status == PGB_OK)
        lines->status = pgb_output_put(&lines->output, "\n", 1, lines->error);
}

static inline pgb_status pgb_lines_finish(struct pgb_lines *lines)
{
    if (lines->status == PGB_OK)
        lines->status = pgb_output_commit(&lines->output, lines->error);
    pgb_output_close(&lines->output);
    return lines->status;
}

#endif
