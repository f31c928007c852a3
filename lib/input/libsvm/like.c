/* Fits rows to the training data's features, and passes them on as they are read. */
#include "input/libsvm/state.h"

/* Of rows that are filled out with zeros. */
#define DENSE_BYTES (PGB_INPUT_BYTES / 4)

/* Training on a dense table left it open what an absent entry is. */
static pgb_status settle_absent(struct pgb_libsvm *libsvm, pgb_error *error)
{
    const struct pgb_params *params = libsvm->input->params;
    const uint32_t features = libsvm->input->like->feature_count;
    if (!pgb_params_given(params, "absent"))
        pgb_note(
            &params->log,
            "the entries that %s leaves out are missing; if they are zeros, give --absent zero",
            libsvm->dialect.source);
    if (params->absent != PGB_ABSENT_ZERO)
        return PGB_OK;
    libsvm->dense_rows = pgb_max(DENSE_BYTES / sizeof(float) / features, 1);
    return PGB_NEW(libsvm->dense, libsvm->dense_rows * features, error);
}

pgb_status pgb_libsvm_begin_like(struct pgb_libsvm *libsvm, uint64_t line, pgb_error *error)
{
    const struct pgb_input *input = libsvm->input;
    struct pgb_columns columns = *input->like; /* borrowed */
    const bool could_lack_label = !input->labelled && libsvm->parts & PGB_HAS_WEIGHT;
    if (could_lack_label && !columns.libsvm.weighted)
        return PGB_REFUSE_LINE(
            error, libsvm, line, "%s",
            "the row starts with an entry, or with a weight that training did not "
            "have; start each row with a plain label, for which any number will do");
    if (!columns.libsvm.is_libsvm && !columns.absent_is_zero)
        PGB_TRY(settle_absent(libsvm, error));
    if (!columns.libsvm.is_libsvm)
        columns.libsvm.least_index = columns.libsvm.index_base = libsvm->dialect.index_base;
    columns.libsvm.is_libsvm = true;
    return pgb_libsvm_begin_sink(libsvm, &columns, error);
}

/* A table's width is known, so an index beyond it is a mistake, and not a rare feature. */
static pgb_status refuse_column(const struct pgb_libsvm *libsvm, uint64_t line, uint32_t column,
                                pgb_error *error)
{
    const uint32_t base = libsvm->dialect.index_base;
    return PGB_REFUSE_LINE(
        error, libsvm, line, "index %u is past the training data's %u features; %s", column + base,
        libsvm->input->like->feature_count,
        base ? "leave it out" : "if this file counts from 1, give --index-base 1");
}

static void note_index_0(struct pgb_libsvm *libsvm, uint64_t line)
{
    const struct pgb_libsvm_origin *origin = &libsvm->input->like->libsvm;
    if (libsvm->noted_index_0 || libsvm->dialect.index_base > 0 || origin->index_base > 0 ||
        origin->least_index == 0)
        return;
    libsvm->noted_index_0 = true;
    pgb_note(&libsvm->input->params->log,
             "%s, line %" PRIu64 " has index 0, and the training data had none; if that counted "
             "from 1 and this counts from 0, train with --index-base 1 and read this with "
             "--index-base 0",
             libsvm->dialect.source, line);
}

/* Turns columns into `like`'s features, and leaves out those that it lacks. */
static pgb_status keep_known(struct pgb_libsvm *libsvm, struct pgb_run *run, pgb_error *error)
{
    const struct pgb_columns *like = libsvm->input->like;
    uint64_t kept = 0;
    for (uint64_t row = 0, entry = 0; row < run->rows; run->row_starts[++row] = kept) {
        for (; entry < run->row_starts[row + 1]; entry++) {
            const uint32_t feature = pgb_columns_inner_index(like, run->indices[entry]);
            if (run->indices[entry] == 0)
                note_index_0(libsvm, run->lines[row]);
            if (feature == PGB_NO_COLUMN && !like->libsvm.is_libsvm)
                return refuse_column(libsvm, run->lines[row], run->indices[entry], error);
            run->indices[kept] = feature;
            run->values[kept] = run->values[entry];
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

pgb_status pgb_libsvm_pass_on(struct pgb_libsvm *libsvm, struct pgb_run *run, pgb_error *error)
{
    const struct pgb_input *input = libsvm->input;
    const size_t step = libsvm->dense ? libsvm->dense_rows : run->rows;
    PGB_TRY(keep_known(libsvm, run, error));
    for (size_t first = 0; first < run->rows; first += step) {
        struct pgb_batch batch =
            pgb_libsvm_batch(libsvm, run, first, pgb_min(step, run->rows - first));
        if (libsvm->dense)
            fill_with_zeros(&batch, libsvm->dense, input->like->feature_count);
        PGB_TRY(input->sink.take(input->sink.context, &batch, error));
    }
    return PGB_OK;
}
