/* Files: see file.h. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"

/* Takes the result of an open call, and with it the blame for errno. */
static pgb_status adopt(struct pgb_file *file, int descriptor, const char *verb, const char *name,
                        pgb_error *error)
{
    if (descriptor < 0)
        return PGB_FAIL_SYSTEM(error, errno, verb, name);
    file->descriptor = descriptor;
    const pgb_status status = pgb_set_text(&file->name, name, strlen(name), error);
    if (status != PGB_OK)
        close(descriptor);
    return status;
}

pgb_status pgb_file_open(struct pgb_file *file, const char *path, pgb_error *error)
{
    return adopt(file, open(path, O_RDONLY | O_CLOEXEC), "open", path, error);
}

const char *pgb_scratch_folder(const char *folder)
{
    if (!folder)
        folder = secure_getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

pgb_status pgb_file_open_scratch(struct pgb_file *file, const char *folder, pgb_error *error)
{
    folder = pgb_scratch_folder(folder);
    char name[PATH_MAX + 32];
    char pattern[PATH_MAX + 32];
    snprintf(name, sizeof name, "a scratch file in %s (--scratch)", folder);
    snprintf(pattern, sizeof pattern, "%s/pageboost-XXXXXX", folder);
    const int descriptor = mkostemp(pattern, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(pattern);
    return adopt(file, descriptor, "create", name, error);
}

void pgb_file_close(struct pgb_file *file)
{
    if (file->name)
        close(file->descriptor);
    free(file->name);
    *file = (struct pgb_file){0};
}

pgb_status pgb_file_reserve(const struct pgb_file *file, uint64_t bytes, pgb_error *error)
{
    const int code = posix_fallocate(file->descriptor, 0, (off_t)bytes);
    if (code == 0)
        return PGB_OK;
    char verb[64];
    snprintf(verb, sizeof verb, "make room for %s in", pgb_size_text(bytes).text);
    return PGB_FAIL_SYSTEM(error, code, verb, file->name);
}

void pgb_file_bypass_cache(const struct pgb_file *file, bool bypass)
{
    const int flags = fcntl(file->descriptor, F_GETFL);
    fcntl(file->descriptor, F_SETFL, bypass ? flags | O_DIRECT : flags & ~O_DIRECT);
}

static pgb_status transfer(const struct pgb_file *file, bool writing, char *bytes, size_t count,
                           uint64_t offset, pgb_error *error)
{
    bool buffered = false;
    for (size_t done = 0; done < count;) {
        const off_t at = (off_t)(offset + done);
        const ssize_t moved = writing ? pwrite(file->descriptor, bytes + done, count - done, at)
                                      : pread(file->descriptor, bytes + done, count - done, at);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved == 0) {
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s is cut short before byte %" PRIu64 "; copy or pack it again",
                            file->name, offset + count);
        } else if (errno == EINVAL && !buffered) {
            pgb_file_bypass_cache(file, false);
            buffered = true;
        } else if (errno != EINTR) {
            return PGB_FAIL_SYSTEM(error, errno, writing ? "write" : "read", file->name);
        }
    }
    return PGB_OK;
}

pgb_status pgb_file_read(const struct pgb_file *file, void *bytes, size_t count, uint64_t offset,
                         pgb_error *error)
{
    return transfer(file, false, bytes, count, offset, error);
}

pgb_status pgb_file_write(const struct pgb_file *file, const void *bytes, size_t count,
                          uint64_t offset, pgb_error *error)
{
    return transfer(file, true, (char *)bytes, count, offset, error);
}

static const char *folder_of(const char *path, char buffer[PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

static pgb_status choose_temporary(struct pgb_output *output, pgb_error *error)
{
    uint64_t salt = 0;
    if (getrandom(&salt, sizeof salt, 0) < 0)
        return PGB_FAIL_SYSTEM(error, errno, "name", output->target);
    char folder[PATH_MAX];
    char name[PATH_MAX + 32];
    snprintf(name, sizeof name, "%s/.pageboost-%016" PRIx64, folder_of(output->target, folder),
             salt);
    return pgb_set_text(&output->temporary, name, strlen(name), error);
}

/* O_TMPFILE leaves nothing behind even after SIGKILL; network file systems lack it. */
static pgb_status open_replacement(struct pgb_output *output, const char *path, pgb_error *error)
{
    char buffer[PATH_MAX];
    const char *target = realpath(path, buffer) ? buffer : path;
    PGB_TRY(pgb_set_text(&output->target, target, strlen(target), error));
    int descriptor = open(folder_of(output->target, buffer), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        PGB_TRY(choose_temporary(output, error));
        descriptor = open(output->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    }
    return adopt(&output->file, descriptor, "create", path, error);
}

pgb_status pgb_output_open(struct pgb_output *output, const char *path, pgb_error *error)
{
    if (!path)
        return adopt(&output->file, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "write",
                     "standard output", error);
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return PGB_FAIL_SYSTEM(error, errno, "create", path);
    if (exists && !S_ISREG(old.st_mode))
        return adopt(&output->file, open(path, O_WRONLY | O_CLOEXEC), "write", path, error);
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
    if (!output->stream)
        output->stream = fdopen(output->file.descriptor, "w");
    if (!output->stream || fwrite(bytes, 1, count, output->stream) != count)
        return fail_to_write(output, error);
    return PGB_OK;
}

pgb_status pgb_output_commit(struct pgb_output *output, pgb_error *error)
{
    const struct pgb_file *file = &output->file;
    if (output->stream && fflush(output->stream) != 0)
        return fail_to_write(output, error);
    if (!output->target)
        return PGB_OK;
    if (fsync(file->descriptor) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "write", file->name);
    if (!output->temporary) {
        char handle[32];
        snprintf(handle, sizeof handle, "/proc/self/fd/%d", file->descriptor);
        PGB_TRY(choose_temporary(output, error));
        if (linkat(AT_FDCWD, handle, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) != 0)
            return PGB_FAIL_SYSTEM(error, errno, "create", file->name);
    }
    if (rename(output->temporary, output->target) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "replace", file->name);
    free(output->temporary);
    output->temporary = NULL;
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
