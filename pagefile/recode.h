/* Moves rows from one layout to another with the same cuts. Files that were packed apart may differ
 * in their categories, in which features can be missing, in which are listed and in the width of a
 * label, and a data set that joins them has one layout. */
#ifndef PGB_PAGEFILE_RECODE_H
#define PGB_PAGEFILE_RECODE_H

#include "pagefile/categories.h"
#include "pagefile/cells.h"

/* Zeroed, it has nothing to do. */
struct pgb_recoder {
    const struct pgb_schema *to;
    struct pgb_row_map from; /* of the fields that are not simply copied */
    uint32_t same_bytes;     /* that both rows start with */
    bool same_entries;
    uint8_t *blank_row;
    struct pgb_category_map categories;
};

/* `to` has room for whatever a row of `from` can hold. If the two are the same, it stays zeroed. */
pgb_status pgb_recoder_open(struct pgb_recoder *recoder, const struct pgb_schema *from,
                            const struct pgb_schema *to, pgb_error *error);
uint64_t pgb_recoder_held_bytes(const struct pgb_recoder *recoder);

/* Between two images of a sound page. Any thread may call it. */
void pgb_recode(const struct pgb_recoder *recoder, uint32_t rows, const uint8_t *from, uint8_t *to);
void pgb_recoder_close(struct pgb_recoder *recoder);

#endif
