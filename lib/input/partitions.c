/* Finds the KEY=VALUE folders in a file's path, and decides which of them become columns. */
#include "input/partitions.h"

/* Both texts point into a path, and may have percent escapes. */
struct partition {
    struct pgb_text key;
    struct pgb_text value;
};

/* Finds the first KEY=VALUE folder in `*path`, if there is one, and advances `*path` past it. */
static bool next_partition(const char **path, struct partition *partition)
{
    /* A folder before ".." may not hold the file. */
    for (const char *up = NULL; (up = strstr(*path, "/../"));)
        *path = up + strlen("/..");
    for (const char *end = NULL; (end = strchr(*path, '/'));) {
        const char *name = *path;
        const char *equals = memchr(name, '=', (size_t)(end - name));
        *path = end + 1;
        if (equals && equals > name) {
            *partition = (struct partition){{name, (size_t)(equals - name)},
                                            {equals + 1, (size_t)(end - equals - 1)}};
            return true;
        }
    }
    return false;
}

/* Returns the value of the deepest folder with this key. Its bytes are NULL if there is none. */
static struct pgb_text find_value(const char *path, struct pgb_text key)
{
    struct pgb_text value = {0};
    for (struct partition folder; next_partition(&path, &folder);)
        if (pgb_same_text(folder.key, key))
            value = folder.value;
    return value;
}

/* Copies part of a folder's name and decodes its percent escapes, such as %2F for a slash. */
static pgb_status unescape(char **text, struct pgb_text escaped, pgb_error *error)
{
    PGB_TRY(pgb_set_text(text, escaped.bytes, escaped.length, error));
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

static const struct pgb_listed_file *current_file(const struct pgb_table *table)
{
    return &table->files->items[table->file_number];
}

/* Whether all the files have the key, and some differ in its value. */
static bool varies(const struct pgb_files *files, struct partition partition)
{
    bool differs = false;
    for (size_t i = 0; i < files->count; i++) {
        const struct pgb_text value = find_value(files->items[i].path, partition.key);
        if (!value.bytes)
            return false;
        differs |= !pgb_same_text(value, partition.value);
    }
    return differs;
}

static bool has_name(const struct pgb_column *columns, uint32_t count, const char *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (columns[i].name && strcmp(columns[i].name, name) == 0)
            return true;
    return false;
}

static bool has_column(const struct pgb_columns *columns, const char *name)
{
    const struct pgb_column others[] = {columns->label, columns->weight, columns->upper_label,
                                        columns->group};
    return has_name(columns->features, columns->feature_count, name) ||
           has_name(columns->base_margins, columns->base_margin_count, name) ||
           has_name(columns->extra_labels, columns->extra_label_count, name) ||
           has_name(others, PGB_COUNT_OF(others), name);
}

/* Decides whether a folder of the current file, whose key is `name`, gives a column. */
static pgb_status gives_column(const struct pgb_table *table, struct partition folder,
                               const char *name, bool *gives, pgb_error *error)
{
    const struct pgb_listed_file *file = current_file(table);
    const struct pgb_columns *like = pgb_table_like(table);
    const struct pgb_files *files = table->files;
    *gives =
        folder.key.bytes >= file->path + file->given_length ||
        (like ? has_column(like, name) : varies(files->divided ? files->divided : files, folder));
    return *gives
               ? PGB_OK
               : pgb_options_name(&table->input->params->text, name, PGB_NO_COLUMN, gives, error);
}

pgb_status pgb_list_partitions(struct pgb_arrow *arrow, const struct pgb_table *table,
                               pgb_error *error)
{
    size_t capacity = 0;
    const char *rest = current_file(table)->path;
    for (struct partition folder; next_partition(&rest, &folder);) {
        PGB_TRY(pgb_grow(&arrow->constants, &capacity, arrow->constant_count + 1,
                         sizeof *arrow->constants, error));
        struct pgb_constant *item = &arrow->constants[arrow->constant_count++];
        *item = (struct pgb_constant){0};
        PGB_TRY(unescape(&item->name, folder.key, error));
        bool gives = false;
        if (!pgb_has_field(&arrow->schema, item->name) && !find_value(rest, folder.key).bytes)
            PGB_TRY(gives_column(table, folder, item->name, &gives, error));
        if (!gives) {
            free(arrow->constants[--arrow->constant_count].name);
            continue;
        }
        PGB_TRY(unescape(&item->text, folder.value, error));
        if (strcmp(item->text, "__HIVE_DEFAULT_PARTITION__") == 0)
            *item->text = '\0';
    }
    return PGB_OK;
}

pgb_status pgb_refuse_partitions(const struct pgb_table *table, const char *format,
                                 pgb_error *error)
{
    const struct pgb_listed_file *file = current_file(table);
    struct partition folder;
    if (!next_partition(&(const char *){file->path + file->given_length}, &folder))
        return PGB_OK;
    return PGB_FAIL(
        error, PGB_ERROR_DATA,
        "%s is %s, and only Parquet and Arrow files gain a column from a folder's name, as "
        "'%.*s' here; to read the files without it, name them in place of the folder",
        file->path, format, (int)folder.key.length, folder.key.bytes);
}

pgb_status pgb_note_unused_key(const struct pgb_table *table, pgb_error *error)
{
    const struct pgb_binding *binding = &table->binding;
    const char *rest = current_file(table)->path;
    bool is_used = true;
    struct partition folder;
    while (is_used && next_partition(&rest, &folder)) {
        char *name = NULL;
        PGB_TRY(unescape(&name, folder.key, error));
        is_used = false;
        for (uint32_t cell = 0; binding->names && cell < binding->width; cell++)
            is_used |= strcmp(binding->names[cell], name) == 0;
        free(name);
    }
    if (!is_used)
        pgb_note(
            &table->input->params->log,
            "'%.*s' in the path %s is not read as a column; for that, give the folder above it",
            (int)folder.key.length, folder.key.bytes, current_file(table)->path);
    return PGB_OK;
}
