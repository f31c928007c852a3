/* Writes predictions as Parquet: chooses the columns' types, collects a row group within the host
 * budget, and passes it to the Parquet module column by column. */
#include "predict/writer.h"

enum {
    MOST_GROUP_ROWS = 1 << 20,
    LEAST_GROUP_BYTES = 1 << 18,
    MOST_GROUP_BYTES = 1 << 27,
    GROUP_SHARE = 8,     /* a row group takes this fraction of the spare budget */
    CAST_ROW_BYTES = 32, /* the widest value that Arrow casts a cell to, a 256-bit decimal */
    ENCODER_BYTES = 1 << 20,
    /* Allowances for Arrow's objects: for a column, and for a column of one row group. The second
     * are the footer, so they stay until the file ends. They were measured at about 1K. */
    FIELD_BYTES = 2048,
    CHUNK_BYTES = 1536,
};

union number {
    float value;
    int32_t leaf;
};

struct pgb_output_groups {
    const struct pgb_parquet_writer *module;
    struct pgb_parquet_output *file;
    struct pgb_failure output_failure;
    pgb_error cause; /* the module's last error */
    uint64_t written_groups;

    /* The row group that is being collected. Its text columns are the ids, and then the labels if
     * those are predicted. Otherwise the predictions are `number_count` columns of numbers. */
    struct pgb_text_cells *texts;
    size_t text_count;
    union number *numbers; /* column-major, with room for `most_rows` in each */
    size_t number_count;
    size_t rows;
    size_t most_rows;
    uint64_t bytes;
    uint64_t most_bytes;
};

/* A column of the null type may have values in a later file. */
bool pgb_format_is_untyped(const char *format)
{
    return !*format || strcmp(format, "n") == 0;
}

static bool is_text(const char *format)
{
    return pgb_format_is_untyped(format) || !strcmp(format, "u") || !strcmp(format, "U") ||
           !strcmp(format, "vu");
}

static bool is_integer(const char *format)
{
    return strlen(format) == 1 && strchr("cCsSiIlL", *format);
}

bool pgb_formats_can_share_column(const char *one, const char *other)
{
    return (is_text(one) && is_text(other)) || (is_integer(one) && is_integer(other)) ||
           strcmp(one, other) == 0;
}

/* Arrow casts no text to a duration (tD), a time of day (tt) or an interval (ti), and Parquet has
 * no decimals of negative scale. */
static bool stays_text(const char *format)
{
    return (format[0] == 't' && format[1] != 's' && format[1] != 'd') ||
           (format[0] == 'd' && strchr(format, '-'));
}

static const char *format_of_id(const struct pgb_output_id *id)
{
    if (pgb_format_is_untyped(id->arrow_format))
        return id->content == PGB_ONLY_INTEGERS ? "l" : "u";
    return stays_text(id->arrow_format) ? "u" : id->arrow_format;
}

static const char *format_of_predictions(const struct pgb_predictor *predictor)
{
    if (predictor->output != PGB_PREDICT_LABEL)
        return predictor->output == PGB_PREDICT_LEAF ? "i" : "f";
    const struct pgb_levels *classes = &predictor->model->columns.label.levels;
    for (uint32_t i = 0; i < classes->count; i++) {
        const struct pgb_text name = {classes->texts[i], strlen(classes->texts[i])};
        if (pgb_content_of(name) != PGB_ONLY_INTEGERS)
            return "u";
    }
    return "l";
}

static uint64_t group_bytes(const struct pgb_predictor *predictor)
{
    return pgb_clamp(pgb_predictor_spare_bytes(predictor) / GROUP_SHARE, LEAST_GROUP_BYTES,
                     MOST_GROUP_BYTES);
}

/* A row group counts twice, because Arrow may copy a column of it. */
uint64_t pgb_parquet_output_bytes(const struct pgb_prediction_writer *writer)
{
    const uint64_t groups = 1 + (writer->row_groups ? writer->row_groups->written_groups : 0);
    return 2 * group_bytes(writer->predictor) + ENCODER_BYTES +
           (writer->id_count + writer->predictor->width) * (FIELD_BYTES + groups * CHUNK_BYTES);
}

static pgb_status check_budget(const struct pgb_prediction_writer *writer, pgb_error *error)
{
    const struct pgb_predictor *predictor = writer->predictor;
    const uint64_t bytes = pgb_parquet_output_bytes(writer);
    if (bytes <= pgb_predictor_spare_bytes(predictor))
        return PGB_OK;
    const uint64_t budget = pgb_predictor_host_budget(predictor);
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s has no room for a row group and the footer of %s; give "
                    "@{host_memory=%s} or more, or write CSV",
                    pgb_size_text(budget).text, writer->output.file.name,
                    pgb_size_text(2 * (budget + bytes)).text);
}

static bool write_bytes(void *context, const void *bytes, size_t count)
{
    struct pgb_prediction_writer *writer = context;
    struct pgb_failure *failure = &writer->row_groups->output_failure;
    if (failure->status == PGB_OK)
        failure->status = pgb_output_put(&writer->output, bytes, count, &failure->error);
    return failure->status == PGB_OK;
}

/* Turns the `status` of a call to the module into a failure with our own message. */
static pgb_status check(const struct pgb_prediction_writer *writer, pgb_status status,
                        pgb_error *error)
{
    const struct pgb_output_groups *groups = writer->row_groups;
    PGB_TRY(pgb_report_failure(&groups->output_failure, error));
    if (status == PGB_OK)
        return PGB_OK;
    return PGB_FAIL(error, status, "cannot write %s as Parquet; write CSV instead. %s",
                    writer->output.file.name, groups->cause.message);
}

/* Dictionaries are for strings, labels and leaves, which often repeat. */
static pgb_status add_fields(struct pgb_prediction_writer *writer, pgb_error *error)
{
    struct pgb_output_groups *groups = writer->row_groups;
    const struct pgb_parquet_writer *module = groups->module;
    for (size_t id = 0; id < writer->id_count; id++) {
        const char *format = format_of_id(&writer->ids[id]);
        PGB_TRY(check(writer,
                      module->add_field(groups->file, writer->ids[id].name, format, is_text(format),
                                        &groups->cause),
                      error));
    }
    const char *format = format_of_predictions(writer->predictor);
    char *name = NULL;
    pgb_status status = PGB_OK;
    for (size_t column = 0; status == PGB_OK && column < writer->predictor->width; column++) {
        status = pgb_name_prediction(writer, column, &name, error);
        if (status == PGB_OK)
            status =
                check(writer,
                      module->add_field(groups->file, name, format, *format != 'f', &groups->cause),
                      error);
    }
    free(name);
    return status;
}

/* Returns the memory that a row takes in a group, without the text of its cells. */
static uint64_t fixed_row_bytes(const struct pgb_output_groups *groups)
{
    return groups->number_count * sizeof *groups->numbers +
           groups->text_count * PGB_TEXT_CELL_BYTES + CAST_ROW_BYTES;
}

static pgb_status start_file(struct pgb_prediction_writer *writer, pgb_error *error)
{
    const struct pgb_predictor *predictor = writer->predictor;
    PGB_TRY(check_budget(writer, error));
    PGB_TRY(PGB_NEW(writer->row_groups, 1, error));
    struct pgb_output_groups *groups = writer->row_groups;
    const bool has_labels = predictor->output == PGB_PREDICT_LABEL;
    PGB_TRY(PGB_NEW(groups->texts, writer->id_count + has_labels, error));
    groups->text_count = writer->id_count + has_labels;
    groups->number_count = has_labels ? 0 : predictor->width;
    groups->most_bytes = group_bytes(predictor);
    groups->most_rows = pgb_clamp(groups->most_bytes / fixed_row_bytes(groups), 1, MOST_GROUP_ROWS);
    PGB_TRY(PGB_NEW(groups->numbers, groups->most_rows * groups->number_count, error));

    PGB_TRY(pgb_load_parquet_writer(writer->output.file.name, &groups->module, error));
    const struct pgb_parquet_writer *module = groups->module;
    PGB_TRY(
        check(writer, module->create(write_bytes, writer, &groups->file, &groups->cause), error));
    PGB_TRY(add_fields(writer, error));
    return check(writer, module->start(groups->file, &groups->cause), error);
}

static pgb_status write_texts(struct pgb_prediction_writer *writer, size_t column, pgb_error *error)
{
    struct pgb_output_groups *groups = writer->row_groups;
    pgb_id_column cells = {0};
    pgb_text_cells_view(&groups->texts[column], 0, &cells);
    const pgb_status status = groups->module->put_cells(groups->file, &cells, &groups->cause);
    pgb_text_cells_close(&groups->texts[column]);
    if (status == PGB_OK || groups->output_failure.status != PGB_OK || column == writer->id_count)
        return check(writer, status, error);
    return PGB_FAIL(error, status,
                    "cannot write the id '%.64s' to %s, because a cell %s; or write CSV. %s",
                    writer->ids[column].name, writer->output.file.name,
                    is_text(format_of_id(&writer->ids[column]))
                        ? "is not UTF-8; convert the input"
                        : "does not fit its type in the first file; give all files the same type",
                    groups->cause.message);
}

static pgb_status write_group(struct pgb_prediction_writer *writer, pgb_error *error)
{
    struct pgb_output_groups *groups = writer->row_groups;
    const struct pgb_parquet_writer *module = groups->module;
    PGB_TRY(check_budget(writer, error));
    PGB_TRY(check(writer, module->begin_group(groups->file, groups->rows, &groups->cause), error));
    for (size_t column = 0; column < groups->text_count; column++)
        PGB_TRY(write_texts(writer, column, error));
    for (size_t column = 0; column < groups->number_count; column++) {
        const union number *values = groups->numbers + column * groups->most_rows;
        PGB_TRY(check(writer, module->put_numbers(groups->file, values, &groups->cause), error));
    }
    groups->written_groups++;
    groups->rows = groups->bytes = 0;
    return PGB_OK;
}

static pgb_status add_text(struct pgb_output_groups *groups, size_t column, struct pgb_text cell,
                           pgb_error *error)
{
    groups->bytes += cell.length;
    return pgb_text_cells_add(&groups->texts[column], cell, error);
}

static pgb_status add_label(struct pgb_prediction_writer *writer, float number, pgb_error *error)
{
    const char *name = pgb_model_class_name(writer->predictor->model, (size_t)number);
    char digits[PGB_FLOAT_CHARS];
    const struct pgb_text label =
        name ? (struct pgb_text){name, strlen(name)}
             : (struct pgb_text){digits, (size_t)(pgb_put_float(digits, number) - digits)};
    return add_text(writer->row_groups, writer->id_count, label, error);
}

static pgb_status add_row(struct pgb_prediction_writer *writer, const pgb_prediction_batch *batch,
                          size_t row, pgb_error *error)
{
    struct pgb_output_groups *groups = writer->row_groups;
    const enum pgb_prediction output = writer->predictor->output;
    const float *predictions = batch->predictions + row * writer->predictor->width;
    for (size_t id = 0; id < batch->id_count; id++)
        PGB_TRY(add_text(groups, id, pgb_id_cell(&batch->ids[id], row), error));
    if (output == PGB_PREDICT_LABEL)
        PGB_TRY(add_label(writer, *predictions, error));
    for (size_t column = 0; column < groups->number_count; column++)
        groups->numbers[column * groups->most_rows + groups->rows] =
            output == PGB_PREDICT_LEAF ? (union number){.leaf = (int32_t)predictions[column]}
                                       : (union number){.value = predictions[column]};
    groups->rows++;
    groups->bytes += fixed_row_bytes(groups);
    return PGB_OK;
}

/* Row groups end at rows that do not depend on the batches, so all inputs give the same file. */
pgb_status pgb_write_parquet_batch(struct pgb_prediction_writer *writer,
                                   const pgb_prediction_batch *batch, pgb_error *error)
{
    if (!writer->row_groups)
        PGB_TRY(start_file(writer, error));
    const struct pgb_output_groups *groups = writer->row_groups;
    for (size_t row = 0; row < batch->rows; row++) {
        PGB_TRY(add_row(writer, batch, row, error));
        if (groups->rows == groups->most_rows || groups->bytes >= groups->most_bytes)
            PGB_TRY(write_group(writer, error));
    }
    return PGB_OK;
}

pgb_status pgb_finish_parquet(struct pgb_prediction_writer *writer, pgb_error *error)
{
    if (!writer->row_groups)
        PGB_TRY(start_file(writer, error));
    struct pgb_output_groups *groups = writer->row_groups;
    if (groups->rows > 0)
        PGB_TRY(write_group(writer, error));
    return check(writer, groups->module->finish(groups->file, &groups->cause), error);
}

void pgb_close_parquet(struct pgb_prediction_writer *writer)
{
    struct pgb_output_groups *groups = writer->row_groups;
    if (!groups)
        return;
    if (groups->module)
        groups->module->close(groups->file);
    for (size_t column = 0; column < groups->text_count; column++)
        pgb_text_cells_close(&groups->texts[column]);
    free(groups->texts);
    free(groups->numbers);
    free(groups);
}
