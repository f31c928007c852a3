/* The sweep's output folder: its lock, atomic writes, and its manifest. The manifest, sweep.txt,
 * has "name: value" lines for the version, the inputs' checksums and the options. A later sweep may
 * add runs to the folder only if these match, so that all runs stay comparable. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include "sweep.h"

static const char MANIFEST[] = "sweep.txt";
const char RUNS_FOLDER[] = "runs";
const char RUNS_CSV[] = "runs.csv";
const char CURVES_CSV[] = "curves.csv";
const char REPORT_HTML[] = "report.html";

/* Every file is written under this name and then renamed. The folder's lock makes one name enough,
 * so killed sweeps leave at most one stray file. */
static const char UNFINISHED[] = ".pageboost-unfinished";

static pgb_status lock_folder(struct sweep *sweep, pgb_error *error)
{
    sweep->lock = open(sweep->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sweep->lock < 0 && errno == ENOTDIR)
        return FAIL(error, PGB_ERROR_USAGE,
                    "%s is a file, and a sweep writes a folder; choose another name",
                    sweep->folder);
    if (sweep->lock < 0 || access(sweep->folder, W_OK) != 0)
        return FAIL_SYSTEM(error, "write in", sweep->folder);
    if (flock(sweep->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return FAIL(error, PGB_ERROR_SYSTEM,
                    "another sweep is running in %s; wait for it, or choose another folder",
                    sweep->folder);
    return PGB_OK;
}

static bool folder_contains(const struct sweep *sweep, const char *name)
{
    struct stat about;
    return fstatat(sweep->lock, name, &about, AT_SYMLINK_NOFOLLOW) == 0;
}

static pgb_status refuse_user_file(const struct sweep *sweep, const char *name, pgb_error *error)
{
    return FAIL(
        error, PGB_ERROR_USAGE,
        "%s/%s is not from a sweep, which needs that name; move it, or choose another folder",
        sweep->folder, name);
}

pgb_status open_folder(struct sweep *sweep, pgb_error *error)
{
    struct stat about;
    if (lstat(sweep->folder, &about) != 0)
        return pgb_check_output(sweep->folder, error);
    const pgb_status status = lock_folder(sweep, error);
    if (status != PGB_OK || folder_contains(sweep, MANIFEST))
        return status;
    const char *const names[] = {RUNS_FOLDER, RUNS_CSV, CURVES_CSV, REPORT_HTML};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (folder_contains(sweep, names[i]))
            return refuse_user_file(sweep, names[i], error);
    return PGB_OK;
}

static bool is_result_file(const struct dirent *entry)
{
    return same_text(strrchr(entry->d_name, '.'), ".txt");
}

static bool folder_has_runs(const struct sweep *sweep)
{
    DIR *runs = opendir(format(sweep->arena, "%s/%s", sweep->folder, RUNS_FOLDER));
    if (!runs)
        return false;
    const struct dirent *entry = NULL;
    while ((entry = readdir(runs)) && !is_result_file(entry))
        continue;
    closedir(runs);
    return entry != NULL;
}

char *read_in_folder(const struct sweep *sweep, const char *name, struct arena *arena)
{
    const int file = openat(sweep->lock, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return folder_contains(sweep, name) ? allocate(arena, 1, 1) : NULL;
    struct stat about = {0};
    fstat(file, &about);
    char *text = allocate(arena, (size_t)about.st_size + 1, 1);
    if (read(file, text, (size_t)about.st_size) != about.st_size)
        *text = '\0';
    close(file);
    return text;
}

pgb_status write_in_folder(const struct sweep *sweep, const char *name, write_fn *writer,
                           const void *context, pgb_error *error)
{
    struct arena arena = {0};
    const char *unfinished = format(&arena, "%s/%s", sweep->folder, UNFINISHED);
    const char *path = format(&arena, "%s/%s", sweep->folder, name);
    FILE *file = fopen(unfinished, "we");
    bool written = file != NULL;
    if (file) {
        writer(file, sweep, context);
        written = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
        written &= fclose(file) == 0;
    }
    pgb_status status = PGB_OK;
    if (!written || rename(unfinished, path) != 0) {
        status = FAIL_SYSTEM(error, "write", path);
        unlink(unfinished);
    }
    close_arena(&arena);
    return status;
}

enum {
    CHUNK_BYTES = 1 << 18
};
static const off_t LARGE_FILE_BYTES = (off_t)1 << 30;

struct checksum {
    bool quiet;
    char *chunk;
    size_t given_length; /* length of the path as the user gave it */
    uint64_t hash;
};

static pgb_status checksum_file(void *context, const char *path, const struct stat *about,
                                pgb_error *error)
{
    struct checksum *checksum = context;
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_SYSTEM(error, "open", path);
    if (!checksum->quiet && about->st_size >= LARGE_FILE_BYTES)
        fprintf(stderr, "taking the checksum of %s\n", path);
    /* Hash the path below the given folder too: a partition folder's name can supply a column. */
    const char *found = path + checksum->given_length;
    found += strspn(found, "/");
    checksum->hash = XXH3_64bits_withSeed(found, strlen(found), checksum->hash);
    for (size_t bytes = 0; (bytes = fread(checksum->chunk, 1, CHUNK_BYTES, file)) > 0;)
        checksum->hash = XXH3_64bits_withSeed(checksum->chunk, bytes, checksum->hash);
    const pgb_status status = ferror(file) ? FAIL_SYSTEM(error, "read", path) : PGB_OK;
    fclose(file);
    return status;
}

/* Refuses standard input, pipes and devices, since a sweep reads each input more than once. */
static pgb_status check_rereadable(const char *path, pgb_error *error)
{
    struct stat about;
    if (!same_text(path, "-") && stat(path, &about) == 0 &&
        (S_ISREG(about.st_mode) || S_ISDIR(about.st_mode)))
        return PGB_OK;
    return FAIL(error, PGB_ERROR_USAGE,
                "a sweep must be able to read its data again, and '%s' is not a file or a folder; "
                "save it with 'pageboost pack' first",
                path);
}

static pgb_status add_input(struct sweep *sweep, const char *role, const char *const *paths,
                            size_t count, pgb_error *error)
{
    struct arena arena = {0};
    struct checksum checksum = {.quiet = sweep->quiet, .chunk = allocate(&arena, CHUNK_BYTES, 1)};
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < count; i++) {
        checksum.given_length = strlen(paths[i]);
        status = check_rereadable(paths[i], error);
        if (status == PGB_OK)
            status = visit_files(paths[i], checksum_file, &checksum, error);
    }
    close_arena(&arena);
    sweep->inputs[sweep->input_count++] = (struct input){
        .role = role,
        .name = count > 1 ? format(sweep->arena, "%s and %zu more", paths[0], count - 1) : paths[0],
        .checksum = format(sweep->arena, "%016" PRIx64, checksum.hash)};
    return status;
}

/* Fills `sweep->inputs` with checksums of the inputs' contents, which identify them even if they
 * are renamed. */
static pgb_status checksum_inputs(struct sweep *sweep, pgb_error *error)
{
    const struct call *call = sweep->call;
    const struct list *valid = &call->options[OPTION_VALID];
    const char *model = param_value(call, "xgb_model");
    sweep->inputs = allocate(sweep->arena, valid->count + 2, sizeof *sweep->inputs);
    pgb_status status =
        add_input(sweep, "training data", call->operands.items, call->operands.count, error);
    for (size_t i = 0; status == PGB_OK && i < valid->count; i++)
        status = add_input(sweep,
                           i ? format(sweep->arena, "validation set %zu", i + 1) : "validation set",
                           call->valid_sets[i].items, call->valid_sets[i].count, error);
    return status == PGB_OK && model ? add_input(sweep, "starting model", &model, 1, error)
                                     : status;
}

/* The manifest and the runs' file names omit parameters that have their defaults. So a change of
 * defaults needs a new format, or old runs would pass for runs with the new values. */
static const char FIRST_LINE[] = "pageboost sweep, format 2\n";
static const char FIRST_LINE_BEFORE_REFIT[] = "pageboost sweep, format 1\n";

static bool has_first_line(const char *manifest, const char *line)
{
    return strncmp(manifest, line, strlen(line)) == 0;
}

/* Whether the manifest records this parameter. The initial model is recorded by its checksum
 * instead of its path, and the scratch folder does not affect results. */
static bool is_recorded(const struct axis *axis)
{
    static const char *const paths[] = {"xgb_model", "scratch", NULL};
    return !is_among(axis->param.name, paths);
}

static const char *list_of(const struct axis *axis, struct arena *arena)
{
    struct text list;
    start_text(&list);
    for (size_t i = 0; i < axis->count; i++) {
        fputs(i ? "," : "", list.stream);
        print_text(list.stream, axis->values[i].text);
    }
    return finish_text(&list, arena);
}

static void write_axis(FILE *to, const struct axis *axis, struct arena *arena)
{
    const char *list = list_of(axis, arena);
    if (is_recorded(axis) && !same_text(list, axis->unset))
        fprintf(to, "%s: %s\n", flag_text(axis->param.name).text, list);
}

static void write_manifest(FILE *to, const struct sweep *sweep, const void *context)
{
    fprintf(to, "%sversion: %s\n", FIRST_LINE, pgb_version());
    fprintf(to, "inputs: %zu\n", sweep->input_count);
    for (const struct input *input = sweep->inputs; input < sweep->inputs + sweep->input_count;
         input++) {
        fprintf(to, "%s: %s ", input->role, input->checksum);
        print_text(to, input->name);
        fputc('\n', to);
    }
    for (size_t place = 0; place < sweep->axis_count; place++)
        write_axis(to, &sweep->axes[axis_at(sweep, place)], sweep->arena);
    write_axis(to, &sweep->seeds, sweep->arena);
}

/* Returns a copy of the value on the manifest's line "name: value", or of `otherwise` if there is
 * no such line. */
static char *look_up(const struct sweep *sweep, const char *manifest, const char *name,
                     const char *otherwise)
{
    const char *start = format(sweep->arena, "\n%s: ", name);
    const char *line = strstr(manifest, start);
    const char *value = line ? line + strlen(start) : otherwise;
    return format(sweep->arena, "%.*s", (int)strcspn(value, "\n"), value);
}

static pgb_status refuse_other_sweep(const struct sweep *sweep, const char *difference,
                                     pgb_error *error)
{
    return FAIL(error, PGB_ERROR_USAGE,
                "%.200s holds another sweep: %.700s; choose another folder, or delete that one",
                sweep->folder, difference);
}

static pgb_status check_input(const struct sweep *sweep, const char *manifest,
                              const struct input *input, pgb_error *error)
{
    char *name = look_up(sweep, manifest, input->role, "");
    if (same_text(strsep(&name, " "), input->checksum))
        return PGB_OK;
    const char *difference =
        !name ? format(sweep->arena, "it has no %s", input->role)
        : same_text(name, input->name)
            ? format(sweep->arena, "its %s, %s, has changed since", input->role, name)
            : format(sweep->arena, "its %s was %s, and %s is different", input->role, name,
                     input->name);
    return refuse_other_sweep(sweep, difference, error);
}

pgb_status check_same_inputs(struct sweep *sweep, pgb_error *error)
{
    const char *manifest = sweep->manifest;
    pgb_status status = checksum_inputs(sweep, error);
    if (!manifest)
        return status;
    for (size_t i = 0; status == PGB_OK && i < sweep->input_count; i++)
        status = check_input(sweep, manifest, &sweep->inputs[i], error);
    if (status == PGB_OK &&
        parse_number(look_up(sweep, manifest, "inputs", "")) != (double)sweep->input_count)
        return refuse_other_sweep(sweep, "it has a --valid or an --xgb-model that this call lacks",
                                  error);
    return status;
}

/* Adds the manifest's values for `axis` to the axis. If earlier sweeps fixed the parameter at one
 * value, the axis must still include that value, unless `may_change` is true. */
static pgb_status merge_axis(struct sweep *sweep, const char *manifest, struct axis *axis,
                             bool may_change, pgb_error *error)
{
    if (!is_recorded(axis))
        return PGB_OK;
    const struct short_text flag = flag_text(axis->param.name);
    char *before = look_up(sweep, manifest, flag.text, axis->unset);
    const char *now = list_of(axis, sweep->arena);
    if (same_text(before, now))
        return PGB_OK;
    if (!axis->param.is_scalar || is_device_list(sweep, axis, before) ||
        !(may_change || strchr(before, ',') || has_value(axis, before)))
        return refuse_other_sweep(sweep,
                                  format(sweep->arena, "its %s is %s, and this call's is %s",
                                         flag.text, *before ? before : "unset",
                                         *now ? now : "unset"),
                                  error);
    for (const char *text = NULL; (text = strsep(&before, ","));)
        add_value(sweep, axis, text, false);
    return PGB_OK;
}

pgb_status merge_manifest(struct sweep *sweep, pgb_error *error)
{
    const char *manifest = read_in_folder(sweep, MANIFEST, sweep->arena);
    if (!manifest)
        return PGB_OK;
    const bool predates_refit = has_first_line(manifest, FIRST_LINE_BEFORE_REFIT);
    if (!predates_refit && !has_first_line(manifest, FIRST_LINE))
        return refuse_user_file(sweep, MANIFEST, error);
    if (!folder_has_runs(sweep))
        return PGB_OK;
    /* No options reproduce those runs: penalties on a sample and categorical splits differ too. */
    if (predates_refit)
        return refuse_other_sweep(
            sweep,
            "an earlier pageboost ran it with other defaults (no --refit, and "
            "--trees-per-pass 1), so its runs cannot be compared with new ones",
            error);
    sweep->manifest = manifest;
    const char *version = look_up(sweep, manifest, "version", "");
    if (!same_text(version, pgb_version()))
        return refuse_other_sweep(
            sweep, format(sweep->arena, "version %s of pageboost ran it", version), error);
    pgb_status status = PGB_OK;
    for (size_t axis = 0; status == PGB_OK && axis < sweep->axis_count; axis++)
        status = merge_axis(sweep, manifest, &sweep->axes[axis], axis < SAMPLING_AXES, error);
    return status == PGB_OK ? merge_axis(sweep, manifest, &sweep->seeds, true, error) : status;
}

/* Creates the folder if needed, and writes the manifest before any other file. A folder with a
 * manifest is taken to belong to a sweep, which may overwrite its reports. */
pgb_status create_folder(struct sweep *sweep, pgb_error *error)
{
    pgb_status status = PGB_OK;
    if (sweep->lock < 0)
        status = mkdir(sweep->folder, 0777) == 0 ? lock_folder(sweep, error)
                                                 : FAIL_SYSTEM(error, "create", sweep->folder);
    if (status == PGB_OK)
        status = write_in_folder(sweep, MANIFEST, write_manifest, NULL, error);
    if (status == PGB_OK && mkdirat(sweep->lock, RUNS_FOLDER, 0777) != 0 && errno != EEXIST)
        return FAIL_SYSTEM(error, "create a folder in", sweep->folder);
    return status;
}
