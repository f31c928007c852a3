/* The program's entry point, its table of commands and its signal handling. The exit code is 1 for
 * a failed job, and 2 for a usage error. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "cli.h"

static pgb_status run_synth(const struct call *call, pgb_error *error)
{
    return pgb_synth(call->params, option_value(call, OPTION_OUT), error);
}

static pgb_status run_plan(const struct call *call, pgb_error *error)
{
    if (call->operands.count == 0 && option_value(call, OPTION_VALID))
        return FAIL(error, PGB_ERROR_USAGE,
                    "--valid needs the training data's cuts; name that data, or leave it out");
    struct datasets datasets = {0};
    pgb_status status =
        call->operands.count > 0 ? open_datasets(call, call->params, &datasets, error) : PGB_OK;
    if (status == PGB_OK)
        status = pgb_forecast(call->params, (const pgb_data *const *)datasets.items, datasets.count,
                              option_value(call, OPTION_JSON) ? PGB_FORMAT_JSON : PGB_FORMAT_TEXT,
                              NULL, error);
    close_datasets(&datasets);
    return status;
}

static pgb_status run_predict(const struct call *call, pgb_error *error)
{
    pgb_model *model = NULL;
    pgb_predictor *predictor = NULL;
    const pgb_source source = source_of(call->operands.items + 1, call->operands.count - 1);
    const char *path = option_value(call, OPTION_OUT);
    pgb_status status = pgb_check_prediction_format(path, error);
    if (status == PGB_OK)
        status = pgb_model_load(call->params, call->operands.items[0], &model, error);
    if (status == PGB_OK)
        status = pgb_predictor_create(call->params, model, &predictor, error);
    if (!option_value(call, OPTION_QUIET))
        log_on_all_ranks(call->params);
    if (status == PGB_OK)
        status = pgb_predictor_write(predictor, call->params, &source, path, error);
    pgb_predictor_free(predictor);
    pgb_model_free(model);
    return status;
}

static pgb_status run_doctor(const struct call *call, pgb_error *error)
{
    size_t problems = 0;
    const pgb_status status = pgb_doctor(call->params, NULL, &problems, error);
    if (status != PGB_OK || problems == 0)
        return status;
    return FAIL(error, PGB_ERROR_DEVICE, "found %zu problem%s", problems, plural(problems));
}

const struct command COMMANDS[] = {
    {"pack", "INPUT... --label COL {-o DATA.pgb | --mpi -o FOLDER}",
     "Pack a table into a page file, and show how each column was read.", PGB_JOB_PACK | JOB_MPI,
     true, 1, SIZE_MAX, run_pack},
    {"train", "DATA... [--valid DATA] [--holdout SHARE] -o MODEL.json",
     "Train on page files, or on anything that pack reads.", PGB_JOB_TRAIN | JOB_ONE_RUN | JOB_MPI,
     true, 1, SIZE_MAX, run_train},
    {"cv", "DATA... [--folds 5] [train's options] [-o SCORES.csv] [--predictions FILE]",
     "Cross-validate, and write the mean and deviation of the folds' scores for each round.",
     PGB_JOB_TRAIN | PGB_JOB_CV, false, 1, SIZE_MAX, run_cv},
    {"eval", "MODEL.json DATA... [-o SCORES.csv]", "Score a model, and write its metrics as CSV.",
     PGB_JOB_EVAL, false, 2, SIZE_MAX, run_eval},
    {"sweep",
     "DATA... {--valid DATA | --holdout SHARE} [train's options, with lists] [--seeds N] -o FOLDER",
     "Train with every combination of the listed values, as in --subsample 0.1,0.3, and find the "
     "one with the fewest passes that is as good as no sampling.",
     PGB_JOB_TRAIN | JOB_SWEEP, true, 1, SIZE_MAX, run_sweep},
    {"predict", "MODEL.json DATA... [-o OUT.{csv,tsv,csv.gz,csv.zst,parquet}]",
     "Write a prediction for each row, in the format that the output's name gives, or else as CSV.",
     PGB_JOB_PREDICT | JOB_MPI, false, 2, SIZE_MAX, run_predict},
    {"plan", "{DATA... | --rows N --features F} [train's options] [--json]",
     "Show the memory that train would take, and the smallest budgets. It writes no file.",
     PGB_JOB_TRAIN | PGB_JOB_PLAN | JOB_ONE_RUN, false, 0, SIZE_MAX, run_plan},
    {"info", "{DATA.pgb | MODEL.json [--tree N]}",
     "Describe a page file, or a model and the importance of its features.", PGB_JOB_INFO, false, 1,
     1, run_info},
    {"verify", "DATA.pgb...", "Read whole page files, and name each page that is damaged.",
     PGB_JOB_VERIFY, false, 1, SIZE_MAX, run_verify},
    {"doctor", "[--device DEVICE] [--scratch FOLDER]", "Check the driver, the GPUs and the disk.",
     PGB_JOB_DOCTOR, false, 0, 0, run_doctor},
    {"synth", "--rows N [--features F] -o OUT.{pgb,csv,tsv}", "Generate the reference workload.",
     PGB_JOB_SYNTH, true, 0, 0, run_synth},
    {0},
};

static atomic_int caught;

static void record_signal(int number)
{
    caught = number;
}

/* Makes SIGINT, SIGTERM and SIGHUP request a clean stop, unless they are ignored, as under nohup. A
 * second signal does not kill the program, because timeout(1) sends two. SA_RESTART is not set, so
 * a signal still interrupts a write that is blocked on a pipe that nobody reads. */
void catch_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = record_signal};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    /* Ctrl-C also kills a `tee` that reads our log. Survive the broken pipe to save the model. */
    signal(SIGPIPE, SIG_IGN);
}

int stop_requested(void *context)
{
    return caught != 0;
}

/* If a stop signal was caught, dies of that signal, so that the parent shell sees the cause. */
static void reraise_caught_signal(void)
{
    if (caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}

static const struct command *find_command(const char *name)
{
    for (const struct command *command = COMMANDS; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

static pgb_status run(const struct command *command, int count, char **arguments, pgb_error *error)
{
    struct call call = {.command = command};
    pgb_status status = parse_call(&call, count, arguments, error);
    if (status == PGB_OK && call.wants_help)
        print_command_help(command);
    else if (status == PGB_OK)
        status = command->run(&call, error);
    erase_progress();
    close_call(&call);
    return status;
}

static pgb_status dispatch(int count, char **arguments, pgb_error *error)
{
    const char *word = arguments[0];
    const bool help = !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
    const char *topic = help && count > 1 ? arguments[1] : word;
    const struct command *command = find_command(topic);
    if (command && !help)
        return run(command, count - 1, arguments + 1, error);
    if (command)
        print_command_help(command);
    else if (help && count == 1)
        print_overview(stdout);
    else if (help && strcmp(topic, "parameters") == 0)
        print_parameter_reference();
    else if (help && strcmp(topic, "manual") == 0)
        print_manual();
    else if (strcmp(word, "--version") == 0)
        printf("pageboost %s\n", pgb_version());
    else
        return FAIL(error, PGB_ERROR_USAGE, "unknown command '%s'", topic);
    return PGB_OK;
}

/* Raises the limit on open files to the maximum, as all page files of a data set stay open. */
static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static void print_error(const char *word, pgb_status status, const pgb_error *error)
{
    const bool known = find_command(word) != NULL;
    fprintf(stderr, "pageboost: %s\n", error->message);
    if (status == PGB_ERROR_USAGE)
        fprintf(stderr, "See 'pageboost %s%s--help'.\n", known ? word : "", known ? " " : "");
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return 2;
    }
    pgb_set_front_end(PGB_FRONT_END_SHELL);
    /* Most commands can simply be killed: scratch files and unfinished outputs have no names. */
    signal(SIGPIPE, SIG_DFL); /* a service manager may have left SIGPIPE ignored */
    signal(SIGXFSZ, SIG_IGN); /* a write past the file size limit then fails with EFBIG */
    allow_many_files();
    pgb_error error = {""};
    pgb_status status = dispatch(argc - 1, argv + 1, &error);
    if (status == PGB_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status =
            FAIL(&error, PGB_ERROR_SYSTEM, "cannot write standard output: %s", strerror(errno));
    status = allreduce_status(status, &error);
    if (status != PGB_OK && is_root_rank())
        print_error(argv[1], status, &error);
    finish_mpi();
    reraise_caught_signal();
    if (status == PGB_OK)
        return 0;
    return status == PGB_ERROR_USAGE ? 2 : 1;
}
