/* Matches and merges the categories of two tables, by sorting their names. */
#include "pagefile/categories.h"

#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "pagefile/schema.h"

/* Orders pointers to category names, ignoring surrounding spaces: XGBoost's models keep those
 * spaces, while our table readers trim them. */
static int compare_name_pointers(const void *a, const void *b)
{
    const struct pgb_text one = pgb_text_of(**(char **const *)a);
    const struct pgb_text other = pgb_text_of(**(char **const *)b);
    const int order = memcmp(one.bytes, other.bytes, pgb_min(one.length, other.length));
    return order ? order : (one.length > other.length) - (one.length < other.length);
}

bool pgb_same_categories(const struct pgb_columns *a, const struct pgb_columns *b)
{
    for (uint32_t feature = 0; feature < pgb_min(a->feature_count, b->feature_count); feature++)
        if (!pgb_same_levels(&a->features[feature].levels, &b->features[feature].levels))
            return false;
    return true;
}

pgb_status pgb_match_levels(const struct pgb_levels *from, const struct pgb_levels *to,
                            uint32_t **numbers, pgb_error *error)
{
    char ***sorted = NULL; /* pointers into `to->texts`, sorted by name */
    PGB_TRY(PGB_NEW(*numbers, from->count, error));
    PGB_TRY(PGB_NEW(sorted, to->count, error));
    for (uint32_t level = 0; level < to->count; level++)
        sorted[level] = &to->texts[level];
    qsort((void *)sorted, to->count, sizeof *sorted, compare_name_pointers);
    for (uint32_t level = 0; level < from->count; level++) {
        char **const wanted = &from->texts[level];
        char **const *found = (char ***)bsearch(&wanted, (void *)sorted, to->count, sizeof *sorted,
                                                compare_name_pointers);
        (*numbers)[level] = found ? (uint32_t)(*found - to->texts) : PGB_NO_CATEGORY;
    }
    free((void *)sorted);
    return PGB_OK;
}

pgb_status pgb_category_map_open(struct pgb_category_map *map, const struct pgb_columns *from,
                                 const struct pgb_columns *to, pgb_error *error)
{
    for (uint32_t feature = 0; feature < from->feature_count; feature++) {
        const struct pgb_levels *own = &from->features[feature].levels;
        const struct pgb_levels *other = &to->features[feature].levels;
        if (pgb_same_levels(own, other))
            continue;
        if (!map->numbers) {
            PGB_TRY(PGB_NEW(map->numbers, from->feature_count, error));
            map->feature_count = from->feature_count;
            map->held_bytes = from->feature_count * sizeof *map->numbers;
        }
        PGB_TRY(pgb_match_levels(own, other, &map->numbers[feature], error));
        map->held_bytes += own->count * sizeof **map->numbers;
    }
    return PGB_OK;
}

void pgb_category_map_close(struct pgb_category_map *map)
{
    for (uint32_t feature = 0; feature < map->feature_count; feature++)
        free(map->numbers[feature]);
    free((void *)map->numbers);
    *map = (struct pgb_category_map){0};
}

void pgb_report_unseen_categories(const struct pgb_category_map *map,
                                  const struct pgb_columns *from, const char *source,
                                  const struct pgb_log *log)
{
    enum {
        WARN_AT_ONE_IN = 4
    };
    for (uint32_t feature = 0; feature < map->feature_count; feature++) {
        const struct pgb_column *column = &from->features[feature];
        uint32_t unseen = 0;
        for (uint32_t level = 0; level < column->levels.count; level++)
            unseen += pgb_map_category(map, feature, level) == PGB_NO_CATEGORY;
        if (unseen == 0)
            continue;
        char index[16];
        snprintf(index, sizeof index, "%u", column->position);
        (unseen * WARN_AT_ONE_IN >= column->levels.count ? pgb_warn : pgb_note)(
            log,
            "%s, column %.64s: training did not see %u of the %u categories, so they are "
            "taken as missing",
            source, column->name ? column->name : index, unseen, column->levels.count);
    }
}

static int compare_texts(const void *a, const void *b, void *numeric)
{
    return pgb_compare_levels(*(char *const *)a, *(char *const *)b, *(const bool *)numeric);
}

pgb_status pgb_merge_levels(struct pgb_levels *levels, const struct pgb_levels *more,
                            pgb_error *error)
{
    uint32_t *numbers = NULL;
    pgb_status status = pgb_match_levels(more, levels, &numbers, error);
    for (uint32_t level = 0; status == PGB_OK && level < more->count; level++)
        if (numbers[level] == PGB_NO_CATEGORY)
            status = pgb_levels_add(levels, more->texts[level], strlen(more->texts[level]), error);
    free(numbers);
    levels->numeric &= more->numeric;
    qsort_r((void *)levels->texts, levels->count, sizeof *levels->texts, compare_texts,
            &levels->numeric);
    return status;
}

struct title {
    char text[64 + sizeof "''"];
};

/* Returns a column's name in quotes, or if it has none, its number from 1. */
static struct title title_of(const struct pgb_column *column)
{
    struct title title;
    if (column->name)
        snprintf(title.text, sizeof title.text, "'%.64s'", column->name);
    else
        snprintf(title.text, sizeof title.text, "%u", column->position + 1);
    return title;
}

/* Returns the first category name that is not a number, or NULL. */
static const char *first_non_number(const struct pgb_levels *levels)
{
    for (uint32_t level = 0; level < levels->count; level++)
        if (!pgb_parse_double(levels->texts[level], strlen(levels->texts[level]), &(double){0}))
            return levels->texts[level];
    return NULL;
}

/* Fails if merging would mix numeric and text categories. Numbers are stored in their shortest
 * spelling and matched by value; in a text column, 02134 would no longer match 2134. */
static pgb_status check_same_kind(const struct pgb_column *column, const struct pgb_levels *more,
                                  pgb_error *error)
{
    const struct pgb_levels *own = &column->levels;
    const char *word =
        own->numeric == more->numeric ? NULL : first_non_number(own->numeric ? more : own);
    if (!word)
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "column %s has categories that are numbers, and '%.64s' cannot be added to them; give it a "
        "number, or pack the new rows with @{like} and @{unseen_categories=missing}",
        title_of(column).text, word);
}

pgb_status pgb_merge_categories(struct pgb_columns *columns, const struct pgb_columns *more,
                                pgb_error *error)
{
    for (uint32_t feature = 0; feature < columns->feature_count; feature++) {
        struct pgb_column *column = &columns->features[feature];
        if (pgb_same_levels(&column->levels, &more->features[feature].levels))
            continue;
        PGB_TRY(check_same_kind(column, &more->features[feature].levels, error));
        PGB_TRY(pgb_merge_levels(&column->levels, &more->features[feature].levels, error));
        if (column->levels.count > PGB_MAX_BINS)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "column %s has more than %d categories in all; merge the rare ones, or "
                            "pack the new rows with @{like} and @{unseen_categories=missing}",
                            title_of(column).text, PGB_MAX_BINS);
    }
    return PGB_OK;
}
