/* Converts packed pages from one schema to another with the same cuts. Separately packed shards can
 * differ in their categories, column widths, sparse features and label width, but a joined data set
 * has one schema. That schema may also leave out some of the shards' features. */
#ifndef PGB_PAGEFILE_RECODE_H
#define PGB_PAGEFILE_RECODE_H

#include "pagefile/cells.h"
#include "pagefile/chunks.h"

/* What becomes of one feature of the source. */
struct pgb_feature_target {
    uint32_t feature;     /* in the target schema, or PGB_NO_COLUMN if it is left out */
    uint32_t chunk;       /* its column there, if it has one */
    uint32_t *categories; /* each category's new number; NULL if none changes */
};

/* A zeroed recoder means that no conversion is needed. */
struct pgb_recoder {
    const struct pgb_schema *to;
    struct pgb_row_map from;
    struct pgb_feature_target *targets; /* one for each feature of the source */
    uint64_t growth_bits;               /* the most that a row grows */
    uint64_t held_bytes;
};

/* Prepares a conversion. `to` has the features of `from` that are in the mask `selected`, in order,
 * and must be able to represent all their values. */
pgb_status pgb_recoder_open(struct pgb_recoder *recoder, const struct pgb_schema *from,
                            const uint8_t *selected, const struct pgb_schema *to, pgb_error *error);
void pgb_recoder_close(struct pgb_recoder *recoder);

/* Returns an upper bound on the size of a converted page's chunks, given that of the source's. */
uint64_t pgb_recoded_bytes(const struct pgb_recoder *recoder, uint32_t rows, uint32_t entries,
                           uint64_t decoded_bytes);

/* Like pgb_select_chunks for a source page, but `mask` is over the features of the target. */
void pgb_select_source_chunks(const struct pgb_recoder *recoder, const uint8_t *mask,
                              struct pgb_page_chunk *chunks);

/* Converts the features in `mask`, from the validated page `from` to the page `to`. Thread-safe. */
void pgb_recode(const struct pgb_recoder *recoder, const uint8_t *mask, uint32_t rows,
                const uint8_t *from, uint8_t *to);

#endif
