/* Which features and labels are categories, and the number that stands for each text. */
#ifndef PGB_INPUT_CATEGORIES_H
#define PGB_INPUT_CATEGORIES_H

#include "input/date_format.h"
#include "input/dictionary.h"
#include "input/input.h"
#include "input/roles.h"

enum pgb_content {
    PGB_HOLDS_NOTHING_YET,
    PGB_HOLDS_NUMBERS,
    PGB_HOLDS_TIMES,    /* dates or durations, which are read as numbers */
    PGB_HOLDS_UNUSABLE, /* its first value was refused */
    PGB_HOLDS_TRUTHS,   /* a feature's 0 and 1, which become levels if another word comes */
    PGB_HOLDS_WORDS,
    PGB_HOLDS_TEXTS,        /* its format says so: every string is a level, as it is spelled */
    PGB_HOLDS_ANY_LEVELS,   /* --categorical names it */
    PGB_HOLDS_KNOWN_LEVELS, /* those of `like` */
};

/* Whether the cells are for pgb_read_category, as they are while they may yet prove to be. */
static inline bool pgb_holds_categories(enum pgb_content content)
{
    return content == PGB_HOLDS_NOTHING_YET || content >= PGB_HOLDS_TRUTHS;
}

struct pgb_coder {
    enum pgb_content content;
    bool asked;         /* --categorical names it */
    bool holds_strings; /* its format says so */
    struct pgb_dictionary dictionary;
    struct pgb_levels deferred; /* spellings of missing that may be levels, in their tags' order */

    const char *first_source; /* where its first value was */
    uint64_t first_line;
    bool first_typed;
    bool began_true;                /* its first word is then level 1 */
    char truths[2][sizeof "False"]; /* as first spelled; empty until met */

    /* What is among `like`'s levels. */
    bool knows_numbers;
    bool knows_truths;
    bool knows_words;
    bool warned_of_times;    /* where it had plain numbers */
    struct pgb_levels times; /* all of them again, with times in one spelling, if any is a time */
    struct pgb_dictionary time_dictionary;

    /* For category_notes.c. */
    uint64_t cells;      /* that were levels */
    int64_t number_lead; /* in a sample of strings, the numbers less the words */
    struct pgb_remarks *remarks;
};

struct pgb_categories {
    const struct pgb_input *input;
    const struct pgb_date_format *dates;
    struct pgb_columns *columns; /* borrowed; gains the levels, if the input learns them */
    struct pgb_coder *coders;    /* one for each feature, and then the label's */
    uint64_t level_bytes;
    uint64_t budget_bytes;

    uint64_t unseen_rows;
    bool row_has_unseen;
    pgb_error first_unseen;
};

static inline uint32_t pgb_label_coder(const struct pgb_categories *categories)
{
    return categories->columns->feature_count;
}

/* Whether `like` has settled what the column holds. */
static inline bool pgb_coder_is_known(const struct pgb_categories *categories, uint32_t coder)
{
    const struct pgb_input *input = categories->input;
    return coder == pgb_label_coder(categories) ? pgb_input_knows_label(input)
                                                : input->like != NULL;
}

/* The coder's column in `like`, which the input must have. */
const struct pgb_column *pgb_known_column(const struct pgb_categories *categories, uint32_t coder);

/* Which of the coders is a feature's, or the label's. */
static inline uint32_t pgb_coder_index(const struct pgb_columns *columns, struct pgb_use use)
{
    return use.role == PGB_ROLE_LABEL ? columns->feature_count : use.index;
}

pgb_status pgb_categories_open(struct pgb_categories *categories, const struct pgb_input *input,
                               struct pgb_columns *columns, const struct pgb_date_format *dates,
                               pgb_error *error);

/* The column that has, or will have, a coder's levels. */
struct pgb_column *pgb_coder_column(const struct pgb_categories *categories, uint32_t coder);

/* Reads a cell that is a level already or is missing, and needs of the spot only its text and
 * `is_string`. Any thread may call it. */
bool pgb_find_category(const struct pgb_categories *categories, uint32_t coder,
                       const struct pgb_spot *spot, float *value);

/* `value` is the level's index, or NaN for a missing or unseen one. */
pgb_status pgb_read_category(struct pgb_categories *categories, uint32_t coder,
                             const struct pgb_spot *spot, float *value, pgb_error *error);
void pgb_categories_end_row(struct pgb_categories *categories);

/* Completes the columns, and notes what was taken for categories or was not seen in training. */
pgb_status pgb_categories_finish(struct pgb_categories *categories, pgb_error *error);
void pgb_categories_close(struct pgb_categories *categories);

#endif
