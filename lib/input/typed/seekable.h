/* For formats that cannot be read from start to end. */
#ifndef PGB_INPUT_TYPED_SEEKABLE_H
#define PGB_INPUT_TYPED_SEEKABLE_H

#include "base/file.h"
#include "input/bytes.h"

/* Opens the file that holds `bytes`, none of which may have been read yet. Those of a pipe or of a
 * compressed file are copied to `scratch` first. */
pgb_status pgb_open_seekable(struct pgb_bytes *bytes, const char *scratch, struct pgb_file *file,
                             uint64_t *length, pgb_error *error);

#endif
