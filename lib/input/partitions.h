/* Hive partitions: folders named KEY=VALUE, which give the files below them a constant column.
 *
 * Such a folder below the path that the user gave is always a partition. One in that path may be
 * any folder, as in runs/seed=1/train.parquet. It counts only if the training data or an option
 * has a column KEY, or if the table's files differ in its value. */
#ifndef PGB_INPUT_PARTITIONS_H
#define PGB_INPUT_PARTITIONS_H

#include "input/typed/arrow.h"

/* Gives `arrow` a constant column for each partition of the table's current file, unless its schema
 * has a column of that name. */
pgb_status pgb_list_partitions(struct pgb_arrow *arrow, const struct pgb_table *table,
                               pgb_error *error);

/* Fails if the current file, which is in a `format` without partitions, is in one. */
pgb_status pgb_refuse_partitions(const struct pgb_table *table, const char *format,
                                 pgb_error *error);

/* Call after a file of training data. Logs a note if a KEY=VALUE in its path gave no column. */
pgb_status pgb_note_unused_key(const struct pgb_table *table, pgb_error *error);

#endif
