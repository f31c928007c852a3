/* Finds the columns that the `keep` parameter names, or `id` when predicting, and sends their
 * cells' text to the sink. A kept column also has a role of its own, such as feature or dropped. */
#ifndef PGB_INPUT_KEPT_H
#define PGB_INPUT_KEPT_H

#include "input/binding.h"

struct pgb_kept_columns {
    const char *option;         /* the parameter that names them, for messages */
    struct pgb_column *columns; /* their names and positions in the table's first file */
    uint32_t count;
    uint32_t first_width; /* the columns of that file */
    uint32_t *cells;      /* each one's position in the current file */
    /* For each column of the current file, its number among the kept ones, or PGB_NO_COLUMN. */
    uint32_t *numbers;
};

/* Finds the kept columns in the file that starts with the record `first`. `kept` starts zeroed, and
 * stays so unless the input's sink takes kept cells and the parameter is given. */
pgb_status pgb_bind_kept(struct pgb_kept_columns *kept, const struct pgb_input *input,
                         const struct pgb_binding *binding, const struct pgb_record *first,
                         pgb_error *error);
void pgb_kept_columns_close(struct pgb_kept_columns *kept);

static inline bool pgb_is_kept(const struct pgb_kept_columns *kept, uint32_t cell)
{
    return kept->count > 0 && kept->numbers[cell] != PGB_NO_COLUMN;
}

/* Sends the text of `ref`, a cell of a kept column. Its bytes are NULL for a null. */
pgb_status pgb_keep_cell(const struct pgb_kept_columns *kept, const struct pgb_input *input,
                         const struct pgb_cell_ref *ref, pgb_error *error);

#endif
