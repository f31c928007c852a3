/* Loads a model from XGBoost's JSON or UBJSON: runs the parser, and then validates and applies the
 * model-wide settings that it collected. */
#include <errno.h>
#include <inttypes.h>

#include "model/loader.h"
#include "objective/objective.h"

static pgb_status check_version_and_booster(const struct pgb_loader *loader)
{
    const char *version = loader->settings[PGB_SETTING_VERSION];
    const char *booster = loader->settings[PGB_SETTING_BOOSTER];
    if (version && pgb_count_in(version) != PGB_MODEL_VERSION)
        return PGB_FAIL(loader->error, PGB_ERROR_DATA,
                        "%s has model format %.20s, and this pageboost reads %d; upgrade it",
                        loader->source, version, PGB_MODEL_VERSION);
    if (!booster || loader->model->objective.id == PGB_OBJECTIVE_COUNT)
        return PGB_REFUSE_MODEL(loader, "it names no booster or no objective");
    if (strcmp(booster, "gbtree") != 0 && strcmp(booster, "dart") != 0)
        return PGB_UNUSABLE(loader,
                            "its booster is %.20s, and only trees can be run; train it with "
                            "booster=gbtree, or predict with XGBoost",
                            booster);
    return PGB_OK;
}

static pgb_status read_outputs(const struct pgb_loader *loader)
{
    struct pgb_objective *objective = &loader->model->objective;
    const uint64_t targets = pgb_count_in(loader->settings[PGB_SETTING_NUM_TARGET]);
    const uint64_t classes = pgb_count_in(loader->settings[PGB_SETTING_NUM_CLASS]);
    const struct pgb_objective_descriptor *descriptor = &pgb_objectives[objective->id];
    const bool by_class = descriptor->labels == PGB_CLASS;
    const uint32_t least = by_class || descriptor->output_names[0] ? 2 : 1;
    const uint32_t most = by_class || pgb_takes_targets(objective->id) ? PGB_MAX_OUTPUTS
                          : descriptor->alpha_param                    ? PGB_MAX_QUANTILES
                                                                       : least;
    if (targets > 1 && targets < UINT64_MAX && (by_class || most == 1))
        return PGB_UNUSABLE(loader,
                            "it has %" PRIu64 " targets, and %s learns one; train a model for each",
                            targets, descriptor->name);
    objective->outputs = (uint32_t)pgb_min(by_class ? classes : targets, UINT32_MAX);
    if (objective->outputs < least || objective->outputs > most)
        return PGB_REFUSE_MODEL(loader, "its number of classes or targets is out of range");
    return PGB_OK;
}

/* Parses base scores: "0.5" or "[0.5]" applies to every output, and "[0.1,0.9]" gives one to each.
 * Returns false if a score or their number does not suit the objective. */
static bool parse_base_scores(const char *text, const struct pgb_objective *objective,
                              float *scores)
{
    text = text ? text + (*text == '[') : "";
    const bool shared = !strchr(text, ',');
    for (uint32_t output = 0; output < objective->outputs; output++) {
        const size_t length = strcspn(text, ",]");
        const bool more = text[length] == ',';
        if (!pgb_parse_float(text, length, &scores[output]) ||
            !pgb_is_base_score(objective->id, scores[output]) ||
            (!shared && more != (output + 1 < objective->outputs)))
            return false;
        text += more ? length + 1 : 0;
    }
    return true;
}

static pgb_status read_base_scores(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    PGB_TRY(PGB_NEW(model->base_scores, model->objective.outputs, loader->error));
    if (parse_base_scores(loader->settings[PGB_SETTING_BASE_SCORE], &model->objective,
                          model->base_scores))
        return PGB_OK;
    return PGB_REFUSE_MODEL(loader, "its base_score does not suit its objective and outputs");
}

/* Returns whether every leaf's value equals its base weight plus `intercept`. */
static bool leaves_include_intercept(const struct pgb_model *model, const struct pgb_tree *tree,
                                     float intercept)
{
    for (size_t i = tree->root; i < tree->root + tree->node_count; i++) {
        pgb_model_trim_memory(model, i);
        const struct pgb_node *node = &model->nodes[i];
        if (!node->left && node->value != pgb_folded_leaf(model->stats[i].weight, intercept))
            return false;
    }
    return true;
}

/* Moves the intercepts from a loaded model's first trees back to its base scores. Does nothing
 * unless every leaf there equals its own value plus the intercept, because XGBoost keeps the
 * intercepts attribute even when it slices, prunes or refreshes the trees. */
static void unfold_intercepts(struct pgb_model *model, const float *intercepts)
{
    if (model->tree_count == 0 || model->vector_leaves)
        return;
    for (uint32_t output = 0; output < model->objective.outputs; output++)
        if (model->base_scores[output] != pgb_prediction_of(model->objective.link, 0) ||
            !leaves_include_intercept(model, &model->trees[(size_t)output * model->parallel_trees],
                                      pgb_base_margin(model->objective.id, intercepts[output])))
            return;
    for (uint32_t output = 0; output < model->objective.outputs; output++) {
        const struct pgb_tree *tree = &model->trees[(size_t)output * model->parallel_trees];
        model->base_scores[output] = intercepts[output];
        for (size_t i = tree->root; i < tree->root + tree->node_count; i++) {
            pgb_model_trim_memory(model, i);
            if (!model->nodes[i].left)
                model->nodes[i].value = model->stats[i].weight;
        }
    }
}

/* Converts the ordered link's base scores from predictions to margins. That conversion rounds, so
 * the margins that were saved beside them are used, if they still give those predictions. */
static void restore_margins(struct pgb_model *model, const float *saved_margins)
{
    const size_t bytes = model->objective.outputs * sizeof(float);
    float predictions[PGB_MAX_QUANTILES];
    memcpy(predictions, saved_margins, bytes);
    pgb_export_base_scores(&model->objective, predictions);
    bool agree = true;
    for (uint32_t output = 0; output < model->objective.outputs; output++)
        agree &= predictions[output] == model->base_scores[output];
    if (agree)
        memcpy(model->base_scores, saved_margins, bytes);
    else
        pgb_import_base_scores(&model->objective, model->base_scores);
}

/* Restores the per-output intercepts that saving converted, or added into the first trees' leaves.
 * An invalid pageboost_intercepts attribute is ignored, because the model predicts correctly
 * without it. */
static pgb_status read_intercepts(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    float *intercepts = NULL;
    PGB_TRY(PGB_NEW(intercepts, model->objective.outputs, loader->error));
    if (model->objective.outputs < 2 ||
        !parse_base_scores(loader->settings[PGB_SETTING_INTERCEPTS], &model->objective, intercepts))
        pgb_import_base_scores(&model->objective, model->base_scores);
    else if (model->objective.link == PGB_ORDERED_LINK)
        restore_margins(model, intercepts);
    else
        unfold_intercepts(model, intercepts);
    free(intercepts);
    return PGB_OK;
}

static pgb_status read_uncertainty(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    const char *text = loader->settings[PGB_SETTING_TREE_CORRELATION];
    model->uncertain = text != NULL;
    if (text && !(pgb_parse_float(text, strlen(text), &model->tree_correlation) &&
                  fabsf(model->tree_correlation) <= 1))
        return PGB_REFUSE_MODEL(loader, "pageboost_tree_correlation is not from -1 to 1");
    return PGB_OK;
}

static pgb_status read_position_bias(const struct pgb_loader *loader)
{
    struct pgb_position_bias *bias = &loader->model->position_bias;
    const size_t count = loader->better_bias.count;
    if (count != loader->worse_bias.count || count > UINT32_MAX)
        return PGB_REFUSE_MODEL(loader, "its two lists of position bias differ in length");
    PGB_TRY(PGB_NEW(bias->ratios, 2 * count, loader->error));
    bias->positions = (uint32_t)count;
    for (size_t i = 0; i < 2 * count; i++) {
        const double ratio =
            i < count ? loader->better_bias.items[i] : loader->worse_bias.items[i - count];
        if (!(ratio >= 0 && isfinite((float)ratio)))
            return PGB_REFUSE_MODEL(loader, "its position bias is out of range");
        bias->ratios[i] = (float)ratio;
    }
    return PGB_OK;
}

static void read_best_round(struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    const uint64_t best = pgb_count_in(loader->settings[PGB_SETTING_BEST_ITERATION]);
    model->best_rounds = best < pgb_model_rounds(model) ? best + 1 : 0;
    const char *score = loader->settings[PGB_SETTING_BEST_SCORE];
    if (!score || !pgb_parse_double(score, strlen(score), &model->best_score))
        model->best_score = NAN;
    model->estimator = loader->settings[PGB_SETTING_ESTIMATOR];
    loader->settings[PGB_SETTING_ESTIMATOR] = NULL;
}

static pgb_status load(struct pgb_loader *loader, const struct pgb_params *params, FILE *file)
{
    PGB_TRY(PGB_NEW(loader->model, 1, loader->error));
    /* PGB_OBJECTIVE_COUNT marks the objective as not yet read. Older XGBoost versions always
     * normalise ranking gradients, and their models have no keys to say so. */
    loader->model->objective = (struct pgb_objective){.id = PGB_OBJECTIVE_COUNT,
                                                      .normalizes_queries = true,
                                                      .normalizes_scores = true,
                                                      .bias_norm = 1};
    PGB_TRY(pgb_model_set_allowance(loader->model,
                                    pgb_params_host_budget(params) / PGB_MODEL_BUDGET_DIVISOR,
                                    params->text.scratch, loader->error));
    PGB_TRY(pgb_loader_parse(loader, file));
    PGB_TRY(check_version_and_booster(loader));
    PGB_TRY(read_outputs(loader));
    PGB_TRY(read_base_scores(loader));
    PGB_TRY(read_uncertainty(loader));
    PGB_TRY(pgb_loader_finish_columns(loader));
    PGB_TRY(pgb_loader_finish_trees(loader));
    PGB_TRY(read_intercepts(loader));
    PGB_TRY(read_position_bias(loader));
    read_best_round(loader);
    return PGB_OK;
}

static void close_loader(struct pgb_loader *loader)
{
    for (int setting = 0; setting < PGB_SETTING_COUNT; setting++)
        free(loader->settings[setting]);
    pgb_store_close(&loader->lists);
    pgb_store_close(&loader->base_weights);
    pgb_store_close(&loader->leaf_weights);
    free(loader->tree_outputs.items);
    free(loader->round_starts.items);
    free(loader->tree_weights.items);
    free(loader->better_bias.items);
    free(loader->worse_bias.items);
    pgb_levels_close(&loader->names);
    free(loader->categorical.items);
    pgb_encoding_close(&loader->encoding);
    for (size_t feature = 0; feature < loader->levels_count; feature++)
        pgb_levels_close(&loader->levels[feature]);
    free(loader->levels);
}

pgb_status pgb_model_read(const pgb_params *params, FILE *file, const char *source,
                          pgb_model **model, pgb_error *error)
{
    struct pgb_loader loader = {.source = source, .error = error};
    const pgb_status status = load(&loader, params, file);
    close_loader(&loader);
    *model = status == PGB_OK ? loader.model : NULL;
    if (status != PGB_OK)
        pgb_model_free(loader.model);
    return status;
}

/* Reads a model from `file`, and closes it. A NULL `file` means that opening it failed, and the
 * error is taken from errno. */
static pgb_status load_and_close(const pgb_params *params, FILE *file, const char *source,
                                 pgb_model **model, pgb_error *error)
{
    *model = NULL;
    if (!file)
        return PGB_FAIL_SYSTEM(error, errno, "open", source);
    const pgb_status status = pgb_model_read(params, file, source, model, error);
    fclose(file);
    return status;
}

pgb_status pgb_model_load(const pgb_params *params, const char *path, pgb_model **model,
                          pgb_error *error)
{
    return load_and_close(params, fopen(path, "re"), path, model, error);
}

pgb_status pgb_model_load_buffer(const pgb_params *params, const char *buffer, size_t length,
                                 pgb_model **model, pgb_error *error)
{
    FILE *file = fmemopen((void *)(length > 0 ? buffer : ""), length, "r");
    return load_and_close(params, file, "the buffer", model, error);
}
