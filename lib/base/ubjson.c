/* A streaming UBJSON parser. A value is a one-byte type marker and then its big-endian bytes:
 *
 *     i U I l L    integers of 8 bits, 8 bits unsigned, and 16, 32 and 64 bits
 *     d D          floats of 32 and 64 bits
 *     S            a string: an integer length, and then the bytes. A key has no S
 *     [ {          a container, up to ] or }. If "#COUNT" follows the bracket there is no closing
 *                  one, and if "$MARKER" comes before that, the items have no markers */
#include "base/ubjson.h"

#include <inttypes.h>
#include <math.h>

#include "base/number.h"

enum {
    MAX_DEPTH = 32,
    TEXT_STEP_BYTES = 1 << 16,
};

struct container {
    int closing_bracket;
    int item_marker;   /* 0 if each item has its own */
    int64_t remaining; /* items, or -1 if the closing bracket ends the container */
};

struct reader {
    FILE *file;
    const yajl_callbacks *callbacks;
    void *context;
    const char *nan_text;
    enum pgb_ubjson_result result;
    char *text; /* the latest string or key */
    size_t text_capacity;
    struct container open[MAX_DEPTH];
    size_t depth;
};

/* Records the first failure. Every function that returns a bool returns false after a failure. */
static bool require(struct reader *reader, bool condition, enum pgb_ubjson_result failure)
{
    if (!condition && reader->result == PGB_UBJSON_OK)
        reader->result = failure;
    return reader->result == PGB_UBJSON_OK;
}

static int next_byte(struct reader *reader)
{
    const int byte = getc_unlocked(reader->file);
    require(reader, byte != EOF, PGB_UBJSON_CUT_SHORT);
    return byte;
}

static bool skip_if_next(struct reader *reader, int wanted)
{
    const int byte = next_byte(reader);
    if (byte != wanted)
        ungetc(byte, reader->file);
    return byte == wanted;
}

static uint64_t read_bits(struct reader *reader, int bytes)
{
    uint64_t bits = 0;
    while (bytes-- > 0)
        bits = bits << 8 | (uint8_t)next_byte(reader);
    return bits;
}

static int64_t read_integer(struct reader *reader, int marker)
{
    switch (marker) {
    case 'i':
        return (int8_t)read_bits(reader, 1);
    case 'U':
        return (int64_t)read_bits(reader, 1);
    case 'I':
        return (int16_t)read_bits(reader, 2);
    case 'l':
        return (int32_t)read_bits(reader, 4);
    case 'L':
        return (int64_t)read_bits(reader, 8);
    default:
        require(reader, false, PGB_UBJSON_INVALID);
        return 0;
    }
}

/* The buffer grows as the bytes arrive, so a damaged length cannot take more memory than the file
 * has bytes. */
static bool read_text(struct reader *reader, int64_t length)
{
    if (!require(reader, length >= 0, PGB_UBJSON_INVALID))
        return false;
    size_t done = 0;
    do {
        const size_t step = pgb_min((size_t)length - done, TEXT_STEP_BYTES);
        const pgb_status grown =
            pgb_grow(&reader->text, &reader->text_capacity, done + step + 1, 1, NULL);
        if (require(reader, grown == PGB_OK, PGB_UBJSON_OUT_OF_MEMORY))
            require(reader, fread(reader->text + done, 1, step, reader->file) == step,
                    PGB_UBJSON_CUT_SHORT);
        done += step;
    } while (reader->result == PGB_UBJSON_OK && done < (size_t)length);
    return reader->result == PGB_UBJSON_OK;
}

static void pass_text(struct reader *reader, int64_t length,
                      int (*receive)(void *, const unsigned char *, size_t))
{
    if (read_text(reader, length))
        require(reader, receive(reader->context, (unsigned char *)reader->text, (size_t)length),
                PGB_UBJSON_STOPPED);
}

static void pass_number(struct reader *reader, int marker)
{
    struct pgb_short_text number;
    double real = 0;
    if (marker == 'd') {
        const uint32_t bits = (uint32_t)read_bits(reader, sizeof bits);
        float narrow = 0;
        memcpy(&narrow, &bits, sizeof bits);
        number = pgb_float_text(narrow);
        real = narrow;
    } else if (marker == 'D') {
        const uint64_t bits = read_bits(reader, sizeof bits);
        memcpy(&real, &bits, sizeof bits);
        number = pgb_double_text(real);
    } else {
        snprintf(number.text, sizeof number.text, "%" PRId64, read_integer(reader, marker));
    }
    const char *text = isnan(real) ? reader->nan_text : number.text;
    if (reader->result == PGB_UBJSON_OK)
        require(reader, reader->callbacks->yajl_number(reader->context, text, strlen(text)),
                PGB_UBJSON_STOPPED);
}

/* Items of no bytes are refused, because a damaged count of them would take for ever to pass. */
static void open_container(struct reader *reader, int bracket)
{
    struct container container = {.closing_bracket = bracket == '{' ? '}' : ']', .remaining = -1};
    const bool is_typed = skip_if_next(reader, '$');
    if (is_typed)
        container.item_marker = next_byte(reader);
    const bool is_counted = skip_if_next(reader, '#');
    if (is_counted)
        container.remaining = read_integer(reader, next_byte(reader));
    const bool has_bytes =
        container.item_marker > 0 && strchr("iUIlLdDCS[{", container.item_marker);
    if (!require(reader,
                 reader->depth < MAX_DEPTH && (!is_typed || has_bytes) &&
                     (is_counted ? container.remaining >= 0 : !is_typed),
                 PGB_UBJSON_INVALID))
        return;
    reader->open[reader->depth++] = container;
    if (bracket == '{')
        require(reader, reader->callbacks->yajl_start_map(reader->context), PGB_UBJSON_STOPPED);
}

static void read_value(struct reader *reader, int marker)
{
    if (marker == '{' || marker == '[')
        open_container(reader, marker);
    else if (marker == 'S' || marker == 'C')
        pass_text(reader, marker == 'C' ? 1 : read_integer(reader, next_byte(reader)),
                  reader->callbacks->yajl_string);
    else if (marker != 'Z' && marker != 'T' && marker != 'F') /* null, true and false */
        pass_number(reader, marker);
}

/* Reads the innermost open container's next item, or closes the container. */
static void advance(struct reader *reader)
{
    struct container *container = &reader->open[reader->depth - 1];
    const bool is_object = container->closing_bracket == '}';
    if (container->remaining < 0 ? skip_if_next(reader, container->closing_bracket)
                                 : container->remaining-- == 0) {
        reader->depth--;
        if (is_object)
            require(reader, reader->callbacks->yajl_end_map(reader->context), PGB_UBJSON_STOPPED);
        return;
    }
    if (is_object)
        pass_text(reader, read_integer(reader, next_byte(reader)), reader->callbacks->yajl_map_key);
    read_value(reader, container->item_marker ? container->item_marker : next_byte(reader));
}

enum pgb_ubjson_result pgb_ubjson_parse(FILE *file, const yajl_callbacks *callbacks, void *context,
                                        const char *nan_text)
{
    struct reader reader = {
        .file = file, .callbacks = callbacks, .context = context, .nan_text = nan_text};
    open_container(&reader, '{');
    while (reader.result == PGB_UBJSON_OK && reader.depth > 0)
        advance(&reader);
    if (reader.result == PGB_UBJSON_OK)
        require(&reader, getc(file) == EOF, PGB_UBJSON_INVALID);
    free(reader.text);
    return reader.result;
}
