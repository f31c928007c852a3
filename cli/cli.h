/* The pageboost command: a thin front end to the public API. */
#ifndef PGB_CLI_H
#define PGB_CLI_H

#include <errno.h>
#include <pageboost/pageboost.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Beside the library's PGB_JOB_* bits, for options that only some commands of a job take. */
enum {
    JOB_SWEEP = 1 << 16,
    JOB_ONE_RUN = 1 << 17,
    JOB_TEAM = 1 << 18,
};

/* Options that are the command line's own, not the library's parameters. */
enum option {
    OPTION_OUT,
    OPTION_VALID,
    OPTION_REPORT,
    OPTION_JSON,
    OPTION_TREE,
    OPTION_SEEDS,
    OPTION_TOLERANCE,
    OPTION_MPI,
    OPTION_ALLOW_EMPTY_HOSTS,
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
    struct list param_values;          /* in step with the names */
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

#define FAIL_SYSTEM(error, verb, path)                                                             \
    FAIL(error, PGB_ERROR_SYSTEM, "cannot %s %.900s: %s", verb, path, strerror(errno))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* arguments.c. `call` starts with only its command, and is closed whatever happens. */
pgb_status parse_call(struct call *call, int count, char **arguments, pgb_error *error);
void close_call(struct call *call);

/* The last value that was given, or NULL. */
const char *option_value(const struct call *call, enum option option);
const char *param_value(const struct call *call, const char *name);

/* The jobs whose commands take a parameter. */
unsigned jobs_of(const pgb_param_info *param);

/* `words` ends with NULL. */
bool is_among(const char *word, const char *const *words);

/* Under --quiet, and in all processes of a team but one. */
bool is_quiet(const struct call *call);

/* The log of a command that is not quiet. */
void print_note(void *context, const char *line);

/* paths.c. Before any work: every input can be read, and every output written without harm. */
pgb_status check_paths(const struct call *call, pgb_error *error);

/* Refuses a job that has another use for the file that a stopped run would write. */
pgb_status check_partial_path(const struct call *call, const char *path, pgb_error *error);

/* Visits a file, or the files that a folder holds as an input, in the order of their names. */
typedef pgb_status visit_fn(void *context, const char *path, const struct stat *about,
                            pgb_error *error);
pgb_status visit_files(const char *path, visit_fn *visit, void *context, pgb_error *error);

/* sets.c: the training data, and then the validation sets. They are closed whatever happens. */
struct sets {
    pgb_data **items;
    size_t count;
};

pgb_source source_of(const char *const *paths, size_t count);
pgb_status open_sets(const struct call *call, const pgb_params *params, struct sets *sets,
                     pgb_error *error);
void close_sets(struct sets *sets);
pgb_status start_training(pgb_trainer *trainer, const struct sets *sets, pgb_error *error);

/* signals.c. Once they are caught, the signals that ask for a stop only make the cancel function
 * answer yes. The program dies of them last of all, so that its shell knows. */
void prepare_signals(void);
void catch_stop_signals(void);
int was_told_to_stop(void *context);
void die_of_caught_signal(void);

/* team.c. Without --mpi, the program is a team of one. Only the process that speaks for the team
 * prints or writes anything. */
pgb_status join_team(pgb_params *params, bool allows_empty_hosts, pgb_error *error);
bool speaks_for_team(void);
pgb_status settle_with_team(pgb_status status, pgb_error *error);
void leave_team(void);

/* From now on, the others print their notes too, each under its rank. */
void let_all_speak(pgb_params *params);

/* Without --mpi, every process that a launcher started does the whole job. */
void note_launcher(void);

/* help.c and manual.c */
extern const char DATA_HELP[];

/* What the parameter's option accepts, in words. */
const char *accepted_values(const pgb_param_info *param);

/* The names of those that take an option of these jobs. */
void print_commands(unsigned jobs);
void print_manual(void);
void print_overview(FILE *to);
void print_command_help(const struct command *command);
void print_parameter_reference(void);

/* text.c. The text is returned by value, so that `size_text(n).text` can be an argument to printf.
 */
struct short_text {
    char text[64];
};

struct short_text size_text(uint64_t bytes);

/* A parameter's option: "--max-depth" for "max_depth". */
struct short_text flag_text(const char *name);

/* A file's text must not break a line or steer a terminal, so control bytes are written as \xNN. */
void print_text(FILE *to, const char *text);

/* "s", unless the count is 1. */
const char *plural(uint64_t count);

/* The commands that have files of their own. */
pgb_status run_pack(const struct call *call, pgb_error *error);
pgb_status run_train(const struct call *call, pgb_error *error);
pgb_status run_info(const struct call *call, pgb_error *error);
pgb_status run_verify(const struct call *call, pgb_error *error);
pgb_status run_sweep(const struct call *call, pgb_error *error);

/* progress.c: a bar on a terminal, and otherwise a line a round. */
struct progress_display {
    const char *title;   /* what each line starts with */
    double line_seconds; /* the least time between lines */
    bool is_terminal;
    bool drawn;
    double shown_at_seconds;
};

struct progress_display start_progress(const char *title, double line_seconds);
void show_progress(struct progress_display *display, const pgb_progress *progress);
void end_progress(const struct progress_display *display);
void erase_progress(const struct progress_display *display);
void show_kept_round(const pgb_progress *progress);

#endif
