/* Decides how many targets a model has, and checks that data sets have a label for each. */
#include "objective/private.h"

static bool is_named(const struct pgb_column *column, const char *name)
{
    return column->name && strcmp(column->name, name) == 0;
}

pgb_status pgb_check_same_targets(const struct pgb_columns *known, const struct pgb_pagefile *data,
                                  pgb_error *error)
{
    const struct pgb_columns *given = &data->schema.columns;
    const uint32_t count = pgb_label_count(known);
    if (pgb_label_count(given) != count)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the model has %u target%s, and the rows have %u label%s each; give "
                        "@{label} a column for each target",
                        count, count == 1 ? "" : "s", pgb_label_count(given),
                        pgb_label_count(given) == 1 ? "" : "s");
    for (uint32_t target = 0; target < count; target++) {
        const char *name = pgb_label_column(given, target)->name;
        const char *own = pgb_label_column(known, target)->name;
        for (uint32_t other = 0; name && own && strcmp(name, own) != 0 && other < count; other++)
            if (is_named(pgb_label_column(known, other), name))
                return PGB_FAIL(error, PGB_ERROR_DATA,
                                "'%.200s' is label %u of the rows, and label %u of the model; give "
                                "@{label} the columns in the model's order",
                                name, target + 1, other + 1);
    }
    return PGB_OK;
}

pgb_status pgb_targets_choose(const struct pgb_objective_state *state,
                              const struct pgb_pagefile *data,
                              const struct pgb_model_parts *initial, pgb_error *error)
{
    struct pgb_objective *objective = state->model.objective;
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective->id];
    const uint32_t targets = pgb_label_count(&data->schema.columns);
    if (initial)
        PGB_TRY(pgb_check_same_targets(initial->columns, data, error));
    if (targets == 1)
        return PGB_OK;
    if (!pgb_takes_targets(objective->id))
        return PGB_FAIL(error, PGB_ERROR_USAGE, "%s learns one label, and the rows have %u; %s",
                        descriptor->name, targets,
                        descriptor->classifies
                            ? "give one, or for labels of 0 and 1 pass @{objective=binary:logistic}"
                            : "train a model for each");
    if (descriptor->gradients == PGB_GRADIENTS_SMOOTHED && !state->custom &&
        targets >= PGB_MAX_STATISTICS)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "%s learns at most %d targets, and the rows have %u; divide them among "
                        "several models, or pass @{objective=reg:pseudohubererror}",
                        descriptor->name, PGB_MAX_STATISTICS - 1, targets);
    objective->outputs = targets;
    return PGB_OK;
}
