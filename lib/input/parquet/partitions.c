/* Hive's folder names, in which %2F is a slash. */
#include "input/parquet/partitions.h"

#include "input/files.h"

static pgb_status unescape(char **text, const char *bytes, size_t length, pgb_error *error)
{
    PGB_TRY(pgb_set_text(text, bytes, length, error));
    char *end = *text;
    for (const char *next = *text; *next; next++) {
        if (*next == '%' && strspn(next + 1, "0123456789abcdefABCDEF") >= 2) {
            *end++ = (char)strtol((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 2;
        } else {
            *end++ = *next;
        }
    }
    *end = '\0';
    return PGB_OK;
}

static bool has_column(const struct ArrowSchema *schema, const char *name)
{
    for (int64_t column = 0; column < schema->n_children; column++)
        if (strcmp(schema->children[column]->name, name) == 0)
            return true;
    return false;
}

pgb_status pgb_partitions_list(struct pgb_partitions *partitions, const char *path,
                               const struct ArrowSchema *schema, pgb_error *error)
{
    for (struct pgb_partition folder; pgb_next_partition(&path, &folder);) {
        PGB_TRY(pgb_grow(&partitions->items, &partitions->capacity, partitions->count + 1,
                         sizeof *partitions->items, error));
        struct pgb_constant *item = &partitions->items[partitions->count++];
        *item = (struct pgb_constant){0};
        PGB_TRY(unescape(&item->name, folder.key, folder.key_length, error));
        if (has_column(schema, item->name)) {
            free(partitions->items[--partitions->count].name);
            continue;
        }
        PGB_TRY(unescape(&item->text, folder.value, folder.value_length, error));
        if (strcmp(item->text, "__HIVE_DEFAULT_PARTITION__") == 0)
            *item->text = '\0';
    }
    return PGB_OK;
}

void pgb_partitions_close(struct pgb_partitions *partitions)
{
    for (size_t i = 0; i < partitions->count; i++) {
        free(partitions->items[i].name);
        free(partitions->items[i].text);
    }
    free(partitions->items);
    *partitions = (struct pgb_partitions){0};
}
