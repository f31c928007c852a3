/* See ranges.h. */
#include "score/ranges.h"

#include <float.h>

#include "base/number.h"
#include "pagefile/schema.h"

static const struct {
    float least;
    float greatest;
    bool whole;
    const char *words;
    const char *remedy;
} ranges[] = {
    [PGB_RANGE_ANY] = {-FLT_MAX, FLT_MAX, false, "finite", "correct it"},
    [PGB_RANGE_ABOVE_MINUS_ONE] = {-1 + FLT_EPSILON / 2, FLT_MAX, false, "above -1",
                                   "shift the labels, or correct it"},
    [PGB_RANGE_NOT_NEGATIVE] = {0, FLT_MAX, false, "0 or more", "shift the labels, or correct it"},
    [PGB_RANGE_POSITIVE] = {FLT_TRUE_MIN, FLT_MAX, false, "above 0",
                            "shift the labels, or correct it"},
    [PGB_RANGE_NOT_ZERO] = {-FLT_MAX, FLT_MAX, false, "above or below 0",
                            "leave such rows out, or use mae"},
    [PGB_RANGE_UNIT] = {0, 1, false, "from 0 to 1", "write the two classes as 0 and 1"},
    [PGB_RANGE_BINARY] = {0, 1, true, "0 or 1", "write relevance so, or use ndcg for grades"},
    [PGB_RANGE_GRADES] = {0, 31, true, "a whole number from 0 to 31",
                          "pass --ndcg-exp-gain=false to make the label itself the gain"},
};

pgb_status pgb_check_range(const struct pgb_label_summary *labels, enum pgb_label_range range,
                           const char *user, pgb_error *error)
{
    const struct pgb_witness *witness = NULL;
    if (labels->least.label < ranges[range].least ||
        (range == PGB_RANGE_NOT_ZERO && labels->least.label == 0))
        witness = &labels->least;
    else if (labels->greatest.label > ranges[range].greatest)
        witness = &labels->greatest;
    else if (ranges[range].whole && labels->fraction.label != 0)
        witness = &labels->fraction;
    else
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s: the label %s is not %s, as %s needs; %s",
                    witness->origin, pgb_float_text(witness->label).text, ranges[range].words, user,
                    ranges[range].remedy);
}
