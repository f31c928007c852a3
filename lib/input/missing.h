/* The further spellings of a missing feature that --missing gives, now or in training. */
#ifndef PGB_INPUT_MISSING_H
#define PGB_INPUT_MISSING_H

#include "base/columns.h"
#include "input/times.h"
#include "params/params.h"

struct pgb_spelling {
    struct pgb_text text;
    float value; /* NaN for a word or a time */
    bool is_time;
    struct pgb_time time;
};

struct pgb_missing {
    struct pgb_spelling *items;
    size_t count;
    size_t capacity;
};

/* Borrows the texts of `params` and `like`. Either may be NULL. */
pgb_status pgb_missing_open(struct pgb_missing *missing, const struct pgb_params *params,
                            const struct pgb_columns *like, pgb_error *error);
void pgb_missing_close(struct pgb_missing *missing);

/* A number or a time matches by value, so -999.0 is -999, and False is 0. A whole number
 * that a float would round may be an id, and so matches only as it is spelled. */
bool pgb_missing_has_text(const struct pgb_missing *missing, struct pgb_text text);

static inline bool pgb_missing_has_value(const struct pgb_missing *missing, float value)
{
    for (size_t i = 0; i < missing->count; i++)
        if (missing->items[i].value == value)
            return true;
    return false;
}

#endif
