/* Writing a JSON file. The first failure sticks, and pgb_json_finish reports it. */
#ifndef PGB_BASE_JSON_H
#define PGB_BASE_JSON_H

#include <yajl/yajl_gen.h>

#include "base/output.h"

struct pgb_json {
    struct pgb_output own;
    struct pgb_output *output; /* that, or the caller's */
    yajl_gen generator;
    pgb_status status;
    pgb_error *error;
};

/* Opens the file and its outer object. After success, pgb_json_finish must follow. */
pgb_status pgb_json_start(struct pgb_json *json, const char *path, bool indented, pgb_error *error);
pgb_status pgb_json_start_in_memory(struct pgb_json *json, char **bytes, size_t *count,
                                    pgb_error *error);

/* Likewise, after what `output` has already. Committing and closing that is left to the caller. */
pgb_status pgb_json_start_within(struct pgb_json *json, struct pgb_output *output,
                                 pgb_error *error);
pgb_status pgb_json_finish(struct pgb_json *json);

/* `key` is NULL inside an array. */
void pgb_json_object(struct pgb_json *json, const char *key);
void pgb_json_end_object(struct pgb_json *json);
void pgb_json_array(struct pgb_json *json, const char *key);
void pgb_json_end_array(struct pgb_json *json);
void pgb_json_text(struct pgb_json *json, const char *key, const char *text);
void pgb_json_boolean(struct pgb_json *json, const char *key, bool value);
void pgb_json_integer(struct pgb_json *json, const char *key, int64_t value);

/* Strings that hold a number, or a list joined by commas, as XGBoost's parameters do. */
typedef void pgb_print_fn(FILE *stream, const void *context, size_t item);
void pgb_json_count_text(struct pgb_json *json, const char *key, uint64_t count);
void pgb_json_list_text(struct pgb_json *json, const char *key, pgb_print_fn *print,
                        const void *context, size_t count);

/* Always a float literal, "2.0" and never "2". What is not finite becomes null. */
void pgb_json_float(struct pgb_json *json, const char *key, float value);
void pgb_json_double(struct pgb_json *json, const char *key, double value);

#endif
