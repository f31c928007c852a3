/* Checks that the options and the training data suit a LIBSVM file, and that LIBSVM's own options
 * are not given for other formats. */
#include "input/libsvm/libsvm.h"
#include "math/array.h"

static const struct {
    const char *name;
    const char *why;
} INAPPLICABLE_OPTIONS[] = {
    {"weight", "whose rows give a weight as label:weight"},
    {"group", "whose rows give their query as qid:ID"},
    {"label_upper_bound", "which has no place for one"},
    {"base_margin", "which has no place for one"},
    {"id", "which has no place for one"},
    {"categorical", "whose values are all numbers"},
    {"unseen_categories", "whose values are all numbers"},
    {"spelling", "whose values are all numbers"},
    {"drop", "whose entries are all features"},
    {"keep", "whose entries are all features"},
    {"header", "which has none"},
    {"skip_lines", "where a line to skip starts with #"},
    {"comment", "where a comment always starts with #"},
    {"delimiter", "where spaces or tabs separate the entries"},
    {"decimal", "whose numbers have a decimal point"},
};

static bool is_from_libsvm(const struct pgb_columns *like)
{
    return like && like->libsvm.is_libsvm;
}

/* Whether the training data already fixes what an absent entry means. */
static bool fixes_absent(const struct pgb_columns *like)
{
    return like && (like->libsvm.is_libsvm || like->absent_is_zero);
}

static bool repeats_absent(const struct pgb_params *params, const struct pgb_columns *like)
{
    return fixes_absent(like) && like->absent_is_zero == (params->absent == PGB_ABSENT_ZERO);
}

static pgb_status check_options(const struct pgb_params *params, const char *name, pgb_error *error)
{
    if (params->text.label && strcmp(params->text.label, "0") != 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{label} cannot take effect on %s: it is LIBSVM, whose rows start with "
                        "their label; leave the option out",
                        name);
    for (size_t i = 0; i < PGB_COUNT_OF(INAPPLICABLE_OPTIONS); i++)
        if (pgb_params_given(params, INAPPLICABLE_OPTIONS[i].name))
            return PGB_FAIL(
                error, PGB_ERROR_USAGE,
                "@{%s} cannot take effect on %s: it is LIBSVM, %s; leave the option out",
                INAPPLICABLE_OPTIONS[i].name, name, INAPPLICABLE_OPTIONS[i].why);
    return PGB_OK;
}

/* Names what LIBSVM cannot express in the training columns `like`, or returns NULL. */
static const char *find_inexpressible(const struct pgb_columns *like, bool labelled)
{
    if (pgb_features_have_levels(like))
        return "named categories";
    if (labelled && like->label.levels.count > 0)
        return "named classes";
    if (labelled && like->extra_label_count > 0)
        return "several labels";
    if (labelled && pgb_columns_have_upper_label(like))
        return "upper bounds";
    return like->base_margin_count > 0 ? "base margins" : NULL;
}

pgb_status pgb_check_libsvm_input(const struct pgb_input *input, const char *name, pgb_error *error)
{
    const struct pgb_params *params = input->params;
    const struct pgb_columns *like = input->like;
    /* A validation set is read with the options of the training table. */
    const bool has_training_options = like && input->labelled && !is_from_libsvm(like);
    if (!has_training_options)
        PGB_TRY(check_options(params, name, error));
    const char *beyond = like ? find_inexpressible(like, input->labelled) : NULL;
    if (beyond)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s is LIBSVM, which cannot hold the training data's %s; give a table with "
                        "the training data's columns",
                        name, beyond);
    if (pgb_params_given(params, "absent") && fixes_absent(like) && !repeats_absent(params, like))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{absent} cannot take effect, because the training data had @{absent=%s}; "
                        "leave the option out, or train again with it",
                        like->absent_is_zero ? "zero" : "missing");
    return PGB_OK;
}

uint32_t pgb_index_base(const struct pgb_params *params, const struct pgb_columns *like)
{
    return is_from_libsvm(like) && !pgb_params_given(params, "index_base")
               ? like->libsvm.index_base
               : (uint32_t)params->index_base;
}

const char *pgb_changed_libsvm_option(const struct pgb_params *params,
                                      const struct pgb_columns *like)
{
    if (pgb_params_given(params, "index_base") &&
        !(is_from_libsvm(like) && like->libsvm.index_base == params->index_base))
        return "@{index_base}";
    return pgb_params_given(params, "absent") && !repeats_absent(params, like) ? "@{absent}" : NULL;
}

pgb_status pgb_check_no_libsvm_options(const struct pgb_params *params,
                                       const struct pgb_columns *like, pgb_error *error)
{
    const char *option = pgb_changed_libsvm_option(params, like);
    if (option)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s cannot take effect on a table that is not LIBSVM text; leave it out",
                        option);
    return PGB_OK;
}

static bool has_zero(const struct pgb_batch *batch, uint32_t features)
{
    for (uint32_t feature = 0; batch->features && feature < features; feature++)
        for (size_t row = 0; row < batch->rows; row++)
            if (pgb_array_value(&batch->features[feature], row) == 0)
                return true;
    for (size_t cell = 0; !batch->features && cell < batch->rows * features; cell++)
        if (batch->values[cell] == 0)
            return true;
    return false;
}

bool pgb_note_zeros(const struct pgb_log *log, const struct pgb_columns *like,
                    const struct pgb_batch *batch)
{
    if (!is_from_libsvm(like) || like->absent_is_zero || batch->row_starts || !batch->lines ||
        !has_zero(batch, like->feature_count))
        return false;
    pgb_note(log,
             "%s has zeros, which are values, but the entries that the training data left out "
             "were missing; if they are the same, train with @{absent=zero}",
             batch->source);
    return true;
}
