/* Parses a file of LIBSVM text with a team of threads. */
#ifndef PGB_INPUT_LIBSVM_TEXT_H
#define PGB_INPUT_LIBSVM_TEXT_H

#include "input/bytes.h"
#include "input/input.h"
#include "input/libsvm/lines.h"

/* Called in the file's order and on the calling thread, never with no rows. It may change them. */
typedef pgb_status pgb_run_fn(void *context, struct pgb_run *run, pgb_error *error);

pgb_status pgb_read_runs(const struct pgb_input *input, struct pgb_bytes *bytes,
                         const struct pgb_libsvm_dialect *dialect, pgb_run_fn *take, void *context,
                         pgb_error *error);

#endif
