/* What the user is told about categorical columns once a table has been read. */
#ifndef PGB_INPUT_CATEGORY_NOTES_H
#define PGB_INPUT_CATEGORY_NOTES_H

#include "input/categories.h"

/* These gather the evidence: each new level and each cell of a column of strings, each category
 * that training did not see, and each batch. */
pgb_status pgb_watch_level(struct pgb_coder *coder, const struct pgb_spot *spot, pgb_error *error);
void pgb_watch_cell(struct pgb_coder *coder, struct pgb_text text);
pgb_status pgb_watch_unseen(struct pgb_coder *coder, const struct pgb_spot *spot, pgb_error *error);
void pgb_watch_batch(const struct pgb_categories *categories, const struct pgb_batch *batch);

/* Its name, or else its index. */
struct pgb_excerpt pgb_column_title(const struct pgb_column *column);

pgb_status pgb_note_lookalikes(const struct pgb_log *log, const struct pgb_column *column,
                               pgb_error *error);

/* Lists the columns of text, and warns of numbers read as text and of many unseen categories. */
void pgb_note_categories(const struct pgb_categories *categories);

#endif
