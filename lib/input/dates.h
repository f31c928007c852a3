/* Dates, times of day and durations. Every format converts them to a pgb_time first, so the same
 * moment gives the same number in all formats. */
#ifndef PGB_INPUT_DATES_H
#define PGB_INPUT_DATES_H

#include <locale.h>

#include "base/columns.h"
#include "base/text.h"
#include "params/params.h"

#define PGB_DAY_SECONDS INT64_C(86400)

/* A date or a duration; this folder calls both a "time". A date counts seconds from 1970-01-01 UTC.
 * A time of day is the duration since midnight. */
struct pgb_time {
    bool is_date;
    int64_t seconds;
    /* Under one second. Never negative in a date; in a duration it has the sign of `seconds`. */
    int32_t nanoseconds;
};

/* Converts a count of ticks of 10^-places seconds. `places` is at most 9. */
struct pgb_time pgb_time_of_ticks(bool is_date, int64_t ticks, int places);

/* Makes a duration, carrying whole seconds out of `nanoseconds` and giving both parts one sign. */
struct pgb_time pgb_duration_of(int64_t seconds, int64_t nanoseconds);

/* Returns the number that the model sees: days since 1970 for a date, or seconds for a duration. */
static inline double pgb_time_number(struct pgb_time time)
{
    const double seconds = (double)time.seconds + time.nanoseconds / 1e9;
    return time.is_date ? seconds / (double)PGB_DAY_SECONDS : seconds;
}

static inline bool pgb_same_time(struct pgb_time a, struct pgb_time b)
{
    return a.is_date == b.is_date && a.seconds == b.seconds && a.nanoseconds == b.nanoseconds;
}

/* Parses an ISO 8601 date or duration, or a duration as pandas writes it: "1 days 02:30:00". */
bool pgb_parse_time(struct pgb_text text, struct pgb_time *time);

static inline bool pgb_is_date(struct pgb_text text)
{
    struct pgb_time time;
    return pgb_parse_time(text, &time) && time.is_date;
}

/* A short text that is returned by value. */
struct pgb_time_text {
    char text[64];
};

/* Returns the canonical text of a time that is used as a category or query id: "2024-02-29" for
 * midnight, "2024-02-29 12:00:00.5" (in UTC) for other dates, and "26:00:00" for a duration. */
struct pgb_time_text pgb_time_text(struct pgb_time time);

/* The user's pattern for dates that are not ISO 8601. */
struct pgb_date_format {
    const char *given; /* the `date_format` parameter (borrowed), or NULL */
    char *pattern;     /* a copy of `given` without ".%f", which strptime does not support */
    locale_t locale;   /* the C locale, so that month names are always English */
};

/* Uses the `date_format` parameter if it is given, and otherwise the pattern remembered from
 * training in `like`, which may be NULL. */
pgb_status pgb_date_format_open(struct pgb_date_format *format, const struct pgb_params *params,
                                const struct pgb_columns *like, pgb_error *error);
void pgb_date_format_close(struct pgb_date_format *format);

/* Parses `text` with the user's pattern, optionally followed by a time of day. Falls back to
 * pgb_parse_time. */
bool pgb_read_time(const struct pgb_date_format *format, struct pgb_text text,
                   struct pgb_time *time);

/* Returns up to two common date patterns that `text` fits, for a message: "'%d/%m/%Y' or
 * '%m/%d/%Y'". The result is empty if `text` does not look like a date. */
struct pgb_time_text pgb_guess_date_format(const struct pgb_date_format *format,
                                           struct pgb_text text);

#endif
