/* Writes and reads the checkpoint file. */
#include "train/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "train/trainer.h"

static const char MAGIC[8] = "\x89PGC\r\n\x1a\n";

struct preamble {
    char magic[8];
    uint64_t version;
    uint64_t checksum; /* XXH3 of the rest of the file, from the next field on */
    uint64_t finished;
    double rate;
    uint64_t initial_trees;
    uint64_t rounds;
    uint64_t score_count;
    uint64_t spread_count;
    uint64_t settings_bytes;
    uint64_t fields[PGB_FINGERPRINT_COUNT];
};

enum {
    CHECKED_FROM = offsetof(struct preamble, finished),
    UNSTORED_BYTES = offsetof(struct pgb_round, seconds),
    CHUNK_BYTES = 1 << 15,
};

_Static_assert(sizeof(struct preamble) == 184 && sizeof(struct pgb_round) - UNSTORED_BYTES == 72,
               "these are the stored format, so a change needs a new version");

static pgb_status compute_checksum(const struct pgb_file *file, uint64_t *checksum,
                                   pgb_error *error)
{
    const uint64_t end = (uint64_t)pgb_stamp_of(file->descriptor).bytes;
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return PGB_OUT_OF_MEMORY(error);
    XXH3_64bits_reset(state);
    pgb_status status = PGB_OK;
    for (uint64_t at = CHECKED_FROM; status == PGB_OK && at < end; at += CHUNK_BYTES) {
        char chunk[CHUNK_BYTES];
        const size_t count = pgb_min(CHUNK_BYTES, end - at);
        status = pgb_file_read(file, chunk, count, at, error);
        XXH3_64bits_update(state, chunk, status == PGB_OK ? count : 0);
    }
    *checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return status;
}

static pgb_status write_contents(const struct pgb_checkpoint *checkpoint, size_t trees,
                                 struct pgb_output *output, pgb_error *error)
{
    const struct pgb_fingerprint *fingerprint = &checkpoint->fingerprint;
    const struct pgb_history *history = &checkpoint->history;
    struct preamble preamble = {
        .version = checkpoint->version,
        .finished = checkpoint->finished,
        .rate = checkpoint->rate,
        .initial_trees = checkpoint->initial_trees,
        .rounds = history->rounds,
        .score_count = history->score_count,
        .spread_count = history->spread_count,
        .settings_bytes = fingerprint->settings_bytes,
    };
    memcpy(preamble.magic, MAGIC, sizeof MAGIC);
    memcpy(preamble.fields, fingerprint->fields, sizeof preamble.fields);
    PGB_TRY(pgb_output_put(output, &preamble, sizeof preamble, error));
    PGB_TRY(pgb_output_put(output, fingerprint->settings, fingerprint->settings_bytes, error));
    for (uint64_t round = 0; round < history->rounds; round++)
        PGB_TRY(pgb_output_put(output, (char *)pgb_round_at(history, round) + UNSTORED_BYTES,
                               pgb_round_bytes(history) - UNSTORED_BYTES, error));
    PGB_TRY(pgb_model_write(checkpoint->model, trees, output, error));

    PGB_TRY(pgb_output_flush(output, error));
    PGB_TRY(compute_checksum(&output->file, &preamble.checksum, error));
    PGB_TRY(pgb_file_write(&output->file, &preamble, sizeof preamble, 0, error));
    return pgb_output_commit(output, error);
}

pgb_status pgb_checkpoint_write(const struct pgb_checkpoint *checkpoint, size_t trees,
                                const char *path, pgb_error *error)
{
    struct pgb_output output = {0};
    pgb_status status = pgb_output_open(&output, path, error);
    if (status == PGB_OK)
        status = write_contents(checkpoint, trees, &output, error);
    pgb_output_close(&output);
    return status;
}

struct source {
    FILE *stream;         /* NULL if there is no checkpoint */
    struct pgb_file file; /* the descriptor of `stream`, for reads at an offset */
    uint64_t bytes;
    struct preamble preamble;
};

static pgb_status fail_damaged(const struct source *source, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the checkpoint %s is damaged; restore a copy, or delete it to start again",
                    source->file.name);
}

static pgb_status read_preamble(struct source *source, pgb_error *error)
{
    struct preamble *preamble = &source->preamble;
    const char *path = source->file.name;
    PGB_TRY(
        pgb_file_read(&source->file, preamble, pgb_min(source->bytes, sizeof *preamble), 0, error));
    if (memcmp(preamble->magic, MAGIC, sizeof MAGIC) != 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is not a checkpoint, and would be replaced by one; choose another name",
                        path);
    if (preamble->version > PGB_CHECKPOINT_VERSION)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has checkpoint format %" PRIu64
                        ", and this pageboost reads %d; upgrade it",
                        path, preamble->version, PGB_CHECKPOINT_VERSION);
    return preamble->version > 0 && source->bytes > sizeof *preamble ? PGB_OK
                                                                     : fail_damaged(source, error);
}

static pgb_status open_source(struct source *source, const char *path, pgb_error *error)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return errno == ENOENT ? PGB_OK : PGB_FAIL_SYSTEM(error, errno, "open", path);
    if (!S_ISREG(info.st_mode))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "a checkpoint cannot be kept in %s, which is no regular file; name one",
                        path);
    if (info.st_size == 0)
        return PGB_OK;
    source->stream = fopen(path, "re");
    if (!source->stream)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    source->file = (struct pgb_file){.name = (char *)path, .descriptor = fileno(source->stream)};
    source->bytes = (uint64_t)pgb_stamp_of(source->file.descriptor).bytes;
    return read_preamble(source, error);
}

static pgb_status open_copy(struct source *source, struct pgb_output *copy, const char *path,
                            pgb_error *error)
{
    PGB_TRY(pgb_output_flush(copy, error));
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", copy->file.descriptor);
    PGB_TRY(open_source(source, handle, error));
    source->file.name = (char *)path;
    return PGB_OK;
}

/* Rank 0 opens the checkpoint and broadcasts it. The other ranks read a copy in their scratch
 * folder, so the hosts need no shared disk. */
static pgb_status open_on_all_ranks(struct source *source, const struct pgb_params *params,
                                    const char *path, pgb_error *error)
{
    struct pgb_team *comm = params->comm;
    const bool is_first = pgb_comm_rank(comm) == 0;
    if (is_first)
        PGB_TRY(open_source(source, path, error));
    uint64_t bytes = source->bytes;
    PGB_TRY(pgb_broadcast(comm, 0, &bytes, sizeof bytes, error));
    if (pgb_is_single_rank(comm) || bytes == 0)
        return PGB_OK;
    if (is_first)
        return pgb_broadcast_file(comm, 0, &source->file, 0, bytes, NULL, error);
    struct pgb_output copy = {0};
    pgb_status status = pgb_file_open_scratch(&copy.file, params->text.scratch, error);
    if (status == PGB_OK)
        status = pgb_broadcast_file(comm, 0, NULL, 0, bytes, &copy, error);
    if (status == PGB_OK)
        status = open_copy(source, &copy, path, error);
    pgb_output_close(&copy);
    return status;
}

static pgb_status read_bytes(const struct source *source, void *bytes, size_t count,
                             pgb_error *error)
{
    if (fread(bytes, 1, count, source->stream) == count)
        return PGB_OK;
    return ferror(source->stream) ? PGB_FAIL_SYSTEM(error, errno, "read", source->file.name)
                                  : fail_damaged(source, error);
}

/* Reads everything before the model. Each count is checked against the file's size before memory is
 * allocated for it. */
static pgb_status read_run_state(struct pgb_checkpoint *checkpoint, struct source *source,
                                 pgb_error *error)
{
    struct preamble *preamble = &source->preamble;
    struct pgb_fingerprint *fingerprint = &checkpoint->fingerprint;
    struct pgb_history *history = &checkpoint->history;
    PGB_TRY(read_bytes(source, preamble, sizeof *preamble, error));
    *history = (struct pgb_history){.score_count = preamble->score_count,
                                    .spread_count = preamble->spread_count};
    if (history->score_count > PGB_MAX_SCORES || history->spread_count > 2 * (uint64_t)UINT16_MAX ||
        preamble->rounds < 1 ||
        preamble->rounds > source->bytes / (pgb_round_bytes(history) - UNSTORED_BYTES) ||
        preamble->settings_bytes < 1 || preamble->settings_bytes > source->bytes ||
        !(preamble->rate > 0 && preamble->rate <= 1))
        return fail_damaged(source, error);
    checkpoint->version = preamble->version;
    checkpoint->finished = preamble->finished;
    checkpoint->rate = preamble->rate;
    checkpoint->initial_trees = preamble->initial_trees;
    memcpy(fingerprint->fields, preamble->fields, sizeof fingerprint->fields);

    fingerprint->settings_bytes = preamble->settings_bytes;
    PGB_TRY(PGB_NEW(fingerprint->settings, fingerprint->settings_bytes, error));
    PGB_TRY(read_bytes(source, fingerprint->settings, fingerprint->settings_bytes, error));
    if (fingerprint->settings[fingerprint->settings_bytes - 1] != '\0')
        return fail_damaged(source, error);

    history->rounds = history->reserved = history->capacity = preamble->rounds;
    PGB_TRY(PGB_NEW(history->records, history->rounds * pgb_round_bytes(history), error));
    for (uint64_t round = 0; round < history->rounds; round++)
        PGB_TRY(read_bytes(source, (char *)pgb_round_at(history, round) + UNSTORED_BYTES,
                           pgb_round_bytes(history) - UNSTORED_BYTES, error));
    return PGB_OK;
}

static pgb_status read_contents(struct pgb_checkpoint *checkpoint, const struct pgb_params *params,
                                struct source *source, pgb_error *error)
{
    uint64_t checksum = 0;
    PGB_TRY(compute_checksum(&source->file, &checksum, error));
    if (checksum != source->preamble.checksum)
        return fail_damaged(source, error);
    PGB_TRY(read_run_state(checkpoint, source, error));
    const struct pgb_params low_memory = pgb_low_memory_params(params);
    PGB_TRY(
        pgb_model_read(&low_memory, source->stream, source->file.name, &checkpoint->model, error));
    const uint64_t trees = checkpoint->model->tree_count;
    const uint64_t round_trees = pgb_model_round_trees(checkpoint->model);
    if (checkpoint->initial_trees > trees || checkpoint->initial_trees % round_trees != 0 ||
        (trees - checkpoint->initial_trees) / round_trees != checkpoint->history.rounds)
        return fail_damaged(source, error);
    return PGB_OK;
}

pgb_status pgb_checkpoint_read(struct pgb_checkpoint *checkpoint, const struct pgb_params *params,
                               const char *path, pgb_error *error)
{
    struct source source = {0};
    pgb_status status = open_on_all_ranks(&source, params, path, error);
    if (status == PGB_OK && source.stream)
        status = read_contents(checkpoint, params, &source, error);
    if (source.stream)
        fclose(source.stream);
    return status;
}

pgb_status pgb_checkpoint_check_overwrite(const char *path, pgb_error *error)
{
    struct source source = {0};
    pgb_status status = open_source(&source, path, error);
    if (status == PGB_OK && source.stream && !source.preamble.finished)
        status =
            PGB_FAIL(error, PGB_ERROR_USAGE,
                     "%s holds %" PRIu64 " rounds of a run that has not finished; pass @{resume} "
                     "to go on with it, or delete the file to start again",
                     path, source.preamble.rounds);
    if (source.stream)
        fclose(source.stream);
    return status;
}

void pgb_checkpoint_close(struct pgb_checkpoint *checkpoint)
{
    free(checkpoint->fingerprint.settings);
    free(checkpoint->history.records);
    pgb_model_free(checkpoint->model);
    *checkpoint = (struct pgb_checkpoint){0};
}
