/* The header is a magic word, two bytes of version, a length, and a Python literal of that length:
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (1000, 8), }
 */
#include "input/npy/layout.h"

#include "input/npy/npy.h"

static const char MAGIC[] = "\x93NUMPY";

enum {
    VERSION_AT = sizeof MAGIC - 1,
    LENGTH_AT = VERSION_AT + 2,
};

bool pgb_is_npy(const struct pgb_bytes *bytes)
{
    return bytes->start_length >= VERSION_AT && memcmp(bytes->start, MAGIC, VERSION_AT) == 0;
}

static pgb_status refuse_header(const char *source, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s: the .npy header is cut short or damaged; save the array again", source);
}

/* Where the key's value starts, or an empty text. */
static const char *value_of(const char *literal, const char *key)
{
    const char *found = strstr(literal, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static pgb_status read_type(const char *value, const char *source, struct pgb_npy_layout *layout,
                            pgb_error *error)
{
    static const struct {
        char code[3];
        enum pgb_type type;
    } types[] = {
        {"b1", PGB_TYPE_BOOL},    {"i1", PGB_TYPE_INT8},    {"i2", PGB_TYPE_INT16},
        {"i4", PGB_TYPE_INT32},   {"i8", PGB_TYPE_INT64},   {"u1", PGB_TYPE_UINT8},
        {"u2", PGB_TYPE_UINT16},  {"u4", PGB_TYPE_UINT32},  {"u8", PGB_TYPE_UINT64},
        {"f2", PGB_TYPE_FLOAT16}, {"f4", PGB_TYPE_FLOAT32}, {"f8", PGB_TYPE_FLOAT64},
    };
    if (*value == '[')
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s holds records; save a matrix of one type, or Parquet", source);
    const char *end = *value == '\'' || *value == '"' ? strchr(value + 1, *value) : NULL;
    if (!end || end - value < 3 || !strchr("<>|=", value[1]))
        return refuse_header(source, error);
    const struct pgb_text code = {value + 2, (size_t)(end - value - 2)};
    layout->big_endian = value[1] == '>';
    for (size_t i = 0; i < PGB_COUNT_OF(types); i++) {
        if (pgb_same_text(code, pgb_text_of(types[i].code))) {
            layout->type = types[i].type;
            layout->value_bytes = (size_t)(types[i].code[1] - '0');
            return PGB_OK;
        }
    }
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "%s has the dtype '%s'%s; save it as floats, integers or bools, or as Parquet",
                    source, pgb_excerpt(code).text,
                    *code.bytes == 'O' ? ", which is pickled objects" : "");
}

static pgb_status read_shape(const char *value, const char *source, struct pgb_npy_layout *layout,
                             pgb_error *error)
{
    if (*value++ != '(')
        return refuse_header(source, error);
    unsigned dimensions = 0;
    for (; *value != ')'; dimensions++) {
        const size_t digits = strspn(value, "0123456789");
        if (!pgb_parse_count(value, digits, dimensions == 0 ? &layout->rows : &layout->columns))
            return refuse_header(source, error);
        value += digits + strspn(value + digits, "L, "); /* Python 2 wrote 1000L */
    }
    if (dimensions != 2)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has %u dimension%s; save one matrix with a row a sample and the label "
                        "among its columns, as numpy.column_stack([X, y]) gives",
                        source, dimensions, dimensions == 1 ? "" : "s");
    return layout->rows <= PGB_MAX_ROWS ? PGB_OK : refuse_header(source, error);
}

static pgb_status read_literal(const char *literal, const char *source,
                               struct pgb_npy_layout *layout, pgb_error *error)
{
    PGB_TRY(read_type(value_of(literal, "descr"), source, layout, error));
    PGB_TRY(read_shape(value_of(literal, "shape"), source, layout, error));
    const char *order = value_of(literal, "fortran_order");
    layout->by_column = strncmp(order, "True", strlen("True")) == 0;
    return layout->by_column || strncmp(order, "False", strlen("False")) == 0
               ? PGB_OK
               : refuse_header(source, error);
}

pgb_status pgb_npy_layout(const struct pgb_bytes *bytes, struct pgb_npy_layout *layout,
                          pgb_error *error)
{
    if (!pgb_is_npy(bytes))
        return PGB_FAIL(error, PGB_ERROR_DATA, "%s is not a .npy file; leave out --format",
                        bytes->name);
    uint32_t length = 0;
    if (bytes->start_length < LENGTH_AT + sizeof length)
        return refuse_header(bytes->name, error);
    const unsigned version = (uint8_t)bytes->start[VERSION_AT];
    if (version < 1 || version > 3)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is a .npy file of version %u; save it as version 1, 2 or 3",
                        bytes->name, version);
    const size_t length_bytes = version == 1 ? 2 : 4;
    memcpy(&length, bytes->start + LENGTH_AT, length_bytes);
    layout->header_bytes = LENGTH_AT + length_bytes + length;
    if (layout->header_bytes > bytes->start_length)
        return refuse_header(bytes->name, error);

    char *literal = NULL;
    PGB_TRY(pgb_set_text(&literal, bytes->start + LENGTH_AT + length_bytes, length, error));
    const pgb_status status = read_literal(literal, bytes->name, layout, error);
    free(literal);
    return status;
}
