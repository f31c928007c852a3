/* Picks the command, and turns its status into an exit code: 1 for a failed job, 2 for a wrong
 * call. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "cli.h"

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

/* Every page file of a data set stays open. */
static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static void complain(const char *word, pgb_status status, const pgb_error *error)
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
    prepare_signals();
    allow_many_files();
    pgb_error error = {""};
    pgb_status status = dispatch(argc - 1, argv + 1, &error);
    if (status == PGB_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status =
            FAIL(&error, PGB_ERROR_SYSTEM, "cannot write standard output: %s", strerror(errno));
    status = settle_with_team(status, &error);
    if (status != PGB_OK && speaks_for_team())
        complain(argv[1], status, &error);
    leave_team();
    die_of_caught_signal();
    if (status == PGB_OK)
        return 0;
    return status == PGB_ERROR_USAGE ? 2 : 1;
}
