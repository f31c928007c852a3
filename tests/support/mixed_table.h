/* A small table whose every value has its own bin, so that a refit can be checked on raw values. */
#ifndef PGB_TESTS_SUPPORT_MIXED_TABLE_H
#define PGB_TESTS_SUPPORT_MIXED_TABLE_H

#include "samples.h"

/* The test table's features. They are few enough that every one is a candidate at each node. */
enum {
    MANY_VALUES,
    TWO_VALUES,
    THREE_VALUES,
    SOME_VALUES,
    WIDE_VALUES,
    RARE_VALUES,
    NO_VALUES,
    FEW_CATEGORIES,
    WIDE_CATEGORIES,
    COLUMNS,
};

enum {
    MAX_LEVELS = 300,
    MAX_ROWS = 1200,
};

#define MONOTONE "monotone_constraints=1,-1,0,-1,1,1,0,0,0"

/* Every value is a whole number below MAX_LEVELS, and so has a bin of its own. Each feature has an
 * effect that is not monotone. Labels are whole numbers below `classes`. */
struct table make_mixed_table(uint64_t seed, size_t rows, uint32_t classes);

enum extra {
    NOTHING,
    UPPER_LABELS,
    GROUPS,
    BASE_MARGINS,
};

/* Writes the table to rows.pgb, in a few pages, with the per-row array that `extra` names. */
pgb_data *pack_mixed_table(const struct table *table, enum extra extra);

#define MISSES_A_ROW "sampler=uniform base_score=5"

/* Gives one row a label that dwarfs the others' sum. The first uniform sample lacks that row. */
void add_huge_label(struct table *table);

#endif
