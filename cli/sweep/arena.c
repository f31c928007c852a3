/* Memory that is freed all at once. */
#include "arena.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct block {
    struct block *older;
    max_align_t bytes[];
};

static void *require(void *memory)
{
    if (memory)
        return memory;
    fprintf(stderr, "pageboost: out of memory\n");
    exit(1);
}

void *allocate(struct arena *arena, size_t count, size_t size)
{
    const bool possible = count <= SIZE_MAX / 2 / size;
    struct block *block = require(possible ? calloc(1, sizeof *block + count * size) : NULL);
    block->older = arena->newest;
    arena->newest = block;
    return block->bytes;
}

/* An array is full when its count is 0 or a power of two. */
void *make_room(struct arena *arena, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *roomier = allocate(arena, 2 * count + 1, size);
    return count ? memcpy(roomier, items, count * size) : roomier;
}

char *format(struct arena *arena, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const size_t size = (size_t)vsnprintf(NULL, 0, pattern, arguments) + 1;
    va_end(arguments);
    char *text = allocate(arena, size, 1);
    va_start(arguments, pattern);
    vsnprintf(text, size, pattern, arguments);
    va_end(arguments);
    return text;
}

FILE *start_text(struct text *text)
{
    return text->stream = require(open_memstream(&text->bytes, &text->length));
}

const char *finish_text(struct text *text, struct arena *arena)
{
    const char *copy =
        format(arena, "%s", (char *)require(fclose(text->stream) == 0 ? text->bytes : NULL));
    free(text->bytes);
    return copy;
}

void close_arena(struct arena *arena)
{
    while (arena->newest) {
        struct block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
