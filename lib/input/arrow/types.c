/* Arrow's types, as tables. */
#include "input/arrow/types.h"

#include "input/typed/decimal.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* "d:PRECISION,SCALE", and then ",BITS" unless they are 128. */
static bool read_decimal(const char *format, struct pgb_vector *vector)
{
    char *rest = strchr(format, ',');
    if (!rest)
        return false;
    const long scale = strtol(rest + 1, &rest, 10);
    const long bits = *rest == ',' ? strtol(rest + 1, &rest, 10) : 128;
    *vector = (struct pgb_vector){PGB_TYPE_DECIMAL, (int32_t)scale, .stride = (size_t)bits / 8};
    return scale >= -PGB_MAX_DECIMAL_SCALE && scale <= PGB_MAX_DECIMAL_SCALE &&
           (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

bool pgb_arrow_type(const char *format, struct pgb_vector *vector)
{
    /* Binary counts as text, because some writers of Parquet never mark their strings. */
    static const struct {
        const char *start;
        enum pgb_type type;
        uint8_t stride;
        uint8_t scale;
    } types[] = {
        {"n", PGB_TYPE_NULL, 0, 0},          {"b", PGB_TYPE_BIT, 0, 0},
        {"c", PGB_TYPE_INT8, 1, 0},          {"C", PGB_TYPE_UINT8, 1, 0},
        {"s", PGB_TYPE_INT16, 2, 0},         {"S", PGB_TYPE_UINT16, 2, 0},
        {"i", PGB_TYPE_INT32, 4, 0},         {"I", PGB_TYPE_UINT32, 4, 0},
        {"l", PGB_TYPE_INT64, 8, 0},         {"L", PGB_TYPE_UINT64, 8, 0},
        {"e", PGB_TYPE_FLOAT16, 2, 0},       {"f", PGB_TYPE_FLOAT32, 4, 0},
        {"g", PGB_TYPE_FLOAT64, 8, 0},       {"tdD", PGB_TYPE_DAYS, 4, 0},
        {"u", PGB_TYPE_STRING, 4, 0},        {"z", PGB_TYPE_STRING, 4, 0},
        {"U", PGB_TYPE_LARGE_STRING, 8, 0},  {"Z", PGB_TYPE_LARGE_STRING, 8, 0},
        {"vu", PGB_TYPE_STRING_VIEW, 16, 0}, {"vz", PGB_TYPE_STRING_VIEW, 16, 0},
        {"tss:", PGB_TYPE_SECONDS, 8, 0},    {"tsm:", PGB_TYPE_SECONDS, 8, 3},
        {"tsu:", PGB_TYPE_SECONDS, 8, 6},    {"tsn:", PGB_TYPE_SECONDS, 8, 9},
        {"tdm", PGB_TYPE_SECONDS, 8, 3},     {"tin", PGB_TYPE_INTERVAL, 16, 0},
        {"tDs", PGB_TYPE_DURATION, 8, 0},    {"tDm", PGB_TYPE_DURATION, 8, 3},
        {"tDu", PGB_TYPE_DURATION, 8, 6},    {"tDn", PGB_TYPE_DURATION, 8, 9},
        {"tts", PGB_TYPE_DURATION, 4, 0},    {"ttm", PGB_TYPE_DURATION, 4, 3},
        {"ttu", PGB_TYPE_DURATION, 8, 6},    {"ttn", PGB_TYPE_DURATION, 8, 9},
    };
    for (size_t i = 0; i < PGB_COUNT_OF(types); i++) {
        if (starts_with(format, types[i].start)) {
            *vector = (struct pgb_vector){types[i].type, types[i].scale, .stride = types[i].stride};
            return true;
        }
    }
    if (strcmp(format, "w:16") == 0) {
        *vector = (struct pgb_vector){PGB_TYPE_UUID, .stride = 16};
        return true;
    }
    return starts_with(format, "d:") && read_decimal(format, vector);
}

const char *pgb_arrow_type_name(const char *format)
{
    static const struct {
        const char *start;
        const char *name;
    } names[] = {
        {"ti", "intervals"},       {"+s", "structs"},      {"+m", "maps"},
        {"+u", "unions"},          {"+r", "encoded runs"}, {"+", "lists"},
        {"w:", "blocks of bytes"},
    };
    for (size_t i = 0; i < PGB_COUNT_OF(names); i++)
        if (starts_with(format, names[i].start))
            return names[i].name;
    return "values of an unknown type";
}

bool pgb_arrow_attach(struct pgb_vector *vector, const struct ArrowArray *array, int64_t first_row,
                      int64_t rows)
{
    if (array->offset < 0 || rows < 0 || array->length - rows < first_row)
        return false;
    vector->offset = (uint64_t)(array->offset + first_row);
    vector->length = (uint64_t)rows;
    if (vector->type == PGB_TYPE_NULL || rows == 0)
        return true;
    if (array->n_buffers < 2 + pgb_type_is_string(vector->type) || !array->buffers[1])
        return false;
    vector->validity = array->null_count != 0 ? array->buffers[0] : NULL;
    vector->values = array->buffers[1];
    vector->characters = array->buffers + 2;
    return true;
}
