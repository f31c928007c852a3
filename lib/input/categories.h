/* Infers which features and labels are categorical, and encodes their text as numbers. A level is
 * one distinct category or class name, and a cell's value is the index of its level. */
#ifndef PGB_INPUT_CATEGORIES_H
#define PGB_INPUT_CATEGORIES_H

#include "comm/message.h"
#include "input/binding.h"

#define PGB_NO_LEVEL UINT32_MAX

/* A hash table, with linear probing, from text to level index. The texts stay in a pgb_levels. */
struct pgb_dictionary {
    uint32_t *slots;     /* level index plus 1, or 0 if empty; at most half the slots are used */
    uint32_t slot_count; /* 0 or a power of two */
    uint32_t level_count;
    bool loose; /* without an exact match, ignore case, spaces and a final full stop */
};

/* Inserts the levels that were appended to `levels` since the last call. */
pgb_status pgb_dictionary_update(struct pgb_dictionary *dictionary, const struct pgb_levels *levels,
                                 pgb_error *error);

/* Returns the index of the level with this text, or PGB_NO_LEVEL. Spaces around a stored level,
 * which another program's model may have, are ignored. */
uint32_t pgb_dictionary_find(const struct pgb_dictionary *dictionary,
                             const struct pgb_levels *levels, struct pgb_text text);

void pgb_dictionary_close(struct pgb_dictionary *dictionary);

/* Returns the canonical text of a number used as a category: "1" for 01, +1 and 1.0. The result may
 * point into `buffer`. */
struct pgb_text pgb_canonical_number(struct pgb_text number, struct pgb_short_text *buffer);

/* A column's type. PGB_HOLDS_BOOLEANS and all types after it are read as categories. */
enum pgb_column_type {
    PGB_HOLDS_NOTHING_YET,
    PGB_HOLDS_NUMBERS,
    PGB_HOLDS_TIMES,        /* dates or durations, which are read as numbers */
    PGB_HOLDS_UNUSABLE,     /* its first value could not be read */
    PGB_HOLDS_BOOLEANS,     /* a feature read as 0 and 1; becomes WORDS if other text appears */
    PGB_HOLDS_WORDS,        /* inferred to be text; a number or date in it is an error */
    PGB_HOLDS_STRINGS,      /* strings of a binary format: each is a level, exactly as spelled */
    PGB_HOLDS_ANY_LEVELS,   /* declared by `categorical`, or dictionary-encoded in Arrow */
    PGB_HOLDS_KNOWN_LEVELS, /* categorical in training, with the training data's levels */
};

/* Whether a column of this type is read by pgb_read_category. That includes a column whose type is
 * still unknown. */
static inline bool pgb_holds_categories(enum pgb_column_type content)
{
    return content == PGB_HOLDS_NOTHING_YET || content >= PGB_HOLDS_BOOLEANS;
}

/* What has been learned about one feature or the label while reading. */
struct pgb_column_state {
    enum pgb_column_type content;
    bool asked;             /* named in the `categorical` parameter */
    bool holds_strings;     /* has a string type in a binary format */
    bool overflows;         /* some cell has PGB_OVERFLOW_CODE */
    bool has_text_overflow; /* and some such cell is not a number */
    struct pgb_dictionary dictionary;
    /* Cells such as NA that were read before the type was known. Entry i has the NaN tag i + 1. */
    struct pgb_levels deferred;

    const char *first_source; /* the file and line of the column's first value, for messages */
    uint64_t first_line;
    bool first_typed;
    bool began_true; /* the first value was True, which is level 1 and not level 0 */
    char boolean_texts[2][sizeof "False"]; /* the first spellings of false and true, or empty */

    /* Which kinds of value occur among the training data's levels. */
    bool has_number_levels;
    bool has_boolean_levels;
    bool has_word_levels;
    bool warned_of_times; /* warned that dates appear where training had plain numbers */
    /* If any training level is a date or duration: all levels, with those in canonical form. */
    struct pgb_levels times;
    struct pgb_dictionary time_dictionary;

    /* Statistics for the warnings given after the last row. */
    uint64_t cells;      /* cells that were read as a category */
    int64_t number_lead; /* sampled strings that look like numbers, minus those that do not */
    struct pgb_warning_details *details;
};

struct pgb_categories {
    const struct pgb_input *input;
    const struct pgb_date_format *dates;
    struct pgb_columns *columns;            /* borrowed; new levels are added here */
    struct pgb_column_state *column_states; /* one for each feature, and then one for the label */
    uint64_t level_bytes;
    uint64_t budget_bytes;
    bool overflows;                  /* some feature does */
    struct pgb_levels other_sources; /* the names of other processes' files, for messages */

    uint64_t unseen_rows;
    bool row_has_unseen;
    pgb_error first_unseen;
};

/* Returns the label's index into `column_states`, which follows those of the features. */
static inline uint32_t pgb_label_index(const struct pgb_categories *categories)
{
    return categories->columns->feature_count;
}

/* Whether the training columns (`like`) fix the type of column `index`. */
static inline bool pgb_column_type_is_known(const struct pgb_categories *categories, uint32_t index)
{
    const struct pgb_input *input = categories->input;
    return index == pgb_label_index(categories) ? pgb_input_knows_label(input)
                                                : input->like != NULL;
}

/* Returns feature number `index`, or the label if `index` is the number of features. */
struct pgb_column *pgb_column_in(const struct pgb_columns *columns, uint32_t index);

/* Returns the index into `column_states` for a feature or the label. */
static inline uint32_t pgb_column_index(const struct pgb_columns *columns,
                                        struct pgb_column_use use)
{
    return use.role == PGB_ROLE_LABEL ? columns->feature_count : use.index;
}

pgb_status pgb_categories_open(struct pgb_categories *categories, const struct pgb_input *input,
                               struct pgb_columns *columns, const struct pgb_date_format *dates,
                               pgb_error *error);

/* Returns the column that holds the levels for `index`: the table's own column if reading may add
 * levels, and the training column otherwise. */
struct pgb_column *pgb_column_at(const struct pgb_categories *categories, uint32_t index);

/* A read-only version of pgb_read_category, safe on worker threads. Returns true if the cell is a
 * known level or missing. Uses only `text` and `is_string` of `ref`. */
bool pgb_find_category(const struct pgb_categories *categories, uint32_t index,
                       const struct pgb_cell_ref *ref, float *value);

/* Sets `value` to the index of the cell's level, adding a new level if that is allowed. `value` is
 * NaN for a missing cell or a category that training did not see, and PGB_OVERFLOW_CODE if there is
 * no room for the level. */
pgb_status pgb_read_category(struct pgb_categories *categories, uint32_t index,
                             const struct pgb_cell_ref *ref, float *value, pgb_error *error);
void pgb_categories_end_row(struct pgb_categories *categories);

/* Turns a Boolean column into a text column. Earlier rows hold 0 and 1, so false and true become
 * levels 0 and 1. If only one of the two has appeared, its text is used for both levels. */
pgb_status pgb_booleans_to_levels(struct pgb_categories *categories, uint32_t index,
                                  pgb_error *error);

/* Writes the columns' types and levels so far to a message. Taking it has the effect on
 * `categories` of reading the sender's rows. Only for an input that learns levels. */
void pgb_categories_put(const struct pgb_categories *categories, struct pgb_message *message);
pgb_status pgb_categories_take(struct pgb_categories *categories, struct pgb_message *message,
                               uint32_t sender, pgb_error *error);

/* Takes a table's columns from a message, as they are before any cell has shown their types. */
pgb_status pgb_take_table_columns(struct pgb_message *message, struct pgb_columns *columns,
                                  pgb_error *error);

/* Collective, after the last row. Gives each column its type in the whole table, and adds the other
 * processes' levels after this one's. */
pgb_status pgb_categories_merge(struct pgb_categories *categories, struct pgb_team *comm,
                                pgb_error *error);

/* Call after the last row. Finalises each column's levels, and logs the notes about categories. */
pgb_status pgb_categories_finish(struct pgb_categories *categories, pgb_error *error);
void pgb_categories_close(struct pgb_categories *categories);

/* Infers the column's type if this cell is its first value, and returns whether the cell must be
 * read as a category. If not, the cell should be a number, date or duration. */
bool pgb_is_category(const struct pgb_categories *categories, uint32_t index,
                     const struct pgb_cell_ref *ref);

/* Returns the file and line of the column's first value, for messages. */
struct pgb_record pgb_first_value_record(const struct pgb_column_state *state);

/* Fails if the cell is a number or a date and the column was inferred to hold text. */
pgb_status pgb_check_text_cell(const struct pgb_categories *categories, uint32_t index,
                               const struct pgb_cell_ref *ref, pgb_error *error);

enum pgb_meaning {
    PGB_MEANS_LEVEL,
    PGB_MEANS_MISSING,
    PGB_MEANS_EITHER, /* depends on the column's type, so decided after the last row */
};

/* Decides whether a cell that matches no existing level is a new level or a missing value. */
enum pgb_meaning pgb_cell_meaning(const struct pgb_categories *categories, uint32_t index,
                                  const struct pgb_cell_ref *ref);

/* After the last row: whether spellings such as NA in the column are categories, not missing. */
bool pgb_deferred_are_levels(const struct pgb_categories *categories, uint32_t index);

/* Fails if a label's classes are numbers plus a spelling such as NA. Among numbers, NA is a missing
 * label, although among text it may be a class. */
pgb_status pgb_check_numeric_classes(const struct pgb_column *label, pgb_error *error);

/* Call for each new level of a string column. Keeps the first that is neither a number nor a date,
 * as an example for the warning about numbers stored as text. */
pgb_status pgb_record_text_level(struct pgb_column_state *state, const struct pgb_cell_ref *ref,
                                 pgb_error *error);

/* A string column's cells are sampled, to count how many look like numbers. Returns the number,
 * from 1, of the first sampled cell after `cells` cells. Missing and empty cells are not counted.
 */
uint64_t pgb_next_sampled_cell(uint64_t cells);
void pgb_sample_string_cell(struct pgb_column_state *state, struct pgb_text text);

/* Counts a cell whose category training did not see, and keeps the first as an example. */
pgb_status pgb_count_unseen_cell(struct pgb_column_state *state, const struct pgb_cell_ref *ref,
                                 pgb_error *error);

/* Counts `cells` more such cells. pgb_count_unseen_cell must have had the first. */
void pgb_count_more_unseen(struct pgb_column_state *state, uint64_t cells);

/* Counts a batch's cells that matched a training category. If the features were collected by
 * column, `views` has them, with adjacent floats for the categorical ones. Otherwise it is NULL. */
void pgb_count_known_cells(const struct pgb_categories *categories, const struct pgb_batch *batch,
                           const pgb_array *views);

/* Returns the column's name for messages, or its position if it has no name. */
struct pgb_excerpt pgb_column_title(const struct pgb_column *column);

/* Logs a note if two of the column's levels differ only in case, spaces or a final full stop. */
pgb_status pgb_note_lookalikes(const struct pgb_log *log, const struct pgb_column *column,
                               pgb_error *error);

/* Logs which columns were read as categories, and warns about numbers stored as text and about
 * columns with many unseen categories. */
void pgb_note_categories(const struct pgb_categories *categories);

#endif
