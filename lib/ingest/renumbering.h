/* Gives a feature's categories new codes as its blocks are scanned, once its commonest are chosen.
 */
#ifndef PGB_INGEST_RENUMBERING_H
#define PGB_INGEST_RENUMBERING_H

#include "base/file.h"
#include "math/values.h"

#define PGB_MISSING_CODE UINT16_MAX

struct pgb_renumbering {
    uint32_t feature;
    /* The new code for each code as read, and then for each tag of a NaN. */
    uint16_t *codes;
    uint32_t read_count;
    struct pgb_file overflow; /* the new code of each cell with PGB_OVERFLOW_CODE, in row order */
    uint64_t overflow_count;
    uint64_t overflow_taken; /* in the current scan */
};

/* Rewrites the feature's next `rows` values, which are on the host. */
pgb_status pgb_renumber(struct pgb_renumbering *renumbering, float *values, size_t rows,
                        pgb_error *error);
void pgb_renumbering_close(struct pgb_renumbering *renumbering);

#endif
