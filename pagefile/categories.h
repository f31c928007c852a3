/* Matches the categories of two tables by their texts. Each page file and each model numbers its
 * own, so a category can have one number in a file and another in the model that reads it. */
#ifndef PGB_PAGEFILE_CATEGORIES_H
#define PGB_PAGEFILE_CATEGORIES_H

#include "base/columns.h"
#include "params/params.h"

#define PGB_NO_CATEGORY UINT32_MAX

/* Zeroed, it leaves every number as it is. */
struct pgb_category_map {
    uint32_t **numbers; /* for each feature, NULL if its categories are the same in both tables */
    uint32_t feature_count;
    uint64_t held_bytes;
};

static inline bool pgb_renumbers(const struct pgb_category_map *map, uint32_t feature)
{
    return map->numbers && map->numbers[feature];
}

/* The number in the second table, or PGB_NO_CATEGORY if that lacks it. */
static inline uint32_t pgb_map_category(const struct pgb_category_map *map, uint32_t feature,
                                        uint32_t category)
{
    return pgb_renumbers(map, feature) ? map->numbers[feature][category] : category;
}

/* Whether each feature that both tables have lists the same categories in the same order. */
bool pgb_same_categories(const struct pgb_columns *a, const struct pgb_columns *b);

/* The two tables must have the same features; see pgb_same_features. */
pgb_status pgb_category_map_open(struct pgb_category_map *map, const struct pgb_columns *from,
                                 const struct pgb_columns *to, pgb_error *error);
void pgb_category_map_close(struct pgb_category_map *map);

/* Names each feature of `from` that has categories which the model lacks: in a warning if they are
 * many, and otherwise in a note. */
void pgb_tell_of_unseen(const struct pgb_category_map *map, const struct pgb_columns *from,
                        const char *source, const struct pgb_log *log);

/* Gives each of `from`'s levels its number in `to`, or PGB_NO_CATEGORY, in an array on the heap. */
pgb_status pgb_match_levels(const struct pgb_levels *from, const struct pgb_levels *to,
                            uint32_t **numbers, pgb_error *error);

/* Makes `levels` the sorted union of the two. It stays numeric only if both are. */
pgb_status pgb_merge_levels(struct pgb_levels *levels, const struct pgb_levels *more,
                            pgb_error *error);

/* The same for every feature. Refuses one that would have more categories than bins, or words
 * among numbers. */
pgb_status pgb_merge_categories(struct pgb_columns *columns, const struct pgb_columns *more,
                                pgb_error *error);

#endif
