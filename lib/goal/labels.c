/* Label checks. A page file keeps its extreme labels with their lines, so none needs a pass. */
#include "goal/labels.h"

#include "base/number.h"
#include "model/objective.h"

pgb_status pgb_check_objective(const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_objective_row *objective = &pgb_objectives[params->objective];
    if (params->num_class && objective->labels != PGB_CLASS)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--num-class has no meaning for %s; pass --objective multi:softprob",
                        objective->name);
    if (!isnan(params->base_score) &&
        !pgb_is_base_score(params->objective, (float)params->base_score))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "--base-score is a probability for %s; give one between 0 and 1",
                        objective->name);
    return PGB_OK;
}

static pgb_status refuse(const struct pgb_witness *witness, const char *why, pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_DATA, "%s: the label %s %s", witness->origin,
                    pgb_float_text(witness->label).text, why);
}

pgb_status pgb_check_labels(struct pgb_task task, const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const enum pgb_label_kind kind = pgb_objectives[task.objective].labels;
    if (kind == PGB_PROBABILITY && (labels->least.label < 0 || labels->greatest.label > 1))
        return refuse(labels->least.label < 0 ? &labels->least : &labels->greatest,
                      "is not from 0 to 1; write the two classes as 0 and 1, or choose another "
                      "--objective",
                      error);
    if (kind != PGB_CLASS)
        return PGB_OK;
    if (labels->least.label < 0 || labels->fraction.label != 0)
        return refuse(labels->least.label < 0 ? &labels->least : &labels->fraction,
                      "is not a class; number the classes 0, 1, 2 and so on", error);
    if (labels->greatest.label >= (float)task.outputs) {
        char why[128];
        snprintf(why, sizeof why,
                 "is beyond the last class, %u; number the classes from 0, or raise --num-class",
                 task.outputs - 1);
        return refuse(&labels->greatest, why, error);
    }
    return PGB_OK;
}

static float estimate_base_score(enum pgb_label_kind kind, const struct pgb_label_summary *labels)
{
    const float mean = (float)(labels->weighted_sum / labels->weight_sum);
    if (kind == PGB_PROBABILITY)
        return pgb_nearest_probability(mean);
    return kind == PGB_CLASS ? 0.5F : mean;
}

pgb_status pgb_choose_task(struct pgb_model *model, const struct pgb_params *params,
                           const struct pgb_pagefile *data, pgb_error *error)
{
    const struct pgb_label_summary *labels = &data->labels;
    const enum pgb_label_kind kind = pgb_objectives[params->objective].labels;
    const bool counting = kind == PGB_CLASS && !params->num_class;
    model->task = (struct pgb_task){.objective = params->objective,
                                    .outputs = (uint32_t)pgb_max(params->num_class, 1)};
    if (counting)
        model->task.outputs =
            (uint32_t)pgb_at_most(pgb_at_least(labels->greatest.label + 1, 2), PGB_MAX_OUTPUTS);
    PGB_TRY(pgb_check_labels(model->task, data, error));
    if (counting && labels->least.label > 0)
        return refuse(&labels->least,
                      "is the least, but classes count from 0; renumber them, or give --num-class "
                      "to keep the lower ones empty",
                      error);
    PGB_TRY(PGB_NEW(model->base_scores, model->task.outputs, error));
    for (uint32_t output = 0; output < model->task.outputs; output++)
        model->base_scores[output] = isnan(params->base_score) ? estimate_base_score(kind, labels)
                                                               : (float)params->base_score;
    return PGB_OK;
}
