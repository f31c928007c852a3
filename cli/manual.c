/* pageboost(1), as roff, made from the same tables as the help. */
#include "cli.h"

static const char HEAD[] =
    ".SH NAME\n"
    "pageboost \\- gradient-boosted trees for data larger than GPU memory\n"
    ".SH SYNOPSIS\n"
    ".B pageboost\n"
    ".IR COMMAND \" [\" ARGUMENT ...]\n"
    ".SH DESCRIPTION\n"
    "pageboost packs a table into a compressed page file, streams that through one GPU or the CPU\n"
    "within fixed memory budgets, and writes a model in XGBoost's JSON format.\n"
    "The data, the parameters and the seed decide the model; budgets and devices change only the\n"
    "speed.\n"
    "Progress and notes go to standard error.\n"
    ".PP\n";

static const char TAIL[] =
    ".SH EXIT STATUS\n"
    "0 for success, 1 for a job that failed, and 2 for a wrong call.\n"
    ".SH ENVIRONMENT\n"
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

/* The text may start a line, where a full stop or an apostrophe would make it a request. */
static void put(const char *text)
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

static void put_entry(const char *term, const char *joint, const char *rest, const char *meaning)
{
    fputs(".TP\n\\fB", stdout);
    put(term);
    printf("\\fR%s", rest ? joint : "");
    put(rest ? rest : "");
    putchar('\n');
    put(meaning);
    putchar('\n');
}

static void put_users(unsigned jobs)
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
    put(accepted_values(param));
    if (param->default_value) {
        fputs("; default ", stdout);
        put(param->default_value);
    }
    fputs(".\n", stdout);
    put_users(jobs_of(param));
}

void print_manual(void)
{
    printf(".TH PAGEBOOST 1 \"\" \"pageboost %s\"\n.nh\n.ad l\n%s", pgb_version(), HEAD);
    put(DATA_HELP);
    fputs(".SH COMMANDS\n", stdout);
    for (const struct command *command = COMMANDS; command->name; command++)
        put_entry(command->name, " ", command->usage, command->summary);
    put_entry(
        "help", " ", "[COMMAND | parameters | manual]",
        "List the commands, a command's options or every parameter, or print this page as roff.");
    fputs(".SH OPTIONS\nSizes read as 512M, 1.5G or 2GiB, all in powers of 1024.\n", stdout);
    for (const struct option_row *own = OPTIONS; own < OPTIONS + OPTION_COUNT; own++) {
        put_entry(own->name, " ", own->value, own->help);
        put_users(own->jobs);
    }
    pgb_param_info param = {.size = sizeof param};
    for (size_t i = 0; pgb_param_describe(i, &param) == PGB_OK; i++)
        put_parameter(&param);
    fputs(TAIL, stdout);
    put(EXAMPLES);
    fputs(".fi\n", stdout);
}
