/* Digests the bytes of what a sweep reads, so that its folder knows them again under any name. */
#include <inttypes.h>
#include <xxhash.h>

#include "sweep.h"

enum {
    CHUNK_BYTES = 1 << 18
};
static const off_t NOTABLE_BYTES = (off_t)1 << 30;

struct digest {
    bool quiet;
    char *chunk;
    size_t given_length; /* of the path that is being visited */
    uint64_t hash;
};

static pgb_status digest_file(void *context, const char *path, const struct stat *about,
                              pgb_error *error)
{
    struct digest *digest = context;
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_SYSTEM(error, "open", path);
    if (!digest->quiet && about->st_size >= NOTABLE_BYTES)
        fprintf(stderr, "taking the checksum of %s\n", path);
    /* The name of a folder below the one given can be a column. */
    const char *found = path + digest->given_length;
    found += strspn(found, "/");
    digest->hash = XXH3_64bits_withSeed(found, strlen(found), digest->hash);
    for (size_t bytes = 0; (bytes = fread(digest->chunk, 1, CHUNK_BYTES, file)) > 0;)
        digest->hash = XXH3_64bits_withSeed(digest->chunk, bytes, digest->hash);
    const pgb_status status = ferror(file) ? FAIL_SYSTEM(error, "read", path) : PGB_OK;
    fclose(file);
    return status;
}

static pgb_status check_lasts(const char *path, pgb_error *error)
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
    struct digest digest = {.quiet = sweep->quiet, .chunk = allocate(&arena, CHUNK_BYTES, 1)};
    pgb_status status = PGB_OK;
    for (size_t i = 0; status == PGB_OK && i < count; i++) {
        digest.given_length = strlen(paths[i]);
        status = check_lasts(paths[i], error);
        if (status == PGB_OK)
            status = visit_files(paths[i], digest_file, &digest, error);
    }
    close_arena(&arena);
    sweep->inputs[sweep->input_count++] = (struct input){
        .role = role,
        .name = count > 1 ? format(sweep->arena, "%s and %zu more", paths[0], count - 1) : paths[0],
        .digest = format(sweep->arena, "%016" PRIx64, digest.hash)};
    return status;
}

pgb_status digest_inputs(struct sweep *sweep, pgb_error *error)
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
                           &valid->items[i], 1, error);
    return status == PGB_OK && model ? add_input(sweep, "starting model", &model, 1, error)
                                     : status;
}
