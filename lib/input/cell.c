/* Numbers and the spellings of missing. */
#include "input/cell.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

static bool spells_missing(const char *text, size_t length)
{
    static const char *const spellings[] = {"",     "NA",   "na",   "N/A",  "n/a", "#N/A", "<NA>",
                                            "NULL", "null", "Null", "None", "?",   "\\N"};
    for (size_t i = 0; i < PGB_COUNT_OF(spellings); i++)
        if (strlen(spellings[i]) == length && memcmp(spellings[i], text, length) == 0)
            return true;
    return false;
}

enum pgb_cell_kind pgb_read_cell(const char *text, size_t length, float *value)
{
    *value = NAN;
    double number = 0;
    if (!pgb_parse_double(text, length, &number))
        return spells_missing(text, length) ? PGB_CELL_MISSING : PGB_CELL_TEXT;
    if (isnan(number))
        return PGB_CELL_MISSING;
    /* By way of a double, as in a data frame, so that the same table as an array has the same bits.
     * Adding zero makes -0 into 0. */
    const float narrowed = (float)number + 0.0F;
    if (isinf(narrowed))
        return PGB_CELL_INFINITE;
    *value = narrowed;
    return PGB_CELL_NUMBER;
}
