/* Turns records into batches of numbers, and says what is wrong with those that are not. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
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
    uint64_t file_rows;
    bool noted_empty_row;
    bool noted_rounding;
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
        return PGB_FAIL_AT(
            error, PGB_ERROR_DATA, first,
            ": this file has %s weight column, unlike the first; give it to all or to none",
            weighted ? "a" : "no");
    return PGB_OK;
}

static const char *remedy_for_text(const struct table *table, const struct pgb_record *record,
                                   uint32_t cell)
{
    const char *text = pgb_cell(record, cell);
    const struct pgb_binding *binding = &table->binding;
    if (strchr(text, ',') && strspn(text, "0123456789+-.,eE") == strlen(text))
        return "write it with a decimal point and no thousands separator";
    if (binding->names && strcmp(text, binding->names[cell]) == 0)
        return "remove the repeated header, or give the parts as separate files";
    if (record->line == table->first_line && table->input->params->header == PGB_HEADER_AUTO)
        return "if this line names the columns, pass --header yes; else write the column as "
               "numbers, or leave it out with --drop";
    if (binding->roles[cell] == PGB_ROLE_LABEL)
        return "write the labels as numbers, with classes counted from 0";
    if (binding->roles[cell] == PGB_ROLE_WEIGHT)
        return "write the weights as numbers";
    if (table->input->like)
        return "write it as a plain number, or leave it empty if it is missing";
    return "write it as a plain number, leave it empty if it is missing, or leave the column out "
           "with --drop";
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
    return PGB_FAIL_AT(error, PGB_ERROR_DATA, record, ", column %u%s: '%.60s' %s; %s", cell + 1,
                       name, pgb_cell(record, cell), fault, remedy);
}

/* Dates and times written as whole numbers lose their last digits in a float. */
static void note_rounding(struct table *table, const struct pgb_record *record, uint32_t cell,
                          float value)
{
    const char *text = pgb_cell(record, cell);
    const size_t sign = value < 0;
    uint64_t whole = 0;
    if (!pgb_parse_count(text + sign, pgb_cell_length(record, cell) - sign, &whole) ||
        (double)whole == (double)fabsf(value))
        return;
    table->noted_rounding = true;
    pgb_note(&table->input->params->log,
             "%s, line %" PRIu64 ", column %u: %s is rounded to a 32-bit float, so close values "
             "merge; to keep them apart, subtract an offset from the column",
             record->source, record->line, cell + 1, text);
}

static pgb_status add_row(struct table *table, const struct pgb_record *record, pgb_error *error)
{
    const struct pgb_binding *binding = &table->binding;
    if (record->cell_count != binding->width)
        return PGB_FAIL_AT(error, PGB_ERROR_DATA, record,
                           ", column %u: the row has %u cell%s, and line %" PRIu64
                           " has %u; give every row as many, with missing values left empty",
                           (unsigned)pgb_min(record->cell_count, binding->width) + 1,
                           record->cell_count, record->cell_count == 1 ? "" : "s",
                           table->first_line, binding->width);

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
        else if (role == PGB_ROLE_BLANK && pgb_cell_length(record, cell) > 0)
            return PGB_FAIL_AT(
                error, PGB_ERROR_DATA, record,
                ", column %u: '%.60s' is in a column with no name; name it on line %" PRIu64
                ", or if it only numbers the rows, leave it out with --drop %u",
                cell + 1, pgb_cell(record, cell), table->first_line, cell);
        else
            continue;
        const enum pgb_cell_kind kind =
            pgb_read_cell(pgb_cell(record, cell), pgb_cell_length(record, cell), value);
        const bool usable = kind == PGB_CELL_NUMBER ? role != PGB_ROLE_WEIGHT || *value >= 0
                                                    : kind == PGB_CELL_MISSING && role >= 0;
        if (!usable)
            return refuse_cell(table, record, cell, kind, error);
        if (fabsf(*value) >= 0x1p24F && role >= 0 && !table->input->like && !table->noted_rounding)
            note_rounding(table, record, cell, *value);
    }
    table->file_rows++;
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
    if (empty && !table->noted_empty_row)
        pgb_note(&table->input->params->log,
                 "%s, line %" PRIu64
                 ": a row of empty cells gets a prediction too, with every feature missing",
                 record->source, record->line);
    table->noted_empty_row |= empty;
    return add_row(table, record, error);
}

static pgb_status read_table(struct table *table, const char *path, pgb_error *error)
{
    if (pgb_is_pagefile(path))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s is a page file already; train on it alone, or give the text files",
                        path);
    pgb_binding_close(&table->binding);
    table->file_rows = 0;
    const char delimiter = pgb_params_delimiter(table->input->params);
    PGB_TRY(pgb_read_records(path, delimiter, take_record, table, error));
    return flush(table, error);
}

pgb_status pgb_read_tables(const struct pgb_input *input, const char *const *paths, size_t count,
                           pgb_error *error)
{
    struct table table = {.input = input};
    pgb_status status = PGB_OK;
    for (size_t i = 0; i < count && status == PGB_OK; i++) {
        status = read_table(&table, paths[i], error);
        /* A lone file to learn from that has no rows is the caller's to refuse. */
        if (status == PGB_OK && table.file_rows == 0 && (count > 1 || !input->labelled))
            pgb_note(&input->params->log, "%s has no rows", pgb_source_name(paths[i]));
    }
    pgb_binding_close(&table.binding);
    pgb_columns_close(&table.columns);
    free(table.batch.values);
    free(table.batch.labels);
    free(table.batch.weights);
    free(table.batch.lines);
    return status;
}
