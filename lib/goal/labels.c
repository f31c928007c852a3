/* Label checks. A page file keeps its extreme labels with their lines, so none needs a pass. */
#include "goal/labels.h"

#include "base/number.h"
#include "model/objective.h"
#include "score/ranges.h"

static const enum pgb_label_range ranges[] = {
    [PGB_ANY_NUMBER] = PGB_RANGE_ANY,
    [PGB_ABOVE_MINUS_ONE] = PGB_RANGE_ABOVE_MINUS_ONE,
    [PGB_NOT_NEGATIVE] = PGB_RANGE_NOT_NEGATIVE,
    [PGB_POSITIVE] = PGB_RANGE_POSITIVE,
    [PGB_PROBABILITY] = PGB_RANGE_UNIT,
    [PGB_RELEVANCE] = PGB_RANGE_ANY, /* score/ranking.c knows what each loss can take */
    [PGB_TIME] = PGB_RANGE_POSITIVE,
};

const char *pgb_label_name(const struct pgb_pagefile *data, float label)
{
    const struct pgb_levels *names = &data->schema.columns.label.levels;
    return label >= 0 && label < (float)names->count ? names->texts[(uint32_t)label] : NULL;
}

struct pgb_citation pgb_cite_label(const struct pgb_pagefile *data, float label, const char *origin)
{
    const char *name = pgb_label_name(data, label);
    struct pgb_citation citation;
    if (name)
        snprintf(citation.text, sizeof citation.text, "the label '%.64s'", name);
    else
        snprintf(citation.text, sizeof citation.text, "%.320s%sthe label %s", origin ? origin : "",
                 origin ? ": " : "", pgb_float_text(label).text);
    return citation;
}

static pgb_status check_base_margins(const struct pgb_model *model, const struct pgb_pagefile *data,
                                     pgb_error *error)
{
    const uint32_t count = data->schema.columns.base_margin_count;
    if (count == model->task.outputs || (count == 0 && model->columns.base_margin_count == 0))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DATA,
                    "the rows have %u base margin%s each, and the model has %u output%s; give "
                    "--base-margin a column for each",
                    count, count == 1 ? "" : "s", model->task.outputs,
                    model->task.outputs == 1 ? "" : "s");
}

pgb_status pgb_check_labels(const struct pgb_model *model, const struct pgb_pagefile *data,
                            pgb_error *error)
{
    const struct pgb_objective_row *objective = &pgb_objectives[model->task.objective];
    const struct pgb_levels *levels = &data->schema.columns.label.levels;
    const bool bounded = data->schema.stride[PGB_SECTION_LABELS] == 2 * sizeof(float);
    if (!pgb_has_labels(data))
        return PGB_OK;
    PGB_TRY(check_base_margins(model, data, error));
    if (bounded && objective->labels != PGB_TIME)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "upper bounds on labels have no meaning for %s; leave --label-upper-bound "
                        "out, or pass --objective survival:aft",
                        objective->name);
    if (objective->classifies && data->schema.columns.label.holds_times)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "the labels are dates or durations, and so were read as numbers; to have "
                        "them as classes, name their column in --categorical");
    if (objective->classifies)
        return PGB_OK;
    if (levels->count > 0)
        return PGB_FAIL(
            error, PGB_ERROR_DATA,
            "%s names a class, and %s needs a number; correct it, or pass --objective %s",
            pgb_cite_label(data, data->labels.greatest.label, data->labels.greatest.origin).text,
            objective->name, levels->count > 2 ? "multi:softprob" : "binary:logistic");
    return pgb_check_range(&data->labels,
                           bounded ? PGB_RANGE_NOT_NEGATIVE : ranges[objective->labels],
                           objective->name, error);
}
