/* Converts the values of a typed column to doubles, many rows at a time, or to text, one cell at a
 * time. */
#include <endian.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "input/typed/typed.h"
#include "math/array.h"

/* An integer of up to 256 bits, as sign and absolute value. */
struct magnitude {
    uint32_t limbs[8]; /* least significant first */
    size_t count;      /* limbs in use, without leading zeros */
    bool negative;
};

static void trim_leading_zeros(struct magnitude *magnitude)
{
    while (magnitude->count > 0 && magnitude->limbs[magnitude->count - 1] == 0)
        magnitude->count--;
}

static struct magnitude magnitude_of(const char *integer, size_t bytes)
{
    struct magnitude magnitude = {.count = bytes / sizeof(uint32_t),
                                  .negative = bytes > 0 && (int8_t)integer[bytes - 1] < 0};
    memcpy(magnitude.limbs, integer, bytes);
    bool carry = true;
    for (size_t i = 0; magnitude.negative && i < magnitude.count; i++) {
        magnitude.limbs[i] = ~magnitude.limbs[i] + carry;
        carry &= magnitude.limbs[i] == 0;
    }
    trim_leading_zeros(&magnitude);
    return magnitude;
}

static char pop_last_digit(struct magnitude *magnitude)
{
    uint64_t rest = 0;
    for (size_t i = magnitude->count; i-- > 0; rest %= 10) {
        rest = rest << 32 | magnitude->limbs[i];
        magnitude->limbs[i] = (uint32_t)(rest / 10);
    }
    trim_leading_zeros(magnitude);
    return (char)('0' + rest);
}

/* Formats a decimal exactly. Its value is a little-endian signed `integer` of 4, 8, 16 or 32
 * `bytes`, divided by 10^scale. */
static struct pgb_text decimal_text(const char *integer, size_t bytes, int scale,
                                    struct pgb_text_buffer *buffer)
{
    struct magnitude magnitude = magnitude_of(integer, bytes);
    char *start = buffer->text + sizeof buffer->text - sizeof "e76";
    const char *end = start + (scale < 0 ? snprintf(start, sizeof "e76", "e%d", -scale % 100) : 0);
    for (int place = 0; place == 0 || place <= scale || magnitude.count > 0; place++) {
        if (place == scale && scale > 0)
            *--start = '.';
        *--start = pop_last_digit(&magnitude);
    }
    if (magnitude.negative)
        *--start = '-';
    return (struct pgb_text){start, (size_t)(end - start)};
}

/* Converts a decimal to the nearest double, which is what parsing its text would give. */
static double decimal_number(const char *integer, size_t bytes, int scale)
{
    /* These powers and integers below 2^53 are exact doubles, so one division rounds correctly. */
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const struct magnitude magnitude = magnitude_of(integer, bytes);
    double number = magnitude.limbs[1] * 0x1p32 + magnitude.limbs[0];
    if (magnitude.count <= 2 && number < 0x1p53 && (size_t)scale < PGB_COUNT_OF(powers))
        return (magnitude.negative ? -number : number) / powers[scale];
    struct pgb_text_buffer buffer;
    const struct pgb_text text = decimal_text(integer, bytes, scale, &buffer);
    pgb_parse_double(text.bytes, text.length, &number);
    return number;
}

/* Returns the address of value `index`, which already includes the vector's offset. */
static const char *address_of(const struct pgb_vector *vector, uint64_t index)
{
    return vector->values + index * vector->stride;
}

/* Converts an Arrow month-day-nanosecond interval to a duration. A month counts as 30 days, as in
 * DuckDB and PostgreSQL. */
static struct pgb_time interval_at(const char *place)
{
    const int64_t days = PGB_LOAD(int32_t, place) * INT64_C(30) + PGB_LOAD(int32_t, place + 4);
    return pgb_duration_of(days * PGB_DAY_SECONDS, PGB_LOAD(int64_t, place + 8));
}

static struct pgb_time duration_at(const struct pgb_vector *vector, const char *place)
{
    if (vector->type == PGB_TYPE_INTERVAL)
        return interval_at(place);
    const bool narrow = vector->stride == sizeof(int32_t);
    return pgb_time_of_ticks(false, narrow ? PGB_LOAD(int32_t, place) : PGB_LOAD(int64_t, place),
                             vector->scale);
}

/* Expands to a switch case with its own loop over the rows, so that the type is tested only once.
 * The expression `number` may use `index` and `place`, the current value's index and address. */
#define CONVERT(type, number)                                                                      \
    case type:                                                                                     \
        for (size_t row = 0; row < rows; row++, index++, place += stride)                          \
            numbers[row] = (double)(number);                                                       \
        break

static void convert(const struct pgb_vector *vector, uint64_t index, size_t rows, double *numbers)
{
    const size_t stride = vector->stride;
    const char *place = stride ? address_of(vector, index) : "";
    switch (vector->type) {
    default:
        CONVERT(PGB_TYPE_NULL, NAN);
        CONVERT(PGB_TYPE_BIT, pgb_bit(vector->values, index));
        CONVERT(PGB_TYPE_BOOL, *place != 0);
        CONVERT(PGB_TYPE_INT8, PGB_LOAD(int8_t, place));
        CONVERT(PGB_TYPE_INT16, PGB_LOAD(int16_t, place));
        CONVERT(PGB_TYPE_INT32, PGB_LOAD(int32_t, place));
        CONVERT(PGB_TYPE_INT64, PGB_LOAD(int64_t, place));
        CONVERT(PGB_TYPE_UINT8, PGB_LOAD(uint8_t, place));
        CONVERT(PGB_TYPE_UINT16, PGB_LOAD(uint16_t, place));
        CONVERT(PGB_TYPE_UINT32, PGB_LOAD(uint32_t, place));
        CONVERT(PGB_TYPE_UINT64, PGB_LOAD(uint64_t, place));
        CONVERT(PGB_TYPE_FLOAT16, pgb_half_value(PGB_LOAD(uint16_t, place)));
        CONVERT(PGB_TYPE_FLOAT32, PGB_LOAD(float, place));
        CONVERT(PGB_TYPE_FLOAT64, PGB_LOAD(double, place));
        CONVERT(PGB_TYPE_DECIMAL, decimal_number(place, stride, vector->scale));
        CONVERT(PGB_TYPE_DAYS, PGB_LOAD(int32_t, place));
        CONVERT(PGB_TYPE_SECONDS,
                pgb_time_number(pgb_time_of_ticks(true, PGB_LOAD(int64_t, place), vector->scale)));
    case PGB_TYPE_INTERVAL:
        CONVERT(PGB_TYPE_DURATION, pgb_time_number(duration_at(vector, place)));
    }
}

/* Converts rows that are not evenly spaced, a run of adjacent values at a time. */
static void gather(const struct pgb_vector *vector, uint64_t first_row, size_t rows,
                   double *numbers)
{
    for (size_t row = 0, end = 1; row < rows; row = end++) {
        numbers[row] = NAN;
        if (pgb_vector_is_null(vector, first_row + row))
            continue;
        const uint64_t index = pgb_vector_index(vector, first_row + row);
        while (end < rows && !pgb_vector_is_null(vector, first_row + end) &&
               pgb_vector_index(vector, first_row + end) == index + (end - row))
            end++;
        convert(vector, index, end - row, numbers + row);
    }
}

void pgb_vector_numbers(const struct pgb_vector *vector, uint64_t first_row, size_t rows,
                        double *numbers)
{
    if (vector->selection || vector->list) {
        gather(vector, first_row, rows, numbers);
        return;
    }
    const uint64_t first = vector->offset + first_row;
    convert(vector, first, rows, numbers);
    for (size_t row = 0; vector->validity && row < rows; row++)
        numbers[row] = pgb_bit(vector->validity, first + row) ? numbers[row] : NAN;
}

static double number_at(const struct pgb_vector *vector, uint64_t index)
{
    double number = 0;
    convert(vector, index, 1, &number);
    return number;
}

__attribute__((format(printf, 2, 3))) static struct pgb_text print(struct pgb_text_buffer *buffer,
                                                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(buffer->text, sizeof buffer->text, format, arguments);
    va_end(arguments);
    return (struct pgb_text){buffer->text, (size_t)length};
}

/* Formats a number, or gives empty text for NaN. An integer is written with all its digits, so that
 * 100000.0 is the same id or category as 100000. */
static struct pgb_text number_text(double number, bool single, struct pgb_text_buffer *buffer)
{
    if (isnan(number))
        return pgb_text_of("");
    if (number == trunc(number) && fabs(number) < 0x1p63)
        return print(buffer, "%" PRId64, (int64_t)number);
    return print(buffer, "%s",
                 single ? pgb_float_text((float)number).text : pgb_double_text(number).text);
}

static struct pgb_text time_text(int64_t ticks, int places, bool date_only,
                                 struct pgb_text_buffer *buffer)
{
    int64_t unit = 1;
    for (int place = 0; place < places; place++)
        unit *= 10;
    const bool borrows = ticks % unit < 0;
    const int64_t fraction = ticks % unit + (borrows ? unit : 0);
    struct tm utc;
    if (!gmtime_r(&(time_t){ticks / unit - borrows}, &utc))
        return print(buffer, "%" PRId64, ticks);
    const char *format = date_only  ? "%04ld-%02d-%02d"
                         : fraction ? "%04ld-%02d-%02d %02d:%02d:%02d.%0*" PRId64
                                    : "%04ld-%02d-%02d %02d:%02d:%02d";
    return print(buffer, format, utc.tm_year + 1900L, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour,
                 utc.tm_min, utc.tm_sec, places, fraction);
}

static struct pgb_text uuid_text(const char *place, struct pgb_text_buffer *buffer)
{
    const uint64_t high = be64toh(PGB_LOAD(uint64_t, place));
    const uint64_t low = be64toh(PGB_LOAD(uint64_t, place + sizeof high));
    return print(buffer, "%08x-%04x-%04x-%04x-%012" PRIx64, (uint32_t)(high >> 32),
                 (uint16_t)(high >> 16), (uint16_t)high, (uint16_t)(low >> 48), low << 16 >> 16);
}

/* Returns the text between two offsets. An empty range does not touch `buffer`, which may
 * be NULL in a column of empty strings. */
static struct pgb_text characters_between(const void *buffer, int64_t start, int64_t end)
{
    return end > start ? (struct pgb_text){(const char *)buffer + start, (size_t)(end - start)}
                       : pgb_text_of("");
}

static struct pgb_text string_view_text(const struct pgb_vector *vector, const char *place)
{
    /* Arrow's string view. A string of up to 12 bytes is stored in the last three fields. */
    struct {
        int32_t length;
        char prefix[4];
        int32_t buffer;
        int32_t start;
    } view;
    memcpy(&view, place, sizeof view);
    if ((size_t)view.length <= sizeof view - sizeof view.length)
        return (struct pgb_text){place + sizeof view.length, (size_t)view.length};
    return characters_between(vector->characters[view.buffer], view.start,
                              (int64_t)view.start + view.length);
}

static struct pgb_text padded_string_at(const struct pgb_vector *vector, const char *place)
{
    if (vector->type == PGB_TYPE_STRING)
        return characters_between(vector->characters[0], PGB_LOAD(int32_t, place),
                                  PGB_LOAD(int32_t, place + vector->stride));
    if (vector->type == PGB_TYPE_LARGE_STRING)
        return characters_between(vector->characters[0], PGB_LOAD(int64_t, place),
                                  PGB_LOAD(int64_t, place + vector->stride));
    return string_view_text(vector, place);
}

static struct pgb_text string_at(const struct pgb_vector *vector, const char *place)
{
    const struct pgb_text padded = padded_string_at(vector, place);
    return pgb_trim(padded.bytes, padded.length);
}

static struct pgb_text text_at(const struct pgb_vector *vector, uint64_t index,
                               struct pgb_text_buffer *buffer)
{
    const char *place = vector->stride ? address_of(vector, index) : vector->values;
    switch (vector->type) {
    case PGB_TYPE_BIT:
    case PGB_TYPE_BOOL:
        return pgb_text_of(number_at(vector, index) != 0 ? "True" : "False");
    case PGB_TYPE_INT64:
        return print(buffer, "%" PRId64, PGB_LOAD(int64_t, place));
    case PGB_TYPE_UINT64:
        return print(buffer, "%" PRIu64, PGB_LOAD(uint64_t, place));
    case PGB_TYPE_DECIMAL:
        return decimal_text(place, vector->stride, vector->scale, buffer);
    case PGB_TYPE_STRING:
    case PGB_TYPE_LARGE_STRING:
    case PGB_TYPE_STRING_VIEW:
        return string_at(vector, place);
    case PGB_TYPE_DAYS:
        return time_text(PGB_LOAD(int32_t, place) * PGB_DAY_SECONDS, 0, true, buffer);
    case PGB_TYPE_SECONDS:
        return time_text(PGB_LOAD(int64_t, place), vector->scale, false, buffer);
    case PGB_TYPE_DURATION:
    case PGB_TYPE_INTERVAL:
        return print(buffer, "%s", pgb_time_text(duration_at(vector, place)).text);
    case PGB_TYPE_UUID:
        return uuid_text(place, buffer);
    case PGB_TYPE_CONSTANT:
        return pgb_text_of(place);
    default:
        return number_text(number_at(vector, index), vector->type != PGB_TYPE_FLOAT64, buffer);
    }
}

/* Finds the element type of a pgb_array that equals `type`. Returns false if there is none. */
static bool find_element_type(enum pgb_type type, pgb_element_type *element)
{
    static const pgb_element_type elements[] = {
        [PGB_TYPE_BOOL] = PGB_BOOL,       [PGB_TYPE_INT8] = PGB_INT8,
        [PGB_TYPE_INT16] = PGB_INT16,     [PGB_TYPE_INT32] = PGB_INT32,
        [PGB_TYPE_INT64] = PGB_INT64,     [PGB_TYPE_UINT8] = PGB_UINT8,
        [PGB_TYPE_UINT16] = PGB_UINT16,   [PGB_TYPE_UINT32] = PGB_UINT32,
        [PGB_TYPE_UINT64] = PGB_UINT64,   [PGB_TYPE_FLOAT16] = PGB_FLOAT16,
        [PGB_TYPE_FLOAT32] = PGB_FLOAT32, [PGB_TYPE_FLOAT64] = PGB_FLOAT64,
    };
    if (type < PGB_TYPE_BOOL || type > PGB_TYPE_FLOAT64)
        return false;
    *element = elements[type];
    return true;
}

bool pgb_vector_view(const struct pgb_vector *vector, uint64_t first_row, pgb_array *view)
{
    const uint64_t first = vector->offset + first_row;
    if (vector->selection || vector->list || !find_element_type(vector->type, &view->type) ||
        (vector->validity && first % 8 != 0))
        return false;
    view->values = address_of(vector, first);
    view->stride = (int64_t)vector->stride;
    view->validity = vector->validity ? vector->validity + first / 8 : NULL;
    return true;
}

struct pgb_text pgb_vector_bytes(const struct pgb_vector *vector, uint64_t row)
{
    const uint64_t index = pgb_vector_index(vector, row);
    if (pgb_type_is_string(vector->type))
        return string_at(vector, address_of(vector, index));
    if (vector->type == PGB_TYPE_BIT)
        return (struct pgb_text){pgb_bit(vector->values, index) ? "1" : "0", 1};
    if (vector->stride == 0)
        return (struct pgb_text){"", 0};
    pgb_element_type element = PGB_FLOAT32;
    const bool is_element = find_element_type(vector->type, &element);
    return (struct pgb_text){address_of(vector, index),
                             is_element ? pgb_element_bytes(element) : vector->stride};
}

/* Moves to the dictionary entry of a cell that has one. Returns false if it is out of range. */
static bool find_value(const struct pgb_vector **vector, uint64_t *row)
{
    if (!(*vector)->dictionary || pgb_vector_is_null(*vector, *row))
        return true;
    const double entry = number_at(*vector, pgb_vector_index(*vector, *row));
    *vector = (*vector)->dictionary;
    if (entry < 0 || entry >= (double)(*vector)->length)
        return false;
    *row = (uint64_t)entry;
    return true;
}

bool pgb_vector_text(const struct pgb_vector *vector, uint64_t row, struct pgb_text_buffer *buffer,
                     struct pgb_cell_ref *ref)
{
    if (!find_value(&vector, &row))
        return false;
    const bool null = pgb_vector_is_null(vector, row);
    ref->text = null ? pgb_text_of("") : text_at(vector, pgb_vector_index(vector, row), buffer);
    ref->is_string = !null && pgb_type_is_string(vector->type);
    ref->is_time = !null && pgb_type_is_time(vector->type);
    return true;
}

static struct pgb_text exact_text_at(const struct pgb_vector *vector, uint64_t index,
                                     struct pgb_text_buffer *buffer)
{
    if (pgb_type_is_string(vector->type))
        return padded_string_at(vector, address_of(vector, index));
    if (vector->type == PGB_TYPE_SECONDS) {
        struct pgb_text text = time_text(PGB_LOAD(int64_t, address_of(vector, index)),
                                         vector->scale, vector->is_date, buffer);
        if (vector->has_zone)
            buffer->text[text.length++] = 'Z';
        return text;
    }
    if (vector->type >= PGB_TYPE_FLOAT16 && vector->type <= PGB_TYPE_FLOAT64) {
        const double number = number_at(vector, index);
        if (isnan(number) || (number == 0 && signbit(number)))
            return pgb_text_of(isnan(number) ? "NaN" : "-0");
    }
    return text_at(vector, index, buffer);
}

bool pgb_vector_exact_text(const struct pgb_vector *vector, uint64_t row,
                           struct pgb_text_buffer *buffer, struct pgb_text *text)
{
    if (!find_value(&vector, &row))
        return false;
    const bool null = vector->type == PGB_TYPE_NULL || pgb_vector_is_null(vector, row) ||
                      (vector->type == PGB_TYPE_CONSTANT && !*vector->values);
    *text =
        null ? (struct pgb_text){0} : exact_text_at(vector, pgb_vector_index(vector, row), buffer);
    return true;
}
