/* Makes one table of the rows of LIBSVM files. */
#include "input/libsvm/libsvm.h"

#include <math.h>

#include "input/libsvm/rules.h"
#include "input/libsvm/state.h"
#include "input/libsvm/text.h"

/* The label, the weight and the query stand before the columns, and are all said to be at 0. */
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

static pgb_status check_parts(const struct pgb_libsvm *libsvm, const struct pgb_run *run,
                              pgb_error *error)
{
    for (size_t row = 0; row < run->rows; row++) {
        const unsigned odd = run->parts[row] ^ libsvm->parts;
        const unsigned part = odd & PGB_HAS_WEIGHT ? PGB_HAS_WEIGHT : odd;
        if (part)
            return PGB_REFUSE_LINE(
                error, libsvm, run->lines[row],
                "the row has %s %s, unlike the first; give every row the same parts",
                run->parts[row] & part ? "a" : "no",
                part == PGB_HAS_QUERY ? "qid" : "label:weight");
    }
    return PGB_OK;
}

static pgb_status find_groups(struct pgb_libsvm *libsvm, const struct pgb_run *run,
                              pgb_error *error)
{
    for (size_t row = 0; row < run->rows; row++) {
        libsvm->starts_group[row] = false;
        if (row > 0 && run->queries[row] == run->queries[row - 1])
            continue;
        struct pgb_short_text id;
        snprintf(id.text, sizeof id.text, "%" PRIu64, run->queries[row]);
        const struct pgb_record record = {.source = libsvm->dialect.source,
                                          .line = run->lines[row]};
        const struct pgb_spot spot = {
            .text = pgb_text_of(id.text), .record = &record, .cell = 1, .name = "qid"};
        PGB_TRY(pgb_add_group_id(&libsvm->group_ids, run->queries[row], &spot,
                                 libsvm->input->params, &libsvm->starts_group[row], error));
    }
    return PGB_OK;
}

/* Dates and times written as whole numbers lose their last digits in a float. */
static void note_rounding(struct pgb_libsvm *libsvm, const struct pgb_run *run)
{
    for (size_t row = 0; row < run->rows && !libsvm->noted_rounding; row++) {
        for (uint64_t entry = run->row_starts[row]; entry < run->row_starts[row + 1]; entry++)
            libsvm->noted_rounding |= fabsf(run->values[entry]) >= 0x1p24F;
        if (libsvm->noted_rounding)
            pgb_note(&libsvm->input->params->log,
                     "%s, line %" PRIu64
                     ": numbers beyond 16777216 are rounded to 32-bit floats, so "
                     "close values merge; to keep them apart, subtract an offset from the feature",
                     libsvm->dialect.source, run->lines[row]);
    }
}

struct pgb_batch pgb_libsvm_batch(struct pgb_libsvm *libsvm, struct pgb_run *run, size_t first,
                                  size_t rows)
{
    struct pgb_batch batch = {
        .rows = rows,
        .values = run->values,
        .labels = run->labels + first,
        .row_starts = run->row_starts + first,
        .indices = run->indices,
        .weights = run->weights + first,
        .starts_group = libsvm->starts_group + first,
        .lines = run->lines + first,
        .source = libsvm->dialect.source,
    };
    pgb_group_ids_describe(&libsvm->group_ids, &batch);
    return batch;
}

static pgb_status take_run(void *context, struct pgb_run *run, pgb_error *error)
{
    struct pgb_libsvm *libsvm = context;
    const struct pgb_input *input = libsvm->input;
    if (!libsvm->has_rows) {
        libsvm->has_rows = true;
        libsvm->parts = run->parts[0];
        if (input->like)
            PGB_TRY(pgb_libsvm_begin_like(libsvm, run->lines[0], error));
    }
    PGB_TRY(check_parts(libsvm, run, error));
    if (input->labelled && libsvm->parts & PGB_HAS_QUERY)
        PGB_TRY(find_groups(libsvm, run, error));
    libsvm->table->file_rows += run->rows;
    if (input->like)
        return pgb_libsvm_pass_on(libsvm, run, error);
    note_rounding(libsvm, run);
    const struct pgb_batch batch = pgb_libsvm_batch(libsvm, run, 0, run->rows);
    return pgb_stage_add(&libsvm->stage, &batch, input->params, error);
}

static pgb_status join_table(struct pgb_table *table, const char *name, pgb_error *error)
{
    const struct pgb_input *input = table->input;
    PGB_TRY(pgb_check_libsvm_input(input, name, error));
    PGB_TRY(PGB_NEW(table->libsvm, 1, error));
    struct pgb_libsvm *libsvm = table->libsvm;
    libsvm->table = table;
    libsvm->input = input;
    libsvm->dialect.index_base = pgb_index_base(input->params, input->like);
    libsvm->dialect.missing = &libsvm->missing;
    return pgb_missing_open(&libsvm->missing, input->params, input->like, error);
}

pgb_status pgb_read_libsvm(struct pgb_table *table, struct pgb_bytes *bytes, pgb_error *error)
{
    if (!table->libsvm)
        PGB_TRY(join_table(table, bytes->name, error));
    struct pgb_libsvm *libsvm = table->libsvm;
    libsvm->dialect.source = bytes->name;
    libsvm->unknown_entries = 0;
    PGB_TRY(pgb_read_runs(table->input, bytes, &libsvm->dialect, take_run, libsvm, error));
    if (libsvm->unknown_entries > 0)
        pgb_note(&table->input->params->log,
                 "%s: left out %" PRIu64 " entr%s whose index the training data did not have",
                 bytes->name, libsvm->unknown_entries, libsvm->unknown_entries == 1 ? "y" : "ies");
    return PGB_OK;
}

static void describe(const struct pgb_libsvm *libsvm)
{
    const struct pgb_params *params = libsvm->input->params;
    const struct pgb_libsvm_origin *origin = &libsvm->columns.libsvm;
    pgb_note(&params->log,
             "read as LIBSVM%s%s: indices %u to %u, counted from %u%s; an absent entry is %s",
             origin->weighted ? ", with label:weight" : "",
             libsvm->parts & PGB_HAS_QUERY ? ", with qid" : "", origin->least_index,
             libsvm->stage.greatest_column + origin->index_base, origin->index_base,
             origin->least_index > 0 && !pgb_params_given(params, "index_base")
                 ? " as XGBoost does (or give --index-base 1)"
                 : "",
             params->absent == PGB_ABSENT_ZERO ? "zero" : "missing");
}

static pgb_status replay(void *context, const struct pgb_batch *batch, uint32_t *indices,
                         pgb_error *error)
{
    const struct pgb_libsvm *libsvm = context;
    const struct pgb_sink *sink = &libsvm->input->sink;
    for (uint64_t i = 0; libsvm->columns.features && i < batch->row_starts[batch->rows]; i++)
        indices[i] = pgb_columns_inner_index(&libsvm->columns, indices[i]);
    struct pgb_batch described = *batch;
    pgb_group_ids_describe(&libsvm->group_ids, &described);
    return sink->take(sink->context, &described, error);
}

static pgb_status make_columns(struct pgb_libsvm *libsvm, pgb_error *error)
{
    struct pgb_columns *columns = &libsvm->columns;
    PGB_TRY(pgb_stage_number_features(&libsvm->stage, libsvm->input, libsvm->dialect.source,
                                      columns, error));
    columns->libsvm = (struct pgb_libsvm_origin){
        .is_libsvm = true,
        .weighted = libsvm->parts & PGB_HAS_WEIGHT,
        .index_base = libsvm->dialect.index_base,
        .least_index = libsvm->stage.least_column + libsvm->dialect.index_base,
    };
    return PGB_OK;
}

pgb_status pgb_libsvm_finish(struct pgb_libsvm *libsvm, pgb_error *error)
{
    PGB_TRY(pgb_group_ids_finish(&libsvm->group_ids, libsvm->input->params, error));
    if (libsvm->input->like)
        return PGB_OK;
    if (libsvm->stage.entries == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has labels and nothing to learn them from; give index:value entries",
                        libsvm->dialect.source);
    PGB_TRY(make_columns(libsvm, error));
    describe(libsvm);
    PGB_TRY(pgb_libsvm_begin_sink(libsvm, &libsvm->columns, error));
    /* Only gaps need the columns again. */
    if (!pgb_columns_have_gaps(&libsvm->columns))
        pgb_columns_close(&libsvm->columns);
    return pgb_stage_replay(&libsvm->stage, &libsvm->input->params->cancel, replay, libsvm, error);
}

void pgb_libsvm_free(struct pgb_libsvm *libsvm)
{
    if (!libsvm)
        return;
    pgb_missing_close(&libsvm->missing);
    pgb_group_ids_close(&libsvm->group_ids);
    pgb_file_close(&libsvm->stage.file);
    pgb_columns_close(&libsvm->columns);
    free(libsvm->dense);
    free(libsvm);
}
