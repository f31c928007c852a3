/* Memory that is zeroed, and lasts until its arena closes. The program exits if there is none,
 * which loses only the run in hand. */
#ifndef PGB_CLI_SWEEP_ARENA_H
#define PGB_CLI_SWEEP_ARENA_H

#include <stdio.h>

/* Zeroed, it is empty. */
struct arena {
    struct block *newest;
};

void *allocate(struct arena *arena, size_t count, size_t size);
__attribute__((format(printf, 2, 3))) char *format(struct arena *arena, const char *pattern, ...);
void close_arena(struct arena *arena);

/* For an array that only this call grows: returns it with room for one more than `count` items. */
void *make_room(struct arena *arena, void *items, size_t count, size_t size);

/* Text that is written as a file is. It must not move until it is finished. */
struct text {
    FILE *stream;
    char *bytes;
    size_t length;
};

FILE *start_text(struct text *text);
const char *finish_text(struct text *text, struct arena *arena);

#endif
