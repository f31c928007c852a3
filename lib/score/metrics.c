/* Metrics, under XGBoost's names. */
#include "score/metrics.h"

#include "model/objective.h"

const struct pgb_metric_row pgb_metrics[PGB_METRIC_COUNT] = {
    [PGB_RMSE] = {"rmse", 1 << PGB_ANY_NUMBER | 1 << PGB_PROBABILITY, true},
    [PGB_MAE] = {"mae", 1 << PGB_ANY_NUMBER | 1 << PGB_PROBABILITY, false},
    [PGB_LOGLOSS] = {"logloss", 1 << PGB_PROBABILITY, false},
    [PGB_ERROR_RATE] = {"error", 1 << PGB_PROBABILITY, false},
    [PGB_MLOGLOSS] = {"mlogloss", 1 << PGB_CLASS, false},
    [PGB_MERROR] = {"merror", 1 << PGB_CLASS, false},
};

const char *pgb_metric_name(int metric)
{
    return metric < PGB_METRIC_COUNT ? pgb_metrics[metric].name : NULL;
}

bool pgb_parse_metrics(const char *text, struct pgb_metric_list *list)
{
    do {
        const size_t length = strcspn(text, ",");
        if (list->count == PGB_MAX_METRICS || length >= sizeof list->items->name)
            return false;
        struct pgb_metric_choice *choice = &list->items[list->count];
        memcpy(choice->name, text, length);
        while (strcmp(choice->name, pgb_metrics[choice->metric].name) != 0)
            if (++choice->metric == PGB_METRIC_COUNT)
                return false;
        for (unsigned i = 0; i < list->count; i++)
            if (strcmp(list->items[i].name, choice->name) == 0)
                return false;
        list->count++;
        text += length;
    } while (*text++);
    return true;
}

pgb_status pgb_settle_metrics(struct pgb_metric_list *list, enum pgb_objective objective,
                              pgb_error *error)
{
    const struct pgb_objective_row *row = &pgb_objectives[objective];
    if (list->count == 0)
        pgb_parse_metrics(row->default_metric, list);
    for (unsigned i = 0; i < list->count; i++)
        if (!(pgb_metrics[list->items[i].metric].label_kinds >> row->labels & 1))
            return PGB_FAIL(error, PGB_ERROR_USAGE, "the metric %s cannot score %s; try %s",
                            list->items[i].name, row->name, row->default_metric);
    return PGB_OK;
}
