/* LIBSVM text:
 *
 *     label[:weight] [qid:id] index:value index:value ... [# comment]
 *
 * It does not say how many features there are. With no table to be like, rows therefore wait on
 * scratch, and the sink gets the columns and the rows only after the last file. */
#ifndef PGB_INPUT_LIBSVM_LIBSVM_H
#define PGB_INPUT_LIBSVM_LIBSVM_H

#include "input/table.h"

bool pgb_is_libsvm(const struct pgb_bytes *bytes);
pgb_read_fn pgb_read_libsvm;

/* After the last file, if there were any rows. */
pgb_status pgb_libsvm_finish(struct pgb_libsvm *libsvm, pgb_error *error);
void pgb_libsvm_free(struct pgb_libsvm *libsvm);

#endif
