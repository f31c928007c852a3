/* Each type's way to a number, a run of rows at a time, and to text, a cell at a time. */
#include "input/typed/vector.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "input/times.h"
#include "input/typed/decimal.h"

/* An index counts from the start of the values, and so includes the vector's offset. */
static const char *place_of(const struct pgb_vector *vector, uint64_t index)
{
    return vector->values + index * vector->stride;
}

#define LOAD(type, place) (*(type *)memcpy(&(type){0}, place, sizeof(type)))

static double from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double finite = (exponent ? 1024 + fraction : 2 * fraction) * 0x1p-25 * (1U << exponent);
    const double special = fraction ? NAN : INFINITY;
    return (bits >> 15 ? -1 : 1) * (exponent == 31 ? special : finite);
}

/* A month is 30 days, as it is when DuckDB or PostgreSQL makes seconds of an interval. */
static struct pgb_time interval_at(const char *place)
{
    const int64_t days = LOAD(int32_t, place) * INT64_C(30) + LOAD(int32_t, place + 4);
    return pgb_duration_of(days * PGB_DAY_SECONDS, LOAD(int64_t, place + 8));
}

static struct pgb_time duration_at(const struct pgb_vector *vector, const char *place)
{
    if (vector->type == PGB_TYPE_INTERVAL)
        return interval_at(place);
    const bool narrow = vector->stride == sizeof(int32_t);
    return pgb_time_of_ticks(false, narrow ? LOAD(int32_t, place) : LOAD(int64_t, place),
                             vector->scale);
}

/* A case with a loop of its own, in which `place` is where value number `index` lies. */
#define CONVERT(type, number)                                                                      \
    case type:                                                                                     \
        for (size_t row = 0; row < rows; row++, index++, place += stride)                          \
            numbers[row] = (double)(number);                                                       \
        break

static void convert(const struct pgb_vector *vector, uint64_t index, size_t rows, double *numbers)
{
    const size_t stride = vector->stride;
    const char *place = stride ? place_of(vector, index) : "";
    switch (vector->type) {
    default:
        CONVERT(PGB_TYPE_NULL, NAN);
        CONVERT(PGB_TYPE_BIT, pgb_bit(vector->values, index));
        CONVERT(PGB_TYPE_BOOL, *place != 0);
        CONVERT(PGB_TYPE_INT8, LOAD(int8_t, place));
        CONVERT(PGB_TYPE_INT16, LOAD(int16_t, place));
        CONVERT(PGB_TYPE_INT32, LOAD(int32_t, place));
        CONVERT(PGB_TYPE_INT64, LOAD(int64_t, place));
        CONVERT(PGB_TYPE_UINT8, LOAD(uint8_t, place));
        CONVERT(PGB_TYPE_UINT16, LOAD(uint16_t, place));
        CONVERT(PGB_TYPE_UINT32, LOAD(uint32_t, place));
        CONVERT(PGB_TYPE_UINT64, LOAD(uint64_t, place));
        CONVERT(PGB_TYPE_FLOAT16, from_half(LOAD(uint16_t, place)));
        CONVERT(PGB_TYPE_FLOAT32, LOAD(float, place));
        CONVERT(PGB_TYPE_FLOAT64, LOAD(double, place));
        CONVERT(PGB_TYPE_DECIMAL, pgb_decimal_number(place, stride, vector->scale));
        CONVERT(PGB_TYPE_DAYS, LOAD(int32_t, place));
        CONVERT(PGB_TYPE_SECONDS,
                pgb_time_number(pgb_time_of_ticks(true, LOAD(int64_t, place), vector->scale)));
    case PGB_TYPE_INTERVAL:
        CONVERT(PGB_TYPE_DURATION, pgb_time_number(duration_at(vector, place)));
    }
}

void pgb_vector_numbers(const struct pgb_vector *vector, uint64_t first_row, size_t rows,
                        double *numbers)
{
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

__attribute__((format(printf, 2, 3))) static struct pgb_text print(struct pgb_text_room *room,
                                                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(room->text, sizeof room->text, format, arguments);
    va_end(arguments);
    return (struct pgb_text){room->text, (size_t)length};
}

/* A whole number has all of its digits, so that 100000.0 is the same id or category as 100000. */
static struct pgb_text number_text(double number, bool single, struct pgb_text_room *room)
{
    if (isnan(number))
        return pgb_text_of("");
    if (number == trunc(number) && fabs(number) < 0x1p63)
        return print(room, "%" PRId64, (int64_t)number);
    return print(room, "%s",
                 single ? pgb_float_text((float)number).text : pgb_double_text(number).text);
}

static struct pgb_text time_text(int64_t ticks, int places, bool date_only,
                                 struct pgb_text_room *room)
{
    int64_t unit = 1;
    for (int place = 0; place < places; place++)
        unit *= 10;
    const bool borrows = ticks % unit < 0;
    const int64_t fraction = ticks % unit + (borrows ? unit : 0);
    struct tm utc;
    if (!gmtime_r(&(time_t){ticks / unit - borrows}, &utc))
        return print(room, "%" PRId64, ticks);
    const char *format = date_only  ? "%04ld-%02d-%02d"
                         : fraction ? "%04ld-%02d-%02d %02d:%02d:%02d.%0*" PRId64
                                    : "%04ld-%02d-%02d %02d:%02d:%02d";
    return print(room, format, utc.tm_year + 1900L, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour,
                 utc.tm_min, utc.tm_sec, places, fraction);
}

static struct pgb_text uuid_text(const char *place, struct pgb_text_room *room)
{
    const uint64_t high = be64toh(LOAD(uint64_t, place));
    const uint64_t low = be64toh(LOAD(uint64_t, place + sizeof high));
    return print(room, "%08x-%04x-%04x-%04x-%012" PRIx64, (uint32_t)(high >> 32),
                 (uint16_t)(high >> 16), (uint16_t)high, (uint16_t)(low >> 48), low << 16 >> 16);
}

/* An empty column need not have a buffer of characters. */
static struct pgb_text characters_between(const void *buffer, int64_t start, int64_t end)
{
    return end > start ? pgb_trim((const char *)buffer + start, (size_t)(end - start))
                       : pgb_text_of("");
}

static struct pgb_text viewed_text(const struct pgb_vector *vector, const char *place)
{
    /* A short string lies in the view itself, in place of the last three fields. */
    struct {
        int32_t length;
        char prefix[4];
        int32_t buffer;
        int32_t start;
    } view;
    memcpy(&view, place, sizeof view);
    if ((size_t)view.length <= sizeof view - sizeof view.length)
        return pgb_trim(place + sizeof view.length, (size_t)view.length);
    return characters_between(vector->characters[view.buffer], view.start,
                              (int64_t)view.start + view.length);
}

static struct pgb_text text_at(const struct pgb_vector *vector, uint64_t index,
                               struct pgb_text_room *room)
{
    const char *place = vector->stride ? place_of(vector, index) : vector->values;
    switch (vector->type) {
    case PGB_TYPE_BIT:
    case PGB_TYPE_BOOL:
        return pgb_text_of(number_at(vector, index) != 0 ? "True" : "False");
    case PGB_TYPE_INT64:
        return print(room, "%" PRId64, LOAD(int64_t, place));
    case PGB_TYPE_UINT64:
        return print(room, "%" PRIu64, LOAD(uint64_t, place));
    case PGB_TYPE_DECIMAL:
        return pgb_decimal_text(place, vector->stride, vector->scale, room);
    case PGB_TYPE_STRING:
        return characters_between(vector->characters[0], LOAD(int32_t, place),
                                  LOAD(int32_t, place + vector->stride));
    case PGB_TYPE_LARGE_STRING:
        return characters_between(vector->characters[0], LOAD(int64_t, place),
                                  LOAD(int64_t, place + vector->stride));
    case PGB_TYPE_STRING_VIEW:
        return viewed_text(vector, place);
    case PGB_TYPE_DAYS:
        return time_text(LOAD(int32_t, place) * PGB_DAY_SECONDS, 0, true, room);
    case PGB_TYPE_SECONDS:
        return time_text(LOAD(int64_t, place), vector->scale, false, room);
    case PGB_TYPE_DURATION:
    case PGB_TYPE_INTERVAL:
        return print(room, "%s", pgb_time_text(duration_at(vector, place)).text);
    case PGB_TYPE_UUID:
        return uuid_text(place, room);
    case PGB_TYPE_CONSTANT:
        return pgb_text_of(place);
    default:
        return number_text(number_at(vector, index), vector->type != PGB_TYPE_FLOAT64, room);
    }
}

static bool is_null(const struct pgb_vector *vector, uint64_t row)
{
    return vector->validity && !pgb_bit(vector->validity, vector->offset + row);
}

bool pgb_vector_text(const struct pgb_vector *vector, uint64_t row, struct pgb_text_room *room,
                     struct pgb_spot *spot)
{
    if (vector->dictionary && !is_null(vector, row)) {
        const double entry = number_at(vector, vector->offset + row);
        vector = vector->dictionary;
        if (entry < 0 || entry >= (double)vector->length)
            return false;
        row = (uint64_t)entry;
    }
    const bool null = is_null(vector, row);
    spot->text = null ? pgb_text_of("") : text_at(vector, vector->offset + row, room);
    spot->is_string = !null && pgb_type_is_string(vector->type);
    spot->is_time = !null && pgb_type_is_time(vector->type);
    return true;
}
