/* Dates that are not ISO 8601: reading them by --date-format, and noticing them without it. */
#ifndef PGB_INPUT_DATE_FORMAT_H
#define PGB_INPUT_DATE_FORMAT_H

#include <locale.h>

#include "base/columns.h"
#include "input/times.h"
#include "params/params.h"

struct pgb_date_format {
    const char *given; /* borrowed; NULL if there is none */
    char *pattern;     /* the same without ".%f", which strptime lacks */
    locale_t locale;   /* C, so that months are English whatever the caller's is */
};

/* The parameter comes before what `like` remembers. `like` may be NULL. */
pgb_status pgb_date_format_open(struct pgb_date_format *format, const struct pgb_params *params,
                                const struct pgb_columns *like, pgb_error *error);
void pgb_date_format_close(struct pgb_date_format *format);

/* By the pattern, which a time of day may follow, or else as pgb_parse_time does. */
bool pgb_read_time(const struct pgb_date_format *format, struct pgb_text text,
                   struct pgb_time *time);

/* The usual patterns that a text fits, as "'%d/%m/%Y' or '%m/%d/%Y'". Empty if it is no date. */
struct pgb_excerpt pgb_guess_date_format(const struct pgb_date_format *format,
                                         struct pgb_text text);

#endif
