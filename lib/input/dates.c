/* Parses and formats dates and durations. ISO 8601 is parsed by hand, because strptime is too
 * lenient and too slow for millions of cells; the user's own pattern goes to strptime. */
#include "input/dates.h"

#include <stdio.h>
#include <time.h>

#include "input/cell.h"

enum {
    BILLION = 1000000000,
    MOST_DIGITS = 12, /* in one field of a duration, so that the total seconds cannot overflow */
};

/* The text that remains to be parsed. Each scan_ function advances `at` past what it reads. */
struct scanner {
    const char *at;
    const char *end;
};

struct pgb_time pgb_duration_of(int64_t seconds, int64_t nanoseconds)
{
    seconds += nanoseconds / BILLION;
    nanoseconds %= BILLION;
    const int carry = (seconds < 0 && nanoseconds > 0) - (seconds > 0 && nanoseconds < 0);
    return (struct pgb_time){false, seconds + carry,
                             (int32_t)(nanoseconds - (int64_t)carry * BILLION)};
}

struct pgb_time pgb_time_of_ticks(bool is_date, int64_t ticks, int places)
{
    int32_t unit = 1;
    for (int place = 0; place < places; place++)
        unit *= 10;
    const int32_t nanoseconds = (int32_t)(ticks % unit) * (BILLION / unit);
    const bool borrows = is_date && nanoseconds < 0;
    return (struct pgb_time){is_date, ticks / unit - borrows, nanoseconds + borrows * BILLION};
}

/* Sets `date` to midnight UTC of a Gregorian day. Returns false if there is no such day. */
static bool make_date(int64_t year, int64_t month, int64_t day, struct pgb_time *date)
{
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    const int64_t days_before_1970 = 719162;
    const bool is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1 ||
        day > days_before[month] - days_before[month - 1] + (is_leap_year && month == 2))
        return false;
    const int64_t years = year - 1;
    const int64_t days = years * 365 + years / 4 - years / 100 + years / 400 +
                         days_before[month - 1] + (is_leap_year && month > 2) + day - 1;
    *date = (struct pgb_time){true, (days - days_before_1970) * PGB_DAY_SECONDS, 0};
    return true;
}

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

/* Parses the digits after a decimal mark as a fraction of a second, and returns their end. */
static const char *scan_nanoseconds(const char *digits, const char *end, int32_t *nanoseconds)
{
    *nanoseconds = 0;
    for (int32_t unit = BILLION / 10; is_digit(digits, end); unit /= 10)
        *nanoseconds += (*digits++ - '0') * unit;
    return digits;
}

/* Consumes `word` if the remaining text starts with it. */
static bool scan_literal(struct scanner *scanner, const char *word)
{
    const size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool scan_digits(struct scanner *scanner, int fewest, int most, int64_t *number)
{
    int count = 0;
    for (*number = 0; count < most && is_digit(scanner->at, scanner->end); count++)
        *number = *number * 10 + (*scanner->at++ - '0');
    return count >= fewest;
}

static int scan_sign(struct scanner *scanner)
{
    if (scan_literal(scanner, "-"))
        return -1;
    scan_literal(scanner, "+");
    return 1;
}

static void scan_fraction(struct scanner *scanner, int32_t *nanoseconds)
{
    if (scanner->end - scanner->at > 1 && is_digit(scanner->at + 1, scanner->end) &&
        (scan_literal(scanner, ".") || scan_literal(scanner, ",")))
        scanner->at = scan_nanoseconds(scanner->at, scanner->end, nanoseconds);
}

/* Parses H:MM or H:MM:SS.fff. `colon` is the separator, and is "" for the compact form HHMMSS. The
 * seconds may be 60, for a leap second. */
static bool scan_clock(struct scanner *scanner, int hour_digits, const char *colon,
                       struct pgb_time *clock)
{
    int64_t hours = 0;
    int64_t minutes = 0;
    int64_t seconds = 0;
    *clock = (struct pgb_time){0};
    if (!scan_digits(scanner, 1, hour_digits, &hours) || !scan_literal(scanner, colon) ||
        !scan_digits(scanner, 2, 2, &minutes))
        return false;
    if (*colon ? scan_literal(scanner, colon) : is_digit(scanner->at, scanner->end)) {
        if (!scan_digits(scanner, 2, 2, &seconds))
            return false;
        scan_fraction(scanner, &clock->nanoseconds);
    } else if (hours > 24) {
        return false; /* a text such as 59:59 is probably minutes and seconds */
    }
    clock->seconds = (hours * 60 + minutes) * 60 + seconds;
    return minutes < 60 && seconds <= 60;
}

/* Parses a time zone: Z, UTC, GMT, +01, +0100 or +01:00. An absent zone means UTC. */
static bool scan_zone(struct scanner *scanner, int64_t *offset_seconds)
{
    scan_literal(scanner, " ");
    if (scanner->at == scanner->end || scan_literal(scanner, "Z") || scan_literal(scanner, "z") ||
        scan_literal(scanner, "UTC") || scan_literal(scanner, "GMT"))
        return true;
    const bool is_signed = *scanner->at == '+' || *scanner->at == '-';
    const int sign = scan_sign(scanner);
    int64_t parts[3] = {0};
    for (int i = 0; i < 3 && (i == 0 || scanner->at < scanner->end); i++) {
        scan_literal(scanner, i > 0 ? ":" : "");
        if (!is_signed || !scan_digits(scanner, 2, 2, &parts[i]) || parts[i] >= (i ? 60 : 24))
            return false;
    }
    *offset_seconds = sign * ((parts[0] * 60 + parts[1]) * 60 + parts[2]);
    return true;
}

static bool scan_time_of_day(struct scanner *scanner, const char *colon, struct pgb_time *date)
{
    const int64_t hour = PGB_DAY_SECONDS / 24;
    struct pgb_time clock;
    int64_t offset_seconds = 0;
    if (!(scan_literal(scanner, "T") || scan_literal(scanner, "t") || scan_literal(scanner, " ")) ||
        !scan_clock(scanner, 2, colon, &clock) || clock.seconds > PGB_DAY_SECONDS)
        return false;
    const bool afternoon = scan_literal(scanner, " PM") || scan_literal(scanner, " pm");
    if (afternoon || scan_literal(scanner, " AM") || scan_literal(scanner, " am")) {
        if (clock.seconds >= 13 * hour)
            return false;
        clock.seconds = clock.seconds % (12 * hour) + (afternoon ? 12 * hour : 0);
    }
    if (!scan_zone(scanner, &offset_seconds))
        return false;
    date->seconds += clock.seconds - offset_seconds;
    date->nanoseconds = clock.nanoseconds;
    return true;
}

/* Parses an ISO 8601 date with an optional time of day. A date without hyphens must be followed by
 * T and a time, because 20240229 alone is a number. */
static bool scan_date(struct scanner *scanner, struct pgb_time *date)
{
    int64_t year = 0;
    int64_t month = 0;
    int64_t day = 0;
    if (!scan_digits(scanner, 4, 4, &year))
        return false;
    const bool hyphens = scan_literal(scanner, "-");
    if (!scan_digits(scanner, 2, 2, &month) || (hyphens && !scan_literal(scanner, "-")) ||
        !scan_digits(scanner, 2, 2, &day) || !make_date(year, month, day, date))
        return false;
    if (scanner->at == scanner->end)
        return hyphens;
    return (hyphens || *scanner->at == 'T') && scan_time_of_day(scanner, hyphens ? ":" : "", date);
}

/* Parses an ISO 8601 duration such as P1DT2H30M. Months and years are not accepted, because their
 * length varies. */
static bool scan_iso_duration(struct scanner *scanner, struct pgb_time *duration)
{
    static const struct {
        const char *letter;
        int64_t seconds;
    } units[] = {
        {"W", 7 * PGB_DAY_SECONDS}, {"D", PGB_DAY_SECONDS}, {"H", 3600}, {"M", 60}, {"S", 1}};
    const int whole_sign = scan_sign(scanner);
    if (!scan_literal(scanner, "P"))
        return false;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    bool any = false;
    for (size_t i = 0; i < PGB_COUNT_OF(units); i++) {
        if (*units[i].letter == 'H' && !scan_literal(scanner, "T"))
            break;
        struct scanner ahead = *scanner;
        const int sign = whole_sign * scan_sign(&ahead);
        int64_t count = 0;
        int32_t fraction = 0;
        const bool counts = scan_digits(&ahead, 1, MOST_DIGITS, &count);
        scan_fraction(&ahead, &fraction);
        if (!counts || !scan_literal(&ahead, units[i].letter))
            continue;
        seconds += sign * count * units[i].seconds;
        nanoseconds += sign * units[i].seconds * fraction;
        any = true;
        *scanner = ahead;
    }
    *duration = pgb_duration_of(seconds, nanoseconds);
    return any;
}

/* Parses a duration such as "26:00:00", "3 days" or "-1 days +02:00:00". The days and the clock
 * part each have their own sign. */
static bool scan_days_and_clock(struct scanner *scanner, struct pgb_time *duration)
{
    struct scanner ahead = *scanner;
    const int day_sign = scan_sign(&ahead);
    int64_t days = 0;
    if (scan_digits(&ahead, 1, MOST_DIGITS, &days) && scan_literal(&ahead, " day")) {
        scan_literal(&ahead, "s");
        *scanner = ahead;
        *duration = pgb_duration_of(day_sign * days * PGB_DAY_SECONDS, 0);
        if (!scan_literal(scanner, ", ") && !scan_literal(scanner, " "))
            return true;
    } else {
        *duration = (struct pgb_time){0};
    }
    const int64_t sign = scan_sign(scanner);
    struct pgb_time clock;
    if (!scan_clock(scanner, MOST_DIGITS, ":", &clock))
        return false;
    *duration = pgb_duration_of(duration->seconds + sign * clock.seconds, sign * clock.nanoseconds);
    return true;
}

bool pgb_parse_time(struct pgb_text text, struct pgb_time *time)
{
    static bool (*const forms[])(struct scanner *, struct pgb_time *) = {
        scan_date, scan_days_and_clock, scan_iso_duration};
    for (size_t i = 0; i < PGB_COUNT_OF(forms); i++) {
        struct scanner scanner = {text.bytes, text.bytes + text.length};
        if (forms[i](&scanner, time) && scanner.at == scanner.end)
            return true;
    }
    return false;
}

/* Parses a time of day and an optional zone, such as "T10:30Z" or " 9:30:00 PM", and adds them to
 * `date`. */
static bool parse_time_of_day(struct pgb_text text, struct pgb_time *date)
{
    struct scanner scanner = {text.bytes, text.bytes + text.length};
    scan_literal(&scanner, ",");
    return scan_time_of_day(&scanner, ":", date) && scanner.at == scanner.end;
}

struct pgb_time_text pgb_time_text(struct pgb_time time)
{
    struct pgb_time_text spelled = {0};
    char *const end = spelled.text + sizeof spelled.text;
    char *at = spelled.text;
    uint64_t clock = time.seconds < 0 ? 0 - (uint64_t)time.seconds : (uint64_t)time.seconds;
    struct tm utc;
    if (time.is_date && gmtime_r(&(time_t){time.seconds}, &utc)) {
        clock = (uint64_t)((utc.tm_hour * 60L + utc.tm_min) * 60 + utc.tm_sec);
        at += snprintf(at, (size_t)(end - at), "%04ld-%02d-%02d", utc.tm_year + 1900L,
                       utc.tm_mon + 1, utc.tm_mday);
        if (clock == 0 && time.nanoseconds == 0)
            return spelled;
        *at++ = ' ';
    } else if (time.seconds < 0 || time.nanoseconds < 0) {
        *at++ = '-';
    }
    at += snprintf(at, (size_t)(end - at), "%02" PRIu64 ":%02u:%02u.%09d", clock / 3600,
                   (unsigned)(clock / 60 % 60), (unsigned)(clock % 60), abs(time.nanoseconds));
    while (at[-1] == '0')
        at--;
    at[at[-1] == '.' ? -1 : 0] = '\0';
    return spelled;
}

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
                            "@{date_format} cannot read '%.2s'; write the pattern with %%Y, %%y, "
                            "%%m, %%b, %%d, %%j, %%a, %%H, %%I, %%p, %%M, %%S, %%S.%%f and %%z",
                            at);
        has_year |= strchr("YyFD", at[1]) != NULL;
    }
    if (!has_year || !pgb_is_utf8(pgb_text_of(format->given)))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{date_format} is not a date pattern; give one in UTF-8 that has a "
                        "year, such as %%d/%%m/%%Y");
    char sample[LONGEST_DATE] = "";
    const struct tm date = {.tm_year = 124, .tm_mon = 11, .tm_mday = 31};
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    strftime_l(sample, sizeof sample - 1, format->pattern, &date, format->locale);
#pragma GCC diagnostic pop
    if (pgb_cell_kind(pgb_text_of(sample)) == PGB_CELL_NUMBER)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{date_format} cannot take effect, because a cell such as %s is read as a "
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
    PGB_TRY(pgb_copy_text(&format->pattern, format->given, error));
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

/* Copies `text` as a C string for strptime, and moves any fraction of a second into `nanoseconds`.
 * Returns false if the text is too long or contains a zero byte. */
static bool copy_whole_seconds(struct pgb_text text, char copy[LONGEST_DATE], int32_t *nanoseconds)
{
    if (text.length >= LONGEST_DATE || memchr(text.bytes, '\0', text.length))
        return false;
    char *end = mempcpy(copy, text.bytes, text.length);
    *end = '\0';
    for (char *colon = copy; (colon = strchr(colon, ':')); colon++) {
        if (strspn(colon + 1, DIGITS) == 2 && colon[3] == '.' && strspn(colon + 4, DIGITS) > 0) {
            const char *rest = scan_nanoseconds(colon + 4, end, nanoseconds);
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
    /* Reject years below 100: %Y would read "24" as the year 24 AD. */
    if (!rest || parts.tm_year + 1900 < 100)
        return false;
    if (strstr(format->pattern, "%j")) {
        parts.tm_mon = 0;
        parts.tm_mday = 1;
    } else {
        parts.tm_yday = 0;
    }
    if (!make_date(parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, time))
        return false;
    time->seconds += parts.tm_yday * PGB_DAY_SECONDS + (parts.tm_hour * 60L + parts.tm_min) * 60 +
                     parts.tm_sec - parts.tm_gmtoff;
    if (*rest && !parse_time_of_day((struct pgb_text){rest, strlen(rest)}, time))
        return false;
    time->nanoseconds = nanoseconds;
    return true;
}

bool pgb_read_time(const struct pgb_date_format *format, struct pgb_text text,
                   struct pgb_time *time)
{
    return (format->pattern && read_by_pattern(format, text, time)) || pgb_parse_time(text, time);
}

/* Whether `text` looks like a date in `pattern`. To exclude version numbers, scores and codes, the
 * year must be from 1800 to 2200 and only a time of day may follow. */
static bool fits_date_pattern(const struct pgb_date_format *format, const char *text,
                              const char *pattern)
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

/* Whether `text` starts with the name of a month or a weekday, or else with a number that no letter
 * follows at once, unless that letter starts a month. */
static bool starts_like_date(const char *text)
{
    static const char NAMES[] = "janfebmaraprmayjunjulaugsepoctnovdecmontuewedthufrisatsun";
    text += strspn(text, " \t\r\n\v\f");
    const size_t digits = strspn(text, DIGITS);
    const char *word = text + digits;
    if (digits > 0 && !((*word | ' ') >= 'a' && (*word | ' ') <= 'z'))
        return true;
    for (const char *name = NAMES; *name; name += 3)
        if ((word[0] | ' ') == name[0] && (word[1] | ' ') == name[1] && (word[2] | ' ') == name[2])
            return true;
    return false;
}

struct pgb_time_text pgb_guess_date_format(const struct pgb_date_format *format,
                                           struct pgb_text text)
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
    struct pgb_time_text guesses = {0};
    char copy[LONGEST_DATE];
    if (!copy_whole_seconds(text, copy, &(int32_t){0}) || !strpbrk(copy, DIGITS))
        return guesses;
    /* Every new category comes here, and strptime is slow to reject a name. */
    if (!starts_like_date(copy))
        return guesses;
    size_t used = 0;
    for (size_t i = 0, found = 0; i < PGB_COUNT_OF(patterns) && found < 2; i++)
        if (fits_date_pattern(format, copy, patterns[i]))
            used += (size_t)snprintf(guesses.text + used, sizeof guesses.text - used, "%s'%s'",
                                     found++ ? " or " : "", patterns[i]);
    return guesses;
}
