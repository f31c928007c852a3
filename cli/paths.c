/* Checks the paths on a command line up front, so that a mistyped one neither destroys a file nor
 * fails after an hour of packing. */
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

static int by_name(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

bool is_skipped_entry(const char *name)
{
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '='));
}

pgb_status visit_files(const char *path, visit_fn *visit, void *context, pgb_error *error)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return FAIL_SYSTEM(error, "open", path);
    pgb_status status = PGB_OK;
    for (FTSENT *entry = NULL; status == PGB_OK && (entry = fts_read(tree));) {
        if (entry->fts_level > FTS_ROOTLEVEL && is_skipped_entry(entry->fts_name))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F)
            status = visit(context, entry->fts_path, entry->fts_statp, error);
    }
    fts_close(tree);
    return status;
}

struct output {
    const char *title; /* how messages refer to the output, such as "-o" */
    const char *path;
};

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat about;
    return stat(path, &about) == 0 && about.st_dev == file->st_dev && about.st_ino == file->st_ino;
}

/* Whether `path` is in `folder`, at any depth. `path` need not exist, but its parent must. */
static bool is_inside(const char *path, const struct stat *folder)
{
    char copy[PATH_MAX];
    char real[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    if (!realpath(path, real) && !realpath(dirname(copy), real))
        return false;
    char *ancestor = real;
    while (!is_same_file(ancestor, folder) && strcmp(ancestor, "/") != 0)
        ancestor = dirname(ancestor);
    return is_same_file(ancestor, folder);
}

/* Whether two paths have the same file name and parent folder. The files need not exist. */
static bool is_same_path(const char *one, const char *other)
{
    char copies[4][PATH_MAX];
    struct stat folder;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        snprintf(copies[i], PATH_MAX, "%s", i % 2 ? other : one);
    return strcmp(basename(copies[0]), basename(copies[1])) == 0 &&
           stat(dirname(copies[2]), &folder) == 0 && is_same_file(dirname(copies[3]), &folder);
}

static pgb_status refuse_overwriting(const struct output *output, const char *path,
                                     pgb_error *error)
{
    return FAIL(error, PGB_ERROR_USAGE,
                "%s would overwrite %s, which this job uses; choose another name", output->title,
                path);
}

static pgb_status check_not_same_file(void *context, const char *path, const struct stat *about,
                                      pgb_error *error)
{
    const struct output *output = context;
    return is_same_file(output->path, about) ? refuse_overwriting(output, path, error) : PGB_OK;
}

/* Fails if writing `output` would overwrite `input` or add a file to the input folder. Each file of
 * a folder is compared too, since it may be a link to the output. `input` may be NULL. */
static pgb_status check_no_overwrite(struct output *output, const char *input, pgb_error *error)
{
    struct stat about;
    if (!input)
        return PGB_OK;
    if (strcmp(input, "-") == 0)
        input = "/dev/stdin";
    if (stat(input, &about) != 0)
        return is_same_path(input, output->path) ? refuse_overwriting(output, input, error)
                                                 : PGB_OK;
    if (S_ISDIR(about.st_mode) && is_inside(output->path, &about))
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s is inside the input folder %s, where it would be read as data; write it "
                    "elsewhere, or name the input files",
                    output->title, input);
    return visit_files(input, check_not_same_file, output, error);
}

static pgb_status check_inputs_kept(const struct call *call, struct output *output,
                                    pgb_error *error)
{
    const struct list *valid = &call->options[OPTION_VALID];
    pgb_status status = check_no_overwrite(output, param_value(call, "like"), error);
    for (size_t i = 0; status == PGB_OK && i < call->operands.count; i++)
        status = check_no_overwrite(output, call->operands.items[i], error);
    for (size_t i = 0; status == PGB_OK && i < valid->count; i++)
        for (size_t j = 0; status == PGB_OK && j < call->valid_sets[i].count; j++)
            status = check_no_overwrite(output, call->valid_sets[i].items[j], error);
    return status;
}

static bool packs_shards(const struct call *call)
{
    return call->command->run == run_pack && option_value(call, OPTION_MPI);
}

/* Checks that `outputs[number]` is writable, and overwrites no input and no earlier output. */
static pgb_status check_output(const struct call *call, struct output *outputs, size_t number,
                               pgb_error *error)
{
    struct output *output = &outputs[number];
    const bool is_folder = call->command->job & JOB_SWEEP || (number == 0 && packs_shards(call));
    if (strcmp(output->path, "-") == 0)
        return FAIL(error, PGB_ERROR_USAGE, "%s takes %s", output->title,
                    is_folder ? "a folder's name"
                              : "a file's name; for standard output, give /dev/stdout");
    pgb_status status = check_inputs_kept(call, output, error);
    /* Only -o, which is output 0, may overwrite the initial model given by --xgb-model. */
    if (status == PGB_OK && number > 0)
        status = check_no_overwrite(output, param_value(call, "xgb_model"), error);
    for (size_t other = 0; status == PGB_OK && other < number; other++)
        status = check_no_overwrite(output, outputs[other].path, error);
    return status == PGB_OK && !is_folder ? pgb_check_output(output->path, error) : status;
}

static pgb_status check_outputs(const struct call *call, pgb_error *error)
{
    struct output outputs[] = {
        {OPTIONS[OPTION_OUT].name, option_value(call, OPTION_OUT)},
        {OPTIONS[OPTION_REPORT].name, option_value(call, OPTION_REPORT)},
        {OPTIONS[OPTION_PREDICTIONS].name, option_value(call, OPTION_PREDICTIONS)},
        {"--checkpoint", param_value(call, "checkpoint")},
    };
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < COUNT_OF(outputs); i++)
        status = outputs[i].path ? check_output(call, outputs, i, error) : PGB_OK;
    return status;
}

/* --xgb-model is not checked: like -o, the partial model may overwrite the initial model. */
pgb_status check_partial_path(const struct call *call, const char *path, pgb_error *error)
{
    struct output output = {"the partial model of -o", path};
    pgb_status status = check_inputs_kept(call, &output, error);
    if (status == PGB_OK)
        status = check_no_overwrite(&output, option_value(call, OPTION_REPORT), error);
    return status == PGB_OK ? check_no_overwrite(&output, param_value(call, "checkpoint"), error)
                            : status;
}

/* Refuses to predict if standard output is redirected to an input file or into an input folder,
 * where predict would read its own output as data. */
static pgb_status check_redirection(const struct call *call, pgb_error *error)
{
    struct stat about;
    if (!(call->command->job & PGB_JOB_PREDICT) || option_value(call, OPTION_OUT) ||
        fstat(STDOUT_FILENO, &about) != 0 || !S_ISREG(about.st_mode))
        return PGB_OK;
    return check_inputs_kept(call, &(struct output){"standard output", "/dev/stdout"}, error);
}

static pgb_status check_input(const char *path, bool may_be_value, pgb_error *error)
{
    if (path && strcmp(path, "-") != 0 && access(path, R_OK) != 0)
        return FAIL(
            error, PGB_ERROR_SYSTEM, "cannot open %s: %s; check the path%s", path, strerror(errno),
            may_be_value ? ", or if it is part of a list, join that with commas and no spaces"
                         : "");
    return PGB_OK;
}

pgb_status check_paths(const struct call *call, pgb_error *error)
{
    const struct list *valid = &call->options[OPTION_VALID];
    pgb_status status = is_root_rank() || packs_shards(call) ? check_outputs(call, error) : PGB_OK;
    if (status == PGB_OK)
        status = check_redirection(call, error);
    /* Under MPI, an input may exist only on another rank's host, so skip the check of inputs. */
    if (option_value(call, OPTION_MPI))
        return status;
    for (size_t i = 0; status == PGB_OK && i < call->operands.count; i++)
        status =
            check_input(call->operands.items[i], i > 0 && call->command->job & JOB_SWEEP, error);
    for (size_t i = 0; status == PGB_OK && i < valid->count; i++)
        for (size_t j = 0; status == PGB_OK && j < call->valid_sets[i].count; j++)
            status = check_input(call->valid_sets[i].items[j], false, error);
    return status == PGB_OK ? check_input(param_value(call, "xgb_model"), false, error) : status;
}
