/* Dates, times of day and durations, and the numbers that they are read as. Every format comes by
 * way of a pgb_time, so the same moment has the same bits from any of them. */
#ifndef PGB_INPUT_TIMES_H
#define PGB_INPUT_TIMES_H

#include "input/cell.h"

#define PGB_DAY_SECONDS INT64_C(86400)

/* A date counts from 1970-01-01 UTC. Anything else is a duration, as a time of day is since
 * midnight. */
struct pgb_time {
    bool is_date;
    int64_t seconds;
    int32_t nanoseconds; /* less than a second; never negative in a date, else of the same sign */
};

/* `ticks` are seconds with `places` decimal places, of which there are at most 9. */
struct pgb_time pgb_time_of_ticks(bool is_date, int64_t ticks, int places);
struct pgb_time pgb_duration_of(int64_t seconds, int64_t nanoseconds);

/* Days for a date, and seconds for a duration. */
static inline double pgb_time_number(struct pgb_time time)
{
    const double seconds = (double)time.seconds + time.nanoseconds / 1e9;
    return time.is_date ? seconds / (double)PGB_DAY_SECONDS : seconds;
}

static inline bool pgb_same_time(struct pgb_time a, struct pgb_time b)
{
    return a.is_date == b.is_date && a.seconds == b.seconds && a.nanoseconds == b.nanoseconds;
}

/* Reads ISO 8601, and durations as pandas writes them: "1 days 02:30:00". */
bool pgb_parse_time(struct pgb_text text, struct pgb_time *time);

/* Adds to a date the time of day and zone that follow it, as in "T10:30Z" or " 9:30:00 PM". */
bool pgb_parse_time_of_day(struct pgb_text text, struct pgb_time *date);

/* False for a day that the calendar lacks. */
bool pgb_date_of(int64_t year, int64_t month, int64_t day, struct pgb_time *date);

/* Reads the digits after a decimal mark, and returns their end. */
const char *pgb_scan_nanoseconds(const char *digits, const char *end, int32_t *nanoseconds);

struct pgb_time_text {
    char text[64];
};

/* The one spelling of a time that is a category or a query id: "2024-02-29" at midnight, else
 * "2024-02-29 12:00:00.5" in UTC, and "26:00:00" for a duration. */
struct pgb_time_text pgb_time_text(struct pgb_time time);

#endif
