/* Writes JSON or UBJSON. The first failure is remembered, and pgb_json_finish returns it. */
#ifndef PGB_BASE_JSON_H
#define PGB_BASE_JSON_H

#include <yajl/yajl_gen.h>

#include "base/output.h"

enum pgb_json_style {
    PGB_JSON_COMPACT,
    PGB_JSON_INDENTED,
    PGB_JSON_BINARY, /* UBJSON */
};

/* The types of a typed array's items. Each value is the type's marker in UBJSON. */
enum pgb_json_type {
    PGB_JSON_UINT8 = 'U',
    PGB_JSON_INT32 = 'l',
    PGB_JSON_INT64 = 'L',
    PGB_JSON_FLOAT = 'd',
};

struct pgb_json {
    struct pgb_output own;
    struct pgb_output *output; /* points to `own`, or to the caller's output */
    yajl_gen generator;        /* NULL for UBJSON */
    char item_marker;          /* of the typed UBJSON array that is open, or 0 */
    pgb_status status;
    pgb_error *error;
};

/* Opens the file and its outer object. After success, pgb_json_finish must follow. */
pgb_status pgb_json_start(struct pgb_json *json, const char *path, enum pgb_json_style style,
                          pgb_error *error);

/* Starts a JSON object at the end of an open `output`, which the caller commits and closes. */
pgb_status pgb_json_start_within(struct pgb_json *json, struct pgb_output *output,
                                 enum pgb_json_style style, pgb_error *error);
pgb_status pgb_json_finish(struct pgb_json *json);

/* Each of these writes one member of the current object. Inside an array, `key` must be NULL. */
void pgb_json_object(struct pgb_json *json, const char *key);
void pgb_json_end_object(struct pgb_json *json);
void pgb_json_array(struct pgb_json *json, const char *key);
void pgb_json_end_array(struct pgb_json *json);
void pgb_json_text(struct pgb_json *json, const char *key, const char *text);
void pgb_json_boolean(struct pgb_json *json, const char *key, bool value);
void pgb_json_integer(struct pgb_json *json, const char *key, int64_t value);

/* Opens an array that will get exactly `count` numbers of one type, which UBJSON stores packed. */
void pgb_json_typed_array(struct pgb_json *json, const char *key, enum pgb_json_type type,
                          uint64_t count);

/* These write a number, or a comma-separated list, as a JSON string, as XGBoost's models do. */
typedef void pgb_print_fn(FILE *stream, const void *context, size_t item);
void pgb_json_count_text(struct pgb_json *json, const char *key, uint64_t count);
void pgb_json_list_text(struct pgb_json *json, const char *key, pgb_print_fn *print,
                        const void *context, size_t count);

/* In JSON these write a float literal ("2.0", never "2"), or null for infinity and NaN. */
void pgb_json_float(struct pgb_json *json, const char *key, float value);
void pgb_json_double(struct pgb_json *json, const char *key, double value);

#endif
