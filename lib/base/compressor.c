/* Drives zlib's and libzstd's streaming compressors. Given valid settings, either can fail only for
 * lack of memory. */
#include "base/compressor.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    LEVEL = 1, /* the fastest: the digits of predictions hardly repeat, so searching gains little */
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* adding 16 asks zlib for the gzip format */
    GZIP_MEMORY_LEVEL = 8,
    BUFFER_BYTES = 1 << 16,
};

struct pgb_compressor {
    pgb_compressed_fn *write;
    void *context;
    ZSTD_CCtx *zstd; /* NULL for gzip */
    z_stream gzip;
    uint8_t buffer[BUFFER_BYTES];
};

pgb_status pgb_compressor_create(enum pgb_compression compression, pgb_compressed_fn *write,
                                 void *context, struct pgb_compressor **created, pgb_error *error)
{
    PGB_TRY(PGB_NEW(*created, 1, error));
    struct pgb_compressor *compressor = *created;
    compressor->write = write;
    compressor->context = context;
    if (compression == PGB_GZIP) {
        const int result = deflateInit2(&compressor->gzip, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                                        GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
        return result == Z_OK ? PGB_OK : PGB_OUT_OF_MEMORY(error);
    }
    compressor->zstd = ZSTD_createCCtx();
    if (!compressor->zstd)
        return PGB_OUT_OF_MEMORY(error);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, 1);
    return PGB_OK;
}

static pgb_status run_gzip(struct pgb_compressor *compressor, const void *bytes, uInt count,
                           int flush, pgb_error *error)
{
    z_stream *stream = &compressor->gzip;
    stream->next_in = bytes;
    stream->avail_in = count;
    do {
        stream->next_out = compressor->buffer;
        stream->avail_out = BUFFER_BYTES;
        deflate(stream, flush);
        PGB_TRY(compressor->write(compressor->context, compressor->buffer,
                                  BUFFER_BYTES - stream->avail_out, error));
    } while (stream->avail_out == 0);
    return PGB_OK;
}

static pgb_status run_zstd(struct pgb_compressor *compressor, const void *bytes, size_t count,
                           ZSTD_EndDirective directive, pgb_error *error)
{
    ZSTD_inBuffer in = {bytes, count, 0};
    size_t unwritten = 0;
    do {
        ZSTD_outBuffer out = {compressor->buffer, BUFFER_BYTES, 0};
        unwritten = ZSTD_compressStream2(compressor->zstd, &out, &in, directive);
        if (ZSTD_isError(unwritten))
            return PGB_OUT_OF_MEMORY(error);
        PGB_TRY(compressor->write(compressor->context, compressor->buffer, out.pos, error));
    } while (directive == ZSTD_e_end ? unwritten > 0 : in.pos < in.size);
    return PGB_OK;
}

pgb_status pgb_compress(struct pgb_compressor *compressor, const void *bytes, size_t count,
                        pgb_error *error)
{
    if (compressor->zstd)
        return run_zstd(compressor, bytes, count, ZSTD_e_continue, error);
    for (size_t done = 0; done < count; done += UINT32_MAX)
        PGB_TRY(run_gzip(compressor, (const char *)bytes + done,
                         (uInt)pgb_min(count - done, UINT32_MAX), Z_NO_FLUSH, error));
    return PGB_OK;
}

pgb_status pgb_compressor_finish(struct pgb_compressor *compressor, pgb_error *error)
{
    return compressor->zstd ? run_zstd(compressor, NULL, 0, ZSTD_e_end, error)
                            : run_gzip(compressor, NULL, 0, Z_FINISH, error);
}

void pgb_compressor_free(struct pgb_compressor *compressor)
{
    if (!compressor)
        return;
    deflateEnd(&compressor->gzip);
    ZSTD_freeCCtx(compressor->zstd);
    free(compressor);
}
