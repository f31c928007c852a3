/* Declarations that the pageboost program's files share. The program uses only the public API. */
#ifndef PGB_CLI_H
#define PGB_CLI_H

#include <errno.h>
#include <pageboost/pageboost.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* More bits for PGB_JOB_* masks. A command accepts an option if their two masks overlap. */
enum {
    JOB_SWEEP = 1 << 16,
    JOB_ONE_RUN = 1 << 17, /* train and plan, but not sweep */
    JOB_MPI = 1 << 18,     /* commands that can run under --mpi */
};

/* Options that the program handles itself. Every other option is a library parameter. */
enum option {
    OPTION_OUT,
    OPTION_VALID,
    OPTION_REPORT,
    OPTION_PREDICTIONS,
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
    const char *value; /* the value's placeholder in the help, or NULL for a switch */
    unsigned jobs;
    const char *help;
};

extern const struct option_row OPTIONS[OPTION_COUNT];

struct list {
    const char **items;
    size_t count;
};

/* Owns allocations that close_arena frees together. A zeroed struct is an empty arena. Allocations
 * are zero-filled, and the program exits if memory runs out. */
struct arena {
    struct block *newest;
};

/* A parsed command line. */
struct call {
    const struct command *command;
    pgb_params *params;
    struct list operands;
    struct list options[OPTION_COUNT]; /* for each option, all its values in the order given */
    struct list param_names;           /* the library parameters given, such as "max_depth" */
    struct list param_values;          /* the value of each entry of `param_names` */
    struct list ignored_params;        /* the names of those given that the command does not use */
    struct list *valid_sets;           /* the paths of each --valid */
    bool wants_help;
    struct arena arena;
};

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    unsigned job;
    bool needs_output;
    size_t min_operands;
    size_t max_operands;
    pgb_status (*run)(const struct call *call, pgb_error *error);
};

/* All commands. A row whose name is NULL ends the table. */
extern const struct command COMMANDS[];

#define FAIL(error, status, ...)                                                                   \
    (snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), (status))

#define FAIL_SYSTEM(error, verb, path)                                                             \
    FAIL(error, PGB_ERROR_SYSTEM, "cannot %s %.900s: %s", verb, path, strerror(errno))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* arguments.c: parsing the command line. */

/* Parses and checks a command's arguments. The caller sets `call->command` first, and calls
 * close_call afterwards even if parsing fails. */
pgb_status parse_call(struct call *call, int count, char **arguments, pgb_error *error);
void close_call(struct call *call);

/* These return the last value given for an option or a library parameter, or NULL if none was. */
const char *option_value(const struct call *call, enum option option);
const char *param_value(const struct call *call, const char *name);

/* Whether a run holds out some of its training data, as its last validation set. */
static inline bool holds_out(const struct call *call)
{
    return param_value(call, "holdout") || param_value(call, "holdout_from");
}

/* Returns the job mask of the commands that accept `param`. */
unsigned jobs_of(const pgb_param_info *param);

/* Whether `word` is in the NULL-terminated array `words`. */
bool is_among(const char *word, const char *const *words);

/* Whether to suppress progress and notes: true under --quiet, and on every MPI rank but 0. */
bool is_quiet(const struct call *call);

/* A pgb_log_fn that prints `line` on standard error, in place of any progress bar. */
void print_note(void *context, const char *line);

/* patterns.c. Replaces each operand that is a pattern by its matches, and fills `valid_sets`. */
pgb_status expand_patterns(struct call *call, pgb_error *error);

/* paths.c: checks of the files that a command names. */

/* Whether a folder entry is skipped as input: names that start with '.' or '_' are, except for Hive
 * partition folders such as "_key=value". */
bool is_skipped_entry(const char *name);

/* Checks, before any work starts, that every input is readable and that every output can be written
 * without overwriting another of the job's files. */
pgb_status check_paths(const struct call *call, pgb_error *error);

/* Checks that `path`, where an interrupted run saves its partial model, is not one of the job's
 * other files. */
pgb_status check_partial_path(const struct call *call, const char *path, pgb_error *error);

/* Calls `visit` for the file `path`, or in name order for each data file under that folder. */
typedef pgb_status visit_fn(void *context, const char *path, const struct stat *about,
                            pgb_error *error);
pgb_status visit_files(const char *path, visit_fn *visit, void *context, pgb_error *error);

/* train.c: the parts of `train` that `plan` and `sweep` share. */

/* The training data (item 0), followed by the validation sets. */
struct datasets {
    pgb_data **items;
    size_t count;
};

pgb_source source_of(const char *const *paths, size_t count);

/* Opens the operands and each --valid set. Call close_datasets afterwards even if this fails. */
pgb_status open_datasets(const struct call *call, const pgb_params *params,
                         struct datasets *datasets, pgb_error *error);
void close_datasets(struct datasets *datasets);
pgb_status start_training(pgb_trainer *trainer, const struct datasets *datasets, pgb_error *error);
pgb_status save_model(const pgb_trainer *trainer, const char *path, pgb_error *error);

/* progress.c: progress on standard error. */

/* Allows a bar if standard error is a terminal. It appears once the job has lasted a second. */
void enable_progress_bar(void);

/* Erases the bar, if one is on the screen, until the next report of progress. */
void erase_progress(void);

/* A pgb_pack_progress_fn that draws the bar. */
void show_packing(void *context, const pgb_pack_progress *progress);

/* How one training run is shown: as a bar if that is enabled, and otherwise as plain lines. Set the
 * first three fields, and zero the rest. */
struct training_display {
    const char *title;    /* prefix of each line */
    double line_seconds;  /* minimum interval between plain lines */
    bool keeps_last_line; /* the full bar stays on the screen, however short the run */
    double printed_at_seconds;
    uint64_t first_round; /* that was reported; the rate is measured from its end */
    double first_seconds;
};

void show_training(struct training_display *display, const pgb_progress *progress);

/* main.c. After catch_stop_signals, SIGINT, SIGTERM and SIGHUP no longer kill the program. They
 * make stop_requested, a cancel callback for the library, return nonzero. */
void catch_stop_signals(void);
int stop_requested(void *context);

/* shards.c: the folder that pack writes under --mpi. */

/* Creates the folder if need be. Refuses one that holds anything but shards. */
pgb_status open_shard_folder(const char *folder, bool *is_new, pgb_error *error);
const char *shard_path(struct arena *arena, const char *folder, uint32_t rank);

/* Removes the shards that an earlier pack left: those whose `shard_set` is not `set`. */
pgb_status remove_stale_shards(const char *folder, uint64_t set, pgb_error *error);

/* mpi.c: running under --mpi. Only rank 0 prints results and writes the model. Without --mpi, the
 * single process is rank 0. */
pgb_status start_mpi(pgb_params *params, bool allows_empty_hosts, pgb_error *error);
bool is_root_rank(void);
uint32_t mpi_rank(void);

/* Collective. Joins the data of all ranks. */
pgb_status share_data(const pgb_data *own, pgb_data **all, pgb_error *error);
pgb_status allreduce_status(pgb_status status, pgb_error *error);
void finish_mpi(void);

/* Makes the ranks other than 0 print the library's notes too, each line prefixed with the rank. */
void log_on_all_ranks(pgb_params *params);

/* Prints a note if mpirun was used without --mpi, as every process then repeats the whole job. */
void note_missing_mpi_option(void);

/* help.c */
void print_manual(void);
void print_overview(FILE *to);
void print_command_help(const struct command *command);
void print_parameter_reference(void);

/* util.c: a clock, text formatting, and an arena allocator. */

/* Returns the time of a monotonic clock. */
double clock_seconds(void);

/* A string that is returned by value, so that `size_text(n).text` can be an argument to printf. */
struct short_text {
    char text[64];
};

struct short_text size_text(uint64_t bytes);

/* Returns the option for a parameter's name: "--max-depth" for "max_depth". */
struct short_text flag_text(const char *name);

/* Prints untrusted text with control bytes escaped as \xNN, so that it cannot break a line or send
 * commands to the terminal. */
void print_text(FILE *to, const char *text);

/* Prints the name of the label, or the first few names of several. */
void print_labels(FILE *stream, const pgb_data *data, const pgb_data_info *info);

/* Returns the plural suffix for `count` things: "" for 1, and otherwise "s". */
const char *plural(uint64_t count);

void *allocate(struct arena *arena, size_t count, size_t size);
__attribute__((format(printf, 2, 3))) char *format(struct arena *arena, const char *pattern, ...);
void close_arena(struct arena *arena);

/* Returns `items`, or a larger copy, with capacity for `count + 1` elements. The array must have
 * been allocated and grown only by this function. */
void *grow_array(struct arena *arena, void *items, size_t count, size_t size);

/* Builds a string through a FILE. The struct must not move between start_text and finish_text. */
struct text {
    FILE *stream;
    char *bytes;
    size_t length;
};

FILE *start_text(struct text *text);
const char *finish_text(struct text *text, struct arena *arena);

/* Entry points of the commands that are not in main.c. */
pgb_status run_pack(const struct call *call, pgb_error *error);
pgb_status run_train(const struct call *call, pgb_error *error);
pgb_status run_cv(const struct call *call, pgb_error *error);
pgb_status run_eval(const struct call *call, pgb_error *error);
pgb_status run_info(const struct call *call, pgb_error *error);
pgb_status run_verify(const struct call *call, pgb_error *error);
pgb_status run_sweep(const struct call *call, pgb_error *error);

#endif
