/* JSON output through yajl, with numbers that ignore the locale. */
#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/number.h"

static void put(void *context, const char *bytes, size_t count)
{
    struct pgb_json *json = context;
    if (json->status == PGB_OK)
        json->status = pgb_output_put(json->output, bytes, count, json->error);
}

static void put_string(struct pgb_json *json, const char *text)
{
    if (text)
        yajl_gen_string(json->generator, (const unsigned char *)text, strlen(text));
}

static pgb_status start(struct pgb_json *json, pgb_status opened, bool indented)
{
    json->generator = opened == PGB_OK ? yajl_gen_alloc(NULL) : NULL;
    if (!json->generator) {
        pgb_output_close(&json->own);
        return opened == PGB_OK ? PGB_OUT_OF_MEMORY(json->error) : opened;
    }
    yajl_gen_config(json->generator, yajl_gen_print_callback, put, json);
    yajl_gen_config(json->generator, yajl_gen_beautify, indented);
    pgb_json_object(json, NULL);
    return PGB_OK;
}

pgb_status pgb_json_start(struct pgb_json *json, const char *path, bool indented, pgb_error *error)
{
    *json = (struct pgb_json){.output = &json->own, .error = error};
    return start(json, pgb_output_open(&json->own, path, error), indented);
}

pgb_status pgb_json_start_within(struct pgb_json *json, struct pgb_output *output, pgb_error *error)
{
    *json = (struct pgb_json){.output = output, .error = error};
    return start(json, PGB_OK, false);
}

pgb_status pgb_json_finish(struct pgb_json *json)
{
    pgb_json_end_object(json);
    if (json->status == PGB_OK)
        json->status = pgb_output_commit(&json->own, json->error);
    pgb_output_close(&json->own);
    yajl_gen_free(json->generator);
    return json->status;
}

void pgb_json_object(struct pgb_json *json, const char *key)
{
    put_string(json, key);
    yajl_gen_map_open(json->generator);
}

void pgb_json_end_object(struct pgb_json *json)
{
    yajl_gen_map_close(json->generator);
}

void pgb_json_array(struct pgb_json *json, const char *key)
{
    put_string(json, key);
    yajl_gen_array_open(json->generator);
}

void pgb_json_end_array(struct pgb_json *json)
{
    yajl_gen_array_close(json->generator);
}

void pgb_json_text(struct pgb_json *json, const char *key, const char *text)
{
    put_string(json, key);
    put_string(json, text);
}

void pgb_json_boolean(struct pgb_json *json, const char *key, bool value)
{
    put_string(json, key);
    yajl_gen_bool(json->generator, value);
}

void pgb_json_integer(struct pgb_json *json, const char *key, int64_t value)
{
    put_string(json, key);
    yajl_gen_integer(json->generator, value);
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

static void put_real(struct pgb_json *json, const char *key, bool finite,
                     struct pgb_short_text number)
{
    put_string(json, key);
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
    put_real(json, key, isfinite(value), pgb_float_text(value));
}

void pgb_json_double(struct pgb_json *json, const char *key, double value)
{
    put_real(json, key, isfinite(value), pgb_double_text(value));
}
