/* What the binary formats (Arrow, Parquet and .npy) share: columns with declared types, and
 * appending such columns to a table. */
#ifndef PGB_INPUT_TYPED_TYPED_H
#define PGB_INPUT_TYPED_TYPED_H

#include "input/table.h"
#include "input/typed/arrow_abi.h"
#include "math/array.h"

enum pgb_type {
    /* Numbers. */
    PGB_TYPE_NULL,
    PGB_TYPE_BIT,
    PGB_TYPE_BOOL, /* one byte for each value */
    PGB_TYPE_INT8,
    PGB_TYPE_INT16,
    PGB_TYPE_INT32,
    PGB_TYPE_INT64,
    PGB_TYPE_UINT8,
    PGB_TYPE_UINT16,
    PGB_TYPE_UINT32,
    PGB_TYPE_UINT64,
    PGB_TYPE_FLOAT16,
    PGB_TYPE_FLOAT32,
    PGB_TYPE_FLOAT64,
    PGB_TYPE_DECIMAL, /* a signed integer of `stride` bytes */

    /* Strings, in Arrow's three layouts. */
    PGB_TYPE_STRING,
    PGB_TYPE_LARGE_STRING,
    PGB_TYPE_STRING_VIEW,

    /* Dates and durations, which are read as numbers. */
    PGB_TYPE_DAYS,     /* since 1970, in UTC */
    PGB_TYPE_SECONDS,  /* a timestamp: ticks of 10^-scale seconds since 1970, in UTC */
    PGB_TYPE_DURATION, /* the same ticks in `stride` bytes; also a time since midnight */
    PGB_TYPE_INTERVAL, /* 32-bit months, 32-bit days and 64-bit nanoseconds */

    PGB_TYPE_UUID, /* allowed only as a query id or a kept column */

    PGB_TYPE_CONSTANT, /* `values` is one C string for all rows, parsed like a CSV cell */
};

/* A column of lists of numbers, which is read as one column for each element. */
struct pgb_list {
    uint32_t length; /* of every list that is not null; 0 if the column is not read this way */
    uint32_t first_column;    /* the column of its first element */
    struct pgb_vector *items; /* the numbers of all the batch's lists */

    /* The lists of the current batch. */
    uint64_t offset; /* index of the first row in `validity` and `starts` */
    const uint8_t *validity;
    const char *starts; /* where each list starts in `items` */
    size_t start_bytes; /* 4 or 8; 0 for a fixed-size list, which has no `starts` */
};

static inline uint64_t pgb_list_start(const struct pgb_list *list, uint64_t row)
{
    const uint64_t index = list->offset + row;
    if (!list->starts)
        return index * list->length;
    const char *place = list->starts + index * list->start_bytes;
    return (uint64_t)(list->start_bytes == sizeof(int32_t) ? PGB_LOAD(int32_t, place)
                                                           : PGB_LOAD(int64_t, place));
}

/* A view of one column in its producer's memory. All pointers are borrowed. Values are in the
 * machine's byte order and need not be aligned. */
struct pgb_vector {
    enum pgb_type type;
    int32_t scale;   /* the number of decimal places of a decimal, timestamp or duration */
    size_t stride;   /* bytes from one value to the next */
    uint64_t offset; /* index of the first row in `values` and `validity` */
    uint64_t length;
    const char *values;
    const uint8_t *validity;       /* one bit for each value, 0 for null; NULL if no nulls */
    const void *const *characters; /* the buffers that strings point into */
    const uint64_t *selection;     /* if not NULL, row r is the stored row selection[r] */
    const struct pgb_list *list; /* if not NULL, a row is `offset` values after its list's start */
    struct pgb_vector *dictionary; /* if not NULL, `values` are row indices into this vector */
    bool is_categorical; /* declared as a dictionary, and not only decoded as one for speed */
    bool has_zone;       /* a timestamp with a time zone */
    bool is_date;        /* a timestamp that is declared as a date */
};

static inline bool pgb_type_is_number(enum pgb_type type)
{
    return type <= PGB_TYPE_DECIMAL;
}

static inline bool pgb_type_is_boolean(enum pgb_type type)
{
    return type == PGB_TYPE_BIT || type == PGB_TYPE_BOOL;
}

static inline bool pgb_type_is_integer(enum pgb_type type)
{
    return type >= PGB_TYPE_INT8 && type <= PGB_TYPE_UINT64;
}

static inline bool pgb_type_is_string(enum pgb_type type)
{
    return type >= PGB_TYPE_STRING && type <= PGB_TYPE_STRING_VIEW;
}

static inline bool pgb_type_is_time(enum pgb_type type)
{
    return type >= PGB_TYPE_DAYS && type <= PGB_TYPE_INTERVAL;
}

static inline enum pgb_type pgb_vector_value_type(const struct pgb_vector *vector)
{
    return vector->dictionary ? vector->dictionary->type : vector->type;
}

static inline bool pgb_bit(const void *bits, uint64_t index)
{
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

/* Converts `rows` rows of a numeric, date or duration vector to doubles, with NaN for nulls. The
 * results equal what parsing the cells' text would give. */
void pgb_vector_numbers(const struct pgb_vector *vector, uint64_t first_row, size_t rows,
                        double *numbers);

/* Sets `view` to the rows from `first_row` on. Returns false if a pgb_array cannot describe them.
 */
bool pgb_vector_view(const struct pgb_vector *vector, uint64_t first_row, pgb_array *view);

static inline bool pgb_list_is_null(const struct pgb_list *list, uint64_t row)
{
    return list->validity && !pgb_bit(list->validity, list->offset + row);
}

static inline uint64_t pgb_stored_row(const struct pgb_vector *vector, uint64_t row)
{
    return vector->selection ? vector->selection[row] : row;
}

/* Returns a row's index in `values` and `validity`. The row's list, if any, must not be null. */
static inline uint64_t pgb_vector_index(const struct pgb_vector *vector, uint64_t row)
{
    row = pgb_stored_row(vector, row);
    return vector->offset + (vector->list ? pgb_list_start(vector->list, row) : row);
}

static inline bool pgb_vector_is_null(const struct pgb_vector *vector, uint64_t row)
{
    return (vector->list && pgb_list_is_null(vector->list, pgb_stored_row(vector, row))) ||
           (vector->validity && !pgb_bit(vector->validity, pgb_vector_index(vector, row)));
}

/* Returns the stored bytes of a cell that is not null. Cells with equal bytes have equal text. */
struct pgb_text pgb_vector_bytes(const struct pgb_vector *vector, uint64_t row);

/* A buffer for one cell's text. The longest such text is a 256-bit decimal. */
struct pgb_text_buffer {
    char text[96];
};

/* Sets `ref->text` to the cell's exact text as CSV would hold it (empty for null or NaN), and sets
 * `is_string` and `is_time`. The text may point into `buffer`. Returns false only if a dictionary
 * index is out of range. */
bool pgb_vector_text(const struct pgb_vector *vector, uint64_t row, struct pgb_text_buffer *buffer,
                     struct pgb_cell_ref *ref);

/* Like pgb_vector_text, but loses nothing, and gives NULL bytes for a null. Arrow's cast from
 * string gives the value back, for each type that has such a cast:
 *
 *     integer, decimal  all digits: 18446744073709551615, -0.005, or 12e3 if the scale is negative
 *     float             the shortest text that rounds to it: 3, 0.1, 1e+300, -0, NaN, inf, -inf
 *     Boolean           True, False
 *     string, binary    its bytes, with any spaces around them
 *     date              2024-02-29
 *     timestamp         2024-02-29 12:00:00.250, in UTC, and then Z if the type has a zone
 *
 * Arrow has no such cast for the rest. A duration, interval or time of day is 26:00:00.5, and a
 * UUID is 00f1e2d3-04b5-0697-0879-0a5b4c3d2e1f. */
bool pgb_vector_exact_text(const struct pgb_vector *vector, uint64_t row,
                           struct pgb_text_buffer *buffer, struct pgb_text *text);

#define PGB_MAX_DECIMAL_SCALE 76

/* One file or stream of typed columns that is being added to a table. */
struct pgb_typed {
    struct pgb_table *table;
    const char *source;
    uint32_t width;
    struct pgb_vector *vectors; /* one for each column; the format sets those that are read */
    uint32_t *column_lists;     /* memory for struct pgb_piece, as is `workspace` */
    uint8_t *workspace;
    size_t workspace_bytes;
    uint64_t *selection; /* the labelled rows of a piece */
    size_t selection_capacity;
};

/* Assigns roles to `width` columns. The table has no header if `names` is NULL or all are empty.
 * `formats` and `elements` are as in pgb_record. */
pgb_status pgb_typed_open(struct pgb_typed *typed, struct pgb_table *table, const char *source,
                          const char *const *names, const char *const *formats,
                          const struct pgb_column_range *elements, uint64_t width,
                          pgb_error *error);
void pgb_typed_close(struct pgb_typed *typed);

static inline bool pgb_typed_has_role(const struct pgb_typed *typed, uint32_t column)
{
    const enum pgb_role role = typed->table->binding.uses[column].role;
    return role != PGB_ROLE_NONE && role != PGB_ROLE_DROPPED;
}

static inline bool pgb_typed_reads(const struct pgb_typed *typed, uint32_t column)
{
    return pgb_typed_has_role(typed, column) || pgb_is_kept(&typed->table->kept, column);
}

/* Appends the first `rows` rows of `vectors` to the table. Keeps no pointer into their data. */
pgb_status pgb_typed_add(struct pgb_typed *typed, uint64_t rows, pgb_error *error);

/* Whether the input is a regular file that is not compressed. */
bool pgb_is_seekable(const struct pgb_bytes *bytes);

/* Opens the input for random access and gives its length in bytes. A pipe or a compressed file is
 * first copied to a file in the folder `scratch`. Nothing may have been read from `bytes` yet. */
pgb_status pgb_open_seekable(struct pgb_bytes *bytes, const char *scratch, struct pgb_file *file,
                             uint64_t *length, pgb_error *error);

#endif
