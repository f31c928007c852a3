/* Chooses some of a page file's features, so that it can serve as if it had been packed without the
 * others. Each function allocates `*selected` as a feature mask, or leaves it NULL to keep them
 * all. */
#ifndef PGB_PAGEFILE_FEATURES_H
#define PGB_PAGEFILE_FEATURES_H

#include "pagefile/pagefile.h"

/* Returns the index of the column that `text` stands for, as a name or else as a position in the
 * source table, or PGB_NO_COLUMN. */
uint32_t pgb_find_column(const struct pgb_column *columns, uint32_t count, const char *text);

/* Keeps all the features of `*selected` but one. */
pgb_status pgb_drop_feature(const struct pgb_schema *schema, uint32_t feature, uint8_t **selected,
                            pgb_error *error);

/* Keeps the features that the comma-separated `drop` does not list by name or by position. */
pgb_status pgb_drop_features(const struct pgb_pagefile *file, const char *drop, uint8_t **selected,
                             pgb_error *error);

/* Keeps the features of `wanted`, if the file has those in the same order and others besides. */
pgb_status pgb_match_features(const struct pgb_pagefile *file, const struct pgb_columns *wanted,
                              uint8_t **selected, pgb_error *error);

/* Removes the features that are not in the mask `selected`, and returns their number. The schema
 * must then be laid out again. */
uint32_t pgb_schema_select_features(struct pgb_schema *schema, const uint8_t *selected);

#endif
