/* What a page file says about its labels and query groups, gathered as the rows go by. */
#ifndef PGB_BINNING_SUMMARY_H
#define PGB_BINNING_SUMMARY_H

#include "binning/spool.h"
#include "binning/values.h"
#include "pagefile/pagefile.h"

struct pgb_summary {
    struct pgb_pagefile *pagefile; /* gains `labels` and `groups` */
    struct pgb_distinct labels;
    uint32_t group_rows; /* so far, in the last group */
    uint32_t most_group_rows;
    float group_weight;
};

uint64_t pgb_summary_bytes(void);
pgb_status pgb_summary_open(struct pgb_summary *summary, struct pgb_pagefile *pagefile,
                            pgb_error *error);

/* Refuses a group that is too long, or whose weights differ. */
pgb_status pgb_summary_add(struct pgb_summary *summary, const struct pgb_batch *batch,
                           uint64_t first_row, pgb_error *error);

/* If the labels have `ranks`, it is those that the summary is of. */
pgb_status pgb_summary_finish(struct pgb_summary *summary, const struct pgb_spool *spool,
                              const uint32_t *ranks, pgb_error *error);
void pgb_summary_close(struct pgb_summary *summary);

#endif
