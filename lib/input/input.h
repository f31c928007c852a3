/* Reading the user's tables. Every format pushes the same batches into a sink. */
#ifndef PGB_INPUT_INPUT_H
#define PGB_INPUT_INPUT_H

#include "base/columns.h"
#include "params/params.h"

/* The cells of the `id` column, row after row, each ended by a NUL. */
struct pgb_ids {
    char *texts;
    size_t used_bytes;
    size_t capacity;
};

/* A text ends at its first zero byte. */
pgb_status pgb_ids_add(struct pgb_ids *ids, const char *text, size_t length, pgb_error *error);

/* Rows from one file. Values are finite or NaN, labels finite, and weights finite and not negative.
 */
struct pgb_batch {
    size_t rows;
    float *values; /* row after row */
    float *labels;

    /* In a sparse batch, row r has the values from row_starts[r] to row_starts[r + 1], of the
     * ascending features in `indices`, and the rest are missing. Otherwise both are NULL. */
    const uint64_t *row_starts;
    const uint32_t *indices;

    /* Each is meaningful only if the columns have it. */
    float *weights;
    float *upper_labels; /* at least the label, and perhaps infinite */
    float *base_margins; /* row after row; finite */
    bool *starts_group;  /* the row's id is not that of the row before */

    /* Hashes of the table's first query id and of its last so far, or 0. An id has the same hash in
     * every format. */
    uint64_t first_group_id;
    uint64_t last_group_id;

    struct pgb_ids ids; /* if the `id` parameter is given, and the input is not labelled */

    uint64_t *lines;
    bool counts_rows; /* `lines` are rows of a binary format, from 1 */
    const char *source;
    uint32_t label_position;
};

/* A cell such as NA is missing among numbers and a category among words, and may come before its
 * column has shown which it holds. Its value is then a NaN with a tag, from 1, in its payload. */
#define PGB_MOST_TAGS 63

static inline float pgb_tagged_nan(uint32_t tag)
{
    const uint32_t bits = 0x7fc00000 | tag;
    return *(float *)memcpy(&(float){0}, &bits, sizeof bits);
}

/* 0 for any other value. */
static inline uint32_t pgb_nan_tag(float value)
{
    const uint32_t bits = *(uint32_t *)memcpy(&(uint32_t){0}, &value, sizeof value);
    return (bits & ~(uint32_t)PGB_MOST_TAGS) == 0x7fc00000 ? bits & PGB_MOST_TAGS : 0;
}

struct pgb_sink {
    /* Called once, before the first batch. May be NULL. */
    pgb_status (*begin)(void *context, const struct pgb_columns *columns, pgb_error *error);
    pgb_status (*take)(void *context, const struct pgb_batch *batch, pgb_error *error);
    /* Called after the last batch, for a feature whose tagged NaNs have proved to be categories:
     * each stands for values[tag]. Only without `like`. May be NULL. */
    pgb_status (*fill_in)(void *context, uint32_t feature, const float *values, pgb_error *error);
    /* Called after that, if the input learns levels. Only these columns tell which are
     * categorical, and they have the levels in the order that the values number them, which is not
     * yet sorted. Levels may repeat a text, as when cells said both 1 and 1.0; those are
     * one category. May be NULL. */
    pgb_status (*end)(void *context, const struct pgb_columns *columns, pgb_error *error);
    /* What the host budget leaves a reader beyond PGB_INPUT_BYTES, for threads, long lines or a
     * decompressor's window. Before the first batch it may be too hopeful. NULL leaves nothing. */
    uint64_t (*spare_bytes)(void *context);
    void *context;
};

struct pgb_input {
    const struct pgb_params *params;
    const struct pgb_columns *like; /* the columns to find, or NULL to take what the file has */
    bool labelled;                  /* if not, only features and base margins are read */
    /* A category that `like` lacks is numbered after those that it has, and is not missing. */
    bool keeps_new_levels;
    /* `like` is a model's. Its classes may grow, and if it names none, the label is read as it
     * would be without `like`. */
    bool is_like_model;
    struct pgb_sink sink;
};

static inline bool pgb_input_learns_levels(const struct pgb_input *input)
{
    return !input->like || input->keeps_new_levels || input->is_like_model;
}

static inline bool pgb_input_knows_label(const struct pgb_input *input)
{
    return input->like && !(input->is_like_model && input->like->label.levels.count == 0);
}

/* What reading holds, whatever the file's length, for a table of usual width. */
#define PGB_INPUT_BYTES (2 * PGB_MIB)

/* New levels may also take one part in this many of the host budget. */
#define PGB_LEVELS_SHARE 8

/* Copies a caller's source, whatever its `size`, and refuses one that names no table or two. */
pgb_status pgb_source_check(const pgb_source *given, pgb_source *source, pgb_error *error);

/* Refuses an `output`, which may be NULL, that is one of a checked source's files. */
pgb_status pgb_source_spare(const pgb_source *source, const char *output, pgb_error *error);

/* For messages: its first file, or what else it is. */
const char *pgb_source_title(const pgb_source *source);

/* Reads a checked source as one table. */
pgb_status pgb_read_source(const struct pgb_input *input, const pgb_source *source,
                           pgb_error *error);

#endif
