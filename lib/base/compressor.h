/* Compresses a stream of bytes with zlib or libzstd. */
#ifndef PGB_BASE_COMPRESSOR_H
#define PGB_BASE_COMPRESSOR_H

#include "base/error.h"

enum pgb_compression {
    PGB_UNCOMPRESSED,
    PGB_GZIP,
    PGB_ZSTD,
};

/* An upper bound on the memory that a compressor takes. */
#define PGB_COMPRESSOR_BYTES (3 * PGB_MIB / 2)

struct pgb_compressor;

/* Receives the next compressed bytes. */
typedef pgb_status pgb_compressed_fn(void *context, const void *bytes, size_t count,
                                     pgb_error *error);

/* The caller frees `*created`, even after a failure. */
pgb_status pgb_compressor_create(enum pgb_compression compression, pgb_compressed_fn *write,
                                 void *context, struct pgb_compressor **created, pgb_error *error);
pgb_status pgb_compress(struct pgb_compressor *compressor, const void *bytes, size_t count,
                        pgb_error *error);

/* Writes the rest of the stream, which ends with a checksum. */
pgb_status pgb_compressor_finish(struct pgb_compressor *compressor, pgb_error *error);
void pgb_compressor_free(struct pgb_compressor *compressor);

#endif
