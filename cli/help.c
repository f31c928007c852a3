/* Help and the parameter reference, both made from the library's table of parameters. */
#include "cli.h"

const char DATA_HELP[] =
    "INPUT and DATA are files or folders of CSV, TSV, LIBSVM, npy or Parquet, which may be\n"
    "compressed with gzip or zstd; - is standard input. DATA may also be page files that\n"
    "were packed --like one another.\n";

const char *accepted_values(const pgb_param_info *param)
{
    return param->is_switch ? "alone, or with =true or =false" : param->values;
}

void print_commands(unsigned jobs)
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
    if (command->job & (PGB_JOB_PACK | PGB_JOB_TRAIN | PGB_JOB_PREDICT))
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
