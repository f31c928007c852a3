/* Makes one table from the rows of LIBSVM files. Rows that must match the training data's features
 * are passed on as they are read; other rows are spooled until the last file ends. */
#include <math.h>

#include "input/libsvm/libsvm.h"
#include "input/libsvm/reader.h"

/* The size of the buffer in which sparse rows are expanded with zeros. */
#define DENSE_BYTES (PGB_INPUT_BYTES / 4)

/* LIBSVM numbers only its features, so the label, weight and query all get position 0. */
pgb_status pgb_libsvm_begin_sink(const struct pgb_libsvm *libsvm, struct pgb_columns *columns,
                                 pgb_error *error)
{
    const struct pgb_sink *sink = &libsvm->input->sink;
    columns->label = (struct pgb_column){.position = 0};
    columns->weight =
        (struct pgb_column){.position = libsvm->parts & PGB_HAS_WEIGHT ? 0 : PGB_NO_COLUMN};
    columns->group =
        (struct pgb_column){.position = libsvm->parts & PGB_HAS_QUERY ? 0 : PGB_NO_COLUMN};
    return sink->begin ? sink->begin(sink->context, columns, error) : PGB_OK;
}

/* Refuses a row that differs from the table's first row in having a weight or a qid. */
static pgb_status check_parts(const struct pgb_libsvm *libsvm, const struct pgb_libsvm_rows *rows,
                              pgb_error *error)
{
    for (size_t row = 0; row < rows->count; row++) {
        const unsigned odd = rows->parts[row] ^ libsvm->parts;
        const unsigned part = odd & PGB_HAS_WEIGHT ? PGB_HAS_WEIGHT : odd;
        if (part)
            return PGB_REFUSE_LINE(
                error, &libsvm->dialect, rows->lines[row],
                "the row has %s %s, unlike the first; give every row the same parts",
                rows->parts[row] & part ? "a" : "no",
                part == PGB_HAS_QUERY ? "qid" : "label:weight");
    }
    return PGB_OK;
}

/* Sets `starts_group` for each row, and records the query ids to check that none comes back. */
static pgb_status find_groups(struct pgb_libsvm *libsvm, const struct pgb_libsvm_rows *rows,
                              pgb_error *error)
{
    for (size_t row = 0; row < rows->count; row++) {
        libsvm->starts_group[row] = false;
        if (row > 0 && rows->queries[row] == rows->queries[row - 1])
            continue;
        struct pgb_short_text id;
        snprintf(id.text, sizeof id.text, "%" PRIu64, rows->queries[row]);
        const struct pgb_record record = {.source = libsvm->dialect.source,
                                          .line = rows->lines[row]};
        const struct pgb_cell_ref ref = {
            .text = pgb_text_of(id.text), .record = &record, .cell = 1, .name = "qid"};
        PGB_TRY(pgb_add_group_id(&libsvm->group_ids, rows->queries[row], &ref,
                                 libsvm->input->params, &libsvm->starts_group[row], error));
    }
    return PGB_OK;
}

/* Warns once about a value of 2^24 or more. Such integers, often dates or times, lose their last
 * digits in a float. */
static void note_rounding(struct pgb_libsvm *libsvm, const struct pgb_libsvm_rows *rows)
{
    for (size_t row = 0; row < rows->count && !libsvm->noted_rounding; row++) {
        for (uint64_t entry = rows->row_starts[row]; entry < rows->row_starts[row + 1]; entry++)
            libsvm->noted_rounding |= fabsf(rows->values[entry]) >= 0x1p24F;
        if (libsvm->noted_rounding)
            pgb_note(&libsvm->input->params->log,
                     "%s, line %" PRIu64
                     ": numbers beyond 16777216 are rounded to 32-bit floats, so "
                     "close values merge; to keep them apart, subtract an offset from the feature",
                     libsvm->dialect.source, rows->lines[row]);
    }
}

/* Applies the `absent` option when the training data was a dense table, which does not fix what an
 * absent entry means. */
static pgb_status apply_absent_option(struct pgb_libsvm *libsvm, pgb_error *error)
{
    const struct pgb_params *params = libsvm->input->params;
    const uint32_t features = libsvm->input->like->feature_count;
    if (!pgb_params_given(params, "absent"))
        pgb_note(
            &params->log,
            "the entries that %s leaves out are missing; if they are zeros, give @{absent=zero}",
            libsvm->dialect.source);
    if (params->absent != PGB_ABSENT_ZERO)
        return PGB_OK;
    libsvm->dense_rows = pgb_max(DENSE_BYTES / sizeof(float) / features, 1);
    return PGB_NEW(libsvm->dense, libsvm->dense_rows * features, error);
}

/* Starts the sink with the training data's columns. `line` is the first row's line number. */
static pgb_status begin_with_known_features(struct pgb_libsvm *libsvm, uint64_t line,
                                            pgb_error *error)
{
    const struct pgb_input *input = libsvm->input;
    struct pgb_columns columns = *input->like; /* a shallow copy, which must not be closed */
    const bool could_lack_label = !input->labelled && libsvm->parts & PGB_HAS_WEIGHT;
    if (could_lack_label && !columns.libsvm.weighted)
        return PGB_REFUSE_LINE(
            error, &libsvm->dialect, line, "%s",
            "the row starts with an entry, or with a weight that training did not "
            "have; start each row with a plain label, for which any number will do");
    if (!columns.libsvm.is_libsvm && !columns.absent_is_zero)
        PGB_TRY(apply_absent_option(libsvm, error));
    if (!columns.libsvm.is_libsvm)
        columns.libsvm.least_index = columns.libsvm.index_base = libsvm->dialect.index_base;
    columns.libsvm.is_libsvm = true;
    return pgb_libsvm_begin_sink(libsvm, &columns, error);
}

/* Refuses an index beyond a dense training table. That table's width is known, so the index is a
 * mistake and not a rare feature. */
static pgb_status refuse_column(const struct pgb_libsvm *libsvm, uint64_t line, uint32_t column,
                                pgb_error *error)
{
    const uint32_t base = libsvm->dialect.index_base;
    return PGB_REFUSE_LINE(
        error, &libsvm->dialect, line, "index %u is past the training data's %u features; %s",
        column + base, libsvm->input->like->feature_count,
        base ? "leave it out" : "if this file counts from 1, give @{index_base=1}");
}

/* Warns once about index 0 when the training data had none, which suggests that the two files count
 * from different bases. */
static void note_index_0(struct pgb_libsvm *libsvm, uint64_t line)
{
    const struct pgb_libsvm_origin *origin = &libsvm->input->like->libsvm;
    if (libsvm->noted_index_0 || libsvm->dialect.index_base > 0 || origin->index_base > 0 ||
        origin->least_index == 0)
        return;
    libsvm->noted_index_0 = true;
    pgb_note(&libsvm->input->params->log,
             "%s, line %" PRIu64
             " has index 0, and the training data had none; if that counted from 1 and this counts "
             "from 0, train with @{index_base=1} and read this with @{index_base=0}",
             libsvm->dialect.source, line);
}

/* Replaces the rows' column indices with the training data's feature numbers, in place, and drops
 * the entries of unknown columns. */
static pgb_status map_to_known_features(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                                        pgb_error *error)
{
    const struct pgb_columns *like = libsvm->input->like;
    uint64_t kept = 0;
    for (uint64_t row = 0, entry = 0; row < rows->count; rows->row_starts[++row] = kept) {
        for (; entry < rows->row_starts[row + 1]; entry++) {
            const uint32_t feature = pgb_columns_inner_index(like, rows->indices[entry]);
            if (rows->indices[entry] == 0)
                note_index_0(libsvm, rows->lines[row]);
            if (feature == PGB_NO_COLUMN && !like->libsvm.is_libsvm)
                return refuse_column(libsvm, rows->lines[row], rows->indices[entry], error);
            rows->indices[kept] = feature;
            rows->values[kept] = rows->values[entry];
            kept += feature != PGB_NO_COLUMN;
            libsvm->unknown_entries += feature == PGB_NO_COLUMN;
        }
    }
    return PGB_OK;
}

static void fill_with_zeros(struct pgb_batch *batch, float *dense, size_t features)
{
    memset(dense, 0, batch->rows * features * sizeof *dense);
    for (size_t row = 0; row < batch->rows; row++)
        for (uint64_t i = batch->row_starts[row]; i < batch->row_starts[row + 1]; i++)
            dense[row * features + batch->indices[i]] = batch->values[i];
    batch->values = dense;
    batch->row_starts = NULL;
    batch->indices = NULL;
}

static pgb_status pass_rows_to_sink(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                                    pgb_error *error)
{
    const struct pgb_input *input = libsvm->input;
    const size_t step = libsvm->dense ? libsvm->dense_rows : rows->count;
    PGB_TRY(map_to_known_features(libsvm, rows, error));
    for (size_t first = 0; first < rows->count; first += step) {
        struct pgb_batch batch = {
            .rows = pgb_min(step, rows->count - first),
            .values = rows->values,
            .labels = rows->labels + first,
            .row_starts = rows->row_starts + first,
            .indices = rows->indices,
            .weights = rows->weights + first,
            .starts_group = libsvm->starts_group + first,
            .lines = rows->lines + first,
            .source = libsvm->dialect.source,
            .fraction_read = pgb_table_fraction_read(libsvm->table),
        };
        pgb_group_ids_copy_to_batch(&libsvm->group_ids, &batch);
        if (libsvm->dense)
            fill_with_zeros(&batch, libsvm->dense, input->like->feature_count);
        PGB_TRY(input->sink.take(input->sink.context, &batch, error));
    }
    return PGB_OK;
}

pgb_status pgb_libsvm_add_rows(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                               pgb_error *error)
{
    const struct pgb_input *input = libsvm->input;
    if (!libsvm->has_rows) {
        libsvm->has_rows = true;
        libsvm->parts = rows->parts[0];
        if (input->like)
            PGB_TRY(begin_with_known_features(libsvm, rows->lines[0], error));
    }
    PGB_TRY(check_parts(libsvm, rows, error));
    if (input->labelled && libsvm->parts & PGB_HAS_QUERY)
        PGB_TRY(find_groups(libsvm, rows, error));
    libsvm->table->file_rows += rows->count;
    if (input->like)
        return pass_rows_to_sink(libsvm, rows, error);
    note_rounding(libsvm, rows);
    return pgb_libsvm_spool_rows(libsvm, rows, error);
}

pgb_status pgb_libsvm_open(struct pgb_table *table, const char *name, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_check_libsvm_input(input, name, error));
    PGB_TRY(PGB_NEW(table->libsvm, 1, error));
    struct pgb_libsvm *libsvm = table->libsvm;
    libsvm->table = table;
    libsvm->input = input;
    libsvm->dialect.source = name;
    libsvm->dialect.index_base = pgb_index_base(input->params, input->like);
    libsvm->dialect.needs_labels = input->labelled;
    libsvm->dialect.skips_unlabelled = pgb_input_skips_unlabelled(input);
    return pgb_missing_open(&libsvm->dialect.missing, input->params, input->like, error);
}

pgb_status pgb_read_libsvm(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    if (!table->libsvm)
        PGB_TRY(pgb_libsvm_open(table, bytes->name, error));
    PGB_TRY(pgb_table_send_head(table, true, error));
    struct pgb_libsvm *libsvm = table->libsvm;
    libsvm->dialect.source = bytes->name;
    libsvm->unknown_entries = 0;
    PGB_TRY(pgb_libsvm_parse_file(libsvm, bytes, error));
    if (libsvm->unknown_entries > 0)
        pgb_note(&table->input->params->log,
                 "%s: left out %" PRIu64 " entr%s whose index the training data did not have",
                 bytes->name, libsvm->unknown_entries, libsvm->unknown_entries == 1 ? "y" : "ies");
    return PGB_OK;
}

/* Collective. Checks that all processes' rows have the same parts. One without rows takes theirs.
 */
static pgb_status share_parts(struct pgb_libsvm *libsvm, struct pgb_team *comm, pgb_error *error)
{
    uint64_t has_parts[(PGB_HAS_WEIGHT | PGB_HAS_QUERY) + 1] = {0};
    has_parts[libsvm->parts] = libsvm->has_rows;
    PGB_TRY(pgb_allreduce_max(comm, has_parts, PGB_COUNT_OF(has_parts), error));
    uint64_t kinds = 0;
    for (size_t parts = 0; parts < PGB_COUNT_OF(has_parts); parts++) {
        kinds += has_parts[parts];
        libsvm->parts = has_parts[parts] ? (uint8_t)parts : libsvm->parts;
    }
    if (kinds == 0)
        return pgb_refuse_no_rows(error);
    if (kinds > 1)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "only some of the files have a qid, or label:weight; give every row the "
                        "same parts");
    return libsvm->input->like && !libsvm->has_rows ? begin_with_known_features(libsvm, 0, error)
                                                    : PGB_OK;
}

pgb_status pgb_libsvm_finish(struct pgb_libsvm *libsvm, pgb_error *error)
{
    struct pgb_team *comm = pgb_head_team(libsvm->input->head);
    if (comm)
        PGB_TRY(share_parts(libsvm, comm, error));
    PGB_TRY(pgb_group_ids_finish(&libsvm->group_ids, libsvm->parts & PGB_HAS_QUERY ? comm : NULL,
                                 libsvm->input->params, error));
    return libsvm->input->like ? PGB_OK : pgb_libsvm_flush_spool(libsvm, error);
}

void pgb_libsvm_free(struct pgb_libsvm *libsvm)
{
    if (!libsvm)
        return;
    pgb_missing_close(&libsvm->dialect.missing);
    pgb_group_ids_close(&libsvm->group_ids);
    pgb_file_close(&libsvm->spool.file);
    pgb_columns_close(&libsvm->columns);
    free(libsvm->dense);
    free(libsvm);
}
