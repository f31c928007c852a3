/* Writes output files atomically: into a temporary file, which is linked or renamed at commit. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    MAX_LINKS = 40 /* Linux's limit on a chain of symbolic links */
};

static const char *folder_of(const char *path, char buffer[PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

static pgb_status set_temporary_name(struct pgb_output *output, uint64_t number, pgb_error *error)
{
    char folder[PATH_MAX];
    char name[PATH_MAX + 32];
    snprintf(name, sizeof name, "%s/.pageboost-%016" PRIx64, folder_of(output->target, folder),
             number);
    return pgb_copy_text(&output->temporary, name, error);
}

/* Sets `output->target` to `path` with symbolic links followed. Unlike realpath, this works when
 * the final file does not exist yet. */
static pgb_status follow_links(struct pgb_output *output, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_copy_text(&output->target, path, error));
    for (int links = 0; links < MAX_LINKS; links++) {
        char link[PATH_MAX] = "";
        char folder[PATH_MAX];
        char next[2 * PATH_MAX];
        if (readlink(output->target, link, sizeof link - 1) < 0)
            break;
        snprintf(next, sizeof next, "%s/%s", folder_of(output->target, folder), link);
        const char *target = link[0] == '/' ? link : next;
        PGB_TRY(pgb_copy_text(&output->target, target, error));
    }
    return PGB_OK;
}

/* Creates the temporary file that will replace `path`. O_TMPFILE leaves nothing behind even after
 * SIGKILL. Network file systems lack it, and get a file with a random name. */
static pgb_status open_replacement(struct pgb_output *output, const char *path, pgb_error *error)
{
    char buffer[PATH_MAX];
    PGB_TRY(follow_links(output, path, error));
    int descriptor = open(folder_of(output->target, buffer), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        uint64_t salt = 0;
        if (getrandom(&salt, sizeof salt, 0) < 0)
            return PGB_FAIL_SYSTEM(error, errno, "name", output->target);
        PGB_TRY(set_temporary_name(output, salt, error));
        descriptor = open(output->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    }
    return pgb_file_adopt(&output->file, descriptor, "create", path, error);
}

/* Returns the descriptor that a path such as /dev/stdout or /dev/fd/3 names, or -1. Such outputs
 * are written in place, because the file behind them may be a log that others append to. */
static int named_descriptor(const char *path)
{
    static const char FOLDER[] = "/dev/fd/";
    if (!path || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (strncmp(path, FOLDER, strlen(FOLDER)) != 0)
        return -1;
    char *end = NULL;
    const long number = strtol(path + strlen(FOLDER), &end, 10);
    return !*end && number > 0 && number <= INT_MAX ? (int)number : -1;
}

pgb_status pgb_output_open(struct pgb_output *output, const char *path, pgb_error *error)
{
    const int descriptor = named_descriptor(path);
    if (descriptor >= 0)
        return pgb_file_adopt(&output->file, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "write",
                              path ? path : "standard output", error);
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return PGB_FAIL_SYSTEM(error, errno, "create", path);
    if (exists && !S_ISREG(old.st_mode))
        return pgb_file_adopt(&output->file, open(path, O_WRONLY | O_CLOEXEC), "write", path,
                              error);
    PGB_TRY(open_replacement(output, path, error));
    if (exists)
        fchmod(output->file.descriptor, old.st_mode & 0777);
    return PGB_OK;
}

static pgb_status fail_to_write(const struct pgb_output *output, pgb_error *error)
{
    if (!output->file.name)
        return PGB_OUT_OF_MEMORY(error);
    return PGB_FAIL_SYSTEM(error, errno, "write", output->file.name);
}

static pgb_status put_in_stream(void *context, const void *bytes, size_t count, pgb_error *error)
{
    struct pgb_output *output = context;
    if (output->file.max_bytes > 0)
        PGB_TRY(pgb_file_check_limit(
            &output->file, (uint64_t)pgb_stamp_of(output->file.descriptor).bytes + count, error));
    if (!output->stream)
        output->stream = fdopen(output->file.descriptor, "w");
    if (!output->stream || fwrite(bytes, 1, count, output->stream) != count)
        return fail_to_write(output, error);
    return PGB_OK;
}

pgb_status pgb_output_compress(struct pgb_output *output, enum pgb_compression compression,
                               pgb_error *error)
{
    if (compression == PGB_UNCOMPRESSED)
        return PGB_OK;
    return pgb_compressor_create(compression, put_in_stream, output, &output->compressor, error);
}

pgb_status pgb_output_put(struct pgb_output *output, const void *bytes, size_t count,
                          pgb_error *error)
{
    return output->compressor ? pgb_compress(output->compressor, bytes, count, error)
                              : put_in_stream(output, bytes, count, error);
}

pgb_status pgb_output_flush(struct pgb_output *output, pgb_error *error)
{
    return output->stream && fflush(output->stream) != 0 ? fail_to_write(output, error) : PGB_OK;
}

static pgb_status rename_to_target(struct pgb_output *output, pgb_error *error)
{
    if (rename(output->temporary, output->target) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "replace", output->file.name);
    free(output->temporary);
    output->temporary = NULL;
    return PGB_OK;
}

/* Links the unnamed O_TMPFILE file to its target. linkat cannot overwrite, so an existing target is
 * replaced through a temporary name. That name is a hash of the target's, so that the next commit
 * removes a leftover from a killed process. */
static pgb_status link_to_target(struct pgb_output *output, pgb_error *error)
{
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", output->file.descriptor);
    if (linkat(AT_FDCWD, handle, AT_FDCWD, output->target, AT_SYMLINK_FOLLOW) == 0)
        return PGB_OK;
    const char *slash = strrchr(output->target, '/');
    const char *name = slash ? slash + 1 : output->target;
    PGB_TRY(set_temporary_name(output, XXH3_64bits(name, strlen(name)), error));
    unlink(output->temporary);
    if (linkat(AT_FDCWD, handle, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "create", output->file.name);
    return rename_to_target(output, error);
}

/* Syncs the folder of `path` so that its entry survives a power cut. Errors are ignored. */
static void sync_folder(const char *path)
{
    char buffer[PATH_MAX];
    const int folder = open(folder_of(path, buffer), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

pgb_status pgb_output_commit(struct pgb_output *output, pgb_error *error)
{
    if (output->compressor)
        PGB_TRY(pgb_compressor_finish(output->compressor, error));
    PGB_TRY(pgb_output_flush(output, error));
    if (!output->target)
        return PGB_OK;
    if (fsync(output->file.descriptor) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "write", output->file.name);
    PGB_TRY((output->temporary ? rename_to_target : link_to_target)(output, error));
    sync_folder(output->target);
    return PGB_OK;
}

void pgb_output_close(struct pgb_output *output)
{
    pgb_compressor_free(output->compressor);
    if (output->stream) {
        fclose(output->stream);
        free(output->file.name);
    } else {
        pgb_file_close(&output->file);
    }
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->target);
    *output = (struct pgb_output){0};
}

pgb_status pgb_check_not_overwriting(const char *path, const char *input, pgb_error *error)
{
    struct stat written;
    struct stat read;
    if (!path || !input || stat(path, &written) != 0 || stat(input, &read) != 0 ||
        !S_ISREG(read.st_mode) || written.st_dev != read.st_dev || written.st_ino != read.st_ino)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "writing %s would overwrite %s, which this job reads; choose another name",
                    path, input);
}

pgb_status pgb_check_output(const char *path, pgb_error *error)
{
    /* Do not test a FIFO: opening and closing it would give its reader an end of file. */
    struct stat info;
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))
        return PGB_OK;
    struct pgb_output output = {0};
    const pgb_status status = pgb_output_open(&output, path, error);
    pgb_output_close(&output);
    return status;
}
