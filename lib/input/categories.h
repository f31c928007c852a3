/* Which features and labels are categories, and the number that stands for each text.
 *
 * A column's first value decides whether it holds numbers or words, and a later value of the other
 * kind is refused. So the order of the rows decides which cell is blamed, and nothing else. */
#ifndef PGB_INPUT_CATEGORIES_H
#define PGB_INPUT_CATEGORIES_H

#include "input/dictionary.h"
#include "input/input.h"
#include "input/roles.h"

/* From truths on, the cells are for pgb_read_category. */
enum pgb_content {
    PGB_HOLDS_NOTHING_YET,
    PGB_HOLDS_NUMBERS,
    PGB_HOLDS_TRUTHS, /* a feature's 0 and 1, which become levels if another word comes */
    PGB_HOLDS_WORDS,
    PGB_HOLDS_TEXTS,        /* its format says so: any text but none is a level, as it is spelled */
    PGB_HOLDS_ANY_LEVELS,   /* --categorical names it */
    PGB_HOLDS_KNOWN_LEVELS, /* those of `like` */
};

struct pgb_coder {
    enum pgb_content content;
    struct pgb_dictionary dictionary;
    const char *first_source; /* where its first word was */
    uint64_t first_line;
    bool first_typed;
    bool began_true;                /* its first word is then level 1 */
    char truths[2][sizeof "False"]; /* as first spelled; empty until met */
    bool knows_numbers;             /* one of `like`'s levels is a number */
    bool knows_truths;
};

struct pgb_categories {
    const struct pgb_input *input;
    struct pgb_columns *columns; /* borrowed; gains the levels, if the input learns them */
    struct pgb_coder *coders;    /* one for each feature, and then the label's */
    uint64_t level_bytes;
    uint64_t budget_bytes;

    uint64_t unseen_rows;
    bool row_has_unseen;
    pgb_error first_unseen;
};

/* Which of the coders is a feature's, or the label's. */
static inline uint32_t pgb_coder_index(const struct pgb_columns *columns, struct pgb_use use)
{
    return use.role == PGB_ROLE_LABEL ? columns->feature_count : use.index;
}

pgb_status pgb_categories_open(struct pgb_categories *categories, const struct pgb_input *input,
                               struct pgb_columns *columns, pgb_error *error);

/* Whether a coder's cell is for pgb_read_category. If not, it is a number, missing or wrong. */
bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_spot *spot);

/* The same for a cell that is a level already or is missing, which any thread may ask. */
bool pgb_find_category(const struct pgb_categories *categories, uint32_t coder,
                       struct pgb_text text, float *value);

/* `value` is the level's index, or NaN for a missing or unseen one. */
pgb_status pgb_read_category(struct pgb_categories *categories, uint32_t coder,
                             const struct pgb_spot *spot, float *value, pgb_error *error);
void pgb_categories_end_row(struct pgb_categories *categories);

/* Completes the columns, and notes what was taken for categories or was not seen in training. */
pgb_status pgb_categories_finish(const struct pgb_categories *categories, pgb_error *error);
void pgb_categories_close(struct pgb_categories *categories);

#endif
