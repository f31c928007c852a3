/* Reads an input file, detects compression from its first bytes, and decompresses it with zlib or
 * libzstd. Both libraries verify the file's checksums. */
#include "input/bytes.h"

#define ZLIB_CONST
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "input/input.h"

enum {
    BUFFER_BYTES = 1 << 16,
    USUAL_WINDOW_BYTES = 8 << 20, /* the largest window of zstd without --long or --ultra */
    MOST_FRAME_HEADER_BYTES = 18, /* in zstd */
};

static const char WINDOW[] = "the compression window";

struct pgb_codec {
    const char *name;
    void *(*create)(void); /* returns NULL when out of memory */
    /* Decompresses some input. Returns NULL, or a description of the damage that it found. */
    const char *(*step)(void *decoder, struct pgb_codec_buffers *buffers);
    void (*destroy)(void *decoder);
    /* Returns the window size that the frame at `start` asks for. NULL if the size is fixed. */
    uint64_t (*claimed_bytes)(const char *start, size_t length);
};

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

static const char *step_gzip(void *decoder, struct pgb_codec_buffers *buffers)
{
    z_stream *stream = decoder;
    /* Tapes and some transfers pad a file with zeros, and gzip itself allows them. */
    if (buffers->at_boundary && *buffers->from == '\0') {
        buffers->from++;
        return NULL;
    }
    stream->next_in = (const Bytef *)buffers->from;
    stream->avail_in = (uInt)(buffers->from_end - buffers->from);
    stream->next_out = (Bytef *)buffers->to;
    stream->avail_out = (uInt)pgb_min((size_t)(buffers->to_end - buffers->to), UINT_MAX);
    const int code = inflate(stream, Z_NO_FLUSH);
    buffers->from = (const char *)stream->next_in;
    buffers->to = (char *)stream->next_out;
    buffers->at_boundary = code == Z_STREAM_END;
    if (buffers->at_boundary)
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

/* Lifts libzstd's own limit on the window size, because the host budget limits it instead. */
static void *create_zstd(void)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (context)
        ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax,
                               ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return context;
}

static const char *step_zstd(void *decoder, struct pgb_codec_buffers *buffers)
{
    ZSTD_inBuffer from = {buffers->from, (size_t)(buffers->from_end - buffers->from), 0};
    ZSTD_outBuffer to = {buffers->to, (size_t)(buffers->to_end - buffers->to), 0};
    const size_t code = ZSTD_decompressStream(decoder, &to, &from);
    buffers->from += from.pos;
    buffers->to += to.pos;
    buffers->at_boundary = code == 0;
    buffers->window_bytes = ZSTD_sizeof_DCtx(decoder);
    return ZSTD_isError(code) ? ZSTD_getErrorName(code) : NULL;
}

static void destroy_zstd(void *decoder)
{
    ZSTD_freeDCtx(decoder);
}

/* Returns the window size in a zstd frame header (RFC 8878, 3.1.1.1), or 0 if the header is
 * invalid. libzstd reports the size only through its unstable interface. */
static uint64_t zstd_window(const char *start, size_t length)
{
    enum {
        SINGLE_SEGMENT = 1 << 5
    };
    const uint8_t *header = (const uint8_t *)start;
    const uint64_t content =
        ZSTD_getFrameContentSize(start, length); /* huge if not in the header */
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

/* The magic numbers of compressed files: each has a codec, or a message that refuses the file. */
static const struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    const struct pgb_codec *codec;
    const char *refusal;
} signatures[] = {
    {AT(0, "\x1f\x8b"), .codec = &GZIP},
    {AT(0, "\x28\xb5\x2f\xfd"), .codec = &ZSTD},
    {AT(0, "\x50\x2a\x4d\x18"), .codec = &ZSTD}, /* a skippable frame, which pzstd writes first */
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
    {AT(0, "FEA1\0\0\0\0"),
     .refusal = "is in version 1 of Feather; save it in version 2, or as Parquet"},
    {AT(0, "\xff\xfe"), .refusal = UTF_16},
    {AT(0, "\xfe\xff"), .refusal = UTF_16},
};

/* Sets `codec` from a file's first bytes, to NULL if the file is not compressed. */
static pgb_status find_codec(const char *start, size_t length, const char *name,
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

static pgb_status read_raw(struct pgb_bytes *bytes, char *into, size_t wanted, size_t *length,
                           pgb_error *error)
{
    *length = fread(into, 1, wanted, bytes->file);
    bytes->stored_bytes_read += *length;
    return ferror(bytes->file) ? PGB_FAIL_SYSTEM(error, errno, "read", bytes->name) : PGB_OK;
}

/* Moves the unused compressed bytes to the front of their buffer, and reads more after them. */
static pgb_status refill(struct pgb_bytes *bytes, pgb_error *error)
{
    const size_t kept = (size_t)(bytes->buffers.from_end - bytes->buffers.from);
    memmove(bytes->compressed, bytes->buffers.from, kept);
    size_t length = 0;
    PGB_TRY(read_raw(bytes, bytes->compressed + kept, BUFFER_BYTES - kept, &length, error));
    bytes->buffers.from = bytes->compressed;
    bytes->buffers.from_end = bytes->compressed + kept + length;
    return PGB_OK;
}

/* Refuses the next frame if its window is larger than the whole host budget, before the decoder can
 * allocate the window. pgb_bytes_read later checks it against the part of the budget that is free.
 */
static pgb_status check_window(struct pgb_bytes *bytes, pgb_error *error)
{
    const struct pgb_codec_buffers *buffers = &bytes->buffers;
    if (buffers->from_end - buffers->from < MOST_FRAME_HEADER_BYTES)
        PGB_TRY(refill(bytes, error));
    const uint64_t claim =
        bytes->codec->claimed_bytes(buffers->from, (size_t)(buffers->from_end - buffers->from));
    if (claim <= pgb_max(pgb_params_host_budget(bytes->input->params), USUAL_WINDOW_BYTES))
        return PGB_OK;
    return pgb_input_refuse_memory(bytes->input, claim, WINDOW, bytes->name, error);
}

/* Decompresses until the output buffer is full or the file ends. */
static pgb_status decompress(struct pgb_bytes *bytes, pgb_error *error)
{
    struct pgb_codec_buffers *buffers = &bytes->buffers;
    while (buffers->to < buffers->to_end) {
        if (buffers->from == buffers->from_end)
            PGB_TRY(refill(bytes, error));
        const bool ended = buffers->from == buffers->from_end;
        if (ended && buffers->at_boundary)
            break;
        if (buffers->at_boundary && bytes->codec->claimed_bytes)
            PGB_TRY(check_window(bytes, error));
        const char *before = buffers->to;
        const char *fault = bytes->codec->step(bytes->decoder, buffers);
        if (!fault && ended && buffers->to == before && !buffers->at_boundary)
            fault = "it ends too soon";
        if (fault)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s is a damaged %s file (%s); copy or compress it again", bytes->name,
                            bytes->compression, fault);
    }
    return PGB_OK;
}

static pgb_status read_decompressed(struct pgb_bytes *bytes, char *into, size_t wanted,
                                    size_t *length, pgb_error *error)
{
    if (!bytes->codec)
        return read_raw(bytes, into, wanted, length, error);
    bytes->buffers.to = into;
    bytes->buffers.to_end = into + wanted;
    const pgb_status status = decompress(bytes, error);
    *length = (size_t)(bytes->buffers.to - into);
    return status;
}

static pgb_status read_start(struct pgb_bytes *bytes, const struct pgb_codec **codec,
                             pgb_error *error)
{
    PGB_TRY(PGB_NEW(bytes->start, BUFFER_BYTES, error));
    PGB_TRY(read_decompressed(bytes, bytes->start, BUFFER_BYTES, &bytes->start_length, error));
    return find_codec(bytes->start, bytes->start_length, bytes->name, codec, error);
}

/* Creates the decoder, gives it the bytes in `start` as its first input, and refills `start` with
 * decompressed bytes. */
static pgb_status start_decoder(struct pgb_bytes *bytes, pgb_error *error)
{
    bytes->compression = bytes->codec->name;
    bytes->decoder = bytes->codec->create();
    if (!bytes->decoder)
        return PGB_OUT_OF_MEMORY(error);
    bytes->compressed = bytes->start;
    bytes->buffers.from = bytes->compressed;
    bytes->buffers.from_end = bytes->compressed + bytes->start_length;
    bytes->buffers.at_boundary = true;
    const struct pgb_codec *inner = NULL;
    PGB_TRY(read_start(bytes, &inner, error));
    if (inner)
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s is compressed twice; unpack it once",
                        bytes->name);
    return PGB_OK;
}

uint64_t pgb_regular_file_bytes(const char *path)
{
    struct stat info;
    const bool is_regular =
        strcmp(path, "-") != 0 && stat(path, &info) == 0 && S_ISREG(info.st_mode);
    return is_regular ? (uint64_t)info.st_size : 0;
}

pgb_status pgb_bytes_open(struct pgb_bytes *bytes, const struct pgb_input *input, const char *path,
                          pgb_error *error)
{
    *bytes = (struct pgb_bytes){.path = path, .name = pgb_source_name(path), .input = input};
    bytes->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!bytes->file)
        return PGB_FAIL_SYSTEM(error, errno, "open", path);
    bytes->stamp = pgb_stamp_of(fileno(bytes->file));
    PGB_TRY(read_start(bytes, &bytes->codec, error));
    return bytes->codec ? start_decoder(bytes, error) : PGB_OK;
}

pgb_status pgb_bytes_read(struct pgb_bytes *bytes, void *into, size_t wanted, size_t *length,
                          pgb_error *error)
{
    const size_t kept = pgb_min(wanted, bytes->start_length - bytes->start_read);
    memcpy(into, bytes->start + bytes->start_read, kept);
    bytes->start_read += kept;
    *length = kept;
    /* The window is checked against the budget only once `start` is used up. By then the consumer
     * of the rows has checked its own need, and its error names the smallest budget that works. */
    if (bytes->codec && wanted > kept)
        PGB_TRY(pgb_input_check_memory(bytes->input, bytes->buffers.window_bytes, WINDOW,
                                       bytes->name, error));
    size_t more = 0;
    const pgb_status status =
        read_decompressed(bytes, (char *)into + kept, wanted - kept, &more, error);
    *length += more;
    return status;
}

pgb_status pgb_bytes_finish(const struct pgb_bytes *bytes, pgb_status status, pgb_error *error)
{
    if (status == PGB_OK || status == PGB_ERROR_DATA)
        PGB_TRY(pgb_check_unchanged(fileno(bytes->file), bytes->stamp, bytes->name, error));
    return status;
}

void pgb_bytes_close(struct pgb_bytes *bytes)
{
    if (bytes->file && bytes->file != stdin)
        fclose(bytes->file);
    if (bytes->decoder)
        bytes->codec->destroy(bytes->decoder);
    free(bytes->compressed);
    free(bytes->start);
}
