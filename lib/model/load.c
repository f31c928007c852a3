/* Loads a model from XGBoost's JSON, and settles what it predicts. */
#include <errno.h>
#include <inttypes.h>

#include "model/intercepts.h"
#include "model/loader.h"
#include "model/objective.h"
#include "params/params.h"

static pgb_status check_kind(const struct pgb_loader *loader)
{
    const char *version = loader->settings[PGB_SETTING_VERSION];
    const char *booster = loader->settings[PGB_SETTING_BOOSTER];
    if (version && pgb_count_in(version) != PGB_MODEL_VERSION)
        return PGB_FAIL(loader->error, PGB_ERROR_DATA,
                        "%s has model format %.20s, and this pageboost reads %d; upgrade it",
                        loader->source, version, PGB_MODEL_VERSION);
    if (!booster || loader->model->task.objective == PGB_OBJECTIVE_COUNT)
        return PGB_REFUSE_MODEL(loader, "it names no booster or no objective");
    if (strcmp(booster, "gbtree") != 0 && strcmp(booster, "dart") != 0)
        return PGB_UNUSABLE(loader,
                            "its booster is %.20s, and only trees can be run; train it with "
                            "booster=gbtree, or predict with XGBoost",
                            booster);
    return PGB_OK;
}

static pgb_status settle_outputs(const struct pgb_loader *loader)
{
    struct pgb_task *task = &loader->model->task;
    const uint64_t targets = pgb_count_in(loader->settings[PGB_SETTING_NUM_TARGET]);
    const uint64_t classes = pgb_count_in(loader->settings[PGB_SETTING_NUM_CLASS]);
    const bool by_class = pgb_objectives[task->objective].labels == PGB_CLASS;
    if (targets > 1 && targets < UINT64_MAX && task->objective != PGB_QUANTILE_ERROR)
        return PGB_UNUSABLE(loader, "it has %" PRIu64 " targets; train a model for each", targets);
    task->outputs = (uint32_t)pgb_min(by_class ? classes : targets, UINT32_MAX);
    if (!pgb_outputs_suit_objective(task))
        return PGB_REFUSE_MODEL(loader, "its number of classes or targets is out of range");
    return PGB_OK;
}

/* "0.5" or "[0.5]" for every output, or "[0.1,0.9]" for each. */
static bool parse_base_scores(const char *text, const struct pgb_task *task, float *scores)
{
    text = text ? text + (*text == '[') : "";
    const bool shared = !strchr(text, ',');
    for (uint32_t output = 0; output < task->outputs; output++) {
        const size_t length = strcspn(text, ",]");
        const bool more = text[length] == ',';
        if (!pgb_parse_float(text, length, &scores[output]) ||
            !pgb_is_base_score(task->objective, scores[output]) ||
            (!shared && more != (output + 1 < task->outputs)))
            return false;
        text += more ? length + 1 : 0;
    }
    return true;
}

static pgb_status settle_base_scores(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    PGB_TRY(PGB_NEW(model->base_scores, model->task.outputs, loader->error));
    if (parse_base_scores(loader->settings[PGB_SETTING_BASE_SCORE], &model->task,
                          model->base_scores))
        return PGB_OK;
    return PGB_REFUSE_MODEL(loader, "its base_score does not suit its objective and outputs");
}

/* The trees predict rightly as they are, so an attribute that does not suit them is ignored. */
static pgb_status settle_intercepts(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    float *intercepts = NULL;
    PGB_TRY(PGB_NEW(intercepts, model->task.outputs, loader->error));
    if (model->task.outputs > 1 &&
        parse_base_scores(loader->settings[PGB_SETTING_INTERCEPTS], &model->task, intercepts))
        pgb_unfold_intercepts(model, intercepts);
    free(intercepts);
    return PGB_OK;
}

static pgb_status settle_uncertainty(const struct pgb_loader *loader)
{
    struct pgb_model *model = loader->model;
    const char *text = loader->settings[PGB_SETTING_TREE_CORRELATION];
    model->uncertain = text != NULL;
    if (text && !(pgb_parse_float(text, strlen(text), &model->tree_correlation) &&
                  fabsf(model->tree_correlation) <= 1))
        return PGB_REFUSE_MODEL(loader, "pageboost_tree_correlation is not from -1 to 1");
    return PGB_OK;
}

static void settle_best_round(struct pgb_loader *loader)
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
    /* Older ranking models do not say that they normalize. */
    loader->model->task = (struct pgb_task){
        .objective = PGB_OBJECTIVE_COUNT, .normalizes_queries = true, .normalizes_scores = true};
    PGB_TRY(pgb_model_allow(loader->model, pgb_params_host_budget(params) / PGB_LOADED_MODEL_PARTS,
                            params->text.scratch, loader->error));
    PGB_TRY(pgb_loader_parse(loader, file));
    PGB_TRY(check_kind(loader));
    PGB_TRY(settle_outputs(loader));
    PGB_TRY(settle_base_scores(loader));
    PGB_TRY(settle_uncertainty(loader));
    PGB_TRY(pgb_loader_settle_columns(loader));
    PGB_TRY(pgb_loader_settle_trees(loader));
    PGB_TRY(settle_intercepts(loader));
    settle_best_round(loader);
    return PGB_OK;
}

static void close_loader(struct pgb_loader *loader)
{
    for (int setting = 0; setting < PGB_SETTING_COUNT; setting++)
        free(loader->settings[setting]);
    pgb_store_close(&loader->lists);
    free(loader->tree_outputs.items);
    free(loader->round_starts.items);
    free(loader->tree_weights.items);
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

/* Takes the result of an open call, and with it the blame for errno. */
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
