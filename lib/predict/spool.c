/* Keeps rows on scratch until the Parquet file can be written. A row is its predictions, and then
 * for each id a 64-bit length, which is -1 for a null, and the text. */
#include "predict/writer.h"

enum pgb_text_content pgb_content_of(struct pgb_text cell)
{
    if (!cell.bytes || cell.length == 0)
        return PGB_ONLY_EMPTY;
    const size_t sign = cell.bytes[0] == '-';
    uint64_t magnitude = 0;
    const bool is_integer = cell.length > sign && cell.bytes[sign] >= '0' &&
                            (cell.bytes[sign] != '0' || cell.length == 1) &&
                            pgb_parse_count(cell.bytes + sign, cell.length - sign, &magnitude) &&
                            magnitude <= (uint64_t)INT64_MAX + sign;
    return is_integer ? PGB_ONLY_INTEGERS : PGB_ANY_TEXT;
}

static pgb_status put_id(struct pgb_prediction_writer *writer, struct pgb_output_id *id,
                         struct pgb_text cell, pgb_error *error)
{
    id->content = pgb_max(id->content, pgb_content_of(cell));
    const int64_t length = cell.bytes ? (int64_t)cell.length : -1;
    PGB_TRY(pgb_writer_put(writer, &length, sizeof length, error));
    return cell.bytes ? pgb_writer_put(writer, cell.bytes, cell.length, error) : PGB_OK;
}

pgb_status pgb_spool_batch(struct pgb_prediction_writer *writer, const pgb_prediction_batch *batch,
                           pgb_error *error)
{
    const size_t width = writer->predictor->width;
    for (size_t row = 0; row < batch->rows; row++) {
        PGB_TRY(
            pgb_writer_put(writer, batch->predictions + row * width, width * sizeof(float), error));
        for (size_t id = 0; id < batch->id_count; id++)
            PGB_TRY(put_id(writer, &writer->ids[id], pgb_id_cell(&batch->ids[id], row), error));
    }
    return pgb_writer_flush(writer, error);
}

struct replay {
    struct pgb_prediction_writer *writer;
    uint64_t spool_bytes;
    uint64_t offset; /* of the next byte; the writer's buffer has the aligned block around it */

    /* The current row. */
    float *predictions;
    pgb_id_column *ids;
    struct cell {
        int64_t offsets[2];
        uint8_t is_null;
        char *text;
        size_t capacity;
    } * cells;
};

static pgb_status read_bytes(struct replay *replay, void *bytes, size_t count, pgb_error *error)
{
    struct pgb_prediction_writer *writer = replay->writer;
    while (count > 0) {
        const size_t start = replay->offset % sizeof writer->buffer;
        if (start == 0) {
            PGB_TRY(pgb_check_cancel(&writer->params->cancel, error));
            PGB_TRY(
                pgb_file_read(&writer->spool.file, writer->buffer,
                              pgb_min(sizeof writer->buffer, replay->spool_bytes - replay->offset),
                              replay->offset, error));
        }
        const size_t part = pgb_min(count, sizeof writer->buffer - start);
        bytes = mempcpy(bytes, writer->buffer + start, part);
        count -= part;
        replay->offset += part;
    }
    return PGB_OK;
}

static pgb_status read_id(struct replay *replay, size_t id, pgb_error *error)
{
    struct cell *cell = &replay->cells[id];
    int64_t length = 0;
    PGB_TRY(read_bytes(replay, &length, sizeof length, error));
    cell->is_null = length < 0;
    cell->offsets[1] = cell->is_null ? 0 : length;
    PGB_TRY(pgb_grow(&cell->text, &cell->capacity, (size_t)cell->offsets[1] + 1, 1, error));
    replay->ids[id] =
        (pgb_id_column){.offsets = cell->offsets, .text = cell->text, .nulls = &cell->is_null};
    return read_bytes(replay, cell->text, (size_t)cell->offsets[1], error);
}

static pgb_status replay_rows(struct replay *replay, pgb_error *error)
{
    struct pgb_prediction_writer *writer = replay->writer;
    const size_t width = writer->predictor->width;
    PGB_TRY(pgb_output_flush(&writer->spool, error));
    replay->spool_bytes = (uint64_t)pgb_stamp_of(writer->spool.file.descriptor).bytes;
    PGB_TRY(PGB_NEW(replay->predictions, width, error));
    PGB_TRY(PGB_NEW(replay->ids, writer->id_count, error));
    PGB_TRY(PGB_NEW(replay->cells, writer->id_count, error));
    const pgb_prediction_batch row = {.rows = 1,
                                      .predictions = replay->predictions,
                                      .ids = replay->ids,
                                      .id_count = writer->id_count};
    while (replay->offset < replay->spool_bytes) {
        PGB_TRY(read_bytes(replay, replay->predictions, width * sizeof(float), error));
        for (size_t id = 0; id < row.id_count; id++)
            PGB_TRY(read_id(replay, id, error));
        PGB_TRY(pgb_write_parquet_batch(writer, &row, error));
    }
    return PGB_OK;
}

pgb_status pgb_replay_spool(struct pgb_prediction_writer *writer, pgb_error *error)
{
    struct replay replay = {.writer = writer};
    const pgb_status status = replay_rows(&replay, error);
    for (size_t id = 0; replay.cells && id < writer->id_count; id++)
        free(replay.cells[id].text);
    free(replay.cells);
    free(replay.ids);
    free(replay.predictions);
    return status;
}
