/* gzip and zstd, each by its own library, which checks its checksums. */
#include "input/codecs.h"

#define ZLIB_CONST
#include <limits.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

static void *create_gzip(void)
{
    enum {
        GZIP_WRAPPER = 16
    };
    z_stream *stream = calloc(1, sizeof *stream);
    if (stream && inflateInit2(stream, MAX_WBITS + GZIP_WRAPPER) == Z_OK)
        return stream;
    free(stream);
    return NULL;
}

static const char *step_gzip(void *decoder, struct pgb_flow *flow)
{
    z_stream *stream = decoder;
    /* Tapes and some transfers pad a file with zeros, and gzip itself allows them. */
    if (flow->at_boundary && *flow->from == '\0') {
        flow->from++;
        return NULL;
    }
    stream->next_in = (const Bytef *)flow->from;
    stream->avail_in = (uInt)(flow->from_end - flow->from);
    stream->next_out = (Bytef *)flow->to;
    stream->avail_out = (uInt)pgb_min((size_t)(flow->to_end - flow->to), UINT_MAX);
    const int code = inflate(stream, Z_NO_FLUSH);
    flow->from = (const char *)stream->next_in;
    flow->to = (char *)stream->next_out;
    flow->at_boundary = code == Z_STREAM_END;
    if (flow->at_boundary)
        inflateReset(stream);
    else if (code != Z_OK && code != Z_BUF_ERROR)
        return stream->msg ? stream->msg : zError(code);
    return NULL;
}

static void destroy_gzip(void *decoder)
{
    inflateEnd(decoder);
    free(decoder);
}

/* The budget bounds the window, so the library's own limit is lifted. */
static void *create_zstd(void)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (context)
        ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax,
                               ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return context;
}

static const char *step_zstd(void *decoder, struct pgb_flow *flow)
{
    ZSTD_inBuffer from = {flow->from, (size_t)(flow->from_end - flow->from), 0};
    ZSTD_outBuffer to = {flow->to, (size_t)(flow->to_end - flow->to), 0};
    const size_t code = ZSTD_decompressStream(decoder, &to, &from);
    flow->from += from.pos;
    flow->to += to.pos;
    flow->at_boundary = code == 0;
    flow->window_bytes = ZSTD_sizeof_DCtx(decoder);
    return ZSTD_isError(code) ? ZSTD_getErrorName(code) : NULL;
}

static void destroy_zstd(void *decoder)
{
    ZSTD_freeDCtx(decoder);
}

/* RFC 8878, 3.1.1.1. The library tells a frame's window only through its unstable interface. */
static uint64_t zstd_window(const char *start, size_t length)
{
    enum {
        SINGLE_SEGMENT = 1 << 5
    };
    const uint8_t *header = (const uint8_t *)start;
    const uint64_t content = ZSTD_getFrameContentSize(start, length); /* huge if it is unknown */
    if (content == ZSTD_CONTENTSIZE_ERROR || content == 0)
        return 0;
    if (header[4] & SINGLE_SEGMENT)
        return content;
    return pgb_min(content, (uint64_t)(8 + header[5] % 8) << (7 + header[5] / 8));
}

static const struct pgb_codec GZIP = {"gzip", create_gzip, step_gzip, destroy_gzip, NULL};
static const struct pgb_codec ZSTD = {"zstd", create_zstd, step_zstd, destroy_zstd, zstd_window};

#define AT(place, bytes) .offset = (place), .magic = (bytes), .length = sizeof(bytes) - 1
#define UTF_16 "is UTF-16 or UTF-32 text; save it as UTF-8, or convert it with iconv"

static const struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    const struct pgb_codec *codec;
    const char *refusal;
} signatures[] = {
    {AT(0, "\x1f\x8b"), .codec = &GZIP},
    {AT(0, "\x28\xb5\x2f\xfd"), .codec = &ZSTD},
    {AT(0, "\x50\x2a\x4d\x18"), .codec = &ZSTD}, /* a skippable frame, as pzstd begins with */
    {AT(0, "PK\3\4"), .refusal = "is a zip archive, as .xlsx and .npz files are too; unpack it, "
                                 "or save the table as CSV"},
    {AT(0, "\xd0\xcf\x11\xe0"), .refusal = "is an Excel workbook; save the sheet as CSV"},
    {AT(0, "\3757zXZ"), .refusal = "is compressed with xz; pipe it from xzcat, and give - for it"},
    {AT(4, "1AY&SY"), .refusal = "is compressed with bzip2; pipe it from bzcat, and give - for it"},
    {AT(0, "\x04\x22\x4d\x18"),
     .refusal = "is compressed with LZ4; pipe it from lz4cat, and give - for it"},
    {AT(0, "7z\xbc\xaf"), .refusal = "is a 7z archive; unpack it"},
    {AT(257, "ustar\0"),
     .refusal = "is a tar archive; unpack it, and give the files or the folder"},
    {AT(257, "ustar  \0"),
     .refusal = "is a tar archive; unpack it, and give the files or the folder"},
    {AT(0, "ARROW1\0\0"), .refusal = "is an Arrow IPC (Feather) file; save it as Parquet, or give "
                                     "it to the Python package as a table"},
    {AT(0, "\xff\xfe"), .refusal = UTF_16},
    {AT(0, "\xfe\xff"), .refusal = UTF_16},
};

pgb_status pgb_find_codec(const char *start, size_t length, const char *name,
                          const struct pgb_codec **codec, pgb_error *error)
{
    *codec = NULL;
    for (size_t i = 0; i < PGB_COUNT_OF(signatures) && !*codec; i++) {
        const struct signature *kind = &signatures[i];
        if (length < kind->offset + kind->length ||
            memcmp(start + kind->offset, kind->magic, kind->length) != 0)
            continue;
        if (kind->refusal)
            return PGB_FAIL(error, PGB_ERROR_DATA, "%s %s", name, kind->refusal);
        *codec = kind->codec;
    }
    return PGB_OK;
}
