/* Arrow C streams, built by hand. Every buffer is a heap block that is freed when its batch is
 * released, so that the sanitizers see a read past its end or after its time. */
#ifndef PGB_TESTS_STREAMS_H
#define PGB_TESTS_STREAMS_H

#include "input/arrow/abi.h"
#include "support.h"

enum {
    MOST_FIELDS = 16,
    MOST_BATCHES = 8,
};

struct field {
    const char *name;
    const char *format;
    const char *entry_format; /* of its dictionary, if it has one */
};

struct stream {
    struct ArrowArrayStream arrow;
    struct field fields[MOST_FIELDS]; /* up to one with no format */
    struct ArrowArray batches[MOST_BATCHES];
    size_t batch_count;
    size_t given;
    size_t released;
    const char *failure; /* if not NULL, it takes the place of the stream's end */
};

/* These copy what they are given. */
struct ArrowArray *array_of(const void *values, size_t rows, size_t value_bytes);
struct ArrowArray *strings_of(const char *format, const char *const *texts, size_t rows);

/* A '-' in `pattern` is a null. Both return `array`. */
struct ArrowArray *with_nulls(struct ArrowArray *array, const char *pattern);
struct ArrowArray *with_entries(struct ArrowArray *array, struct ArrowArray *dictionary);

#define ARRAY(type, ...)                                                                           \
    array_of((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type), sizeof(type))
#define STRINGS(format, ...)                                                                       \
    strings_of(format, (const char *[]){__VA_ARGS__},                                              \
               sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

/* Takes an array for each field. */
struct ArrowArray *add_batch(struct stream *stream, size_t rows, struct ArrowArray *const *columns);
#define ADD_BATCH(stream, rows, ...) add_batch(stream, rows, (struct ArrowArray *[]){__VA_ARGS__})

pgb_source source_of(struct stream *stream);

/* Checks that each batch that was given out has been released. */
void close_stream(struct stream *stream);

#endif
