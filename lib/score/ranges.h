/* The labels that a metric or an objective has a meaning for. */
#ifndef PGB_SCORE_RANGES_H
#define PGB_SCORE_RANGES_H

#include "base/error.h"

struct pgb_label_summary;

enum pgb_label_range {
    PGB_RANGE_ANY,
    PGB_RANGE_ABOVE_MINUS_ONE,
    PGB_RANGE_NOT_NEGATIVE,
    PGB_RANGE_POSITIVE,
    PGB_RANGE_NOT_ZERO,
    PGB_RANGE_UNIT,
    PGB_RANGE_BINARY,
    PGB_RANGE_GRADES, /* that have an exponential gain */
};

/* Points at a label outside the range, and says that `user` cannot take it. */
pgb_status pgb_check_range(const struct pgb_label_summary *labels, enum pgb_label_range range,
                           const char *user, pgb_error *error);

#endif
