/* Parses a command's arguments into operands, the program's own options and library parameters. */
#include <stdlib.h>

#include "cli.h"

enum {
    EVERY_JOB = PGB_JOB_SYNTH | PGB_JOB_PACK | PGB_JOB_TRAIN | PGB_JOB_PREDICT | PGB_JOB_EVAL
};

const struct option_row OPTIONS[OPTION_COUNT] = {
    [OPTION_OUT] = {"-o", "PATH", EVERY_JOB, "Where to write. A file appears whole or not at all."},
    [OPTION_VALID] = {"--valid", "DATA", JOB_ONE_RUN | JOB_SWEEP,
                      "A file, a folder or a quoted pattern to score after each round. May be "
                      "given more than once."},
    [OPTION_REPORT] = {"--report", "FILE", JOB_ONE_RUN,
                       "Write the run's memory, traffic, times and metrics as JSON."},
    [OPTION_PREDICTIONS] = {"--predictions", "FILE", PGB_JOB_CV,
                            "Write each row's prediction by the model that held it out, as predict "
                            "would."},
    [OPTION_JSON] = {"--json", NULL, PGB_JOB_PLAN, "Print the plan as JSON."},
    [OPTION_TREE] = {"--tree", "N", PGB_JOB_INFO, "Print the model's tree N, counted from 0."},
    [OPTION_SEEDS] = {"--seeds", "N", JOB_SWEEP,
                      "Run each setting with N seeds, counting up from --seed. Unset: 1."},
    [OPTION_TOLERANCE] = {"--tolerance", "SHARE", JOB_SWEEP,
                          "How much worse than the baseline's the chosen setting's metric may be, "
                          "as 0.5% or 0.005. Unset: 1%."},
    [OPTION_MPI] =
        {"--mpi", NULL, JOB_MPI,
         "Divide the work among the processes that mpirun started. The budgets are each one's."},
    [OPTION_ALLOW_EMPTY_HOSTS] =
        {"--allow-empty-hosts", NULL, JOB_MPI,
         "With --mpi, go on though a host finds no file at any path of a data set."},
    [OPTION_QUIET] = {"--quiet", NULL, EVERY_JOB,
                      "Print nothing but results, warnings and errors."},
};

const char *option_value(const struct call *call, enum option option)
{
    const struct list *values = &call->options[option];
    return values->count ? values->items[values->count - 1] : NULL;
}

const char *param_value(const struct call *call, const char *name)
{
    for (size_t i = call->param_names.count; i-- > 0;)
        if (strcmp(call->param_names.items[i], name) == 0)
            return call->param_values.items[i];
    return NULL;
}

static void append(struct list *list, const char *item)
{
    list->items[list->count++] = item;
}

bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

unsigned jobs_of(const pgb_param_info *param)
{
    /* A sweep resumes from its folder of finished runs, so it takes no checkpoint options. */
    static const char *const own[] = {"checkpoint", "checkpoint_interval", "resume", NULL};
    return is_among(param->name, own) ? JOB_ONE_RUN : param->jobs;
}

/* Adds `value` to the list that the parameter `name` has already. */
static pgb_status join_lists(struct call *call, const char *name, const char *value,
                             pgb_error *error)
{
    size_t i = 0;
    while (strcmp(call->param_names.items[i], name) != 0)
        i++;
    const char **list = &call->param_values.items[i];
    *list = format(&call->arena, "%s,%s", *list, value);
    return pgb_params_set(call->params, name, *list, error);
}

/* Checks the value of a parameter that the command does not use, and keeps only its name. */
static pgb_status ignore_param(struct call *call, const char *name, const char *value,
                               pgb_error *error)
{
    pgb_params *unused = NULL;
    pgb_status status = pgb_params_create(&unused, error);
    if (status == PGB_OK)
        status = pgb_params_set(unused, name, value, error);
    pgb_params_free(unused);
    append(&call->ignored_params, name);
    return status;
}

/* Records a library parameter. If it is repeated, lists whose items stand alone are joined, and
 * other lists and columns are refused. Anything else overrides its earlier value, so that a
 * script's defaults can come first; warn_of_overrides says so. */
static pgb_status set_param(struct call *call, const char *option, const pgb_param_info *param,
                            const char *value, pgb_error *error)
{
    static const char *const joined[] = {"categorical", "drop",    "eval_metric", "id",
                                         "keep",        "missing", NULL};
    static const char *const lists[] = {"base_margin",
                                        "eta_schedule",
                                        "feature_weights",
                                        "interaction_constraints",
                                        "monotone_constraints",
                                        "quantile_alpha",
                                        "quantiles",
                                        "expectile_alpha",
                                        NULL};
    static const char *const columns[] = {
        "group", "holdout_by", "holdout_from", "label", "label_upper_bound", "weight", NULL};
    const char *name = param->name;
    const char *earlier = param_value(call, name);
    const bool swept = param->is_scalar && call->command->job & JOB_SWEEP;
    if (!(jobs_of(param) & call->command->job))
        return ignore_param(call, name, value, error);
    if (earlier && is_among(name, joined))
        return join_lists(call, name, value, error);
    if (earlier && (swept || is_among(name, lists)))
        return FAIL(error, PGB_ERROR_USAGE, "%s is given twice; give one list, separated by commas",
                    option);
    if (earlier && is_among(name, columns) && strcmp(earlier, value) != 0)
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s is given twice, as '%.300s' and as '%.300s'; it takes one column", option,
                    earlier, value);
    append(&call->param_names, name);
    append(&call->param_values, value);
    if (strcmp(name, "output") == 0 && strpbrk(value, "./"))
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s says what to predict; name the file to write with -o", option);
    /* In a sweep the value is a list. read_list splits it later, and checks each item. */
    return swept ? PGB_OK : pgb_params_set(call->params, name, value, error);
}

/* Records a Boolean parameter, whose value can only follow '='. The `next` argument is left as an
 * operand, but "--flag false" is refused because it would silently set the flag to true. */
static pgb_status set_switch(struct call *call, const char *option, const pgb_param_info *param,
                             const char *value, const char *next, pgb_error *error)
{
    static const char *const answers[] = {"true", "false", "True", "False", "yes",
                                          "no",   "1",     "0",    NULL};
    if (!value && next && is_among(next, answers))
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s stands alone, or takes its value after '='; give %s=%s", option, option,
                    next);
    return set_param(call, option, param, value ? value : "true", error);
}

/* Parses the option at `*cursor`. Its value follows '=' or is the next argument, in which case
 * `*cursor` is advanced past the option's name. */
static pgb_status parse_option(struct call *call, char ***cursor, pgb_error *error)
{
    char *name = **cursor;
    char *value = strchr(name, '=');
    if (value)
        *value++ = '\0';
    enum option own = 0;
    while (own < OPTION_COUNT && strcmp(OPTIONS[own].name, name) != 0)
        own++;
    pgb_param_info param = {.size = sizeof param};
    const char *param_name = name + strspn(name, "-");
    if (own == OPTION_COUNT && pgb_param_find(param_name, &param, error) != PGB_OK)
        return PGB_ERROR_USAGE;
    /* Any command takes training's parameters, so that a script can share one list of options. */
    const unsigned jobs = own < OPTION_COUNT ? OPTIONS[own].jobs : jobs_of(&param);
    if (!(jobs & call->command->job) && (own < OPTION_COUNT || !(jobs & PGB_JOB_TRAIN)))
        return FAIL(error, PGB_ERROR_USAGE, "%s has no effect on '%s'; %s", name,
                    call->command->name,
                    call->command->needs_output && strcmp(name, "--output") == 0
                        ? "name the file to write with -o"
                        : "leave it out");

    if (own < OPTION_COUNT && !OPTIONS[own].value) {
        append(&call->options[own], name);
        return value ? FAIL(error, PGB_ERROR_USAGE, "%s takes no value", name) : PGB_OK;
    }
    if (param.is_switch)
        return set_switch(call, name, &param, value, (*cursor)[1], error);
    if (!value)
        value = *++*cursor;
    if (!value || strncmp(value, "--", 2) == 0)
        return FAIL(error, PGB_ERROR_USAGE, "%s needs a value after it", name);
    if (own == OPTION_COUNT)
        return set_param(call, name, &param, value, error);
    append(&call->options[own], value);
    /* The shell expands "--valid test-*.csv" to several names, and all but the first would silently
     * become training data. */
    const char *next = (*cursor)[1];
    if (own == OPTION_VALID && call->operands.count > 0 && next && next[0] != '-')
        return FAIL(error, PGB_ERROR_USAGE,
                    "--valid takes one file or folder, and '%s' follows it; quote a pattern, give "
                    "that its own --valid, or "
                    "move it beside the training data",
                    next);
    return PGB_OK;
}

static pgb_status check_call(const struct call *call, pgb_error *error)
{
    const struct command *command = call->command;
    const size_t operands = call->operands.count;
    if (operands > command->max_operands)
        return FAIL(error, PGB_ERROR_USAGE, "did not expect '%s'; usage: pageboost %s %s",
                    call->operands.items[command->max_operands], command->name, command->usage);
    if (operands < command->min_operands ||
        (command->needs_output && !option_value(call, OPTION_OUT)))
        return FAIL(error, PGB_ERROR_USAGE, "%s is missing; usage: pageboost %s %s",
                    operands < command->min_operands ? "an input" : "-o", command->name,
                    command->usage);
    if (option_value(call, OPTION_ALLOW_EMPTY_HOSTS) && !option_value(call, OPTION_MPI))
        return FAIL(error, PGB_ERROR_USAGE,
                    "--allow-empty-hosts cannot take effect without --mpi; leave it out");
    return check_paths(call, error);
}

bool is_quiet(const struct call *call)
{
    const char *verbosity = param_value(call, "verbosity");
    return option_value(call, OPTION_QUIET) || !is_root_rank() ||
           (verbosity && is_among(verbosity, (const char *const[]){"0", "1", NULL}));
}

void print_note(void *context, const char *line)
{
    erase_progress();
    fprintf(stderr, "%s\n", line);
}

static void print_warning(void *context, const char *line)
{
    fprintf(stderr, "warning: %s\n", line);
}

static void warn_if_overridden(const char *option, const char *value, const char *last)
{
    if (is_root_rank() && strcmp(value, last) != 0)
        fprintf(stderr, "warning: %s is given twice; %s overrides %s\n", option, last, value);
}

static void warn_of_overrides(const struct call *call)
{
    for (size_t i = 0; i < call->param_names.count; i++) {
        const char *name = call->param_names.items[i];
        warn_if_overridden(flag_text(name).text, call->param_values.items[i],
                           param_value(call, name));
    }
    for (enum option option = 0; option < OPTION_COUNT; option++)
        for (size_t i = 0; option != OPTION_VALID && i < call->options[option].count; i++)
            warn_if_overridden(OPTIONS[option].name, call->options[option].items[i],
                               option_value(call, option));
}

static void warn_of_unused_params(const struct call *call)
{
    for (size_t i = 0; i < call->ignored_params.count; i++)
        fprintf(stderr, "warning: %s has no effect on '%s'\n",
                flag_text(call->ignored_params.items[i]).text, call->command->name);
    /* The library is silent in this case, because its callers may reuse the parameters to predict.
     */
    if (call->command->job & PGB_JOB_TRAIN && !option_value(call, OPTION_VALID) &&
        param_value(call, "unseen_categories"))
        fputs("warning: --unseen-categories has no effect without a --valid set\n", stderr);
}

pgb_status parse_call(struct call *call, int count, char **arguments, pgb_error *error)
{
    /* Each list has room for every argument. */
    const size_t room = (size_t)count + 1;
    call->operands.items = allocate(&call->arena, room, sizeof(char *));
    for (size_t option = 0; option < OPTION_COUNT; option++)
        call->options[option].items = allocate(&call->arena, room, sizeof(char *));
    call->param_names.items = allocate(&call->arena, room, sizeof(char *));
    call->param_values.items = allocate(&call->arena, room, sizeof(char *));
    call->ignored_params.items = allocate(&call->arena, room, sizeof(char *));

    pgb_status status = pgb_params_create(&call->params, error);
    bool options_ended = false;
    for (char **cursor = arguments; status == PGB_OK && *cursor; cursor++) {
        const char *argument = *cursor;
        if (options_ended || argument[0] != '-' || !argument[1])
            append(&call->operands, argument);
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
            call->wants_help = true;
        else
            status = parse_option(call, &cursor, error);
    }
    if (status == PGB_OK && !call->wants_help && option_value(call, OPTION_MPI))
        status =
            start_mpi(call->params, option_value(call, OPTION_ALLOW_EMPTY_HOSTS) != NULL, error);
    if (status != PGB_OK || call->wants_help)
        return status;
    if (!is_quiet(call)) {
        enable_progress_bar();
        pgb_params_set_pack_progress(call->params, show_packing, NULL);
        pgb_params_set_log(call->params, print_note, NULL);
    } else if (is_root_rank()) {
        pgb_params_set_warning(call->params, print_warning, NULL);
    }
    if (!is_quiet(call) && call->command->job & JOB_MPI)
        note_missing_mpi_option();
    warn_of_overrides(call);
    if (is_root_rank())
        warn_of_unused_params(call);
    status = expand_patterns(call, error);
    return status == PGB_OK ? check_call(call, error) : status;
}

void close_call(struct call *call)
{
    pgb_params_free(call->params);
    close_arena(&call->arena);
}
