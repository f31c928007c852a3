/* What save_columns.c writes for save.c: all that a model knows of its table. */
#ifndef PGB_MODEL_SAVER_H
#define PGB_MODEL_SAVER_H

#include "base/columns.h"
#include "base/json.h"

/* Keys of `attributes`. */
void pgb_put_column_attributes(struct pgb_json *json, const struct pgb_columns *columns);

/* "feature_names" and "feature_types". */
void pgb_put_features(struct pgb_json *json, const struct pgb_columns *columns);

/* "cats", for columns of which some have levels. */
void pgb_put_levels(struct pgb_json *json, const struct pgb_columns *columns);

#endif
