/* Reads records one by one, in the file's order. This alone learns categories, makes notes and
 * refuses rows; drafts only save it work. */
#ifndef PGB_INPUT_CSV_PARSER_H
#define PGB_INPUT_CSV_PARSER_H

#include "input/csv/cursor.h"
#include "input/table.h"

struct pgb_csv_parser {
    struct pgb_table *table;
    struct pgb_record record; /* the last one read */
    size_t text_capacity;
    size_t start_capacity;
    size_t quoted_capacity;
    uint64_t line; /* where the next chunk starts */
};

/* Adds the record at the cursor to the table, as its header or as a row. */
pgb_status pgb_parse_record(struct pgb_csv_parser *parser, struct pgb_cursor *cursor,
                            pgb_error *error);

/* The same for every record that is left in a chunk. */
pgb_status pgb_parse_records(struct pgb_csv_parser *parser, struct pgb_cursor cursor,
                             pgb_error *error);

/* Counts the row that has been put in the table's batch. */
static inline pgb_status pgb_count_row(struct pgb_table *table, pgb_error *error)
{
    table->file_rows++;
    return table->batch.rows == table->batch_capacity ? pgb_table_flush(table, error) : PGB_OK;
}

void pgb_csv_parser_close(struct pgb_csv_parser *parser);

#endif
