/* Hand-built Arrow C streams. Every buffer is a separate heap block, freed when its batch is
 * released, so that the sanitizers catch overruns and use after release. */
#ifndef PGB_TESTS_SUPPORT_STREAMS_H
#define PGB_TESTS_SUPPORT_STREAMS_H

#include "input/typed/arrow_abi.h"
#include "support.h"

enum {
    MOST_FIELDS = 16,
    MOST_BATCHES = 8,
};

struct field {
    const char *name;
    const char *format;
    const char *entry_format; /* format of the dictionary's values, or NULL if there is none */
};

struct stream {
    struct ArrowArrayStream arrow;
    struct field fields[MOST_FIELDS]; /* ends at the first field whose format is NULL */
    struct ArrowArray batches[MOST_BATCHES];
    size_t batch_count;
    size_t given;
    size_t released;
    const char *failure; /* if not NULL, the stream ends with this error */
};

/* These build an Arrow array from a copy of the values. */
struct ArrowArray *array_of(const void *values, size_t rows, size_t value_bytes);
struct ArrowArray *strings_of(const char *format, const char *const *texts, size_t rows);

/* These add a validity bitmap ('-' in `pattern` is a null) or a dictionary, and return `array`. */
struct ArrowArray *with_nulls(struct ArrowArray *array, const char *pattern);
struct ArrowArray *with_entries(struct ArrowArray *array, struct ArrowArray *dictionary);

#define ARRAY(type, ...)                                                                           \
    array_of((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type), sizeof(type))
#define STRINGS(format, ...)                                                                       \
    strings_of(format, (const char *[]){__VA_ARGS__},                                              \
               sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

/* Appends a record batch, and takes ownership of `columns`: one array for each field. */
struct ArrowArray *add_batch(struct stream *stream, size_t rows, struct ArrowArray *const *columns);
#define ADD_BATCH(stream, rows, ...) add_batch(stream, rows, (struct ArrowArray *[]){__VA_ARGS__})

pgb_source source_of(struct stream *stream);

/* Asserts that the consumer released every batch it got, and frees the unread batches. */
void close_stream(struct stream *stream);

#endif
