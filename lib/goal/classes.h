/* Class labels. Trees learn the numbers 0 to k - 1. Labels that are anything else are numbered in
 * sorted order, and the model keeps their names. */
#ifndef PGB_GOAL_CLASSES_H
#define PGB_GOAL_CLASSES_H

#include "model/model.h"
#include "stream/stream.h"

struct pgb_classes {
    const struct pgb_model *model;
    uint32_t count;
    float *numbers; /* that the names stand for, if they are numeric */

    /* If the data has added classes to an initial model's: each class's number there, or
     * PGB_NO_CATEGORY. Otherwise NULL. */
    uint32_t *old_outputs;
};

/* Sets the model's class names and outputs: from the labels, and from `earlier` if there is one. */
pgb_status pgb_classes_choose(struct pgb_classes *classes, struct pgb_model *model,
                              const struct pgb_pagefile *data, const struct pgb_model *earlier,
                              pgb_error *error);

/* Refuses a file with a label that is not one of the classes. */
pgb_status pgb_classes_check(const struct pgb_classes *classes, const struct pgb_pagefile *data,
                             pgb_error *error);
void pgb_classes_list(const struct pgb_classes *classes, struct pgb_plan *plan);

/* What a label of this file is to the trees, or NaN if it is no class. */
float pgb_class_of(const struct pgb_classes *classes, const struct pgb_pagefile *data, float label);

/* Has the feed replace its labels so, unless that would change none. */
void pgb_classes_attach(const struct pgb_classes *classes, struct pgb_feed *feed);
void pgb_classes_close(struct pgb_classes *classes);

#endif
