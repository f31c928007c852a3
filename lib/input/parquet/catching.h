/* Keeps Arrow's failures from reaching C code as exceptions. */
#ifndef PGB_INPUT_PARQUET_CATCHING_H
#define PGB_INPUT_PARQUET_CATCHING_H

#include <arrow/status.h>
#include <cstdio>
#include <pageboost/pageboost.h>

/* Runs `step`, and converts both an Arrow status and a Parquet exception to a pgb_status. */
template <typename Step> pgb_status run_catching(pgb_error *error, Step step)
{
    try {
        const arrow::Status status = step();
        snprintf(error->message, sizeof error->message, "%s", status.message().c_str());
        return status.ok() ? PGB_OK : PGB_ERROR_DATA;
    } catch (const std::exception &exception) {
        snprintf(error->message, sizeof error->message, "%s", exception.what());
        return PGB_ERROR_DATA;
    }
}

#endif
