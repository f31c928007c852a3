/* What a column holds, and so what a cell such as NA means in it.
 *
 * A column's first value decides whether it holds numbers, times or words, and a later value of
 * another kind is refused. So the order of the rows decides which cell is blamed, and nothing else.
 */
#ifndef PGB_INPUT_CONTENT_H
#define PGB_INPUT_CONTENT_H

#include "input/categories.h"

/* Whether a coder's cell is for pgb_read_category. If not, it is a number, a time or wrong. */
bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_spot *spot);

/* Where the column's first value was. */
struct pgb_record pgb_first_record(const struct pgb_coder *coder);

/* Refuses a number or a date in a column that began with a word. */
pgb_status pgb_check_word(const struct pgb_categories *categories, uint32_t index,
                          const struct pgb_spot *spot, pgb_error *error);

enum pgb_meaning {
    PGB_MEANS_LEVEL,
    PGB_MEANS_MISSING,
    PGB_MEANS_EITHER, /* as the rest of its column decides, so it is deferred */
};

/* Of a cell that is no level yet. */
enum pgb_meaning pgb_cell_meaning(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_spot *spot);

/* Other than True and False. */
bool pgb_levels_have_words(const struct pgb_levels *levels);

/* These two are for after the last row. */
bool pgb_deferred_are_levels(const struct pgb_categories *categories, uint32_t index);
pgb_status pgb_check_numeric_classes(const struct pgb_column *label, pgb_error *error);

#endif
