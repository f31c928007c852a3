/* Matches the categories of two tables by name. Each page file and model numbers its own
 * categories, so a category's number in a file can differ from its number in the model. */
#ifndef PGB_PAGEFILE_CATEGORIES_H
#define PGB_PAGEFILE_CATEGORIES_H

#include "base/columns.h"

#define PGB_NO_CATEGORY UINT32_MAX

/* Maps category numbers of one table to those of another. A zeroed map is the identity. */
struct pgb_category_map {
    uint32_t **numbers; /* [feature][category]; NULL for a feature whose numbers are unchanged */
    uint32_t feature_count;
    uint64_t held_bytes;
};

static inline bool pgb_remaps_categories(const struct pgb_category_map *map, uint32_t feature)
{
    return map->numbers && map->numbers[feature];
}

/* Returns a category's number in the target table, or PGB_NO_CATEGORY if that table lacks it. */
static inline uint32_t pgb_map_category(const struct pgb_category_map *map, uint32_t feature,
                                        uint32_t category)
{
    return pgb_remaps_categories(map, feature) ? map->numbers[feature][category] : category;
}

/* Whether corresponding features of `a` and `b` have the same categories in the same order. */
bool pgb_same_categories(const struct pgb_columns *a, const struct pgb_columns *b);

/* Builds the map from `from`'s category numbers to `to`'s. Both must have the same features. */
pgb_status pgb_category_map_open(struct pgb_category_map *map, const struct pgb_columns *from,
                                 const struct pgb_columns *to, pgb_error *error);
void pgb_category_map_close(struct pgb_category_map *map);

/* Logs each feature of `from` that has categories unknown to the model: as a warning if at least a
 * quarter of its categories are unknown, and otherwise as a note. */
void pgb_report_unseen_categories(const struct pgb_category_map *map,
                                  const struct pgb_columns *from, const char *source,
                                  const struct pgb_log *log);

/* Allocates `*numbers`, and fills it with the index in `to` of each name in `from`, or with
 * PGB_NO_CATEGORY where `to` lacks the name. */
pgb_status pgb_match_levels(const struct pgb_levels *from, const struct pgb_levels *to,
                            uint32_t **numbers, pgb_error *error);

/* Replaces `levels` with the sorted union of both lists, which is numeric only if both are. */
pgb_status pgb_merge_levels(struct pgb_levels *levels, const struct pgb_levels *more,
                            pgb_error *error);

/* Adds the categories of each feature of `more` to `columns`. Fails if a feature would exceed
 * PGB_MAX_BINS categories, or would mix numeric and text categories. */
pgb_status pgb_merge_categories(struct pgb_columns *columns, const struct pgb_columns *more,
                                pgb_error *error);

#endif
