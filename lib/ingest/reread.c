/* Repeats the first reading of a table without its notes, and checks that the files are unchanged.
 */
#include "ingest/reread.h"

#include "base/digest.h"
#include "pagefile/writer.h"

static pgb_status hash_file(const char *path, uint64_t *stamps, pgb_error *error)
{
    struct pgb_file file = {0};
    PGB_TRY(pgb_file_open(&file, path, error));
    const struct pgb_stamp stamp = pgb_stamp_of(file.descriptor);
    *stamps = pgb_hash_bytes(pgb_hash_text(*stamps, path), &stamp, sizeof stamp);
    pgb_file_close(&file);
    return PGB_OK;
}

static pgb_status hash_files(const struct pgb_files *files, uint64_t *stamps, pgb_error *error)
{
    *stamps = 0;
    for (size_t i = 0; i < files->count; i++)
        PGB_TRY(hash_file(files->items[i].path, stamps, error));
    return PGB_OK;
}

static pgb_status check_unchanged(const struct pgb_rereader *rereader, pgb_error *error)
{
    uint64_t stamps = 0;
    PGB_TRY(hash_files(rereader->files, &stamps, error));
    return stamps == rereader->stamps ? PGB_OK : PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
}

static pgb_status check_columns(void *context, const struct pgb_columns *columns, pgb_error *error)
{
    const struct pgb_packing *packing = context;
    return columns->feature_count == packing->spool.features
               ? PGB_OK
               : PGB_FAIL(error, PGB_ERROR_DATA, PGB_CHANGED_DATA);
}

static pgb_status take_batch(void *context, const struct pgb_batch *batch, pgb_error *error)
{
    struct pgb_packing *packing = context;
    return pgb_dense_add(&packing->dense, batch, error);
}

static pgb_status read_again(void *context, pgb_error *error)
{
    const struct pgb_rereader *rereader = context;
    struct pgb_params quiet = *rereader->input->params;
    quiet.log = (struct pgb_log){0};
    struct pgb_input input = *rereader->input;
    input.params = &quiet;
    input.is_repeat = true;
    input.sink = (struct pgb_sink){.begin = check_columns,
                                   .take = take_batch,
                                   .spare_bytes = input.sink.spare_bytes,
                                   .takes_arrays = true,
                                   .context = rereader->packing};
    PGB_TRY(check_unchanged(rereader, error));
    PGB_TRY(pgb_read_listed(&input, rereader->source, rereader->files, error));
    return check_unchanged(rereader, error);
}

pgb_status pgb_rereader_start(struct pgb_rereader *rereader, pgb_error *error)
{
    const struct pgb_files *files = rereader->files;
    bool can_be_reread = false;
    PGB_TRY(pgb_files_can_be_reread(rereader->input->params, files, &can_be_reread, error));
    if (can_be_reread) {
        rereader->packing->reread = read_again;
        rereader->packing->reread_context = rereader;
        PGB_TRY(hash_files(files, &rereader->stamps, error));
    }
    return pgb_read_listed(rereader->input, rereader->source, files, error);
}
