/* Reads the user's tables, in any format, and sends their rows to a sink in batches of floats.
 *
 * A cell takes this path:
 *   source.c          lists the files, and calls each file's reader: csv/, typed/ or parquet/
 *   binding.c         gives each column a role (feature, label, ...), with header.c
 *   row.c             converts a cell according to its role, with cell.c for numbers, dates.c,
 *                     column_types.c and categories.c for text, and groups.c for query ids
 *   batch.c           collects the rows in a batch, and sends each full batch to the sink
 * LIBSVM has no columns to bind, so libsvm/ makes its own sparse batches. */
#ifndef PGB_INPUT_INPUT_H
#define PGB_INPUT_INPUT_H

#include "base/columns.h"
#include "base/text.h"
#include "params/params.h"

/* Consecutive rows of one file, as floats. Feature values are finite or NaN, labels are finite, and
 * weights are finite and not negative. */
struct pgb_batch {
    size_t rows;
    float *values; /* row-major */
    float *labels;

    /* If not NULL, a view of each feature, which takes the place of `values`. It may point into the
     * source's own buffers. Only a sink that sets `takes_arrays` gets such batches. */
    const pgb_array *features;

    /* A sparse batch is in CSR form: row r has the values from row_starts[r] up to row_starts[r +
     * 1], and `indices` holds their feature numbers in ascending order. Absent features are
     * missing. In a dense batch both pointers are NULL. */
    const uint64_t *row_starts;
    const uint32_t *indices;

    /* Each of these four arrays is filled only if the table has a column for it. */
    float *weights;
    float *upper_labels; /* upper bounds for survival labels: at least the label, or infinite */
    float *base_margins; /* row-major; finite */
    bool *starts_group;  /* true where the query id differs from the previous row's */

    /* Hashes of the table's first query id and of the latest one read, or 0 without query ids. An
     * id has the same hash in every file format. */
    uint64_t first_group_id;
    uint64_t last_group_id;

    uint64_t *lines;  /* each row's line in the file `source`, for messages */
    bool counts_rows; /* `lines` holds row numbers of a binary format (from 1), not line numbers */
    const char *source;
    uint32_t label_position; /* PGB_NO_COLUMN if there are several labels */
    uint32_t extra_labels;   /* `labels` is row-major, with this many after each row's first */
    double fraction_read;    /* of the whole source, with this batch; 0 if unknown */
    uint64_t decoder_bytes;  /* the spare memory that the file's decoder needs; 0 if unknown */
};

/* A cell such as NA is a missing value in a numeric column but a category in a text column, and it
 * may be read before the column's type is known. Such a cell is stored as a NaN whose payload is a
 * tag, from 1 to this limit, that identifies its spelling. */
#define PGB_MOST_TAGS 63

static inline float pgb_tagged_nan(uint32_t tag)
{
    return pgb_bits_float(0x7fc00000 | tag);
}

/* Returns the tag in a NaN's payload, or 0 if `value` is not a tagged NaN. */
static inline uint32_t pgb_nan_tag(float value)
{
    const uint32_t bits = pgb_float_bits(value);
    return (bits & ~(uint32_t)PGB_MOST_TAGS) == 0x7fc00000 ? bits & PGB_MOST_TAGS : 0;
}

/* The value of a cell whose category is new when its feature has no room for more. */
#define PGB_OVERFLOW_CODE 0x1p17F

/* The callbacks that receive a table: `begin`, then `take` for each batch, `fill_in` and `end`. */
struct pgb_sink {
    /* Called once, before the first batch. May be NULL. */
    pgb_status (*begin)(void *context, const struct pgb_columns *columns, pgb_error *error);
    pgb_status (*take)(void *context, const struct pgb_batch *batch, pgb_error *error);
    /* If the `keep` parameter is given, or `id` when predicting, `begin_kept` is called after
     * `begin` with the columns that it names, in its order and without repeats. `keep` then gets
     * each of their cells, in row order within a column, and before `take` gets the cell's row.
     * `text` has no zero byte and no terminator. It is NULL for a typed null; pgb_vector_exact_text
     * spells other typed cells. Both functions are NULL to keep nothing. */
    pgb_status (*begin_kept)(void *context, const struct pgb_column *columns, uint32_t count,
                             pgb_error *error);
    pgb_status (*keep)(void *context, uint32_t column, const char *text, size_t length,
                       pgb_error *error);
    /* Gets the text of each cell that has PGB_OVERFLOW_CODE, in row order within a feature, and
     * before `take` gets the cell's row. May be NULL. */
    pgb_status (*overflow)(void *context, uint32_t feature, struct pgb_text text, pgb_error *error);
    /* Called after the last batch for each feature whose tagged NaNs turned out to be categories: a
     * NaN with tag t must become values[t]. Not called when reading with `like`. May be NULL. */
    pgb_status (*fill_in)(void *context, uint32_t feature, const float *values, pgb_error *error);
    /* Called last, if pgb_input_learns_levels. Only these `columns` say which features are
     * categorical. Their levels are unsorted, in the order of the codes in the batches. Two levels
     * with equal text (as after cells 1 and 1.0) are one category. With those that `fill_in` added,
     * or that other processes have, a feature may have more than PGB_MAX_BINS. May be NULL. */
    pgb_status (*end)(void *context, const struct pgb_columns *columns, pgb_error *error);
    /* Returns how many bytes of the host budget a reader may use beyond PGB_INPUT_BYTES, for
     * threads, long lines or a decompressor. Before the first batch the result may be too high. A
     * NULL callback means 0 bytes. */
    uint64_t (*spare_bytes)(void *context);
    /* Called before a reader gives up for lack of memory, so that the sink may free some. It is
     * called again for as long as that helps. May be NULL. */
    pgb_status (*make_room)(void *context, pgb_error *error);
    bool takes_arrays; /* `take` accepts batches that have `features` in place of `values` */
    void *context;
};

/* How to read a table, and where to send its rows. */
struct pgb_input {
    const struct pgb_params *params;
    /* The columns of the training data or model that this table must match. If NULL, the table
     * defines its own columns. */
    const struct pgb_columns *like;
    bool labelled; /* false when predicting: labels, weights and query ids are not read */
    /* A category that `like` lacks gets a new code after the known ones, and is not missing. */
    bool keeps_new_levels;
    /* `like` comes from a model whose training continues. New classes may be added, and if the
     * model has no class names, the label's type is inferred as it is without `like`. */
    bool is_like_model;
    bool only_scores; /* that model is only scored, so nobody expects it to learn new columns */
    struct pgb_sink sink;
    /* If the table's rows are in several processes, its head; reading is then collective. Otherwise
     * NULL. */
    struct pgb_head *head;
    /* The table has been read before, and only its batches are wanted, with the same codes. */
    bool is_repeat;
};

/* Whether reading may add levels (category or class names) to the columns. */
static inline bool pgb_input_learns_levels(const struct pgb_input *input)
{
    return !input->like || input->keeps_new_levels || input->is_like_model;
}

static inline bool pgb_input_skips_unlabelled(const struct pgb_input *input)
{
    return input->labelled && input->params->skip_unlabelled;
}

/* Whether `like` already fixes the label's type, as numbers or as named classes. */
static inline bool pgb_input_knows_label(const struct pgb_input *input)
{
    return input->like && !(input->is_like_model && input->like->label.levels.count == 0);
}

/* The memory reserved for reading a table of usual width, however many rows it has. */
#define PGB_INPUT_BYTES (2 * PGB_MIB)

/* Category names may take up to 1 / PGB_LEVELS_SHARE of the host budget in addition. */
#define PGB_LEVELS_SHARE 8

/* Copies the caller's struct, whose `size` may be that of another library version. Fails unless
 * exactly one of paths and an Arrow stream is given. */
pgb_status pgb_source_check(const pgb_source *given, pgb_source *source, pgb_error *error);

/* The same for one process's part of a table, which with a team may be NULL or have neither. */
pgb_status pgb_source_check_part(const pgb_source *given, const struct pgb_team *comm,
                                 pgb_source *source, pgb_error *error);

/* Fails if writing to `output` would overwrite one of the source's files. `output` may be NULL. */
pgb_status pgb_source_check_overwrite(const pgb_source *source, const char *output,
                                      pgb_error *error);

/* Returns the source's name for messages: its first file, or a description of its stream. */
const char *pgb_source_title(const pgb_source *source);

/* Reads all of a source as one table into `input->sink`. Call pgb_source_check first. */
pgb_status pgb_read_source(const struct pgb_input *input, const pgb_source *source,
                           pgb_error *error);

/* The two steps of pgb_read_source. A list that is read again leaves out any files that have come
 * to its folders since. An Arrow stream has no files. */
struct pgb_files;
pgb_status pgb_list_source(const pgb_source *source, struct pgb_files *files, pgb_error *error);
pgb_status pgb_read_listed(const struct pgb_input *input, const pgb_source *source,
                           const struct pgb_files *files, pgb_error *error);

/* Finds out whether these files may be read more than once. Regular Parquet, Arrow IPC and .npy
 * files may, if they are not inside gzip or zstd, unless the caller's Parquet decoder lacks
 * `locate`. While the files are unchanged, each reading gives the same values and category codes,
 * though perhaps in other batches. It also logs the same notes again. */
pgb_status pgb_files_can_be_reread(const struct pgb_params *params, const struct pgb_files *files,
                                   bool *can_be_reread, pgb_error *error);

/* Returns the bytes that a reader may use beyond PGB_INPUT_BYTES. This function and the next three
 * call the sink, so worker threads must not use them. */
uint64_t pgb_input_spare_bytes(const struct pgb_input *input);

/* Asks the sink to free memory, and sets `has_more` to whether more is then spare. */
pgb_status pgb_input_make_room(const struct pgb_input *input, bool *has_more, pgb_error *error);

/* Fails if `bytes` exceeds the spare memory, even once the sink has made room. The message says
 * that `what` (such as "the footer") of the file `name` does not fit, and suggests a larger host
 * budget. */
pgb_status pgb_input_check_memory(const struct pgb_input *input, uint64_t bytes, const char *what,
                                  const char *name, pgb_error *error);

/* Always fails, with the message of pgb_input_check_memory. */
pgb_status pgb_input_refuse_memory(const struct pgb_input *input, uint64_t bytes, const char *what,
                                   const char *name, pgb_error *error);

struct pgb_listed_file {
    char *path;
    /* Length of the prefix that the user gave; the rest is below that folder. */
    size_t given_length;
};

struct pgb_files {
    struct pgb_listed_file *items;
    size_t count;
    size_t capacity;
    const struct pgb_files *divided; /* the list that this is one process's part of, or NULL */
};

/* Appends `path` to the list or, for a folder, every data file in and below it in reading order.
 * Fails if the folder has no data files. */
pgb_status pgb_files_add(struct pgb_files *files, const char *path, pgb_error *error);

/* Like pgb_files_add, but accepts an empty folder. */
pgb_status pgb_files_find(struct pgb_files *files, const char *path, pgb_error *error);
void pgb_files_close(struct pgb_files *files);

#endif
