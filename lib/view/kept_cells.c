/* Follows a kept column from one shard to the next, and turns its text into numbers. */
#include "view/kept_cells.h"

#include "pagefile/features.h"

enum {
    ROWS_BETWEEN_CANCELS = 1 << 16
};

const struct pgb_column *pgb_find_kept(const struct pgb_pagefile *data, const char *name)
{
    if (pgb_pagefile_source_count(data) == 0)
        return NULL;
    const struct pgb_kept *kept = &pgb_pagefile_source(data, 0)->kept;
    const uint32_t column = pgb_find_column(kept->columns, kept->column_count, name);
    return column == PGB_NO_COLUMN ? NULL : &kept->columns[column];
}

static pgb_status open_next_file(struct pgb_kept_cells *cells, pgb_error *error)
{
    const struct pgb_pagefile *file = pgb_pagefile_source(cells->data, cells->next_file++);
    const struct pgb_column *column = pgb_find_kept(file, cells->name);
    if (!column)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s names '%.200s', which %s does not keep; pack the table with @{keep} "
                        "and that name",
                        cells->option, cells->name, file->file.name);
    /* The delimiter of a text file is not stored, so its numbers must show their decimal mark. */
    const bool is_typed = column->arrow_format != NULL;
    pgb_notation_begin_file(&cells->notation, is_typed ? PGB_DECIMAL_AUTO : cells->params->decimal,
                            is_typed ? ',' : '\t');
    cells->record = (struct pgb_record){.source = file->file.name, .typed = true};
    cells->cell = (struct pgb_cell_ref){
        .record = &cells->record, .cell = column->position, .name = column->name};
    pgb_kept_reader_close(&cells->reader);
    return pgb_kept_reader_open(&cells->reader, file, (uint32_t)(column - file->kept.columns), 0,
                                error);
}

pgb_status pgb_kept_cells_open(struct pgb_kept_cells *cells, const struct pgb_pagefile *data,
                               const struct pgb_params *params, const char *option,
                               const char *name, pgb_error *error)
{
    *cells =
        (struct pgb_kept_cells){.data = data, .params = params, .name = name, .option = option};
    PGB_TRY(pgb_date_format_open(&cells->dates, params, &data->schema.columns, error));
    return open_next_file(cells, error);
}

void pgb_kept_cells_close(struct pgb_kept_cells *cells)
{
    pgb_kept_reader_close(&cells->reader);
    pgb_date_format_close(&cells->dates);
    *cells = (struct pgb_kept_cells){0};
}

pgb_status pgb_next_kept_cell(struct pgb_kept_cells *cells, pgb_error *error)
{
    if (cells->record.line == cells->reader.file->rows) {
        PGB_TRY(pgb_kept_cells_finish(cells, error));
        PGB_TRY(open_next_file(cells, error));
    }
    if (cells->record.line++ % ROWS_BETWEEN_CANCELS == 0)
        PGB_TRY(pgb_check_cancel(&cells->params->cancel, error));
    const char *text = NULL;
    PGB_TRY(pgb_read_kept_cell(&cells->reader, &text, error));
    cells->cell.text = pgb_text_of(text ? text : "");
    return PGB_OK;
}

enum pgb_cell_kind pgb_parse_kept_cell(struct pgb_kept_cells *cells, double *value, bool *is_time)
{
    const struct pgb_text text = cells->cell.text;
    const char *end = text.bytes + text.length;
    if (pgb_notation_needs_inference(&cells->notation, text))
        pgb_notation_infer(&cells->notation, &cells->cell);
    float rounded = NAN;
    const enum pgb_cell_kind kind = pgb_notation_read(&cells->notation, text, &rounded);
    struct pgb_time time;
    *is_time = kind == PGB_CELL_TEXT && pgb_read_time(&cells->dates, text, &time);
    const bool is_boolean = kind == PGB_CELL_TEXT && pgb_parse_boolean(text, &rounded);
    /* A float cannot tell close timestamps or ids apart, so a plain number is parsed again. */
    if (kind != PGB_CELL_NUMBER ||
        pgb_scan_double(text.bytes, end, pgb_decimal_mark(&cells->notation), value) != end)
        *value = *is_time ? pgb_time_number(time) : (double)rounded;
    return *is_time || is_boolean ? PGB_CELL_NUMBER : kind;
}

pgb_status pgb_kept_cells_finish(struct pgb_kept_cells *cells, pgb_error *error)
{
    return pgb_notation_end_file(&cells->notation, error);
}
