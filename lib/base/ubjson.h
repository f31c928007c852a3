/* Parses UBJSON (ubjson.org, draft 12), the binary form of JSON that XGBoost saves by default. */
#ifndef PGB_BASE_UBJSON_H
#define PGB_BASE_UBJSON_H

#include <stdio.h>
#include <yajl/yajl_parse.h>

#include "base/error.h"

/* Returns whether a document is UBJSON, given the byte after its opening '{'. In JSON that is a
 * quote or a space. In UBJSON it is the type of the first key's length, or starts a count. */
static inline bool pgb_is_ubjson(int second_byte)
{
    return second_byte > 0 && strchr("iUIlL#$", second_byte);
}

enum pgb_ubjson_result {
    PGB_UBJSON_OK,
    PGB_UBJSON_STOPPED, /* a callback returned 0 */
    PGB_UBJSON_INVALID,
    PGB_UBJSON_CUT_SHORT, /* or reading failed; see ferror */
    PGB_UBJSON_OUT_OF_MEMORY,
};

/* Parses the rest of `file`: one object, whose '{' has been read. It makes the calls that yajl
 * would make for the same JSON, to the callbacks for numbers, strings and objects, which must all
 * be set. Numbers are passed as their shortest text, and NaN as `nan_text`. */
enum pgb_ubjson_result pgb_ubjson_parse(FILE *file, const yajl_callbacks *callbacks, void *context,
                                        const char *nan_text);

#endif
