/* Reading and writing ISO 8601. strptime is too lax and too slow for a column of millions. */
#include "input/times.h"

#include <stdio.h>
#include <time.h>

enum {
    BILLION = 1000000000,
    MOST_DIGITS = 12, /* so that no sum of weeks, days and hours overflows */
};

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

bool pgb_date_of(int64_t year, int64_t month, int64_t day, struct pgb_time *date)
{
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    const int64_t days_before_1970 = 719162;
    const bool leaps = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1 ||
        day > days_before[month] - days_before[month - 1] + (leaps && month == 2))
        return false;
    const int64_t years = year - 1;
    const int64_t days = years * 365 + years / 4 - years / 100 + years / 400 +
                         days_before[month - 1] + (leaps && month > 2) + day - 1;
    *date = (struct pgb_time){true, (days - days_before_1970) * PGB_DAY_SECONDS, 0};
    return true;
}

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

const char *pgb_scan_nanoseconds(const char *digits, const char *end, int32_t *nanoseconds)
{
    *nanoseconds = 0;
    for (int32_t unit = BILLION / 10; is_digit(digits, end); unit /= 10)
        *nanoseconds += (*digits++ - '0') * unit;
    return digits;
}

/* Each take_ function moves past what it reads. */
static bool take(struct scanner *scanner, const char *word)
{
    const size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool take_digits(struct scanner *scanner, int fewest, int most, int64_t *number)
{
    int count = 0;
    for (*number = 0; count < most && is_digit(scanner->at, scanner->end); count++)
        *number = *number * 10 + (*scanner->at++ - '0');
    return count >= fewest;
}

static int take_sign(struct scanner *scanner)
{
    if (take(scanner, "-"))
        return -1;
    take(scanner, "+");
    return 1;
}

static void take_fraction(struct scanner *scanner, int32_t *nanoseconds)
{
    if (scanner->end - scanner->at > 1 && is_digit(scanner->at + 1, scanner->end) &&
        (take(scanner, ".") || take(scanner, ",")))
        scanner->at = pgb_scan_nanoseconds(scanner->at, scanner->end, nanoseconds);
}

/* H:MM or H:MM:SS.fff, where `colon` may be empty. A minute may have a leap second. */
static bool take_clock(struct scanner *scanner, int hour_digits, const char *colon,
                       struct pgb_time *clock)
{
    int64_t hours = 0;
    int64_t minutes = 0;
    int64_t seconds = 0;
    *clock = (struct pgb_time){0};
    if (!take_digits(scanner, 1, hour_digits, &hours) || !take(scanner, colon) ||
        !take_digits(scanner, 2, 2, &minutes))
        return false;
    if (*colon ? take(scanner, colon) : is_digit(scanner->at, scanner->end)) {
        if (!take_digits(scanner, 2, 2, &seconds))
            return false;
        take_fraction(scanner, &clock->nanoseconds);
    } else if (hours > 24) {
        return false; /* 59:59 is more likely minutes and seconds */
    }
    clock->seconds = (hours * 60 + minutes) * 60 + seconds;
    return minutes < 60 && seconds <= 60;
}

/* Z, UTC, +01, +0100 or +01:00. No zone is UTC. */
static bool take_zone(struct scanner *scanner, int64_t *offset_seconds)
{
    take(scanner, " ");
    if (scanner->at == scanner->end || take(scanner, "Z") || take(scanner, "z") ||
        take(scanner, "UTC") || take(scanner, "GMT"))
        return true;
    const bool is_signed = *scanner->at == '+' || *scanner->at == '-';
    const int sign = take_sign(scanner);
    int64_t parts[3] = {0};
    for (int i = 0; i < 3 && (i == 0 || scanner->at < scanner->end); i++) {
        take(scanner, i > 0 ? ":" : "");
        if (!is_signed || !take_digits(scanner, 2, 2, &parts[i]) || parts[i] >= (i ? 60 : 24))
            return false;
    }
    *offset_seconds = sign * ((parts[0] * 60 + parts[1]) * 60 + parts[2]);
    return true;
}

static bool take_time_of_day(struct scanner *scanner, const char *colon, struct pgb_time *date)
{
    const int64_t hour = PGB_DAY_SECONDS / 24;
    struct pgb_time clock;
    int64_t offset_seconds = 0;
    if (!(take(scanner, "T") || take(scanner, "t") || take(scanner, " ")) ||
        !take_clock(scanner, 2, colon, &clock) || clock.seconds > PGB_DAY_SECONDS)
        return false;
    const bool afternoon = take(scanner, " PM") || take(scanner, " pm");
    if (afternoon || take(scanner, " AM") || take(scanner, " am")) {
        if (clock.seconds >= 13 * hour)
            return false;
        clock.seconds = clock.seconds % (12 * hour) + (afternoon ? 12 * hour : 0);
    }
    if (!take_zone(scanner, &offset_seconds))
        return false;
    date->seconds += clock.seconds - offset_seconds;
    date->nanoseconds = clock.nanoseconds;
    return true;
}

/* 20240229 alone is a number, so without its hyphens a date needs a T and a time. */
static bool take_date(struct scanner *scanner, struct pgb_time *date)
{
    int64_t year = 0;
    int64_t month = 0;
    int64_t day = 0;
    if (!take_digits(scanner, 4, 4, &year))
        return false;
    const bool hyphens = take(scanner, "-");
    if (!take_digits(scanner, 2, 2, &month) || (hyphens && !take(scanner, "-")) ||
        !take_digits(scanner, 2, 2, &day) || !pgb_date_of(year, month, day, date))
        return false;
    if (scanner->at == scanner->end)
        return hyphens;
    return (hyphens || *scanner->at == 'T') && take_time_of_day(scanner, hyphens ? ":" : "", date);
}

/* P1DT2H30M. Months and years have no one length, so they are not read. */
static bool take_period(struct scanner *scanner, struct pgb_time *duration)
{
    static const struct {
        const char *letter;
        int64_t seconds;
    } units[] = {
        {"W", 7 * PGB_DAY_SECONDS}, {"D", PGB_DAY_SECONDS}, {"H", 3600}, {"M", 60}, {"S", 1}};
    const int whole_sign = take_sign(scanner);
    if (!take(scanner, "P"))
        return false;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    bool any = false;
    for (size_t i = 0; i < PGB_COUNT_OF(units); i++) {
        if (*units[i].letter == 'H' && !take(scanner, "T"))
            break;
        struct scanner ahead = *scanner;
        const int sign = whole_sign * take_sign(&ahead);
        int64_t count = 0;
        int32_t fraction = 0;
        const bool counts = take_digits(&ahead, 1, MOST_DIGITS, &count);
        take_fraction(&ahead, &fraction);
        if (!counts || !take(&ahead, units[i].letter))
            continue;
        seconds += sign * count * units[i].seconds;
        nanoseconds += sign * units[i].seconds * fraction;
        any = true;
        *scanner = ahead;
    }
    *duration = pgb_duration_of(seconds, nanoseconds);
    return any;
}

/* "26:00:00", "3 days" or "-1 days +02:00:00". The days and the clock each have their own sign. */
static bool take_days_and_clock(struct scanner *scanner, struct pgb_time *duration)
{
    struct scanner ahead = *scanner;
    const int day_sign = take_sign(&ahead);
    int64_t days = 0;
    if (take_digits(&ahead, 1, MOST_DIGITS, &days) && take(&ahead, " day")) {
        take(&ahead, "s");
        *scanner = ahead;
        *duration = pgb_duration_of(day_sign * days * PGB_DAY_SECONDS, 0);
        if (!take(scanner, ", ") && !take(scanner, " "))
            return true;
    } else {
        *duration = (struct pgb_time){0};
    }
    const int64_t sign = take_sign(scanner);
    struct pgb_time clock;
    if (!take_clock(scanner, MOST_DIGITS, ":", &clock))
        return false;
    *duration = pgb_duration_of(duration->seconds + sign * clock.seconds, sign * clock.nanoseconds);
    return true;
}

bool pgb_parse_time(struct pgb_text text, struct pgb_time *time)
{
    static bool (*const forms[])(struct scanner *,
                                 struct pgb_time *) = {take_date, take_days_and_clock, take_period};
    for (size_t i = 0; i < PGB_COUNT_OF(forms); i++) {
        struct scanner scanner = {text.bytes, text.bytes + text.length};
        if (forms[i](&scanner, time) && scanner.at == scanner.end)
            return true;
    }
    return false;
}

bool pgb_parse_time_of_day(struct pgb_text text, struct pgb_time *date)
{
    struct scanner scanner = {text.bytes, text.bytes + text.length};
    take(&scanner, ",");
    return take_time_of_day(&scanner, ":", date) && scanner.at == scanner.end;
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
