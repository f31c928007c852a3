/* Prints --help, the parameter reference in Markdown and the man page, all from the tables of
 * commands, options and library parameters. */

#include "cli.h"

static const char DATA_HELP[] =
    "INPUT and DATA are files or folders of CSV, TSV, LIBSVM, npy or Parquet, which may be\n"
    "compressed with gzip or zstd; - is standard input. DATA may also be page files that\n"
    "were packed --like one another.\n";

static const char *accepted_values(const pgb_param_info *param)
{
    return param->is_switch ? "alone, or with =true or =false" : param->values;
}

/* Prints the names of the commands whose job mask shares a bit with `jobs`. */
static void print_commands(unsigned jobs)
{
    const char *separator = "";
    for (const struct command *command = COMMANDS; command->name; command++) {
        if (jobs & command->job) {
            printf("%s%s", separator, command->name);
            separator = ", ";
        }
    }
}

void print_overview(FILE *to)
{
    fprintf(to, "pageboost: gradient-boosted trees for data larger than GPU memory\n\n");
    for (const struct command *command = COMMANDS; command->name; command++)
        fprintf(to, "  pageboost %s %s\n      %s\n", command->name, command->usage,
                command->summary);
    fprintf(to, "\n%s", DATA_HELP);
    fprintf(to, "\n'pageboost COMMAND --help' lists a command's options, and 'pageboost help "
                "parameters' all of them.\n");
}

void print_command_help(const struct command *command)
{
    printf("usage: pageboost %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
    if (command->job & (PGB_JOB_PACK | PGB_JOB_TRAIN | PGB_JOB_PREDICT | PGB_JOB_EVAL))
        printf("%s\n", DATA_HELP);
    for (const struct option_row *own = OPTIONS; own < OPTIONS + OPTION_COUNT; own++)
        if (own->jobs & command->job)
            printf("  %s%s%s\n      %s\n", own->name, own->value ? " " : "",
                   own->value ? own->value : "", own->help);
    pgb_param_info param = {.size = sizeof param};
    for (size_t i = 0; pgb_param_describe(i, &param) == PGB_OK; i++) {
        if (!(jobs_of(&param) & command->job))
            continue;
        printf("  %s (%s", flag_text(param.name).text, accepted_values(&param));
        if (param.default_value)
            printf("; default %s", param.default_value);
        printf(")\n      %s\n", param.help);
    }
}

void print_parameter_reference(void)
{
    printf("# Parameters\n\n"
           "This page is the output of `pageboost help parameters`. In the C API a name has no "
           "leading dashes,\nand `-` and `_` are the same. Sizes read as `512M`, `1.5G` or `2GiB`, "
           "all in powers of 1024.\n\n"
           "| Option | Commands | Values | Default | Meaning |\n|---|---|---|---|---|\n");
    pgb_param_info param = {.size = sizeof param};
    for (size_t i = 0; pgb_param_describe(i, &param) == PGB_OK; i++) {
        printf("| `%s", flag_text(param.name).text);
        if (param.alias)
            printf("`, `%s", flag_text(param.alias).text);
        printf("` | ");
        print_commands(jobs_of(&param));
        printf(" | %s | %s | %s |\n", param.values, param.default_value ? param.default_value : "",
               param.help);
    }
}

static const char HEAD[] =
    ".SH NAME\n"
    "pageboost \\- gradient-boosted trees for data larger than GPU memory\n"
    ".SH SYNOPSIS\n"
    ".B pageboost\n"
    ".IR COMMAND \" [\" ARGUMENT ...]\n"
    ".SH DESCRIPTION\n"
    "pageboost packs a table into a compressed page file, streams that through one GPU or the CPU\n"
    "within fixed memory budgets, and writes a model in XGBoost's format.\n"
    "The data, the parameters and the seed decide the model; budgets and devices change only the\n"
    "speed.\n"
    "Progress and notes go to standard error.\n"
    ".PP\n";

static const char TAIL[] =
    ".SH EXIT STATUS\n"
    "0 for success, 1 for a job that failed, and 2 for a wrong call.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B PAGEBOOST_PROGRESS_DELAY\n"
    "Seconds that a job runs before a terminal shows its progress bar. Unset: 1.\n"
    ".TP\n.B TMPDIR\n"
    "Where temporary files go without\n.BR \\-\\-scratch .\nUnset: /var/tmp.\n"
    ".SH EXAMPLES\n"
    ".nf\n";

static const char EXAMPLES[] = "pageboost pack parts/ --label y -o train.pgb\n"
                               "pageboost train train.pgb --valid test.csv --subsample 0.1 \\\n"
                               "    --objective binary:logistic --gpu-memory 2G -o model.json\n"
                               "pageboost predict model.json new.csv -o scores.csv\n"
                               "pageboost sweep train.pgb --valid test.csv --subsample 0.1,0.3 \\\n"
                               "    --objective binary:logistic --seeds 3 -o out\n";

/* Prints `text` escaped for roff, which reads a line that starts with a full stop or an apostrophe
 * as a formatting request. */
static void put_roff(const char *text)
{
    for (bool starts_line = true; *text; starts_line = *text++ == '\n') {
        if (starts_line && strchr(".'", *text))
            fputs("\\&", stdout);
        if (*text == '\\')
            fputs("\\e", stdout);
        else
            printf(*text == '-' ? "\\%c" : "%c", *text);
    }
}

static void put_entry(const char *term, const char *separator, const char *rest,
                      const char *meaning)
{
    fputs(".TP\n\\fB", stdout);
    put_roff(term);
    printf("\\fR%s", rest ? separator : "");
    put_roff(rest ? rest : "");
    putchar('\n');
    put_roff(meaning);
    putchar('\n');
}

static void put_command_names(unsigned jobs)
{
    fputs(".br\nCommands: ", stdout);
    print_commands(jobs);
    fputs(".\n", stdout);
}

static void put_parameter(const pgb_param_info *param)
{
    put_entry(flag_text(param->name).text, ", ", param->alias ? flag_text(param->alias).text : NULL,
              param->help);
    fputs(".br\nValues: ", stdout);
    put_roff(accepted_values(param));
    if (param->default_value) {
        fputs("; default ", stdout);
        put_roff(param->default_value);
    }
    fputs(".\n", stdout);
    put_command_names(jobs_of(param));
}

void print_manual(void)
{
    printf(".TH PAGEBOOST 1 \"\" \"pageboost %s\"\n.nh\n.ad l\n%s", pgb_version(), HEAD);
    put_roff(DATA_HELP);
    fputs(".SH COMMANDS\n", stdout);
    for (const struct command *command = COMMANDS; command->name; command++)
        put_entry(command->name, " ", command->usage, command->summary);
    put_entry(
        "help", " ", "[COMMAND | parameters | manual]",
        "List the commands, a command's options or every parameter, or print this page as roff.");
    fputs(".SH OPTIONS\nSizes read as 512M, 1.5G or 2GiB, all in powers of 1024.\n", stdout);
    for (const struct option_row *own = OPTIONS; own < OPTIONS + OPTION_COUNT; own++) {
        put_entry(own->name, " ", own->value, own->help);
        put_command_names(own->jobs);
    }
    pgb_param_info param = {.size = sizeof param};
    for (size_t i = 0; pgb_param_describe(i, &param) == PGB_OK; i++)
        put_parameter(&param);
    fputs(TAIL, stdout);
    put_roff(EXAMPLES);
    fputs(".fi\n", stdout);
}
