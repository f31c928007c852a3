/* The reader of LIBSVM text:
 *
 *     label[:weight] [qid:id] index:value index:value ... [# comment]
 *
 * The format does not state the number of features. Unless the training data's columns are given,
 * the rows are therefore kept in a scratch file, and passed on only after the last file. */
#ifndef PGB_INPUT_LIBSVM_LIBSVM_H
#define PGB_INPUT_LIBSVM_LIBSVM_H
#include "input/input.h"
#include "input/table.h"

bool pgb_is_libsvm(const struct pgb_bytes *bytes);
pgb_read_fn pgb_read_libsvm;

/* Makes `table` a LIBSVM table, as its first file, `name`, does. */
pgb_status pgb_libsvm_open(struct pgb_table *table, const char *name, pgb_error *error);

/* Finishes the table, and passes on any rows kept on scratch. Call after the last file, if there
 * were any rows. */
pgb_status pgb_libsvm_finish(struct pgb_libsvm *libsvm, pgb_error *error);
void pgb_libsvm_free(struct pgb_libsvm *libsvm);

/* Checks the two LIBSVM options, index_base and absent, which training fixes and later inputs must
 * follow. In each call, `like` is the training data's columns, or NULL while reading the training
 * data itself. */
/* Refuses options that do not apply to LIBSVM, and training data with columns that LIBSVM cannot
 * express. `name` is the file's, for messages. */
pgb_status pgb_check_libsvm_input(const struct pgb_input *input, const char *name,
                                  pgb_error *error);

/* Returns the first feature's index: the option if it is given, or else the training data's. */
uint32_t pgb_index_base(const struct pgb_params *params, const struct pgb_columns *like);

/* Returns the name of index_base or absent if the option is given and does not just repeat the
 * training data's setting. Otherwise returns NULL. */
const char *pgb_changed_libsvm_option(const struct pgb_params *params,
                                      const struct pgb_columns *like);

/* For input that is not LIBSVM: refuses index_base or absent, unless it repeats the training data's
 * setting. */
pgb_status pgb_check_no_libsvm_options(const struct pgb_params *params,
                                       const struct pgb_columns *like, pgb_error *error);

/* Logs a warning if a dense batch has zeros and the training data was LIBSVM with absent entries
 * read as missing. Returns whether it warned. */
bool pgb_note_zeros(const struct pgb_log *log, const struct pgb_columns *like,
                    const struct pgb_batch *batch);

#endif
