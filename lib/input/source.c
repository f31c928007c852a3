/* Goes through a source's files, and gives each to its format's reader. */
#include "base/output.h"
#include "input/arrow/arrow.h"
#include "input/files.h"
#include "input/libsvm/libsvm.h"
#include "input/npy/npy.h"
#include "input/parquet/parquet.h"
#include "pagefile/pagefile.h"

static const struct format {
    const char *name;
    bool (*recognises)(const struct pgb_bytes *bytes); /* NULL for text, which is what is left */
    pgb_read_fn *read;
    bool is_binary;
    bool reads_partitions;
} formats[] = {
    [PGB_INPUT_CSV] = {"CSV", NULL, pgb_read_csv, false, false},
    [PGB_INPUT_LIBSVM] = {"LIBSVM", pgb_is_libsvm, pgb_read_libsvm, false, false},
    [PGB_INPUT_NPY] = {"npy", pgb_is_npy, pgb_read_npy, true, false},
    [PGB_INPUT_PARQUET] = {"Parquet", pgb_is_parquet, pgb_read_parquet, true, true},
};

pgb_status pgb_source_check(const pgb_source *given, pgb_source *source, pgb_error *error)
{
    if (given->size < offsetof(pgb_source, arrow))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "set pgb_source.size to its sizeof");
    *source = (pgb_source){0};
    memcpy(source, given, pgb_min(given->size, sizeof *source));
    if ((source->path_count > 0) == (source->arrow != NULL))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "give the source either files or an Arrow stream");
    return PGB_OK;
}

pgb_status pgb_source_spare(const pgb_source *source, const char *output, pgb_error *error)
{
    struct pgb_files files = {0};
    pgb_status status = PGB_OK;
    for (size_t i = 0; output && status == PGB_OK && i < source->path_count; i++)
        status = pgb_files_find(&files, source->paths[i], error);
    for (size_t i = 0; status == PGB_OK && i < files.count; i++) {
        const char *path = files.items[i].path;
        status = pgb_output_spare(output, strcmp(path, "-") ? path : "/dev/stdin", error);
    }
    pgb_files_close(&files);
    return status;
}

const char *pgb_source_title(const pgb_source *source)
{
    return source->arrow ? "the Arrow stream" : pgb_source_name(source->paths[0]);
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
    /* A part of a LIBSVM table may have no entry to be known by. */
    return &formats[table->libsvm ? PGB_INPUT_LIBSVM : PGB_INPUT_CSV];
}

/* It shares its options with the training data, which may have had a use for them. */
static bool is_validation(const struct pgb_input *input)
{
    return input->like && input->labelled && !input->is_like_model && !input->params->text.like;
}

/* For a source that starts with a binary format. */
static pgb_status refuse_text_options(const struct pgb_input *input, const char *source,
                                      pgb_error *error)
{
    static const char *const names[] = {"delimiter", "decimal", "skip_lines", "comment"};
    for (size_t i = 0; !is_validation(input) && i < PGB_COUNT_OF(names); i++)
        if (pgb_params_given(input->params, names[i]))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "%s cannot take effect, because %s is not CSV; leave it out, and pack "
                            "any CSV that needs it apart",
                            pgb_option_text(names[i]).text, source);
    return PGB_OK;
}

static pgb_status read_bytes(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    const struct format *format = find_format(table, bytes);
    if (format->read == pgb_read_libsvm ? table->columns.features != NULL : table->libsvm != NULL)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is %s, unlike the files before it, and LIBSVM cannot share a table with "
            "another format; convert one to the other",
            bytes->name, format->name);
    struct pgb_partition partition;
    if (!format->reads_partitions &&
        pgb_next_partition(&(const char *){table->found_path}, &partition))
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s is %s, and only Parquet files gain a column from a folder's name, as "
            "'%.*s' here; to read the files without it, name them in place of the folder",
            bytes->name, format->name, (int)partition.key_length, partition.key);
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
    table->found_path = file->path + file->given_length;
    struct pgb_bytes bytes;
    pgb_status status = pgb_bytes_open(&bytes, table->input, file->path, error);
    if (status == PGB_OK)
        status = pgb_bytes_finish(&bytes, read_bytes(table, &bytes, error), error);
    pgb_bytes_close(&bytes);
    return status;
}

/* A shell's wildcard can name the partitions one by one, and so hide that they are a column. */
static void note_given_partition(const struct pgb_log *log, const struct pgb_listed_file *file)
{
    struct pgb_partition partition;
    if (pgb_next_partition(&(const char *){file->path}, &partition) &&
        partition.key < file->path + file->given_length)
        pgb_note(
            log,
            "'%.*s' in the path %s is not read as a column; for that, give the folder above it",
            (int)partition.key_length, partition.key, file->path);
}

static pgb_status read_files(struct pgb_table *table, const struct pgb_files *files,
                             pgb_error *error)
{
    const struct pgb_input *input = table->input;
    uint64_t rows = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (i == 0)
            note_given_partition(&input->params->log, &files->items[i]);
        PGB_TRY(read_file(table, &files->items[i], error));
        rows += table->file_rows;
        /* A lone file to learn from that has no rows is the caller's to refuse. */
        if (table->file_rows == 0 && (files->count > 1 || !input->labelled))
            pgb_note(&input->params->log, "%s has no rows", pgb_source_name(files->items[i].path));
    }
    return rows > 0 ? pgb_table_finish(table, error) : PGB_OK;
}

/* The table borrows the files' names for its messages, so they must outlast it. */
static pgb_status read_paths(struct pgb_table *table, const pgb_source *source,
                             struct pgb_files *files, pgb_error *error)
{
    for (size_t i = 0; i < source->path_count; i++)
        PGB_TRY(pgb_files_add(files, source->paths[i], error));
    return read_files(table, files, error);
}

static pgb_status read_stream(struct pgb_table *table, const pgb_source *source, pgb_error *error)
{
    if (table->input->params->format != PGB_INPUT_AUTO && !is_validation(table->input))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--format cannot take effect on an Arrow stream; leave it out");
    PGB_TRY(refuse_text_options(table->input, pgb_source_title(source), error));
    PGB_TRY(pgb_read_arrow(table, source->arrow, pgb_source_title(source), error));
    PGB_TRY(pgb_table_flush(table, error));
    return table->file_rows > 0 ? pgb_table_finish(table, error) : PGB_OK;
}

pgb_status pgb_read_source(const struct pgb_input *input, const pgb_source *source,
                           pgb_error *error)
{
    struct pgb_table table = {.input = input};
    struct pgb_files files = {0};
    const pgb_status status = source->arrow ? read_stream(&table, source, error)
                                            : read_paths(&table, source, &files, error);
    pgb_table_close(&table);
    pgb_files_close(&files);
    return status;
}
