/* Opens the output for a page file, and commits it together with the other processes' shards. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/pack.h"

pgb_status pgb_open_page_output(struct pgb_output *output, const char *path, pgb_error *error)
{
    PGB_TRY(pgb_output_open(output, path, error));
    if (!output->target)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "pages cannot go to a pipe or a device; name a file");
    return PGB_OK;
}

static bool is_at_target(const struct pgb_output *output)
{
    struct stat own;
    struct stat named;
    return fstat(output->file.descriptor, &own) == 0 && stat(output->target, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

/* Nothing is replaced until every shard is safely on its disk. */
static pgb_status commit_together(struct pgb_output *output, struct pgb_team *comm,
                                  pgb_error *error)
{
    if (fsync(output->file.descriptor) != 0)
        return PGB_FAIL_SYSTEM(error, errno, "write", output->file.name);
    PGB_TRY(pgb_team_settle(comm, PGB_OK, error));
    PGB_TRY(pgb_output_commit(output, error));
    PGB_TRY(pgb_team_settle(comm, PGB_OK, error));
    if (!is_at_target(output))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "another process has written %s too; give each process its own path",
                        output->file.name);
    return PGB_OK;
}

pgb_status pgb_commit_page_output(struct pgb_output *output, struct pgb_team *comm,
                                  pgb_error *error)
{
    if (pgb_is_single_rank(comm))
        return pgb_output_commit(output, error);
    const pgb_status status = pgb_team_settle(comm, commit_together(output, comm, error), error);
    if (status != PGB_OK && is_at_target(output))
        unlink(output->target);
    return status;
}

void pgb_adopt_page_output(struct pgb_pagefile *pagefile, struct pgb_output *output)
{
    pagefile->file = output->file;
    output->file = (struct pgb_file){0};
    pgb_file_bypass_cache(&pagefile->file, true);
}
