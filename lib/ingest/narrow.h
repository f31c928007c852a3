/* A scratch file of blocks of values, in which each column has the narrowest type that holds it
 * exactly. Flags, counts and categories then take one or two bytes, and not four.
 *
 *     | each column's place and type, and then their end | column | column | ... |
 *
 * A column of integers that has missing values ends with a validity bit for each row. */
#ifndef PGB_INGEST_NARROW_H
#define PGB_INGEST_NARROW_H

#include "base/file.h"
#include "math/values.h"

struct pgb_narrow_column {
    uint32_t offset; /* from the start of the block */
    uint8_t type;
    bool has_nulls;
};

struct pgb_narrow_file {
    struct pgb_file file; /* opened by the owner */
    uint64_t bytes;
    uint64_t *offsets; /* of each block */
    size_t block_count;
    size_t block_capacity;
    struct pgb_narrow_column *columns; /* of the block being written or read */
    uint8_t *buffer;                   /* for a block that is not in the file's memory */
};

/* Returns the memory that pgb_narrow_open allocates, for blocks of up to `rows` rows. */
uint64_t pgb_narrow_bytes(uint32_t features, uint32_t rows);
pgb_status pgb_narrow_open(struct pgb_narrow_file *narrow, uint32_t features, uint32_t rows,
                           pgb_error *error);

/* Chooses the types for a block of all the features, and returns the bytes that it will take. */
uint64_t pgb_narrow_measure(struct pgb_narrow_file *narrow, struct pgb_value_block block,
                            struct pgb_pool *pool);

/* Appends the block that was last measured. */
pgb_status pgb_narrow_append(struct pgb_narrow_file *narrow, struct pgb_value_block block,
                             struct pgb_pool *pool, pgb_error *error);

/* Points `arrays` at `count` columns of block `number`, which has `rows` rows. They are valid until
 * the next call. */
pgb_status pgb_narrow_read(struct pgb_narrow_file *narrow, size_t number, uint32_t rows,
                           uint32_t first_feature, uint32_t count, pgb_array *arrays,
                           pgb_error *error);
void pgb_narrow_close(struct pgb_narrow_file *narrow);

#endif
