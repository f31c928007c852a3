/* Loads the module that wraps Apache Arrow's Parquet library. */
#ifndef PGB_INPUT_PARQUET_LOAD_H
#define PGB_INPUT_PARQUET_LOAD_H

#include "base/error.h"
#include "input/parquet/places.h"

/* Sets `*address` to the module's `symbol`. `path` is the file that needs it, for messages.
 * The caller has checked PGB_HAS_PARQUET. */
pgb_status pgb_load_parquet_symbol(const char *symbol, const char *path, const void **address,
                                   pgb_error *error);

#endif
