/* A scratch file of blocks, which are appended once and then read back in order any number of
 * times. It holds sparse rows, both for the LIBSVM reader and for packing. A block is a few arrays:
 *
 *     | bytes of array 0 | bytes of array 1 | ... | array 0 | array 1 | ... |
 */
#ifndef PGB_INPUT_SPOOL_FILE_H
#define PGB_INPUT_SPOOL_FILE_H
#include "base/file.h"

enum {
    PGB_MOST_BLOCK_ARRAYS = 8
};

struct pgb_block_array {
    void *data;
    size_t bytes;
};

/* The owner opens and closes `file`, and sets `read_offset` to 0 to start a pass. */
struct pgb_spool_file {
    struct pgb_file file;
    uint64_t bytes;
    uint64_t read_offset;
    uint64_t most_block_bytes; /* the size of buffer that pgb_spool_file_read needs */
};

/* Appends a block. Arrays are not padded, so give those with the widest elements first. */
pgb_status pgb_spool_file_append(struct pgb_spool_file *spool, const struct pgb_block_array *arrays,
                                 size_t count, pgb_error *error);

/* Reads the next block into `buffer`, and points `arrays` into it. `count` must be the number of
 * arrays that the block was written with. */
pgb_status pgb_spool_file_read(struct pgb_spool_file *spool, void *buffer,
                               struct pgb_block_array *arrays, size_t count, pgb_error *error);

#endif
