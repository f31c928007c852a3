/* Parquet files. */
#ifndef PGB_INPUT_PARQUET_PARQUET_H
#define PGB_INPUT_PARQUET_PARQUET_H

#include "input/table.h"

bool pgb_is_parquet(const struct pgb_bytes *bytes);
pgb_read_fn pgb_read_parquet;

#endif
