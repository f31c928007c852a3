/* The sweep's folder. Its manifest is written first, and marks the other names here as ours. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "sweep.h"

const char MANIFEST[] = "sweep.txt";
const char RUNS_FOLDER[] = "runs";
const char RUNS_CSV[] = "runs.csv";
const char CURVES_CSV[] = "curves.csv";
const char REPORT_PAGE[] = "report.html";

/* Under the lock, one name does for every file on its way, and none pile up after a kill. */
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

static bool holds(const struct sweep *sweep, const char *name)
{
    struct stat about;
    return fstatat(sweep->lock, name, &about, AT_SYMLINK_NOFOLLOW) == 0;
}

pgb_status refuse_foreign(const struct sweep *sweep, const char *name, pgb_error *error)
{
    return FAIL(
        error, PGB_ERROR_USAGE,
        "%s/%s is not from a sweep, which needs that name; move it, or choose another folder",
        sweep->folder, name);
}

pgb_status claim_folder(struct sweep *sweep, pgb_error *error)
{
    struct stat about;
    if (lstat(sweep->folder, &about) != 0)
        return pgb_check_output(sweep->folder, error);
    const pgb_status status = lock_folder(sweep, error);
    if (status != PGB_OK || holds(sweep, MANIFEST))
        return status;
    const char *const names[] = {RUNS_FOLDER, RUNS_CSV, CURVES_CSV, REPORT_PAGE};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (holds(sweep, names[i]))
            return refuse_foreign(sweep, names[i], error);
    return PGB_OK;
}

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

static bool is_record(const struct dirent *entry)
{
    return same_text(strrchr(entry->d_name, '.'), ".txt");
}

bool folder_has_runs(const struct sweep *sweep)
{
    DIR *runs = opendir(format(sweep->arena, "%s/%s", sweep->folder, RUNS_FOLDER));
    if (!runs)
        return false;
    const struct dirent *entry = NULL;
    while ((entry = readdir(runs)) && !is_record(entry))
        continue;
    closedir(runs);
    return entry != NULL;
}

char *read_in_folder(const struct sweep *sweep, const char *name, struct arena *arena)
{
    const int file = openat(sweep->lock, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return holds(sweep, name) ? allocate(arena, 1, 1) : NULL;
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
