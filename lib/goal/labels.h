/* What the objective asks of a file's labels, bounds and base margins, settled before any pass. */
#ifndef PGB_GOAL_LABELS_H
#define PGB_GOAL_LABELS_H

#include "model/model.h"
#include "pagefile/pagefile.h"

/* For any objective. classes.h checks the labels of those that classify. */
pgb_status pgb_check_labels(const struct pgb_model *model, const struct pgb_pagefile *data,
                            pgb_error *error);

/* A file that is only planned for has no labels to judge. */
static inline bool pgb_has_labels(const struct pgb_pagefile *data)
{
    return !pgb_is_sketch(data);
}

/* NULL if the file's labels are numbers. */
const char *pgb_label_name(const struct pgb_pagefile *data, float label);

struct pgb_citation {
    char text[sizeof(struct pgb_witness) + 80];
};

/* "ORIGIN: the label X", to open a message. A text's origin says no more, and NULL is an origin
 * that is not known. */
struct pgb_citation pgb_cite_label(const struct pgb_pagefile *data, float label,
                                   const char *origin);

#endif
