/* Reads the body of a file on as many threads as the budget has room for. */
#ifndef PGB_INPUT_CSV_CREW_H
#define PGB_INPUT_CSV_CREW_H

#include "input/csv/chunks.h"
#include "input/csv/parser.h"

/* The file must have had its first row, and the sink its first batch. */
pgb_status pgb_read_body(struct pgb_chunker *chunker, struct pgb_csv_parser *parser,
                         pgb_error *error);

#endif
