/* The pageboost command: a thin front end to the public API. */
#ifndef PGB_CLI_H
#define PGB_CLI_H

#include <pageboost/pageboost.h>
#include <stdbool.h>
#include <stdio.h>

/* Options that are the command line's own, not the library's parameters. */
enum option {
    OPTION_OUT,
    OPTION_VALID,
    OPTION_REPORT,
    OPTION_JSON,
    OPTION_TREE,
    OPTION_QUIET,
    OPTION_COUNT,
};

struct option_row {
    const char *name;
    const char *value; /* its placeholder, or NULL for a switch */
    unsigned jobs;
    const char *help;
};

extern const struct option_row OPTIONS[OPTION_COUNT];

struct list {
    const char **items;
    size_t count;
};

struct call {
    const struct command *command;
    pgb_params *params;
    struct list operands;
    struct list options[OPTION_COUNT]; /* every value given, in order */
    struct list param_names;           /* of the parameters given, as the library spells them */
    const char *like;
    const char *earlier_model;
    bool wants_help;
};

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    unsigned job;
    bool needs_output;
    size_t least_operands;
    size_t most_operands;
    pgb_status (*run)(const struct call *call, pgb_error *error);
};

/* Ended by a row with no name. */
extern const struct command COMMANDS[];

#define FAIL(error, status, ...)                                                                   \
    (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), (status))

/* arguments.c. `call` starts with only its command, and is closed whatever happens. */
pgb_status parse_call(struct call *call, int count, char **arguments, pgb_error *error);
void close_call(struct call *call);

/* The option's last value, or NULL. */
const char *option_value(const struct call *call, enum option option);

/* help.c */
void print_overview(FILE *to);
void print_command_help(const struct command *command);
void print_parameter_reference(void);

/* info.c. The text is returned by value, so that `size_text(n).text` can be an argument to printf.
 */
struct size_text {
    char text[32];
};

struct size_text size_text(uint64_t bytes);
pgb_status run_info(const struct call *call, pgb_error *error);

/* progress.c: a bar on a terminal, and otherwise a line a round. */
struct progress_display {
    bool is_terminal;
    bool drawn;
    double drawn_at_seconds;
};

struct progress_display start_progress(void);
void show_progress(struct progress_display *display, const pgb_progress *progress);
void end_progress(const struct progress_display *display);
void show_kept_round(const pgb_progress *progress);

#endif
