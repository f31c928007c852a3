/* Lists the files of a source, detects each file's format and calls that format's reader. Also
 * checks a reader's memory against the host budget. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/output.h"
#include "input/libsvm/libsvm.h"
#include "input/partitions.h"
#include "pagefile/pagefile.h"

static bool is_folder(const char *path)
{
    struct stat info;
    return strcmp(path, "-") != 0 && stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Whether to skip a folder entry: hidden files, and the markers and checksums that Hadoop and Spark
 * write beside the data (_SUCCESS, _metadata, *.crc). */
static bool is_bookkeeping(const char *name)
{
    const char *extension = strrchr(name, '.');
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '=')) ||
           (extension && strcmp(extension, ".crc") == 0);
}

static pgb_status add_file(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error)
{
    PGB_TRY(
        pgb_grow(&files->items, &files->capacity, files->count + 1, sizeof *files->items, error));
    struct pgb_listed_file *file = &files->items[files->count++];
    *file = (struct pgb_listed_file){.given_length = given_length};
    return pgb_copy_text(&file->path, path, error);
}

static pgb_status add_path(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error);

/* The recursion into subfolders is bounded by the system's limit on path length. */
// NOLINTBEGIN(misc-no-recursion)
static pgb_status add_entry(struct pgb_files *files, const char *folder, const char *name,
                            size_t given_length, pgb_error *error)
{
    if (strcmp(name, "_delta_log") == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is a Delta Lake table, whose files may hold deleted rows; export it, "
                        "or give it as an Arrow stream",
                        folder);
    if (is_bookkeeping(name))
        return PGB_OK;
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name) < 0)
        return PGB_OUT_OF_MEMORY(error);
    const pgb_status status = add_path(files, path, given_length, error);
    free(path);
    return status;
}

static pgb_status add_path(struct pgb_files *files, const char *path, size_t given_length,
                           pgb_error *error)
{
    if (!is_folder(path))
        return add_file(files, path, given_length, error);
    /* Unlike alphasort, versionsort ignores the locale and puts part-2 before part-10. */
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0)
        return PGB_FAIL_SYSTEM(error, errno, "list", path);
    pgb_status status = PGB_OK;
    for (int i = 0; i < count; i++) {
        if (status == PGB_OK)
            status = add_entry(files, path, entries[i]->d_name, given_length, error);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}
// NOLINTEND(misc-no-recursion)

static int compare_paths(const void *one, const void *other)
{
    const struct pgb_listed_file *a = one;
    const struct pgb_listed_file *b = other;
    return strcmp(a->path, b->path);
}

/* Data files are sorted by the bytes of their paths, as PyArrow and Polars sort them, so that
 * predictions line up with the rows that those libraries read. Page files, which no other program
 * reads, keep the natural order of the directory walk. */
pgb_status pgb_files_find(struct pgb_files *files, const char *path, pgb_error *error)
{
    const size_t first = files->count;
    PGB_TRY(add_path(files, path, strlen(path), error));
    if (files->count - first < 2)
        return PGB_OK;
    bool is_packed = false;
    PGB_TRY(pgb_is_pagefile(files->items[first].path, &is_packed, error));
    if (!is_packed)
        qsort(files->items + first, files->count - first, sizeof *files->items, compare_paths);
    return PGB_OK;
}

pgb_status pgb_files_add(struct pgb_files *files, const char *path, pgb_error *error)
{
    const size_t before = files->count;
    PGB_TRY(pgb_files_find(files, path, error));
    if (files->count == before)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "the folder %s has no files to read (names that start with . or _ are skipped); "
            "check that the export finished",
            path);
    return PGB_OK;
}

pgb_status pgb_list_files(const char *path, pgb_file_fn *visit, void *context, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_files_add(&files, path, error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++)
        if (visit(context, files.items[i].path) != 0)
            status = PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the listing");
    pgb_files_close(&files);
    return status;
}

void pgb_files_close(struct pgb_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (struct pgb_files){0};
}

uint64_t pgb_input_spare_bytes(const struct pgb_input *input)
{
    const struct pgb_sink *sink = &input->sink;
    return sink->spare_bytes ? sink->spare_bytes(sink->context) : 0;
}

pgb_status pgb_input_make_room(const struct pgb_input *input, bool *has_more, pgb_error *error)
{
    const uint64_t before = pgb_input_spare_bytes(input);
    if (input->sink.make_room)
        PGB_TRY(input->sink.make_room(input->sink.context, error));
    *has_more = pgb_input_spare_bytes(input) > before;
    return PGB_OK;
}

pgb_status pgb_input_check_memory(const struct pgb_input *input, uint64_t bytes, const char *what,
                                  const char *name, pgb_error *error)
{
    for (bool has_more = true; has_more && bytes > pgb_input_spare_bytes(input);)
        PGB_TRY(pgb_input_make_room(input, &has_more, error));
    return bytes <= pgb_input_spare_bytes(input)
               ? PGB_OK
               : pgb_input_refuse_memory(input, bytes, what, name, error);
}

pgb_status pgb_input_refuse_memory(const struct pgb_input *input, uint64_t bytes, const char *what,
                                   const char *name, pgb_error *error)
{
    /* Suggest twice the sum, because the sink's own buffers may take half of a larger budget. */
    const uint64_t budget_bytes = pgb_params_host_budget(input->params);
    return PGB_FAIL(
        error, PGB_ERROR_MEMORY,
        "a host budget of %s has no room for %s of %s, which takes %s; give @{host_memory=%s}",
        pgb_size_text(budget_bytes).text, what, name, pgb_size_text(bytes).text,
        pgb_size_text(2 * (budget_bytes + bytes)).text);
}

static const struct format {
    const char *name;
    bool (*recognises)(const struct pgb_bytes *bytes); /* NULL for CSV, the fallback */
    pgb_read_fn *read;
    bool is_binary;
    bool reads_partitions;
} formats[] = {
    [PGB_INPUT_CSV] = {"CSV", NULL, pgb_read_csv, false, false},
    [PGB_INPUT_LIBSVM] = {"LIBSVM", pgb_is_libsvm, pgb_read_libsvm, false, false},
    [PGB_INPUT_NPY] = {"npy", pgb_is_npy, pgb_read_npy, true, false},
    [PGB_INPUT_PARQUET] = {"Parquet", pgb_is_parquet, pgb_read_parquet, true, true},
    [PGB_INPUT_ARROW] = {"Arrow IPC", pgb_is_arrow_ipc, pgb_read_arrow_ipc, true, true},
};

pgb_status pgb_source_check_part(const pgb_source *given, const struct pgb_team *comm,
                                 pgb_source *source, pgb_error *error)
{
    *source = (pgb_source){0};
    if (given && given->size < offsetof(pgb_source, arrow))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_source.size to its sizeof");
    if (given)
        memcpy(source, given, pgb_min(given->size, sizeof *source));
    if (source->arrow ? source->path_count > 0 : source->path_count == 0 && !comm)
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give the source either files or an Arrow stream");
    return PGB_OK;
}

pgb_status pgb_source_check(const pgb_source *given, pgb_source *source, pgb_error *error)
{
    return pgb_source_check_part(given, NULL, source, error);
}

pgb_status pgb_source_check_overwrite(const pgb_source *source, const char *output,
                                      pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = PGB_OK;
    for (size_t i = 0; output && status == PGB_OK && i < source->path_count; i++)
        status = pgb_files_find(&files, source->paths[i], error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++) {
        const char *path = files.items[i].path;
        status = pgb_check_not_overwriting(output, strcmp(path, "-") ? path : "/dev/stdin", error);
    }
    pgb_files_close(&files);
    return status;
}

const char *pgb_source_title(const pgb_source *source)
{
    if (source->path_count > 0)
        return pgb_source_name(source->paths[0]);
    /* Python passes every table as an Arrow stream, whatever the user gave it. */
    return pgb_current_front_end() == PGB_FRONT_END_PYTHON ? "the table" : "the Arrow stream";
}

static const struct format *find_format(const struct pgb_table *table,
                                        const struct pgb_bytes *bytes)
{
    const struct pgb_params *params = table->input->params;
    if (params->format != PGB_INPUT_AUTO)
        return &formats[params->format];
    for (size_t i = 0; i < PGB_COUNT_OF(formats); i++)
        if (formats[i].recognises && formats[i].recognises(bytes))
            return &formats[i];
    /* A later file of a LIBSVM table may have no index:value pair to be recognised by. */
    return &formats[table->libsvm ? PGB_INPUT_LIBSVM : PGB_INPUT_CSV];
}

/* Whether the input is a validation set. A validation set shares the training data's options, so an
 * option that does not apply to its format is not an error. */
static bool is_validation(const struct pgb_input *input)
{
    return input->like && input->labelled && !input->is_like_model && !input->params->text.like;
}

/* Fails if an option that only applies to CSV was given for the binary input `source`. */
static pgb_status refuse_text_options(const struct pgb_input *input, const char *source,
                                      pgb_error *error)
{
    static const char *const names[] = {"delimiter", "decimal", "skip_lines", "comment"};
    for (size_t i = 0; !is_validation(input) && i < PGB_COUNT_OF(names); i++)
        if (pgb_params_given(input->params, names[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{%s} cannot take effect, because %s is not CSV; leave it out, and "
                            "pack CSV files that need it separately",
                            names[i], source);
    return PGB_OK;
}

static pgb_status read_in_format(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    const struct format *format = find_format(table, bytes);
    if (format->read == pgb_read_libsvm ? table->columns.features != NULL : table->libsvm != NULL)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is %s, unlike the files before it, and LIBSVM cannot share a table with "
            "another format; convert one to the other",
            bytes->name, format->name);
    if (!format->reads_partitions)
        PGB_TRY(pgb_refuse_partitions(table, format->name, error));
    if (format->is_binary && !table->columns.features)
        PGB_TRY(refuse_text_options(table->input, bytes->name, error));
    PGB_TRY(format->read(table, bytes, error));
    return pgb_table_flush(table, error);
}

static pgb_status read_file(struct pgb_table *table, const struct pgb_listed_file *file,
                            pgb_error *error)
{
    bool is_packed = false;
    PGB_TRY(pgb_is_pagefile(file->path, &is_packed, error));
    if (is_packed)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "%s is a page file already; train on page files alone, or give the tables that it "
            "was packed from",
            file->path);
    pgb_binding_close(&table->binding);
    table->file_rows = 0;
    table->decoder_bytes = 0;
    struct pgb_bytes bytes;
    pgb_status status = pgb_bytes_open(&bytes, table->input, file->path, error);
    struct pgb_read_progress *progress = &table->progress;
    progress->bytes = &bytes;
    progress->expected_rows = 0;
    if (status == PGB_OK)
        status = pgb_bytes_finish(&bytes, read_in_format(table, &bytes, error), error);
    progress->bytes = NULL;
    progress->bytes_before += (uint64_t)bytes.stamp.bytes;
    progress->rows_before += table->file_rows;
    pgb_bytes_close(&bytes);
    return status;
}

/* Returns the size of all the files, or 0 if one of them is a pipe or a device. */
static uint64_t total_bytes(const struct pgb_files *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i].path;
        struct stat info;
        if (strcmp(path, "-") == 0 || stat(path, &info) != 0 || !S_ISREG(info.st_mode))
            return 0;
        bytes += (uint64_t)info.st_size;
    }
    return bytes;
}

static pgb_status read_files(struct pgb_table *table, const struct pgb_files *files,
                             pgb_error *error)
{
    const struct pgb_input *input = table->input;
    table->files = files;
    table->progress.source_bytes = total_bytes(files);
    for (size_t i = 0; i < files->count; i++) {
        table->file_number = i;
        const uint64_t unlabelled_before = table->unlabelled_rows;
        PGB_TRY(read_file(table, &files->items[i], error));
        if (i == 0 && !input->like)
            PGB_TRY(pgb_note_unused_key(table, error));
        /* A single training file without rows gets no note, because the caller refuses it. */
        if (table->file_rows == 0 && table->unlabelled_rows == unlabelled_before &&
            (files->count > 1 || files->divided || !input->labelled))
            pgb_note(&input->params->log, "%s has no rows", pgb_source_name(files->items[i].path));
    }
    return PGB_OK;
}

static pgb_status read_streams(struct pgb_table *table, const pgb_source *source, pgb_error *error)
{
    if (table->input->params->format != PGB_INPUT_AUTO && !is_validation(table->input))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{format} cannot take effect on an Arrow stream; leave it out");
    PGB_TRY(refuse_text_options(table->input, pgb_source_title(source), error));
    for (struct ArrowArrayStream *stream = source->arrow; stream;) {
        pgb_binding_close(&table->binding);
        PGB_TRY(pgb_read_arrow(table, stream, pgb_source_title(source), error));
        PGB_TRY(pgb_table_flush(table, error));
        stream = NULL;
        if (source->next_arrow && source->next_arrow(source->context, &stream) != 0)
            return PGB_FAIL(error, PGB_ERROR_CANCELLED, "the callback ended the reading");
    }
    return PGB_OK;
}

/* Waits for the head of a table whose rows are in several processes. */
static pgb_status await_head(struct pgb_table *table, bool has_source, pgb_error *error)
{
    struct pgb_head *head = table->input->head;
    PGB_TRY(pgb_head_receive(head, error));
    return has_source && head->kind == PGB_HEAD_PACKER ? pgb_refuse_mixed_sources(error)
                                                       : pgb_table_take_head(table, error);
}

/* A process without rows takes part too. If the others have packers, there is no table to finish.
 */
static pgb_status finish_with_team(struct pgb_table *table, pgb_error *error)
{
    const struct pgb_head *head = table->input->head;
    PGB_TRY(pgb_table_send_head(table, false, error));
    PGB_TRY(await_head(table, false, error));
    if (!head->is_final)
        return pgb_refuse_no_rows(error);
    return head->kind == PGB_HEAD_PACKER ? PGB_OK : pgb_table_finish(table, error);
}

static pgb_status finish_source(struct pgb_table *table, const pgb_source *source, pgb_error *error)
{
    const struct pgb_params *params = table->input->params;
    const bool has_rows = table->libsvm ? table->progress.rows_before > 0 : table->has_sent;
    const uint64_t count = table->unlabelled_rows;
    const char *others = source->path_count > 1 ? " and the others" : "";
    /* One of several processes may be left without rows. */
    if (count > 0 && !has_rows && !params->comm)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "no row of %s%s has a label, so @{skip_unlabelled} leaves none; check "
                        "@{label}",
                        pgb_source_title(source), others);
    if (count > 0)
        pgb_note(&params->log, "left out %" PRIu64 " row%s of %s%s without a label", count,
                 count == 1 ? "" : "s", pgb_source_title(source), others);
    if (table->input->head)
        return finish_with_team(table, error);
    return has_rows ? pgb_table_finish(table, error) : PGB_OK;
}

/* Opens only a regular file, because reading from a pipe would use up its bytes. */
static pgb_status check_rereadable(const struct pgb_params *params, const char *path,
                                   bool *is_rereadable, pgb_error *error)
{
    char start[4096];
    struct pgb_bytes bytes = {.start = start,
                              .start_length = pgb_min(pgb_regular_file_bytes(path), sizeof start)};
    *is_rereadable = false;
    if (bytes.start_length == 0)
        return PGB_OK;
    struct pgb_file file = {0};
    pgb_status status = pgb_file_open(&file, path, error);
    if (status == PGB_OK)
        status = pgb_file_read(&file, start, bytes.start_length, 0, error);
    pgb_file_close(&file);
    PGB_TRY(status);
    const bool is_automatic = params->format == PGB_INPUT_AUTO;
    const pgb_parquet_reader *given = &params->parquet_reader;
    if (pgb_is_npy(&bytes))
        *is_rereadable = is_automatic || params->format == PGB_INPUT_NPY;
    else if (pgb_is_arrow_ipc(&bytes))
        *is_rereadable = is_automatic || params->format == PGB_INPUT_ARROW;
    else if (pgb_is_parquet(&bytes) && (!given->open || given->locate))
        *is_rereadable = is_automatic || params->format == PGB_INPUT_PARQUET;
    return PGB_OK;
}

pgb_status pgb_files_can_be_reread(const struct pgb_params *params, const struct pgb_files *files,
                                   bool *can_be_reread, pgb_error *error)
{
    *can_be_reread = files->count > 0;
    for (size_t i = 0; *can_be_reread && i < files->count; i++)
        PGB_TRY(check_rereadable(params, files->items[i].path, can_be_reread, error));
    return PGB_OK;
}

pgb_status pgb_list_source(const pgb_source *source, struct pgb_files *files, pgb_error *error)
{
    for (size_t i = 0; i < source->path_count; i++)
        PGB_TRY(pgb_files_add(files, source->paths[i], error));
    return PGB_OK;
}

pgb_status pgb_read_listed(const struct pgb_input *input, const pgb_source *source,
                           const struct pgb_files *files, pgb_error *error)
{
    struct pgb_table table = {.input = input};
    pgb_status status =
        input->head ? await_head(&table, source->arrow || files->count > 0, error) : PGB_OK;
    if (status == PGB_OK)
        status =
            source->arrow ? read_streams(&table, source, error) : read_files(&table, files, error);
    if (status == PGB_OK && !input->is_repeat)
        status = finish_source(&table, source, error);
    pgb_table_close(&table);
    return status;
}

pgb_status pgb_read_source(const struct pgb_input *input, const pgb_source *source,
                           pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = pgb_list_source(source, &files, error);
    if (status == PGB_OK)
        status = pgb_read_listed(input, source, &files, error);
    pgb_files_close(&files);
    return status;
}
