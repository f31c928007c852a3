/* See output.h. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    MOST_LINKS = 40 /* that Linux follows */
};

static const char *folder_of(const char *path, char buffer[PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

static pgb_status name_temporary(struct pgb_output *output, uint64_t number, pgb_error *error)
{
    char folder[PATH_MAX];
    char name[PATH_MAX + 32];
    snprintf(name, sizeof name, "%s/.pageboost-%016" PRIx64, folder_of(output->target, folder),
             number);
    return pgb_set_text(&output->temporary, name, strlen(name), error);
}

/* Unlike realpath, this also reaches a file that is yet to be made. */
static pgb_status follow_links(struct pgb_output *output, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_set_text(&output->target, path, strlen(path), error));
    for (int links = 0; links < MOST_LINKS; links++) {
        char link[PATH_MAX] = "";
        char folder[PATH_MAX];
        char next[2 * PATH_MAX];
        if (readlink(output->target, link, sizeof link - 1) < 0)
            break;
        snprintf(next, sizeof next, "%s/%s", folder_of(output->target, folder), link);
        const char *target = link[0] == '/' ? link : next;
        PGB_TRY(pgb_set_text(&output->target, target, strlen(target), error));
    }
    return PGB_OK;
}

/* O_TMPFILE leaves nothing behind even after SIGKILL; network file systems lack it. */
static pgb_status open_replacement(struct pgb_output *output, const char *path, pgb_error *error)
{
    char buffer[PATH_MAX];
    PGB_TRY(follow_links(output, path, error));
    int descriptor = open(folder_of(output->target, buffer), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        uint64_t salt = 0;
        if (getrandom(&salt, sizeof salt, 0) < 0)
            return PGB_FAIL_SYSTEM(error, errno, "name", output->target);
        PGB_TRY(name_temporary(output, salt, error));
        descriptor = open(output->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    }
    return pgb_file_adopt(&output->file, descriptor, "create", path, error);
}

/* The descriptor that a shell would take `path` for, or -1. What is behind it may be a log that
 * others append to, which must not be replaced. */
static int descriptor_named(const char *path)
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
    const int descriptor = descriptor_named(path);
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

pgb_status pgb_output_open_memory(struct pgb_output *output, char **bytes, size_t *count,
                                  pgb_error *error)
{
    output->stream = open_memstream(bytes, count);
    return output->stream ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

static pgb_status fail_to_write(const struct pgb_output *output, pgb_error *error)
{
    if (!output->file.name)
        return PGB_OUT_OF_MEMORY(error);
    return PGB_FAIL_SYSTEM(error, errno, "write", output->file.name);
}

pgb_status pgb_output_put(struct pgb_output *output, const void *bytes, size_t count,
                          pgb_error *error)
{
    if (output->file.most_bytes > 0)
        PGB_TRY(pgb_file_check_limit(
            &output->file, (uint64_t)pgb_stamp_of(output->file.descriptor).bytes + count, error));
    if (!output->stream)
        output->stream = fdopen(output->file.descriptor, "w");
    if (!output->stream || fwrite(bytes, 1, count, output->stream) != count)
        return fail_to_write(output, error);
    return PGB_OK;
}

pgb_status pgb_output_flush(struct pgb_output *output, pgb_error *error)
{
    return output->stream && fflush(output->stream) != 0 ? fail_to_write(output, error) : PGB_OK;
}

static pgb_status replace(struct pgb_output *output, pgb_error *error)
{
    if (rename(output->temporary, output->target) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "replace", output->file.name);
    free(output->temporary);
    output->temporary = NULL;
    return PGB_OK;
}

/* Linux cannot link over a file, so that takes a second name, which SIGKILL may leave behind. The
 * name follows from the target's, and so the next commit clears it away. */
static pgb_status give_name(struct pgb_output *output, pgb_error *error)
{
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", output->file.descriptor);
    if (linkat(AT_FDCWD, handle, AT_FDCWD, output->target, AT_SYMLINK_FOLLOW) == 0)
        return PGB_OK;
    const char *slash = strrchr(output->target, '/');
    const char *name = slash ? slash + 1 : output->target;
    PGB_TRY(name_temporary(output, XXH3_64bits(name, strlen(name)), error));
    unlink(output->temporary);
    if (linkat(AT_FDCWD, handle, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "create", output->file.name);
    return replace(output, error);
}

/* So that the name survives a power cut. The file is in place by now, so this cannot fail it. */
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
    PGB_TRY(pgb_output_flush(output, error));
    if (!output->target)
        return PGB_OK;
    if (fsync(output->file.descriptor) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "write", output->file.name);
    PGB_TRY((output->temporary ? replace : give_name)(output, error));
    sync_folder(output->target);
    return PGB_OK;
}

void pgb_output_close(struct pgb_output *output)
{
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

pgb_status pgb_output_spare(const char *path, const char *input, pgb_error *error)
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
