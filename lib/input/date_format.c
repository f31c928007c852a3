/* Patterns of dates, read by strptime. */
#include "input/date_format.h"

#include <stdio.h>
#include <time.h>

enum {
    LONGEST_DATE = 80
};

static const char DIGITS[] = "0123456789";

static pgb_status check_pattern(const struct pgb_date_format *format, pgb_error *error)
{
    bool has_year = false;
    for (const char *at = format->pattern; (at = strchr(at, '%')); at += 2) {
        if (!at[1] || !strchr("YyFDmbBhdejaAHIMSpTRz%", at[1]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "--date-format cannot read '%.2s'; write the pattern with %%Y, %%y, "
                            "%%m, %%b, %%d, %%j, %%a, %%H, %%I, %%p, %%M, %%S, %%S.%%f and %%z",
                            at);
        has_year |= strchr("YyFD", at[1]) != NULL;
    }
    if (!has_year || !pgb_is_utf8(pgb_text_of(format->given)))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--date-format is no pattern of a date; give one in UTF-8 that has a year, "
                        "such as %%d/%%m/%%Y");
    char sample[LONGEST_DATE] = "";
    const struct tm date = {.tm_year = 124, .tm_mon = 11, .tm_mday = 31};
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    strftime_l(sample, sizeof sample - 1, format->pattern, &date, format->locale);
#pragma GCC diagnostic pop
    if (pgb_cell_kind(pgb_text_of(sample)) == PGB_CELL_NUMBER)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--date-format cannot take effect, because a cell such as %s is read as a "
                        "number; leave it out, or write the dates as 2024-12-31",
                        sample);
    return PGB_OK;
}

pgb_status pgb_date_format_open(struct pgb_date_format *format, const struct pgb_params *params,
                                const struct pgb_columns *like, pgb_error *error)
{
    format->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!format->locale)
        return PGB_OUT_OF_MEMORY(error);
    format->given =
        params->text.date_format || !like ? params->text.date_format : like->date_format;
    if (!format->given)
        return PGB_OK;
    PGB_TRY(pgb_set_text(&format->pattern, format->given, strlen(format->given), error));
    char *fraction = strstr(format->pattern, "%S.%f");
    if (fraction)
        memmove(fraction + strlen("%S"), fraction + strlen("%S.%f"),
                strlen(fraction + strlen("%S.%f")) + 1);
    return check_pattern(format, error);
}

void pgb_date_format_close(struct pgb_date_format *format)
{
    if (format->locale)
        freelocale(format->locale);
    free(format->pattern);
    *format = (struct pgb_date_format){0};
}

/* Copies a text for strptime, without the fraction of its seconds. False if it is too long. */
static bool copy_whole_seconds(struct pgb_text text, char copy[LONGEST_DATE], int32_t *nanoseconds)
{
    if (text.length >= LONGEST_DATE || memchr(text.bytes, '\0', text.length))
        return false;
    char *end = mempcpy(copy, text.bytes, text.length);
    *end = '\0';
    for (char *colon = copy; (colon = strchr(colon, ':')); colon++) {
        if (strspn(colon + 1, DIGITS) == 2 && colon[3] == '.' && strspn(colon + 4, DIGITS) > 0) {
            const char *rest = pgb_scan_nanoseconds(colon + 4, end, nanoseconds);
            memmove(colon + 3, rest, strlen(rest) + 1);
            break;
        }
    }
    return true;
}

static bool read_by_pattern(const struct pgb_date_format *format, struct pgb_text text,
                            struct pgb_time *time)
{
    char copy[LONGEST_DATE];
    int32_t nanoseconds = 0;
    struct tm parts = {.tm_mday = 1};
    if (!copy_whole_seconds(text, copy, &nanoseconds))
        return false;
    const char *rest = strptime_l(copy, format->pattern, &parts, format->locale);
    /* %Y would take 24 for the year 24. */
    if (!rest || parts.tm_year + 1900 < 100)
        return false;
    if (strstr(format->pattern, "%j")) {
        parts.tm_mon = 0;
        parts.tm_mday = 1;
    } else {
        parts.tm_yday = 0;
    }
    if (!pgb_date_of(parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, time))
        return false;
    time->seconds += parts.tm_yday * PGB_DAY_SECONDS + (parts.tm_hour * 60L + parts.tm_min) * 60 +
                     parts.tm_sec - parts.tm_gmtoff;
    if (*rest && !pgb_parse_time_of_day((struct pgb_text){rest, strlen(rest)}, time))
        return false;
    time->nanoseconds = nanoseconds;
    return true;
}

bool pgb_read_time(const struct pgb_date_format *format, struct pgb_text text,
                   struct pgb_time *time)
{
    return (format->pattern && read_by_pattern(format, text, time)) || pgb_parse_time(text, time);
}

/* Versions, scores and codes must not pass for dates, so the year is a likely one, and nothing but
 * a time may follow. */
static bool fits(const struct pgb_date_format *format, const char *text, const char *pattern)
{
    struct tm parts = {0};
    const char *rest = strptime_l(text, pattern, &parts, format->locale);
    if (!rest || parts.tm_year < -100 || parts.tm_year > 300)
        return false;
    const bool short_year = strstr(pattern, "%y") != NULL;
    if (short_year && (strspn(rest - 2, DIGITS) != 2 ||
                       (strchr(pattern, '.') && rest - text != sizeof "31.12.24" - 1)))
        return false;
    const char *clock = rest + strspn(rest, ",T :");
    return !*rest || (clock > rest && strspn(clock, DIGITS) > 0 && strchr(clock, ':'));
}

struct pgb_excerpt pgb_guess_date_format(const struct pgb_date_format *format, struct pgb_text text)
{
    static const char *const patterns[] = {
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m.%d.%Y",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y-%m-%d",
        "%d/%m/%y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%b %d %Y",
        "%b %d, %Y",
        "%b. %d, %Y",
        "%d %b %Y",
        "%d %b, %Y",
        "%d. %b %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%d/%b/%Y",
        "%Y-%b-%d",
        "%b-%d-%Y",
        "%a, %d %b %Y",
        "%a %d %b %Y",
        "%a, %b %d, %Y",
        "%a %b %d %Y",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S %z %Y",
        "%Y-%m-%dT%H",
        "%Y-%m-%d%z",
        "%Y%m%d %H:%M:%S",
        "%Y%m%d %H:%M",
        "%H:%M %d/%m/%Y",
        "%H:%M %m/%d/%Y",
        "%Y年%m月%d日",
    };
    struct pgb_excerpt guesses = {0};
    char copy[LONGEST_DATE];
    if (!copy_whole_seconds(text, copy, &(int32_t){0}) || !strpbrk(copy, DIGITS))
        return guesses;
    size_t used = 0;
    for (size_t i = 0, found = 0; i < PGB_COUNT_OF(patterns) && found < 2; i++)
        if (fits(format, copy, patterns[i]))
            used += (size_t)snprintf(guesses.text + used, sizeof guesses.text - used, "%s'%s'",
                                     found++ ? " or " : "", patterns[i]);
    return guesses;
}
