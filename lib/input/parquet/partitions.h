/* The columns that a part file has from the folders that it lies in. */
#ifndef PGB_INPUT_PARQUET_PARTITIONS_H
#define PGB_INPUT_PARQUET_PARTITIONS_H

#include "input/arrow/arrow.h"

struct pgb_partitions {
    struct pgb_constant *items;
    size_t count;
    size_t capacity;
};

/* One for each folder of `path` that is named KEY=VALUE, unless the schema has that column. */
pgb_status pgb_partitions_list(struct pgb_partitions *partitions, const char *path,
                               const struct ArrowSchema *schema, pgb_error *error);
void pgb_partitions_close(struct pgb_partitions *partitions);

#endif
