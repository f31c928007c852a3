/* Names the columns of predictions, so that none has the name of an id or of another column. */
#include "objective/objective.h"
#include "predict/writer.h"

/* Prints the name of one model output: its own, its alpha, or its label's or its class's. */
static void print_output(FILE *name, const struct pgb_model *model, size_t output)
{
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[model->objective.id];
    if (descriptor->output_names[0])
        fputs(descriptor->output_names[output], name);
    else if (descriptor->alpha_param)
        fputs(pgb_float_text(model->objective.quantiles[output]).text, name);
    else if (pgb_target_count(&model->objective) > 1 && pgb_model_label_name(model, output))
        fputs(pgb_model_label_name(model, output), name);
    else if (pgb_target_count(&model->objective) > 1)
        fprintf(name, "target_%zu", output);
    else if (pgb_model_class_name(model, output))
        fputs(pgb_model_class_name(model, output), name);
    else
        fprintf(name, "%zu", output);
}

/* Prints an output's label after its kind, such as "class_" or "quantile_". */
static void print_kind_and_output(FILE *name, const struct pgb_model *model, size_t output)
{
    if (pgb_objectives[model->objective.id].output_kind)
        fprintf(name, "%s_", pgb_objectives[model->objective.id].output_kind);
    print_output(name, model, output);
}

/* For predictions with several columns per output: prints the output's prefix, such as "class_a:",
 * unless there is only one output. Returns the index of `column` within its output. */
static size_t print_output_prefix(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const size_t parts = predictor->width / predictor->forest.objective.outputs;
    if (parts < predictor->width) {
        print_kind_and_output(name, predictor->model, column / parts);
        fputc(':', name);
    }
    return column % parts;
}

/* The number after the last feature stands for the SHAP bias. */
static void print_feature(FILE *name, const struct pgb_model *model, size_t feature)
{
    if (feature == pgb_model_features(model))
        fputs("bias", name);
    else if (pgb_model_feature_name(model, feature))
        fputs(pgb_model_feature_name(model, feature), name);
    else
        fprintf(name, "f%zu", feature);
}

/* Prints one of a pair of features, in brackets if its name could be misread there. */
static void print_partner(FILE *name, const struct pgb_model *model, size_t feature)
{
    const char *own = pgb_model_feature_name(model, feature);
    if (own && (strcmp(own, "bias") == 0 || strchr(own, '&')))
        fprintf(name, "(%s)", own);
    else
        print_feature(name, model, feature);
}

static void print_column_name(FILE *name, const struct pgb_predictor *predictor, size_t column)
{
    const struct pgb_model *model = predictor->model;
    const bool margin = predictor->output == PGB_PREDICT_MARGIN;
    if (predictor->output == PGB_PREDICT_LABEL) {
        fputs("label", name);
    } else if (predictor->output == PGB_PREDICT_LEAF) {
        fprintf(name, "tree_%zu", predictor->first_tree / predictor->tree_step + column);
    } else if (predictor->output == PGB_PREDICT_SHAP) {
        print_feature(name, model, print_output_prefix(name, predictor, column));
    } else if (predictor->output == PGB_PREDICT_INTERACTIONS) {
        const size_t cell = print_output_prefix(name, predictor, column);
        print_partner(name, model, cell / (pgb_model_features(model) + 1));
        fputs(" & ", name);
        print_partner(name, model, cell % (pgb_model_features(model) + 1));
    } else if (predictor->output == PGB_PREDICT_DISTRIBUTION) {
        const size_t part = print_output_prefix(name, predictor, column);
        if (part < 2)
            fputs(part == 0 ? "mean" : "std", name);
        else
            fprintf(name, "quantile_%s",
                    pgb_double_text(predictor->quantiles.items[part - 2]).text);
    } else if (predictor->width == 1) {
        fputs(margin ? "margin" : "prediction", name);
    } else if (margin) {
        fputs("margin_", name);
        print_output(name, model, column);
    } else {
        print_kind_and_output(name, model, column);
    }
}

/* Whether `name`, the usual name of `column`, is also that of an id or of the SHAP bias. */
static bool is_taken(const struct pgb_prediction_writer *writer, size_t column, const char *name)
{
    for (size_t id = 0; id < writer->id_count; id++)
        if (strcmp(writer->ids[id].name, name) == 0)
            return true;
    const struct pgb_model *model = writer->predictor->model;
    const char *feature = pgb_model_feature_name(model, column % (pgb_model_features(model) + 1));
    return writer->predictor->output == PGB_PREDICT_SHAP && feature && strcmp(feature, "bias") == 0;
}

/* Returns how many underscores follow `word` at the start of `name`, which may be NULL. */
static size_t underscores_after(const char *word, const char *name)
{
    return name && strncmp(name, word, strlen(word)) == 0 ? strspn(name + strlen(word), "_") : 0;
}

/* Prints "shap_" or "predicted_", with more underscores if an id or a feature starts like that. No
 * other column then has this prefix. */
static void print_unused_prefix(FILE *name, const struct pgb_prediction_writer *writer)
{
    const struct pgb_model *model = writer->predictor->model;
    const bool is_shap = pgb_explains(writer->predictor);
    const char *word = is_shap ? "shap" : "predicted";
    size_t most = 0;
    for (size_t id = 0; id < writer->id_count; id++)
        most = pgb_max(most, underscores_after(word, writer->ids[id].name));
    for (size_t feature = 0; is_shap && feature < pgb_model_features(model); feature++)
        most = pgb_max(most, underscores_after(word, pgb_model_feature_name(model, feature)));
    fputs(word, name);
    for (size_t i = 0; i <= most; i++)
        fputc('_', name);
}

static pgb_status format_name(const struct pgb_prediction_writer *writer, size_t column,
                              bool has_prefix, char **text, pgb_error *error)
{
    size_t length = 0;
    free(*text);
    *text = NULL;
    FILE *name = open_memstream(text, &length);
    if (!name)
        return PGB_OUT_OF_MEMORY(error);
    if (has_prefix)
        print_unused_prefix(name, writer);
    print_column_name(name, writer->predictor, column);
    const bool printed = !ferror(name);
    return fclose(name) == 0 && printed && *text ? PGB_OK : PGB_OUT_OF_MEMORY(error);
}

pgb_status pgb_name_prediction(const struct pgb_prediction_writer *writer, size_t column,
                               char **name, pgb_error *error)
{
    PGB_TRY(format_name(writer, column, false, name, error));
    if (!is_taken(writer, column, *name))
        return PGB_OK;
    const size_t usual_length = strlen(*name);
    PGB_TRY(format_name(writer, column, true, name, error));
    pgb_warn(&writer->params->log,
             "another column is called '%.64s', so these predictions are called '%.80s'",
             *name + strlen(*name) - usual_length, *name);
    return PGB_OK;
}
