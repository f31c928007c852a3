/* C wrappers for fast_float and std::to_chars. */
#include "base/number.h"

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <fast_float/fast_float.h>

namespace
{

template <typename Real>
const char *scan_real(const char *text, const char *end, char decimal_mark, Real *value)
{
    if (end - text > 1 && text[0] == '+' && text[1] != '-')
        text++;
    /* Overflow and underflow are not errors here: the value becomes infinity or zero. */
    const fast_float::parse_options options{fast_float::chars_format::general, decimal_mark};
    const auto result = fast_float::from_chars_advanced(text, end, *value, options);
    return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

template <typename Real> bool parse_real(const char *text, size_t length, Real *value)
{
    return length > 0 && scan_real(text, text + length, '.', value) == text + length;
}

template <typename... Arguments> pgb_short_text real_text(Arguments... arguments)
{
    pgb_short_text result{};
    std::to_chars(result.text, result.text + sizeof result.text - 1, arguments...);
    return result;
}

} // namespace

bool pgb_parse_double(const char *text, size_t length, double *value)
{
    return parse_real(text, length, value);
}

bool pgb_parse_float(const char *text, size_t length, float *value)
{
    return parse_real(text, length, value);
}

bool pgb_parse_count(const char *text, size_t length, uint64_t *value)
{
    const auto result = std::from_chars(text, text + length, *value);
    return result.ec == std::errc() && result.ptr == text + length;
}

const char *pgb_scan_double(const char *text, const char *end, char decimal_mark, double *value)
{
    return scan_real(text, end, decimal_mark, value);
}

char *pgb_put_float(char *text, float value)
{
    return std::to_chars(text, text + PGB_FLOAT_CHARS, value).ptr;
}

pgb_short_text pgb_float_text(float value)
{
    return real_text(value);
}

pgb_short_text pgb_scientific_text(float value)
{
    return real_text(value, std::chars_format::scientific);
}

pgb_short_text pgb_double_text(double value)
{
    return real_text(value);
}

pgb_short_text pgb_size_text(uint64_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T", "P", "E"};
    unsigned power = 0;
    while (bytes >> (10 * power) >= 1024)
        power++;
    const uint64_t unit = uint64_t{1} << (10 * power);
    const uint64_t tenths = bytes / unit * 10 + pgb_divide_up(bytes % unit * 10, unit);
    const auto whole = static_cast<unsigned>(tenths / 10);
    const auto tenth = static_cast<unsigned>(tenths % 10);
    pgb_short_text result{};
    if (tenth == 0)
        snprintf(result.text, sizeof result.text, "%u%s", whole, units[power]);
    else
        snprintf(result.text, sizeof result.text, "%u.%u%s", whole, tenth, units[power]);
    return result;
}
