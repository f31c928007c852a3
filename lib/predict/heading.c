/* The text in a CSV file of predictions: ids, and the names of its columns and of classes. */
#include "base/number.h"
#include "predict/predictor.h"

/* Tabs and semicolons part cells in some locales, and readers trim spaces. */
static bool needs_quotes(const char *text, size_t length)
{
    return length == 0 || strpbrk(text, ",;\"\t\r\n") || text[0] == ' ' || text[length - 1] == ' ';
}

static pgb_status put_quoted(struct pgb_output *output, const char *text, pgb_error *error)
{
    const size_t length = strlen(text);
    if (!needs_quotes(text, length))
        return pgb_output_put(output, text, length, error);
    PGB_TRY(pgb_output_put(output, "\"", 1, error));
    for (const char *quote = NULL; (quote = strchr(text, '"')); text = quote + 1) {
        PGB_TRY(pgb_output_put(output, text, (size_t)(quote - text), error));
        PGB_TRY(pgb_output_put(output, "\"\"", 2, error));
    }
    PGB_TRY(pgb_output_put(output, text, strlen(text), error));
    return pgb_output_put(output, "\"", 1, error);
}

pgb_status pgb_put_cell(struct pgb_output *output, const char *text, char end, uint64_t *escaped,
                        pgb_error *error)
{
    char *defused = NULL;
    if (pgb_is_active_formula(text) && asprintf(&defused, "'%s", text) < 0)
        return PGB_OUT_OF_MEMORY(error);
    *escaped += defused != NULL;
    const pgb_status status = put_quoted(output, defused ? defused : text, error);
    free(defused);
    return status == PGB_OK ? pgb_output_put(output, &end, 1, error) : status;
}

/* Its class's name or number, or its quantile. */
static void print_output(FILE *name, const struct pgb_model *model, size_t output)
{
    if (model->task.objective == PGB_QUANTILE_ERROR)
        fputs(pgb_float_text(model->task.quantiles[output]).text, name);
    else if (pgb_model_class_name(model, output))
        fputs(pgb_model_class_name(model, output), name);
    else
        fprintf(name, "%zu", output);
}

static const char *kind_of_output(const struct pgb_model *model)
{
    return model->task.objective == PGB_QUANTILE_ERROR ? "quantile_" : "class_";
}

static void name_value(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const bool margin = predictor->output == PGB_PREDICT_MARGIN;
    if (predictor->width == 1) {
        fputs(margin ? "margin" : "prediction", name);
        return;
    }
    fputs(margin ? "margin_" : kind_of_output(predictor->model), name);
    print_output(name, predictor->model, column);
}

static void name_label(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    fputs("label", name);
}

static void name_leaf(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    fprintf(name, "tree_%zu", predictor->first_tree + column);
}

/* Where each output has several columns, starts the name of one and returns its place there. */
static size_t name_part(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const size_t parts = predictor->width / predictor->forest.task.outputs;
    if (parts < predictor->width) {
        fputs(kind_of_output(predictor->model), name);
        print_output(name, predictor->model, column / parts);
        fputc(':', name);
    }
    return column % parts;
}

static void name_contribution(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const size_t feature = name_part(name, predictor, column);
    if (feature == pgb_model_features(predictor->model))
        fputs("bias", name);
    else if (pgb_model_feature_name(predictor->model, feature))
        fputs(pgb_model_feature_name(predictor->model, feature), name);
    else
        fprintf(name, "f%zu", feature);
}

static void name_statistic(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const size_t part = name_part(name, predictor, column);
    if (part < 2)
        fputs(part == 0 ? "mean" : "std", name);
    else
        fprintf(name, "quantile_%s", pgb_double_text(predictor->quantiles.items[part - 2]).text);
}

static pgb_status put_name(struct pgb_output *output, const struct pgb_predictor *predictor,
                           size_t column, uint64_t *escaped, pgb_error *error)
{
    static void (*const namers[])(FILE *, const struct pgb_predictor *, size_t) = {
        [PGB_PREDICT_VALUE] = name_value,       [PGB_PREDICT_MARGIN] = name_value,
        [PGB_PREDICT_LABEL] = name_label,       [PGB_PREDICT_LEAF] = name_leaf,
        [PGB_PREDICT_SHAP] = name_contribution, [PGB_PREDICT_DISTRIBUTION] = name_statistic,
    };
    char *text = NULL;
    size_t length = 0;
    FILE *name = open_memstream(&text, &length);
    if (!name)
        return PGB_OUT_OF_MEMORY(error);
    namers[predictor->output](name, predictor, column);
    const bool printed = !ferror(name);
    const pgb_status status =
        fclose(name) == 0 && printed && text
            ? pgb_put_cell(output, text, column + 1 < predictor->width ? ',' : '\n', escaped, error)
            : PGB_OUT_OF_MEMORY(error);
    free(text);
    return status;
}

pgb_status pgb_put_heading(struct pgb_output *output, const struct pgb_predictor *predictor,
                           uint64_t *escaped, pgb_error *error)
{
    for (size_t column = 0; column < predictor->width; column++)
        PGB_TRY(put_name(output, predictor, column, escaped, error));
    return PGB_OK;
}
