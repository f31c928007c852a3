/* Checks the batches that a caller gives from memory. One thread checks every row, so each array
 * has its own tight loop. */
#include <float.h>
#include <math.h>

#include "ingest/cells.h"

/* The first invalid row found so far, and the reason. `reason` is NULL if there is none. */
struct fault {
    size_t row;
    const char *reason;
};

static pgb_status refuse_row(uint64_t row, const char *reason, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "row %" PRIu64 ": %s", row, reason);
}

pgb_status pgb_refuse_infinity(uint64_t row, uint32_t feature, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "row %" PRIu64 ", feature %u: the value is infinite; give a finite one, or NaN "
                    "if it is missing",
                    row, feature);
}

static pgb_status check_arrays(const struct pgb_columns *columns, const pgb_row_batch *rows,
                               pgb_error *error)
{
    const bool weighted = pgb_columns_have_weight(columns);
    if ((!rows->row_starts && !rows->values && !rows->features) || !rows->labels ||
        weighted != (rows->weights != NULL))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "a batch needs values, labels and %s weights",
                        weighted ? "also" : "no");
    if (rows->indices && !rows->row_starts)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "row_starts and indices go together; give both or neither");
    if (pgb_max(rows->labels_a_row, 1) != pgb_label_count(columns))
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "this batch has another number of labels for each row than the first, "
                        "which has %u; give every batch the same",
                        pgb_label_count(columns));
    if (pgb_columns_have_upper_label(columns) != (rows->upper_labels != NULL) ||
        pgb_columns_have_group(columns) != (rows->groups != NULL) ||
        (rows->base_margins ? rows->base_margins_a_row : 0) != columns->base_margin_count)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "this batch has other upper labels, groups or base margins than the first; "
                        "give every batch the same arrays");
    return PGB_OK;
}

pgb_status pgb_check_features(const pgb_row_batch *rows, uint32_t features, pgb_error *error)
{
    if (rows->features ? rows->values || rows->row_starts : rows->on_gpu)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "give a batch either values or features; one on a GPU needs features");
    for (uint32_t feature = 0; rows->features && feature < features; feature++)
        if (!rows->features[feature].values || rows->features[feature].type > PGB_BOOL)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "feature %u has no values or no known type; set both", feature);
    return PGB_OK;
}

static pgb_status check_sparse_row(const pgb_row_batch *rows, size_t row, uint32_t features,
                                   uint64_t number, pgb_error *error)
{
    const uint64_t first = rows->row_starts[row];
    const uint64_t end = rows->row_starts[row + 1];
    if (end < first || end > rows->row_starts[rows->rows])
        return refuse_row(
            number, "row_starts does not ascend; give one offset for each row, and then their end",
            error);
    for (uint64_t cell = first; cell < end; cell++) {
        if (rows->indices[cell] >= features)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "row %" PRIu64
                            ": an index is beyond the last feature: %u, of %u; count them from 0",
                            number, rows->indices[cell], features);
        if (cell > first && rows->indices[cell] <= rows->indices[cell - 1])
            return refuse_row(
                number, "the indices do not ascend; sort them, and give each feature once", error);
    }
    return PGB_OK;
}

pgb_status pgb_check_sparse_rows(const pgb_row_batch *rows, uint32_t features, uint64_t first_row,
                                 pgb_error *error)
{
    const bool has_cells = rows->row_starts[rows->rows] > rows->row_starts[0];
    if (has_cells && (!rows->indices || !rows->values))
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "row_starts needs indices and values; give both or neither of row_starts and indices");
    for (size_t row = 0; row < rows->rows; row++)
        PGB_TRY(check_sparse_row(rows, row, features, first_row + row, error));
    return PGB_OK;
}

/* Looks in the rows before `fault->row` for a value that is below `least` or not finite, and
 * records the first in `fault`. Each row has `width` values. Does nothing if `values` is NULL. */
static void require_finite(struct fault *fault, const float *values, size_t width, float least,
                           const char *reason)
{
    const size_t count = values ? fault->row * width : 0;
    unsigned wrong = 0; /* this loop vectorizes, because it does not stop early */
    for (size_t i = 0; i < count; i++)
        wrong |= !(values[i] >= least) | !(values[i] <= FLT_MAX);
    size_t first = 0;
    while (wrong && values[first] >= least && values[first] <= FLT_MAX)
        first++;
    if (wrong)
        *fault = (struct fault){first / width, reason};
}

static struct fault find_fault(const struct pgb_columns *columns, const pgb_row_batch *rows)
{
    const float *labels = rows->labels;
    const float classes = (float)columns->label.levels.count;
    struct fault fault = {.row = rows->rows};
    const size_t targets = pgb_label_count(columns);
    require_finite(&fault, labels, targets, -FLT_MAX,
                   "the label is not finite; correct it, or leave the row out");
    bool is_missing = false;
    for (size_t target = 0; fault.reason && target < targets; target++)
        is_missing |= isnan(labels[fault.row * targets + target]) != 0;
    /* The Python package can leave rows out before it pushes them. */
    if (is_missing && !rows->on_gpu && pgb_current_front_end() == PGB_FRONT_END_PYTHON)
        fault.reason = "the label is not finite; correct it, or leave the row out, as "
                       "skip_unlabelled does";
    require_finite(&fault, rows->weights, 1, 0,
                   "the weight is negative or not finite; correct it, or leave the row out");
    require_finite(&fault, rows->base_margins, columns->base_margin_count, -FLT_MAX,
                   "a base margin is not finite; correct it, or leave the row out");
    for (size_t row = 0; classes > 0 && row < fault.row; row++)
        if (labels[row] < 0 || labels[row] >= classes || labels[row] != truncf(labels[row]))
            fault = (struct fault){row, "the label is not a class of the training data; give its "
                                        "place among the sorted texts, from 0"};
    for (size_t row = 0; rows->upper_labels && row < fault.row; row++)
        if (!(rows->upper_labels[row] >= labels[row]))
            fault = (struct fault){
                row, "the upper label is NaN or below the label; for no bound, give infinity"};
    return fault;
}

pgb_status pgb_check_batch(const struct pgb_columns *columns, const pgb_row_batch *rows,
                           uint64_t first_row, pgb_error *error)
{
    PGB_TRY(check_arrays(columns, rows, error));
    PGB_TRY(pgb_check_features(rows, columns->feature_count, error));
    if (rows->row_starts)
        PGB_TRY(pgb_check_sparse_rows(rows, columns->feature_count, first_row, error));
    const struct fault fault = find_fault(columns, rows);
    return fault.reason ? refuse_row(first_row + fault.row, fault.reason, error) : PGB_OK;
}
