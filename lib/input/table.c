/* Turns records into batches of numbers, and says what is wrong with those that are not. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "input/binding.h"
#include "input/cell.h"
#include "pagefile/pagefile.h"

enum {
    BATCH_BYTES = 1 << 20
};

struct table {
    const struct pgb_input *input;
    struct pgb_columns columns; /* the first file's */
    struct pgb_binding binding; /* this file's */
    uint64_t first_line;
    struct pgb_batch batch;
    size_t batch_capacity;
};

static pgb_status flush(struct table *table, pgb_error *error)
{
    const struct pgb_sink *sink = &table->input->sink;
    if (table->batch.rows > 0)
        PGB_TRY(sink->take(sink->context, &table->batch, error));
    table->batch.rows = 0;
    return PGB_OK;
}

static pgb_status begin_table(struct table *table, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_binding_columns(&table->binding, input->like, &table->columns, error));
    const size_t features = table->columns.feature_count;
    const size_t rows =
        pgb_max(1, BATCH_BYTES / ((features + 2) * sizeof(float) + sizeof(uint64_t)));
    table->batch_capacity = rows;
    PGB_TRY(PGB_NEW(table->batch.values, rows * features, error));
    PGB_TRY(PGB_NEW(table->batch.labels, rows, error));
    PGB_TRY(PGB_NEW(table->batch.weights, rows, error));
    PGB_TRY(PGB_NEW(table->batch.lines, rows, error));
    return input->sink.begin ? input->sink.begin(input->sink.context, &table->columns, error)
                             : PGB_OK;
}

/* Later files are matched to the columns that were asked for, or else to the first file's. */
static pgb_status begin_file(struct table *table, const struct pgb_record *first, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    const bool begun = table->columns.features != NULL;
    const struct pgb_columns *like = input->like || !begun ? input->like : &table->columns;
    PGB_TRY(pgb_bind(&table->binding, first, input, like, error));
    table->first_line = first->line;
    table->batch.source = first->source;
    table->batch.label_position = table->binding.label_position;
    if (!begun)
        return begin_table(table, error);
    const bool weighted = table->binding.weight_position != PGB_NO_COLUMN;
    if (input->labelled && weighted != pgb_columns_have_weight(&table->columns))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s, line %" PRIu64 ": only some of the files have the weight column; give "
                        "it to all or to none",
                        first->source, first->line);
    return PGB_OK;
}

static const char *remedy_for_text(const struct table *table, const struct pgb_record *record,
                                   uint32_t cell)
{
    const char *text = pgb_cell(record, cell);
    if (record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO)
        return "if this line names the columns, pass --header yes; else write the column as "
               "numbers, or leave it out with --drop";
    if (strchr(text, ',') && strspn(text, "0123456789+-.,eE") == strlen(text))
        return "write it with a decimal point and no thousands separator";
    if (table->binding.roles[cell] < 0)
        return "write the column as numbers, with classes counted from 0";
    return "correct it, leave it empty if it is missing, or leave the column out with --drop";
}

static pgb_status refuse_cell(const struct table *table, const struct pgb_record *record,
                              uint32_t cell, enum pgb_cell_kind kind, pgb_error *error)
{
    const bool is_label = table->binding.roles[cell] == PGB_ROLE_LABEL;
    const char *fault = "is a negative weight";
    const char *remedy = "weights must be 0 or more";
    if (kind == PGB_CELL_TEXT) {
        fault = "is not a number";
        remedy = remedy_for_text(table, record, cell);
    } else if (kind == PGB_CELL_INFINITE) {
        fault = "is beyond the range of a 32-bit float";
        remedy = "give a finite value within 3.4e38, or leave a feature empty";
    } else if (kind == PGB_CELL_MISSING) {
        fault = is_label ? "is a missing label" : "is a missing weight";
        remedy = "fill it in, or remove the row";
    }
    char name[80] = "";
    if (table->binding.names)
        snprintf(name, sizeof name, " (%.60s)", table->binding.names[cell]);
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s, line %" PRIu64 ", column %u%s: '%.60s' %s; %s",
                    record->source, record->line, cell + 1, name, pgb_cell(record, cell), fault,
                    remedy);
}

static pgb_status add_row(struct table *table, const struct pgb_record *record, pgb_error *error)
{
    const struct pgb_binding *binding = &table->binding;
    if (record->cell_count != binding->width)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s, line %" PRIu64 ", column %u: the row has %u cells, and line %" PRIu64
                        " has %u; give every row as many, with missing values left empty",
                        record->source, record->line,
                        (unsigned)pgb_min(record->cell_count, binding->width) + 1,
                        record->cell_count, table->first_line, binding->width);

    struct pgb_batch *batch = &table->batch;
    float *values = batch->values + batch->rows * table->columns.feature_count;
    for (uint32_t cell = 0; cell < binding->width; cell++) {
        const int32_t role = binding->roles[cell];
        float *value = NULL;
        if (role >= 0)
            value = &values[role];
        else if (role == PGB_ROLE_LABEL && table->input->labelled)
            value = &batch->labels[batch->rows];
        else if (role == PGB_ROLE_WEIGHT && table->input->labelled)
            value = &batch->weights[batch->rows];
        else
            continue;
        const enum pgb_cell_kind kind =
            pgb_read_cell(pgb_cell(record, cell), pgb_cell_length(record, cell), value);
        const bool usable = kind == PGB_CELL_NUMBER ? role != PGB_ROLE_WEIGHT || *value >= 0
                                                    : kind == PGB_CELL_MISSING && role >= 0;
        if (!usable)
            return refuse_cell(table, record, cell, kind, error);
    }
    batch->lines[batch->rows++] = record->line;
    return batch->rows == table->batch_capacity ? flush(table, error) : PGB_OK;
}

static pgb_status take_record(void *context, const struct pgb_record *record, pgb_error *error)
{
    struct table *table = context;
    /* Spreadsheets leave rows of bare delimiters. They teach nothing, but are owed a prediction. */
    const bool empty = record->starts[record->cell_count] == record->cell_count;
    if (empty && table->input->labelled)
        return PGB_OK;
    if (table->binding.width == 0) {
        PGB_TRY(begin_file(table, record, error));
        if (table->binding.names)
            return PGB_OK;
    }
    return add_row(table, record, error);
}

static pgb_status read_table(struct table *table, const char *path, pgb_error *error)
{
    if (pgb_is_pagefile(path))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is a page file already; train on it alone, or give the text files",
                        path);
    pgb_binding_close(&table->binding);
    const char delimiter = pgb_params_delimiter(table->input->params);
    PGB_TRY(pgb_read_records(path, delimiter, take_record, table, error));
    return flush(table, error);
}

pgb_status pgb_read_tables(const struct pgb_input *input, const char *const *paths, size_t count,
                           pgb_error *error)
{
    struct table table = {.input = input};
    pgb_status status = PGB_OK;
    for (size_t i = 0; i < count && status == PGB_OK; i++)
        status = read_table(&table, paths[i], error);
    pgb_binding_close(&table.binding);
    pgb_columns_close(&table.columns);
    free(table.batch.values);
    free(table.batch.labels);
    free(table.batch.weights);
    free(table.batch.lines);
    return status;
}
