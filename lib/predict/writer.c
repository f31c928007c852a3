/* The calls that write predictions to a file: opens the output, sends each batch to its format, and
 * commits the file. */
#include "predict/writer.h"

#include "pagefile/view.h"

pgb_status pgb_writer_flush(struct pgb_prediction_writer *writer, pgb_error *error)
{
    const size_t count = writer->buffered_bytes;
    writer->buffered_bytes = 0;
    return pgb_output_put(writer->destination, writer->buffer, count, error);
}

pgb_status pgb_writer_put(struct pgb_prediction_writer *writer, const void *bytes, size_t count,
                          pgb_error *error)
{
    if (writer->buffered_bytes + count > sizeof writer->buffer)
        PGB_TRY(pgb_writer_flush(writer, error));
    if (count > sizeof writer->buffer)
        return pgb_output_put(writer->destination, bytes, count, error);
    memcpy(writer->buffer + writer->buffered_bytes, bytes, count);
    writer->buffered_bytes += count;
    return PGB_OK;
}

/* Returns the memory that the output's format takes beyond the predictor's plan. */
static uint64_t format_bytes(const struct pgb_prediction_writer *writer)
{
    if (!writer->output.file.name)
        return 0;
    if (pgb_writes_parquet(writer))
        return pgb_parquet_output_bytes(writer);
    return writer->format.compression == PGB_UNCOMPRESSED ? 0 : PGB_COMPRESSOR_BYTES;
}

static uint64_t held_bytes(void *context)
{
    const struct pgb_prediction_writer *writer = context;
    const struct pgb_output *destination = writer->destination;
    const bool on_scratch = destination && destination != &writer->output;
    return format_bytes(writer) + (on_scratch ? pgb_file_memory_bytes(&destination->file) : 0);
}

pgb_status pgb_writer_open_scratch(const struct pgb_prediction_writer *writer,
                                   struct pgb_output *scratch, pgb_error *error)
{
    PGB_TRY(pgb_file_open_scratch(&scratch->file, writer->params->text.scratch, error));
    const uint64_t spare = pgb_predictor_spare_bytes(writer->predictor);
    /* For Parquet, rank 0 of several has two such files: its own rows, and those of all. */
    const bool has_two = pgb_writes_parquet(writer) && !pgb_is_single_rank(writer->params->comm);
    const uint64_t files = has_two ? 2 : 1;
    pgb_file_limit_memory(&scratch->file, (spare - pgb_min(spare, format_bytes(writer))) / files);
    return PGB_OK;
}

static pgb_status check_ids(const struct pgb_prediction_writer *writer,
                            const pgb_prediction_batch *batch, pgb_error *error)
{
    if (batch->id_count != writer->id_count)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "@{id} names %zu columns of %s, and %zu of another input; name each once",
                        batch->id_count, batch->source, writer->id_count);
    for (size_t id = 0; pgb_writes_parquet(writer) && id < batch->id_count; id++)
        if (!pgb_formats_can_share_column(writer->ids[id].arrow_format,
                                          batch->ids[id].arrow_format))
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "the id '%.64s' has another type in %s than in another input, and a "
                            "Parquet column has one type; predict them separately, or write CSV",
                            batch->ids[id].name, batch->source);
    return PGB_OK;
}

pgb_status pgb_writer_accept_ids(struct pgb_prediction_writer *writer,
                                 const pgb_prediction_batch *batch, bool is_first, pgb_error *error)
{
    if (writer->ids) {
        PGB_TRY(check_ids(writer, batch, error));
    } else {
        PGB_TRY(PGB_NEW(writer->ids, batch->id_count, error));
        writer->id_count = batch->id_count;
        is_first = true;
    }
    for (size_t id = 0; is_first && id < batch->id_count; id++) {
        PGB_TRY(pgb_copy_text(&writer->ids[id].name, batch->ids[id].name, error));
        PGB_TRY(pgb_copy_text(&writer->ids[id].arrow_format, batch->ids[id].arrow_format, error));
    }
    return PGB_OK;
}

/* Parquet needs a column's type before its first row, and that of a text id depends on all rows. */
static pgb_status spool_if_untyped(struct pgb_prediction_writer *writer, pgb_error *error)
{
    for (size_t id = 0; !writer->destination && id < writer->id_count; id++)
        if (pgb_format_is_untyped(writer->ids[id].arrow_format)) {
            PGB_TRY(pgb_writer_open_scratch(writer, &writer->spool, error));
            writer->destination = &writer->spool;
        }
    return PGB_OK;
}

static pgb_status write_batch(void *context, const pgb_prediction_batch *batch, pgb_error *error)
{
    struct pgb_prediction_writer *writer = context;
    if (batch->rows == 0) {
        PGB_TRY(pgb_writer_accept_ids(writer, batch, false, error));
        return spool_if_untyped(writer, error);
    }
    if (!pgb_writes_parquet(writer))
        return pgb_write_csv_batch(writer, batch, error);
    return (writer->destination ? pgb_spool_batch : pgb_write_parquet_batch)(writer, batch, error);
}

pgb_status pgb_write_rows(struct pgb_prediction_writer *writer, const pgb_source *source,
                          struct pgb_page_range pages, pgb_error *error)
{
    const struct pgb_receiver receiver = {write_batch, held_bytes, writer};
    return pgb_predict_source(writer->predictor, writer->params, source, pages, &receiver, error);
}

static pgb_status open_output(struct pgb_prediction_writer *writer, const char *path,
                              pgb_error *error)
{
    PGB_TRY(pgb_output_open(&writer->output, path, error));
    const uint64_t budget = pgb_predictor_host_budget(writer->predictor);
    if (format_bytes(writer) > pgb_predictor_spare_bytes(writer->predictor))
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a host budget of %s has no room to encode %s; give @{host_memory=%s}, or "
                        "write plain CSV",
                        pgb_size_text(budget).text, writer->output.file.name,
                        pgb_size_text(2 * (budget + format_bytes(writer))).text);
    if (pgb_writes_parquet(writer))
        return PGB_OK;
    writer->destination = &writer->output;
    writer->needs_header = true;
    return pgb_output_compress(&writer->output, writer->format.compression, error);
}

static pgb_status finish_output(struct pgb_prediction_writer *writer, pgb_error *error)
{
    if (writer->spool.file.name)
        PGB_TRY(pgb_replay_spool(writer, error));
    PGB_TRY(
        (pgb_writes_parquet(writer) ? pgb_finish_parquet : pgb_write_csv_header)(writer, error));
    PGB_TRY(pgb_output_commit(&writer->output, error));
    pgb_warn_of_escapes(writer);
    return PGB_OK;
}

static pgb_status write_table(struct pgb_prediction_writer *writer, const pgb_source *given,
                              const char *path, bool format_by_name, pgb_error *error)
{
    struct pgb_team *comm = writer->params->comm;
    const bool is_root = pgb_comm_rank(comm) == 0;
    pgb_source source;
    PGB_TRY(pgb_source_check(given, &source, error));
    PGB_TRY(
        pgb_choose_table_format(is_root && format_by_name ? path : NULL, &writer->format, error));
    PGB_TRY(pgb_broadcast(comm, 0, &writer->format.delimiter, 1, error));
    if (is_root) {
        PGB_TRY(pgb_source_check_overwrite(&source, path, error));
        PGB_TRY(open_output(writer, path, error));
    }
    PGB_TRY(pgb_is_single_rank(comm) ? pgb_write_rows(writer, given, PGB_ALL_PAGES, error)
                                     : pgb_write_rows_distributed(writer, &source, error));
    return is_root ? finish_output(writer, error) : PGB_OK;
}

static void free_writer(struct pgb_prediction_writer *writer)
{
    pgb_close_parquet(writer);
    pgb_output_close(&writer->spool);
    pgb_output_close(&writer->output);
    for (size_t id = 0; id < writer->id_count; id++) {
        free(writer->ids[id].name);
        free(writer->ids[id].arrow_format);
    }
    free(writer->ids);
    free(writer);
}

static pgb_status write_predictions(const pgb_predictor *predictor, const pgb_params *params,
                                    const pgb_source *source, const char *path, bool format_by_name,
                                    pgb_error *error)
{
    struct pgb_prediction_writer *writer = NULL;
    pgb_status status = PGB_NEW(writer, 1, error);
    if (status == PGB_OK) {
        writer->predictor = predictor;
        writer->params = params;
        status = write_table(writer, source, path, format_by_name, error);
        free_writer(writer);
    }
    return pgb_team_settle(params->comm, status, error);
}

static pgb_status write_data(struct pgb_prediction_writer *writer, const struct pgb_pagefile *data,
                             const char *path, pgb_error *error)
{
    const struct pgb_receiver receiver = {write_batch, held_bytes, writer};
    const struct pgb_pagefile *base = pgb_base_file(data);
    PGB_TRY(pgb_choose_table_format(path, &writer->format, error));
    for (size_t i = 0; i < pgb_pagefile_source_count(base); i++)
        PGB_TRY(pgb_check_not_overwriting(path, pgb_pagefile_source(base, i)->file.name, error));
    PGB_TRY(open_output(writer, path, error));
    PGB_TRY(pgb_predict_data(writer->predictor, writer->params, data, &receiver, error));
    return finish_output(writer, error);
}

pgb_status pgb_write_data_predictions(const struct pgb_predictor *predictor,
                                      const pgb_params *params, const struct pgb_pagefile *data,
                                      const char *path, pgb_error *error)
{
    struct pgb_prediction_writer *writer = NULL;
    PGB_TRY(PGB_NEW(writer, 1, error));
    writer->predictor = predictor;
    writer->params = params;
    const pgb_status status = write_data(writer, data, path, error);
    free_writer(writer);
    return status;
}

pgb_status pgb_predictor_write(pgb_predictor *predictor, const pgb_params *params,
                               const pgb_source *source, const char *path, pgb_error *error)
{
    return write_predictions(predictor, params, source, path, true, error);
}

pgb_status pgb_predictor_write_csv(pgb_predictor *predictor, const pgb_params *params,
                                   const pgb_source *source, const char *path, pgb_error *error)
{
    return write_predictions(predictor, params, source, path, false, error);
}
