/* JSON output through yajl, with numbers that ignore the locale, and the same calls for UBJSON,
 * whose markers ubjson.c explains. */
#include "base/json.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>

#include "base/number.h"

static void put(void *context, const char *bytes, size_t count)
{
    struct pgb_json *json = context;
    if (json->status == PGB_OK)
        json->status = pgb_output_put(json->output, bytes, count, json->error);
}

static bool is_binary(const struct pgb_json *json)
{
    return json->generator == NULL;
}

/* Writes a UBJSON number, whose marker is left out inside a typed array. */
static void put_binary_number(struct pgb_json *json, char marker, uint64_t bits)
{
    const size_t bytes = marker == 'U' ? 1 : marker == 'l' || marker == 'd' ? 4 : 8;
    const uint64_t big_endian = htobe64(bits);
    if (!json->item_marker)
        put(json, &marker, 1);
    put(json, (const char *)&big_endian + sizeof bits - bytes, bytes);
}

/* Writes a key, or a string after its marker. XGBoost reads only lengths of 64 bits. */
static void put_string(struct pgb_json *json, const char *text)
{
    if (text && is_binary(json)) {
        put_binary_number(json, 'L', strlen(text));
        put(json, text, strlen(text));
    } else if (text) {
        yajl_gen_string(json->generator, (const unsigned char *)text, strlen(text));
    }
}

static void put_bracket(struct pgb_json *json, char bracket, yajl_gen_status (*generate)(yajl_gen))
{
    if (is_binary(json))
        put(json, &bracket, 1);
    else
        generate(json->generator);
}

static pgb_status start(struct pgb_json *json, enum pgb_json_style style)
{
    if (style != PGB_JSON_BINARY) {
        json->generator = yajl_gen_alloc(NULL);
        if (!json->generator)
            return PGB_OUT_OF_MEMORY(json->error);
        yajl_gen_config(json->generator, yajl_gen_print_callback, put, json);
        yajl_gen_config(json->generator, yajl_gen_beautify, style == PGB_JSON_INDENTED);
    }
    pgb_json_object(json, NULL);
    return PGB_OK;
}

pgb_status pgb_json_start(struct pgb_json *json, const char *path, enum pgb_json_style style,
                          pgb_error *error)
{
    *json = (struct pgb_json){.output = &json->own, .error = error};
    pgb_status status = pgb_output_open(&json->own, path, error);
    if (status == PGB_OK)
        status = start(json, style);
    if (status != PGB_OK)
        pgb_output_close(&json->own);
    return status;
}

pgb_status pgb_json_start_within(struct pgb_json *json, struct pgb_output *output,
                                 enum pgb_json_style style, pgb_error *error)
{
    *json = (struct pgb_json){.output = output, .error = error};
    return start(json, style);
}

pgb_status pgb_json_finish(struct pgb_json *json)
{
    pgb_json_end_object(json);
    if (json->status == PGB_OK)
        json->status = pgb_output_commit(&json->own, json->error);
    pgb_output_close(&json->own);
    if (json->generator)
        yajl_gen_free(json->generator);
    return json->status;
}

void pgb_json_object(struct pgb_json *json, const char *key)
{
    put_string(json, key);
    put_bracket(json, '{', yajl_gen_map_open);
}

void pgb_json_end_object(struct pgb_json *json)
{
    put_bracket(json, '}', yajl_gen_map_close);
}

void pgb_json_array(struct pgb_json *json, const char *key)
{
    put_string(json, key);
    put_bracket(json, '[', yajl_gen_array_open);
}

void pgb_json_typed_array(struct pgb_json *json, const char *key, enum pgb_json_type type,
                          uint64_t count)
{
    pgb_json_array(json, key);
    if (!is_binary(json))
        return;
    put(json, (char[]){'$', (char)type, '#'}, 3);
    put_binary_number(json, 'L', count);
    json->item_marker = (char)type;
}

void pgb_json_end_array(struct pgb_json *json)
{
    if (!json->item_marker)
        put_bracket(json, ']', yajl_gen_array_close);
    json->item_marker = 0;
}

void pgb_json_text(struct pgb_json *json, const char *key, const char *text)
{
    put_string(json, key);
    if (is_binary(json))
        put(json, "S", 1);
    put_string(json, text);
}

void pgb_json_boolean(struct pgb_json *json, const char *key, bool value)
{
    put_string(json, key);
    if (is_binary(json))
        put(json, value ? "T" : "F", 1);
    else
        yajl_gen_bool(json->generator, value);
}

void pgb_json_integer(struct pgb_json *json, const char *key, int64_t value)
{
    put_string(json, key);
    if (!is_binary(json))
        yajl_gen_integer(json->generator, value);
    else if (json->item_marker)
        put_binary_number(json, json->item_marker, (uint64_t)value);
    else
        put_binary_number(json, value == (int32_t)value ? 'l' : 'L', (uint64_t)value);
}

void pgb_json_count_text(struct pgb_json *json, const char *key, uint64_t count)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, count);
    pgb_json_text(json, key, text);
}

void pgb_json_list_text(struct pgb_json *json, const char *key, pgb_print_fn *print,
                        const void *context, size_t count)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    for (size_t item = 0; stream && item < count; item++) {
        fputs(item ? "," : "", stream);
        print(stream, context, item);
    }
    const bool printed = stream && !ferror(stream);
    if (stream && fclose(stream) == 0 && printed && text)
        pgb_json_text(json, key, text);
    else if (json->status == PGB_OK)
        json->status = PGB_OUT_OF_MEMORY(json->error);
    free(text);
}

static void put_real(struct pgb_json *json, bool finite, struct pgb_short_text number)
{
    if (!finite) {
        yajl_gen_null(json->generator);
        return;
    }
    char literal[sizeof number.text + 2];
    snprintf(literal, sizeof literal, "%s%s", number.text, strpbrk(number.text, ".e") ? "" : ".0");
    yajl_gen_number(json->generator, literal, strlen(literal));
}

void pgb_json_float(struct pgb_json *json, const char *key, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put_string(json, key);
    if (is_binary(json))
        put_binary_number(json, 'd', bits);
    else
        put_real(json, isfinite(value), pgb_float_text(value));
}

void pgb_json_double(struct pgb_json *json, const char *key, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put_string(json, key);
    if (is_binary(json))
        put_binary_number(json, 'D', bits);
    else
        put_real(json, isfinite(value), pgb_double_text(value));
}
