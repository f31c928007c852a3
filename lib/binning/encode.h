/* Bins the spooled rows into pages. */
#ifndef PGB_BINNING_ENCODE_H
#define PGB_BINNING_ENCODE_H

#include "binning/spool.h"
#include "pagefile/writer.h"

/* The memory that it takes. */
uint64_t pgb_encode_bytes(const struct pgb_columns *columns);

/* Writes every page, and finishes the file. */
pgb_status pgb_encode_spool(struct pgb_spool *spool, struct pgb_writer *writer, pgb_error *error);

#endif
