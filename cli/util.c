/* Helpers that the commands share: a clock, text formatting, and an arena allocator. */
#include <ctype.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "cli.h"

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct short_text size_text(uint64_t bytes)
{
    unsigned power = 1;
    while (power < 4 && bytes >> (10 * power) >= 1024)
        power++;
    struct short_text size;
    snprintf(size.text, sizeof size.text, "%.1f %ciB",
             (double)bytes / (double)(1ULL << (10 * power)), "KMGT"[power - 1]);
    return size;
}

struct short_text flag_text(const char *name)
{
    struct short_text flag;
    snprintf(flag.text, sizeof flag.text, "--%s", name);
    for (char *separator = flag.text; (separator = strchr(separator, '_'));)
        *separator = '-';
    return flag;
}

void print_text(FILE *to, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        fprintf(to, iscntrl(*byte) ? "\\x%02x" : "%c", *byte);
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

struct block {
    struct block *older;
    max_align_t bytes[];
};

static void *exit_if_null(void *memory)
{
    if (memory)
        return memory;
    fprintf(stderr, "pageboost: out of memory\n");
    exit(1);
}

void *allocate(struct arena *arena, size_t count, size_t size)
{
    const bool possible = count <= SIZE_MAX / 2 / size;
    struct block *block = exit_if_null(possible ? calloc(1, sizeof *block + count * size) : NULL);
    block->older = arena->newest;
    arena->newest = block;
    return block->bytes;
}

/* The capacity doubles, so an array needs to grow only when `count` is 0 or a power of two. */
void *grow_array(struct arena *arena, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = allocate(arena, 2 * count + 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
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
    return text->stream = exit_if_null(open_memstream(&text->bytes, &text->length));
}

const char *finish_text(struct text *text, struct arena *arena)
{
    const char *copy =
        format(arena, "%s", (char *)exit_if_null(fclose(text->stream) == 0 ? text->bytes : NULL));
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

void print_labels(FILE *stream, const pgb_data *data, const pgb_data_info *info)
{
    enum {
        MAX_NAMES = 8
    };
    if (info->targets > 1 && !*info->label)
        fprintf(stream, "%u columns", info->targets);
    for (size_t i = 0; i <= MAX_NAMES && pgb_data_label_name(data, i); i++) {
        fputs(i > 0 ? ", " : "", stream);
        print_text(stream, i < MAX_NAMES ? pgb_data_label_name(data, i) : "...");
    }
}
