/* Categorical features and text labels on their way into a page file. */
#ifndef PGB_BINNING_CODING_H
#define PGB_BINNING_CODING_H

#include "binning/cells.h"
#include "pagefile/schema.h"

/* A reader numbers levels as it meets them, and a page file in sorted order. A column's ranks turn
 * the first into the second. They are NULL for a column whose numbers stay as they are. */
struct pgb_coding {
    uint32_t *features; /* those that are categorical from the start */
    uint32_t feature_count;
    bool reader_adds_levels;

    uint32_t **ranks; /* for each feature, and then the label */
    uint32_t rank_count;
};

static inline const uint32_t *pgb_feature_ranks(const struct pgb_coding *coding, uint32_t feature)
{
    return coding->ranks ? coding->ranks[feature] : NULL;
}

static inline const uint32_t *pgb_label_ranks(const struct pgb_coding *coding)
{
    return coding->ranks ? coding->ranks[coding->rank_count - 1] : NULL;
}

/* Marks the schema's categorical fields. With `like`, the schema takes its categories. */
pgb_status pgb_coding_begin(struct pgb_coding *coding, struct pgb_schema *schema,
                            const struct pgb_schema *like, pgb_error *error);

/* Refuses a value that is not a category's number, and gives each field bins for the others. */
pgb_status pgb_coding_admit(const struct pgb_coding *coding, struct pgb_schema *schema,
                            const struct pgb_sentinels *sentinels, const struct pgb_batch *batch,
                            uint64_t first_row, pgb_error *error);

/* Puts a reader's levels in the schema, sorted, and makes their ranks. */
pgb_status pgb_coding_sort(struct pgb_coding *coding, struct pgb_schema *schema,
                           const struct pgb_columns *read, pgb_error *error);

/* The same, and leaves the label as it is. */
pgb_status pgb_coding_sort_features(struct pgb_coding *coding, struct pgb_schema *schema,
                                    const struct pgb_columns *read, pgb_error *error);
void pgb_coding_close(struct pgb_coding *coding);

#endif
